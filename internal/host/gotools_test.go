package host_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
)

var builtTools sync.Map

// goTool builds a folder's main.go in a module of its own, which can import only public packages.
func goTool(t testing.TB, dir string, flags ...string) string {
	t.Helper()
	root := testkit.Root(t)
	home := testkit.Cached(t, "tool-module", append([]string{root, dir}, flags...), func(string) error { return nil })
	build, _ := builtTools.LoadOrStore(home, sync.OnceValue(func() error {
		const ours = "github.com/wavegraft/wavegraft"
		module := strings.Replace(string(readFile(t, filepath.Join(root, "go.mod"))), ours, "example.com/tool", 1)
		work := t.TempDir()
		writeFile(t, filepath.Join(work, "go.mod"), fmt.Appendf(nil, "%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", module, ours, root))
		writeFile(t, filepath.Join(work, "go.sum"), readFile(t, filepath.Join(root, "go.sum")))
		writeFile(t, filepath.Join(work, "main.go"), readFile(t, filepath.Join(root, dir, "main.go")))
		command := exec.Command("go", append([]string{"build", "-o", filepath.Join(home, "tool")}, flags...)...)
		command.Dir = work
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(home, "tool")
}

// runTool is run with a tool's own program in the place of "wavegraft run".
func runTool(t testing.TB, program, flags string, command ...string) *invocation {
	v := run(t, flags, command...)
	v.Path, v.Args = program, append([]string{program}, v.Args[2:]...)
	return v
}

// receive runs testdata/receiver, which panics at a record that is missing, repeated or out of order.
func receive(t testing.TB, flags string, command ...string) *invocation {
	var race []string
	if _, isTest := t.(*testing.T); isTest && testkit.Full() {
		race = []string{"-race"}
	}
	return runTool(t, goTool(t, "internal/host/testdata/receiver", race...), "--no-host-atomics "+flags, command...)
}

func TestEachRecordArrivesOnceAndInOrder(t *testing.T) {
	t.Parallel()
	all := func(count int) string {
		return fmt.Sprintf("right\n%d records, %d waves, 1 dispatches, 1 GPUs\n", 8*count, count)
	}
	for flags, count := range map[string]int{"": 16384, "--ring-slots 4": 2048, "--slow 256": 2048, "--ring-slots 4 --slow 256 --ask --seed 3": 512} {
		receive(t, flags, waves(t, fmt.Sprint("first ", count))...).exits(0).prints(all(count))
		if testkit.Full() { // without the race detector, under which waiting waves take minutes to emulate
			runTool(t, goTool(t, "internal/host/testdata/receiver"), "--no-host-atomics "+flags, waves(t, "first 16384")...).exits(0).prints(all(16384))
		}
	}
}

func TestTwoStreamsKeepTheirVariablesAndRecordsApart(t *testing.T) {
	t.Parallel()
	receive(t, "--ask --ring-slots 8 --seed 9", waves(t, "meet 0")...).exits(0).prints("right\n32 records, 16 waves, 2 dispatches, 1 GPUs\n")
}

func TestThreadsTwoGPUsAndChildProcesses(t *testing.T) {
	t.Parallel()
	one := strings.Join(waves(t, "threads 8"), " ")
	receive(t, "--ask --gpus 2", "sh", "-c", one+" & "+one+"; wait").exits(0).prints("right\nright\n5120 records, 640 waves, 80 dispatches, 4 GPUs\n")
}

func TestAToolChoosesItsDispatches(t *testing.T) {
	t.Parallel()
	command, want := waves(t, "first 4 second 3 first 2"), "right\n3 records, 3 waves, 1 dispatches, 1 GPUs\n"
	plain := run(t, "--stats stats", command...).exits(0).stats()
	alone := receive(t, "--only-adding 2 --stats stats", command...).exits(0).prints(want)
	if got := alone.stats(); got["first"] != plain["first"] || got["second"] == plain["second"] {
		t.Errorf("the GPU ran %v, and without a tool %v", got, plain)
	}
	// Another tool still gets every dispatch.
	both := receive(t, "--only-adding 2 --tool blocks", command...).exits(0).prints(want).counts()
	if both["first"] != plain["first"] || both["second"] != plain["second"] {
		t.Errorf("blocks counted %v, want %v", both, plain)
	}
}

func TestAHandlerThatPanicsEndsTheRun(t *testing.T) {
	t.Parallel()
	v := receive(t, "--panic-at 100 --ask --ring-slots 4", waves(t, "first 4096 often 1000000")...).exits(125)
	if v.says("the tool receiver panicked: as it was told to"); v.results().Complete {
		t.Error("the results pass for complete")
	}
}

// fragile counts blocks, and panics when it is to report them.
type fragile struct{ blocks.Tool }

func (fragile) Report(*tool.Counts, *results.Kernel) error { panic("as it was told to") }

func TestAReportThatPanicsLeavesResultsThatSaySo(t *testing.T) {
	options := host.Options{Command: script(t, "launch work 1 wait"), Tools: []tool.Tool{fragile{}}, Output: t.TempDir(), Log: io.Discard}
	_ = options.GPU.Set("gfx908")
	const want = "report on work panicked: as it was told to"
	_, err := host.Run(options)
	if r := testkit.Must(results.Read(options.Output)); !strings.Contains(fmt.Sprint(err), want) || r.Complete || !strings.Contains(fmt.Sprint(r.Notes), want) {
		t.Errorf("got %v and %+v", err, r)
	}
}

func TestTheExampleTools(t *testing.T) {
	t.Parallel()
	saxpy := testkit.Example(t, "saxpy")
	for name, stats := range run(t, "--stats stats", saxpy).exits(0).stats() {
		runTool(t, goTool(t, "examples/count"), "-q", saxpy).exits(0).prints(fmt.Sprintf("1000 of 1000 values are right\n%s: %d instructions\n", name, stats[2]))
	}
	if lines := strings.Count(string(testkit.Must(os.ReadFile("../../examples/count/main.go"))), "\n"); lines >= 40 {
		t.Errorf("the counter has %d lines", lines)
	}
	if v := runTool(t, goTool(t, "examples/ranges"), "-q", saxpy).exits(0); !strings.Contains(v.stdout.String(), "stored within 4000 bytes") {
		t.Errorf("it printed %q", &v.stdout)
	}
}

// BenchmarkRing times 16,384 waves that each send from 8 sites, less the same run with one wave.
func BenchmarkRing(b *testing.B) {
	for name, start := range map[string]func(command ...string) *invocation{
		"records to Go":   func(command ...string) *invocation { return receive(b, "", command...) },
		"lines to a file": func(command ...string) *invocation { return run(b, "--tool "+probe("sites"), command...) },
		"no tool":         func(command ...string) *invocation { return run(b, "", command...) },
	} {
		b.Run(name, func(b *testing.B) {
			start(waves(b, "first 1")...).exits(0) // compiles the probe
			var beyond float64
			for b.Loop() {
				beyond += (timed(start(waves(b, "first 16384")...)) - timed(start(waves(b, "first 1")...))).Seconds()
			}
			b.ReportMetric(beyond/float64(b.N), "s-beyond-start-up")
		})
	}
}
