package replaying

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func ramp(n int, factor float32) []byte {
	values := make([]float32, n)
	for i := range values {
		values[i] = factor * float32(i)
	}
	return encode(values)
}

func TestCapturedLaunchesReplayToTheSameBytes(t *testing.T) {
	t.Run("ROCm 5", func(t *testing.T) { t.Parallel(); replayScenes(newShell(t), "gfx908", subject(t)) })
	targets := []string{"gfx1201"}
	if testkit.Full() {
		targets = append(targets, "gfx942", "gfx1100")
	}
	for _, target := range targets {
		t.Run("ROCm 6 "+target, func(t *testing.T) {
			t.Parallel()
			s := newShell(t).with("LD_LIBRARY_PATH=" + testkit.ROCm6(t) + "/lib")
			replayScenes(s, target, testkit.Clang(t, testdata(t, "subject.hip"), target, "-std=c++17"))
		})
	}
}

func replayScenes(s shell, target, program string) {
	printed := s.run("capture --kernel reverse|weigh|mirror|chatter|gather -o d --gpu "+target+" --", program, "list", "globals", "carved", "printing", "kinds").stdout
	want := []string{"d/00000-reverse", "d/00001-weigh", "d/00002-weigh", "d/00003-mirror", "d/00004-chatter", "d/00005-gather"}
	if got := s.glob("d/*"); !slices.Equal(got, want) {
		s.Fatalf("the dumps are %v", got)
	}
	before := s.files("d")
	for _, dump := range want {
		for flags, addresses := range map[string]string{"": "original", "--relocate": "relocated", "--runtime": "relocated"} {
			o := s.run("replay " + dump + " --compare --json --restore --iterations 1 -o out " + flags)
			if r := o.result(); !r.Compare.Equal || r.Addresses != addresses || r.Launches != 1 || r.GPU.Target != target {
				s.Errorf("%s %s gave %+v", dump, flags, r)
			}
			switch after := s.files(dump + "/after"); dump {
			case want[0]:
				o.says(addresses)
				for name, content := range after {
					if string(s.read("out/"+name)) != content {
						s.Errorf("%s: %s was saved with other bytes", flags, name)
					}
				}
				if len(after) != 20+2 {
					s.Errorf("%d allocations changed, not the nodes, the head and the sum", len(after))
				}
			case want[4]:
				o.says(printed) // which HIP has formatted
			case want[5]:
				if sum := s.read("out/alloc-0.bin"); !bytes.Equal(sum, encode(int32(4321))) {
					s.Errorf("%s: the sum is %v", flags, sum)
				}
			}
		}
	}
	if !maps.Equal(before, s.files("d")) || strings.Count(printed, "\n") != 3 {
		s.Errorf("a dump was changed, or the program printed %q", printed)
	}
}

func TestSkipAndCountChooseLaunchesAndEqualBuffersAreStoredOnce(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run("capture --kernel axpy --count 1 -o first --", subject(t), "globals", "repeated")
	s.run("capture --kernel axpy --skip 2 --count 2 -o d --", subject(t), "repeated").says("2 launches")
	if got := s.glob("d/*"); !slices.Equal(got, []string{"d/00002-axpy", "d/00003-axpy"}) {
		t.Fatalf("the dumps are %v", got)
	}
	for file, want := range map[string][]byte{
		"00002-axpy/alloc-0.bin": ramp(1000, 1), "00002-axpy/alloc-1.bin": ramp(1000, 5), "00003-axpy/after/alloc-1.bin": ramp(1000, 9),
	} {
		if !bytes.Equal(s.read("d/"+file), want) {
			t.Errorf("%s has other bytes", file)
		}
	}
	if saved := s.glob("first/*/alloc-*"); len(saved) != 2 {
		t.Errorf("the kernel can reach two allocations, not %v", saved)
	}
	for _, pair := range [][2]string{
		{"first/00000-axpy/alloc-0.bin", "first/00000-axpy/alloc-1.bin"},
		{"d/00002-axpy/after/alloc-1.bin", "d/00003-axpy/alloc-1.bin"},
		{"d/00002-axpy/code.hsaco", "d/00003-axpy/code.hsaco"},
	} {
		if !os.SameFile(testkit.Must(os.Stat(s.path(pair[0]))), testkit.Must(os.Stat(s.path(pair[1])))) {
			t.Errorf("%v are stored twice", pair)
		}
	}

	// The lines that a script would write are enough.
	plain, _, _ := strings.Cut(string(s.read("d/00002-axpy/manifest.txt")), "wavegraft 1\n")
	if !regexp.MustCompile(`^kernel axpy\nlaunch 4 1 1 256 1 1 0\nargs 28\nalloc 0 0x\w+ 4000\nalloc 1 0x\w+ 4000\n(globals .*\n)*pointer 8 0 0\npointer 16 1 0\n$`).MatchString(plain) {
		t.Errorf("the manifest starts:\n%s", plain)
	}
	s.write("d/00002-axpy/manifest.txt", []byte(plain))
	if s.run("replay d/00002-axpy/code.hsaco axpy d/00002-axpy out 1"); !bytes.Equal(s.read("out/alloc-1.bin"), ramp(1000, 7)) {
		t.Error("the result has other bytes")
	}

	s.try("capture --kernel axpy -o d --", subject(t)).exits(125).says("already holds a dump")
	s.try("capture --kernel nothing -o none --", subject(t), "repeated").exits(1).says("no kernel matched")
	s.try("capture --kernel axpy -o none -- sh -c", "exit 7").exits(7)
	s.try("capture -o none -- true").exits(2)
}

