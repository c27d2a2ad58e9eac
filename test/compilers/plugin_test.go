package compilers

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

func plugin(t *testing.T) string { return strings.TrimSpace(wavegraft(t, "plugin")) }

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func write[T string | []byte](t *testing.T, name string, content T) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// touch is one byte that a lane of a kernel reached.
type touch struct {
	kernel, memory, kind string
	wave                 uint64
	lane                 int
	offset               uint64
}

// touched returns the bytes of LDS and of allocations in a trace. Scratch is left out,
// since the back end decides what lies there.
func (r recording) touched(t *testing.T) map[touch]bool {
	all, traced := map[touch]bool{}, testkit.Must(trace.Open(testkit.Must(results.Open(r.folder)).Parts))
	for row, err := range traced.Rows() {
		if err != nil {
			t.Fatal(err)
		}
		for lane, address := range row.Lanes() {
			at := touch{row.Dispatch.Kernel, row.Location.Space, row.Location.Kind, row.Wave, lane, address}
			if a, ok := row.Dispatch.Find(address); ok {
				at.memory, at.offset = fmt.Sprint("allocation ", a.ID), address-a.Address
			} else if at.memory != "shared" {
				continue
			}
			for i := 0; i < row.Location.LaneBytes && !strings.HasPrefix(at.kernel, "__amd_rocclr_"); i++ {
				all[at] = true
				at.offset++
			}
		}
	}
	return all
}

func wantSameBytes(t *testing.T, binary, compiled recording, least int) {
	t.Helper()
	routes := map[string]map[touch]bool{"binary": binary.touched(t), "compiled": compiled.touched(t)}
	for name, touches := range routes {
		if len(touches) < least {
			t.Errorf("the %s route saw %d bytes", name, len(touches))
		}
		for at := range touches {
			if routes["binary"][at] != routes["compiled"][at] {
				t.Errorf("only the %s route has %+v", name, at)
				break
			}
		}
	}
}

var accessKernels = []string{"gather", "rows", "narrow", "reverse", "histogram", "callee", "buffer"}

func launcher(t *testing.T) string {
	program, lib := filepath.Join(t.TempDir(), "launch"), filepath.Join(testkit.ROCm6(t), "lib")
	succeed(t, "", testkit.Tool(t, "cc"), "-Wall", "-Wextra", "-Werror", testdata("launch.c"), "-o", program,
		"-L"+lib, "-Wl,-rpath,"+lib, "-Wl,--allow-shlib-undefined", "-lamdhip64")
	return program
}

func TestPluginAndBinaryRouteAgreeOnTheBytesTouched(t *testing.T) {
	builds := []string{"gfx90a -O3", "gfx1201 -O3"}
	if testkit.Full() {
		builds = append(builds, "gfx908 -O0", "gfx942 -O3", "gfx1030 -O3", "gfx1100 -O3 -mwavefrontsize64", "gfx1100 -O0")
	}
	source, launch := read(testdata("accesses.hip")), launcher(t)
	beforeMark, _, _ := strings.Cut(source, "// marked")
	markedLine := strings.Count(beforeMark, "\n") + 1
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(build + " -gline-tables-only")
			gpu, flags := words[0], words[1:]
			command := func(flags ...string) []string {
				return append([]string{launch, write(t, "module", testkit.CompileKernel(t, gpu, source, flags...))}, accessKernels...)
			}
			withPlugin := command(append(flags, "-fpass-plugin="+plugin(t))...)
			binary, compiled := record(t, gpu, "memtrace", command(flags...)...), record(t, gpu, "memtrace", withPlugin...)
			wantSameBytes(t, binary, compiled, 15000)
			if alone := record(t, gpu, "", withPlugin...); compiled.stdout != binary.stdout || alone.stdout != binary.stdout {
				t.Errorf("the results are\n%s\nwith the plugin\n%s\nand with it but no tool\n%s", binary.stdout, compiled.stdout, alone.stdout)
			}
			locations := wavegraft(t, "report", compiled.folder, "--format", "locations")
			if want := fmt.Sprintf(`(?m)^\d+ +gather +\S*kernel.hip:%d:\d+ +(GLOBAL|FLAT) +STORE$`, markedLine); !regexp.MustCompile(want).MatchString(locations) {
				t.Errorf("no line matches %s in\n%s", want, locations)
			}
			for _, k := range compiled.Kernels {
				if slices.Contains(accessKernels, k.Name) && !slices.ContainsFunc(k.Accesses, func(a results.Access) bool { return a.Mnemonic == "load" || a.Mnemonic == "call" }) {
					t.Errorf("the accesses of %s are not the IR's: %+v", k.Name, k.Accesses)
				}
			}
		})
	}
}

