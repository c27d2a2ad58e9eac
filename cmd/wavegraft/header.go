package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/hostcall"
)

func headerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "header",
		Short:   "Print wavegraft.h, the header for probes",
		Long:    "Print wavegraft.h, for an editor or for building probes yourself. run and instrument bring their own copy.",
		Example: "  wavegraft header > wavegraft.h && hipcc --genco --offload-arch=gfx90a -I. probe.hip -o probe.co",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), hostcall.Header)
			return err
		},
	}
}
