package host_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// wantExact checks that the tool counts what the emulator counts in a run without tools.
func wantExact(t *testing.T, flags string, command ...string) *invocation {
	t.Helper()
	plain := run(t, flags+" --stats stats", command...).exits(0)
	counted := run(t, flags+" --tool blocks", command...).exits(0)
	want := plain.stats()
	if got := counted.counts(); len(want) == 0 || !maps.Equal(got, want) || !counted.results().Complete {
		t.Errorf("the tool counts %v, the emulator %v\n%s", got, want, &counted.stderr)
	}
	for name, got := range plain.counts() {
		if got != (counts{want[name][0], want[name][1], 0}) {
			t.Errorf("without a tool %s has %v, the emulator %v", name, got, want[name])
		}
	}
	return counted
}

func TestCountsAreExact(t *testing.T) {
	self, loadAgain := client(t), " load "+module(t)
	for name, words := range map[string]string{
		"with a dlopened runtime":       "launch step 3 launch work 2 wait",
		"when the queue is ever full":   "launch step 3000 wait",
		"over destroyed queues":         strings.Repeat("launch work 2 wait queue ", 12),
		"across fork":                   "launch work 1 wait fork launch work 2 wait",
		"across exec":                   "launch work 1 wait exec " + self + loadAgain + " launch work 2 wait",
		"across a restart of HSA":       "launch work 1 wait restart" + loadAgain + " launch work 2 wait",
		"with one module loaded twice":  "launch work 1" + loadAgain + " launch work 2 wait",
		"when a module is loaded again": strings.Repeat("launch work 1 wait unload"+loadAgain+" ", 12),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantExact(t, "", script(t, words)...)
		})
	}
}

// ROCm 6 lays its tables out differently, and unloads the agent when it shuts down.
func TestCountsAreExactUnderROCm6(t *testing.T) {
	t.Parallel()
	wave32 := " load " + compileModule(t, "gfx1100", kernels, "-DROUNDS=5", "-mcode-object-version=6")
	words := strings.Fields(wave32 + " launch step 500 wait restart" + wave32 + " launch work 2 wait")
	wantExact(t, "--gpu gfx1100", append([]string{"env", "LD_LIBRARY_PATH=" + testkit.ROCm6(t) + "/lib", client(t)}, words...)...)
}

func TestCountsAreExactOnAnAdverseGPU(t *testing.T) {
	t.Parallel()
	wantExact(t, "--seed 7", script(t, "launch step 100 launch work 2 wait")...)
}

func TestTwoGPUsAreSummed(t *testing.T) {
	t.Parallel()
	wantExact(t, "--gpus 2", script(t, "launch work 1 wait gpu 1 load "+module(t)+" launch work 2 wait")...).recorded("work", 3, true)
}

func TestChildProcessesAreSummed(t *testing.T) {
	t.Parallel()
	child := strings.Join(script(t, "launch work 2 wait"), " ")
	wantExact(t, "", "sh", "-c", child+" & "+child+"; wait").recorded("work", 4, true)
}

func TestOtherCodeAtTheSameAddressIsKeptApart(t *testing.T) {
	t.Parallel()
	other := compileModule(t, "gfx908", kernels, "-DROUNDS=50")
	// Two unloads of the first let the runtime's addresses settle.
	again := " launch work 1 wait unload load " + module(t)
	v := wantExact(t, "", script(t, again+again+" where work launch work 1 wait unload load "+other+" where work launch work 1 wait")...)
	if addresses := strings.Fields(v.stdout.String()); addresses[0] != addresses[1] {
		t.Errorf("the modules lay at %v, so the test shows nothing", addresses)
	}
	kernel := v.says("summed over 2 code objects").results().Kernels[0]
	waves := make(map[string]uint64)
	for _, block := range kernel.Blocks {
		if _, seen := waves[block.CodeObject]; !seen { // the entry block
			waves[block.CodeObject] = block.Executions
		}
	}
	if got := slices.Sorted(maps.Values(waves)); !slices.Equal(got, []uint64{2, 6}) {
		t.Errorf("the code objects' entry blocks ran %v times", waves)
	}
}

func TestHIPThreadsAndStreamsAreCounted(t *testing.T) {
	t.Parallel()
	v := wantExact(t, "", scenes(t), "threads").recorded("_Z4bumpPj", 300, true)
	v.says("bump(unsigned int*)", "300 dispatches, 300 waves", "scenes.hip:", "__amd_rocclr_fillBuffer")
}

func TestHIPLaunchesMoreThanItsQueueHolds(t *testing.T) {
	t.Parallel()
	run(t, "--tool blocks", scenes(t), "launch", "10000").exits(0).recorded("_Z4bumpPj", 10000, true)
}

func TestHIPQueuesAsManyLaunchesAsWithoutTheTool(t *testing.T) {
	t.Parallel()
	run(t, "--tool blocks", scenes(t), "gated", "4000").exits(0).recorded("_Z4bumpPj", 4000, true)
}

