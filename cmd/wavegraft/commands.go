package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		// Reading files.
		lsCommand(),
		verifyCommand(),
		extractCommand(),
		disasmCommand(),

		// Changing files.
		replaceCommand(),
		prefetchCommand(),
		instrumentCommand(),

		// Running programs.
		runCommand(),
		reportCommand(),
		doctorCommand(),
	}
}
