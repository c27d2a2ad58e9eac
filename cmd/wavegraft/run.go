//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
)

func runCommand() *cobra.Command { return cli.RunCommand() }
