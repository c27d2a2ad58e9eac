// Command wavegraft looks inside AMD GPU programs as they were shipped.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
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

// collectLessOften suits commands that make much garbage and keep a small, bounded part of it.
func collectLessOften() { debug.SetGCPercent(300) }

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "0.1.0"
}

func main() {
	root := &cobra.Command{
		Use:           "wavegraft",
		Short:         "Look inside any AMD GPU program as it was shipped",
		Example:       "  wavegraft run --tool blocks -- ./app",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)

	// Whatever fails before a command starts is a mistake on the command line.
	status := statusUsage
	for _, command := range root.Commands() {
		run := command.RunE
		command.RunE = func(command *cobra.Command, args []string) error {
			status = statusFailed
			return run(command, args)
		}
	}
	command, err := root.ExecuteC()
	if err == nil {
		return
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		status, err = exit.status, exit.cause
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "wavegraft:", err)
		if status == statusUsage {
			fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		}
	}
	os.Exit(status)
}
