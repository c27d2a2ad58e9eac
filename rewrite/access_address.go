package rewrite

import (
	"errors"
	"math/bits"
	"strings"

	"github.com/wavegraft/wavegraft/isa"
)

// Address puts each active lane's byte address into a borrowed pair of VGPRs, at a site in front of
// the access's instruction. The probe must Keep the access's Operands before it borrows anything.
//
// A Shared address is the offset in LDS, and a Scratch address that in the lane's private memory.
// For these two, one VGPR is enough.
func (b *Builder) Address(a Access, into isa.Reg) {
	short := a.Space == Shared || a.Space == Scratch
	switch {
	case !b.canAddress(a, into):
	case into.File != isa.Vector || into.Count != 2 && (into.Count != 1 || !short):
		b.fail(errors.New("an address needs a pair of VGPRs"))
	case short:
		b.shortAddress(a, dword(into, 0))
		if into.Count == 2 {
			b.Op(isa.VMovB32, dword(into, 1), zero)
		}
	case a.Scalar:
		b.Borrow(Need{Pairs: 1}, func(t Temps) {
			b.ScalarAddress(a, t.Pairs[0])
			b.copyPair(into, t.Pairs[0])
		})
	case a.form == fromBuffer:
		b.bufferAddress(a, into)
	default:
		b.globalAddress(a, into)
	}
}

// ScalarAddress is Address for a Scalar access, into a pair of SGPRs. It works whatever EXEC is.
func (b *Builder) ScalarAddress(a Access, into isa.Reg) {
	if !a.Scalar || into.File != isa.Scalar || into.Count != 2 {
		b.fail(errors.New("a scalar address needs a scalar access and a pair of SGPRs"))
	} else if b.canAddress(a, into) {
		b.Borrow(Need{SGPRs: count(a.Drops), SCC: true}, func(t Temps) { b.scalarAddress(a, into, t.SGPRs) })
	}
}

func count(one bool) int {
	if one {
		return 1
	}
	return 0
}

func (b *Builder) canAddress(a Access, into isa.Reg) bool {
	if a.Kind == 0 {
		b.fail(errors.New("only an access of an instruction has an address"))
		return false
	}
	for _, r := range a.Operands() {
		if !b.pinned.Has(r) || r.Overlaps(into) {
			b.fail(errors.New("a probe must Keep the operands of an access before it borrows registers for the address"))
			return false
		}
	}
	return true
}

func (b *Builder) copyPair(to, from isa.Reg) {
	b.Op(isa.VMovB32, dword(to, 0), dword(from, 0).Operand())
	b.Op(isa.VMovB32, dword(to, 1), dword(from, 1).Operand())
}

// addLane sets a VGPR to each lane's number plus a VGPR or an inline constant.
func (b *Builder) addLane(to isa.Reg, plus isa.Operand) {
	b.Op(isa.VMbcntLoU32B32, to, ones, plus)
	if b.set.Lanes() > 32 {
		b.Op(isa.VMbcntHiU32B32, to, ones, to.Operand())
	}
}

// sum sets a VGPR to the sum of a VGPR and some scalars, any of which may be absent.
func (b *Builder) sum(to isa.Reg, vector isa.Operand, scalars ...isa.Operand) {
	for _, scalar := range scalars {
		switch {
		case scalar.Kind == isa.None || scalar == zero:
			continue
		case vector.Kind == isa.None:
			b.Op(isa.VMovB32, to, scalar)
		default:
			b.Op(isa.VAddU32, to, scalar, vector)
		}
		vector = to.Operand()
	}
	if vector.Kind == isa.None {
		vector = zero
	}
	if vector != to.Operand() {
		b.Op(isa.VMovB32, to, vector)
	}
}

func (b *Builder) shortAddress(a Access, into isa.Reg) {
	vector, offset := a.operand(isa.VAddr), isa.Const(a.offset)
	switch a.form {
	case fromStack: // the scalar offset counts the bytes of all lanes
		frame := a.operand(isa.SOffset)
		if frame.Kind == isa.None {
			b.sum(into, vector, offset)
			return
		}
		b.Op(isa.VLshrrevB32, into, number(bits.TrailingZeros(uint(b.set.Lanes()))), frame)
		b.sum(into, into.Operand(), vector, offset)
	case fromM0, fromM0AndLane, intoLDS:
		b.addressFromM0(a, into)
	case src2Target, src2Source:
		b.src2Address(a, into)
	default:
		b.sum(into, vector, a.operand(isa.SAddr), offset)
	}
}

func (b *Builder) addressFromM0(a Access, into isa.Reg) {
	mask, slot := 1<<16-1, 2
	if a.form == intoLDS {
		mask, slot = 1<<18-1, 2+2*count(a.Bytes > 4)
	}
	b.Borrow(Need{SGPRs: 1, SCC: true}, func(t Temps) {
		base, lanes := t.SGPRs[0], isa.Operand{}
		b.Op(isa.SAndB32, base, isa.M0.Operand(), number(mask))
		if a.form != fromM0 {
			b.addLane(into, zero)
			b.Op(isa.VLshlrevB32, into, number(slot), into.Operand())
			lanes = into.Operand()
		}
		b.sum(into, lanes, base.Operand(), isa.Const(a.offset))
	})
}

