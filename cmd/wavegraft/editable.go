package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/edit"
	"github.com/wavegraft/wavegraft/internal/names"
)

// chosenIndex returns the value of --index, or -1 if it was not given.
func chosenIndex(command *cobra.Command, index int) (int, error) {
	if !command.Flags().Changed("index") {
		return -1, nil
	}
	if index < 0 {
		return 0, cli.UsageErrorf("--index counts from 0")
	}
	return index, nil
}

func printEditable(w io.Writer, name, selector string, index int, kernel string) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	selection, err := edit.Find(f, selector, index, kernel)
	if err != nil {
		return err
	}
	return edit.Print(w, selection.Object, selection.Kernels)
}

// editedCode returns the entry that holds the kernel, and its code with the edited kernel in it.
func (o *replaceOptions) editedCode(ctx context.Context, stderr io.Writer, f *container.File) (*container.Entry, []byte, error) {
	source, err := edit.ReadSource(o.with, o.clang)
	if err != nil {
		return nil, nil, err
	}
	selection, err := edit.Find(f, o.target, o.index, o.kernel)
	if err != nil {
		return nil, nil, err
	}
	result, err := edit.Replace(ctx, selection.Object, selection.Kernels, source)
	if refused, ok := errors.AsType[*edit.AssemblerError](err); ok {
		relay(stderr, refused.Output)
	}
	if err != nil {
		return nil, nil, err
	}
	relay(stderr, result.Warnings)
	for _, note := range result.Notes {
		warn(stderr, errors.New("warning: "+note))
	}
	return selection.Entry, result.Image, nil
}

// relay prints the assembler's messages without a prefix, so that editors can jump to their lines.
func relay(w io.Writer, messages string) {
	for line := range strings.Lines(messages) {
		fmt.Fprintln(w, names.Safe(strings.TrimSuffix(line, "\n")))
	}
}
