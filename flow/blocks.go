package flow

import (
	"cmp"
	"fmt"
	"slices"
)

// cut divides the runs into blocks and links all but computed targets.
func (b *builder) cut() {
	slices.Sort(b.leaders)
	b.leaders = slices.Compact(b.leaders)
	leaders := b.leaders
	b.sorted, b.blocks, b.starts = len(leaders), b.blocks[:0], b.starts[:0]
	slab := emptied(&b.arena.slab, len(leaders))
	for _, r := range b.runs {
		first := 0
		for i := range r.insts {
			inst := &r.insts[i]
			for len(leaders) > 0 && leaders[0] <= inst.Address {
				leaders = leaders[1:]
			}
			last := i == len(r.insts)-1
			if !last && (len(leaders) == 0 || leaders[0] > r.insts[i+1].Address) {
				continue
			}
			slab = append(slab, Block{Index: len(b.blocks), Insts: r.insts[first : i+1 : i+1], Exit: exitOf(inst)})
			block := &slab[len(slab)-1]
			if last {
				block.broken = r.broken
			}
			b.blocks, b.starts = append(b.blocks, block), append(b.starts, r.insts[first].Address)
			first = i + 1
		}
	}
	for _, block := range b.blocks {
		last := &block.Insts[len(block.Insts)-1]
		if block.Exit == Jump || block.Exit == Branch || block.Exit == Call && b.grant != nil {
			b.aim(block, last.Target())
		}
		if block.Exit == Jump || block.Exit == IndirectJump || block.Exit == End || block.Index+1 == len(b.blocks) {
			continue
		}
		if next := block.Index + 1; b.starts[next] == last.End() && (!mayNotReturn(last) || b.resumes(last.End())) {
			block.Next = b.blocks[next]
		}
	}
}

// aim sets a block's Target, or notes why the code at address cannot be entered.
func (b *builder) aim(block *Block, address uint64) {
	var err error
	if block.Target, err = b.blockAt(address); err != nil {
		block.broken = err
	}
}

// blockAt returns the block that starts at a visited address, or nil if code ends there.
func (b *builder) blockAt(address uint64) (*Block, error) {
	i, found := slices.BinarySearch(b.starts, address)
	if found {
		return b.blocks[i], nil
	}
	if i > 0 && address < b.blocks[i-1].Last().End() {
		return nil, &Error{b.blocks[i-1].Last().Address, ErrOverlap}
	}
	if i, found = slices.BinarySearchFunc(b.runs, address, func(r run, address uint64) int {
		return cmp.Compare(r.start, address)
	}); found {
		return nil, b.runs[i].broken
	}
	return nil, nil
}

// finish keeps the blocks that can be reached, and derives the rest of the graph.
func (b *builder) finish() (*Graph, error) {
	entry, err := b.blockAt(b.entry)
	if err != nil {
		return nil, err
	}
	g := &Graph{Set: b.set, Entry: entry, Indirect: b.usableTargets(), Blocks: emptied(&b.arena.reached, len(b.blocks))}
	reached := b.reach(len(b.blocks), append([]*Block{entry}, g.Indirect...))
	for _, block := range b.blocks {
		if !reached[block.Index] {
			continue
		}
		if block.broken != nil {
			return nil, block.broken
		}
		g.Blocks = append(g.Blocks, block)
	}
	b.link(g)
	if b.grant != nil {
		g.grant = *b.grant
	}
	b.group(g)
	return g, nil
}

// reach marks, by index, the blocks that roots lead to, through direct calls too.
func (b *builder) reach(blocks int, roots []*Block) []bool {
	reached, work := zeroed(&b.marks, blocks), b.work[:0]
	work = append(work, roots...)
	for len(work) > 0 {
		block := work[len(work)-1]
		work = work[:len(work)-1]
		if block != nil && !reached[block.Index] {
			reached[block.Index] = true
			work = append(work, block.Next, block.Target)
		}
	}
	b.work = work
	return reached
}

func (b *builder) link(g *Graph) {
	callees := slices.Clone(g.Indirect)
	const usual = 2
	preds := zeroed(&b.arena.preds, usual*len(g.Blocks))
	for i, block := range g.Blocks {
		block.Index, block.Preds = i, preds[usual*i:usual*i:usual*(i+1)]
	}
	for _, block := range g.Blocks {
		var buf [2]*Block
		for _, next := range block.Successors(buf[:0]) {
			next.Preds = append(next.Preds, block)
		}
		if block.Exit == Call && block.Target != nil {
			callees = append(callees, block.Target)
		}
	}
	for _, block := range callees {
		block.Called = true
	}
	for i, inCallee := range b.reach(len(g.Blocks), callees) {
		g.Blocks[i].InCallee = inCallee
	}
}

// group gathers the blocks into functions.
func (b *builder) group(g *Graph) {
	var current *Function
	var end uint64 // of the current function's symbol, or 0 if it has none
	for _, block := range g.Blocks {
		if address := block.Address(); address >= end {
			symbol, named := b.obj.FunctionAt(address)
			switch {
			case named:
				current, end = &Function{Name: symbol.Name, Address: symbol.Address}, symbol.Address+symbol.Size
			case block == g.Entry:
				current, end = &Function{Name: b.name, Address: address}, 0
			case current == nil || end != 0 || block.Called:
				current, end = &Function{Name: fmt.Sprintf("sub_%x", address), Address: address}, 0
			}
			if current.Blocks == nil {
				g.Functions = append(g.Functions, current)
			}
		}
		block.Function = current
		first := block.Index - len(current.Blocks)
		current.Blocks = g.Blocks[first : block.Index+1 : block.Index+1]
	}
}