func TestProgramsPassWithThePlugin(t *testing.T) {
	if !testkit.Full() {
		t.Skip("part of make test-full")
	}
	for _, name := range []string{"calls", "atomics"} {
		program := testkit.Clang(t, testkit.ProgramNamed(t, name).Source, "gfx942", "-std=c++17", "-fpass-plugin="+plugin(t))
		if r := record(t, "gfx942", "memtrace", program); !strings.HasSuffix(r.stdout, "\nPASSED\n") || len(r.touched(t)) == 0 {
			t.Errorf("%s printed:\n%s", name, r.stdout)
		}
	}
}

const (
	functionsVariable = "AMDCGN_INSTRUMENTATION_FUNCTIONS_FILE"
	bareHIP           = "-x hip --offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc -O2"
)

func bitcode(t *testing.T, gpu, source string, flags ...string) string {
	output := filepath.Join(t.TempDir(), "functions.bc")
	succeed(t, "", slices.Concat([]string{testkit.LLVM(t, "clang"), "--offload-arch=" + gpu}, strings.Fields(bareHIP),
		[]string{"-fgpu-rdc", "-emit-llvm", "-c", write(t, "functions.hip", source), "-o", output}, flags)...)
	return output
}

// compileWith compiles a kernel that doubles an array, and returns the code object and all that clang printed.
func compileWith(t *testing.T, functions string) (object, output string, err error) {
	object = filepath.Join(t.TempDir(), "object")
	source := write(t, "twice.hip", `extern "C" __attribute__((global)) void twice(short *x) { x[__builtin_amdgcn_workitem_id_x()] *= 2; }`)
	output, err = execute("", slices.Concat([]string{"sh", "-c", `"$@" 2>&1`, "sh", "env", functionsVariable + "=" + functions,
		testkit.LLVM(t, "clang"), "--offload-arch=gfx90a", "-fpass-plugin=" + plugin(t)}, strings.Fields(bareHIP), []string{source, "-o", object})...)
	return object, output, err
}

const usersFunction = `__attribute__((device)) void *seen[2][64];
__attribute__((device)) void memTrace(void *address, unsigned id) { seen[id][__builtin_amdgcn_workitem_id_x()] = address; }`

func TestPluginCallsTheUsersFunctionAndPrintsTheTable(t *testing.T) {
	t.Parallel()
	path, table, err := compileWith(t, bitcode(t, "gfx90a", usersFunction))
	if want := "0     twice     unknown:0:0     GLOBAL     LOAD\n1     twice     unknown:1:0     GLOBAL     STORE\n"; err != nil || table != want {
		t.Fatalf("clang printed\n%s%v\nwant\n%s", table, err, want)
	}
	object := testkit.Must(codeobj.Parse([]byte(read(path))))
	gpu := testkit.Must(direct.New(object.Target))
	module, x := testkit.Must(gpu.Load(object, nil)), gpu.Alloc(128)
	x.Bytes[10] = 21
	testkit.Must(gpu.Launch(t.Context(), testkit.Must(module.Kernel("twice")), direct.Line(64, 64), x))
	seen, _ := module.Variable("seen")
	for i, address := range direct.View[uint64](seen) {
		if want := x.Address + uint64(i%64*2); address != want {
			t.Fatalf("lane %d of access %d had %#x, want %#x", i%64, i/64, address, want)
		}
	}
	if len(seen.Bytes) != 1024 || x.Bytes[10] != 42 {
		t.Errorf("%d bytes of addresses, and the result %d", len(seen.Bytes), x.Bytes[10])
	}
}

func TestPluginNamesWhatIsWrongWithTheUsersFile(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"No such file":                       filepath.Join(t.TempDir(), "missing.bc"),
		"expected top-level entity":          write(t, "text.bc", "hello"),
		"defines no __device__ void":         bitcode(t, "gfx90a", "__attribute__((device)) void other() {}"),
		"for gfx1100, and this code for gfx": bitcode(t, "gfx1100", usersFunction),
	}
	for _, want := range slices.Sorted(maps.Keys(files)) {
		if _, _, err := compileWith(t, files[want]); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(fmt.Sprint(err), files[want]+": ") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
