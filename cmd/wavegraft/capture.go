//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/capture"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/launch"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/internal/vgpu"
)

func captureCommand() *cobra.Command {
	var options host.Options
	var dir string
	command := &cobra.Command{
		Use:   "capture --kernel REGEX -o DIR [flags] -- COMMAND...",
		Short: "Save launches of an unmodified program, to replay them alone",
		Long: `Run a program, and write one dump for each launch of the selected kernels: the code, the
arguments, the device variables, the memory that the kernel can reach, and that memory afterwards.
Each dump is a folder directly in DIR. Equal files are hard links to one.

The program keeps its streams, signals and exit status. If it exits 0 and nothing was captured, the
status is 1. wavegraft's own failure is 125.`,
		Example: `  wavegraft capture --kernel saxpy -o dumps -- ./app
  wavegraft capture --kernel 'gemm' --skip 100 --count 1 -o dumps -- python3 train.py`,
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return cli.UsageErrorf("name the program to run, as in: wavegraft capture --kernel saxpy -o dumps -- ./app")
			case dir == "":
				return cli.UsageErrorf("-o needs the name of a folder")
			case options.GPUs < 1 || options.GPUs > vgpu.MaxGPUs:
				return cli.UsageErrorf("--gpus must be from 1 to %d", vgpu.MaxGPUs)
			case options.Timeout < 0:
				return cli.UsageErrorf("--timeout must not be negative")
			}
			options.Command, options.Log = args, os.Stderr
			return runCapture(options, dir)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // what follows the program's name is the program's
	flags.Var(&options.Kernels, "kernel", "capture the kernels whose mangled or demangled name matches; . takes all")
	flags.StringVarP(&dir, "output", "o", "", "write the dumps into `DIR`")
	flags.Uint64Var(&options.Skip, "skip", 0, "pass over the first `N` launches of the selected kernels")
	flags.Uint64Var(&options.Count, "count", 0, "capture at most `N` launches")
	flags.Var(&options.GPU, "gpu", "the real GPU, or the target of a virtual one such as gfx90a")
	flags.IntVar(&options.GPUs, "gpus", 1, "give the program `N` virtual GPUs")
	flags.StringVar(&options.Stats, "stats", "", "write the virtual GPU's own counts to `FILE`, a line of JSON per dispatch")
	flags.DurationVar(&options.Timeout, "timeout", 0, "end the program after `DURATION`, such as 90s")
	_ = errors.Join(command.MarkFlagRequired("kernel"), command.MarkFlagRequired("output"))
	return command
}

func runCapture(options host.Options, dir string) error {
	recorder, err := capture.New(dir, os.Stderr)
	if err != nil {
		return &cli.ExitError{Status: cli.StatusOwnFailure, Cause: err}
	}
	options.Holder = recorder
	outcome, err := host.Run(options)
	dumps, complete := summarizeCapture(recorder, dir)
	if outcome.Results != nil {
		for _, skipped := range outcome.Results.Skipped {
			warn(os.Stderr, fmt.Errorf("%s could not be looked at: %s", skipped.Kernel, skipped.Reason))
		}
	}
	for _, advice := range outcome.Advice {
		warn(os.Stderr, errors.New(advice))
	}
	if start, ok := errors.AsType[*launch.StartError](err); ok {
		return &cli.ExitError{Status: start.Status, Cause: err}
	}
	if err != nil || !complete {
		return &cli.ExitError{Status: cli.StatusOwnFailure, Cause: err}
	}
	outcome.Exit.Propagate()
	if outcome.Exit.Status == 0 && (dumps == 0 || len(outcome.Results.Errors) > 0) {
		return &cli.ExitError{Status: cli.StatusFailed}
	}
	return &cli.ExitError{Status: outcome.Exit.Status}
}

func summarizeCapture(recorder *capture.Recorder, dir string) (dumps uint64, complete bool) {
	say := func(format string, args ...any) {
		fmt.Fprintln(os.Stderr, "wavegraft:", names.Safe(fmt.Sprintf(format, args...)))
	}
	all, stored := recorder.Finish()
	var first string
	var missed uint64
	complete = true
	for _, c := range all {
		switch {
		case c.Err != nil:
			complete = false
		case c.Dir == "":
			missed++
		case !c.Finished:
			say("the launch in %s did not finish, so that dump has no result to compare with", c.Dir)
		}
		if c.Dir != "" {
			if dumps++; first == "" {
				first = c.Dir
			}
		}
	}
	if missed > 0 {
		say("not captured, since the program ended before the GPU got there: %s", report.Count(missed, "launch"))
	}
	if dumps > 0 {
		say("captured %s in %s (%.1f MiB); try: wavegraft replay %s --compare", report.Count(dumps, "launch"), dir, float64(stored)/(1<<20), first)
	}
	return dumps, complete
}
