// Package audit runs the verifier over the code objects of a file and prints what it finds.
package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/verify"
)

// Finding is a verify.Finding with the object that holds it.
type Finding struct {
	File        string      `json:"file"`
	Member      string      `json:"member,omitempty"`
	Target      string      `json:"target"`
	Index       int         `json:"index"` // among the file's entries for Target
	Function    string      `json:"function"`
	Address     uint64      `json:"address"`
	Instruction string      `json:"instruction,omitempty"`
	Source      string      `json:"source,omitempty"`
	Line        int         `json:"line,omitempty"`
	Rule        verify.Rule `json:"rule"`
	Message     string      `json:"message"`

	original verify.Finding
}

// Report is the outcome for some entries.
type Report struct {
	Findings         []Finding // in file order
	Objects, Kernels int       // that were checked
	NotMachineCode   int       // entries of bitcode and SPIR-V
}

// Add checks entries of f, several at a time. An entry that cannot be checked does not stop the others.
func (r *Report) Add(f *container.File, entries []*container.Entry, ignored []verify.Rule) error {
	type outcome struct {
		findings []verify.Finding
		kernels  int
		err      error
	}
	outcomes := make([]*outcome, len(entries))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, e := range entries {
		if e.Kind.IsMachineCode() {
			o := new(outcome)
			outcomes[i] = o
			group.Go(func() error {
				o.findings, o.kernels, o.err = check(e)
				return nil
			})
		}
	}
	errs := []error{group.Wait()}
	for i, e := range entries {
		switch o := outcomes[i]; {
		case o == nil:
			r.NotMachineCode++
		case o.err != nil:
			errs = append(errs, fmt.Errorf("%s: %s: not checked: %w", e.File, e.Target, o.err))
		default:
			r.Objects, r.Kernels = r.Objects+1, r.Kernels+o.kernels
			r.note(f, e, slices.DeleteFunc(o.findings, func(f verify.Finding) bool { return slices.Contains(ignored, f.Rule) }))
		}
	}
	return errors.Join(errs...)
}

func check(e *container.Entry) (findings []verify.Finding, kernels int, err error) {
	obj, err := inventory.Parse(e)
	if err != nil {
		return nil, 0, err
	}
	findings, err = verify.Object(obj)
	return findings, len(obj.Kernels), err
}

func (r *Report) note(file *container.File, e *container.Entry, findings []verify.Finding) {
	if len(findings) == 0 {
		return
	}
	index := max(0, slices.Index(file.Select(e.Target), e))
	for _, f := range findings {
		r.Findings = append(r.Findings, Finding{
			File: e.File, Member: e.Member, Target: e.Target, Index: index, Function: f.Function, Address: f.Address,
			Instruction: f.Instruction, Source: f.Line.File, Line: f.Line.Line, Rule: f.Rule, Message: f.Message, original: f,
		})
	}
}

// WriteText prints one line for each finding.
func (r *Report) WriteText(w io.Writer) error {
	for _, f := range r.Findings {
		where := inventory.Place(f.File, f.Member) + ": " + f.Target
		if f.Index > 0 {
			where += fmt.Sprintf(" #%d", f.Index)
		}
		if _, err := fmt.Fprintln(w, names.Safe(where+": "+f.original.String())); err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON prints the findings as an array.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(append([]Finding{}, r.Findings...))
}

// Summary says in one line what was checked.
func (r *Report) Summary() string {
	text := fmt.Sprintf("%s in %s of %s",
		report.Count(uint64(len(r.Findings)), "finding"), report.Count(uint64(r.Kernels), "kernel"), report.Count(uint64(r.Objects), "code object"))
	if r.NotMachineCode > 0 {
		text += fmt.Sprintf("; %d more hold bitcode or SPIR-V, which cannot be checked", r.NotMachineCode)
	}
	return text
}
