//go:build !linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command     { return linuxOnly("run") }
func captureCommand() *cobra.Command { return linuxOnly("capture") }
func replayCommand() *cobra.Command  { return linuxOnly("replay") }
func pluginCommand() *cobra.Command  { return linuxOnly("plugin") }
func doctorCommand() *cobra.Command  { return linuxOnly("doctor") }

func gpuChoices() []string { return nil }

func linuxOnly(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("'%s' needs Linux, as AMD's HSA runtime does", name)
		},
	}
}