func TestCaptureWaitsForWhatTheKernelWaitsFor(t *testing.T) {
	t.Parallel()
	// Without copy engines, the program's copies and the runtime's own share queues.
	for _, engines := range []string{"HSA_ENABLE_SDMA=1", "HSA_ENABLE_SDMA=0"} {
		s := newShell(t).with(engines)
		s.run("capture --kernel axpy --skip 1 --timeout 2m -o d --", subject(t), "gated")
		for i, dump := range []string{"d/00001-axpy", "d/00002-axpy"} {
			x, y := s.read(dump+"/alloc-0.bin"), s.read(dump+"/alloc-1.bin")
			if !bytes.Equal(x[:4], encode(float32(7))) || !bytes.Equal(y[:4], encode(float32(7*i))) {
				t.Errorf("%s starts with x = %v and y = %v", dump, x[:4], y[:4])
			}
			s.run("replay " + dump + " --compare")
		}
	}
}

func TestEachGPUSavesOnlyWhatItCanReach(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run("capture --gpus 2 --kernel halve -o d --", subject(t), "pair")
	for i, dump := range []string{"d/00000-halve", "d/00001-halve"} {
		if saved := s.glob(dump + "/alloc-*"); len(saved) != 1 || !bytes.Equal(s.read(saved[0]), ramp(10+i, 1)) {
			t.Errorf("GPU %d saved %v", i, saved)
		}
		s.run("replay --compare " + dump)
	}
}

func TestAHostVariableThatTheCodeNamesIsCaptured(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.write("visitor.hsaco", testkit.CompileKernel(t, "gfx908", `extern __attribute__((visibility("default"), weak)) __device__ int host_count;
		extern "C" __global__ void visit() { host_count += 2; }`, "-mcode-object-version=4"))
	s.run("capture --kernel visit -o d --", subject(t), "visited")
	for _, flags := range []string{"", "--runtime"} {
		s.run("replay d/00000-visit --compare -o out " + flags)
		if saved := s.glob("out/*"); len(saved) != 1 || !bytes.Equal(s.read(saved[0]), encode(int32(42))) {
			t.Errorf("%s saved %v", flags, saved)
		}
	}
}

func TestACooperativeLaunchIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run("capture --kernel rotateAcrossGrid -o d --", testkit.ProgramNamed(t, "cooperative").Build(t, testkit.Plain)...).says("cannot be replayed")
	s.try("replay d/00000-rotateAcrossGrid").exits(1).says("cooperative launch")
}

func TestALaunchThatFaultsIsCaptured(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.try("capture --kernel stray -o d --", subject(t), "faulting").exits(134).says("did not finish")
	before, _, _ := strings.Cut(string(testkit.Must(os.ReadFile(testdata(t, "subject.hip")))), "// faults")
	line := fmt.Sprint("subject.hip:", strings.Count(before, "\n")+1)
	s.try("replay d/00000-stray").exits(1).says("memory-fault", line)
	s.try("replay d/00000-stray --runtime").exits(1).says(line)
	s.try("replay d/00000-stray --compare").exits(1).says("did not finish")
}

