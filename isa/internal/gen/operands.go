package main

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// operandNames finds the numbers of LLVM's operand names, which no header gives, from an example of
// each. The names are our roles, or else in lower case.
func (o *oracle) operandNames() map[int]string {
	names := map[int]string{}
	for opcode, operands := range map[string]string{
		"V_ADD_CO_CI_U32_e64_gfx10":          "VDst SDst Src0 Src1 Src2",
		"V_ADD_CO_CI_U32_dpp_gfx10":          "- old",
		"BUFFER_ATOMIC_ADD_BOTHEN_RTN_gfx10": "VData VData VAddr SRsrc SOffset",
		"GLOBAL_ATOMIC_ADD_SADDR_RTN_gfx10":  "- - - SAddr",
		"DS_CMPST_B32_gfx10":                 "VAddr Data0 Data1",
		"DS_READ_I8_D16_HI_gfx10":            "- - - - kept",
		"S_ATC_PROBE_BUFFER_SGPR_gfx10":      "SData SBase",
		"IMAGE_GATHER4H_V2_V3_nsa_gfx10":     "- - - - - SSamp",
		"IMAGE_GATHER4H_V4_V1_gfx12":         "- - SRsrc SSamp",
		"V_SMFMAC_F32_16X16X32_BF16_gfx940":  "- - - Src3",

		"V_MFMA_SCALE_F32_16X16X128_F8F6F4_f8_f8_gfx940_acd": "- - - - - - Scale0 Scale1",
	} {
		for i, name := range strings.Fields(operands) {
			if name != "-" {
				names[o.describe(number(o.ask("named %s", opcode)[0])).operands[i].name] = name
			}
		}
	}
	return names
}

// LLVM's OperandType, from SIDefines.h.
const (
	firstSource     = 13
	lastTakeLiteral = 26
	noInline        = 24
	barrierNumber   = 37
	constant32      = 38
	constant16      = 39
)

var operandTypes = map[int]string{
	13: "B32", 14: "B64", 15: "B16", 16: "F32", 17: "F64", 18: "BF16", 19: "F16", 20: "PackedBF16", 21: "PackedF16",
	22: "PackedF16", 23: "PackedB16", 24: "PackedF16", 25: "PackedB32", 26: "PackedF32",
	27: "B16", 28: "B32", 29: "B64", 30: "BF16", 31: "F16", 32: "F32", 33: "F64", 34: "PackedB16", 35: "PackedBF16",
	36: "PackedF16", 37: "B32", 38: "F32", 39: "F16", 41: "B32", 42: "F32", 43: "F64",
}

type operandOfOp struct{ op, role string }

// sourceTypes notes the type of each source from the plain encodings, for those that take only a
// register there and so have no type in LLVM.
func sourceTypes(opcodes []*opcode, roles map[int]string) map[operandOfOp]string {
	types := map[operandOfOp]string{}
	for _, c := range opcodes {
		for _, o := range c.operands {
			if t := operandTypes[o.kind]; t != "" && !c.has(flagSDWA|flagDPP) {
				types[operandOfOp{c.op, roles[o.name]}] = t
			}
		}
	}
	return types
}

func (s *study) operandParts() []part {
	if s.has(flagSOPP) {
		return s.programOperand()
	}
	if s.has(flagEXP) {
		return exportParts(s.plain)
	}
	var parts, hidden []part
	for i, t := range s.plain.operands {
		look := func(l line) string {
			if i >= len(l.operands) {
				return ""
			}
			return l.operands[i].text
		}
		found := s.operandPart(i, t.text, look)
		found[0].label = t.before + found[0].label
		for _, p := range found {
			if slices.Contains(p.flags, "hidden") {
				hidden = append(hidden, p)
			} else {
				parts = append(parts, p)
			}
		}
	}
	return append(parts, hidden...)
}

func (s *study) operandPart(i int, text string, look func(line) string) []part {
	switch {
	case i == 1 && s.has(flagImage):
		return s.addressParts(text)
	case text == "off":
		return []part{{kind: "words", label: "off"}}
	case text == "vcc" || text == "vcc_lo":
		if i < 2 {
			return []part{{kind: "fixedVCC", role: "SDst", typ: "LaneMask", flags: []string{"writes"}}}
		}
		return []part{{kind: "fixedVCC", role: "Src2", typ: "LaneMask", flags: []string{"reads"}}}
	case parseRegister(text).file != 0:
		return s.registerParts(parseRegister(text), look)
	case s.hasOperand(barrierNumber):
		return []part{{kind: "scalar", role: "Src0", typ: "B32", spelt: "B32", count: 1, width: 8, flags: []string{"reads", "takesInline", "takesM0"}}}
	case s.is(`(mad|fma)[am]k_`):
		t := map[bool]string{true: "F16", false: "F32"}[s.hasOperand(constant16)]
		return []part{{kind: "constantK", role: []string{2: "Src1", 3: "Src2"}[i], typ: t}}
	case strings.HasPrefix(text, "attr"):
		return s.attributeParts(look)
	default:
		return []part{s.numberPart(text, s.changing(look), func(at int) string { return look(s.flips[at].line) })}
	}
}

