package replaying

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// shape is as in phases.hip.
type shape struct {
	Grid, Block   [3]uint32
	LDS, Launches uint32
}

func once(gx, gy, gz, bx, by, lds uint32) shape {
	return shape{[3]uint32{gx, gy, gz}, [3]uint32{bx, by, 1}, lds, 1}
}

func usualShapes() [4]shape {
	return [4]shape{once(88, 1, 1, 128, 1, 0), once(3, 2, 4, 32, 2, 48), once(3, 2, 4, 32, 1, 0), once(3, 2, 4, 32, 1, 0)}
}

const manifest = `kernel k
launch 3 2 4 32 2 1 48
args 24
alloc 0 0x7f0000000000 128
alloc 7 0x7f0000200000 24
pointer 0 0 0
pointer 16 7 8
`

// scripted returns a shell with a dump, and with k.hsaco, which has the given variables.
func scripted(t testing.TB, target string, settings ...string) shell {
	s := newShell(t)
	source := testkit.Must(os.ReadFile(testdata(t, "phases.hip")))
	flags := []string{"-mcode-object-version=5", "-gline-tables-only"}
	if len(settings) > 0 {
		flags = append(flags, "-DSETTINGS=__device__ unsigned "+strings.Join(settings, ", ")+";")
	}
	s.write("k.hsaco", testkit.CompileKernel(t, target, string(source), flags...))
	s.write("dump/manifest.txt", []byte(manifest))
	s.write("dump/args.bin", encode(uint64(0x7f0000000000), uint64(3), uint64(0x7f0000200008)))
	s.write("dump/alloc-0.bin", make([]byte, 128))
	s.write("dump/alloc-7.bin", encode([]uint32{1, 2, 10, 20, 30, 40}))
	return s
}

// wantFirstLaunch checks the saved files.
func (s shell) wantFirstLaunch(shapes [4]shape) {
	s.Helper()
	if got := s.read("out/alloc-0.bin"); !bytes.Equal(got, encode(shapes)) {
		s.Errorf("the phases ran as\n%v, want\n%v", got, encode(shapes))
	}
	data := []uint32{1, 2, 10, 20, 30, 40}
	for i := range uint32(3) {
		data[2+i] = ((data[2+i]+1)*16 - i) ^ 0x100
	}
	if got := s.read("out/alloc-7.bin"); !bytes.Equal(got, encode(data)) {
		s.Errorf("the data is %v, want %v", got, encode(data))
	}
}

var milliseconds = regexp.MustCompile(`\b\d+\.\d{4} ms`)

func (o outcome) wantLines(lines ...string) {
	o.Helper()
	if got, want := milliseconds.ReplaceAllString(o.stdout, "T"), strings.Join(lines, "\n")+"\n"; got != want {
		o.Errorf("%s printed:\n%swant:\n%s", o.command, got, want)
	}
}

func eachTarget(t *testing.T, test func(t *testing.T, target string)) {
	for _, target := range []string{"gfx908", "gfx1100", "gfx1201"} {
		t.Run(target, func(t *testing.T) { t.Parallel(); test(t, target) })
	}
}

func TestAScriptsDumpGivesTheExpectedFilesAndLines(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		s := scripted(t, target).with("PATH=/nowhere") // no compiler either
		before := s.files("dump")
		s.run("replay k.hsaco k dump out").says("virtual "+target, "instructions").
			wantLines("k: 2 post phase(s)", "k: median T, min T over 20 launches")
		s.wantFirstLaunch(usualShapes())
		if len(s.files("out")) != 2 || !maps.Equal(before, s.files("dump")) {
			t.Errorf("out has %v, and dump %v", s.glob("out/*"), s.glob("dump/*"))
		}
		s.run("replay k.hsaco k dump new/deep/out 0").wantLines("k: 2 post phase(s)")
		s.run("replay dump --code k.hsaco -o out --iterations 3").wantLines("k: 2 post phase(s)", "k: median T, min T over 3 launches")
		s.wantFirstLaunch(usualShapes())
	})
}

