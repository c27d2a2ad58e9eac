package isa

import "strconv"

// String returns the instruction as llvm-objdump prints it.
func (in Inst) String() string {
	if in.entry == nil {
		return "(no instruction)"
	}
	return string(in.AppendText(make([]byte, 0, 96)))
}

// AppendText appends what String returns.
func (in Inst) AppendText(b []byte) []byte {
	if in.entry.op == VDual {
		x, y := in.Halves()
		return y.AppendText(append(x.AppendText(b), " :: "...))
	}
	b = append(b, in.entry.spelling...)
	for i := range in.entry.all {
		switch p := &in.entry.all[i]; {
		case p.is(hidden):
		case p.kind < asWords:
			b = in.appendOperand(b, p)
		case p.kind == asWords:
			b = append(b, p.label...)
		case p.kind == asBracket:
			if in.imageAddresses() > 1 {
				b = append(b, p.label...)
			}
		case p.kind == asFlag:
			if in.number(p) != 0 {
				b = append(b, p.label...)
			}
		case p.kind == asList:
			b = in.appendList(b, p)
		default:
			if v := in.number(p); v != int64(p.neutral) || p.is(always) {
				b = in.appendField(append(b, p.label...), p, v)
			}
		}
	}
	return b
}

func (in *Inst) appendOperand(b []byte, p *part) []byte {
	w := &in.words
	if p.table != nil && !p.is(halved) && !w.has(p.neg) && !w.has(p.abs) && !w.has(p.sext) { // a plain register, as most operands are
		_, code := p.table.lookUp(w, p.pos)
		if name, at := &p.table.names[code%512], len(b); name.size() != 0 && cap(b)-at >= len(name) {
			switch p.label {
			case ", ":
				*(*shortText)(b[at : at+len(name)]) = *name
				return b[:at+name.size()]
			case " ":
				*(*[len(name) - 1]byte)(b[at : at+len(name)]) = [len(name) - 1]byte(name[1:])
				return b[:at+name.size()-1]
			}
		}
	}
	r, code := in.register(p)
	if p.kind == asImageAddress && code == unused {
		return b
	}
	b = append(b, p.label...)
	neg, abs, sext := w.has(p.neg), w.has(p.abs), w.has(p.sext)
	if !neg && !abs && !sext {
		return in.appendValue(b, p, r, code)
	}
	before, after := "-", ""
	switch {
	case sext:
		before, after = "sext(", ")"
	case abs && neg:
		before, after = "-|", "|"
	case abs:
		before, after = "|", "|"
	case r.File == 0 && (code != literalCode || !couldBeInline(in.literal(), p.constantType(p.spelt))): // -1 and neg(1) are different values
		before, after = "neg(", ")"
	}
	return append(in.appendValue(append(b, before...), p, r, code), after...)
}

func (in *Inst) appendValue(b []byte, p *part, r Reg, code uint32) []byte {
	switch {
	case r.File == Vector && p.is(halved):
		if in.words.has(p.high) {
			return append(r.appendText(b), ".h"...)
		}
		return append(r.appendText(b), ".l"...)
	case r.File != 0 || code == unused:
		return r.appendText(b)
	case p.kind == asConstantK:
		return appendHex(b, int64(in.literal()))
	case code == literalCode:
		return appendLiteral(b, in.literal(), p.constantType(p.spelt))
	default:
		return appendInline(b, code, p.constantType(p.spelt))
	}
}

func appendInline(b []byte, code uint32, t Type) []byte {
	switch {
	case code < firstFloatCode:
		return appendDecimal(b, inlineInteger(code))
	case t == B16:
		return appendHex(b, int64(inlineFloats[code-firstFloatCode].f16))
	case code == lastFloatCode && t.is64():
		return append(b, "0.15915494309189532"...)
	default:
		return append(b, inlineFloats[code-firstFloatCode].text...)
	}
}

// couldBeInline reports whether the assembler would make a literal inline, if not told otherwise by lit().
func couldBeInline(literal uint32, t Type) bool {
	switch t {
	case F64:
		return false
	case B16:
		t = B32
	case F16, BF16:
		literal &= 0xffff
	}
	_, inline := inlineCode(uint64(literal), t)
	return inline
}

func appendLiteral(b []byte, literal uint32, t Type) []byte {
	switch {
	case couldBeInline(literal, t):
		return append(appendHex(append(b, "lit("...), int64(literal)), ')')
	case t == B16 || t == F16:
		literal &= 0xffff
	case t == F64:
		if code, ok := inlineCode(uint64(literal)<<32, t); ok {
			return appendInline(b, code, t)
		}
	}
	return appendHex(b, int64(literal))
}

func appendConstant(b []byte, value uint32) []byte {
	if code, ok := inlineCode(uint64(value), B32); ok {
		return appendInline(b, code, B32)
	}
	return appendHex(b, int64(value))
}

