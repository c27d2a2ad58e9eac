package editing

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// strippedApp puts a stripped program for two GPUs in the shell's folder, as "app".
func strippedApp(t *testing.T) shell {
	s := newShell(t)
	built := testkit.Hipcc(t, "testdata/scale.hip", "--offload-arch=gfx908", "--offload-arch=gfx1030")
	testkit.Must(exec.Command(testkit.LLVM(t, "llvm-strip"), built, "-o", s.path("app")).Output())
	return s
}

func TestEditChangesWhatAStrippedProgramComputes(t *testing.T) {
	s := strippedApp(t)
	original := s.read("app")
	text := s.wavegraft("disasm", "app", "--target", "gfx908", "--kernel", "^scale$", "--editable")
	text = regexp.MustCompile(`\tglobal_store_dword [^,]+, (v\d+)`).ReplaceAllString(text,
		"\tv_mov_b32 v60, 1000\n\t.rept 2000\n\tv_add_u32 v60, 1, v60\n\t.endr\n\tv_add_u32 $1, v60, $1\n$0")
	s.write("edited.s", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
	_, stderr, status := s.try("replace", "app", "--target", "gfx908", "--kernel", "_Z5scalePi", "--with", "edited.s", "-o", "edited")
	if status != 0 || !strings.Contains(stderr, "now grants 64 VGPRs") {
		t.Fatalf("status %d\n%s", status, stderr)
	}
	s.wavegraft("verify", "edited")
	for _, c := range []struct{ want, args string }{
		{"30 60 90 120\n", "--gpu gfx908 -- ./app"},
		{"3030 3060 3090 3120\n", "--gpu gfx908 -- ./edited"},
		{"3030 3060 3090 3120\n", "--gpu gfx908 --tool blocks -- ./edited"},
		{"30 60 90 120\n", "--gpu gfx1030 -- ./edited"},
	} {
		if got := s.wavegraft(strings.Fields("run " + c.args)...); got != c.want {
			t.Errorf("run %s printed %q", c.args, got)
		}
	}
	if !bytes.Equal(s.read("app"), original) {
		t.Error("the input was changed")
	}
}

func TestLibraryWorksAfterAllItsKernelsWentThroughTheEditor(t *testing.T) {
	s, app := newShell(t), rocRANDProgram(t)
	want := s.wavegraft("run", "--gpu", "gfx908", "--stats", "before", "--", app)

	const library = "librocrand.so.1"
	s.write(library, testkit.Must(os.ReadFile(testkit.RocRAND(t))))
	original := objects(s.path(library), "gfx908")[0]
	patterns := []string{"."}
	if testkit.Full() { // one at a time
		patterns = nil
		for _, k := range original.Kernels {
			patterns = append(patterns, k.Name)
		}
	}
	size := len(s.read(library))
	for _, pattern := range patterns {
		s.write("edited.s", []byte(s.wavegraft("disasm", library, "--target", "gfx908", "--kernel", pattern, "--editable")))
		s.wavegraft("replace", library, "--target", "gfx908", "--kernel", pattern, "--with", "edited.s", "-o", library)
	}
	if grown := len(s.read(library)); grown > 3*size {
		t.Errorf("the library grew from %d to %d bytes", size, grown)
	}
	if got := s.wavegraft("run", "--gpu", "gfx908", "--stats", "after", "--", app); got != want || !maps.Equal(s.emulated("after"), s.emulated("before")) {
		t.Errorf("output %q, want %q; instructions %v, want %v", got, want, s.emulated("after"), s.emulated("before"))
	}
	s.wavegraft("run", "--gpu", "gfx908", "--tool", "blocks", "-o", "results", "--", app)
	moved := 0
	for _, k := range testkit.Must(results.Read(s.path("results"))).Kernels {
		if original.Kernel(k.Name) != nil && k.Blocks[0].Address >= original.ExtensionAddress() {
			moved++
		}
	}
	if moved == 0 || moved != len(s.emulated("before")) {
		t.Errorf("%d of %d kernels ran their new code", moved, len(s.emulated("before")))
	}
}

func TestEditingMistakesLeaveNoOutput(t *testing.T) {
	s := strippedApp(t)
	text := s.wavegraft("disasm", "app", "--target", "gfx908", "--kernel", "^scale$", "--editable")
	s.write("good.s", []byte(text))
	s.write("bad.s", []byte("v_nonsense\n"+text))
	s.wavegraft("instrument", "app", "--tool", "blocks", "-o", "counted")
	for _, c := range []struct {
		status        int
		message, args string
	}{
		{1, "choose one with --target or --index: 0 (gfx1030), 1 (gfx908)", "disasm app --editable --kernel scale"},
		{1, `no kernel matches "absent"`, "disasm app --editable --kernel absent"},
		{1, "is instrumented", "disasm counted --editable --index 1"},
		{2, "cannot go with", "disasm app --editable --plain"},
		{1, "bad.s:1:1: error: invalid instruction", "replace app --target gfx908 --kernel scale --with bad.s -o out"},
		{1, "does not match", "replace app --target gfx1030 --kernel scale --with good.s -o out"},
		{1, "defines the kernel _Z5scalePi, not _Z11scale_twicePi", "replace app --target gfx908 --kernel twice --with good.s -o out"},
		{1, "not assembly text", "replace app --target gfx908 --kernel scale --with app -o out"},
		{1, "absent.s", "replace app --target gfx908 --kernel scale --with absent.s -o out"},
		{1, "./no-clang", "replace app --target gfx908 --kernel scale --with good.s --clang ./no-clang -o out"},
		{2, "needs --kernel", "replace app --target gfx908 --with good.s -o out"},
	} {
		s.fails(c.status, c.message, strings.Fields(c.args)...)
	}
}
