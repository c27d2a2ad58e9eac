package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// Diff compares the instructions that two runs executed.
type Diff struct {
	Version int `json:"version"`
	// Doubts say why the comparison may mislead. Gate fails if there are any.
	Doubts  []string `json:"doubts"`
	Total   Delta    `json:"total"`
	Kernels []Delta  `json:"kernels"` // the largest change first
}

// Delta is a count of instructions in two runs. It is 0 where a kernel did not run.
type Delta struct {
	Name   string `json:"name,omitempty"`
	Before uint64 `json:"before"`
	After  uint64 `json:"after"`
}

func (d Delta) size() uint64 { return max(d.Before, d.After) - min(d.Before, d.After) }

// exceeds is false for a new kernel, which has no percentage and shows in the total.
func (d Delta) exceeds(limit float64) bool {
	return d.Before > 0 && d.After > d.Before && 100*float64(d.size()) > limit*float64(d.Before)
}

func (d Delta) change() string {
	switch {
	case d.Before == d.After:
		return "same"
	case d.Before == 0:
		return "new"
	case d.After == 0:
		return "gone"
	}
	return fmt.Sprintf("%+.2f%%", 100*(float64(d.After)-float64(d.Before))/float64(d.Before))
}

// Compare pairs the kernels of two runs by name. Both must have counted instructions.
func Compare(before, after *results.Results) (*Diff, error) {
	diff := &Diff{Version: results.Version, Doubts: []string{}}
	diff.doubt("first", before)
	diff.doubt("second", after)
	deltas := make(map[string]Delta)
	for _, k := range before.Kernels {
		deltas[k.Name] = Delta{Name: k.Name, Before: k.Instructions}
		diff.Total.Before += k.Instructions
	}
	for _, k := range after.Kernels {
		deltas[k.Name] = Delta{k.Name, deltas[k.Name].Before, k.Instructions}
		diff.Total.After += k.Instructions
	}
	if diff.Total.Before == 0 || diff.Total.After == 0 {
		return nil, errors.New("one of the runs counted no instructions: record both with --tool blocks")
	}
	diff.Kernels = slices.SortedFunc(maps.Values(deltas), func(a, b Delta) int {
		return cmp.Or(cmp.Compare(b.size(), a.size()), cmp.Compare(a.Name, b.Name))
	})
	return diff, nil
}

func (d *Diff) doubt(which string, r *results.Results) {
	if !r.Complete {
		d.Doubts = append(d.Doubts, fmt.Sprintf("the %s run is incomplete", which))
	}
	if len(r.Skipped) > 0 {
		d.Doubts = append(d.Doubts, fmt.Sprintf("the %s run skipped %s", which, Count(uint64(len(r.Skipped)), "kernel")))
	}
}

// WriteText writes a row per kernel, and one for the total.
func (d *Diff) WriteText(w io.Writer) error {
	rows := [][]string{{"before", "after", "change", "instructions of"}}
	row := func(delta Delta, name string) {
		rows = append(rows, []string{fmt.Sprint(delta.Before), fmt.Sprint(delta.After), delta.change(), name})
	}
	for _, delta := range d.Kernels {
		row(delta, names.Short(delta.Name, nameWidth))
	}
	row(d.Total, "all kernels")
	var p page
	p.table(rows)
	for _, doubt := range d.Doubts {
		p.line("note: %s", doubt)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// WriteJSON writes the comparison as JSON.
func (d *Diff) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(d)
}

// Gate returns an error that names what grew by more than limit percent. It also fails where
// counts are missing, since a run that crashed early would pass for a cheap one.
func (d *Diff) Gate(limit float64) error {
	var grown []string
	for _, delta := range d.Kernels {
		if delta.exceeds(limit) {
			grown = append(grown, fmt.Sprintf("%s (%s)", names.Short(delta.Name, functionWidth), delta.change()))
		}
	}
	if d.Total.exceeds(limit) {
		grown = append(grown, fmt.Sprintf("the total (%s)", d.Total.change()))
	}
	switch {
	case len(grown) > 0:
		return fmt.Errorf("instructions grew by more than %g%% in %s", limit, strings.Join(grown, ", "))
	case len(d.Doubts) > 0:
		return fmt.Errorf("the runs cannot be judged: %s", strings.Join(d.Doubts, "; "))
	}
	return nil
}
