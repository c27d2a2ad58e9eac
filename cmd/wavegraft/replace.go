package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
)

type replaceOptions struct {
	target, with, out string
	kernel, clang     string
	index             int
}

func replaceCommand() *cobra.Command {
	var o replaceOptions
	command := &cobra.Command{
		Use:   "replace FILE --target TARGET [--index N] [--kernel NAME] --with NEW -o OUT",
		Short: "Put another code object or an edited kernel, of any size, into a copy of a file",
		Example: `  wavegraft replace ./app --target gfx90a --with tuned.hsaco -o app-tuned
  wavegraft replace libkernels.so --target gfx908 --index 3 --with tuned.hsaco -o new/libkernels.so
  wavegraft replace ./app --target gfx90a --kernel saxpy --with edited.s -o app-edited`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if o.index, err = chosenIndex(command, o.index); err != nil {
				return err
			}
			if o.kernel == "" && strings.EqualFold(filepath.Ext(o.with), ".s") {
				return cli.UsageErrorf("assembly needs --kernel, to say which kernel it replaces")
			}
			ctx, stop := interruptible(command)
			defer stop()
			return reported(command, o.replace(ctx, command.ErrOrStderr(), args[0]))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.target, "target", "", "replace the code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.IntVar(&o.index, "index", 0, "where several match, replace number `N`, as ls numbers them for the same --target")
	flags.StringVar(&o.with, "with", "", "the `NEW` code object, a file that holds one for the target, or with --kernel, assembly")
	flags.StringVar(&o.kernel, "kernel", "", "replace only the kernel `NAME`, or those that match it, as disasm --editable printed them")
	flags.StringVar(&o.clang, "clang", "", "assemble with `PROGRAM` (default: the newest clang installed)")
	flags.StringVarP(&o.out, "output", "o", "", "write the copy to `OUT`, which may be FILE itself")
	_ = errors.Join(command.MarkFlagRequired("with"), command.MarkFlagRequired("output"))
	return command
}

func (o *replaceOptions) replace(ctx context.Context, stderr io.Writer, name string) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	entry, code, err := o.newCode(ctx, stderr, f)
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

func (o *replaceOptions) newCode(ctx context.Context, stderr io.Writer, f *container.File) (*container.Entry, []byte, error) {
	if o.kernel != "" {
		return o.editedCode(ctx, stderr, f)
	}
	entry, err := inventory.One(f, o.target, o.index)
	if err != nil {
		return nil, nil, errors.Join(append(f.Damage, err)...)
	}
	code, err := inventory.Replacement(o.with, entry)
	return entry, code, err
}
