package shader

import (
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).mixed, isa.VFmaMixF32, isa.VFmaMixloF16, isa.VFmaMixhiF16, isa.VMadMixF32, isa.VMadMixloF16, isa.VMadMixhiF16)
	translateAs((*translator).quadDifferences, isa.VMqsadU32U8)
}

// packed translates an instruction that applies op to two halves: of a dword, or of a pair of them.
func (t *translator) packed(op *alu.Op) step {
	low, high := t.half(op, false), t.half(op, true)
	if t.Op() == isa.VPkMovB32 { // each result comes from a source of its own
		high.src[0] = t.halfSource(1, op.Src[0], t.fieldBit(isa.OpSel, 1), false)
	}
	t.emit = together(low, high)
	return func(w *wave) {
		active := low.active(w)
		if active == 0 {
			return
		}
		first, second := w.temp(tempResult), w.temp(tempOtherResult)
		low.compute(w, first, active)
		high.compute(w, second, active)
		low.dst.commit(w, first, active)
		high.dst.commit(w, second, active)
	}
}

func (t *translator) half(op *alu.Op, high bool) *vectorOp {
	v := &vectorOp{op: op, output: alu.Output{Clamp: t.flag(isa.Clamp)}, maskOut: discard, execOut: discard}
	v.dst = destination{reg: t.vectorIndex(isa.VDst), dwords: 1}
	if op.Dst.Bits() == 32 {
		v.dst.reg += int(bit(high))
	} else if high { // and the low half's spill is overwritten
		v.dst.place(16, 16, false, true)
	}
	selector, negation := isa.OpSel, isa.NegLo
	if high {
		selector, negation = isa.OpSelHi, isa.NegHi
	}
	for i, typ := range op.Src {
		if typ != alu.None {
			top := t.fieldBit(selector, i) || high && !t.HasField(isa.OpSelHi)
			v.src[i] = t.halfSource(i, typ, top, typ.IsFloat() && t.fieldBit(negation, i))
		}
	}
	return v
}

func (t *translator) halfSource(i int, typ alu.Type, top, neg bool) source {
	s := t.bareSource(i, false)
	switch {
	case typ.Bits() == 16:
		s.reshape(halfOf(top))
	case !top:
	case s.scalar != nil:
		s.scalar.index, s.scalar.mask = s.scalar.index+1, s.scalar.mask>>32
	case s.constant == nil:
		s.reg++
	}
	s.changeSign(1<<(typ.Bits()-1), false, neg)
	if i == 0 {
		s.moves = t.dpp()
		s.prepared = s.prepared || s.moves != nil
	}
	return s
}

// mixed translates a multiply-add in f32 whose sources and result may each be f16.
func (t *translator) mixed() step {
	name, widen, narrow := t.name(), alu.Vector("v_cvt_f32_f16"), alu.Vector("v_cvt_f16_f32")
	v := t.vectorOp(alu.Vector(name[:len("v_fma_")] + "f32"))
	for i := range v.src {
		typ := alu.F32
		if t.fieldBit(isa.OpSelHi, i) {
			typ = alu.F16
		}
		s := t.source(i, typ)
		s.changeSign(1<<(typ.Bits()-1), t.fieldBit(isa.NegHi, i), false)
		if o := t.Operand(sourceRole(i)); typ == alu.F32 && o.Kind == isa.Inline {
			s.constant = t.constant(inlineAsSingle(o.Value))
		}
		if typ == alu.F16 {
			s.prepared, s.convert = true, func(w *wave, to, from *simd.Pair) { w.apply(widen, to, from, from) }
		}
		v.src[i] = s
	}
	if strings.HasSuffix(name, "f32") {
		return v.step()
	}
	v.dst.place(16*bit(strings.Contains(name, "hi")), 16, false, true)
	return func(w *wave) {
		if active := v.active(w); active != 0 {
			result := w.temp(tempResult)
			v.compute(w, result, active)
			w.apply(narrow, result, result, result)
			v.dst.commit(w, result, active)
		}
	}
}

// inlineAsSingle returns the f32 form of an inline constant that package isa gives as f16.
func inlineAsSingle(x uint64) uint64 {
	const inverseTwoPi, inverseTwoPiAsSingle, minusFour = 0x3118, 0x3e22f983, 0xc400 // the least and the greatest bits of a float
	switch {
	case x == inverseTwoPi:
		return inverseTwoPiAsSingle
	case x > inverseTwoPi && x <= minusFour:
		return alu.F32.Round(alu.F16.Float(x), 0)
	}
	return x
}

// quadDifferences translates the one operation with four dwords of result: four v_msad_u8 on a sliding window.
func (t *translator) quadDifferences() step {
	window, reference, sums := t.bareSource(0, true), t.bareSource(1, false), t.vectorIndex(isa.Src2)
	reg, msad := t.vectorIndex(isa.VDst), alu.Vector("v_msad_u8").Value
	return func(w *wave) {
		a, b := window.fetch(w), reference.fetch(w)
		for lane := range eachLane(w.exec()) {
			x, y := uint64(a[0][lane])|uint64(a[1][lane])<<32, uint64(b[0][lane])
			for i := range 4 {
				w.v[reg+i][lane] = uint32(msad(alu.Env{}, x>>(8*i)&0xffffffff, y, uint64(w.v[sums+i][lane])))
			}
		}
	}
}
