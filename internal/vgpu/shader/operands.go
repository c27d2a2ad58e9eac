package shader

import (
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// source is an operand of a vector instruction, with its modifiers. Its zero value reads v0.
type source struct {
	prepared bool // it is more than a vector register as it stands
	reg      int
	constant *simd.Pair
	scalar   *scalarSource

	temp    int
	top     int // 1 for a 64-bit operand: the dword that has the sign
	shaped  bool
	shape   simd.Shape
	moves   *laneMoves
	convert func(w *wave, to, from *simd.Pair) // last of all
}

func (s *source) fetch(w *wave) *simd.Pair {
	if s.prepared {
		return s.prepare(w)
	}
	return w.pair(s.reg)
}

func (s *source) prepare(w *wave) *simd.Pair {
	value, temp := s.constant, w.temp(s.temp)
	switch {
	case s.scalar != nil:
		x := s.scalar.read(w)
		if value = temp; s.top == 1 {
			simd.Fill(&temp[1], uint32(x>>32), w.lanes)
		}
		simd.Fill(&temp[0], uint32(x), w.lanes)
	case value == nil:
		value = w.pair(s.reg)
	}
	if s.moves != nil {
		for i := range s.top + 1 {
			s.moves.apply(w, &temp[i], &value[i])
		}
		value = temp
	}
	if s.shaped {
		if s.top == 1 && value != temp {
			temp[0] = value[0]
		}
		simd.Reshape(&temp[s.top], &value[s.top], &s.shape, w.lanes)
		value = temp
	}
	if s.convert != nil {
		s.convert(w, temp, value)
		value = temp
	}
	return value
}

// reshape makes the source a field of its dword, before any change of sign.
func (s *source) reshape(field simd.Shape) {
	field.And, field.Xor = s.shape.And, s.shape.Xor
	s.setShape(field)
}

// changeSign applies abs and then neg to the given sign bits.
func (s *source) changeSign(signs uint32, abs, neg bool) {
	shape := s.shape
	shape.And &^= bit(abs) * signs
	shape.Xor |= bit(neg) * signs
	s.setShape(shape)
}

func (s *source) setShape(shape simd.Shape) {
	s.shape, s.shaped = shape, shape != simd.Unchanged
	s.prepared = s.prepared || s.shaped
}

func halfOf(high bool) simd.Shape { return simd.Shape{Right: 16 * bit(high)} }

// sdwaField returns the bits that an SDWA selector stands for.
func sdwaField(selector int64) (offset, width uint32) {
	switch s := uint32(selector); {
	case s < 4:
		return 8 * s, 8
	case s < 6:
		return 16 * (s - 4), 16
	}
	return 0, 32
}

func sourceRole(i int) isa.Role { return isa.Src0 + isa.Role(i) }

func (t *translator) fieldBit(field isa.Field, i int) bool { return t.Field(field)>>i&1 != 0 }

// bareSource returns source i without modifiers.
func (t *translator) bareSource(i int, wide bool) source {
	role := sourceRole(i)
	if !t.has(role) && i == 2 { // an accumulator
		if role = isa.VDst; !t.has(role) {
			role = isa.SDst
		}
	}
	s := source{temp: tempSource + i, top: int(bit(wide)), shape: simd.Unchanged}
	switch o := t.Operand(role); {
	case isVector(o):
		s.reg = t.vectorIndex(role)
	case o.Kind == isa.Register:
		s.prepared, s.scalar = true, new(t.scalarSource(role))
	default:
		s.prepared, s.constant = true, t.constant(o.Value)
	}
	return s
}

// source returns source i as an operation of the given type sees it.
func (t *translator) source(i int, typ alu.Type) source {
	s, o := t.bareSource(i, typ.Bits() == 64), t.Operand(sourceRole(i))
	switch {
	case t.Encoding() == isa.SDWA && i < 2:
		offset, width := sdwaField(t.Field(isa.Src0Sel + isa.Field(i)))
		s.reshape(simd.Shape{Left: 32 - offset - width, Right: bit(!o.Sext) * (32 - width), SignedRight: bit(o.Sext) * (32 - width)})
	case typ.Bits() == 16:
		s.reshape(halfOf(o.High || t.fieldBit(isa.OpSel, i)))
	case typ == alu.Halves && t.HasField(isa.OpSelHi):
		t.selectHalves(&s, i)
		return s
	}
	if signs := uint32(1) << ((typ.Bits() - 1) % 32); typ == alu.Halves {
		s.changeSign(signs|1<<15, o.Abs, o.Neg)
	} else {
		s.changeSign(signs, o.Abs, o.Neg || typ.IsFloat() && t.fieldBit(isa.NegLo, i))
	}
	if i == 0 {
		s.moves = t.dpp()
		s.prepared = s.prepared || s.moves != nil
	}
	return s
}

// selectHalves applies the modifiers of a packed instruction to a source of two 16-bit values.
func (t *translator) selectHalves(s *source, i int) {
	low, high := 16*bit(t.fieldBit(isa.OpSel, i)), 16*bit(t.fieldBit(isa.OpSelHi, i))
	signs := bit(t.fieldBit(isa.NegLo, i))<<15 | bit(t.fieldBit(isa.NegHi, i))<<31
	if i == 0 {
		s.moves = t.dpp()
	}
	if low == 0 && high == 16 && signs == 0 && s.moves == nil {
		return
	}
	s.prepared, s.convert = true, func(w *wave, to, from *simd.Pair) {
		for lane, x := range from[0][:w.lanes] {
			to[0][lane] = (x>>low&0xffff | x>>high<<16) ^ signs
		}
	}
}

// destination is the vector register that takes a result, or the part of it.
type destination struct {
	reg, dwords int
	partial     bool
	shape       simd.Shape // moves the result into place
	keep        uint32     // the bits that stay as they are
}

const (
	sdwaSignExtend = 1
	sdwaPreserve   = 2
	opSelResult    = 3
)

func (t *translator) destination(typ alu.Type) destination {
	if typ == alu.None || !isVector(t.Operand(isa.VDst)) {
		return destination{}
	}
	d := destination{reg: t.vectorIndex(isa.VDst), dwords: int(divideUp(uint64(typ.Bits()), 32))}
	switch unused := t.Field(isa.DstUnused); {
	case t.Encoding() == isa.SDWA:
		offset, width := sdwaField(t.Field(isa.DstSel))
		d.place(offset, min(width, uint32(typ.Bits())), unused == sdwaSignExtend && width < 32, unused == sdwaPreserve && width < 32)
	case typ.Bits() == 16:
		high := t.Operand(isa.VDst).High || t.fieldBit(isa.OpSel, opSelResult)
		d.place(16*bit(high), 16, false, t.device.traits.keepsOtherHalf || t.HasField(isa.OpSel))
	}
	return d
}

func (d *destination) place(offset, width uint32, signExtend, preserve bool) {
	down := 32 - width - offset
	d.partial = width < 32
	d.shape = simd.Shape{Left: 32 - width, Right: bit(!signExtend) * down, SignedRight: bit(signExtend) * down, And: ^uint32(0)}
	d.keep = bit(preserve) * ^((uint32(1)<<width - 1) << offset)
}

// commit writes the active lanes of a result, which it may change on the way.
func (d *destination) commit(w *wave, result *simd.Pair, active uint64) {
	if d.partial {
		simd.Reshape(&result[0], &result[0], &d.shape, w.lanes)
	}
	for i := range d.dwords {
		simd.Merge(&w.v[d.reg+i], &result[i], active, d.keep, w.lanes)
	}
}
