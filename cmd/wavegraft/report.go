package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/results"
)

var reportFormats = []string{"text", "json", "pprof"}

type reportFlags struct {
	format, output string
	top            uint
	diff, gate     bool
	failAbove      float64
}

func reportCommand() *cobra.Command {
	var f reportFlags
	command := &cobra.Command{
		Use:   "report [DIR...]",
		Short: "Show, merge or compare the results of runs",
		Long: `Show the results that 'wavegraft run' stored, by default those in ` + results.DefaultFolder + `.
Several folders, or one folder of ranks, are merged.`,
		Example: `  wavegraft report out --format json
  wavegraft report out --format pprof -o profile.pb.gz
  wavegraft report --diff before after --fail-above 2`,
		RunE: func(command *cobra.Command, dirs []string) error {
			f.gate = command.Flags().Changed("fail-above")
			return f.run(dirs)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.format, "format", "text", "write `FORMAT`: "+strings.Join(reportFormats, ", "))
	flags.StringVarP(&f.output, "output", "o", "", "write to `FILE`, not to standard output")
	flags.UintVar(&f.top, "top", 2*report.DefaultTop, "show `N` rows of each table in text; 0 shows all")
	flags.BoolVar(&f.diff, "diff", false, "compare the instructions of two runs")
	flags.Float64Var(&f.failAbove, "fail-above", 0, "with --diff, exit 1 if a kernel or the total grew by more than `PERCENT`")
	return command
}

func (f *reportFlags) check(dirs []string) error {
	switch {
	case !slices.Contains(reportFormats, f.format):
		return usageErrorf("there is no format %q: choose one of %s", f.format, strings.Join(reportFormats, ", "))
	case f.diff && len(dirs) != 2:
		return usageErrorf("--diff takes two folders: before and after")
	case f.diff && f.format == "pprof":
		return usageErrorf("--diff writes text or json; pprof compares two profiles itself, with -diff_base")
	case f.gate && (!f.diff || !(f.failAbove >= 0)):
		return usageErrorf("--fail-above needs --diff and a percentage of 0 or more")
	case f.format == "pprof" && f.output == "" && term.IsTerminal(int(os.Stdout.Fd())):
		return usageErrorf("a pprof profile is binary: name a file with -o")
	case filepath.Base(f.output) == results.FileName:
		return usageErrorf("-o %s would replace stored results: choose another name", f.output)
	}
	return nil
}

func (f *reportFlags) run(dirs []string) error {
	if err := f.check(dirs); err != nil {
		return err
	}
	if len(dirs) == 0 {
		dirs = []string{results.DefaultFolder}
	}
	runs := make([]*results.Results, len(dirs))
	for i, dir := range dirs {
		var err error
		if runs[i], err = results.Read(dir); err != nil {
			return err
		}
	}
	if f.diff {
		return f.compare(runs[0], runs[1])
	}
	merged := results.Merge(runs...)
	return f.write(func(w io.Writer) error {
		switch f.format {
		case "json":
			return merged.WriteJSON(w)
		case "pprof":
			return report.Profile(w, merged)
		}
		return report.Text(w, merged, int(f.top))
	})
}

func (f *reportFlags) compare(before, after *results.Results) error {
	diff, err := report.Compare(before, after)
	if err != nil {
		return err
	}
	view := diff.WriteText
	if f.format == "json" {
		view = diff.WriteJSON
	}
	if err := f.write(view); err != nil || !f.gate {
		return err
	}
	return diff.Gate(f.failAbove)
}

func (f *reportFlags) write(view func(io.Writer) error) error {
	var text bytes.Buffer
	if err := view(&text); err != nil {
		return err
	}
	if f.output == "" || f.output == "-" {
		_, err := text.WriteTo(os.Stdout)
		return err
	}
	write := maybe.WriteFile
	if info, err := os.Lstat(f.output); err == nil && !info.Mode().IsRegular() {
		write = os.WriteFile // a device, a pipe or a link to one must stay what it is
	}
	if err := write(f.output, text.Bytes(), 0o666); err != nil {
		return fmt.Errorf("writing %s: %w", f.output, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