func TestAnEditedKernelIsComparedWithTheCapturedResult(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run("capture --kernel axpy|weigh --count 3 -o d --", subject(t), "globals", "repeated")
	const axpy, weigh = "d/00002-axpy", "d/00001-weigh"
	source := func(update string) string {
		return `extern "C" __global__ void axpy(float a, const float *x, float *y, int n) {
			for (int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x(); i < n; i += 1024) ` + update + ";\n}\n"
	}
	s.write("headers/own.h", []byte("#include <hip/hip_runtime.h>\n"))
	s.write("same.hip", []byte("#include <own.h>\n"+source("y[i] = y[i] + x[i] * a")))
	s.write("near.hsaco", testkit.CompileKernel(t, "gfx908", source("y[i] += a * x[i] + (i == 500 ? 0.25f : i == 900 ? 0.5f : 0)")))
	s.write("other.hsaco", testkit.CompileKernel(t, "gfx1201", source("y[i] += a * x[i]")))
	s.write("broken.hip", []byte("\nnonsense\n"))
	s.run("replay " + axpy + " --compare --code same.hip -X -Iheaders").prints("identical")
	s.run("replay " + axpy + " --compare --code other.hsaco").says("gfx1201")
	s.try("replay " + axpy + " --code broken.hip").exits(1).says("broken.hip:2:")

	near := "replay " + axpy + " --compare --code near.hsaco "
	s.try(near).exits(1).prints("alloc 1: 2 of 1000 32-bit words differ")
	s.try(near+"--type f32").exits(1).prints("first [500] at byte 2000: got 1500.25, captured 1500", "worst [900] at byte 3600: got 2700.5, captured 2700, off by 0.5")
	s.run(near + "--type 1=f32 --atol 0.5")
	s.run(near + "--type f32 --rtol 0.0002")
	s.try(near + "--type 0=f32 --atol 0.5").exits(1)
	c := s.try(near + "--type f32 --rtol 0.00018 --json").exits(1).result().Compare
	if c.Equal || c.Tolerated != 1 || len(c.Differences) != 1 || c.Differences[0].Count != 1 || c.Differences[0].First.Got != "2700.5" {
		t.Errorf("got %+v", c)
	}

	// Assembly goes into the captured code object, whose variables and functions it names.
	listing := s.run("disasm " + weigh + "/code.hsaco --editable --kernel weigh").stdout
	s.write("same.s", []byte(listing))
	s.write("longer.s", []byte(strings.Replace(listing, "\ts_endpgm", "\ts_nop 0\n\ts_endpgm", 1)))
	s.write("wrong.s", []byte(regexp.MustCompile(`\tglobal_store_dword .*`).ReplaceAllString(listing, "")))
	count := func(flags string) uint64 {
		return s.run("replay " + weigh + " --compare --json " + flags).result().Instructions
	}
	if original, same, longer := count(""), count("--code same.s"), count("--code longer.s"); same != original || longer != original+1 {
		t.Errorf("%d instructions became %d, and %d with one more", original, same, longer)
	}
	s.try("replay "+weigh+" --compare --code wrong.s").exits(1).prints("FAILED", "section .data")

	// In a new code object, variables and the functions that they point to are found by name.
	rebuilt := `__device__ int padding[999] = {1}, *destination, calls = 5;
		__constant__ int weights[4];
		__device__ int square(int x) { return x * x; }
		__device__ int twice(int x) { return x + x; }
		__device__ int (*operations[2])(int);
		__device__ int (*kept[])(int) = {square, twice};
		extern "C" __global__ void weigh(int which) {
			int i = __builtin_amdgcn_workitem_id_x(), before = calls;
			destination[i] = operations[which](weights[i]) + before * padding[0];
			calls = before + STEP;
		}`
	s.write("rebuilt.s", testkit.CompileKernel(t, "gfx908", rebuilt, "-DSTEP=1", "-S"))
	s.write("twice.hsaco", testkit.CompileKernel(t, "gfx908", rebuilt, "-DSTEP=2"))
	s.run("replay " + weigh + " --compare --code rebuilt.s")
	s.try("replay "+weigh+" --type i32 --code twice.hsaco").exits(1).prints("differences in 1 of", "variable calls", "got 8, captured 7")
	// At the first launch the program had not changed calls, so a new initial value counts.
	s.write("nine.hsaco", testkit.CompileKernel(t, "gfx908", strings.Replace(rebuilt, "calls = 5", "calls = 9", 1), "-DSTEP=1"))
	s.try("replay d/00000-weigh --type i32 --code nine.hsaco").exits(1).prints("got 15, captured 11")
	s.run("replay " + weigh + " --compare --code nine.hsaco")
}

// The order in which these kernels' atomics meet decides some of the bytes that they leave.
var orderDependent = regexp.MustCompile(`-reduce_by_key_kernel$`)

func TestEveryDispatchOfTheLibrariesReplays(t *testing.T) {
	for _, program := range testkit.Programs(t) {
		if program.Library == "" || !testkit.Full() && program.Name != "rocsparse_solve" && program.Name != "rocprim_basics" {
			continue
		}
		t.Run(program.Name, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			s.run("capture --kernel . --stats stats -o d --", program.Build(t, testkit.Plain)...).prints("\nPASSED\n")
			dumps := s.glob("d/*")
			if dispatches := bytes.Count(s.read("stats"), []byte("\n")); len(dumps) != dispatches {
				t.Errorf("%d dumps of %d dispatches", len(dumps), dispatches)
			}
			excused := 0
			for _, dump := range dumps {
				switch o := s.try("replay --compare --timeout 5m " + dump); {
				case o.state.Success() && !strings.Contains(o.stderr, "warning"):
				case strings.Contains(o.stdout, "FAILED") && orderDependent.MatchString(filepath.Base(dump)):
					excused++
				default:
					t.Errorf("%s: %v\n%s%s", dump, o.state, o.stdout, o.stderr)
				}
			}
			t.Logf("%d dumps, of which %d differ by the order of atomics", len(dumps), excused)
		})
	}
}
