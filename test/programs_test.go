package test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func TestToolsCountExactlyAndChangeNothing(t *testing.T) {
	eachBuild(t, testkit.Toolchain.HasRuntime, func(t *testing.T, program testkit.Program, chain testkit.Toolchain) {
		command := program.Build(t, chain)
		plain := run(t, chain.Target, "", command)
		if !strings.HasSuffix(plain.stdout, "\nPASSED\n") || len(plain.stats) == 0 {
			t.Fatalf("the plain run dispatched %d kernels and printed:\n%s", len(plain.stats), plain.stdout)
		}
		counted := run(t, chain.Target, "blocks", command)
		wantSameResults(t, plain, counted)
		if gpu := counted.report.GPU; !gpu.Virtual || !strings.HasPrefix(gpu.Target, chain.Target) {
			t.Errorf("the report names the GPU %+v", gpu)
		}
		if chain.Level != "O0" {
			wantHottestLines(t, counted.report, program.Source)
		}
		if testkit.Full() && chain == testkit.Plain || slices.Contains(alwaysStressed, program.Name) {
			for _, tool := range []string{"stress", "stress-spill"} {
				t.Run(tool, func(t *testing.T) {
					stressed, filter := withoutSeeding(plain)
					wantSameResults(t, stressed, run(t, chain.Target, tool, command, filter...))
				})
			}
		}
		if testkit.Full() {
			t.Run("memtrace", func(t *testing.T) {
				traced, filter := withoutSeeding(plain)
				wantSameUnderMemoryTool(t, program, run(t, chain.Target, "memtrace", command, filter...), traced)
			})
		}
		if testkit.Full() || slices.Contains(alwaysChecked, program.Name) {
			t.Run("memcheck", func(t *testing.T) {
				checked := run(t, chain.Target, "memcheck", command, "--error-exitcode", "0")
				if errors := checked.report.Errors; realBugs[program.Name] != nil && chain == testkit.Plain &&
					(len(errors) != 1 || !strings.Contains(string(errors[0]), "device_merge.hpp")) {
					t.Errorf("want only the known error in rocprim::merge, got %s", errors)
				}
				wantSameUnderMemoryTool(t, program, checked, plain)
			})
		}
	})
}

// These use the most kinds of memory, or leave the fewest registers.
var alwaysChecked = []string{"memory", "printf", "globals", "calls", "full_registers", "rocsparse_spmv"}

// realBugs matches, by program, the errors that docs/memcheck.md explains.
var realBugs = map[string]*regexp.Regexp{
	"rocprim_algorithms_full": regexp.MustCompile(`(?s)device_merge\.hpp|segmented_sort_kernel.*"load".*block_scan_warp_scan\.hpp`),
}

func wantSameUnderMemoryTool(t *testing.T, program testkit.Program, tooled, plain outcome) {
	r := tooled.report
	if bug, buggy := realBugs[program.Name]; buggy {
		r.Errors = slices.DeleteFunc(r.Errors, func(e json.RawMessage) bool { return bug.Match(e) })
	}
	if tooled.stdout != plain.stdout || !r.Complete || len(r.Kernels) != len(plain.stats) || len(r.Skipped)+len(r.Errors) != 0 {
		t.Errorf("complete %v, %d of %d kernels, skipped %+v, errors %s; it printed:\n%s",
			r.Complete, len(r.Kernels), len(plain.stats), r.Skipped, r.Errors, tooled.stdout)
	}
}

// These ask the most of the rewriter, so every build of them runs under the stress tools.
var alwaysStressed = []string{"calls", "function_pointers", "full_registers"}

// withoutSeeding leaves out the kernels in which rocRAND seeds its 131,072 engines, which take minutes under
// the heaviest tools. It returns the outcome without them, and the flags that select the rest.
func withoutSeeding(plain outcome) (outcome, []string) {
	plain.stats = maps.Clone(plain.stats)
	var names []string
	for name := range plain.stats {
		if strings.Contains(name, "init_engines_kernel") {
			delete(plain.stats, name)
		} else {
			names = append(names, regexp.QuoteMeta(name))
		}
	}
	return plain, []string{"--kernel", "^(" + strings.Join(names, "|") + ")$"}
}

