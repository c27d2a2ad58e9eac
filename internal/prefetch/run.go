package prefetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/target"
)

// Options are common to all ways of patching.
type Options struct {
	Label   string    // only the sites with this name; "" for all
	GPU     string    // for assembly that names none
	Objdump string    // llvm-objdump, beside which llvm-mc lies; "" to search for it
	DryRun  bool      // write nothing
	Dump    io.Writer // if not nil, gets the assembly beside its addresses
}

// Site is what became of one marked prefetch.
type Site struct {
	File, Function string
	Line           int
	Address        uint64
	Result         Result
	Offset, Length int64 // where the result is Patched
	Warning        string
}

// Report is the outcome of a run.
type Report struct {
	Sites   []Site
	Changed []string // the files that were written, or in a dry run would be
	Notes   []string
}

// run gathers changes. No file is replaced until all are written and read back.
type run struct {
	Options
	Report
	staged []stagedFile
	done   map[string]bool // assembly files
}

// PatchFiles patches assembly files and the GPU code that was made from them, in any file that
// package container can change. With no object it patches the assembly alone, and needs llvm-mc
// for the addresses. After an error no file has changed. Files keep their modification times.
func PatchFiles(ctx context.Context, assembly []string, object string, options Options) (*Report, error) {
	r := &run{Options: options, done: map[string]bool{}}
	defer r.discard()
	var sources []*source
	for _, path := range assembly {
		s, err := readSource(path)
		if err != nil {
			return nil, err
		}
		sources = append(sources, s)
	}
	var err error
	if object == "" {
		err = r.patchAlone(ctx, sources)
	} else {
		err = r.patchObject(ctx, object, func(f *container.File) (map[*container.Entry]*plan, error) { return r.planAll(f, sources) })
	}
	if err != nil {
		return nil, err
	}
	return &r.Report, r.commit()
}

func readSource(path string) (*source, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseSource(path, string(text))
}

func (r *run) patchAlone(ctx context.Context, sources []*source) error {
	for _, s := range sources {
		if s.sites == 0 {
			continue
		}
		image, err := r.assemble(ctx, s)
		if err != nil {
			return err
		}
		p, err := newPlan(s, image, r.Label, r.Dump)
		if err == nil {
			err = r.patchSource(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// planAll finds, for each assembly file, every code object that was made from it.
func (r *run) planAll(f *container.File, sources []*source) (map[*container.Entry]*plan, error) {
	plans := make(map[*container.Entry]*plan)
	for _, s := range sources {
		candidates, err := r.candidates(f, s)
		if err != nil {
			return nil, err
		}
		var mismatches []error
		for _, e := range candidates {
			if p, err := r.planEntry(s, e); err == nil {
				plans[e] = p
			} else if mismatches = append(mismatches, err); !errors.Is(err, errMismatch) {
				return nil, err
			}
		}
		if len(mismatches) == len(candidates) {
			return nil, fmt.Errorf("%w (%s)", furthest(mismatches), f.Name)
		}
	}
	return plans, nil
}

func (r *run) planEntry(s *source, e *container.Entry) (*plan, error) {
	image, err := e.Bytes()
	if err != nil {
		return nil, err
	}
	return newPlan(s, image, r.Label, r.Dump)
}

// furthest returns the mismatch that was found last in its file: that of the likeliest partner.
func furthest(mismatches []error) error {
	line := func(err error) int {
		at, _ := errors.AsType[*LineError](err)
		return at.Line
	}
	return slices.MaxFunc(mismatches, func(a, b error) int { return line(a) - line(b) })
}

// candidates returns the machine code for the assembly's GPU.
func (r *run) candidates(f *container.File, s *source) ([]*container.Entry, error) {
	id, err := r.targetOf(s)
	if err != nil {
		return nil, err
	}
	entries := slices.DeleteFunc(f.Select(id.String()), func(e *container.Entry) bool { return !e.Kind.IsMachineCode() })
	if len(entries) == 0 {
		return nil, s.errorf(max(s.targetLine, 1), "%w: %s has no machine code for %s; it has %v", errMismatch, f.Name, id, f.Targets())
	}
	return entries, nil
}

// targetOf returns the zero ID if neither the assembly nor the options name a GPU.
func (r *run) targetOf(s *source) (id target.ID, err error) {
	if s.target == "" {
		err = id.UnmarshalText([]byte(r.GPU))
	} else if id, err = target.Parse(s.target); err != nil {
		err = s.errorf(s.targetLine, "%w", err)
	}
	return id, err
}

// patchObject stages a changed copy of one file, and of the assembly of each plan for it.
func (r *run) patchObject(ctx context.Context, path string, planner func(*container.File) (map[*container.Entry]*plan, error)) error {
	f, err := container.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := errors.Join(f.Damage...); err != nil {
		return err
	}
	plans, err := planner(f)
	if err != nil {
		return err
	}
	changed := false
	for _, e := range f.Entries {
		if p := plans[e]; p != nil {
			if changed = changed || p.image != nil; err == nil {
				err = r.patchSource(p)
			}
		}
	}
	if !changed || err != nil {
		return err
	}
	return r.stage(path, func(copyPath string) error { return writeObject(ctx, f, plans, copyPath) })
}

func writeObject(ctx context.Context, f *container.File, plans map[*container.Entry]*plan, path string) error {
	edit, err := f.Edit(path)
	if err != nil {
		return err
	}
	defer edit.Close()
	for e, p := range plans {
		if p.image != nil && err == nil {
			err = edit.Replace(e, p.image)
		}
	}
	if err == nil {
		err = edit.Save(ctx)
	}
	if err != nil {
		return err
	}
	return readBack(f, plans, path)
}

func readBack(f *container.File, plans map[*container.Entry]*plan, path string) error {
	written, err := container.Open(path)
	if err != nil {
		return err
	}
	defer written.Close()
	if len(written.Damage) > 0 || len(written.Entries) != len(f.Entries) {
		return fmt.Errorf("%s: the patched copy reads back damaged", f.Name)
	}
	for i, e := range f.Entries {
		if plans[e] == nil {
			continue
		}
		image, err := written.Entries[i].Bytes()
		if err == nil {
			err = plans[e].confirm(image)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// patchSource reports a plan's sites and stages its assembly, once for each file.
func (r *run) patchSource(p *plan) error {
	if r.done[p.source.path] {
		return nil
	}
	r.done[p.source.path] = true
	changed := false
	for _, d := range p.decisions {
		changed = changed || d.operands != d.site.operands
		r.Sites = append(r.Sites, Site{
			File: p.source.path, Function: d.function.name, Line: int(d.function.statements[d.site.index].line),
			Address: uint64(d.address), Result: d.result, Offset: d.operands.offset, Length: d.operands.length, Warning: d.warning,
		})
	}
	if !changed {
		return nil
	}
	return r.stage(p.source.path, func(path string) error { return os.WriteFile(path, []byte(p.source.rewrite(p.decisions)), 0o600) })
}
