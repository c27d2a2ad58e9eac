//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/replay"
	"github.com/wavegraft/wavegraft/internal/report"
)

// statusTexture is for a dump that uses texture or surface objects.
const statusTexture = 3

type replayFlags struct {
	replay.Options
	tools                  []string
	prepGrid, gridX, gridY uint32
	phaseTimes, json       bool
	timeout                time.Duration
}

func replayCommand() *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay {DUMP | HSACO KERNEL DUMP OUT [ITERATIONS]} [flags]",
		Short: "Run a dumped launch again, to edit, time and compare its kernel",
		Long: `Run the launch in a dump, save and compare memory after it, and then time further launches.
A dump comes from 'wavegraft capture', or from any script. On the virtual GPU this needs no ROCm.

If the code has kernels KERNEL_prep and KERNEL_post1 to KERNEL_post8, they run around the kernel.
The variables PREP_GRID, PREP_ONCE, GRID_X, GRID_Y, PHASE_TIMES and DBG_GLOBAL stand in for their flags.

The status is 1 for a fault, a difference, an error that a tool found or a bad dump, and 3 for a dump
with texture or surface objects.`,
		Example: `  wavegraft replay dumps/00000-saxpy --compare
  wavegraft replay dumps/00000-saxpy --code tuned.hip --compare --type f32 --rtol 1e-5
  wavegraft replay dumps/00000-saxpy --tool blocks
  wavegraft replay kernels.hsaco saxpy dump out 50`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.settle(command, args); err != nil {
				return err
			}
			return f.run(command)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.Code, "code", "", "run the code in `FILE`: a code object or anything that holds one, assembly (.s), or HIP source")
	flags.StringVar(&f.Kernel, "kernel", "", "run the kernel `NAME`, not the dump's")
	flags.StringVarP(&f.Output, "output", "o", "", "save the allocations in `DIR` after the first launch")
	flags.IntVar(&f.Iterations, "iterations", 0, "time `N` further launches (default 20; for DUMP on a virtual GPU, only the first is timed)")
	flags.BoolVar(&f.Restore, "restore", false, "reset memory before each timed launch")
	flags.BoolVar(&f.Compare, "compare", false, "check memory against the captured result, to the bit unless a tolerance is given")
	flags.Var(&f.Types, "type", "compare all memory, or allocation N, as one of "+replay.ElementNames()+"; may be repeated")
	flags.Float64Var(&f.Tolerance.Relative, "rtol", 0, "let typed values differ by `X` times the captured value, plus --atol")
	flags.Float64Var(&f.Tolerance.Absolute, "atol", 0, "let typed values differ by `X`")
	flags.StringArrayVar(&f.tools, "tool", nil, "watch the first launch with `TOOL`, which may be repeated: "+cli.ToolNames()+", or a file of probes")
	flags.StringArrayVar(&f.AllowFiles, "allow-files", nil, "let probes open the files in `DIR` by their absolute paths; may be repeated")
	flags.BoolVar(&cli.Tracer.Scalar, "scalar", false, "make memtrace trace scalar loads too")
	flags.StringVar(&f.Results, "results", "", "store the tools' results in `DIR` (default: that of -o, or as for run)")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	flags.Var(&f.GPU, "gpu", "the real GPU, or the target of a virtual one such as gfx90a")
	flags.BoolVar(&f.Runtime, "runtime", false, "go through AMD's runtime on a virtual GPU too")
	flags.BoolVar(&f.Relocate, "relocate", false, "move the allocations even where they could keep their captured addresses")
	flags.Uint64Var(&f.Seed, "seed", 0, "make the virtual GPU shuffle waves and delay stores as hardware may, from seed `N`")
	flags.DurationVar(&f.timeout, "timeout", 0, "give up after `DURATION`, such as 90s")
	flags.StringVar(&f.Clang, "clang", "", "assemble with `PROGRAM` (default: the newest clang installed)")
	flags.StringArrayVarP(&f.CompilerFlags, "compiler-flag", "X", nil, "pass `FLAG` to the compiler of HIP source; may be repeated")
	flags.Uint32Var(&f.prepGrid, "prep-grid", 0, "launch KERNEL_prep with `N` workgroups")
	flags.BoolVar(&f.PrepOnce, "prep-once", false, "leave KERNEL_prep out of the timed launches")
	flags.Uint32Var(&f.gridX, "grid-x", 0, "launch `N` workgroups along x")
	flags.Uint32Var(&f.gridY, "grid-y", 0, "launch `N` workgroups along y")
	flags.BoolVar(&f.phaseTimes, "phase-times", false, "also print the time of each phase")
	flags.StringVar(&f.DebugGlobal, "dbg-global", "", "save the device variable `NAME` as dbg.bin, beside the allocations")
	return command
}

