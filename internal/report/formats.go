package report

import (
	"io"

	"github.com/wavegraft/wavegraft/results"
)

// Options adjust the formats to which they apply.
type Options struct {
	Top     int          // text: rows of each table, or 0 for all
	Sources []string     // html: folders in which to look for source files that the run did not find
	Table   string       // parquet: which table goes into a single file; "" is the most detailed
	Header  bool         // csv and locations: start with the columns' names
	Warn    func(string) // hears of what is missing from the output; it may be nil
}

// Format is a way to write results. Write streams, so it may fail after it has written some.
type Format struct {
	Name   string
	Binary bool
	Write  func(w io.Writer, s *results.Stored, o Options) error
}

// Formats lists them all, the default first.
var Formats = []Format{
	{Name: "text", Write: func(w io.Writer, s *results.Stored, o Options) error {
		if err := Text(w, s.Results, o.Top); err != nil {
			return err
		}
		return rankText(w, s, o.Top)
	}},
	{Name: "json", Write: func(w io.Writer, s *results.Stored, _ Options) error { return s.WriteJSON(w) }},
	{Name: "html", Write: HTML},
	{Name: "pprof", Binary: true, Write: Profile},
	{Name: "perfetto", Write: func(w io.Writer, s *results.Stored, _ Options) error { return Perfetto(w, s) }},
	{Name: "parquet", Binary: true, Write: Parquet},
	{Name: "locations", Write: Locations},
	{Name: "csv", Write: CSV},
}
