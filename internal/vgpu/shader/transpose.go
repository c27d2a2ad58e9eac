package shader

import (
	"github.com/wavegraft/wavegraft/isa"
)

// The loads that feed matrix instructions: each lane reads a piece of a row, and gets a piece of a column.
func init() {
	translateAs(localTranspose(16, 4), isa.DsReadB64TrB16)
	translateAs(localTranspose(8, 8), isa.DsReadB64TrB8)
	translateAs(localTranspose(6, 16), isa.DsReadB96TrB6)
	translateAs(localTranspose(4, 16), isa.DsReadB64TrB4)
	translateAs(globalTranspose(16), isa.GlobalLoadTrB128)
	translateAs(globalTranspose(8), isa.GlobalLoadTrB64)
}

// localTranspose works within 16 lanes, whose reads of count entries each make up rows of 16.
func localTranspose(bits, count int) func(*translator) step {
	return func(t *translator) step {
		reg, offset := t.vectorIndex(isa.VAddr), uint32(t.Field(isa.Offset))
		load := access{size: bits * count / 8, data: noRegister, result: t.spare()}
		return t.transpose(bits, count, func(w *wave, active uint64) { w.local(&load, &w.pair(reg)[0], offset, active) },
			func(lane, i int) (int, int) { return lane&^15 + (16*i+lane%16)/count, lane % count })
	}
}

// globalTranspose works within 8 lanes, which read 8 entries each. Only 32 lanes read: in a wave
// of 64, the upper ones get the second half of each column.
func globalTranspose(bits int) func(*translator) step {
	return func(t *translator) step {
		count, at := 8*32/t.lanes, t.addressing(t.Field(isa.Offset))
		load := access{size: bits, data: noRegister, result: t.spare()}
		return t.transpose(bits, count, func(w *wave, active uint64) {
			if readers := uint64(uint32(active)); readers != 0 {
				at(w, &load, readers)
			}
		}, func(lane, i int) (int, int) { return lane&24 + lane/32*count + i, lane % 8 })
	}
}

// transpose loads into the spare registers, and then gives each lane count entries from where origin says.
func (t *translator) transpose(bits, count int, load func(*wave, uint64), origin func(lane, i int) (fromLane, entry int)) step {
	spare, dst := t.spare(), t.vectorIndex(isa.VDst)
	return func(w *wave) {
		active := w.exec()
		if active == 0 {
			return
		}
		load(w, active)
		for lane := range eachLane(active) {
			for i := range count {
				from, entry := origin(lane, i)
				setLaneBits(w.v[dst:], lane, i*bits, bits, laneBits(w.v[spare:], from, entry*bits, bits))
			}
		}
	}
}
