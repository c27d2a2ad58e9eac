package shader

import (
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// The ways to check a buffer's bounds, as OOB_SELECT numbers them.
const (
	checkIndexAndOffset = iota
	checkIndex
	checkEmpty
	checkOffset
	checkNothing
)

// buffer is a decoded buffer descriptor, or V#.
type buffer struct {
	base, stride, records uint64
	element, indexStride  uint64 // of a swizzled buffer; element is 0 for any other
	addsLane              bool
	bounds                uint32
}

func (w *wave) buffer(at uint8, traits *traits, indexed bool) buffer {
	return decodeBuffer([4]uint32(w.s[at:]), traits, indexed)
}

func decodeBuffer(words [4]uint32, traits *traits, indexed bool) buffer {
	second, last := words[1], words[3]
	b := buffer{
		base: uint64(words[0]) | uint64(second&0xffff)<<32, stride: uint64(second >> 16 & 0x3fff), records: uint64(words[2]),
		element: 4 * uint64(second>>31), indexStride: 8 << (last >> 21 & 3), addsLane: last>>23&1 != 0, bounds: checkOffset,
	}
	if traits.sizesSwizzle {
		b.element = [...]uint64{0, 4, 8, 16}[second>>30]
	}
	switch {
	case traits.selectsBounds:
		if b.bounds = last >> 28 & 3; b.bounds == checkOffset && b.element != 0 && b.stride != 0 {
			b.bounds = checkIndexAndOffset
		}
	case b.addsLane && !indexed:
		b.bounds = checkNothing
	case indexed && b.stride != 0:
		b.bounds = checkIndex
	}
	return b
}

// interleaves reports whether the buffer is laid out as scratch is.
func (b *buffer) interleaves(lanes int) bool {
	return b.addsLane && b.element == 4 && b.indexStride == uint64(lanes)
}

// holds reports whether the bytes of a record that end at an offset are in range.
func (b *buffer) holds(index, end uint64) bool {
	switch b.bounds {
	case checkIndexAndOffset:
		return index < b.records && end <= b.stride
	case checkIndex:
		return index < b.records
	case checkEmpty:
		return b.records != 0
	case checkOffset:
		return end <= b.records
	}
	return true
}

func (b *buffer) address(index, offset uint64) uint64 {
	if b.element == 0 {
		return b.base + index*b.stride + offset
	}
	return b.base + (index/b.indexStride*b.stride+offset/b.element*b.element)*b.indexStride + index%b.indexStride*b.element + offset%b.element
}

func (t *translator) bufferAddressing() addressing {
	descriptor, scalarOffset, common := uint8(t.Operand(isa.SRsrc).Reg.Index), t.scalarSource(isa.SOffset), uint32(t.Field(isa.Offset))
	reg, indexed, offset, traits := t.vectorIndex(isa.VAddr), t.flag(isa.IdxEn), t.flag(isa.OffEn), t.device.traits
	return func(w *wave, a *access, active uint64) {
		indices, offsets := &zeros[0], &zeros[0]
		if indexed {
			indices = &w.v[reg]
		}
		if offset {
			offsets = &w.v[reg+int(bit(indexed))]
		}
		b, scratch := w.buffer(descriptor, traits, indexed), &w.worker.launch.Scratch
		private := b.interleaves(w.lanes) && !indexed && b.base-scratch.Base <= scratch.SlotSize*uint64(scratch.Slots)
		b.base += scalarOffset.read(w) // not part of the bounds check
		switch {
		case private:
			w.private(a, b.base, offsets, common, active)
		case !b.linear(w, a, offsets, common, active, indexed):
			b.general(w, a, indices, offsets, common, active)
		}
	}
}

// linear makes the access if the buffer is plain bytes and all lanes are in range.
func (b *buffer) linear(w *wave, a *access, offsets *simd.Lanes, common uint32, active uint64, indexed bool) bool {
	if indexed || b.addsLane || b.element != 0 {
		return false
	}
	_, greatest := simd.Span(offsets, active, w.lanes)
	if end := uint64(greatest) + uint64(common) + uint64(a.size); end > 1<<32 || !b.holds(0, end) {
		return false
	}
	w.global(a, b.base+uint64(common), offsets, active)
	return true
}

// general places and checks each dword on its own, and an atomic as a whole.
func (b *buffer) general(w *wave, a *access, indices, offsets *simd.Lanes, common uint32, active uint64) {
	operands, addresses := w.temp(tempOffsets), w.temp(tempAddresses)
	operands[0], operands[1] = *indices, *offsets // the load may overwrite them
	for done := 0; done < a.size; {
		part, inRange := *a, uint64(0)
		if a.atomic == nil {
			part = a.dword(done / 4)
		}
		for lane := range eachLane(active) {
			index := uint64(operands[0][lane] + bit(b.addsLane)*uint32(lane))
			offset := uint64(operands[1][lane]+common) + uint64(done)
			address := b.address(index, offset)
			addresses[0][lane], addresses[1][lane] = uint32(address), uint32(address>>32)
			inRange |= uint64(bit(b.holds(index, offset+uint64(part.size)))) << lane
		}
		if x := w.worker.witness; x != nil {
			x.muted, x.whole = done > 0, a.size
		}
		w.wide(&part, addresses, 0, inRange)
		part.miss(w, active&^inRange)
		done += part.size
	}
}
