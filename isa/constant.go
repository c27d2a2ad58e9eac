package isa

// inlineFloats lists the constants from firstFloatCode on.
var inlineFloats = [...]struct {
	text      string
	f16, bf16 uint16
	f32       uint32
	f64       uint64
}{
	{"0.5", 0x3800, 0x3f00, 0x3f000000, 0x3fe0000000000000},
	{"-0.5", 0xb800, 0xbf00, 0xbf000000, 0xbfe0000000000000},
	{"1.0", 0x3c00, 0x3f80, 0x3f800000, 0x3ff0000000000000},
	{"-1.0", 0xbc00, 0xbf80, 0xbf800000, 0xbff0000000000000},
	{"2.0", 0x4000, 0x4000, 0x40000000, 0x4000000000000000},
	{"-2.0", 0xc000, 0xc000, 0xc0000000, 0xc000000000000000},
	{"4.0", 0x4400, 0x4080, 0x40800000, 0x4010000000000000},
	{"-4.0", 0xc400, 0xc080, 0xc0800000, 0xc010000000000000},
	{"0.15915494", 0x3118, 0x3e22, 0x3e22f983, 0x3fc45f306dc9c882}, // 1/(2π)
}

func isInline(code uint32) bool {
	return code >= zeroCode && code <= mostNegativeCode || code >= firstFloatCode && code <= lastFloatCode
}

func (t Type) is64() bool { return t == B64 || t == F64 }
func (t Type) is16() bool { return t == B16 || t == F16 || t == BF16 }

// constantType resolves a lane mask to the integer of its width.
func (p *part) constantType(t Type) Type {
	if t == LaneMask {
		return [...]Type{1: B32, 2: B64}[p.count]
	}
	return t
}

func inlineInteger(code uint32) int64 {
	if code <= mostPositiveCode {
		return int64(code) - zeroCode
	}
	return mostPositiveCode - int64(code)
}

// inlineValue returns the bits of an inline constant. Integer operands of 16 bits get the bits of
// an f32, not of an f16.
func inlineValue(code uint32, t Type) uint64 {
	if code < firstFloatCode {
		if t.is64() {
			return uint64(inlineInteger(code))
		}
		return uint64(uint32(inlineInteger(code)))
	}
	switch f := &inlineFloats[code-firstFloatCode]; t {
	case B64, F64:
		return f.f64
	case F16, PackedF16:
		return uint64(f.f16)
	case BF16, PackedBF16:
		return uint64(f.bf16)
	default:
		return uint64(f.f32)
	}
}

// inlineCode returns the code of the inline constant that gives an operand of type t these bits.
func inlineCode(value uint64, t Type) (uint32, bool) {
	n := int64(value)
	switch {
	case t.is16() && value <= 0xffff:
		n = int64(int16(value))
	case !t.is64() && value <= 0xffffffff:
		n = int64(int32(value))
	}
	if n >= 0 && n <= mostPositiveCode-zeroCode {
		return uint32(zeroCode + n), true
	}
	if n < 0 && n >= mostPositiveCode-mostNegativeCode {
		return uint32(mostPositiveCode - n), true
	}
	if !t.is64() && n == int64(int32(n)) && (!t.is16() || value > 0xffff) {
		value = uint64(uint32(n))
	}
	for code := uint32(firstFloatCode); code <= lastFloatCode; code++ {
		if inlineValue(code, t) == value {
			return code, true
		}
	}
	return 0, false
}

// literalValue widens the literal: it is the high half of a double, and the low half of an integer.
func (p *part) literalValue(literal uint32) uint64 {
	switch {
	case p.typ == F64:
		return uint64(literal) << 32
	case p.is(signed):
		return uint64(int32(literal))
	default:
		return uint64(literal)
	}
}

// literalFor returns the literal that gives the operand these bits.
func (p *part) literalFor(value uint64) (uint32, bool) {
	switch t := p.constantType(p.typ); {
	case t == F64:
		return uint32(value >> 32), uint32(value) == 0
	case t == B64:
		return uint32(value), p.literalValue(uint32(value)) == value
	case t.is16() && int64(value) == int64(int16(value)):
		return uint32(uint16(value)), true
	default:
		return uint32(value), value <= 0xffffffff || int64(value) == int64(int32(value))
	}
}
