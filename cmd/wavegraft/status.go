package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
)

// Exit statuses that every command shares.
const (
	statusFailed = 1
	statusUsage  = 2
)

// exitError ends the program with a chosen status. With no cause, nothing is printed.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// usageErrorf reports a mistake on the command line that the flag parser cannot see.
func usageErrorf(format string, args ...any) error {
	return &exitError{statusUsage, fmt.Errorf(format, args...)}
}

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
		return &exitError{status: statusUsage}
	}
	return &exitError{status: statusFailed}
}
