package flow

import "slices"

// Loop is a set of blocks of which each can reach all the others within one call.
type Loop struct {
	Parent *Loop
	Depth  int // 1 for a loop that lies in no other
}

// maxLoopDepth bounds the time spent on tangled code. Deeper loops count as part of their parent.
const maxLoopDepth = 12

// SharedDepth returns the number of loops that hold both blocks.
func SharedDepth(a, b *Block) int {
	x, y := a.Loop, b.Loop
	for x != nil && y != nil && x != y {
		if x.Depth >= y.Depth {
			x = x.Parent
		} else {
			y = y.Parent
		}
	}
	if x == nil || y == nil {
		return 0
	}
	return x.Depth
}

// loopFinder nests strongly connected components, which needs no reducible graph: the
// loops within a loop are the components that are left without the edges to its entries.
type loopFinder struct {
	order, low     []int32
	onStack, entry []bool
	stack          []*Block
	clock          int32
	within         *Loop
	found          [][]*Block
}

func withLoops(g *Graph, err error) (*Graph, error) {
	if err != nil || !slices.ContainsFunc(g.Blocks, leadsBack) {
		return g, err
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	f, n := &w.loops, len(g.Blocks)
	f.order, f.low, f.onStack, f.entry, f.clock = zeroed(&f.order, n), zeroed(&f.low, n), zeroed(&f.onStack, n), zeroed(&f.entry, n), 0
	f.nest(g.Blocks, nil)
	return g, nil
}

func leadsBack(b *Block) bool { return b.Target != nil && b.Target.Index <= b.Index }

func (f *loopFinder) nest(blocks []*Block, parent *Loop) {
	f.within, f.found = parent, nil
	for _, block := range blocks {
		f.order[block.Index] = 0
	}
	for _, block := range blocks {
		if f.order[block.Index] == 0 {
			f.search(block)
		}
	}
	for _, members := range f.found {
		loop := &Loop{Parent: parent, Depth: 1}
		if parent != nil {
			loop.Depth += parent.Depth
		}
		first := members[0]
		for _, block := range members {
			block.Loop = loop
		}
		entered := false
		for _, block := range members {
			for _, pred := range block.Preds {
				if pred.Loop != loop {
					f.entry[block.Index], entered = true, true
				}
			}
		}
		if !entered {
			f.entry[first.Index] = true
		}
		if loop.Depth < maxLoopDepth {
			f.nest(members, loop)
		}
	}
}

// search is Tarjan's algorithm.
func (f *loopFinder) search(block *Block) {
	i, bottom := block.Index, len(f.stack)
	f.clock++
	f.order[i], f.low[i], f.onStack[i] = f.clock, f.clock, true
	f.stack = append(f.stack, block)
	repeats := false
	var buf [2]*Block
	for _, next := range block.Successors(buf[:0]) {
		switch {
		case next.Loop != f.within || f.entry[next.Index]:
		case f.order[next.Index] == 0:
			f.search(next)
			f.low[i] = min(f.low[i], f.low[next.Index])
		case f.onStack[next.Index]:
			f.low[i] = min(f.low[i], f.order[next.Index])
			repeats = repeats || next == block
		}
	}
	if f.low[i] != f.order[i] {
		return
	}
	members := f.stack[bottom:]
	for _, member := range members {
		f.onStack[member.Index] = false
	}
	if repeats || len(members) > 1 {
		f.found = append(f.found, append([]*Block(nil), members...))
	}
	f.stack = f.stack[:bottom]
}
