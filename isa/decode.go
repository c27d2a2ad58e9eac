package isa

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

// Decode's errors.
var (
	ErrUnknown   = errors.New("unknown instruction")
	ErrTruncated = errors.New("instruction is cut short")
)

// node narrows the entries down by some bits of the first dword.
type node struct {
	shift, mask uint32
	children    []node
	entries     []*entry // of a leaf, those with the most fixed bits first
}

const widestNode = 10

func newNode(entries []*entry, used uint32) node {
	fixed, differing := ^used, uint32(0)
	for _, e := range entries {
		fixed &= uint32(e.mask)
		differing |= uint32(e.bits ^ entries[0].bits)
	}
	if fixed&differing == 0 {
		slices.SortStableFunc(entries, func(a, b *entry) int {
			return cmp.Or(cmp.Compare(bits.OnesCount64(b.tailMask), bits.OnesCount64(a.tailMask)),
				cmp.Compare(bits.OnesCount64(b.mask), bits.OnesCount64(a.mask)))
		})
		return node{entries: entries}
	}
	above := bits.LeadingZeros32(fixed & differing)
	width := min(bits.LeadingZeros32(^(fixed << above)), widestNode)
	n := node{shift: uint32(32 - above - width), mask: 1<<width - 1, children: make([]node, 1<<width)}
	for _, e := range entries {
		child := &n.children[uint32(e.bits)>>n.shift&n.mask]
		child.entries = append(child.entries, e)
	}
	for i, child := range n.children {
		n.children[i] = newNode(child.entries, used|n.mask<<n.shift)
	}
	return n
}

// Decode reads the instruction at the start of code. It does not allocate.
//
// Like LLVM's disassembler it accepts some operands that the hardware does not, such as a scalar
// register where only vector ones are allowed. [Set.Build] is strict.
func (s *Set) Decode(code []byte) (Inst, error) {
	var in Inst
	if len(code) >= 4*len(in.words) {
		in.words = words{
			binary.LittleEndian.Uint32(code), binary.LittleEndian.Uint32(code[4:]), binary.LittleEndian.Uint32(code[8:]),
			binary.LittleEndian.Uint32(code[12:]), binary.LittleEndian.Uint32(code[16:]),
		}
	} else {
		for i := range len(code) / 4 {
			in.words[i] = binary.LittleEndian.Uint32(code[4*i:])
		}
	}
	found := s.identify(&in)
	switch {
	case len(code) < 4 || found && int(in.size) > len(code):
		return Inst{}, ErrTruncated
	case !found && len(code) < 8 && s.beginsLongInstruction(in.words[0]):
		return Inst{}, ErrTruncated
	case !found:
		return Inst{}, ErrUnknown
	}
	for i := in.size / 4; int(i) < len(in.words); i++ {
		in.words[i] = 0 // so that equal instructions compare equal
	}
	return in, nil
}

func (n *node) candidates(first uint32) []*entry {
	for n.children != nil {
		n = &n.children[first>>(n.shift%32)&n.mask]
	}
	return n.entries
}

// identify fills in the entry and size for the words.
func (s *Set) identify(in *Inst) bool {
	found := s.decoder.identify(in)
	if s.variant.halfRows != 0 {
		return s.nameHalves(in, found)
	}
	return found
}

func (n *node) identify(in *Inst) bool {
	head, tail := in.words.head(), in.words.tail()
	failed := uint8(255) // the size of an entry that matched in vain. Only a shorter one can mean something else.
	for _, e := range n.candidates(in.words[0]) {
		if (head^e.bits)&e.mask == 0 && (tail^e.tail)&e.tailMask == 0 && e.size < failed {
			if in.entry = e; in.measure() {
				return true
			}
			failed = e.size
		}
	}
	return false
}

func (s *Set) beginsLongInstruction(first uint32) bool {
	return slices.ContainsFunc(s.decoder.candidates(first), func(e *entry) bool {
		return e.size > 4 && (first^uint32(e.bits))&uint32(e.mask) == 0
	})
}

func (p *part) needsCheck() bool {
	switch p.kind {
	case asVector:
		return p.count > 1 || p.is(lowOnly)
	case asScalar, asSource, asSdwaSource, asSdwaMask, asConstantK, asImageData, asImageAddress, asSelection, asUnusedBits, asDpp8FI:
		return true
	default:
		return false
	}
}

// measure sets the size, and reports whether all parts have values that mean something.
func (in *Inst) measure() bool {
	e := in.entry
	if e.op == VDual {
		return in.measureDual()
	}
	in.size = e.size
	for _, p := range e.checked {
		if p.table != nil {
			if r, _ := p.table.lookUp(&in.words, p.pos); r.File != 0 && r.Index+r.Count <= numVGPRs {
				continue
			}
		}
		switch p.kind {
		case asSelection:
			if in.number(p) > selectDword {
				return false
			}
		case asUnusedBits:
			if in.number(p) > preserveUnused {
				return false
			}
		case asDpp8FI:
			if in.number(p)&^1 != 0 {
				return false
			}
		default:
			if !in.measureOperand(p) {
				return false
			}
		}
	}
	return true
}

func (l *layout) hasRoomForLiteral() bool {
	switch l.encoding {
	case SOP1, SOP2, SOPC, VOP1, VOP2, VOPC, VOPD:
		return true
	case VOP3, VOP3P:
		return l.set.longLiterals && l.class&Matrix == 0
	default:
		return false
	}
}

func (in *Inst) measureOperand(p *part) bool {
	r, code := in.register(p)
	switch {
	case p.kind == asVector && p.is(lowOnly):
		return r.Index < 128
	case r.File != 0:
		return r.File == Scalar || r.File == Special || r.Index+r.Count <= numVGPRs
	case code == literalCode:
		in.size = in.entry.size + 4
		return in.entry.hasRoomForLiteral() && (p.is(takesLiteral) || p.kind == asConstantK || in.entry.class&VALU != 0)
	default:
		return code == unused || isInline(code)
	}
}
