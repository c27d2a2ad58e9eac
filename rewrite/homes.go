package rewrite

import (
	"cmp"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// counters lays out a plan's counters. The totals form rows of one for each lane, so that
// a wave hands in a whole row with one atomic instruction.
type counters struct {
	all   []counter
	rows  []row
	slots int
}

type row struct {
	members []*counter
	bits    isa.Reg // the lane mask that holds the row's first members, if any
	lanes   isa.Reg // the VGPR pair that holds all of them, if any
}

// housing gives out homes.
type housing struct {
	pool           *pool
	lanes          int
	scalar         home // inPair or inWord
	bitRows        []row
	laneRows       []row
	scalars, other []*counter
	// exhausted holds the registers of which the pool has no more at this occupancy.
	exhausted map[isa.Reg]bool
}

// layOutCounters takes registers from the pool. SGPR pairs are best. Counters of one word
// need more code, so they are used only where that saves occupancy.
func layOutCounters(all []counter, from *pool, lanes int) *counters {
	untouched := *from
	inPairs := layOutLeavingTemps(all, from, lanes, inPair)
	if from.waves == untouched.waves {
		return inPairs
	}
	inWords := layOutLeavingTemps(all, &untouched, lanes, inWord)
	if untouched.waves <= from.waves {
		return inPairs
	}
	*from = untouched
	return inWords
}

// layOutLeavingTemps sees to it that counters outside SGPRs, which borrow SGPRs at each
// site, do not find them all taken by the others.
func layOutLeavingTemps(all []counter, from *pool, lanes int, scalar home) *counters {
	untouched := *from
	result := layOutWith(all, from, lanes, scalar)
	if !slices.ContainsFunc(result.all, func(c counter) bool { return !c.rare && (c.home == inLane || c.home == inMemory) }) {
		return result
	}
	everyVGPR := from.vector.used+memoryVGPRs > from.vector.most
	*from = untouched
	const pairs = 4 // for EXEC, an address, and lane 0 of three VGPRs
	var temps flow.RegSet
	for range pairs {
		if pair, ok := from.reserve(isa.Scalar, 2); ok {
			temps.Add(pair)
		}
	}
	if everyVGPR { // and saving those of a counter in memory would cost each site six instructions
		if vgprs, ok := from.reserve(isa.Vector, memoryVGPRs); ok {
			temps.Add(vgprs)
		}
	}
	result = layOutWith(all, from, lanes, scalar)
	from.reserved.Subtract(&temps)
	return result
}

func layOutWith(all []counter, pool *pool, lanes int, scalar home) *counters {
	result := &counters{all: slices.Clone(all)}
	order := make([]*counter, len(all))
	for i := range order {
		order[i] = &result.all[i]
	}
	// Bits come first, since one register serves a whole row of them.
	slices.SortStableFunc(order, func(a, b *counter) int { return cmp.Compare(b.rank(), a.rank()) })
	h := housing{pool: pool, lanes: lanes, scalar: scalar, exhausted: map[isa.Reg]bool{}}
	for _, c := range order {
		switch {
		case c.fixed:
			c.home, h.scalars = inNone, append(h.scalars, c)
		case c.rare || !h.house(c):
			h.other = append(h.other, c)
		}
	}
	result.rows = h.bitRows
	for _, c := range h.scalars {
		if len(result.rows) == 0 || len(result.rows[len(result.rows)-1].members) == lanes {
			result.rows = append(result.rows, row{})
		}
		last := &result.rows[len(result.rows)-1]
		last.members = append(last.members, c)
	}
	result.rows = append(result.rows, h.laneRows...)
	for i, row := range result.rows {
		for lane, c := range row.members {
			c.slot = i*lanes + lane
			result.slots = c.slot + 1
		}
	}
	for _, c := range h.other {
		c.slot = result.slots
		result.slots++
	}
	return result
}

func (c *counter) rank() int {
	const first = 1 << 20
	switch {
	case c.fixed:
		return first + 1
	case c.once:
		return first
	}
	return c.depth
}

// house finds registers for c, at the least loss of occupancy. Even that loss is cheaper
// than all waves' atomics on one address.
func (h *housing) house(c *counter) bool {
	for !h.houseFree(c) {
		if !h.pool.giveUpWave() {
			return false
		}
		clear(h.exhausted)
	}
	return true
}

// reserve spares the pool a search in vain for each of a long kernel's counters.
func (h *housing) reserve(file isa.File, n int) (r isa.Reg, ok bool) {
	kind := isa.Reg{File: file, Count: uint16(n)}
	if !h.exhausted[kind] {
		if r, ok = h.pool.reserve(file, n); !ok {
			h.exhausted[kind] = true
		}
	}
	return r, ok
}

func (h *housing) houseFree(c *counter) bool {
	if c.once {
		if h.join(&h.bitRows, c, inBit) {
			return true
		}
	} else if r, ok := h.reserve(isa.Scalar, h.scalar.dwords()); ok {
		c.home, c.reg, h.scalars = h.scalar, r, append(h.scalars, c)
		return true
	}
	return h.join(&h.laneRows, c, inLane)
}

// join puts c in the last of some rows, or in a new one.
func (h *housing) join(rows *[]row, c *counter, home home) (ok bool) {
	if n := len(*rows); n == 0 || len((*rows)[n-1].members) == h.lanes {
		var fresh row
		if home == inBit {
			fresh.bits, ok = h.reserve(isa.Scalar, h.lanes/32)
		} else {
			fresh.lanes, ok = h.reserve(isa.Vector, 2)
		}
		if !ok {
			return false
		}
		*rows = append(*rows, fresh)
	}
	last := &(*rows)[len(*rows)-1]
	last.members = append(last.members, c)
	c.home, c.reg = home, cmp.Or(last.bits, last.lanes)
	return true
}

// dwords returns how many SGPRs a counter has to itself.
func (h home) dwords() int {
	switch h {
	case inPair:
		return 2
	case inWord:
		return 1
	}
	return 0
}
