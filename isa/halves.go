package isa

import "slices"

// From gfx11 on, a 16-bit operand can be either half of a register. On gfx12 LLVM 22 knows that only
// when asked to: by default it reads the high half as the low one, or as no instruction, and prints neither
// .l nor .h. Later releases use the high halves there too. So gfx12 has both kinds of rows, and
// those that name halves serve where the usual ones would lose something.

func (s *Set) addFallbacks(entries []*entry) {
	if len(entries) == 0 {
		return
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return int(a.size) - int(b.size) })
	for _, e := range entries {
		s.byOp[e.op] = append(s.byOp[e.op], e)
	}
	s.halves = newNode(entries, 0)
}

// nameHalves decodes again, with the rows that name halves, if those say more.
func (s *Set) nameHalves(in *Inst, found bool) bool {
	if found && (!in.Is(VALU) || in.HasField(OpSel)) {
		return true
	}
	other := Inst{words: in.words}
	if !s.halves.identify(&other) || found && !other.usesHighHalf() {
		return found
	}
	*in = other
	return true
}

func (in *Inst) usesHighHalf() bool {
	for _, p := range in.entry.operands {
		if in.words.has(p.high) && in.operand(p).High {
			return true
		}
	}
	return false
}