func appendHex(b []byte, v int64) []byte {
	if v < 0 {
		b, v = append(b, '-'), -v
	}
	return strconv.AppendUint(append(b, "0x"...), uint64(v), 16)
}

func (in *Inst) appendList(b []byte, p *part) []byte {
	start, isNeutral := len(b), true
	b = append(append(b, p.label...), '[')
	for _, at := range p.bits[:p.count] {
		digit := byte('0')
		if at == alwaysSet || in.words.has(at) {
			digit = '1'
		}
		b, isNeutral = append(b, digit, ','), isNeutral && digit == '0'+byte(p.neutral&1)
	}
	if b[len(b)-1] = ']'; isNeutral {
		return b[:start]
	}
	return b
}

var fieldWords = [...][]string{
	asOutputModifier:    {"", "mul:2", "mul:4", "div:2"},
	asSelection:         {"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"},
	asUnusedBits:        {"UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"},
	asScope:             {"SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"},
	asChannel:           {"x", "y", "z", "w"},
	asInterpolationSlot: {"p10", "p20", "p0"},
	asDimension: {
		"SQ_RSRC_IMG_1D", "SQ_RSRC_IMG_2D", "SQ_RSRC_IMG_3D", "SQ_RSRC_IMG_CUBE",
		"SQ_RSRC_IMG_1D_ARRAY", "SQ_RSRC_IMG_2D_ARRAY", "SQ_RSRC_IMG_2D_MSAA", "SQ_RSRC_IMG_2D_MSAA_ARRAY",
	},
}

func (in *Inst) appendField(b []byte, p *part, v int64) []byte {
	switch s := in.entry.set; p.kind {
	case asDecimal, asDpp8FI:
		return appendDecimal(b, v)
	case asUnsigned16:
		return appendDecimal(b, v&0xffff)
	case asHex:
		if p.field == Simm16 {
			v &= 0xffff
		}
		return appendHex(b, v)
	case asConstant:
		return appendConstant(b, uint32(v))
	case asTruthTable:
		if v <= 10 {
			return appendDecimal(b, v)
		}
		return appendHex(b, v)
	case asDpp8:
		return appendSelectors(b, "[", v, 8, 3, ']')
	case asTemporalHint:
		return in.appendTemporalHint(b, v)
	case asOutputModifier, asSelection, asUnusedBits, asScope, asChannel, asDimension:
		return append(b, fieldWords[p.kind][v]...)
	case asInterpolationSlot:
		return appendSymbol(b, fieldWords[p.kind], v, "invalid_param_")
	default:
		return s.appendSymbolic(b, p.kind, v)
	}
}

// appendSymbol appends the name of v or, if it has none, a prefix and the number.
func appendSymbol(b []byte, names []string, v int64, prefix string) []byte {
	if int(v) < len(names) && names[v] != "" {
		return append(b, names[v]...)
	}
	return appendDecimal(append(b, prefix...), v)
}

// appendSelectors appends count small numbers of the given width, lowest first.
func appendSelectors(b []byte, opening string, v int64, count, width int, closing byte) []byte {
	b = append(b, opening...)
	for i := range count {
		b = append(b, '0'+byte(v>>(i*width)&(1<<width-1)), ',')
	}
	b[len(b)-1] = closing
	return b
}

var (
	loadHints   = []string{1: "TH_LOAD_NT", "TH_LOAD_HT", "TH_LOAD_LU", "TH_LOAD_NT_RT", "TH_LOAD_RT_NT", "TH_LOAD_NT_HT", "0x7"}
	storeHints  = []string{1: "TH_STORE_NT", "TH_STORE_HT", "TH_STORE_WB", "TH_STORE_NT_RT", "TH_STORE_RT_NT", "TH_STORE_NT_HT", "TH_STORE_NT_WB"}
	atomicHints = []string{
		1: "TH_ATOMIC_RETURN", "TH_ATOMIC_NT", "TH_ATOMIC_NT_RETURN",
		"TH_ATOMIC_CASCADE_RT", "TH_ATOMIC_CASCADE_RT", "TH_ATOMIC_CASCADE_NT", "TH_ATOMIC_CASCADE_NT",
	}
)

func (in *Inst) appendTemporalHint(b []byte, hint int64) []byte {
	const bypass, cascade, deviceScope, systemScope = 3, 4, 2, 3
	switch scope := in.field(Scope); {
	case in.Is(Atomic) && hint >= cascade && scope < deviceScope:
		return appendHex(append(b, "TH_ATOMIC_"...), hint)
	case in.Is(Atomic):
		return append(b, atomicHints[hint]...)
	case in.Is(Store) && hint == bypass && scope == systemScope:
		return append(b, "TH_STORE_BYPASS"...)
	case in.Is(Store):
		return append(b, storeHints[hint]...)
	case hint == bypass && scope == systemScope:
		return append(b, "TH_LOAD_BYPASS"...)
	default:
		return append(b, loadHints[hint]...)
	}
}
