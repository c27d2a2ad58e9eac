package flow

import "github.com/wavegraft/wavegraft/isa"

// value is what is known of one scalar register. Code reaches its callees and far
// labels by adding constants to the PC, with no relocation to tell of it.
type value struct {
	kind valueKind
	low  uint32 // carry: the low half before the addition
	bits uint64
}

type valueKind uint8

const (
	unknown  valueKind = iota
	constant           // bits
	lowHalf            // of the address bits in this object
	highHalf           // likewise
	carry              // SCC after adding bits to a lowHalf
	borrow             // SCC after subtracting bits from one
)

// values holds the SGPRs and VCC, and SCC in its last slot.
type values [sccSlot + 1]value

const (
	sccSlot = 108
	// firstKept is the stack pointer. Compiled code that uses a register from there
	// on after a call relies on the callee to have kept it.
	firstKept = 32
)

// meet forgets what other does not agree with, and reports whether anything was forgotten.
func (v *values) meet(other *values) (changed bool) {
	for i := range v {
		if v[i].kind != unknown && v[i] != other[i] {
			v[i], changed = value{}, true
		}
	}
	return changed
}

func (v *values) of(operand isa.Operand, half int) value {
	switch slot := int(operand.Reg.Index) + half; {
	case operand.Kind == isa.Inline || operand.Kind == isa.Literal:
		return value{kind: constant, bits: operand.Value >> (32 * half) & 0xffffffff}
	case operand.Kind == isa.Register && operand.Reg.File == isa.Scalar && slot < sccSlot:
		return v[slot]
	}
	return value{}
}

// address returns the address in this object that a register pair holds.
func (v *values) address(pair isa.Operand) (uint64, bool) {
	low, high := v.of(pair, 0), v.of(pair, 1)
	return high.bits, low.kind == lowHalf && high.kind == highHalf && uint32(high.bits) == uint32(low.bits)
}

func halves(address uint64) [2]value {
	return [2]value{{kind: lowHalf, bits: uint64(uint32(address))}, {kind: highHalf, bits: address}}
}

// step executes one instruction. If it completes an address, step returns that.
func (v *values) step(inst Inst) (address uint64, ok bool) {
	result, scc := v.evaluate(inst)
	var buf [maxAccesses]isa.Access
	for _, access := range inst.Accesses(buf[:0]) {
		switch first := int(access.Reg.Index); {
		case !access.Write || access.Reg.File != isa.Scalar:
		case access.Reg == isa.SCC:
			v[sccSlot] = scc
		case first < sccSlot:
			written := v[first:min(first+int(access.Reg.Count), sccSlot)]
			clear(written)
			copy(written, result[:])
		}
	}
	if writesIndexedSGPR(inst.Op()) {
		clear(v[:sccSlot])
	}
	switch inst.Op() {
	case isa.SAddcU32, isa.SSubbU32:
		return result[0].bits, result[0].kind == highHalf
	case isa.SAddU64:
		return result[1].bits, result[1].kind == highHalf
	}
	return 0, false
}

func (v *values) evaluate(inst Inst) (result [2]value, scc value) {
	if encoding := inst.Encoding(); encoding != isa.SOP1 && encoding != isa.SOP2 {
		return result, scc
	}
	op, src0, src1 := inst.Op(), inst.Operand(isa.Src0), inst.Operand(isa.Src1)
	a, b := v.of(src0, 0), v.of(src1, 0)
	if a.kind == constant && (op == isa.SAddU32 || op == isa.SAddcU32) {
		a, b = b, a
	}
	before := v[sccSlot]
	switch {
	case op == isa.SGetpcB64:
		result = halves(inst.End())
	case op == isa.SMovB32, op == isa.SSextI32I16 && a.kind == highHalf:
		result[0] = a
	case op == isa.SMovB64:
		result = [2]value{a, v.of(src0, 1)}
	case b.kind != constant:
	case op == isa.SAddU64:
		if base, ok := v.address(src0); ok && v.of(src1, 1).kind == constant {
			result = halves(base + b.bits + v.of(src1, 1).bits<<32)
		}
	case a.kind == constant && (op == isa.SAddI32 || op == isa.SAddU32):
		result[0] = value{kind: constant, bits: uint64(uint32(a.bits + b.bits))}
	case a.kind == lowHalf && op == isa.SAddU32:
		result[0], scc = halves(a.bits + b.bits)[0], value{carry, uint32(a.bits), b.bits}
	case a.kind == lowHalf && op == isa.SSubU32:
		result[0], scc = halves(a.bits - b.bits)[0], value{borrow, uint32(a.bits), b.bits}
	case a.kind != highHalf || before.low != uint32(a.bits):
	case op == isa.SAddcU32 && before.kind == carry:
		result[0] = halves(a.bits + before.bits + b.bits<<32)[1]
	case op == isa.SSubbU32 && before.kind == borrow:
		result[0] = halves(a.bits - before.bits - b.bits<<32)[1]
	}
	return result, scc
}
