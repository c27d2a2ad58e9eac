package editing

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/tool"
)

func TestInstrumentedLibraryRecordsWhatTheEmulatorCounts(t *testing.T) {
	s, app := newShell(t), rocRANDProgram(t)
	want := s.wavegraft("run", "--gpu", "gfx908", "--stats", "plain", "--", app)
	s.wavegraft("instrument", testkit.RocRAND(t), "--target", "gfx908", "--tool", "blocks", "-o", "librocrand.so.1")
	if got := s.wavegraft("run", "--gpu", "gfx908", "-o", "results", "--", app); got != want {
		t.Errorf("output %q, want %q", got, want)
	}
	if counted := s.counted("results"); len(counted) == 0 || !maps.Equal(counted, s.emulated("plain")) {
		t.Errorf("instructions %v, the emulator has %v", counted, s.emulated("plain"))
	}
	// With no agent in the process, the program has only the virtual GPU from wavegraft.
	if got := s.wavegraft("run", "--gpu", "gfx908", "--stats", "alone", "-o", "none", "--", "env", "-u", "HSA_TOOLS_LIB", app); got != want {
		t.Errorf("alone: output %q, want %q", got, want)
	}
	for kernel, instructions := range s.emulated("plain") {
		if s.emulated("alone")[kernel] <= instructions {
			t.Errorf("alone, %s did not run its instrumented code", kernel)
		}
	}
}

func TestInstrumentInPlaceAndTwice(t *testing.T) {
	s := strippedApp(t)
	s.wavegraft("instrument", "app", "--tool", "blocks", "--target", "gfx908", "--kernel", "^scale$", "-o", "app")
	if got := s.wavegraft("run", "--gpu", "gfx908", "-o", "results", "--", "./app"); got != "30 60 90 120\n" || s.counted("results")["_Z5scalePi"] == 0 {
		t.Errorf("output %q, counts %v", got, s.counted("results"))
	}
	once := s.read("app")
	s.fails(1, "already instrumented", "instrument", "app", "--tool", "blocks", "-o", "app")
	s.fails(1, "already instrumented", "instrument", "app", "--tool", "opcodes", "--keep-going", "-o", "app")
	s.fails(1, `no kernel matches "absent"`, "instrument", "app", "--tool", "blocks", "--kernel", "absent", "-o", "app")
	s.fails(2, "no tool", "instrument", "app", "--tool", "absent", "-o", "app")
	s.fails(1, "no GPU code", "instrument", testkit.Tool(t, "env"), "--tool", "blocks", "-o", "out")
	if !bytes.Equal(s.read("app"), once) {
		t.Error("a failure changed the file")
	}
	s.wavegraft("instrument", "app", "--tool", "blocks", "--target", "gfx1030", "-o", "app")
}

func TestKernelThatCannotBeDecodedIsReported(t *testing.T) {
	s := newShell(t)
	s.write("in.hsaco", testkit.CompileKernel(t, "gfx908", `
extern "C" __global__ void good(int *p) { *p = 1; }
extern "C" __global__ void broken() { asm volatile(".long 0xffffffff"); }`))
	s.fails(1, "kernel broken", "instrument", "in.hsaco", "--tool", "blocks", "-o", "out.hsaco")
	_, stderr, status := s.try("instrument", "in.hsaco", "--tool", "blocks", "--keep-going", "-o", "out.hsaco")
	if status != 0 || !strings.Contains(stderr, "left out: in.hsaco: code object 0 (gfx908): kernel broken") {
		t.Fatalf("status %d\n%s", status, stderr)
	}
	in, out := objects(s.path("in.hsaco"), "")[0], objects(s.path("out.hsaco"), "")[0]
	if out.Kernel("good").Entry == in.Kernel("good").Entry || out.Kernel("broken").Entry != in.Kernel("broken").Entry {
		t.Error("the wrong kernel moved")
	}
	s.wavegraft("instrument", "in.hsaco", "--tool", "blocks", "--kernel", "good", "-o", "out.hsaco")
}

// An unreachable kernel has a symbol of no size, at the next kernel's entry, in padding or at the end of the code.
func TestKernelsWithoutCodeAreListedAndPassedOver(t *testing.T) {
	const source = `
extern "C" __global__ void before(int *p) { __builtin_unreachable(); }
extern "C" __global__ void real(double *p) { p[__builtin_amdgcn_workitem_id_x()] /= p[9]; }
extern "C" __global__ void after(int *p) { __builtin_unreachable(); }
template <int> __global__ void last(int *p) { __builtin_unreachable(); }
template __global__ void last<0>(int *);`
	for _, target := range []string{"gfx908", "gfx942", "gfx1100"} {
		s := newShell(t)
		s.write("in", testkit.CompileKernel(t, target, source))
		if listed := s.wavegraft("ls", "--kernels", "--json", "in"); strings.Count(listed, `"demangled"`) != 4 {
			t.Errorf("%s: listed %s", target, listed)
		}
		if code := s.wavegraft("disasm", "--plain", "in"); !strings.HasSuffix(code, "s_endpgm\n") || code != s.wavegraft("disasm", "--plain", "--kernel", "real", "in") {
			t.Errorf("%s: the code is\n%s", target, code)
		}
		s.write("edited.s", []byte(s.wavegraft("disasm", "--editable", "in")))
		s.wavegraft("replace", "in", "--target", target, "--kernel", ".", "--with", "edited.s", "-o", "edited")
		if _, stderr, _ := s.try("instrument", "in", "--tool", "blocks", "-o", "counted"); !strings.Contains(stderr, "kernels instrumented: 1,") {
			t.Errorf("%s: %s", target, stderr)
		}
		s.wavegraft("verify", "in", "edited", "counted")
	}
}

func TestEveryContainerIsInstrumentedOrRefusedWithACause(t *testing.T) {
	set := samples.Build(t)
	refusals := map[string]string{"lib-kpack.so": "replace it there", "lib-rodata.so": "cannot grow", "module.vmfb": "cannot grow"}
	for _, sample := range set.Samples {
		if len(sample.Objects) == 0 || sample.Damaged {
			continue
		}
		t.Run(sample.Name, func(t *testing.T) {
			s := newShell(t)
			args := []string{"instrument", set.Path(sample.Name), "--tool", "blocks", "-o", "out"}
			if cause, refused := refusals[sample.Name]; refused {
				s.fails(1, cause, args...)
				return
			}
			if slices.ContainsFunc(sample.Objects, func(o samples.Object) bool { return o.Kind != "elf" || strings.HasPrefix(o.Target, "gfx8") }) {
				s.fails(1, "left out", args...)
				args = append(args, "--keep-going")
			}
			s.wavegraft(args...)
			before, after := objects(set.Path(sample.Name), ""), objects(s.path("out"), "")
			if len(after) != len(before) {
				t.Fatalf("%d code objects became %d", len(before), len(after))
			}
			for i, obj := range after {
				if obj.Target != before[i].Target || tool.IsInstrumented(obj) == strings.HasPrefix(obj.Target.String(), "gfx8") {
					t.Errorf("%v became %v, instrumented: %v", before[i].Target, obj.Target, tool.IsInstrumented(obj))
				}
			}
			if in, out := testkit.Must(os.Stat(set.Path(sample.Name))), testkit.Must(os.Stat(s.path("out"))); in.Mode() != out.Mode() {
				t.Errorf("mode %v became %v", in.Mode(), out.Mode())
			}
		})
	}
}
