//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/doctor"
	"github.com/wavegraft/wavegraft/internal/system"
)

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what is installed, what will work, and how to mend the rest",
		Long: `Say what is installed, what will work, and the command that mends the rest.
The exit status is 1 if 'wavegraft run' would not work.`,
		Example: "  wavegraft doctor",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings := doctor.Examine(system.Machine{})
			if err := doctor.Write(command.OutOrStdout(), findings); err != nil || doctor.Healthy(findings) {
				return err
			}
			return &cli.ExitError{Status: cli.StatusFailed}
		},
	}
}
