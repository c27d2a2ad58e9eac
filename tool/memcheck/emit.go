package memcheck

import (
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
)

var (
	none = isa.Reg{}
	zero = isa.Const(0)
)

func number(n int) isa.Operand { return isa.Const(int64(n)) }

// part returns n registers of a tuple, from position at.
func part(r isa.Reg, at, n int) isa.Reg {
	return isa.Reg{File: r.File, Index: r.Index + uint16(at), Count: uint16(n)}
}

func low(pair isa.Reg) isa.Reg  { return part(pair, 0, 1) }
func high(pair isa.Reg) isa.Reg { return part(pair, 1, 1) }

// halves returns the start and the end of a span.
func halves(span isa.Reg) (start, end isa.Reg) { return part(span, 0, 2), part(span, 2, 2) }

var scalarLoads = [...]isa.Op{1: isa.SLoadDword, 2: isa.SLoadDwordx2, 4: isa.SLoadDwordx4}

func load(b *rewrite.Builder, into, base isa.Reg, offset int) {
	b.Emit(scalarLoads[into.Count], isa.SDst.Is(into.Operand()), isa.SBase.Is(base.Operand()), isa.Offset.Is(int64(offset)))
}

func loadAt(b *rewrite.Builder, into, base, offset isa.Reg) {
	b.Emit(scalarLoads[into.Count], isa.SDst.Is(into.Operand()), isa.SBase.Is(base.Operand()), isa.SOffset.Is(offset.Operand()))
}

func waitForScalars(b *rewrite.Builder) {
	wait := isa.NoWaits
	wait.Scalar = 0
	b.Wait(wait)
}

// subtract takes a signed constant from a pair.
func subtract(b *rewrite.Builder, result, pair isa.Reg, n int) {
	b.Op(isa.SSubU32, low(result), low(pair).Operand(), number(n))
	b.Op(isa.SSubbU32, high(result), high(pair).Operand(), isa.Const(int64(n)>>32))
}

// difference subtracts pairs, and leaves the borrow in SCC.
func difference(b *rewrite.Builder, result, x, y isa.Reg) {
	b.Op(isa.SSubU32, low(result), low(x).Operand(), low(y).Operand())
	b.Op(isa.SSubbU32, high(result), high(x).Operand(), high(y).Operand())
}

// readAperture leaves in a pair's upper half that of the flat addresses of LDS or of scratch.
func readAperture(b *rewrite.Builder, pair isa.Reg, space rewrite.Space) {
	aperture := isa.SharedBase
	if space == rewrite.Scratch {
		aperture = isa.PrivateBase
	}
	aperture.Count = 2
	b.Op(isa.SMovB64, pair, aperture.Operand())
}

func byLanes(b *rewrite.Builder, wave32, wave64 isa.Op) isa.Op {
	if b.Set().Lanes() == 32 {
		return wave32
	}
	return wave64
}

// firstLane returns the operation that finds a mask's lowest lane.
func firstLane(b *rewrite.Builder) isa.Op { return byLanes(b, isa.SFf1I32B32, isa.SFf1I32B64) }