// settle takes the arguments and the environment, and checks that all fits together.
func (f *replayFlags) settle(command *cobra.Command, args []string) (err error) {
	given := command.Flags().Changed
	if err := f.takeArguments(args, given); err != nil {
		return err
	}
	f.takeEnvironment(command)
	tolerant := given("rtol") || given("atol")
	f.Compare = f.Compare || tolerant || given("type")
	switch t := f.Tolerance; {
	case tolerant && !given("type"):
		return cli.UsageErrorf("a tolerance needs --type, such as f32")
	case !(t.Absolute >= 0 && t.Relative >= 0) || math.IsInf(t.Absolute+t.Relative, 0):
		return cli.UsageErrorf("a tolerance must be a finite number, 0 or more")
	case f.timeout < 0:
		return cli.UsageErrorf("--timeout must not be negative")
	case given("dbg-global") && f.Output == "":
		return cli.UsageErrorf("--dbg-global needs -o, the folder for dbg.bin")
	}
	f.Tools, err = cli.ToolsNamed(f.tools)
	f.Known, f.Log, f.Printed = cli.KnownTools(), os.Stderr, os.Stdout
	return err
}

func (f *replayFlags) takeArguments(args []string, given func(string) bool) (err error) {
	switch {
	case f.Iterations < 0:
		return cli.UsageErrorf("--iterations must not be negative")
	case len(args) == 1:
		if f.Dump = args[0]; !given("iterations") {
			f.Iterations = -1
		}
		return nil
	case len(args) != 4 && len(args) != 5:
		return cli.UsageErrorf("usage: wavegraft replay DUMP, or wavegraft replay HSACO KERNEL DUMP OUT [ITERATIONS]")
	case given("code") || given("kernel") || given("output") || given("iterations") && len(args) == 5:
		return cli.UsageErrorf("HSACO, KERNEL, OUT and ITERATIONS take the place of --code, --kernel, -o and --iterations")
	}
	f.Code, f.Kernel, f.Dump, f.Output, f.AllPhases = args[0], args[1], args[2], args[3], true
	if !given("iterations") {
		f.Iterations = replay.DefaultIterations
	}
	if len(args) == 5 {
		if f.Iterations, err = strconv.Atoi(args[4]); err != nil || f.Iterations < 0 {
			return cli.UsageErrorf("ITERATIONS is %q; it must be a number, 0 or more", args[4])
		}
	}
	return nil
}

// takeEnvironment lets a variable stand in for a flag that is not given. A switch is on whatever its value.
func (f *replayFlags) takeEnvironment(command *cobra.Command) {
	setting := func(flag, variable string) replay.Override {
		if given := command.Flags().Lookup(flag); given.Changed {
			return replay.Override{Source: "--" + flag, Text: given.Value.String()}
		}
		if text, set := os.LookupEnv(variable); set {
			return replay.Override{Source: variable, Text: text}
		}
		return replay.Override{}
	}
	on := func(flag, variable string) bool { return setting(flag, variable).Source == variable }
	f.PrepGrid, f.GridX, f.GridY = setting("prep-grid", "PREP_GRID"), setting("grid-x", "GRID_X"), setting("grid-y", "GRID_Y")
	f.PrepOnce, f.phaseTimes = f.PrepOnce || on("prep-once", "PREP_ONCE"), f.phaseTimes || on("phase-times", "PHASE_TIMES")
	f.DebugGlobal = setting("dbg-global", "DBG_GLOBAL").Text
}

var errTimeout = errors.New("the replay was ended after its --timeout")

func (f *replayFlags) run(command *cobra.Command) error {
	ctx, stop := interruptible(command)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends wavegraft at once
	if f.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, errTimeout)
		defer cancel()
	}
	if f.json {
		f.Printed = os.Stderr
	} else {
		f.Planned = func(r *replay.Result) { r.WritePlan(os.Stdout) }
		f.Compared = func(r *replay.Result) { r.Comparison.Write(os.Stdout) }
	}
	var erase func()
	f.Progress, erase = progressLine("timing: %d of %d launches")
	result, err := replay.Run(ctx, &f.Options)
	if erase(); result != nil {
		err = errors.Join(err, f.print(result, err))
	}
	switch {
	case errors.Is(err, dump.ErrTexture):
		warn(os.Stderr, err)
		return &cli.ExitError{Status: statusTexture}
	case errors.Is(err, errTimeout):
		warn(os.Stderr, err)
		return &cli.ExitError{Status: host.StatusTimeout}
	case err == nil && result.FoundProblem():
		return &cli.ExitError{Status: cli.StatusFailed}
	}
	return reported(command, err)
}

func (f *replayFlags) print(result *replay.Result, failure error) error {
	if r := result.Tools.Results; r != nil && len(r.Tools) > 0 {
		cli.Summarize(result.Tools, report.DefaultTop, false)
	} else if r != nil && len(r.Errors) == 0 {
		for _, note := range r.Notes { // where a kernel stood when it was ended
			warn(os.Stderr, errors.New(note))
		}
	}
	if caveat := result.Caveat(); caveat != "" {
		fmt.Fprintln(os.Stderr, "wavegraft:", caveat)
	}
	if !f.json {
		result.WriteTimes(os.Stdout, f.phaseTimes)
		return nil
	}
	if failure != nil {
		result.Error = failure.Error()
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", " ")
	return encoder.Encode(result)
}
