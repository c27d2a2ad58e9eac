package shader

import (
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/matrix"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	for op := range isa.Op(isa.NumOps) {
		if matrix.Names(op.String()) {
			translateAs((*translator).product, op)
		}
	}
}

// product translates an MFMA or WMMA, dense or sparse.
func (t *translator) product() step {
	field := func(f isa.Field) int { return int(t.Field(f)) }
	p, err := matrix.For(t.name(), t.device.id.Processor.Family, t.lanes, matrix.Modifiers{
		CBSZ: field(isa.CBSZ), ABID: field(isa.ABID), BLGP: field(isa.BLGP), NegLo: field(isa.NegLo), NegHi: field(isa.NegHi),
		OpSel: field(isa.OpSel), OpSelHi: field(isa.OpSelHi), IndexKey: field(isa.IndexKey), Clamp: t.flag(isa.Clamp),
	})
	if err != nil {
		return t.refuse(t.Mnemonic() + ": " + err.Error())
	}
	aCount, bCount, dCount := p.Registers()
	a, b, d := t.tuple(isa.Src0, aCount), t.tuple(isa.Src1, bCount), t.tuple(isa.VDst, dCount)
	c, index, scaleA, scaleB := t.tuple(isa.Src2, dCount), t.tuple(isa.Src3, 1), t.tuple(isa.Scale0, 1), t.tuple(isa.Scale1, 1)
	if p.Sparse() && !t.has(isa.Src3) { // as gfx12 has it
		c, index = d, t.tuple(isa.Src2, 1)
	}
	return func(w *wave) {
		p.Run(&matrix.Operands{
			A: a(w), B: b(w), C: c(w), D: d(w), Index: &index(w)[0], ScaleA: &scaleA(w)[0], ScaleB: &scaleB(w)[0], Mode: w.mode,
		})
	}
}

// tuple returns a way to the registers of an operand. A scalar or a constant fills each of its elements.
func (t *translator) tuple(role isa.Role, count int) func(*wave) []simd.Lanes {
	o := t.Operand(role)
	if isVector(o) {
		first := t.vectorIndex(role)
		return func(w *wave) []simd.Lanes { return w.v[first : first+count] }
	}
	filled := func(x uint64) []simd.Lanes {
		switch o.Type {
		case isa.F16, isa.BF16, isa.PackedF16, isa.PackedBF16:
			x = x & 0xffff * 0x1_0001_0001_0001
		case isa.F64, isa.B64:
		default:
			x = x & 0xffff_ffff * 0x1_0000_0001
		}
		registers := make([]simd.Lanes, count)
		for i := range registers {
			simd.Fill(&registers[i], uint32(x>>(i%2*32)), t.lanes)
		}
		return registers
	}
	if o.Kind == isa.Register {
		scalar := t.scalarSource(role)
		return func(w *wave) []simd.Lanes { return filled(scalar.read(w)) }
	}
	constant := filled(o.Value)
	return func(*wave) []simd.Lanes { return constant }
}
