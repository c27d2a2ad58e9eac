// Package memcheck runs programs with seeded bugs through the built wavegraft command.
package memcheck

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// report spells out the command's public format.
type report struct {
	Complete bool
	Kernels  []struct{ Instructions uint64 }
	Skipped  []json.RawMessage
	Errors   []struct {
		Kind, Kernel, Access, File, Detail string
		Bytes, Line                        int
		Count                              uint64
		First                              struct {
			Space             string
			Workgroup, Thread [3]int
			Lane              int
			Size, Offset      int64
		}
	}
}

func wavegraft(t *testing.T, status int, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testkit.Wavegraft(t), args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want status %d\n%s", cmd, err, status, &stderr)
	}
	return stdout.String()
}

// run runs a program, which must come to its end with all that it checks unharmed.
func run(t *testing.T, status int, gpu, flags, program string) (r report) {
	t.Helper()
	results := filepath.Join(t.TempDir(), "results")
	args := slices.Concat([]string{"run", "--gpu", gpu, "--timeout", "2m", "-o", results}, strings.Fields(flags), []string{"--", program})
	if stdout := wavegraft(t, status, args...); stdout != "unharmed\n" {
		t.Fatalf("the program printed %q", stdout)
	}
	if err := json.Unmarshal([]byte(wavegraft(t, 0, "report", results, "--format", "json")), &r); err != nil {
		t.Fatal(err)
	}
	if !r.Complete || len(r.Skipped) > 0 {
		t.Errorf("complete %v, skipped %s", r.Complete, r.Skipped)
	}
	return r
}

type build struct {
	compiler, gpu, flags string
	quick                bool // part of make test
}

var builds = []build{
	{"hipcc", "gfx908", "-O3", true}, {"hipcc", "gfx90a", "-O3", false}, {"hipcc", "gfx1030", "-O3", false}, {"hipcc", "gfx908", "-O0", false},
	{"clang22", "gfx908", "-O3", false}, {"clang22", "gfx90a", "-O3", false}, {"clang22", "gfx942", "-O3", false},
	{"clang22", "gfx1030", "-O3", false}, {"clang22", "gfx1100", "-O3", false}, {"clang22", "gfx1201", "-O3", true},
	{"clang22", "gfx1100", "-O3 -mwavefrontsize64", false}, {"clang22", "gfx942", "-O0", false},
}

func (b build) of(t *testing.T, source string) string {
	flags := append(strings.Fields(b.flags), "-gline-tables-only", "-Xarch_host", "-O0", "-Wall", "-Wextra", "-Werror", "-lpthread")
	if b.compiler == "hipcc" {
		return testkit.Hipcc(t, source, append(flags, "--offload-arch="+b.gpu)...)
	}
	return testkit.Clang(t, source, b.gpu, flags...)
}

func eachBuild(t *testing.T, among []build, test func(*testing.T, build)) {
	for _, b := range among {
		if b.quick || testkit.Full() {
			t.Run(b.compiler+"-"+b.gpu+strings.ReplaceAll(b.flags, " ", ""), func(t *testing.T) {
				t.Parallel()
				test(t, b)
			})
		}
	}
}

const bugs = "testdata/bugs.hip"

// wantSeededBugs compares the errors with the comments in the source.
func wantSeededBugs(t *testing.T, r report) {
	t.Helper()
	want, got := map[string]uint64{}, map[string]uint64{}
	for i, line := range strings.Split(string(testkit.Must(os.ReadFile(bugs))), "\n") {
		if _, bug, marked := strings.Cut(line, "// bug: "); marked {
			var kind, access, space string
			var lanes uint64
			testkit.Must(fmt.Sscan(bug, &kind, &access, &space, &lanes))
			want[fmt.Sprint("bugs.hip:", i+1, " ", kind, " ", access, " ", space)] = lanes
		}
	}
	for _, e := range r.Errors {
		got[fmt.Sprint(filepath.Base(e.File), ":", e.Line, " ", e.Kind, " ", e.Access, " ", e.First.Space)] += e.Count
	}
	if len(want) < 20 {
		t.Fatalf("only %d bugs are marked", len(want))
	}
	all := maps.Clone(want)
	maps.Copy(all, got)
	for _, bug := range slices.Sorted(maps.Keys(all)) {
		if got[bug] != want[bug] {
			t.Errorf("%s: found in %d lanes, seeded in %d", bug, got[bug], want[bug])
		}
	}
}

func TestEachSeededBugIsFoundAtItsLineAndSuppressed(t *testing.T) {
	eachBuild(t, builds, func(t *testing.T, b build) { wantSeededBugs(t, run(t, 1, b.gpu, "--tool memcheck", b.of(t, bugs))) })
}

