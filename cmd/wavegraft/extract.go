package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
)

func extractCommand() *cobra.Command {
	var dir, selector string
	command := &cobra.Command{
		Use:     "extract FILE -o DIR",
		Short:   "Write each code object of a file, decompressed, into a folder",
		Example: "  wavegraft extract ./app --target gfx90a -o objects",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return reported(command, extract(command, args[0], selector, dir))
		},
	}
	command.Flags().StringVarP(&dir, "output", "o", "", "write into `DIR`, which is made if need be")
	command.Flags().StringVar(&selector, "target", "", "only code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	_ = command.MarkFlagRequired("output")
	return command
}

func extract(command *cobra.Command, name, selector, dir string) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	entries, err := inventory.Select(f, selector)
	if err == nil {
		ctx, stop := interruptible(command)
		defer stop()
		err = inventory.Extract(ctx, f, entries, dir, func(path string) { fmt.Fprintln(command.OutOrStdout(), path) })
	}
	return errors.Join(append(f.Damage, err)...)
}
