package flow

import (
	"math/bits"

	"github.com/wavegraft/wavegraft/isa"
)

// RegSet is a set of scalar and vector registers. Other files are not held.
type RegSet [(scalarSlots + vectorSlots) / 64]uint64

const (
	scalarSlots = 192
	vectorSlots = 256
)

// slots returns the bits that stand for r.
func slots(r isa.Reg) (first, end int) {
	switch r.File {
	case isa.Scalar:
		return int(r.Index), min(int(r.Index+r.Count), scalarSlots)
	case isa.Vector:
		return scalarSlots + int(r.Index), scalarSlots + min(int(r.Index+r.Count), vectorSlots)
	default:
		return 0, 0
	}
}

// Add puts every register of r in the set.
func (s *RegSet) Add(r isa.Reg) {
	for i, end := slots(r); i < end; i++ {
		s[i>>6] |= 1 << (i & 63)
	}
}

// Remove takes every register of r out of the set.
func (s *RegSet) Remove(r isa.Reg) {
	for i, end := slots(r); i < end; i++ {
		s[i>>6] &^= 1 << (i & 63)
	}
}

// Has reports whether any register of r is in the set.
func (s *RegSet) Has(r isa.Reg) bool {
	for i, end := slots(r); i < end; i++ {
		if s[i>>6]>>(i&63)&1 != 0 {
			return true
		}
	}
	return false
}

// Merge adds the registers of other, and reports whether the set grew.
func (s *RegSet) Merge(other *RegSet) bool {
	var grown uint64
	for i, word := range other {
		grown |= word &^ s[i]
		s[i] |= word
	}
	return grown != 0
}

// Intersect removes the registers that other lacks.
func (s *RegSet) Intersect(other *RegSet) {
	for i, word := range other {
		s[i] &= word
	}
}

// Subtract removes the registers of other.
func (s *RegSet) Subtract(other *RegSet) {
	for i, word := range other {
		s[i] &^= word
	}
}

// top returns how many registers of r lie at or below the highest one in the set.
func (s *RegSet) top(r isa.Reg) int {
	first, end := slots(r)
	for word := (end - 1) >> 6; word >= first>>6; word-- {
		held := s[word]
		if past := end - word<<6; past < 64 {
			held &= 1<<past - 1
		}
		if held != 0 {
			return max(word<<6+bits.Len64(held)-first, 0)
		}
	}
	return 0
}
