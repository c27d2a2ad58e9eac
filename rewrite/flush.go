package rewrite

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// clearCounters gives a wave's shares their first values.
func (b *Builder) clearCounters() {
	var lanes []isa.Reg
	for _, row := range b.counters.rows {
		if row.lanes != none {
			lanes = append(lanes, row.lanes)
			continue
		}
		if row.bits != none {
			// The members behind the bits are always handed in, so their lanes start switched on.
			bits := len(row.members)
			if i := slices.IndexFunc(row.members, func(c *counter) bool { return c.home != inBit }); i >= 0 {
				bits = i
			}
			b.setLanes(row.bits, len(row.members)-bits, bits)
		}
		for _, c := range row.members {
			switch c.home {
			case inPair:
				b.Op(isa.SMovB64, c.reg, zero)
			case inWord:
				b.Op(isa.SMovB32, c.reg, zero)
			}
		}
	}
	if len(lanes) == 0 {
		return
	}
	b.Borrow(Need{Pairs: 1}, func(t Temps) {
		b.inLanes(t.Pairs[0], b.set.Lanes(), 0, func() {
			for _, pair := range lanes {
				b.Op(isa.VLshrrevB64, pair, zero, zero)
			}
		})
	})
}

// flushCounters adds a wave's shares to the totals. The wave is about to end, so EXEC is
// not put back. Each lane hands in one counter: 1 for a bit that is set, or what the lane holds.
func (b *Builder) flushCounters() {
	rows := b.counters.rows
	if len(rows) == 0 {
		return
	}
	b.Borrow(Need{Pairs: 1, VGPRs: 3}, func(t Temps) {
		base, shares, offset := t.Pairs[0], isa.V(int(t.VGPRs.Index), 2), dword(t.VGPRs, 2)
		if len(rows) > 1 {
			b.setLanes(b.Exec(), b.set.Lanes(), 0)
		} else {
			b.selectRow(rows[0])
		}
		b.getPC(base)
		b.Op(isa.VMbcntLoU32B32, offset, ones, zero)
		if b.set.Lanes() > 32 && (len(rows) > 1 || len(rows[0].members) > 32) {
			b.Op(isa.VMbcntHiU32B32, offset, ones, offset.Operand())
		}
		b.Op(isa.VLshlrevB32, offset, number(3), offset.Operand())
		b.Op(isa.VAddU32, offset, hole, offset.Operand())
		b.refer(counterOffset, 0)
		b.Op(isa.VLshrrevB64, shares, zero, one)
		rowBytes := 8 * b.set.Lanes()
		for i, row := range rows {
			if i > 0 && i*rowBytes%offsetReach == 0 {
				b.setLanes(b.Exec(), b.set.Lanes(), 0)
				b.Op(isa.VAddU32, offset, number(offsetReach), offset.Operand())
			}
			if len(rows) > 1 {
				b.selectRow(row)
			}
			b.global(isa.GlobalAtomicAddX2, base, offset, b.dialect.deviceAtomic,
				isa.VData.Is(b.gather(row, shares).Operand()), isa.Offset.Is(int64(i*rowBytes%offsetReach)))
		}
	})
}

// offsetReach is how far the offset field of a global instruction reaches on every generation.
const offsetReach = 2048

func (b *Builder) selectRow(row row) {
	if row.bits != none {
		b.MaskOp(isa.SMovB64, b.Exec(), row.bits.Operand())
	} else {
		b.setLanes(b.Exec(), len(row.members), 0)
	}
}

// gather returns the VGPR pair that holds a row's shares. shares starts with 1 in every
// lane, and counters that rely on that come before those that overwrite it.
func (b *Builder) gather(row row, shares isa.Reg) isa.Reg {
	if row.lanes != none {
		return row.lanes
	}
	for lane, c := range row.members {
		for half := range c.home.dwords() {
			b.Op(isa.VWritelaneB32, dword(shares, half), dword(c.reg, half).Operand(), number(lane))
		}
	}
	return shares
}
