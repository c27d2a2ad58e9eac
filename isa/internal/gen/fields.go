package main

import (
	"math/bits"
	"slices"
	"strings"
)

// modifiers maps the word before the colon to the field that it shows and the kind of part that prints it.
var modifiers = map[string]struct{ field, kind string }{
	"glc": {"GLC", "flag"}, "slc": {"SLC", "flag"}, "dlc": {"DLC", "flag"}, "scc": {"SCCBit", "flag"},
	"sc0": {"GLC", "flag"}, "nt": {"SLC", "flag"}, "sc1": {"SCCBit", "flag"}, "nv": {"NV", "flag"},
	"gds": {"GDS", "flag"}, "lds": {"LDSBit", "flag"}, "offen": {"OffEn", "flag"}, "idxen": {"IdxEn", "flag"},
	"scale_offset": {"ScaleOffset", "flag"}, "tfe": {"TFE", "flag"}, "clamp": {"Clamp", "flag"}, "high": {"HighBit", "flag"},
	"unorm": {"Unorm", "flag"}, "da": {"DA", "flag"}, "r128": {"R128", "flag"}, "a16": {"A16", "flag"},
	"lwe": {"LWE", "flag"}, "d16": {"D16", "flag"},
	"compr": {"Compr", "flag"}, "done": {"Done", "flag"}, "vm": {"VM", "flag"}, "row_en": {"RowEn", "flag"},

	"offset": {"Offset", "number"}, "offset0": {"Offset0", "number"}, "offset1": {"Offset1", "number"},
	"row_mask": {"RowMask", "number"}, "bank_mask": {"BankMask", "number"}, "bound_ctrl": {"BoundCtrl", "number"},
	"fi": {"FI", "number"}, "cbsz": {"CBSZ", "number"}, "abid": {"ABID", "number"}, "blgp": {"BLGP", "number"},
	"index_key": {"IndexKey", "number"}, "byte_sel": {"ByteSel", "number"}, "bitop3": {"BitOp3", "number"},
	"dmask": {"DMask", "number"}, "wait_exp": {"WaitExp", "number"}, "wait_vdst": {"WaitVDst", "number"},
	"wait_va_vdst": {"WaitVDst", "number"}, "wait_vm_vsrc": {"WaitVSrc", "number"},

	"op_sel": {"OpSel", "list"}, "op_sel_hi": {"OpSelHi", "list"}, "neg_lo": {"NegLo", "list"}, "neg_hi": {"NegHi", "list"},
	"neg": {"BLGP", "list"},

	"mul": {"OMod", "outputModifier"}, "div": {"OMod", "outputModifier"},
	"dst_sel": {"DstSel", "selection"}, "src0_sel": {"Src0Sel", "selection"}, "src1_sel": {"Src1Sel", "selection"},
	"dst_unused": {"DstUnused", "unusedBits"}, "quad_perm": {"DPPCtrl", "dppControl"}, "row_shl": {"DPPCtrl", "dppControl"},
	"dpp8": {"DPP8Sel", "dpp8"}, "th": {"TH", "temporalHint"}, "scope": {"Scope", "scope"},
	"format": {"Format", "bufferFormat"}, "dim": {"Dim", "dimension"},
}

// neutral holds the values that leave an instruction's meaning alone, where that is not 0.
var neutral = map[string]int64{
	"RowMask": 15, "BankMask": 15, "DPPCtrl": 0xe4, "DPP8Sel": 0o76543210, "DstSel": 6, "Src0Sel": 6, "Src1Sel": 6, "Format": 1,
}

// modifierParts returns the parts after the operands. LLVM shows their order when all are set at once.
func (s *study) modifierParts() []part {
	if s.has(flagSOPP) {
		return nil
	}
	var reveal []int
	seen := map[string]bool{}
	for at, f := range append([]flip{{line: s.plain}}, s.flips...) {
		for _, t := range f.modifiers {
			if field := modifiers[t.key()].field; !seen[field] {
				if seen[field] = true; at > 0 && !slices.Contains(reveal, at-1) {
					reveal = append(reveal, at-1)
				}
			}
		}
	}
	all := s.llvm.decode(flipped(s.seed, reveal...))[0].text
	var parts []part
	for _, t := range parseLine(all).modifiers {
		parts = append(parts, s.modifierPart(t))
	}
	if len(parts) != len(seen) {
		failf("%s: %q does not show all of %v", s.name, all, seen)
	}
	if strings.HasSuffix(s.encoding(), "DPP8") {
		// The marker in the place of src0 is 0xe9, or 0xea with fi.
		parts = append(parts, part{kind: "dpp8FI", field: "FI", pos: 8*len(s.seed) - 64, width: 2, label: " fi:"})
	}
	return parts
}

