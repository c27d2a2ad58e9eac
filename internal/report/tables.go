package report

import (
	"io"
	"time"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

// The Parquet tables, as docs/formats.md describes them. Counts are signed, since Spark has no other kind.
var tables = []table{
	{"kernels", ofResults(kernelRows)},
	{"blocks", ofResults(blockRows)},
	{"edges", ofResults(edgeRows)},
	{"instructions", ofResults(instructionRows)},
	{"accesses", ofResults(accessRows)},
	{"errors", ofResults(errorRows)},
	{"dispatches", ofParts(dispatchRows)},
	{traceTable, writeTrace},
}

// Origin is the columns that every table starts with. It is exported for the Parquet library to see.
type Origin struct {
	Run  int32  `parquet:"run"`
	Rank *int32 `parquet:"rank"`
}

func originOf(s *results.Stored, part int) Origin {
	if rank := s.Parts[part].Rank; rank != results.NoRank {
		return Origin{int32(part), new(int32(rank))}
	}
	return Origin{Run: int32(part)}
}

// Code is the columns that place a row in a kernel.
type Code struct {
	Kernel     string `parquet:"kernel"`
	CodeObject string `parquet:"code_object"`
	Address    int64  `parquet:"address"`
}

// Source is the columns of a source line. They are null where there is none.
type Source struct {
	File string `parquet:"file,optional"`
	Line int32  `parquet:"line,optional"`
}

// run is one of the folders that were merged, so that a table has each rank's own rows.
type run struct {
	Origin
	results.Part
	results *results.Results
}

func ofParts[T any](rows func(run, *rowWriter[T]) error) func(io.Writer, *results.Stored, Options) error {
	return func(out io.Writer, s *results.Stored, _ Options) error {
		w := newRowWriter[T](out, s)
		for i, part := range s.Parts {
			r := run{Origin: originOf(s, i), Part: part}
			if len(s.Parts) == 1 {
				r.results = s.Results
			}
			if err := rows(r, w); err != nil {
				return err
			}
		}
		return w.close()
	}
}

func ofResults[T any](rows func(run, *rowWriter[T]) error) func(io.Writer, *results.Stored, Options) error {
	return ofParts(func(r run, w *rowWriter[T]) (err error) {
		if r.results == nil {
			if r.results, err = results.Read(r.Dir); err != nil {
				return err
			}
		}
		return rows(r, w)
	})
}

type kernelRecord struct {
	Origin
	Kernel       string `parquet:"kernel"`
	Demangled    string `parquet:"demangled"`
	Dispatches   int64  `parquet:"dispatches"`
	Waves        int64  `parquet:"waves"`
	Instructions int64  `parquet:"instructions"`
	VGPRs        *int32 `parquet:"vgprs"`
	SGPRs        *int32 `parquet:"sgprs"`
	Scratch      *int32 `parquet:"scratch"`
	Occupancy    *int32 `parquet:"occupancy"`
}

func kernelRows(r run, w *rowWriter[kernelRecord]) error {
	for _, k := range r.results.Kernels {
		row := kernelRecord{Origin: r.Origin, Kernel: k.Name, Demangled: names.Demangle(k.Name),
			Dispatches: int64(k.Dispatches), Waves: int64(k.Waves), Instructions: int64(k.Instructions)}
		if c := k.Cost; c != nil {
			row.VGPRs, row.SGPRs = new(int32(c.VGPRs.Before)), new(int32(c.SGPRs.Before))
			row.Scratch, row.Occupancy = new(int32(c.Scratch.Before)), new(int32(c.Occupancy.Before))
		}
		w.add(row)
	}
	return nil
}

type blockRecord struct {
	Origin
	Code
	Source
	Function     string `parquet:"function"`
	Instructions int32  `parquet:"instructions"`
	Executions   int64  `parquet:"executions"`
	Lanes        int32  `parquet:"lanes,optional"`
	ActiveLanes  *int64 `parquet:"active_lanes"`
	Splits       *int64 `parquet:"splits"`
}

func signed(n *uint64) *int64 {
	if n == nil {
		return nil
	}
	return new(int64(*n))
}

func blockRows(r run, w *rowWriter[blockRecord]) error {
	for _, k := range r.results.Kernels {
		for _, b := range k.Blocks {
			w.add(blockRecord{r.Origin, Code{k.Name, b.CodeObject, int64(b.Address)}, Source{b.File, int32(b.Line)},
				b.Function, int32(b.Instructions), int64(b.Executions), int32(b.Lanes), signed(b.ActiveLanes), signed(b.Splits)})
		}
	}
	return nil
}

type edgeRecord struct {
	Origin
	Code
	Target int64 `parquet:"target"`
	Count  int64 `parquet:"count"`
}

func edgeRows(r run, w *rowWriter[edgeRecord]) error {
	for _, k := range r.results.Kernels {
		for _, b := range k.Blocks {
			for _, e := range b.Edges {
				w.add(edgeRecord{r.Origin, Code{k.Name, b.CodeObject, int64(b.Address)}, int64(e.To), int64(e.Count)})
			}
		}
	}
	return nil
}

type instructionRecord struct {
	Origin
	Code
	Source
	Block      int64  `parquet:"block"`
	Text       string `parquet:"text"`
	Executions int64  `parquet:"executions"`
}

func instructionRows(r run, w *rowWriter[instructionRecord]) error {
	code, err := readListings(r.Part)
	for _, k := range r.results.Kernels {
		if len(k.Blocks) == 0 || code[k.Name] == nil {
			continue
		}
		for _, b := range code.blocks(&k) {
			for _, inst := range b.code {
				w.add(instructionRecord{r.Origin, Code{k.Name, b.CodeObject, int64(inst.address)}, Source{inst.File, int32(inst.Line)},
					int64(b.Address), inst.text, int64(b.Executions)})
			}
		}
	}
	return err
}

// Site is the columns that describe a memory access.
type Site struct {
	Code
	Part int32 `parquet:"part"`
	Source
	Space     string `parquet:"space"`
	Kind      string `parquet:"kind"`
	LaneBytes int32  `parquet:"lane_bytes"`
}

func siteColumns(kernel string, s *results.Site) Site {
	return Site{Code{kernel, s.CodeObject, int64(s.Address)}, int32(s.Part), Source{s.File, int32(s.Line)}, s.Space, s.Kind, int32(s.LaneBytes)}
}

type accessRecord struct {
	Origin
	Site
	Mnemonic         string `parquet:"mnemonic"`
	Executions       int64  `parquet:"executions"`
	Bytes            int64  `parquet:"bytes"`
	CacheLines       int64  `parquet:"cache_lines"`
	FewestCacheLines int64  `parquet:"fewest_cache_lines"`
	LineBytes        int32  `parquet:"line_bytes,optional"`
	BankCycles       int64  `parquet:"bank_cycles"`
	BankConflicts    int64  `parquet:"bank_conflicts"`
}

func accessRows(r run, w *rowWriter[accessRecord]) error {
	for _, k := range r.results.Kernels {
		for _, a := range k.Accesses {
			w.add(accessRecord{r.Origin, siteColumns(k.Name, &a.Site), a.Mnemonic, int64(a.Executions), int64(a.Bytes),
				int64(a.CacheLines), int64(a.FewestCacheLines), int32(a.LineBytes), int64(a.BankCycles), int64(a.BankConflicts)})
		}
	}
	return nil
}

type errorRecord struct {
	Origin
	Kernel  string `parquet:"kernel"`
	Address int64  `parquet:"address,optional"`
	Source
	Kind   string `parquet:"kind"`
	Access string `parquet:"access,optional"`
	Bytes  int32  `parquet:"bytes,optional"`
	Count  int64  `parquet:"count"`
	Detail string `parquet:"detail"`
}

func errorRows(r run, w *rowWriter[errorRecord]) error {
	for _, e := range r.results.Errors {
		w.add(errorRecord{r.Origin, e.Kernel, int64(e.Address), Source{e.File, int32(e.Line)}, e.Kind, e.Access, int32(e.Bytes), int64(e.Count), e.Detail})
	}
	return nil
}

type dispatchRecord struct {
	Origin
	Kernel       string    `parquet:"kernel"`
	PID          int32     `parquet:"pid"`
	GPU          int32     `parquet:"gpu"`
	Queue        int32     `parquet:"queue"`
	Grid         []int64   `parquet:"grid,list"`
	Workgroup    []int32   `parquet:"workgroup,list"`
	Waves        int64     `parquet:"waves"`
	Instrumented bool      `parquet:"instrumented"`
	Start        time.Time `parquet:"start,timestamp(microsecond)"`
	Nanoseconds  *int64    `parquet:"nanoseconds"`
}

func dispatchRows(r run, w *rowWriter[dispatchRecord]) error {
	return kept.Timeline.Read(r.Part, func(d *kept.Dispatch) error {
		row := dispatchRecord{r.Origin, d.Kernel, int32(d.PID), int32(d.GPU), int32(d.Queue), nil, nil, int64(d.Waves), d.Instrumented, time.Unix(0, d.Start), nil}
		for axis := range d.Grid {
			row.Grid, row.Workgroup = append(row.Grid, int64(d.Grid[axis])), append(row.Workgroup, int32(d.Group[axis]))
		}
		if d.End != 0 {
			row.Nanoseconds = new(d.End - d.Start)
		}
		w.add(row)
		return w.err
	})
}

type traceRow struct {
	Origin
	PID      int32 `parquet:"pid"`
	Dispatch int64 `parquet:"dispatch,delta"`
	Wave     int64 `parquet:"wave,delta"`
	Time     int64 `parquet:"time,delta"`
	Location int32 `parquet:"location"`
	Site
	Slot        int32   `parquet:"slot"`
	SIMD        int32   `parquet:"simd"`
	ComputeUnit int32   `parquet:"compute_unit"`
	Engine      int32   `parquet:"engine"`
	Die         int32   `parquet:"die"`
	Allocation  int64   `parquet:"allocation,optional"`
	Active      uint64  `parquet:"active"`
	Addresses   []int64 `parquet:"addresses,list" parquet-element:",delta"`
}

func (t *traceRow) set(origin Origin, r *trace.Row) {
	d, l, p := r.Dispatch, r.Location, r.Place
	*t = traceRow{origin, int32(d.PID), int64(d.Number), int64(r.Wave), int64(r.Time), int32(l.ID), siteColumns(l.Kernel.Name, &l.Site),
		int32(p.Slot), int32(p.SIMD), int32(p.ComputeUnit), int32(p.Engine), int32(p.Die), 0, r.Active, t.Addresses[:0]}
	for _, address := range r.Lanes() {
		t.Addresses = append(t.Addresses, int64(address))
	}
	if allocation, found := d.Find(uint64(t.Addresses[0])); found {
		t.Allocation = int64(allocation.ID)
	}
}
