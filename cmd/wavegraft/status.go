package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
)

// warn prints an error that may quote names from a file.
func warn(w io.Writer, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(w, "wavegraft:", names.Safe(line))
	}
}

// reported prints an error that may quote names from a file, and returns the status to end with.
func reported(command *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	if warn(command.ErrOrStderr(), err); errors.Is(err, inventory.ErrUnknownTarget) {
		return &cli.ExitError{Status: cli.StatusUsage}
	}
	return &cli.ExitError{Status: cli.StatusFailed}
}
