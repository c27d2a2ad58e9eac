package isa

import (
	"encoding/binary"
	"strings"
)

// Inst is one instruction. Two are equal if they have the same bytes and come from the same Set.
// The zero value is no instruction: it has only Op, Size, Is and String.
type Inst struct {
	entry *entry
	words words
	size  uint8
}

// Op returns the operation. That of a VOPD instruction is VDual: see [Inst.Halves].
func (in Inst) Op() Op {
	if in.entry == nil {
		return 0
	}
	return in.entry.op
}

// Set returns the set that the instruction belongs to.
func (in Inst) Set() *Set { return in.entry.set }

// Mnemonic returns this generation's name for the operation, without a suffix such as _e32.
func (in Inst) Mnemonic() string {
	name := in.entry.spelling
	for _, suffix := range [...]string{"_dpp", "_sdwa", "_e64", "_e32"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// Size returns the length in bytes, a literal included.
func (in Inst) Size() int { return int(in.size) }

// Encoding returns the layout of the bits.
func (in Inst) Encoding() Encoding { return in.entry.encoding }

// Is reports whether the instruction has any of the properties in c.
func (in Inst) Is(c Class) bool { return in.entry != nil && in.entry.class&c != 0 }

// Append appends the instruction's bytes.
func (in Inst) Append(code []byte) []byte {
	for _, word := range in.words[:in.size/4] {
		code = binary.LittleEndian.AppendUint32(code, word)
	}
	return code
}

// Operand returns the operand in a role; its Kind is None if there is none, or it is "off".
//
// Short encodings have the operands of the long one: the VCC that they imply is SDst or Src2, the
// accumulator of v_mac and v_fmac is Src2, and the constant of v_madak, v_fmamk and the like is the
// source whose place it takes in Src0*Src1 + Src2.
func (in Inst) Operand(role Role) Operand {
	if role >= NumRoles || in.entry.byRole[role] == 0 {
		return Operand{}
	}
	p := &in.entry.all[in.entry.byRole[role]-1]
	if p.table != nil && p.neg|p.abs|p.sext == 0 {
		if r, _ := p.table.lookUp(&in.words, p.pos); r.File != 0 {
			return Operand{Kind: Register, Type: p.typ, Reg: r}
		}
	}
	return in.operand(p)
}

// HasField reports whether this encoding of the operation has the field.
func (in Inst) HasField(f Field) bool {
	return in.fieldPart(f) != nil || f == Ignored && in.ignoredBits() != 0
}

// Field returns a field's value, sign-extended if it is signed, or 0 if there is no such field.
func (in Inst) Field(f Field) int64 {
	if p := in.fieldPart(f); p != nil {
		return in.number(p)
	}
	if f == Ignored {
		return in.ignoredBits()
	}
	return 0
}

func (in *Inst) ignoredBits() int64 {
	return int64((in.words.head() ^ in.entry.bits) & in.entry.ignored)
}

func (in *Inst) fieldPart(f Field) *part {
	if f >= NumFields || in.entry.byField[f] == 0 {
		return nil
	}
	return &in.entry.all[in.entry.byField[f]-1]
}

func (in *Inst) field(f Field) int64 {
	if p := in.fieldPart(f); p != nil {
		return in.number(p)
	}
	return 0
}

// Values of the SDWA fields.
const (
	selectDword    = 6
	preserveUnused = 2
)

// number returns the value of a field's part.
func (in *Inst) number(p *part) int64 {
	if p.width == 0 {
		return in.scattered(p)
	}
	v := int64(in.words.get(p.pos, p.width))
	if p.is(signed) {
		return v << (64 - p.width) >> (64 - p.width)
	}
	if p.kind == asDpp8FI {
		return v - 1
	}
	return v
}

func (in *Inst) scattered(p *part) int64 {
	if p.count == 0 {
		return int64(p.neutral)
	}
	var v int64
	for i, b := range p.bits[:p.count] {
		if b == alwaysSet || in.words.has(b) {
			v |= 1 << p.weight(i)
		}
	}
	return v
}

// firstOpSel is the position of op_sel in every encoding that has it.
const firstOpSel = 11

// weight returns which bit of the value the ith of a part's bits is.
func (p *part) weight(i int) int {
	if p.field == OpSel && p.bits[i] != 0 {
		return int(p.bits[i]-1) - firstOpSel // the destination's stays bit 3 with fewer sources
	}
	return i
}

// unused is the code of an operand that is "off".
const unused = 256

// register returns the register of an operand's part, or else its scalar code.
func (in *Inst) register(p *part) (Reg, uint32) {
	if p.table != nil {
		return p.table.lookUp(&in.words, p.pos)
	}
	return in.workOutRegister(p)
}

func (in *Inst) workOutRegister(p *part) (Reg, uint32) {
	w := &in.words
	number, count := w.get(p.pos, p.width), uint16(p.count)
	switch p.kind {
	case asScalar:
		return in.scalar(number<<p.shift, count)
	case asSource, asSdwaSource:
		if w.has(p.other) != (p.kind == asSource) {
			return in.scalar(number, count)
		}
	case asSdwaMask:
		if w.has(p.other) {
			return in.scalar(number, count)
		}
		return in.entry.set.VCC(), 0
	case asFixedVCC:
		return in.entry.set.VCC(), 0
	case asConstantK:
		return Reg{}, literalCode
	case asSecondResult:
		number = number<<1 | ^w.get(firstResultPos, 1)&1
	case asExported:
		if in.field(Enable)>>(p.role-Src0)&1 == 0 {
			return Reg{}, unused
		}
		if in.field(Compr) != 0 {
			number = w.get(32+8*uint8((p.role-Src0)/2), 8)
		}
	case asImageData, asImageAddress:
		if count = in.imageCount(p); count == 0 {
			return Reg{}, unused
		}
	}
	return in.vector(p, number, count), 0
}

func (in *Inst) vector(p *part, number uint32, count uint16) Reg {
	r := Reg{p.file, uint16(number), count}
	if p.high == bit(p.pos+8) { // the short true16 encodings take the half from the number
		r.Index &= 127
	}
	if in.words.has(p.acc) {
		r.File = Vector + Accumulator - p.file
	}
	if p.is(resized) {
		r.Count = matrixFormatWidths[in.field(CBSZ+Field(p.role-Src0)*(BLGP-CBSZ))]
	}
	return r
}

// matrixFormatWidths gives the dwords of a matrix of fp8, bf8, fp6, bf6 or fp4.
var matrixFormatWidths = [8]uint16{8, 8, 6, 6, 4, 8, 8, 8}

func (in *Inst) scalar(code uint32, count uint16) (Reg, uint32) {
	r := in.entry.set.scalars[uint8(code)]
	if count > 1 && r.File != 0 {
		r = widen(r, count)
	}
	return r, code
}

func (in *Inst) literal() uint32 { return in.words[in.entry.size/4] }

func (in *Inst) operand(p *part) Operand {
	w := &in.words
	r, code := in.register(p)
	o := Operand{Type: p.typ, Reg: r, Neg: w.has(p.neg), Abs: w.has(p.abs), Sext: w.has(p.sext)}
	switch {
	case r.File != 0:
		o.Kind, o.High = Register, r.File == Vector && w.has(p.high)
	case code == unused:
		return Operand{}
	case code == literalCode:
		o.Kind, o.Value = Literal, p.literalValue(in.literal())
	default:
		o.Kind, o.Value = Inline, inlineValue(code, p.constantType(p.typ))
	}
	return o
}
