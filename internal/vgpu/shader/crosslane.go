package shader

import (
	"math/bits"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).readLane, isa.VReadlaneB32, isa.VReadfirstlaneB32)
	translateAs((*translator).writeLane, isa.VWritelaneB32)
	translateAs((*translator).countLanesBelow, isa.VMbcntLoU32B32, isa.VMbcntHiU32B32)
	translateAs((*translator).permuteRows, isa.VPermlane16B32, isa.VPermlanex16B32, isa.VPermlane16VarB32, isa.VPermlanex16VarB32)
	translateAs((*translator).permuteHalves, isa.VPermlane64B32)
	translateAs((*translator).swapRows, isa.VPermlane16SwapB32, isa.VPermlane32SwapB32)
	translateAs((*translator).swizzle, isa.DsSwizzleB32)
	translateAs((*translator).permute, isa.DsPermuteB32, isa.DsBpermuteB32, isa.DsBpermuteFiB32)
}

const noSource = -1

// laneMoves says from which lane each lane takes its value. One whose source is missing or
// inactive gets zero or, without zeroFill, is not written.
type laneMoves struct {
	from          [simd.MaxLanes]int8
	enabled       uint64 // lanes that may be written
	zeroFill      bool
	readsInactive bool
}

func movesOf(from func(lane int) int) *laneMoves {
	m := &laneMoves{enabled: ^uint64(0), zeroFill: true}
	for lane := range m.from {
		m.from[lane] = int8(from(lane))
	}
	return m
}

func (m *laneMoves) readable(exec uint64) uint64 { return exec | -uint64(bit(m.readsInactive)) }

// writes returns the lanes that get a result.
func (m *laneMoves) writes(exec uint64) uint64 {
	written := exec & m.enabled
	if m.zeroFill {
		return written
	}
	readable := m.readable(exec)
	for lane := range eachLane(written) {
		written &^= (^(readable >> uint8(m.from[lane])) & 1) << lane // noSource shifts everything out
	}
	return written
}

func (m *laneMoves) apply(w *wave, to, from *simd.Lanes) {
	readable, old := m.readable(w.exec()), *from
	for lane, source := range m.from[:w.lanes] {
		to[lane] = old[source&(simd.MaxLanes-1)] & -uint32(readable>>uint8(source)&1)
	}
}

// move returns a step that copies a register through the moves.
func (m *laneMoves) move(to, from int) step {
	return func(w *wave) {
		result := &w.temp(tempResult)[0]
		m.apply(w, result, &w.v[from])
		w.write(to, result, m.writes(w.exec()))
	}
}

// dpp returns how the instruction moves its first source, or nil.
func (t *translator) dpp() *laneMoves {
	var m *laneMoves
	switch t.Encoding() {
	case isa.DPP8, isa.VOP3DPP8:
		selectors := int(t.Field(isa.DPP8Sel))
		m = movesOf(func(lane int) int { return lane&^7 | selectors>>(lane&7*3)&7 })
	case isa.DPP, isa.VOP3DPP:
		control := int(t.Field(isa.DPPCtrl))
		m = movesOf(func(lane int) int { return dppSource(control, lane) })
		m.zeroFill, m.enabled = t.flag(isa.BoundCtrl), 0
		for lane := range simd.MaxLanes {
			m.enabled |= uint64(bit(t.fieldBit(isa.RowMask, lane>>4) && t.fieldBit(isa.BankMask, lane>>2&3))) << lane
		}
	default:
		return nil
	}
	m.readsInactive = t.flag(isa.FI)
	return m
}

func dppSource(control, lane int) int {
	row, n := lane&^15, control&15
	within := func(source, first, end int) int {
		if source < first || source >= end {
			return noSource
		}
		return source
	}
	switch control &^ 15 {
	case 0x100: // row_shl
		return within(lane+n, row, row+16)
	case 0x110: // row_shr
		return within(lane-n, row, row+16)
	case 0x120: // row_ror
		return row | (lane-n)&15
	case 0x130: // wave_shl, wave_rol, wave_shr, wave_ror
		return within([...]int{lane + 1, (lane + 1) & 63, lane - 1, (lane - 1) & 63}[n/4], 0, 64)
	case 0x140: // row_mirror, row_half_mirror, row_bcast:15, row_bcast:31
		return [...]int{lane ^ 15, lane ^ 7, row - 1, lane&32 - 1}[n&3]
	case 0x150: // row_share, row_newbcast
		return row | n
	case 0x160: // row_xmask
		return lane ^ n
	}
	return lane&^3 | control>>(lane&3*2)&3 // quad_perm
}

func (t *translator) readLane() step {
	source, selector, dst := t.bareSource(0, false), t.scalarSource(isa.Src1), t.scalarResult()
	t.emit = func(b *native.Builder) bool {
		lane := int(selector.constant) & (t.lanes - 1)
		if t.Op() == isa.VReadfirstlaneB32 {
			lane = -1
		}
		return !source.prepared && selector.mask == 0 && b.ReadLane(dst.native(), source.reg, lane)
	}
	if t.Op() == isa.VReadfirstlaneB32 {
		return func(w *wave) { dst.write(w, uint64(source.fetch(w)[0][firstLane(w.exec())])) }
	}
	return func(w *wave) { dst.write(w, uint64(source.fetch(w)[0][int(selector.read(w))&(w.lanes-1)])) }
}