// src2Address finds the source at a signed distance in dwords: the instruction's, or if the top bit of
// that is set, the one in the top of the address.
func (b *Builder) src2Address(a Access, into isa.Reg) {
	const addressBits = 17
	address := a.operand(isa.VAddr)
	switch inAddress := a.offset>>15 != 0; {
	case !inAddress && a.form == src2Target:
		b.sum(into, address)
	case !inAddress:
		b.sum(into, address, isa.Const(a.offset<<49>>47))
	default:
		b.Op(isa.VBfeU32, into, address, zero, number(addressBits))
		if a.form == src2Source {
			b.Borrow(Need{VGPRs: 1}, func(t Temps) {
				b.Op(isa.VAshrrevI32, t.VGPRs, number(addressBits), address)
				b.Op(isa.VLshlAddU32, into, t.VGPRs.Operand(), number(2), into.Operand())
			})
		}
	}
}

func (b *Builder) globalAddress(a Access, into isa.Reg) {
	base, vector := a.operand(isa.SAddr), a.operand(isa.VAddr)
	if base.Kind == isa.None && vector.Reg.Count == 2 && a.offset == 0 && !a.Drops {
		b.copyPair(into, vector.Reg)
		return
	}
	low, high := dword(into, 0), dword(into, 1)
	b.Borrow(Need{Pairs: 1}, func(t Temps) {
		carry, from := b.Mask(t.Pairs[0]), vector.Reg
		if vector.Reg.Count != 2 {
			if a.form == fromLane {
				b.addLane(low, zero)
				b.Op(isa.VLshlrevB32, low, number(2), low.Operand())
				vector = low.Operand()
			}
			baseLow, baseHigh := zero, zero
			if base.Kind != isa.None {
				baseLow, baseHigh = dword(base.Reg, 0).Operand(), dword(base.Reg, 1).Operand()
			}
			b.Op(isa.VMovB32, high, baseHigh)
			b.addPair(into, [2]isa.Operand{baseLow, zero}, [2]isa.Operand{vector, high.Operand()}, carry)
			from = into
		}
		if a.offset != 0 || from != into {
			offset := isa.Const(a.offset)
			if a.offset < -16 || a.offset > 64 { // no inline constant, and gfx9 has no room for a literal
				b.Op(isa.SMovB32, dword(carry, 0), offset)
				offset = dword(carry, 0).Operand()
			}
			b.addPair(into, [2]isa.Operand{offset, isa.Const(a.offset >> 32)}, [2]isa.Operand{dword(from, 0).Operand(), dword(from, 1).Operand()}, carry)
		}
		if a.Drops {
			b.Op(isa.SBfmB64, carry, number(transposingLanes), zero)
			b.zeroOutside(into, carry)
		}
	})
}

func (b *Builder) addPair(sum isa.Reg, x, y [2]isa.Operand, carry isa.Reg) {
	flag := carry.Operand()
	b.Emit(isa.VAddCoU32, isa.VDst.Is(dword(sum, 0).Operand()), isa.SDst.Is(flag), isa.Src0.Is(x[0]), isa.Src1.Is(y[0]))
	b.Emit(isa.VAddcU32, isa.VDst.Is(dword(sum, 1).Operand()), isa.SDst.Is(flag), isa.Src0.Is(x[1]), isa.Src1.Is(y[1]), isa.Src2.Is(flag))
}

// zeroOutside clears a pair of VGPRs in the lanes that a mask lacks.
func (b *Builder) zeroOutside(pair, mask isa.Reg) {
	for i := range 2 {
		b.Op(isa.VCndmaskB32, dword(pair, i), zero, dword(pair, i).Operand(), mask.Operand())
	}
}

// addScalar adds a 32-bit value, and what extends it, to a pair of SGPRs.
func (b *Builder) addScalar(pair isa.Reg, low, high isa.Operand) {
	if low.Kind != isa.None && low != zero {
		b.Op(isa.SAddU32, dword(pair, 0), dword(pair, 0).Operand(), low)
		b.Op(isa.SAddcU32, dword(pair, 1), dword(pair, 1).Operand(), high)
	}
}

func (b *Builder) scalarAddress(a Access, into isa.Reg, temps []isa.Reg) {
	base, register, low, high := a.operand(isa.SBase).Reg, a.operand(isa.SOffset), dword(into, 0), dword(into, 1)
	aligned := number(-min(a.Bytes, 4))
	if !a.Drops {
		if register.Kind != isa.None && strings.HasPrefix(a.inst.Op().String(), "s_scratch") { // which counts in 64 bytes
			b.Op(isa.SLshlB32, low, register, number(6))
			b.Op(isa.SAddU32, low, low.Operand(), dword(base, 0).Operand())
			b.Op(isa.SAddcU32, high, dword(base, 1).Operand(), zero)
		} else {
			b.Op(isa.SMovB64, into, base.Operand())
			b.addScalar(into, register, zero)
		}
		b.addScalar(into, isa.Const(a.offset), isa.Const(a.offset>>32))
		b.Op(isa.SAndB32, low, low.Operand(), aligned)
		return
	}
	offset, inRange, done := temps[0], b.NewLabel(), b.NewLabel()
	b.Op(isa.SMovB32, offset, isa.Const(a.offset))
	if register.Kind != isa.None {
		b.Op(isa.SAddU32, offset, offset.Operand(), register)
	}
	b.Op(isa.SAndB32, offset, offset.Operand(), aligned)
	b.field(low, base, bufferStride)
	b.Op(isa.SMaxU32, low, low.Operand(), one)
	b.Op(isa.SMulI32, low, low.Operand(), dword(base, bufferRecords).Operand())
	b.Op(isa.SCmpLtU32, none, offset.Operand(), low.Operand())
	b.Branch(isa.SCbranchScc1, inRange)
	b.Op(isa.SMovB64, into, zero)
	b.Branch(isa.SBranch, done)
	b.Bind(inRange)
	b.bufferBase(into, base, offset.Operand())
	b.Op(isa.SAndB32, low, low.Operand(), aligned)
	b.Bind(done)
}
