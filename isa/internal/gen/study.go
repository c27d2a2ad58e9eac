package main

import (
	"encoding/binary"
	"slices"
	"strings"
)

// row, form and part mirror the types of the same names in package isa, with constants as Go text.
type row struct {
	spelling, op string
	bits         uint64
	form         form
}

type form struct {
	encoding      string
	size          int
	mask, ignored [2]uint64
	tail          uint64
	class         []string
	reads, writes []string
	half          int
	image         string
	parts         []part
}

type part struct {
	kind, role, field, typ, spelt, file string
	count, pos, width, shift            int
	other, acc, high, neg, abs, sext    int // a position plus one
	bits                                []int
	flags                               []string
	neutral                             int64
	label                               string
}

// one stands among a part's bits for an element of a list that is always 1.
const one = 255

func (p *part) flag(name string, on bool) {
	if on && !slices.Contains(p.flags, name) {
		p.flags = append(slices.Clip(p.flags), name)
	}
}

// flip is what one changed bit did.
type flip struct {
	reading
	line
	same bool // it is still the same opcode
}

// study works out the row of one opcode.
type study struct {
	*generator
	*opcode
	types map[operandOfOp]string
	plain line
	flips []flip
}

func flipped(seed []byte, positions ...int) []byte {
	out := slices.Clone(seed)
	for _, at := range positions {
		out[at/8] ^= 1 << (at % 8)
	}
	return out
}

func (c *opcode) bit(at int) bool { return at < 8*len(c.seed) && c.seed[at/8]>>(at%8)&1 != 0 }

func newStudy(g *generator, c *opcode, types map[operandOfOp]string) *study {
	s := &study{generator: g, opcode: c, types: types, plain: parseLine(c.reading.text)}
	encodings := make([][]byte, 8*len(c.seed))
	for at := range encodings {
		encodings[at] = flipped(c.seed, at)
	}
	for _, r := range g.llvm.decode(encodings...) {
		f := flip{reading: r, same: r.size == len(c.seed) && r.opcode == c.id}
		if c.resizes() && r.size == len(c.seed) {
			f.same = strings.HasPrefix(r.text, c.spelling()+" ") &&
				(c.has(flagImage) || r.text[len(c.spelling())+1] == c.reading.text[len(c.spelling())+1]) // and the same file for the result
		}
		if !f.same && r.size == len(c.seed) && c.has(flagFLAT) && c.is(`_f64$`) {
			f.same = g.llvm.describe(r.opcode).pseudo == c.pseudo // gfx942 has a second opcode for these with sc1
		}
		if f.same {
			f.line = parseLine(r.text)
		}
		s.flips = append(s.flips, f)
	}
	return s
}

// resizes reports whether a field sets the width of an operand, for which LLVM has an opcode each.
func (c *opcode) resizes() bool { return c.has(flagImage) && !c.is(`intersect`) || c.is(`f8f6f4$`) }

// changing lists the bits that change what `look` sees.
func (s *study) changing(look func(line) string) []int {
	var positions []int
	for at, f := range s.flips {
		if f.same && look(f.line) != look(s.plain) {
			positions = append(positions, at)
		}
	}
	return positions
}

func (s *study) row() *row {
	f := form{encoding: s.encoding(), size: len(s.seed)}
	f.parts = append(s.operandParts(), s.modifierParts()...)
	if slices.ContainsFunc(f.parts, func(p part) bool { return p.kind == "constantK" }) {
		f.size -= 4 // it is the literal
	}
	s.fillMask(&f)
	s.describeEffects(&f)
	if s.has(flagImage) && s.resizes() {
		s.describeImage(&f)
	}
	var padded [20]byte
	copy(padded[:], s.seed)
	free := freeBits(f.parts)
	f.tail = binary.LittleEndian.Uint64(padded[8:]) &^ (free[1] &^ f.mask[1])
	return &row{s.spelling(), s.op, binary.LittleEndian.Uint64(padded[:]) &^ (free[0] &^ f.mask[0]), f}
}

func freeBits(parts []part) (free [3]uint64) {
	set := func(at int) { free[at/64] |= 1 << (at % 64) }
	for _, p := range parts {
		for i := range p.width {
			set(p.pos + i)
		}
		if p.width > 0 && p.pos/32 != (p.pos+p.width-1)/32 {
			failf("%+v lies in two dwords", p)
		}
		for _, b := range append([]int{p.other, p.acc, p.high, p.neg, p.abs, p.sext}, p.bits...) {
			if b != 0 && b != one {
				set(b - 1)
			}
		}
	}
	return free
}

const absAndNeg = 7<<8 | 7<<61

// fillMask sorts each bit into fixed, ignored, or owned by a part.
func (s *study) fillMask(f *form) {
	free := freeBits(f.parts)
	for at, flip := range s.flips[:8*min(f.size, 16)] {
		word, bit := at/64, uint64(1)<<(at%64)
		switch owned := free[word]&bit != 0; {
		case owned && !s.choosesReturn(f, at):
		case flip.text == s.reading.text && flip.size == len(s.seed) && (flip.same || !s.has(flagSMEM)):
			f.ignored[word] |= bit
		case s.is(`^v_permlanex?16_b32$`) && word == 0 && bit&absAndNeg != 0: // clang 15 sets them along with op_sel
			f.ignored[word] |= bit
		case flip.same:
			failf("%s: no part explains bit %d: %q from %q", s.name, at, flip.text, s.reading.text)
		default:
			f.mask[word] |= bit
		}
	}
}

// choosesReturn finds the bit of gfx12's th field that tells two opcodes of an atomic apart.
func (s *study) choosesReturn(f *form, at int) bool {
	return !s.flips[at].same && slices.ContainsFunc(f.parts, func(p part) bool { return p.field == "TH" && p.pos == at })
}
