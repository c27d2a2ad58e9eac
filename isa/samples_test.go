package isa

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

var interestingLiterals = []uint32{0, 1, 64, 65, 0xffffffff, 0xfffffff0, 0xffff, 0x3800, 0x3f80, 0x3f800000, 0x3e22f983, 0x3ff00000, 0x80000000, 0x13c00}

// scramble fills each part of an entry with a random value, more often than not a legal one.
func scramble(random *rand.Rand, e *entry, w *words) {
	for i := range e.all {
		p := &e.all[i]
		if p.is(hidden) && p.role != Implicit {
			continue
		}
		value := random.Uint32()
		switch {
		case p.role != Implicit && random.IntN(4) > 0:
			value = value % 24 * 4 >> p.shift
		case p.role != Implicit && random.IntN(2) == 0:
			value = []uint32{106, 107, 110, 124, 125, 126, 129, 193, 235, 240, 248, 251, 255, 255, 255}[value%15] >> p.shift
		case p.kind == asDppControl && random.IntN(4) > 0:
			value = []uint32{value & 0xff, 0x101 + value%15, 0x111 + value%15, 0x121 + value%15, 0x130, 0x13c, 0x140 + value%4, 0x150 + value%32, 0x151}[value%9]
		case p.kind == asDpp8FI:
			value = 1 + value%2
		case p.field != 0 && random.IntN(2) == 0:
			value &= random.Uint32() & random.Uint32()
		}
		w.or(p.pos, p.width, value)
		w.setIf(p.other, random.IntN(3) > 0 == (p.kind != asSdwaSource))
		for _, b := range append([]bit{p.acc, p.high, p.neg, p.abs, p.sext}, p.bits[:]...) {
			w.setIf(b, b != alwaysSet && random.IntN(4) == 0)
		}
	}
}

func sample(random *rand.Rand, entries ...*entry) []byte {
	e := entries[0]
	var w words
	for _, e := range entries {
		w[0], w[1] = w[0]|uint32(e.bits), w[1]|uint32(e.bits>>32)
		scramble(random, e, &w)
	}
	w[2], w[3] = w[2]|uint32(e.tail), w[3]|uint32(e.tail>>32)
	if at := e.size / 4; int(at) < len(w) {
		if w[at] = random.Uint32(); random.IntN(2) == 0 {
			w[at] = interestingLiterals[random.IntN(len(interestingLiterals))]
		}
	}
	return Inst{words: w, size: 4 * uint8(len(w))}.Append(nil)
}

// samples returns some instructions of every row, with varied operands and fields.
func samples(t *testing.T, s *Set, each int) []Inst {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	var groups [][]*entry
	for _, e := range slices.Concat(s.byOp[:]...) {
		if e.op != VDual {
			groups = append(groups, []*entry{e})
		}
	}
	for _, x := range s.dualEntries[0] {
		for _, y := range s.dualEntries[1] {
			if x != nil && y != nil {
				groups = append(groups, []*entry{x, y})
			}
		}
	}
	var all []Inst
	for _, entries := range groups {
		found := 0
		for try := 0; found < each && try < 100*each; try++ {
			if in, err := s.Decode(sample(random, entries...)); err == nil {
				all, found = append(all, in), found+1
			}
		}
		if found == 0 {
			t.Errorf("no %s decodes", entries[0].spelling)
		}
	}
	return all
}

func samplesPerRow() int {
	if testkit.Full() {
		return 6
	}
	return 2
}