func TestEachGlobalAndVariableShapesItsPhase(t *testing.T) {
	type shapes = [4]shape
	grids := func(s *shapes, grid ...uint32) {
		s[1].Grid, s[2].Grid, s[3].Grid = [3]uint32(grid), [3]uint32(grid), [3]uint32(grid)
	}
	cases := []struct {
		globals, variable, flag string
		change                  func(*shapes)
	}{
		{"d4r_prep_blocks=5", "", "", func(s *shapes) { s[0].Grid[0] = 5 }},
		{"d4r_prep_blocks=5", "PREP_GRID=6", "--prep-grid 6", func(s *shapes) { s[0].Grid[0] = 6 }},
		{"d4r_block_z=3", "", "", func(s *shapes) { s[1].Block[2] = 3 }},
		{"d4r_grid_x=9", "", "", func(s *shapes) { grids(s, 9, 1, 1) }},
		{"d4r_grid_x=9", "GRID_X=5", "--grid-x 5", func(s *shapes) { grids(s, 5, 1, 1) }},
		{"", "GRID_X=5", "--grid-x 5", func(s *shapes) { grids(s, 5, 2, 4) }},
		{"", "GRID_Y=7", "--grid-y 7", func(s *shapes) { grids(s, 3, 7, 4) }},
		{"d4r_post1_grid_x=6 d4r_post2_grid_y=5", "", "", func(s *shapes) { s[2].Grid, s[3].Grid = [3]uint32{6, 2, 1}, [3]uint32{3, 5, 1} }},
		{"d4r_post1_block_x=8 d4r_post1_block_y=3 d4r_post2_block_z=2", "", "", func(s *shapes) {
			s[2].Block, s[3].Block = [3]uint32{8, 3, 1}, [3]uint32{32, 1, 2}
		}},
		// Zero is the default, and only a variable of 4 bytes counts.
		{"d4r_prep_blocks d4r_block_z=0 d4r_post1_grid_x d4r_post1_block_x d4r_grid_x[2]={9}", "", "", func(*shapes) {}},
	}
	eachTarget(t, func(t *testing.T, target string) {
		for _, c := range cases {
			t.Run(c.globals+" "+c.variable, func(t *testing.T) {
				s, want := scripted(t, target, strings.Fields(c.globals)...), usualShapes()
				c.change(&want)
				s.with(strings.Fields(c.variable)...).run("replay k.hsaco k dump out 0")
				if s.wantFirstLaunch(want); c.flag != "" {
					name, _, _ := strings.Cut(c.variable, "=")
					s.with(name + "=2").run("replay k.hsaco k dump out 0 " + c.flag)
					s.wantFirstLaunch(want)
				}
			})
		}
	})
}

func TestSwitchesWorkAsVariablesAndAsFlags(t *testing.T) {
	timed := func(phases ...string) []string {
		lines := []string{"k: 2 post phase(s)"}
		for _, phase := range phases {
			lines = append(lines, "k "+phase+": median T, min T")
		}
		return append(lines, "k: median T, min T over 2 launches")
	}
	eachTarget(t, func(t *testing.T, target string) {
		s := scripted(t, target)
		s.with("PHASE_TIMES=0").run("replay k.hsaco k dump out 2").wantLines(timed("prep", "main", "post1", "post2")...)
		s.with("PHASE_TIMES=1", "PREP_ONCE=").run("replay k.hsaco k dump out 2").wantLines(timed("main", "post1", "post2")...)
		s.run("replay k.hsaco k dump out 2 --phase-times --prep-once").wantLines(timed("main", "post1", "post2")...)
		s.wantFirstLaunch(usualShapes())

		s.try("replay k.hsaco once dump out 2").exits(1).says("trap", "timed launch 1", "--restore")
		s.with("PREP_ONCE=1").run("replay k.hsaco once dump out 2").wantLines("once: median T, min T over 2 launches")
		s.run("replay k.hsaco once dump out 2 --prep-once --restore")
		s.try("replay k.hsaco fresh dump out 2").exits(1)
		s.run("replay k.hsaco fresh dump out 2 --restore")

		s.with("DBG_GLOBAL=trail").run("replay k.hsaco k dump a 1")
		s.run("replay k.hsaco k dump b 1 --dbg-global trail")
		for _, file := range []string{"a/dbg.bin", "b/dbg.bin"} {
			if got := s.read(file); !bytes.Equal(got, encode([]uint32{100, 101, 102, 103})) {
				t.Errorf("%s holds %v", file, got)
			}
		}
		if s.with("DBG_GLOBAL=absent").run("replay k.hsaco k dump c 0").says("absent"); len(s.glob("c/dbg.bin")) > 0 {
			t.Error("a variable that is not there was saved")
		}
	})
}

