package irkernels

import "errors"

// Numbers from LLVM's bitcode format.
const (
	endBlock, enterBlock, defineAbbreviation, plainRecord, firstAbbreviation = 0, 1, 2, 3, 4

	moduleBlock, stringsBlock = 8, 23
	functionRecord            = 8
	kernelConvention          = 91
)

var errDamagedBitcode = errors.New("the bitcode is damaged or cut short")

// Bitcode returns the names of the kernels that a module defines.
func Bitcode(module []byte) ([]string, error) {
	const magicBits, topWidth = 32, 2
	b := &bitstream{data: module, at: magicBits}
	var places [][2]uint64 // in the string table
	for b.remaining() >= 64 && b.fixed(topWidth) == enterBlock {
		id, width, end := b.enter()
		var names []byte
		if id == moduleBlock || id == stringsBlock {
			b.records(width, func(fields []uint64, blob []byte) {
				// The code, the name's offset and size, the type, the convention, and 1 for a declaration.
				if names = blob; id == moduleBlock && len(fields) >= 6 && fields[0] == functionRecord && fields[4] == kernelConvention && fields[5] == 0 {
					places = append(places, [2]uint64{fields[1], fields[2]})
				}
			})
		}
		if id == stringsBlock && !b.failed {
			return cut(string(names), places)
		}
		b.seek(end)
	}
	return nil, errDamagedBitcode
}

func cut(table string, places [][2]uint64) ([]string, error) {
	names := make([]string, len(places))
	for i, p := range places {
		if size := uint64(len(table)); p[0] > size || p[1] > size-p[0] {
			return nil, errDamagedBitcode
		}
		names[i] = table[p[0]:][:p[1]]
	}
	return names, nil
}

// bitstream reads LLVM's bitstream container. After a failure it stays at its end and reads zeros.
type bitstream struct {
	data   []byte
	at     uint64 // in bits
	failed bool
}

// operand is one field of an abbreviation. Its value is a literal, or a width.
type operand struct{ kind, value uint64 }

const (
	literalOperand = iota
	fixedOperand
	variableOperand
	arrayOperand
	charOperand
	blobOperand
)

// maxOperands is far above the longest abbreviation that LLVM writes.
const maxOperands = 64

func (b *bitstream) remaining() uint64 {
	return 8*uint64(len(b.data)) - min(b.at, 8*uint64(len(b.data)))
}

func (b *bitstream) require(ok bool) bool {
	if !ok {
		b.at, b.failed = 8*uint64(len(b.data)), true
	}
	return !b.failed
}

func (b *bitstream) seek(at uint64) {
	if b.require(at >= b.at && at-b.at <= b.remaining()) {
		b.at = at
	}
}

func (b *bitstream) align() { b.seek((b.at + 31) &^ 31) }

func (b *bitstream) fixed(width uint64) (value uint64) {
	if !b.require(width <= min(64, b.remaining())) {
		return 0
	}
	for i := range width {
		value |= uint64(b.data[b.at/8]>>(b.at%8)&1) << i
		b.at++
	}
	return value
}

func (b *bitstream) variable(width uint64) (value uint64) {
	for shift := uint64(0); width > 0; shift += width - 1 {
		value |= b.fixed(width-1) << shift
		if b.fixed(1) == 0 {
			break
		}
	}
	return value
}

// enter reads a block's header, and returns its id, the width of its abbreviation ids and its end.
func (b *bitstream) enter() (id, width, end uint64) {
	id, width = b.variable(8), b.variable(4)
	b.align()
	words := b.fixed(32)
	return id, width, b.at + 32*words
}

// records passes the first fields of each record in a block to found, and skips inner blocks.
func (b *bitstream) records(width uint64, found func(fields []uint64, blob []byte)) {
	var abbreviations [][]operand
	fields := make([]uint64, 0, 8)
	for !b.failed {
		var blob []byte
		switch id := b.fixed(width); id {
		case endBlock:
			return
		case enterBlock:
			_, _, end := b.enter()
			b.seek(end)
		case defineAbbreviation:
			abbreviations = append(abbreviations, b.abbreviation())
		case plainRecord:
			found(b.record(fields, []operand{{variableOperand, 6}, {arrayOperand, 0}, {variableOperand, 6}}))
		default:
			if b.require(id-firstAbbreviation < uint64(len(abbreviations))) {
				fields, blob = b.record(fields, abbreviations[id-firstAbbreviation])
				found(fields, blob)
			}
		}
	}
}

func (b *bitstream) abbreviation() []operand {
	count := b.variable(5)
	if !b.require(count <= maxOperands) {
		return nil
	}
	operands := make([]operand, count)
	for i := range operands {
		if b.fixed(1) == 1 {
			operands[i].value = b.variable(8)
		} else if operands[i].kind = b.fixed(3); operands[i].kind == fixedOperand || operands[i].kind == variableOperand {
			operands[i].value = b.variable(5)
		}
	}
	return operands
}

// record keeps as many fields as buffer has room for.
func (b *bitstream) record(buffer []uint64, operands []operand) (fields []uint64, blob []byte) {
	fields = buffer[:0]
	keep := func(o operand) {
		if value := b.scalar(o); len(fields) < cap(fields) {
			fields = append(fields, value)
		}
	}
	for i, o := range operands {
		switch o.kind {
		case arrayOperand:
			count, start := b.variable(6), b.at
			for ; count > 0 && b.require(i+1 < len(operands)); count-- {
				// Elements of no width would let a few bits stand for endless work.
				if keep(operands[i+1]); b.at == start {
					break
				}
			}
			return fields, nil
		case blobOperand:
			size := b.variable(6)
			if b.align(); b.require(size <= b.remaining()/8) {
				blob = b.data[b.at/8:][:size]
				b.at += 8 * size
				b.align()
			}
		default:
			keep(o)
		}
	}
	return fields, blob
}

func (b *bitstream) scalar(o operand) uint64 {
	switch o.kind {
	case fixedOperand:
		return b.fixed(o.value)
	case variableOperand:
		return b.variable(o.value)
	case charOperand:
		return b.fixed(6)
	}
	return o.value
}
