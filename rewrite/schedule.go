package rewrite

import (
	"cmp"
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// schedule returns the probes among the current block's instructions, in order.
func (m *mover) schedule(block *flow.Block) []insertion {
	var probes []insertion
	for _, in := range m.plan.inBlock[block.Index] {
		if in.kind == within {
			in.kind, in.index = before, m.cheapestPlace(block, in.counter)
		}
		if in.kind == before || in.kind == after || in.kind == around {
			probes = append(probes, in)
		}
	}
	slices.SortStableFunc(probes, func(a, b insertion) int { return cmp.Compare(a.index, b.index) })
	return probes
}

// countAt returns how many of the first probes belong to instruction i.
func countAt(probes []insertion, i int) (n int) {
	for n < len(probes) && probes[n].index == i {
		n++
	}
	return n
}

// cheapestPlace returns the instruction in front of which a counter, or with 0 any probe, disturbs least.
func (m *mover) cheapestPlace(block *flow.Block, c Counter) int {
	first := min(openingWaits(block), len(block.Insts)-1)
	home := inMemory
	if c != 0 {
		home = m.counters.all[c-1].home
	}
	if home == inBit {
		return first
	}
	best, least, clauseEnd := first, math.MaxInt, 0
	for i := first; i < len(block.Insts) && least > 0; i++ {
		state := m.stateAt(i)
		cost := 0
		if home.dwords() > 0 && state.Live.Has(isa.SCC) {
			cost += 2
		}
		if home != inPair {
			state.Live.Merge(&state.InFlight)
			cost += m.pool.pairsWanting(&state.Live, 4)
		}
		if i < clauseEnd {
			cost++
		}
		if state.Indexing {
			cost += 100
		}
		if cost < least {
			best, least = i, cost
		}
		if inst := block.Insts[i]; inst.Op() == isa.SClause {
			clauseEnd = i + 2 + int(inst.Field(isa.Simm16)&63)
		}
	}
	return best
}

// pairsWanting returns how many of n SGPR pairs cannot be had for nothing.
func (p *pool) pairsWanting(live *flow.RegSet, n int) int {
	busy := *live
	busy.Intersect(&p.kernel)
	for ; n > 0; n-- {
		pair, ok := p.find(isa.Scalar, 2, nothing, &busy)
		if !ok {
			break
		}
		busy.Add(pair)
	}
	return n
}