func TestEightPostPhasesRunAndNoNinth(t *testing.T) {
	s, source := scripted(t, "gfx908"), `extern "C" __global__ void k(unsigned *log) {}`
	for i := 1; i <= 9; i++ {
		source += fmt.Sprintf("\nextern \"C\" __global__ void k_post%d(unsigned *log) { log[%[1]d] = log[%[1]d - 1] + 1; }", i)
	}
	s.write("k.hsaco", testkit.CompileKernel(t, "gfx908", source))
	s.run("replay k.hsaco k dump out 0").wantLines("k: 8 post phase(s)")
	if got := s.read("out/alloc-0.bin")[:40]; !bytes.Equal(got, encode([]uint32{0, 1, 2, 3, 4, 5, 6, 7, 8, 0})) {
		t.Errorf("got %v", got)
	}
}

func TestTheRuntimeGivesTheSameFilesAndLines(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		s := scripted(t, target).with("LD_LIBRARY_PATH="+testkit.ROCm6(t)+"/lib", "PHASE_TIMES=1")
		// The inner wavegraft has no hold on this GPU, so it takes the path for a real one.
		o := s.run("run -q --stats stats --gpu "+target+" --", testkit.Wavegraft(t), "replay", "--gpu=real", "k.hsaco", "k", "dump", "out", "2")
		o.says("virtual "+target).wantLines("k: 2 post phase(s)", "k prep: median T, min T", "k main: median T, min T",
			"k post1: median T, min T", "k post2: median T, min T", "k: median T, min T over 2 launches")
		s.wantFirstLaunch(usualShapes())
		if launched := bytes.Count(s.read("stats"), []byte("\n")); launched != 4*3 || strings.Contains(o.stdout, " 0.0000 ms") {
			t.Errorf("the GPU ran %d kernels, in:\n%s", launched, o.stdout)
		}
		s.run("replay k.hsaco fresh dump out 2 --restore --runtime --gpu " + target)
		s.try("replay k.hsaco fresh dump out 2 --runtime --gpu "+target).exits(1).says("trap", "kernel.hip:")
	})
}

