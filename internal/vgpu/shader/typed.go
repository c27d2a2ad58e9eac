package shader

import (
	"math"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/isa"
)

// numberFormat says what the bits of a typed buffer's components mean. The numbers are those of gfx9.
type numberFormat uint32

const (
	unsignedNormal numberFormat = iota
	signedNormal
	unsignedScaled
	signedScaled
	unsignedInteger
	signedInteger
	floating numberFormat = 7
)

// componentBits lists the widths of the components, from the lowest, by the data formats of gfx9.
var componentBits = [16][]uint{
	1: {8}, {16}, {8, 8}, {32}, {16, 16}, {11, 11, 10}, {10, 11, 11}, {2, 10, 10, 10}, {10, 10, 10, 2}, {8, 8, 8, 8},
	{32, 32}, {16, 16, 16, 16}, {32, 32, 32}, {32, 32, 32, 32},
}

// Later generations number the pairs that exist one after another. For each data format, a bit for each number format.
var (
	rdna1Formats = []uint8{1, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0}
	rdna3Formats = []uint8{1, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0}
)

// format decodes the field of a descriptor or, if inline, of an instruction.
func (t *traits) format(field uint32, inline bool) ([]uint, numberFormat) {
	switch {
	case t.formats == nil && inline:
		return componentBits[field&15], numberFormat(field >> 4 & 7)
	case t.formats == nil:
		return componentBits[field>>3&15], numberFormat(field & 7)
	}
	for data, numbers := range t.formats {
		for number := range eachLane(uint64(numbers)) {
			if field--; field == math.MaxUint32 {
				return componentBits[data], numberFormat(number)
			}
		}
	}
	return nil, 0
}

func (n numberFormat) integer() bool { return n == unsignedInteger || n == signedInteger }

// limits returns the range of a component's integers, and what one of them is worth.
func (n numberFormat) limits(width uint) (least, greatest, unit float64) {
	if greatest, unit = float64(uint64(1)<<width-1), 1; n&1 != 0 {
		greatest = float64(uint64(1)<<(width-1) - 1)
		least = -greatest - float64(bit(n != signedNormal))
	}
	if n <= signedNormal {
		unit = greatest
	}
	return least, greatest, unit
}

// decode returns a component as a register holds it. The floats of 10 and 11 bits are the top of an f16 without its sign.
func (n numberFormat) decode(x uint64, width uint, as alu.Type) uint64 {
	switch {
	case n == floating && width == 32 && as == alu.F32:
		return x
	case n == floating && width == 32:
		return as.Round(alu.F32.Float(x), 0)
	case n == floating:
		return as.Round(alu.F16.Float(x<<(max(width, 15)-width)), 0)
	case n&1 != 0:
		x = uint64(int64(x<<(64-width)) >> (64 - width))
	}
	if n.integer() {
		return x
	}
	least, _, unit := n.limits(width)
	return as.Round(max(float64(int64(x)), least)/unit, 0)
}

func (n numberFormat) encode(x uint64, width uint, as alu.Type) uint64 {
	value := as.Float(x)
	switch {
	case n == floating && width == 32:
		return map[alu.Type]uint64{alu.F32: x, alu.F16: alu.F32.Round(value, 0)}[as]
	case n == floating && width == 16:
		return alu.F16.Round(value, 0)
	case n == floating:
		return alu.F16.Round(max(value, 0), 0) & 0x7fff >> (15 - width)
	case n == unsignedInteger:
		value = float64(x)
	case n == signedInteger:
		value = float64(int64(x<<(64-as.Bits())) >> (64 - as.Bits()))
	case math.IsNaN(value):
		value = 0
	}
	least, greatest, unit := n.limits(width)
	return uint64(int64(math.RoundToEven(min(max(value*unit, least), greatest)))) & (1<<width - 1)
}

// typedAccess is a buffer instruction that converts formats. The memory's bytes pass through spare registers.
type typedAccess struct {
	store      bool
	reg, count int      // of components
	as         alu.Type // F16 or F32, for their width too
	firstBit   uint
}

// place returns the register and the bit at which a component lies.
func (a *typedAccess) place(w *wave, component, lane int) (*uint32, uint) {
	at := a.firstBit + uint(component)*a.as.Bits()
	return &w.v[a.reg+int(at/32)][lane], at % 32
}

func (t *translator) typedBuffer() step {
	const identity = 4 | 5<<3 | 6<<6 | 7<<9 // the selection x, y, z, w
	name, at, descriptor := t.name(), t.bufferAddressing(), t.Operand(isa.SRsrc).Reg.Index
	a := typedAccess{t.Is(isa.Store), t.vectorIndex(isa.VDst), len(name) - 1 - strings.LastIndexByte(name, '_'), alu.F32, 16 * uint(bit(strings.Contains(name, "_hi_")))}
	if a.store {
		a.reg = t.vectorIndex(isa.VData)
	}
	if strings.Contains(name, "_d16") {
		a.as = alu.F16
	}
	traits, inline, field := t.device.traits, t.Encoding() == isa.MTBUF, uint32(t.Field(isa.Format))
	return func(w *wave) {
		word := w.s[descriptor+3]
		if inline {
			word = field<<12 | identity
		}
		widths, number := traits.format(word>>12&0x7f, inline)
		raw, active := access{data: noRegister, result: w.spare()}, w.exec()
		for _, width := range widths {
			raw.size += int(width)
		}
		if raw.size /= 8; a.store {
			a.pack(w, widths, number)
			raw.data, raw.result = raw.result, noRegister
		}
		if active != 0 && raw.size != 0 {
			at(w, &raw, active)
		}
		if !a.store {
			a.unpack(w, widths, number, word)
		}
	}
}

func (a *typedAccess) pack(w *wave, widths []uint, number numberFormat) {
	clear(w.v[w.spare():])
	for lane := range eachLane(w.exec()) {
		var at uint
		for i, width := range widths[:min(len(widths), a.count)] {
			from, shift := a.place(w, i, lane)
			w.v[w.spare()+int(at/32)][lane] |= uint32(number.encode(uint64(*from>>shift)&(1<<a.as.Bits()-1), width, a.as)) << (at % 32)
			at += width
		}
	}
}

// unpack fills each result as its three bits of selection say: with 0, 1, or from 4 on a component.
func (a *typedAccess) unpack(w *wave, widths []uint, number numberFormat, selection uint32) {
	one, mask := a.as.Round(1, 0), uint32(1)<<a.as.Bits()-1
	if number.integer() {
		one = 1
	}
	for lane := range eachLane(w.exec()) {
		values, at := [8]uint64{1: one, 7: one * uint64(bit(len(widths) > 0))}, uint(0)
		for i, width := range widths {
			values[4+i] = number.decode(uint64(w.v[w.spare()+int(at/32)][lane]>>(at%32))&(1<<width-1), width, a.as)
			at += width
		}
		for i := range a.count {
			to, shift := a.place(w, i, lane)
			*to = *to&^(mask<<shift) | uint32(values[selection>>(3*i)&7])&mask<<shift
		}
	}
}
