//go:build linux

// Package cli makes a program of a tool.
package cli

import (
	"flag"
	"os"
	"path/filepath"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/tool"
)

// Main does what "wavegraft run" does, with the same flags and statuses, and with these tools in
// front of those that --tool names. It also parses the flags of the standard flag package. It never returns.
func Main(tools ...tool.Tool) {
	name := filepath.Base(os.Args[0])
	command := cli.RunCommand(tools...)
	command.Use, command.Example = name+" [flags] -- COMMAND...", "  "+name+" --kernel gemm -- ./app"
	command.CompletionOptions.DisableDefaultCmd = true
	command.Flags().AddGoFlagSet(flag.CommandLine)
	os.Exit(cli.Execute(command))
}
