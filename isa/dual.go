package isa

import "fmt"

// firstResultPos is where a VOPD instruction has the destination of its first half.
const firstResultPos = 56

func dualOpcode(half int, bits uint64) uint64 {
	if half == 0 {
		return bits >> 22 & 15
	}
	return bits >> 17 & 31
}

// Halves returns the two operations of a VOPD instruction, which both read their sources before
// either writes. Each has the Size and bytes of the whole. For any other instruction both are zero.
func (in Inst) Halves() (x, y Inst) {
	if in.Op() != VDual {
		return Inst{}, Inst{}
	}
	x, y = in, in
	entries := &in.entry.set.dualEntries
	x.entry, y.entry = entries[0][dualOpcode(0, in.words.head())], entries[1][dualOpcode(1, in.words.head())]
	return x, y
}

func (in *Inst) measureDual() bool {
	x, y := in.Halves()
	valid := x.entry != nil && y.entry != nil && x.measure() && y.measure()
	in.size = max(x.size, y.size)
	return valid
}

// Pair joins two vector instructions, or halves of others, into one VOPD instruction.
func (s *Set) Pair(x, y Inst) (Inst, error) {
	in := Inst{entry: s.dual}
	if s.dual == nil {
		return Inst{}, fmt.Errorf("%s has no VOPD in waves of %d lanes", s.processor, s.lanes)
	}
	for i, half := range [...]Inst{x, y} {
		var c encoder
		c.copy(&half)
		built, problem := c.encode(s.dualEntry(i, half.Op()), in.words.head()&(1<<firstResultPos))
		if problem.reason != "" {
			return Inst{}, fmt.Errorf("%v cannot be half %d of a VOPD instruction: %v", half, i+1, problem)
		}
		if built.size > s.dual.size && in.size > s.dual.size && built.literal() != in.literal() {
			return Inst{}, fmt.Errorf("%v and %v need different literals", x, y)
		}
		in.size = max(in.size, built.size)
		for j, word := range built.words {
			in.words[j] |= word
		}
	}
	if role, clash := s.bankClash(x, y); clash {
		return Inst{}, fmt.Errorf("%v and %v take %v from the same register bank", x, y, role)
	}
	if in.scalarInputs() > s.scalarInputs {
		return Inst{}, fmt.Errorf("%v and %v read too many scalar registers and literals", x, y)
	}
	return in, nil
}

func (s *Set) dualEntry(half int, op Op) *entry {
	for _, e := range &s.dualEntries[half] {
		if e != nil && e.op == op {
			return e
		}
	}
	return nil
}

// bankClash finds a source that both halves would read from one bank at once.
func (s *Set) bankClash(x, y Inst) (Role, bool) {
	if s.dualMoves && x.Op() == VMovB32 && y.Op() == VMovB32 {
		return 0, false
	}
	for role, bankMask := range [...]uint16{Src0: 3, Src1: 3, Src2: 1} {
		a, b := x.Operand(Role(role)).Reg, y.Operand(Role(role)).Reg
		if bankMask != 0 && a.File == Vector && b.File == Vector && (a.Index^b.Index)&bankMask == 0 {
			return Role(role), true
		}
	}
	return 0, false
}
