package rewrite

import (
	"errors"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Counter is a 64-bit total over all waves. The zero Counter is none.
type Counter int

type counter struct {
	once  bool // a wave adds 1 at most once
	fixed bool // every wave adds 1
	rare  bool // not worth a register
	depth int  // of the loops that it lies in

	home home
	reg  isa.Reg
	slot int // among the totals in memory; modulo the wave size, also its lane or bit
}

// home is where a wave keeps its share of a counter.
type home uint8

const (
	inMemory home = iota // nowhere: it adds to the total at once
	inNone               // the share is known to be 1
	inBit                // of the lane mask reg
	inPair               // the SGPRs reg
	inWord               // the SGPR reg, whose overflow goes to the total at once
	inLane               // of the VGPR pair reg
)

func (p *Plan) addCounter(c counter) Counter {
	p.counters = append(p.counters, c)
	return Counter(len(p.counters))
}

// NewCounter returns a counter for Builder.Add. Those used in the deepest loops get the
// best registers, so name the block that adds to it.
func (p *Plan) NewCounter(usedIn *flow.Block) Counter {
	return p.addCounter(counter{depth: Within(usedIn).Depth()})
}

// Count counts how often waves pass a site. Outside loops and callees that costs one
// instruction, within them two, and at Entry none.
func (p *Plan) Count(site Site) Counter {
	if site.kind == entry || site.kind == exit {
		return p.addCounter(counter{fixed: true})
	}
	c := p.addCounter(counter{once: site.Depth() == 0, depth: site.Depth()})
	p.place(insertion{Site: site, counter: c, probe: func(b *Builder) { b.Add(c, one) }})
	return c
}

// Uncounted returns the counter of calls and jumps that left for code that was not moved,
// or 0 if the kernel can make none.
func (p *Plan) Uncounted() Counter { return p.uncounted }

// Depth returns how many loops a site lies in. Lying in a callee counts as one more.
// A wave passes a site of depth 0 at most once.
func (s Site) Depth() (depth int) {
	switch {
	case s.block == nil:
		return 0
	case s.kind == taken && s.block.Target != nil:
		depth = flow.SharedDepth(s.block, s.block.Target)
	case s.kind == next && s.block.Next != nil:
		depth = flow.SharedDepth(s.block, s.block.Next)
	case s.kind != called:
		depth = flow.SharedDepth(s.block, s.block)
	}
	if s.block.InCallee {
		depth++
	}
	return depth
}

// Add adds a 32-bit constant or SGPR to a counter.
func (b *Builder) Add(counter Counter, amount isa.Operand) {
	if counter <= 0 || int(counter) > len(b.counters.all) {
		b.fail(errors.New("the counter belongs to another plan"))
		return
	}
	outer := b.pinned
	b.pinned.Add(amount.Reg)
	c := &b.counters.all[counter-1]
	lane := number(c.slot % b.set.Lanes())
	switch {
	case c.home == inBit:
		b.MaskOp(isa.SBitset1B64, c.reg, lane)
	case c.home == inPair:
		b.Borrow(Need{SCC: true}, func(Temps) {
			b.Op(isa.SAddU32, dword(c.reg, 0), dword(c.reg, 0).Operand(), amount)
			b.Op(isa.SAddcU32, dword(c.reg, 1), dword(c.reg, 1).Operand(), zero)
		})
	case c.home == inWord:
		b.Borrow(Need{SCC: true}, func(Temps) {
			b.Op(isa.SAddU32, c.reg, c.reg.Operand(), amount)
			b.Rarely(isa.SCbranchScc1, func() { b.addInMemory(c.slot, zero, one) })
		})
	case c.home == inLane && c.once:
		b.Op(isa.VWritelaneB32, dword(c.reg, 0), one, lane)
	case c.home == inLane:
		b.Borrow(Need{Pairs: 2}, func(t Temps) {
			b.inLanes(t.Pairs[0], 1, c.slot%b.set.Lanes(), func() { b.add64(c.reg, amount, zero, b.Mask(t.Pairs[1])) })
		})
	default:
		b.addInMemory(c.slot, amount, zero)
	}
	b.pinned = outer
}

// memoryVGPRs hold the amount and the offset of an addition in memory.
const memoryVGPRs = 3

func (b *Builder) addInMemory(slot int, low, high isa.Operand) {
	b.Borrow(Need{Pairs: 2, VGPRs: memoryVGPRs, OneLane: true}, func(t Temps) {
		base, value, offset := t.Pairs[1], isa.V(int(t.VGPRs.Index), 2), dword(t.VGPRs, 2)
		b.inLanes(t.Pairs[0], 1, 0, func() {
			b.getPC(base)
			b.Op(isa.VMovB32, offset, hole)
			b.refer(counterOffset, int64(8*slot))
			if low == one && high == zero {
				b.Op(isa.VLshrrevB64, value, zero, one)
			} else {
				b.Op(isa.VMovB32, dword(value, 0), low)
				b.Op(isa.VMovB32, dword(value, 1), high)
			}
			b.global(isa.GlobalAtomicAddX2, base, offset, b.dialect.deviceAtomic, isa.VData.Is(value.Operand()))
			// Barriers and returns expect that nothing is in flight which the compiler did not issue.
			b.waitForStores()
		})
	})
}

// inLanes runs body with count lanes on, from first. EXEC waits in pair.
func (b *Builder) inLanes(pair isa.Reg, count, first int, body func()) {
	b.MaskOp(isa.SMovB64, b.Mask(pair), b.Exec().Operand())
	b.setLanes(b.Exec(), count, first)
	body()
	b.MaskOp(isa.SMovB64, b.Exec(), b.Mask(pair).Operand())
}

// setLanes sets count bits of a lane mask, from first, and clears the others.
func (b *Builder) setLanes(mask isa.Reg, count, first int) {
	if count == b.set.Lanes() {
		b.MaskOp(isa.SMovB64, mask, ones)
	} else {
		b.MaskOp(isa.SBfmB64, mask, number(count), number(first%b.set.Lanes()))
	}
}
