package report

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/sourcegraph/conc/iter"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

//go:embed page
var pageFiles embed.FS

const (
	leadingErrors   = 4 // the table has them all
	leadingFindings = 6
	// The first kernels' details are stored as they are, and show with the first paint. The others'
	// are compressed, and a browser unpacks one only when it is chosen.
	plainKernels = 8
)

// overview is what the page's template shows. The script adds a kernel's detail to it.
type overview struct {
	*results.Results
	Title     string
	Total     results.Work
	Unit      string // what kernels are ranked by
	Findings  []finding
	Rows      []kernelRow
	ErrorRows []errorRow
	RankRows  []rankRow
	Balance   *balance
	Has       struct{ Counts, Lanes, Accesses, Time bool }
	Style     template.CSS
	Script    template.JS
}

type kernelRow struct {
	*results.Kernel
	Title, Words string // Words are what the search looks at
	Share        float64
	Time         time.Duration
	Lanes, Lines string
	Flags        []finding
	Plain        template.JS
	Packed       template.HTML

	findings []finding
}

type errorRow struct {
	results.Error
	Place, Link string
}

type rankRow struct {
	results.Rank
	Share float64 // of the busiest one's work
}

// HTML writes one page that needs no network and no other file.
func HTML(w io.Writer, s *results.Stored, options Options) error {
	o, err := newOverview(s, options.Sources)
	if err != nil {
		return err
	}
	o.Style = template.CSS(embedded("style.css"))
	o.Script = template.JS(embedded("base.js", "code.js", "flow.js", "memory.js", "main.js"))
	layout, err := template.New("page.html").Funcs(template.FuncMap{
		"grouped": grouped,
		"many":    many,
		"safe":    names.Safe,
		"short":   func(symbol string) string { return names.Short(symbol, nameWidth) },
		"percent": func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
	}).ParseFS(pageFiles, "page/page.html")
	if err != nil {
		return err
	}
	return layout.Execute(w, o)
}

func embedded(files ...string) (text string) {
	for _, file := range files {
		data, _ := pageFiles.ReadFile("page/" + file) // the tests open the page
		text += string(data)
	}
	return text
}

func newOverview(s *results.Stored, sourceFolders []string) (*overview, error) {
	o := &overview{Results: s.Results, Title: names.Safe(strings.Join(s.Command, " ")), Total: s.Work(), Balance: balanceOf(s)}
	code, err := readListings(s.Parts...)
	if err != nil {
		return nil, err
	}
	sources, err := newSourceFinder(s.Parts, sourceFolders)
	if err != nil {
		return nil, err
	}
	if err := o.rankKernels(s, code); err != nil {
		return nil, err
	}
	errors := make(map[string][]results.Error)
	for _, e := range s.Errors {
		errors[e.Kernel] = append(errors[e.Kernel], e)
	}
	links := make([][]string, len(o.Rows))
	iter.ForEachIdx(o.Rows, func(i int, row *kernelRow) {
		d := newDetail(i, row, code.blocks(row.Kernel), errors[row.Name], sources)
		row.store(d, i < plainKernels)
		links[i] = d.errorLinks
	})
	o.listErrors(links)
	o.listRanks()
	o.lead()
	for _, row := range o.Rows {
		o.Has.Counts = o.Has.Counts || row.Instructions > 0
		o.Has.Lanes = o.Has.Lanes || row.Lanes != ""
		o.Has.Accesses = o.Has.Accesses || row.Lines != ""
	}
	return o, nil
}

// rankKernels makes a row for each kernel, those that never finished too: errors may point into them.
func (o *overview) rankKernels(s *results.Stored, code listings) error {
	times, err := kernelTimes(s)
	if err != nil {
		return err
	}
	unit, amount := measure(s.Results)
	cost := func(k *results.Kernel) uint64 { return amount(k.Work()) }
	o.Unit, o.Has.Time = unit+"s", len(times) > 0
	if o.Has.Time && o.Total.Instructions == 0 {
		o.Unit, cost = "time", func(k *results.Kernel) uint64 { return uint64(times[k.Name]) }
	}
	var total uint64
	unfinished := maps.Clone(code)
	for i := range s.Kernels {
		total += cost(&s.Kernels[i])
		delete(unfinished, s.Kernels[i].Name)
	}
	kernels := slices.Clone(s.Kernels)
	for _, name := range slices.Sorted(maps.Keys(unfinished)) {
		kernels = append(kernels, results.Kernel{Name: name})
	}
	for i, title := range titles(kernels) {
		k := &kernels[i]
		o.Rows = append(o.Rows, kernelRow{Kernel: k, Title: title, Share: fraction(cost(k), total), Time: times[k.Name].Round(time.Microsecond)})
	}
	slices.SortStableFunc(o.Rows, func(a, b kernelRow) int { return cmp.Compare(b.Share, a.Share) })
	return nil
}

