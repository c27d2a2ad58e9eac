package shader

import (
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/isa"
)

// scalarAddress returns where a scalar memory instruction points, and how many bytes from there are in range.
type scalarAddress func(w *wave) (address, room uint64)

func (t *translator) scalarMemory() step {
	name := strings.NewReplacer("s_buffer_", "", "s_scratch_", "", "s_", "").Replace(t.name())
	kind, suffix, _ := strings.Cut(name, "_")
	a, ok := plainAccess(suffix, t.spare(), kind == "store")
	if kind == "atomic" {
		a, ok = atomicAccess(suffix)
	}
	switch {
	case !ok:
		return t.refuse(t.Mnemonic())
	case kind == "load":
		return t.scalarLoad(a, t.witnessedLoad(a, t.scalarAddress(a.size)))
	}
	return t.scalarStore(a, t.scalarAddress(a.size))
}

func (t *translator) scalarAddress(size int) scalarAddress {
	base, register, constant := uint8(t.Operand(isa.SBase).Reg.Index), t.scalarSource(isa.SOffset), uint64(t.Field(isa.Offset))
	aligned := ^uint64(min(size, 4) - 1)
	if traits := t.device.traits; strings.HasPrefix(t.name(), "s_buffer") {
		return func(w *wave) (uint64, uint64) {
			b, offset := w.buffer(base, traits, false), (register.read(w)+constant)&aligned
			limit := b.records * max(b.stride, 1)
			return (b.base + offset) & aligned, limit - min(offset, limit)
		}
	}
	scale := 6 * bit(strings.HasPrefix(t.name(), "s_scratch"))
	return func(w *wave) (uint64, uint64) {
		return (w.scalar64(base) + register.read(w)<<scale + constant) & aligned, uint64(size)
	}
}

func (t *translator) scalarLoad(a access, at scalarAddress) step {
	first, size, sign := int(t.Operand(isa.SDst).Reg.Index), uint64(a.size), bit(a.signed)<<(8*min(a.size, 4)-1)
	if first == sNull {
		first = numScalars // beyond all that is used
	} else if size >= 4 && strings.HasPrefix(t.name(), "s_load") {
		window, base, offset := t.takeWindow(false), t.scalarSource(isa.SBase), t.scalarSource(isa.SOffset)
		t.emit = func(b *native.Builder) bool {
			return b.ScalarLoad(window, base.native(), offset.native(), int32(t.Field(isa.Offset)), native.Result{Index: first, Dwords: a.size / 4})
		}
	}
	return func(w *wave) {
		address, room := at(w)
		var data []byte
		if room >= size && size >= 4 {
			data = w.worker.bytes(address, size, false)
		}
		if data == nil {
			data = w.worker.staging[:max(size, 4)]
			clear(data)
			w.transfer(address, data[:min(room&^(min(size, 4)-1), size)], false, NoLane, len(data))
		}
		for i := range len(data) / 4 {
			w.s[uint8(first+i)] = le.Uint32(data[4*i:])
		}
		w.s[first] = (w.s[first] ^ sign) - sign
	}
}

// scalarStore translates stores and atomics as those of lane 0 from spare vector registers.
func (t *translator) scalarStore(a access, at scalarAddress) step {
	data, dst, spare := t.Operand(isa.SData).Reg, t.scalarResult(), t.spare()
	if a.data = spare; a.atomic != nil {
		a.second, a.result = spare+a.size/4, spare
	}
	if a.size == 4 {
		dst.high = sDiscard
	}
	return func(w *wave) {
		for i := range int(data.Count) {
			w.v[spare+i][0] = w.s[int(data.Index)+i]
		}
		if address, room := at(w); room >= uint64(a.size) {
			w.global(&a, address, &zeros[0], 1)
		} else {
			a.miss(w, 1)
		}
		dst.write(w, uint64(w.v[spare][0])|uint64(w.v[spare+1][0])<<32)
	}
}
