//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/doctor"
	"github.com/wavegraft/wavegraft/internal/selftest"
	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/internal/system"
)

func doctorCommand() *cobra.Command {
	var withSelftest bool
	var gpu system.Request
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is installed and what will work, or test wavegraft on this GPU",
		Long: `Say what is installed, what will work, and the command that mends the rest.

With --selftest, also run kernels with known results and counts, plain and under each tool,
on each kind of GPU in the machine, or on a virtual one if there is none.

The exit status is 1 if 'wavegraft run' would not work, or if a case of the self-test fails.`,
		Example: "  wavegraft doctor\n  wavegraft doctor --selftest",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !withSelftest && command.Flags().Changed("gpu") {
				return cli.UsageErrorf("--gpu goes with --selftest")
			}
			findings := doctor.Examine(system.Machine{}, version())
			switch err := doctor.Write(command.OutOrStdout(), findings); {
			case err != nil:
				return err
			case !doctor.Healthy(findings):
				return &cli.ExitError{Status: cli.StatusFailed}
			case withSelftest:
				return runSelftest(command, gpu)
			}
			return nil
		},
	}
	command.Flags().BoolVar(&withSelftest, "selftest", false, "run the self-test, and print a table to send to wavegraft's developers")
	command.Flags().Var(&gpu, "gpu", "test on the real GPUs, or on a virtual one such as gfx90a")
	return command
}

func runSelftest(command *cobra.Command, request system.Request) error {
	ctx, stop := interruptible(command)
	defer stop()
	gpus, virtual, err := system.Machine{}.Kinds(request)
	if err != nil {
		return err
	}
	options := selftest.Options{
		Virtual: virtual, Patience: time.Minute,
		Tools: append(strings.Split(cli.ToolNames(), ", "), stress.Tool{Spill: true}.Name()),
	}
	if options.Executable, err = os.Executable(); err != nil {
		return err
	}
	if options.Dir, err = os.MkdirTemp("", "wavegraft-selftest-"); err != nil {
		return err
	}
	failed := false
	for _, options.GPU = range gpus {
		err := selftest.Run(ctx, command.OutOrStdout(), options)
		if failed = failed || err != nil; err != nil && !errors.Is(err, selftest.ErrFailed) {
			return errors.Join(err, os.RemoveAll(options.Dir))
		}
	}
	if failed {
		return fmt.Errorf("%w; each case's launch, log and results are in %s", selftest.ErrFailed, options.Dir)
	}
	return os.RemoveAll(options.Dir)
}