func TestAnErrorNamesItsThreadAndItsAllocation(t *testing.T) {
	t.Parallel()
	got := map[string]string{}
	for _, e := range run(t, 9, "gfx908", "--tool memcheck --error-exitcode 9", builds[0].of(t, bugs)).Errors {
		f := e.First
		got[e.Kernel] = fmt.Sprint(e.Bytes, f.Workgroup, f.Thread, f.Lane, f.Offset, f.Size, " ", e.Detail)
	}
	// Bytes, workgroup, thread, lane, offset and size, and then a part of the text.
	for kernel, want := range map[string][2]string{
		"store_past_end":     {"4 [3 0 0] [232 0 0] 40 4000 4000 ", "just past the end of a device allocation of 4000 bytes"},
		"store_before_start": {"4 [0 0 0] [0 0 0] 0 -4 4096 ", "4 bytes before a device allocation of 4096 bytes"},
		"vector_over_end":    {"16 [0 0 0] [7 0 0] 7 112 124 ", "running 4 bytes over the end"},
		"load_after_free":    {"4 [0 0 0] [0 0 0] 0 0 256 ", "at the start of a freed device allocation of 256 bytes"},
		"load_past_end":      {"4 [0 0 0] [99 0 0] 35 400 400 ", "(argument 2), by thread (99,0,0), lane 35, of workgroup (0,0,0)"},
		"past_pinned":        {"4 [0 0 0] [63 0 0] 63 256 256 ", "a host allocation"},
		"past_lds":           {"4 [0 0 0] [63 0 0] 63 256 256 ", "the workgroup's 256 bytes of LDS"},
		"before_dynamic_lds": {"4 [0 0 0] [0 0 0] 0 -4 256 ", "4 bytes before the workgroup's 256 bytes of LDS"},
		"outside_scratch":    {"4 [0 0 0] [9 0 0] 9 -", "bytes before the thread's"},
		"null_pointer":       {"4 [0 0 0] [0 0 0] 0 ", "at 0x0, which is in no allocation"},
	} {
		if !strings.HasPrefix(got[kernel], want[0]) || !strings.Contains(got[kernel], want[1]) {
			t.Errorf("%s: got %q, want %q", kernel, got[kernel], want)
		}
	}
}

func TestBugsAreFoundOnAnAdverseGPUAndBesideOtherTools(t *testing.T) {
	t.Parallel()
	program := builds[0].of(t, bugs)
	for _, flags := range []string{"--seed 3 --no-host-atomics --tool memcheck --tool blocks", "--tool divergence --tool memtrace --tool memcheck"} {
		r := run(t, 1, "gfx908", flags, program)
		if wantSeededBugs(t, r); r.Kernels[0].Instructions == 0 {
			t.Errorf("%s: nothing was counted", flags)
		}
	}
}

func TestBugsAreFoundInAnInstrumentedFile(t *testing.T) {
	quick := slices.DeleteFunc(slices.Clone(builds), func(b build) bool { return !b.quick })
	eachBuild(t, quick, func(t *testing.T, b build) {
		program := filepath.Join(t.TempDir(), "checked")
		wavegraft(t, 0, "instrument", b.of(t, bugs), "--tool", "memcheck", "-o", program)
		wavegraft(t, 0, "verify", program)
		wantSeededBugs(t, run(t, 1, b.gpu, "", program))
	})
}

func TestAShortBufferIsFoundInAPrebuiltLibrary(t *testing.T) {
	t.Parallel()
	found := run(t, 1, "gfx908", "--tool memcheck", testkit.Hipcc(t, "testdata/library.hip", "-O0", "-lrocsparse")).Errors
	if len(found) != 1 {
		t.Fatalf("found %+v", found)
	}
	if e := found[0]; !strings.Contains(e.Kernel, "gthr_kernel") || filepath.Base(e.File) != "gthr_device.h" || e.Line == 0 ||
		e.Access != "store" || e.Count != 1 || e.First.Offset != 8 || e.First.Size != 8 {
		t.Errorf("found %+v", e)
	}
}

func TestCorrectUsesRaiseNoAlarm(t *testing.T) {
	among := []build{{"clang22", "gfx942", "-O3", true}, {"clang22", "gfx1100", "-O3", false}, {"hipcc", "gfx908", "-O3", false}, {"hipcc", "gfx908", "-O0", false}}
	eachBuild(t, among, func(t *testing.T, b build) {
		program := b.of(t, "testdata/correct.hip")
		run(t, 0, b.gpu, "--tool memcheck", program)
		run(t, 0, b.gpu, "--tool memcheck --seed 5", program)
	})
}
