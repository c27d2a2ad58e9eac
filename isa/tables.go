package isa

// This file declares what the generated tables are made of.

// variant is one processor at one wave size.
type variant struct {
	processor   string
	lanes       int
	rows        uint64 // its bit in row.in
	halfRows    uint64 // likewise, for the rows that name halves of registers where the others cannot; see halves.go
	unpackedD16 bool   // each 16-bit channel of an image has a register of its own
	symbols     symbols
}

// symbols holds indices into symbolNames.
type symbols struct{ hardwareRegisters, messages, formats, exportTargets int }

// row is one way to encode an operation.
type row struct {
	spelling string
	op       Op
	bits     uint64 // the first two dwords, with zeros in every part
	form     uint16
	in       uint64 // which variants have it
}

// form is what rows that differ only in their opcode have in common.
type form struct {
	encoding      Encoding
	size          uint8 // bytes, without a literal
	half          uint8 // 1 or 2 if this is half of a VOPD instruction
	mask          uint64
	ignored       uint64
	tail          uint64 // bits and mask for the third and fourth dword
	tailMask      uint64
	class         Class
	reads, writes uses
	image         *image
	parts         []uint16 // in the order of the text
}

// uses is a set of registers that no operand names.
type uses uint8

const (
	usesExec uses = 1 << iota // as wide as the wave, and so is VCC
	usesVCC
	usesExecLo
	usesExec64
	usesSCC
	usesM0
	usesMode
	usesFlatScratch
)

// part is an operand or a field: where its bits are, and how they are read and printed.
type part struct {
	label      string // the text before it
	kind       partKind
	role       Role
	field      Field
	typ, spelt Type // spelt is the type by which LLVM prints a constant
	file       File // of a vector register when the acc bit is clear
	count      uint8
	pos, width uint8 // of the number, within one dword
	shift      uint8 // low bits of a register's number that are left out
	other      bit   // switches between vector and scalar, or from VCC to any register
	acc, high  bit
	neg, abs   bit
	sext       bit
	bits       [8]bit // instead of pos and width: the count bits of a scattered number, or of a list
	flags      partFlags
	neutral    uint32 // the value that Build gives a field; with no bits, the only one

	table *registerTable // not generated: a Set fills it in where it can
}

// bit is a position in an instruction plus one, or 0 for a bit that is not there.
type bit uint8

// alwaysSet stands in a list for an element that is 1 and has no bit.
const alwaysSet bit = 255

type partKind uint8

const (
	asVector       partKind = iota // the number of a vector register
	asScalar                       // a scalar code: a register or, with 8 bits, a constant
	asSource                       // a vector register if the other bit is set, else a scalar code
	asSdwaSource                   // the reverse
	asSdwaMask                     // a scalar code if the other bit is set, else VCC
	asSecondResult                 // of VOPD: even if the first is odd
	asExported                     // a vector register if its enable bit is set
	asImageData
	asImageAddress
	asFixedVCC
	asConstantK // the literal, which is always there

	asWords   // only the label
	asBracket // the label, if there are several addresses
	asFlag
	asDecimal
	asUnsigned16
	asHex
	asConstant
	asTruthTable
	asList
	asOutputModifier
	asSelection
	asUnusedBits
	asDppControl
	asDpp8
	asDpp8FI
	asTemporalHint
	asScope
	asBufferFormat
	asDimension
	asSwizzle
	asHardwareRegister
	asMessage
	asIndexMode
	asWaitCounts
	asDependencyCounts
	asDelay
	asMicrocodeVersion
	asInterpolationSlot
	asChannel
	asExportTarget
)

type partFlags uint16

const (
	reads partFlags = 1 << iota
	writes
	hidden  // not in the text
	always  // in the text even when neutral
	signed  // a field, or the literal of a 64-bit integer
	resized // the width follows the format in CBSZ or BLGP
	halved  // true16: a vector register is printed with .l or .h
	takesVector
	takesAccumulator
	takesScalar
	takesM0
	takesExec
	takesInline
	takesLiteral
	evenOnly // a vector register must be even
	lowOnly  // or below 128
)

func (p *part) is(flags partFlags) bool { return p.flags&flags != 0 }

// words holds an instruction, the longest being an image instruction with 13 addresses.
type words [5]uint32

func (w *words) head() uint64 { return uint64(w[0]) | uint64(w[1])<<32 }
func (w *words) tail() uint64 { return uint64(w[2]) | uint64(w[3])<<32 }

func (w *words) get(pos, width uint8) uint32 {
	return uint32(uint64(w[pos/32]>>(pos%32)) & (1<<(width%64) - 1))
}

func (w *words) or(pos, width uint8, value uint32) {
	w[pos/32] |= uint32(uint64(value)&(1<<(width%64)-1)) << (pos % 32)
}

func (w *words) has(b bit) bool { return b != 0 && w[(b-1)/32]>>((b-1)%32)&1 != 0 }

func (w *words) setIf(b bit, on bool) {
	if on && b != 0 {
		w[(b-1)/32] |= 1 << ((b - 1) % 32)
	}
}
