//go:build linux

package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/launch"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// StatusOwnFailure keeps wavegraft's failures apart from the program's usual statuses.
const StatusOwnFailure = 125

const maxRingSlots = 1 << 20

type runFlags struct {
	host.Options
	tools       []string
	errorStatus uint8
	top         uint
	quiet       bool
}

// RunCommand returns the command run, which uses its own tools in front of those that --tool names.
func RunCommand(own ...tool.Tool) *cobra.Command {
	var f runFlags
	f.Tools = own
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a program, with or without tools, and summarize its kernels",
		Long: `Run an unmodified program on the real GPU, or on a virtual one if there is none, and print a
summary of its kernels to standard error. Each kernel is rewritten at its first launch.

The program keeps its streams, signals and exit status. wavegraft's own failure is 125, a
command that cannot be executed 126, one that is not found 127, and a --timeout 124.`,
		Example: `  wavegraft run --tool blocks -- ./app
  wavegraft run --gpu gfx90a --tool divergence --kernel 'gemm' -o out -- ./app --size 512`,
		RunE: func(_ *cobra.Command, args []string) error { return f.run(args) },
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // what follows the program's name is the program's
	flags.Var(&f.GPU, "gpu", "the real GPU, or the target of a virtual one such as gfx90a")
	flags.StringArrayVar(&f.tools, "tool", nil, "measure with `TOOL`, which may be repeated: "+ToolNames()+", or a file of probes")
	flags.StringArrayVar(&f.AllowFiles, "allow-files", nil, "let probes open the files in `DIR` by their absolute paths; may be repeated")
	flags.IntVar(&f.RingSlots, "ring-slots", host.DefaultRingSlots, "give the ring from the GPU to the host `N` slots, a power of two")
	flags.BoolVar(&Tracer.Scalar, "scalar", false, "make memtrace and --access-log record scalar loads too")
	flags.Var(&f.Kernels, "kernel", "record only kernels whose mangled or demangled name matches")
	flags.Uint64Var(&f.Skip, "skip", 0, "pass over the first `N` dispatches of the selected kernels")
	flags.Uint64Var(&f.Count, "count", 0, "record at most `N` dispatches")
	flags.StringVarP(&f.Output, "output", "o", "", "store the results in `DIR` (default with a tool: "+results.DefaultFolder+")")
	flags.StringVar(&f.Stats, "stats", "", "write the virtual GPU's own counts to `FILE`, a line of JSON per dispatch")
	flags.StringVar(&f.AccessLog, "access-log", "", "write the virtual GPU's own record of memory accesses to `FILE`, a line of JSON for each")
	flags.IntVar(&f.GPUs, "gpus", 1, "give the program `N` virtual GPUs")
	flags.Uint64Var(&f.Seed, "seed", 0, "make the virtual GPU shuffle waves and delay stores as hardware may, from seed `N`")
	flags.BoolVar(&f.NoHostAtomics, "no-host-atomics", false, "make the virtual GPU one without PCIe atomics: an atomic on host memory is a fault")
	flags.DurationVar(&f.Timeout, "timeout", 0, "end the program after `DURATION`, such as 90s")
	flags.Uint8Var(&f.errorStatus, "error-exitcode", StatusFailed, "exit with `STATUS` if errors were found and the program exits 0")
	flags.UintVar(&f.top, "top", report.DefaultTop, "show `N` rows of each table in the summary; 0 shows all")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no summary")
	return command
}

func (f *runFlags) run(args []string) (err error) {
	switch {
	case len(args) == 0:
		return UsageErrorf("name the program to run, as in: wavegraft run --tool blocks -- ./app")
	case f.GPUs < 1 || f.GPUs > vgpu.MaxGPUs:
		return UsageErrorf("--gpus must be from 1 to %d", vgpu.MaxGPUs)
	case f.RingSlots < 1 || f.RingSlots > maxRingSlots || f.RingSlots&(f.RingSlots-1) != 0:
		return UsageErrorf("--ring-slots must be a power of two, at most %d", maxRingSlots)
	case f.Timeout < 0:
		return UsageErrorf("--timeout must not be negative")
	}
	named, err := ToolsNamed(f.tools)
	if err != nil {
		return err
	}
	f.Tools = slices.Concat(f.Tools, named)
	f.Command, f.Known, f.Log = args, KnownTools(), os.Stderr
	f.LogScalarLoads = Tracer.Scalar
	outcome, err := host.Run(f.Options)
	Summarize(outcome, int(f.top), f.quiet)

	if start, ok := errors.AsType[*launch.StartError](err); ok {
		return &ExitError{start.Status, err}
	}
	if err != nil {
		return &ExitError{StatusOwnFailure, err}
	}
	outcome.Exit.Propagate()
	if outcome.Exit.Status == 0 && len(outcome.Results.Errors) > 0 {
		return &ExitError{Status: int(f.errorStatus)}
	}
	return &ExitError{Status: outcome.Exit.Status}
}

// Summarize prints a run's summary, unless quiet, and its advice.
func Summarize(outcome host.Outcome, top int, quiet bool) {
	r := outcome.Results
	if r != nil && !quiet && (len(r.Kernels)+len(r.Skipped)+len(r.Errors) > 0 || !r.Complete) {
		fmt.Fprint(os.Stderr, "\nwavegraft: ")
		_ = report.Text(os.Stderr, r, top) // with standard error gone there is nobody to tell
		if outcome.Output != "" {
			fmt.Fprintf(os.Stderr, "\nThe results are in %s; 'wavegraft report' shows them.\n", names.Safe(outcome.Output))
		}
	}
	for _, advice := range outcome.Advice {
		fmt.Fprintln(os.Stderr, "wavegraft:", names.Safe(advice))
	}
}
