//go:build linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/llvmplugin"
)

func pluginCommand() *cobra.Command {
	var llvmConfig string
	command := &cobra.Command{
		Use:   "plugin",
		Short: "Build the LLVM plugin that compiles a memory trace in, and print its path",
		Long: `Build the pass plugin for clang and opt ` + llvmplugin.Release + `, unless it is cached, and print its path. Code that is
compiled with it reports each load, store and atomic of its IR to 'run --tool memtrace', and
computes the same when started alone. To have a function of your own called instead, name its
bitcode in AMDCGN_INSTRUMENTATION_FUNCTIONS_FILE while compiling.`,
		Example: `  clang++-22 -fpass-plugin=$(wavegraft plugin) --offload-arch=gfx90a -O3 -g app.hip -o app
  opt-22 -load-pass-plugin=$(wavegraft plugin) -passes=memtrace kernel.bc -o traced.bc`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			path, err := llvmplugin.Build(llvmConfig)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), path)
			}
			return err
		},
	}
	command.Flags().StringVar(&llvmConfig, "llvm-config", llvmplugin.DefaultConfig, "build for the LLVM that `PROGRAM` describes")
	return command
}