func TestFiltersChooseDispatches(t *testing.T) {
	const words = "launch step 4 launch work 3 launch step 2 wait"
	all := run(t, "--tool blocks", script(t, words)...).exits(0).counts()
	for flags, want := range map[string]map[string]uint64{
		"--kernel ^wo":                     {"work": 3},
		"--skip 5":                         {"work": 2, "step": 2},
		"--count 5":                        {"step": 4, "work": 1},
		"--kernel step --skip 3 --count 2": {"step": 2},
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			scaled := make(map[string]counts)
			for name, n := range want {
				whole := all[name]
				scaled[name] = counts{n, whole[1] / whole[0] * n, whole[2] / whole[0] * n}
			}
			if got := run(t, "--tool blocks "+flags, script(t, words)...).exits(0).counts(); !maps.Equal(got, scaled) {
				t.Errorf("got %v, want %v", got, scaled)
			}
		})
	}
}

func TestStatsShowARewrittenKernelUnderItsName(t *testing.T) {
	t.Parallel()
	v := run(t, "--tool blocks --stats stats", script(t, "launch work 2 wait")...).exits(0)
	stats, original := v.stats(), v.counts()["work"]
	if got := stats["work"]; len(stats) != 1 || got[0] != 2 || got[1] != 4 || got[2] <= original[2] {
		t.Errorf("--stats has %v, and the original's counts are %v", stats, original)
	}
}

func TestAnotherHSAToolStillWorks(t *testing.T) {
	t.Parallel()
	other := compileC(t, "other_tool.so", string(readFile(t, "testdata/other_tool.c")), "-shared", "-fPIC")
	run(t, "--tool blocks", script(t, "launch step 2 wait")...).with("HSA_TOOLS_LIB="+other).exits(0).
		prints("other tool: packet 0\nother tool: packet 1\n").recorded("step", 2, true)
}

func TestAKernelThatCannotBeRewrittenRunsAndIsReported(t *testing.T) {
	t.Parallel()
	odd := compileModule(t, "gfx908", `extern "C" __global__ void step(unsigned *words, unsigned number) {
		if (number == 12345) asm volatile(".long 0xffffffff");
		if (__builtin_amdgcn_workitem_id_x() == 0) words[0] = words[0] * 31 + number;
	}`)
	v := run(t, "--tool blocks", client(t), "load", odd, "launch", "step", "3", "wait").exits(0).says("skipped", "step: ")
	if r := v.results(); len(r.Kernels) != 0 || len(r.Skipped) != 1 || r.Skipped[0].Kernel != "step" {
		t.Errorf("got %+v", r)
	}
}

func TestFinishedDispatchesOutliveTheProgram(t *testing.T) {
	want := run(t, "--stats stats", script(t, "launch work 3 wait")...).exits(0).stats()
	for ending, c := range map[string]struct {
		status int
		why    string
	}{
		"abort":                 {134, "killed by SIGABRT"},
		"kill":                  {137, "killed by SIGKILL"},
		"_exit 5":               {5, ""},
		"launch spin 2 _exit 0": {0, "2 dispatches of spin did not finish"},
		"launch spin 1 kill":    {137, "1 dispatch of spin did not finish"},
	} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			v := run(t, "--tool blocks", script(t, "launch work 3 wait "+ending)...).exits(c.status).says(c.why)
			if got := v.recorded("work", 3, c.why == "").counts(); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestAWildStoreIsTracedToItsSource(t *testing.T) {
	before, _, _ := strings.Cut(string(readFile(t, "testdata/scenes.hip")), "// the wild store")
	line := strings.Count(before, "\n") + 1
	addresses := make(map[uint64]bool)
	for _, flags := range []string{"", "--tool blocks"} {
		v := run(t, flags, scenes(t), "wild").exits(134)
		v.says("wild(unsigned int*, unsigned int*)", "0xdead0000", "lane 5", fmt.Sprintf("scenes.hip:%d", line))
		errors := v.recorded("_Z4bumpPj", 2, false).results().Errors
		if len(errors) != 1 || errors[0].Kernel != "_Z4wildPjS_" || filepath.Base(errors[0].File) != "scenes.hip" || errors[0].Line != line {
			t.Fatalf("with %q the errors are %+v", flags, errors)
		}
		addresses[errors[0].Address] = true
	}
	if len(addresses) != 1 {
		t.Errorf("the tool changes the instruction's address: %v", addresses)
	}
}

func TestSeveralToolsRunAtOnce(t *testing.T) {
	t.Parallel()
	command := script(t, "launch work 2 wait")
	alone := run(t, "--tool blocks", command...).exits(0).counts()
	together := run(t, "--tool blocks --tool opcodes --tool divergence", command...).exits(0).says("mix: ", "divergence: ", "cost: ")
	if got := together.counts(); !maps.Equal(got, alone) {
		t.Errorf("got %v, want %v", got, alone)
	}
}
