package tool

import (
	"cmp"
	"slices"

	"github.com/wavegraft/wavegraft/results"
)

// connect gives blocks their edges, from the counts of the network's. There a block leads
// straight to the start of another, or to a node of its own at which its two ways part.
func (l *legend) connect(blocks []results.Block, counts []uint64) {
	forks := make(map[int]*results.Block)
	for i, count := range counts {
		from, to := l.Edges[3*i], l.Edges[3*i+1]
		source := forks[from]
		if i < len(blocks) {
			source = &blocks[i]
		}
		switch {
		case source == nil || to == outside:
		case to > len(blocks):
			forks[to] = source
		default:
			addEdge(source, results.Edge{To: blocks[to-1].Address, Count: count})
		}
	}
}

func addEdge(block *results.Block, edge results.Edge) {
	i, found := slices.BinarySearchFunc(block.Edges, edge, func(a, b results.Edge) int { return cmp.Compare(a.To, b.To) })
	if found { // a branch to the next instruction
		block.Edges[i].Count += edge.Count
		return
	}
	block.Edges = slices.Insert(block.Edges, i, edge)
}
