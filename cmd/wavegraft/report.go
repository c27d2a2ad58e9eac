package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/owned"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/results"
)

var reportFormats = func() (all []string) {
	for _, format := range report.Formats {
		all = append(all, format.Name)
	}
	return all
}()

type reportFlags struct {
	report.Options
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
Several folders, or one folder of ranks, are merged.

html is one page that works offline. pprof is for 'go tool pprof', and perfetto is a timeline of
the dispatches for Perfetto's viewer. parquet writes every table into the folder that -o names,
or one table into FILE.parquet. locations and csv print a memory trace.`,
		Example: `  wavegraft report out --format html -o report.html
  wavegraft report out --format parquet -o tables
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
	flags.BoolVar(&f.Header, "header", false, "start csv or locations with the names of the columns")
	flags.StringArrayVar(&f.Sources, "source", nil, "in html, look under `DIR` for source files that the run did not find; may be repeated")
	flags.StringVar(&f.Table, "table", "", "in parquet, write only the table `NAME`: "+strings.Join(report.Tables(), ", "))
	flags.BoolVar(&f.diff, "diff", false, "compare the instructions of two runs")
	flags.Float64Var(&f.failAbove, "fail-above", 0, "with --diff, exit 1 if a kernel or the total grew by more than `PERCENT`")
	return command
}

func (f *reportFlags) check(dirs []string) error {
	switch {
	case !slices.Contains(reportFormats, f.format):
		return cli.UsageErrorf("there is no format %q: choose one of %s", f.format, strings.Join(reportFormats, ", "))
	case f.diff && len(dirs) != 2:
		return cli.UsageErrorf("--diff takes two folders: before and after")
	case f.diff && f.format != "text" && f.format != "json":
		return cli.UsageErrorf("--diff writes text or json")
	case f.Table != "" && (f.format != "parquet" || !slices.Contains(report.Tables(), f.Table)):
		return cli.UsageErrorf("--table needs --format parquet, and one of %s", strings.Join(report.Tables(), ", "))
	case f.gate && (!f.diff || !(f.failAbove >= 0)):
		return cli.UsageErrorf("--fail-above needs --diff and a percentage of 0 or more")
	case f.chosen().Binary && f.toStdout() && term.IsTerminal(int(os.Stdout.Fd())):
		return cli.UsageErrorf("%s is a binary format: name a file with -o", f.format)
	case filepath.Base(f.output) == results.FileName || results.InFilesFolder(f.output):
		return cli.UsageErrorf("-o %s would replace or mix with stored results: choose another name", f.output)
	}
	return nil
}

func (f *reportFlags) chosen() report.Format {
	return report.Formats[slices.Index(reportFormats, f.format)]
}

func (f *reportFlags) toStdout() bool { return f.output == "" || f.output == "-" }

// toFolder reports whether -o names a folder for all the Parquet tables, and not a file for one.
func (f *reportFlags) toFolder() bool {
	if f.toStdout() || f.Table != "" {
		return false
	}
	if info, err := os.Stat(f.output); err == nil {
		return info.IsDir() || info.Mode().IsRegular() && !namesParquetFile(f.output)
	}
	return !namesParquetFile(f.output)
}

func namesParquetFile(path string) bool {
	return slices.Contains([]string{".parquet", ".parq", ".pq"}, strings.ToLower(filepath.Ext(path)))
}

func (f *reportFlags) run(dirs []string) error {
	if err := f.check(dirs); err != nil {
		return err
	}
	if len(dirs) == 0 {
		dirs = []string{results.DefaultFolder}
	}
	if f.diff {
		return f.compare(dirs[0], dirs[1])
	}
	stored, err := results.Open(dirs...)
	if err != nil {
		return err
	}
	f.Top = int(f.top)
	f.Warn = func(text string) { fmt.Fprintln(os.Stderr, "wavegraft:", names.Safe(text)) }
	if f.format == "parquet" && f.toFolder() {
		return report.ParquetFolder(f.output, stored, f.Options)
	}
	return f.write(func(w io.Writer) error { return f.chosen().Write(w, stored, f.Options) })
}

func (f *reportFlags) compare(beforeDir, afterDir string) error {
	before, err := results.Read(beforeDir)
	if err != nil {
		return err
	}
	after, err := results.Read(afterDir)
	if err != nil {
		return err
	}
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
	if f.toStdout() {
		return owned.Buffered(os.Stdout, view)
	}
	return owned.WriteFile(f.output, view)
}
