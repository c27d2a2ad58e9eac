package host

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sourcegraph/conc/iter"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// keepCode stores the code and source of the kernels that ran instrumented, so that a report needs
// neither the program nor its machine.
func (s *session) keepCode(folder string, r *results.Results) error {
	var tallies []*tally
	for _, c := range s.codes {
		for _, t := range c.tallies {
			if len(t.snapshots) > 0 || t.lost > 0 {
				tallies = append(tallies, t)
			}
		}
	}
	if len(tallies) == 0 {
		return nil
	}
	slices.SortFunc(tallies, func(a, b *tally) int {
		return cmp.Or(cmp.Compare(a.code.id, b.code.id), cmp.Compare(a.kernel.Name, b.kernel.Name))
	})
	tallies = slices.CompactFunc(tallies, func(a, b *tally) bool { return a.kernel == b.kernel })
	counted := make(map[string][]results.Block)
	for _, k := range r.Kernels {
		counted[k.Name] = k.Blocks
	}
	listings, err := iter.MapErr(tallies, func(t **tally) (kept.Listing, error) { return (*t).list(counted[(*t).kernel.Name]) })
	return errors.Join(err, kept.Listings.Write(folder, listings), kept.Sources.Write(folder, sourcesOf(listings)))
}

func (t *tally) list(counted []results.Block) (kept.Listing, error) {
	l := lister{Listing: kept.Listing{Kernel: t.kernel.Name, CodeObject: t.code.id}, tally: t}
	var err error
	if tool.IsInstrumented(t.code.object) {
		err = l.addCounted(counted)
	} else {
		err = l.addReachable()
	}
	l.Files, l.Frames, l.Names = l.files.values, l.frames.values, l.names.values
	return l.Listing, err
}

type lister struct {
	kept.Listing
	*tally
	files, names numbering[string]
	frames       numbering[kept.Frame]
}

// numbering numbers values from 0 as they first appear.
type numbering[T comparable] struct {
	values  []T
	numbers map[T]int
}

func (n *numbering[T]) of(value T) int {
	number, known := n.numbers[value]
	if !known {
		if n.numbers == nil {
			n.numbers = make(map[T]int)
		}
		number = len(n.values)
		n.values, n.numbers[value] = append(n.values, value), number
	}
	return number
}

func (l *lister) addReachable() error {
	graph, err := flow.Build(l.code.object, l.kernel)
	if err != nil {
		return err
	}
	for i, block := range graph.Blocks {
		l.add(block.Function.Name, block.Insts)
		if block.Exit == flow.Call && block.Target != nil {
			l.Blocks[i].Callee = block.Target.Address()
		}
	}
	return nil
}

// addCounted lists a kernel that was instrumented ahead of time. Its descriptor leads to the
// rewritten code, so only the counted blocks tell where the original lies.
func (l *lister) addCounted(counted []results.Block) error {
	set, err := isa.For(l.code.object.Target.Processor, l.kernel.Descriptor.Lanes())
	if err != nil {
		return err
	}
	original := tool.Counts{Object: l.code.object, Set: set}
	for _, block := range counted {
		if block.CodeObject == l.CodeObject {
			insts, err := original.Insts(&block)
			if err != nil {
				return err
			}
			l.add(block.Function, insts)
		}
	}
	return nil
}

func (l *lister) add(function string, insts []flow.Inst) {
	listed := make([]kept.Instruction, len(insts))
	for i, inst := range insts {
		listed[i] = kept.Instruction{Address: inst.Address, Text: inst.String()}
		if line, ok := l.code.object.UserLine(inst.Address); ok {
			listed[i].File, listed[i].Line = l.files.of(line.File), line.Line
		}
		for _, f := range slices.Backward(inlined(l.code.object, inst.Address)) {
			listed[i].Frame = 1 + l.frames.of(kept.Frame{Function: l.names.of(f.Function), File: l.names.of(f.File), Line: f.Line, Caller: listed[i].Frame})
		}
	}
	l.Blocks = append(l.Blocks, kept.Block{Function: function, Instructions: listed})
}

func sourcesOf(listings []kept.Listing) (sources []kept.Source) {
	seen := make(map[string]bool)
	for _, listing := range listings {
		for _, file := range listing.Files {
			if seen[file] {
				continue
			}
			seen[file] = true
			if source, found := kept.ReadSource(file); found {
				sources = append(sources, source)
			}
		}
	}
	return sources
}
