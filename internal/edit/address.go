package edit

import (
	"errors"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// half is one of the two additions that turn the result of an s_getpc_b64 into an address.
type half struct {
	pc, target uint64 // the address behind the s_getpc_b64, and the one computed
	high       bool
	source     isa.Reg // the half of the PC
}

var errUnknownAddress = errors.New("the result of this s_getpc_b64 is used in a way that cannot be written with a symbol")

// matchAddress finds the additions that follow the s_getpc_b64 at index getpc. Other instructions
// may stand between them, but no branch, and nothing that touches their registers.
func (b *body) matchAddress(getpc int) error {
	pair, pc := b.insts[getpc].Operand(isa.SDst).Reg, b.insts[getpc].End()
	low, high := isa.S(int(pair.Index), 1), isa.S(int(pair.Index)+1, 1)
	unknown := &flow.Error{Address: b.insts[getpc].Address, Err: errUnknownAddress}

	first := b.nextUse(getpc, low)
	if first < 0 {
		return unknown
	}
	second := b.nextUse(first, isa.SCC)
	between := b.nextUse(getpc, high)
	if between >= 0 && b.insts[between].Op() == isa.SSextI32I16 && b.insts[between].Operand(isa.SDst).Reg == high {
		between = b.nextUse(between, high) // where the PC has 48 bits, this extends its sign
	}
	if second < 0 || between != second {
		return unknown
	}
	lowPart, lowKnown := b.addend(first, low)
	highPart, highKnown := b.addend(second, high)
	distance := uint64(highPart)<<32 | uint64(lowPart)
	switch ops := [2]isa.Op{b.insts[first].Op(), b.insts[second].Op()}; {
	case !lowKnown || !highKnown:
		return unknown
	case ops == [2]isa.Op{isa.SSubU32, isa.SSubbU32}:
		distance = -distance
	case ops != [2]isa.Op{isa.SAddU32, isa.SAddcU32}:
		return unknown
	}
	target := pc + distance
	b.halves[b.insts[first].Address] = half{pc, target, false, low}
	b.halves[b.insts[second].Address] = half{pc, target, true, high}
	if b.holds(target) {
		b.labels[target] = true
	}
	return nil
}

// sequenceReach bounds how many instructions may stand between two of a sequence.
const sequenceReach = 256

// nextUse returns the index of the next instruction that reads or writes r, or -1 if a branch comes first.
func (b *body) nextUse(after int, r isa.Reg) int {
	for i := after + 1; i < min(len(b.insts), after+sequenceReach) && b.follows(i); i++ {
		if slices.ContainsFunc(b.insts[i].Accesses(nil), func(a isa.Access) bool { return a.Reg.Overlaps(r) }) {
			return i
		}
	}
	return -1
}

// follows reports whether instruction i runs after the one before it, and after no other.
func (b *body) follows(i int) bool {
	at := b.insts[i].Address
	_, startsBlock := slices.BinarySearchFunc(b.graph.Blocks, at, func(block *flow.Block, at uint64) int { return int(int64(block.Address() - at)) })
	return i > 0 && b.insts[i-1].End() == at && !startsBlock
}

// addend returns the constant that instruction i combines with r.
func (b *body) addend(i int, r isa.Reg) (uint32, bool) {
	inst := b.insts[i]
	pc, other := inst.Operand(isa.Src0), inst.Operand(isa.Src1)
	if op := inst.Op(); other.Reg == r && (op == isa.SAddU32 || op == isa.SAddcU32) {
		pc, other = other, pc
	}
	if pc.Kind != isa.Register || pc.Reg != r {
		return 0, false
	}
	if other.Kind != isa.Register {
		return uint32(other.Value), isConstant(other)
	}
	return b.constantIn(i, other.Reg)
}

// constantIn returns what r holds before instruction i. Assembly written by hand often puts a
// distance in a register first.
func (b *body) constantIn(i int, r isa.Reg) (uint32, bool) {
	for stop := i - sequenceReach; i > stop && b.follows(i); i-- {
		inst := b.insts[i-1]
		if !slices.ContainsFunc(inst.Accesses(nil), func(a isa.Access) bool { return a.Write && a.Reg.Overlaps(r) }) {
			continue
		}
		x, y := inst.Operand(isa.Src0), inst.Operand(isa.Src1)
		sum := (inst.Op() == isa.SAddI32 || inst.Op() == isa.SAddU32) && isConstant(y)
		return uint32(x.Value + y.Value), isConstant(x) && (sum || inst.Op() == isa.SMovB32)
	}
	return 0, false
}

func isConstant(o isa.Operand) bool { return o.Kind == isa.Inline || o.Kind == isa.Literal }
