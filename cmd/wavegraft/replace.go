package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
)

type replaceOptions struct {
	target, with, out string
	index             int
}

func replaceCommand() *cobra.Command {
	var o replaceOptions
	command := &cobra.Command{
		Use:   "replace FILE --target TARGET [--index N] --with CODE_OBJECT -o OUT",
		Short: "Put another code object, of any size, into a copy of a file",
		Example: `  wavegraft replace ./app --target gfx90a --with tuned.hsaco -o app-tuned
  wavegraft replace libkernels.so --target gfx908 --index 3 --with tuned.hsaco -o new/libkernels.so`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !command.Flags().Changed("index") {
				o.index = -1
			} else if o.index < 0 {
				return usageErrorf("--index counts from 0")
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return reported(command, o.replace(ctx, args[0]))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.target, "target", "", "replace the code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.IntVar(&o.index, "index", 0, "where several match, replace number `N`, as ls numbers them for the same --target")
	flags.StringVar(&o.with, "with", "", "the new `CODE_OBJECT`, or a file that holds one for the target")
	flags.StringVarP(&o.out, "output", "o", "", "write the copy to `OUT`, which may be FILE itself")
	_ = errors.Join(command.MarkFlagRequired("with"), command.MarkFlagRequired("output"))
	return command
}

func (o *replaceOptions) replace(ctx context.Context, name string) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	entry, err := inventory.One(f, o.target, o.index)
	if err != nil {
		return errors.Join(append(f.Damage, err)...)
	}
	code, err := inventory.Replacement(o.with, entry)
	if err != nil {
		return err
	}
	edit, err := f.Edit(o.out)
	if err != nil {
		return err
	}
	defer edit.Close()
	if err := edit.Replace(entry, code); err != nil {
		return err
	}
	return edit.Save(ctx)
}
