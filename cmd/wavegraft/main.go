// Command wavegraft looks inside AMD GPU programs as they were shipped.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// collectLessOften suits commands that make much garbage and keep a small, bounded part of it.
func collectLessOften() { debug.SetGCPercent(300) }

// version returns the tag that the program was built from, or else the release and the commit.
func version() string {
	const release = "0.1.0"
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "(devel)" || info.Main.Version == "" {
		return release
	}
	if commit, untagged := strings.CutPrefix(info.Main.Version, "v0.0.0-"); untagged {
		return release + "+" + strings.NewReplacer("-", ".", "+", ".").Replace(commit)
	}
	return strings.TrimPrefix(info.Main.Version, "v")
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
	addCommands(root)

	// Whatever fails before a command starts is a mistake on the command line.
	status := statusUsage
	for _, command := range root.Commands() {
		addCompletions(command)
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
