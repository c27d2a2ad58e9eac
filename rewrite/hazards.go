package rewrite

import (
	"slices"

	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// fallsThrough reports whether the instruction behind inst can run next.
func fallsThrough(inst isa.Inst) bool {
	return !inst.Is(isa.EndProgram|isa.Branch) || inst.Is(isa.Conditional)
}

// mendHazards adds the wait states that the new neighbourhoods need. It looks at all the
// code, since a seam can lie across a branch, and on some generations far away.
// Calls arrive at the labels in entries.
func (b *Builder) mendHazards(id target.ID, entries []Label) {
	nodes, itemOf := b.nodes(entries)
	needs := hazard.Mend(hazard.For(b.set, id), nodes)
	additions := make([]addition, len(needs))
	for i, need := range needs {
		at := itemOf[need.Before]
		origin := b.items[at].origin
		if need.AheadOfLabels {
			at = itemOf[need.Before-1] + 1
		}
		additions[i].before = int(at)
		for _, inst := range need.Insert {
			additions[i].items = append(additions[i].items, item{inst: inst, origin: origin, glued: true})
		}
	}
	b.splice(additions)
}

// nodes returns the instructions as a graph, and the item of each.
func (b *Builder) nodes(entries []Label) (nodes []hazard.Node, itemOf []int32) {
	nodes, itemOf = slices.Grow(b.buffers.nodes[:0], len(b.items)), slices.Grow(b.buffers.itemOf[:0], len(b.items))
	b.buffers.nodes, b.buffers.itemOf = nodes, itemOf
	nodeAt := make([]int32, b.labels+1)
	var branches []int32
	goesOn := true
	for i := range b.items {
		it := &b.items[i]
		if it.kind == label {
			nodeAt[it.ref] = int32(len(nodes))
			continue
		}
		if it.kind == branch {
			branches = append(branches, int32(len(nodes)))
		}
		node := hazard.Node{Inst: it.inst}
		if !goesOn {
			node.Preds = []int32{}
		}
		nodes, itemOf, goesOn = append(nodes, node), append(itemOf, int32(i)), fallsThrough(it.inst)
	}
	for _, from := range branches {
		to := nodeAt[b.items[itemOf[from]].ref]
		if nodes[to].Preds == nil && to > 0 {
			nodes[to].Preds = []int32{to - 1}
		}
		nodes[to].Preds = append(nodes[to].Preds, from)
	}
	for _, entry := range entries {
		at := nodeAt[entry]
		if nodes[at].Entry = hazard.FunctionEntry; nodes[at].Preds == nil && at > 0 {
			nodes[at].Preds = []int32{at - 1}
		}
	}
	nodes[0].Entry = hazard.KernelEntry
	return nodes, itemOf
}