// kernelTimes returns nothing for a virtual GPU, whose times say nothing about a kernel's cost.
func kernelTimes(s *results.Stored) (map[string]time.Duration, error) {
	times := make(map[string]time.Duration)
	if s.GPU.Virtual {
		return times, nil
	}
	for _, part := range s.Parts {
		err := kept.Timeline.Read(part, func(d *kept.Dispatch) error {
			if d.End > d.Start {
				times[d.Kernel] += time.Duration(d.End - d.Start)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

var packers = sync.Pool{New: func() any {
	const thorough = 8
	w, _ := flate.NewWriter(nil, thorough) // only a wrong level fails
	return w
}}

func (row *kernelRow) store(d *detail, plain bool) {
	text, _ := json.Marshal(d) // it holds nothing that JSON cannot, and < is written as an escape
	if plain {
		row.Plain = template.JS(text)
		return
	}
	var packed bytes.Buffer
	packer := packers.Get().(*flate.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
	_, _ = packer.Write(text) // a buffer takes everything
	_ = packer.Close()
	row.Packed = template.HTML(base64.StdEncoding.EncodeToString(packed.Bytes()))
}

// listErrors takes, for each row, the links to its kernel's errors in their order.
func (o *overview) listErrors(links [][]string) {
	next := make(map[string][]string)
	for i, row := range o.Rows {
		next[row.Name] = links[i]
	}
	for _, e := range o.Errors {
		row := errorRow{Error: e}
		if e.File != "" {
			row.Place = place(e.File, e.Line)
		} else if e.Address != 0 {
			row.Place = fmt.Sprintf("%#x", e.Address)
		}
		if left := next[e.Kernel]; len(left) > 0 {
			row.Link, next[e.Kernel] = left[0], left[1:]
		}
		o.ErrorRows = append(o.ErrorRows, row)
	}
}

func (o *overview) listRanks() {
	_, amount := measure(o.Results)
	var most uint64
	for _, rank := range o.Ranks {
		most = max(most, amount(rank.Work))
	}
	for _, rank := range o.Ranks {
		o.RankRows = append(o.RankRows, rankRow{rank, fraction(amount(rank.Work), most)})
	}
}

// lead chooses the findings that open the page: errors, then the waste that weighs most in the whole run.
func (o *overview) lead() {
	for _, e := range o.ErrorRows[:min(len(o.ErrorRows), leadingErrors)] {
		f := errorFinding(e.Error)
		f.Link, f.Kernel = e.Link, names.Short(e.Kernel, nameWidth)
		o.Findings = append(o.Findings, f)
	}
	found := imbalance(o.Balance)
	var allTurns uint64
	for _, row := range o.Rows {
		allTurns += memoryTurns(row.Kernel)
	}
	for i, row := range o.Rows {
		for _, f := range row.findings {
			share := row.Share
			if f.ofMemory {
				share = fraction(memoryTurns(row.Kernel), allTurns)
			}
			f.weight, f.Kernel = f.weight*share, row.Title
			if f.Level == "waste" && f.weight >= minorShare/2 || f.Level == "note" && (i == 0 || f.Topic != "hot spot" && row.Share >= 0.1) {
				found = append(found, f)
			}
		}
	}
	sortFindings(found)
	o.Findings = append(o.Findings, found[:min(len(found), leadingFindings)]...)
	if len(o.Rows) > 1 && o.Rows[0].Share > 0 {
		o.Findings = append(o.Findings, o.concentration())
	}
}

// concentration says how few kernels make up most of the run.
func (o *overview) concentration() finding {
	const most = 0.8
	n, share := 0, 0.0
	for ; share < most && n < len(o.Rows); n++ {
		share += o.Rows[n].Share
	}
	f := finding{Level: "note", Topic: "cost", Link: "#k0", Kernel: o.Rows[0].Title}
	f.Text = fmt.Sprintf("The costliest of %s has %.0f%% of the run's %s", many(uint64(len(o.Rows)), "kernel"), 100*o.Rows[0].Share, o.Unit)
	if n > 1 && n < len(o.Rows) {
		f.Text += fmt.Sprintf(", and the first %s have %.0f%%", grouped(uint64(n)), 100*share)
	}
	f.Text += "."
	return f
}
