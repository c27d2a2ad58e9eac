package results

import (
	"cmp"
	"slices"
	"strings"
)

// Merge sums runs, such as the ranks of one job. The arguments are not changed.
func Merge(runs ...*Results) *Results {
	sum := New(GPU{})
	var targets []string
	for _, run := range runs {
		if run.GPU.Target != "" {
			targets = union(targets, strings.Split(run.GPU.Target, ",")...)
		}
		sum.GPU.Virtual = sum.GPU.Virtual || run.GPU.Virtual
		sum.Complete = sum.Complete && run.Complete
		sum.Notes = union(sum.Notes, run.Notes...)
		sum.Tools = union(sum.Tools, run.Tools...)
		if sum.Command == nil {
			sum.Command = run.Command
		}
		sum.Kernels = append(sum.Kernels, run.Kernels...)
		sum.Errors = append(sum.Errors, run.Errors...)
		sum.Skipped = append(sum.Skipped, run.Skipped...)
		sum.Ranks = append(sum.Ranks, run.Ranks...)
	}
	sum.GPU.Target = strings.Join(targets, ",")
	sum.Normalize()
	return sum
}

// Normalize sums the entries that describe the same thing, puts every list in its documented
// order, and makes empty lists non-nil. Blocks of different code objects stay apart. The lists
// are replaced, so whatever shared them is not changed.
func (r *Results) Normalize() {
	r.Tools, r.Ranks = union(nil, r.Tools...), foldRanks(r.Ranks)
	r.Kernels = fold(r.Kernels, func(a, b Kernel) int { return cmp.Compare(a.Name, b.Name) }, (*Kernel).add)
	for i := range r.Kernels {
		r.Kernels[i].normalize()
	}
	slices.SortStableFunc(r.Kernels, func(a, b Kernel) int {
		return cmp.Or(cmp.Compare(b.Instructions, a.Instructions), cmp.Compare(b.Waves, a.Waves))
	})
	r.Errors = fold(r.Errors, func(a, b Error) int {
		return cmp.Or(cmp.Compare(a.Kernel, b.Kernel), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Address, b.Address), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Access, b.Access),
			cmp.Compare(a.Bytes, b.Bytes))
	}, func(sum *Error, e Error) { sum.Count += e.Count })
	r.Skipped = fold(r.Skipped, func(a, b Skipped) int {
		return cmp.Or(cmp.Compare(a.Kernel, b.Kernel), cmp.Compare(a.Reason, b.Reason))
	}, func(*Skipped, Skipped) {})
}

func (k *Kernel) add(other Kernel) {
	k.Dispatches += other.Dispatches
	k.Waves += other.Waves
	k.Instructions += other.Instructions
	k.UncountedCalls += other.UncountedCalls
	k.CodeObjects = union(k.CodeObjects, other.CodeObjects...)
	k.Blocks = slices.Concat(k.Blocks, other.Blocks)
	k.Accesses, k.Traffic = slices.Concat(k.Accesses, other.Accesses), slices.Concat(k.Traffic, other.Traffic)
	k.Opcodes = slices.Concat(k.Opcodes, other.Opcodes)
	if k.Cost == nil || other.Cost != nil && other.Cost.lostWaves() > k.Cost.lostWaves() {
		k.Cost = other.Cost
	}
	k.normalize()
}

func (c *Cost) lostWaves() int { return c.Occupancy.Before - c.Occupancy.After }

func (k *Kernel) normalize() {
	k.normalizeAccesses()
	k.CodeObjects = slices.Sorted(slices.Values(k.CodeObjects))
	k.Blocks = fold(k.Blocks, func(a, b Block) int {
		return cmp.Or(cmp.Compare(a.CodeObject, b.CodeObject), cmp.Compare(a.Address, b.Address),
			cmp.Compare(a.Instructions, b.Instructions))
	}, func(sum *Block, b Block) {
		sum.Executions += b.Executions
		sum.ActiveLanes = addMeasured(sum.ActiveLanes, b.ActiveLanes)
		sum.Splits = addMeasured(sum.Splits, b.Splits)
		sum.Edges = addEdges(sum.Edges, b.Edges)
	})
	k.Opcodes = fold(k.Opcodes, func(a, b Opcode) int {
		return cmp.Or(cmp.Compare(a.Mnemonic, b.Mnemonic), cmp.Compare(a.Unit, b.Unit))
	}, func(sum *Opcode, o Opcode) { sum.Executions += o.Executions })
	slices.SortStableFunc(k.Opcodes, func(a, b Opcode) int { return cmp.Compare(b.Executions, a.Executions) })
}

// addEdges drops the edges if only one side has them, as addMeasured does.
func addEdges(a, b []Edge) []Edge {
	if a == nil || b == nil {
		return nil
	}
	return fold(slices.Concat(a, b), func(a, b Edge) int { return cmp.Compare(a.To, b.To) },
		func(sum *Edge, e Edge) { sum.Count += e.Count })
}

// addMeasured drops a figure that only one side measured: it would not match the summed executions.
func addMeasured(a, b *uint64) *uint64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

// fold returns a sorted copy of items in which equal neighbours are summed by add.
func fold[T any](items []T, compare func(a, b T) int, add func(sum *T, item T)) []T {
	folded := make([]T, 0, len(items))
	for _, item := range slices.SortedStableFunc(slices.Values(items), compare) {
		if last := len(folded) - 1; last >= 0 && compare(folded[last], item) == 0 {
			add(&folded[last], item)
		} else {
			folded = append(folded, item)
		}
	}
	return folded
}

func union(set []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(set, item) {
			set = append(slices.Clip(set), item)
		}
	}
	return set
}
