package selftest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/disasm"
	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// docs/selftest.md runs it on a gfx908 under the system's runtime.
func TestItPassesOnTheVirtualGPUs(t *testing.T) {
	gpus := []string{"gfx1100"}
	if testkit.Full() {
		gpus = append(gpus, "gfx90a", "gfx942", "gfx1030", "gfx1201")
	}
	for _, gpu := range gpus {
		t.Run(gpu, func(t *testing.T) {
			t.Parallel()
			doctor := exec.CommandContext(t.Context(), testkit.Wavegraft(t), "doctor", "--selftest", "--gpu", gpu)
			doctor.Env = append(os.Environ(), "LD_LIBRARY_PATH="+testkit.ROCm6(t)+"/lib")
			output, err := doctor.CombinedOutput()
			if want := regexp.MustCompile(`(?s)on a VIRTUAL ` + gpu + `.*memtrace.*\nstream( +ok){7}\n.*says nothing of hardware`); err != nil || !want.Match(output) {
				t.Errorf("%v:\n%s", err, output)
			}
		})
	}
}

func TestKernelsReachTheRiskyCode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ gpu, kernel, want string }{
		{"gfx908", "crowded", `scratch_store_dword`},
		{"gfx908", "stack", `v_accvgpr_write`},
		{"gfx942", "crowded", `scratch_store_dword`},
		{"gfx1030", "stack", `s_mov_b32 exec_hi, s\d`},
		{"gfx1100", "stack", `s_mov_b32 exec_hi, s\d`},
		{"gfx1201", "crowded", `scratch_store_b32`},
	} {
		gpu := testkit.Must(target.Lookup(c.gpu))
		original := testkit.Must(codeobj.Parse(testkit.Must(build(recipeNamed(gpu, c.kernel), gpu)).image))
		image, skipped, err := tool.Instrument(original, func(*codeobj.Kernel) bool { return true }, stress.Tool{Spill: true})
		if err != nil || len(skipped) > 0 {
			t.Fatal(err, skipped)
		}
		object := testkit.Must(disasm.NewObject(testkit.Must(codeobj.Parse(image))))
		function, _ := object.FunctionAt(object.Kernels[0].Entry)
		var text []byte
		for _, line := range object.Lines(function, nil) {
			text = append(line.AppendText(text, ""), '\n')
		}
		if !regexp.MustCompile(c.want).Match(text) {
			t.Errorf("%s on %s has no %s", c.kernel, c.gpu, c.want)
		}
	}
}

func recipeNamed(gpu *target.Processor, name string) (found recipe) {
	for _, r := range recipesFor(gpu) {
		if r.name == name {
			found = r
		}
	}
	return found
}

func virtualGFX908(t *testing.T, executable string, tools ...string) Options {
	return Options{
		Executable: executable, GPU: testkit.Must(target.Parse("gfx908")), Virtual: true,
		Tools: tools, Dir: t.TempDir(), Patience: time.Minute,
	}
}

// standIn returns a script that takes wavegraft's place.
func standIn(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "wavegraft")
	// A child that another test forks meanwhile would hold the file open, and it could not be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// An outer run plays the machine's hardware, on which the cases have no hold. It delays stores as hardware may.
func TestThePathForRealGPUsPasses(t *testing.T) {
	t.Parallel()
	outer := fmt.Sprintf(`exec '%[1]s' run -q --gpu gfx908 --seed 1 -- env -u HSA_TOOLS_LIB '%[1]s' "$@"`, testkit.Wavegraft(t))
	o := virtualGFX908(t, standIn(t, outer), "memtrace")
	if o.Virtual = false; testkit.Full() {
		o.Tools = append(o.Tools, "memcheck", "stress-spill")
	}
	var table strings.Builder
	if err := Run(t.Context(), &table, o); err != nil {
		t.Errorf("%v:%s", err, &table)
	}
}

// The GPU is right here, so it is the expectation that is bent.
func TestEveryCheckCanFail(t *testing.T) {
	t.Parallel()
	o := virtualGFX908(t, testkit.Wavegraft(t))
	s := testkit.Must(prepare(recipeNamed(o.GPU.Processor, "overrun"), o))
	for _, tool := range []string{"blocks", "opcodes", "divergence", "memtrace", "memcheck"} {
		if err := s.try(t.Context(), tool); err != nil {
			t.Fatalf("%s: %v", tool, err)
		}
	}
	for _, c := range []struct {
		tool, want string
		bend       func(*subject)
	}{
		{"blocks", "waves: 3, not 4", func(s *subject) { s.want.waves++ }},
		{"blocks", "instructions: ", func(s *subject) { s.want.instructions++ }},
		{"blocks", "executions of the block", func(s *subject) { s.want.executions[rare]++ }},
		{"opcodes", "opcodes: ", func(s *subject) { s.want.executions[callee]++ }},
		{"divergence", "splits: ", func(s *subject) { s.want.splits++ }},
		{"divergence", "lanes in the rare branch", func(s *subject) { s.want.rareLanes++ }},
		{"memtrace", "its kind", func(s *subject) { s.overrun = false }},
		{"memtrace", "the address of lane 0", func(s *subject) { s.groups++ }},
		{"memtrace", "accesses of wave 3: 0", func(s *subject) { s.want.waves++ }},
		{"memcheck", "out-of-bounds", func(s *subject) { s.overrun = false }},
	} {
		bent := &subject{new(*s.kernel), o, new(*s.want), s.dir}
		c.bend(bent)
		if err := bent.checkResults(c.tool, s.path(c.tool+"-results")); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.tool, err, c.want)
		}
	}
	s.want.output[70]++
	if err := s.try(t.Context(), plain); !strings.Contains(fmt.Sprint(err), "1 of 192 results are wrong; the first is that of lane 6 in wave 1") {
		t.Errorf("with one wrong result: %v", err)
	}
}

func TestTheTableShowsCrashesAndHangs(t *testing.T) {
	t.Parallel()
	o := virtualGFX908(t, standIn(t, `case "$*" in *-stream/*) echo 'Memory access fault' >&2; exit 134;; *) exec sleep 600;; esac`), "blocks")
	o.Virtual, o.Patience = false, 2*time.Second
	var table strings.Builder
	if err := Run(t.Context(), &table, o); !errors.Is(err, ErrFailed) {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{
		"REAL gfx908", "stream   FAIL   -\n", "crowded  FAIL   -\n", "stack    -      -\n",
		"FAIL stream, plain:\n  exit status 134\n  Memory access fault\n", "did not end in time", "0 of 8 cases passed.\n",
	} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("the table lacks %q:\n%s", want, &table)
		}
	}
}
