// Package cli holds what wavegraft's command line shares with those of tools in Go: run's flags,
// the names of the tools, and the exit statuses.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/names"
)

// Exit statuses that every command shares.
const (
	StatusFailed = 1
	StatusUsage  = 2
)

// ExitError ends the program with a chosen status. With no cause, nothing is printed.
type ExitError struct {
	Status int
	Cause  error
}

func (e *ExitError) Error() string {
	if e.Cause == nil {
		return fmt.Sprintf("exit status %d", e.Status)
	}
	return e.Cause.Error()
}

func (e *ExitError) Unwrap() error { return e.Cause }

// UsageErrorf reports a mistake on the command line that the flag parser cannot see.
func UsageErrorf(format string, args ...any) error {
	return &ExitError{StatusUsage, fmt.Errorf(format, args...)}
}

// Execute runs the command line, prints what went wrong, and returns the status to end with.
func Execute(root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	// Whatever fails before a command starts is a mistake on the command line.
	status := StatusUsage
	for _, command := range append(root.Commands(), root) {
		if run := command.RunE; run != nil {
			command.RunE = func(command *cobra.Command, args []string) error {
				status = StatusFailed
				return run(command, args)
			}
		}
	}
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		status, err = exit.Status, exit.Cause
	}
	if err != nil {
		// It may quote names from a file.
		for line := range strings.SplitSeq("wavegraft: "+strings.ReplaceAll(err.Error(), "\t", "  "), "\n") {
			fmt.Fprintln(os.Stderr, names.Safe(line))
		}
		if status == StatusUsage {
			fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		}
	}
	return status
}