func TestMistakesGetTheirStatusAndChangeNothing(t *testing.T) {
	s := scripted(t, "gfx908")
	before := s.files("dump")
	for _, c := range []struct {
		line    string
		status  int
		message string
	}{
		{"", 2, "usage"},
		{"k.hsaco k dump", 2, "usage"},
		{"k.hsaco k dump out many", 2, "ITERATIONS"},
		{"dump --code k.hsaco --rtol 0.1", 2, "--type"},
		{"dump --code k.hsaco --type f31", 2, "f32"},
		{"dump --code k.hsaco --tool nothing", 2, "nothing"},
		{"dump", 1, "--code"},
		{".", 1, "folder of dumps"},
		{"absent", 1, "absent is not a dump"},
		{"dump --code k.hsaco --compare", 1, "no result"},
		{"absent.hsaco k dump out", 1, "absent.hsaco"},
		{"dump/args.bin k dump out", 1, "args.bin"},
		{"k.hsaco absent dump out", 1, `no kernel "absent"`},
		{"k.hsaco k dump dump/../dump", 1, "the dump's own files"},
		{"k.hsaco k dump k.hsaco", 1, "not a folder"},
		{"k.hsaco k dump out --gpu gfx1100", 1, "none for gfx1100"},
		{"k.hsaco k dump out --grid-x 0", 1, "--grid-x"},
		{"k.hsaco k dump out --grid-x 4000000000", 1, "too long"},
		{"k.hsaco endless dump out --timeout 300ms", 124, "endless was still running"},
	} {
		s.try("replay " + c.line).exits(c.status).says(c.message)
	}
	if !maps.Equal(before, s.files("dump")) {
		t.Error("the dump was changed")
	}
	for _, c := range []struct {
		from, to string
		status   int
		message  string
	}{
		{"args 24", "texture 0 1", 3, "manifest.txt:3: "},
		{"args 24", "surface 0 1", 3, "surface"},
		{"0 128", "0 127", 1, "alloc 0 size mismatch"},
		{"launch", "lauch", 0, "no launch line"},
		{"32 2 1", "32 33 1", 1, "1024 work-items"},
		{"1 48", "1 70000", 1, "LDS"},
	} {
		s.write("dump/manifest.txt", []byte(strings.Replace(manifest, c.from, c.to, 1)))
		s.try("replay k.hsaco k dump out").exits(c.status).says(c.message)
	}
}

func TestAKernelThatAsksTheHostForMemoryIsEnded(t *testing.T) {
	s := scripted(t, "gfx908")
	s.write("greedy.hip", []byte(`#include <hip/hip_runtime.h>
		extern "C" __device__ unsigned long __ockl_devmem_request(unsigned long address, unsigned long size);
		extern "C" __global__ void k(unsigned long *out) { *out = __ockl_devmem_request(0, 64); }`))
	for _, through := range []string{"", " --runtime"} {
		s.try("replay dump --code greedy.hip --gpu gfx908 --timeout 1m" + through).exits(1).says("replay provides only printf")
	}
}

func TestToolsWatchTheFirstLaunch(t *testing.T) {
	type report struct {
		Complete bool
		Kernels  []struct{ Dispatches, Instructions uint64 }
	}
	for _, through := range []string{"", " --runtime"} {
		s := scripted(t, "gfx908")
		plain := s.run("replay k.hsaco k dump out 0 --json").result()
		s.run("replay k.hsaco k dump out 2 --tool blocks --tool memtrace" + through).says("k_post2")
		s.wantFirstLaunch(usualShapes())
		r, sum := decode[report](t, s.run("report out --format json").stdout), uint64(0)
		for _, k := range r.Kernels {
			if sum += k.Instructions; k.Dispatches != 1 {
				t.Errorf("a kernel was watched %d times", k.Dispatches)
			}
		}
		if sum != plain.Instructions || sum == 0 || !r.Complete {
			t.Errorf("the tool counted %d instructions in %+v, and the emulator %d", sum, r, plain.Instructions)
		}
		if s.run("report out --format csv").stdout == "" {
			t.Error("the trace is empty")
		}
		s.run("replay dump --code k.hsaco --tool memcheck --results checked" + through)
		s.try("replay dump --code k.hsaco --kernel overrun --tool memcheck --results checked"+through).exits(1).says("out-of-bounds", "kernel.hip:")
	}
}

func TestProbesInHIPWorkWithoutARuntime(t *testing.T) {
	s := scripted(t, "gfx1100")
	s.write("probe.hip", []byte("#include <wavegraft.h>\nWAVEGRAFT_PROBE(kernel_exit, done) { wavegraft::printf(\"wave %llu done\\n\", wavegraft::wave_id()); }\n"))
	o := s.run("replay dump --code k.hsaco --kernel overrun --tool probe.hip").says("wave 0 done", "wave 47 done")
	if n := strings.Count(o.stderr, " done\n"); n != 3*2*4*2 {
		t.Errorf("%d waves reported", n)
	}
}
