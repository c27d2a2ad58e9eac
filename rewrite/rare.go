package rewrite

import "github.com/wavegraft/wavegraft/isa"

// NewRareCounters returns the first of n counters in a row. They take no registers and cost nothing
// until something is added, which is an atomic in memory.
func (p *Plan) NewRareCounters(n int) Counter {
	first := Counter(len(p.counters) + 1)
	for range n {
		p.addCounter(counter{rare: true})
	}
	return first
}

// AddIndexed adds an SGPR to the counter that lies index behind the first of some rare ones. before
// gets the low half of what was added to it earlier, since the last dispatch of the kernel ended.
func (b *Builder) AddIndexed(first Counter, index, amount, before isa.Reg) {
	outer := b.pinned
	b.Keep(index, amount, before)
	b.Borrow(Need{Pairs: 2, VGPRs: 3, OneLane: true}, func(t Temps) {
		base, value, offset := t.Pairs[1], part(t.VGPRs, 0, 2), dword(t.VGPRs, 2)
		b.inLanes(t.Pairs[0], 1, 0, func() {
			b.getPC(base)
			b.Op(isa.VMovB32, offset, hole)
			b.refer(counterOffset, int64(8*b.counters.all[first-1].slot))
			b.Op(isa.VLshlAddU32, offset, index.Operand(), number(3), offset.Operand())
			b.Op(isa.VMovB32, dword(value, 0), amount.Operand())
			b.Op(isa.VMovB32, dword(value, 1), zero)
			b.global(isa.GlobalAtomicAddX2, base, offset, b.dialect.deviceAtomic,
				isa.VDst.Is(value.Operand()), isa.VData.Is(value.Operand()), b.dialect.returning)
			b.waitForLoads()
			b.Op(isa.VReadfirstlaneB32, before, dword(value, 0).Operand())
		})
	})
	b.pinned = outer
}
