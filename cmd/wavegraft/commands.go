package main

import "github.com/spf13/cobra"

// addCommands adds the commands in the order in which help and the manual show them.
func addCommands(root *cobra.Command) {
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Running programs",
		runCommand(),
		reportCommand(),
		headerCommand(),
		pluginCommand(),
		captureCommand(),
		replayCommand(),
		doctorCommand(),
	)
	group("Reading files",
		lsCommand(),
		extractCommand(),
		disasmCommand(),
		verifyCommand(),
	)
	group("Changing files",
		instrumentCommand(),
		replaceCommand(),
		prefetchCommand(),
	)
}