// wantSameResults checks that a tool counted every kernel and changed nothing that the program computed.
func wantSameResults(t *testing.T, plain, tooled outcome) {
	t.Helper()
	wantCounts(t, tooled.report, plain.stats)
	if tooled.stdout != plain.stdout {
		t.Errorf("plain, the program printed:\n%s\nunder the tool:\n%s", plain.stdout, tooled.stdout)
	}
	if r := tooled.report; r.Version != 1 || !r.Complete || len(r.Skipped) != 0 || len(r.Errors) != 0 {
		t.Errorf("report version %d, complete %v, skipped %+v, errors %s", r.Version, r.Complete, r.Skipped, r.Errors)
	}
	for name, before := range plain.stats {
		after := tooled.stats[name]
		if after.Dispatches != before.Dispatches || after.Waves != before.Waves ||
			after.Instructions <= before.Instructions && !waits(name) {
			t.Errorf("%s: the emulator counted %+v plain and %+v under the tool", name, before, after)
		}
	}
}

func wantCounts(t *testing.T, r report, stats map[string]counts) {
	t.Helper()
	reported := map[string]counts{}
	for _, kernel := range r.Kernels {
		reported[kernel.Name] = reported[kernel.Name].plus(kernel.counts)
		if _, ran := stats[kernel.Name]; !ran {
			t.Errorf("%s is in the report but not in --stats", kernel.Name)
		}
		var sum uint64
		for _, b := range kernel.Blocks {
			sum += b.Instructions * b.Executions
		}
		if sum != kernel.Instructions {
			t.Errorf("%s: its blocks add up to %d instructions, not %d", kernel.Name, sum, kernel.Instructions)
		}
	}
	for name, want := range stats {
		got := reported[name]
		if waits(name) && got.Instructions >= got.Waves {
			got.Instructions = want.Instructions
		}
		if got != want {
			t.Errorf("%s: the tool counted %+v, the emulator %+v", name, got, want)
		}
	}
}

// wantHottestLines checks each comment "// hottest: NAME" in the source: the kernel with NAME in its
// name must spend most of its instructions in a block of that line.
func wantHottestLines(t *testing.T, r report, source string) {
	t.Helper()
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(string(text), "\n") {
		_, name, marked := strings.Cut(line, "// hottest: ")
		if !marked {
			continue
		}
		blocks := []block{{}}
		for _, kernel := range r.Kernels {
			if strings.Contains(kernel.Name, name) {
				blocks = append(blocks, kernel.Blocks...)
			}
		}
		hottest := slices.MaxFunc(blocks, func(a, b block) int {
			return cmp.Compare(a.Instructions*a.Executions, b.Instructions*b.Executions)
		})
		if filepath.Base(hottest.File) != filepath.Base(source) || hottest.Line != i+1 {
			t.Errorf("the hottest block of %s is %+v; want line %d of %s", name, hottest, i+1, filepath.Base(source))
		}
	}
}

func TestRocminfoListsTheVirtualGPU(t *testing.T) {
	t.Parallel()
	stdout, _ := wavegraft(t, "run", "--gpu", "gfx908", "--", testkit.Tool(t, "rocminfo"))
	if !strings.Contains(stdout, "amdgcn-amd-amdhsa--gfx908") {
		t.Errorf("rocminfo printed:\n%s", stdout)
	}
}

func TestExamplesShowTheirKernels(t *testing.T) {
	for _, example := range []struct {
		name    string
		link    []string
		prints  string
		summary []string
	}{
		{"mandelbrot", nil, strings.Repeat("#", 45), []string{"mandelbrot(char*)", "mandelbrot.hip:"}},
		{"pi", []string{"-lrocrand"}, "pi is about 3.14\n", []string{"generate_kernel", "countInCircle", "pi.hip:"}},
	} {
		t.Run(example.name, func(t *testing.T) {
			t.Parallel()
			source := filepath.Join(testkit.Root(t), "examples", example.name+".hip")
			program := testkit.Hipcc(t, source, append(example.link, "-g", "-Wall", "-Wextra", "-Werror")...)
			stdout, stderr := wavegraft(t, "run", "--tool", "blocks", "--", program)
			if !strings.Contains(stdout, example.prints) {
				t.Errorf("it printed:\n%s", stdout)
			}
			for _, want := range example.summary {
				if !strings.Contains(stderr, want) {
					t.Errorf("the summary lacks %q:\n%s", want, stderr)
				}
			}
		})
	}
}