func (s *study) modifierPart(t token) part {
	m := modifiers[t.key()]
	look := func(l line) string { return l.modifier(m.field).text }
	after := func(at int) string { return look(s.flips[at].line) }
	positions := s.changing(look)
	p := part{kind: m.kind, field: m.field, label: t.before + t.key() + ":", neutral: neutral[m.field]}
	switch {
	case m.kind == "flag":
		p.label = t.before + t.text
		if len(positions) == 0 {
			p.neutral = 1
		} else {
			p.pos, p.width = span(positions)
		}
	case m.kind == "list":
		fillList(&p, look(s.plain), positions, after)
	case s.op == "ds_swizzle_b32" && m.field == "Offset":
		p.kind, p.width = "swizzle", 16
	case m.kind == "number":
		fillNumber(&p, look(s.plain), positions, after)
	case m.kind == "dppControl":
		p.pos, p.width, p.label = 8*len(s.seed)-24, 9, t.before
		p.flag("always", true)
	case m.kind == "dpp8": // LLVM misreads some values as inline constants
		p.pos, p.width = 8*len(s.seed)-24, 24
		p.flag("always", true)
	case m.kind == "temporalHint": // it follows the scope, and its first bit may be part of the opcode
		scope, _ := span(s.changing(func(l line) string { return l.modifier("Scope").text }))
		p.pos, p.width = scope+2, slices.Max(positions)-scope-1
	default:
		p.pos, p.width = span(positions)
		p.flag("always", look(s.plain) != "" && m.field != "Format")
		if m.kind == "outputModifier" {
			p.label = t.before
		}
	}
	return p
}

func span(positions []int) (pos, width int) {
	if positions[len(positions)-1]-positions[0] >= len(positions) {
		failf("bits %v are not adjacent", positions)
	}
	return positions[0], len(positions)
}

// fillList finds the bit behind each element. A list that shows when all are 0 is neutral when all are 1.
func fillList(p *part, plain string, positions []int, after func(int) string) {
	if plain != "" {
		p.neutral = 7
	}
	for _, at := range positions {
		shown := elements(after(at))
		if after(at) == "" { // its only bit made it neutral
			shown = slices.Repeat([]string{"1"}, len(elements(plain)))
		}
		if p.bits == nil {
			p.bits = make([]int, len(shown))
		}
		for i, element := range shown {
			if plain != "" && elements(plain)[i] == "1" {
				p.bits[i] = one
			} else if element == "1" {
				p.bits[i] = at + 1
			}
		}
	}
	p.count = len(p.bits)
}

// fillNumber finds the weight of each bit, and the notation.
func fillNumber(p *part, plain string, positions []int, after func(int) string) {
	p.flag("always", plain != "")
	byWeight := make([]int, len(positions))
	hex, decimal := false, false
	for _, at := range positions {
		byWeight[bits.TrailingZeros64(uint64(value(after(at))^value(plain)))] = at + 1
		p.flag("signed", value(after(at)) < 0)
		if strings.Contains(after(at), "0x") {
			hex = true
		} else {
			decimal = true
		}
	}
	switch {
	case hex && decimal && p.field == "BitOp3":
		p.kind = "truthTable"
	case hex && decimal, p.field == "Imm" && !hex:
		p.kind = "constant"
	case hex:
		p.kind = "hex"
	default:
		p.kind = "decimal"
	}
	if slices.IsSorted(byWeight) && positions[len(positions)-1]-positions[0] < len(positions) {
		p.pos, p.width = span(positions)
	} else {
		p.bits, p.count = byWeight, len(byWeight)
	}
}

// symbolic maps how a number's text begins to the kind of part that prints it.
var symbolic = map[string]string{
	"hwreg(": "hardwareRegister", "sendmsg(": "message", "gpr_idx(": "indexMode", "vmcnt(": "waitCounts",
	"depctr_": "dependencyCounts", "UC_VERSION": "microcodeVersion", "p10": "interpolationSlot",
}

// numberPart is for a number that stands among the operands.
func (s *study) numberPart(plain string, positions []int, after func(int) string) part {
	p := part{field: "Imm"}
	for prefix, kind := range symbolic {
		if strings.HasPrefix(plain, prefix) {
			p.kind = kind
		}
	}
	if s.op == "s_delay_alu" {
		p.kind = "delay"
	}
	switch {
	case positions[0] >= 32 && s.has(flagSOPK):
		p.field, p.kind = "Imm32", "constant"
	case s.has(flagSOPK|flagSOPP) || p.kind == "message":
		p.field = "Simm16"
	case s.has(flagSMEM) && positions[0] >= 32:
		p.field = "Offset"
	}
	if p.kind == "" {
		fillNumber(&p, plain, positions, after)
	} else {
		p.pos, p.width = positions[0], slices.Max(positions)-positions[0]+1
		p.flag("always", true)
	}
	if p.field == "Simm16" && !s.has(flagSOP1) {
		p.width = 16
		p.flag("signed", s.is(`branch|^s_call|subvector|k_.*i32$`))
	}
	if p.kind == "decimal" && p.field == "Simm16" {
		p.kind = "unsigned16"
	}
	return p
}

// programOperand is for SOPP, where all that follows the mnemonic shows one number.
func (s *study) programOperand() []part {
	rest := func(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, s.spelling())) }
	var positions []int
	for at, f := range s.flips {
		if f.same && f.text != s.reading.text {
			positions = append(positions, at)
		}
	}
	if positions == nil {
		return nil
	}
	p := s.numberPart(rest(s.reading.text), positions, func(at int) string { return rest(s.flips[at].text) })
	p.label = " "
	return []part{p}
}

// attributeParts splits "attr0.x".
func (s *study) attributeParts(look func(line) string) []part {
	parts := []part{
		{kind: "decimal", field: "Attr", label: "attr", flags: []string{"always"}},
		{kind: "channel", field: "AttrChan", label: ".", flags: []string{"always"}},
	}
	for i := range parts {
		parts[i].pos, parts[i].width = span(s.changing(func(l line) string { return strings.Split(look(l), ".")[i] }))
	}
	return parts
}
