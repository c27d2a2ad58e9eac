package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/target"
)

// lister is one run of ls.
type lister struct {
	pids            []int
	target, runsOn  string
	kernels, asJSON bool
	filter          names.Filter

	gpu            target.ID
	stdout, stderr io.Writer
	printer        *inventory.Printer
	status         int
}

func lsCommand() *cobra.Command {
	var l lister
	command := &cobra.Command{
		Use:   "ls FILE...",
		Short: "List the GPU code in files, folders or a process",
		Long: `List the GPU code in executables, libraries, objects, archives, bundles, folders or a process.
FILE may also be a file:// or memory:// code object URI.`,
		Example: `  wavegraft ls /usr/lib/x86_64-linux-gnu/librocrand.so
  wavegraft ls --kernels --target gfx90a ./app
  wavegraft ls --runs-on gfx1101 ./app
  wavegraft ls --pid 4242`,
		RunE: l.run,
	}
	flags := command.Flags()
	flags.IntSliceVar(&l.pids, "pid", nil, "list the code of process `N`: its executable and every loaded library")
	flags.StringVar(&l.target, "target", "", "only code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.BoolVar(&l.kernels, "kernels", false, "list each kernel's registers, memory, occupancy, arguments and host stub")
	flags.Var(&l.filter, "kernel", "list only the kernels that match `REGEX`; implies --kernels")
	flags.StringVar(&l.runsOn, "runs-on", "", "say whether FILE and the libraries it needs have code for `GPU`; exit 1 if one lacks it")
	flags.BoolVar(&l.asJSON, "json", false, "print JSON")
	command.MarkFlagsMutuallyExclusive("target", "runs-on")
	return command
}

func (l *lister) run(command *cobra.Command, files []string) (err error) {
	if len(files) == 0 && len(l.pids) == 0 {
		return cli.UsageErrorf("name a file, or a process with --pid")
	}
	if command.Flags().Changed("runs-on") {
		if l.gpu, err = target.Parse(l.runsOn); err != nil {
			return cli.UsageErrorf("--runs-on: %w", err)
		}
	}
	l.kernels = l.kernels || command.Flags().Changed("kernel")
	l.stdout, l.stderr = command.OutOrStdout(), command.ErrOrStderr()
	l.printer = inventory.NewPrinter(l.stdout, l.asJSON)
	for _, name := range files {
		f, err := container.Open(name)
		l.list(f, err, false)
		if l.runsOn != "" {
			l.listLibraries(name)
		}
	}
	for _, pid := range l.pids {
		f, err := container.OpenProcess(pid)
		l.list(f, err, true)
	}
	if err := l.printer.Close(); err != nil || l.status == 0 {
		return err
	}
	return &cli.ExitError{Status: l.status}
}

func (l *lister) listLibraries(program string) {
	for _, library := range container.Libraries(program) {
		if library.Path == "" {
			l.fail(fmt.Errorf("%s: needs %s, which was not found: set LD_LIBRARY_PATH", program, library.Name))
			continue
		}
		if f, err := container.Open(library.Path); err != nil || len(f.Entries) > 0 {
			l.list(f, err, true)
		} else {
			f.Close()
		}
	}
}

func (l *lister) list(f *container.File, err error, dependency bool) {
	if err != nil {
		l.fail(err)
		return
	}
	defer f.Close()
	l.fail(errors.Join(f.Damage...))
	entries, err := inventory.Select(f, l.target)
	if err != nil {
		if warn(l.stderr, err); errors.Is(err, inventory.ErrUnknownTarget) {
			l.status = cli.StatusUsage
		}
	}
	if l.runsOn != "" {
		entries = l.cover(f, dependency)
	}
	var filter *names.Filter
	if l.kernels {
		filter = &l.filter
	}
	for object, err := range inventory.Describe(entries, filter) {
		l.printer.Print(object)
		l.fail(err)
	}
}

// cover prints the verdicts. Where a listing was asked for too, it returns what the GPU would run.
func (l *lister) cover(f *container.File, dependency bool) (picked []*container.Entry) {
	for _, c := range inventory.Cover(f, l.gpu, dependency) {
		if l.asJSON || l.kernels {
			fmt.Fprintln(l.stderr, names.Safe(c.String()))
			picked = append(picked, c.Picked...)
		} else {
			fmt.Fprintln(l.stdout, names.Safe(c.String()))
		}
		if c.Lacks() {
			l.status = max(l.status, cli.StatusFailed)
		}
	}
	return picked
}

// fail reports a problem, if there is one, that does not stop the listing.
func (l *lister) fail(err error) {
	if err != nil {
		warn(l.stderr, err)
		l.status = max(l.status, cli.StatusFailed)
	}
}