func (c *opcode) hasOperand(kind int) bool {
	return slices.ContainsFunc(c.operands, func(o operand) bool { return o.kind == kind })
}

func exportParts(l line) []part {
	parts := []part{{kind: "exportTarget", field: "ExportTarget", pos: 4, width: 6, label: l.operands[0].before, flags: []string{"always"}}}
	for i, role := range []string{"Src0", "Src1", "Src2", "Src3"} {
		parts = append(parts, part{
			kind: "exported", role: role, typ: "B32", file: "Vector", count: 1, pos: 32 + 8*i, width: 8,
			flags: []string{"reads", "takesVector"}, label: l.operands[i+1].before,
		})
	}
	return append(parts, part{kind: "decimal", field: "Enable", width: 4, flags: []string{"hidden"}})
}

// registerParts returns the part for a register in the text, and hidden ones for its further roles.
func (s *study) registerParts(plain register, look func(line) string) []part {
	p, llvmIndex := s.locate(plain, look)
	o := s.operands[llvmIndex]
	var roles []string
	for i, other := range s.operands {
		if i != llvmIndex && other.tiedTo != llvmIndex || s.roles[other.name] == "old" {
			continue
		}
		p.flag("writes", other.isDef)
		p.flag("reads", !other.isDef)
		if role := s.role(i, plain); role != "" && !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	if roles[0] == "VDst" && s.is(`fmac_|_mac_|dot\dc_`) && len(roles) == 1 {
		roles = append(roles, "Src2") // LLVM forgets some
	}
	p.role = roles[0]
	s.fillType(&p, o, plain)
	s.fillCoding(&p, plain, look)
	fillAccepted(&p, o, s.opcode)
	parts := []part{p}
	for _, role := range roles[1:] {
		alias := p
		alias.role, alias.flags = role, slices.DeleteFunc(slices.Clone(p.flags), func(f string) bool { return f == "writes" })
		alias.flag("reads", true)
		alias.flag("hidden", true)
		if t := s.types[operandOfOp{s.op, "Src0"}]; role == "Src2" && s.is(`mac_`) && t != "" && !s.is(`mfmac`) {
			alias.typ = t
		}
		parts = append(parts, alias)
	}
	return parts
}

// locate finds an operand's field, and its place among LLVM's operands, from the bit that adds 16.
func (s *study) locate(plain register, look func(line) string) (part, int) {
	for _, at := range s.changing(look) {
		if r := parseRegister(look(s.flips[at].line)); r.file != plain.file || r.index != 16 {
			continue
		}
		for i, v := range s.flips[at].values {
			if v != s.reading.values[i] {
				return part{pos: at - 4, width: 8, count: plain.count}, i
			}
		}
	}
	failf("%s: cannot place an operand of %q", s.name, s.reading.text)
	return part{}, 0
}

func (s *study) role(i int, r register) string {
	o := s.operands[i]
	role := s.roles[o.name]
	result := map[bool]string{true: "SDst", false: "VDst"}[r.file == 's']
	switch {
	case role == "kept":
		return ""
	case i == 0 && (o.isDef || s.is(`_movrel`)), role == "VDst":
		return result
	case role == "SDst" && !o.isDef:
		return "Src0"
	case role == "Src1" && s.is(`(mad|fma)mk_`):
		return "Src2"
	case role == "" && !o.isDef && o.tiedTo < 0:
		return "Src0" // SOP1 and VINTRP name nothing
	default:
		return role
	}
}

func widthType(dwords int) string { return []string{1: "B32", 2: "B64", 3: "Wide"}[min(dwords, 3)] }

func (s *study) fillType(p *part, o operand, r register) {
	p.spelt = operandTypes[o.kind]
	p.typ = p.spelt
	if t := s.types[operandOfOp{s.op, s.roles[o.name]}]; t != "" && !o.isDef {
		p.typ = t
	}
	switch {
	case s.has(flagVALU) && r.file == 's' && (s.roles[o.name] == "SDst" || p.role == "Src2" && s.is(`cndmask|addc|subb`)):
		p.typ, p.count = "LaneMask", 0
		if p.spelt != "" {
			p.spelt = "LaneMask"
		}
	case s.is(`wmma_`) && p.role == "Src2": // LLVM's types for these only choose a register class
		p.typ = map[string]string{"f32": "F32", "i32": "B32", "f16": "F16", "bf16": "BF16"}[strings.Split(s.op, "_")[2]]
	case p.typ != "":
	case r.half == 'l' || p.role == "VDst" && s.hasHalfResult():
		p.typ = "B16"
	default:
		p.typ = widthType(r.count)
	}
	p.flag("signed", p.typ == "B64" && p.spelt != "" && s.is(`_i64`))
	p.flag("halved", r.half == 'l')
	p.flag("resized", s.is(`f8f6f4$`) && (p.role == "Src0" || p.role == "Src1"))
}

// fillCoding finds the bits that choose the register file and the modifiers.
func (s *study) fillCoding(p *part, plain register, look func(line) string) {
	if p.kind, p.file = "vector", map[byte]string{'v': "Vector", 'a': "Accumulator"}[plain.file]; plain.file == 's' {
		p.kind, p.width = "scalar", 7
		if p.role == "SBase" {
			p.shift = 1
		} else if (p.role == "SRsrc" || p.role == "SSamp") && s.processor.Family < target.GFX12 {
			p.shift = 2
		}
		p.pos, p.width = p.pos+p.shift, p.width-p.shift
	}
	// LLVM cannot say what a scalar register would be at these widths.
	if strings.HasPrefix(p.role, "Src") && (plain.count == 6 || plain.count == 32) && s.bit(p.pos+8) {
		p.kind, p.other = "source", p.pos+9
	}
	for _, at := range s.changing(look) {
		if at+1 != p.other {
			s.explain(p, plain, at, look(s.flips[at].line))
		}
	}
}

func (s *study) explain(p *part, plain register, at int, text string) {
	switch r := parseRegister(text); {
	case text == "0":
		p.width = 8
	case text == "vcc" || text == "vcc_lo":
		p.kind, p.other = "sdwaMask", at+1
	case strings.HasPrefix(text, "-"):
		p.neg = at + 1
	case strings.HasPrefix(text, "|"):
		p.abs = at + 1
	case strings.HasPrefix(text, "sext("):
		p.sext = at + 1
	case r.half == 'h':
		p.high = at + 1
	case r.file == plain.file:
	case r.file == 's' && s.has(flagSDWA):
		p.kind, p.other = "sdwaSource", at+1
	case r.file == 's':
		p.kind, p.other = "source", at+1
	case plain.file == 's' && r.file == 'v':
		p.kind, p.other, p.file = "source", at+1, "Vector"
	case r.file != 0 && s.bit(at):
		failf("%s: its plainest encoding has an acc bit set", s.name)
	case r.file != 0:
		p.acc = at + 1
	}
}

// fillAccepted says what may be encoded, which is less than what can be decoded.
func fillAccepted(p *part, o operand, c *opcode) {
	has := func(member string) bool { return slices.Contains(o.members, member) }
	// These take less than their register class says.
	scalars := p.kind != "vector" && (!c.has(flagDPP) || p.role != "Src1" || c.processor.Family >= target.GFX115)
	onlyConstants := c.op == "v_accvgpr_write_b32" && !c.processor.UnifiedVGPRs || c.is(`^v_movrels`)
	p.flag("takesVector", has("VGPR0"))
	p.flag("takesAccumulator", has("AGPR0") && (c.processor.UnifiedVGPRs || c.has(flagVALU)))
	p.flag("takesScalar", scalars && !onlyConstants && has("SGPR0"))
	p.flag("takesM0", scalars && !onlyConstants && has("M0"))
	p.flag("takesExec", scalars && !onlyConstants && has("EXEC"))
	p.flag("takesInline", scalars && p.width == 8 && p.spelt != "" && o.kind != noInline)
	p.flag("takesLiteral", scalars && p.width == 8 && o.kind >= firstSource && (o.kind <= lastTakeLiteral || c.is(`_mix`)) &&
		!c.has(flagSDWA|flagDPP) && (!strings.HasPrefix(c.encoding(), "VOP3") || c.processor.Family >= target.GFX101))
	p.flag("evenOnly", c.processor.EvenVGPRTuples && p.kind != "scalar" && (p.count > 1 || c.has(flagGWS)) && c.op != "ds_read_b96_tr_b6")
	p.flag("lowOnly", strings.HasSuffix(o.class, "_Lo128"))
}