func (t *translator) writeLane() step {
	value, selector, reg := t.scalarSource(isa.Src0), t.scalarSource(isa.Src1), t.vectorIndex(isa.VDst)
	t.emit = func(b *native.Builder) bool {
		return selector.mask == 0 && b.WriteLane(reg, int(selector.constant)&(t.lanes-1), value.native())
	}
	return func(w *wave) { w.v[reg][int(selector.read(w))&(w.lanes-1)] = uint32(value.read(w)) }
}

func (t *translator) countLanesBelow() step {
	half, and := 32*bit(t.Op() == isa.VMbcntHiU32B32), alu.Vector("v_and_b32")
	below := byLane(func(lane uint32) uint32 { return uint32((uint64(1)<<lane - 1) >> half) })
	v := t.vectorOp(alu.Vector("v_bcnt_u32_b32"))
	v.src[0].prepared, v.src[0].convert = true, func(w *wave, to, from *simd.Pair) { w.apply(and, to, from, below) }
	return v.step()
}

// permuteRows translates the permlane instructions, which choose within a row of 16 lanes or from its neighbour.
func (t *translator) permuteRows() step {
	op, from, to := t.Op(), t.vectorIndex(isa.Src0), t.vectorIndex(isa.VDst)
	cross := 16 * int(bit(op == isa.VPermlanex16B32 || op == isa.VPermlanex16VarB32))
	selectors := t.vectorIndex(isa.Src1)
	choice := func(w *wave, lane int) int { return int(w.v[selectors][lane]) }
	if op == isa.VPermlane16B32 || op == isa.VPermlanex16B32 {
		low, high := t.scalarSource(isa.Src1), t.scalarSource(isa.Src2)
		choice = func(w *wave, lane int) int { return int((high.read(w)<<32 | low.read(w)) >> (lane & 15 * 4)) }
	}
	options := laneMoves{enabled: ^uint64(0), readsInactive: t.fieldBit(isa.OpSel, 0), zeroFill: t.fieldBit(isa.OpSel, 1)}
	return func(w *wave) {
		m, result := options, &w.temp(tempResult)[0]
		for lane := range w.lanes {
			m.from[lane] = int8(lane&^15 ^ cross | choice(w, lane)&15)
		}
		m.apply(w, result, &w.v[from])
		w.write(to, result, m.writes(w.exec()))
	}
}

func (t *translator) permuteHalves() step {
	if t.lanes == 32 {
		return nil
	}
	m := movesOf(func(lane int) int { return lane ^ 32 })
	m.readsInactive = true
	return m.move(t.vectorIndex(isa.VDst), t.vectorIndex(isa.Src0))
}

// swapRows exchanges the odd rows of the destination with the even rows of the source.
func (t *translator) swapRows() step {
	a, b, row := t.vectorIndex(isa.VDst), t.vectorIndex(isa.Src0), 16<<bit(t.Op() == isa.VPermlane32SwapB32)
	return func(w *wave) {
		oldA, oldB := w.v[a], w.v[b]
		for lane := range eachLane(w.exec()) {
			if lane&row != 0 {
				w.v[a][lane] = oldB[lane^row]
			} else {
				w.v[b][lane] = oldA[lane^row]
			}
		}
	}
}

func (t *translator) swizzle() step {
	pattern := int(t.Field(isa.Offset))
	from, mask := isa.VAddr, pattern&31
	if !t.has(from) {
		from = isa.Data0
	}
	return movesOf(func(lane int) int {
		switch {
		case pattern >= 0xe000: // for an FFT
			return lane&32 | lane&mask | int(bits.Reverse8(uint8(lane&31)))>>3>>bits.OnesCount(uint(mask))
		case pattern >= 0xc000: // a rotation
			by := (pattern >> 5 & 31) * (1 - pattern>>9&2)
			return lane&32 | lane&mask | (lane+by)&31&^mask
		case pattern >= 0x8000:
			return dppSource(pattern&0xff, lane)
		}
		return lane&32 | (lane&mask | pattern>>5&31) ^ pattern>>10&31
	}).move(t.vectorIndex(isa.VDst), t.vectorIndex(from))
}

// permute translates ds_permute, in which a lane says where its value goes, and ds_bpermute, where it comes from.
func (t *translator) permute() step {
	address, data, to := t.vectorIndex(isa.VAddr), t.vectorIndex(isa.Data0), t.vectorIndex(isa.VDst)
	offset, reach, forward := uint32(t.Field(isa.Offset)), t.lanes-1, t.Op() == isa.DsPermuteB32
	if t.device.traits.halfWavePermute {
		reach = 31
	}
	alwaysReadable := -uint64(bit(t.Op() == isa.DsBpermuteFiB32))
	return func(w *wave) {
		exec, addresses, values, result := w.exec(), &w.v[address], &w.v[data], &w.temp(tempResult)[0]
		if forward {
			*result = simd.Lanes{}
		}
		for lane := range eachLane(exec) {
			other := (lane&^reach | int(addresses[lane]+offset)>>2&reach) & (simd.MaxLanes - 1)
			if forward {
				result[other] = values[lane]
			} else {
				result[lane] = values[other] & -uint32((exec|alwaysReadable)>>other&1)
			}
		}
		w.write(to, result, exec)
	}
}
