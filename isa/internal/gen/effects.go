package main

import (
	"regexp"
	"slices"

	"github.com/wavegraft/wavegraft/target"
)

var firstType = regexp.MustCompile(`_(?:b?f|[biu])(\d+)(?:_|$)`)

// hasHalfResult reports whether a vector operation gives 16 bits. Only true16 opcodes say so in LLVM.
func (c *opcode) hasHalfResult() bool {
	m := firstType.FindStringSubmatch(c.op)
	return c.has(flagVALU) && (c.op == "v_sat_pk_u8_i16" || m != nil && m[1] == "16" && !c.is(`_pk|_pack_|sad_|mfma|mma|_p1l|_p10_`))
}

// keepsOtherHalf reports whether a 16-bit result leaves the rest of its register alone. gfx8 zeroes
// it, and so does gfx9 but for the multiply-adds and those that came with op_sel.
func (c *opcode) keepsOtherHalf() bool {
	switch family := c.processor.Family; {
	case family == target.GFX8:
		return false
	case family < target.GFX101:
		return c.has(flagOpSel) || c.is(`^v_(mad|mac|fma|div_fixup)`)
	default:
		return true
	}
}

// keepsResult reports whether the destination keeps some of its value whatever the fields say.
func (s *study) keepsResult(p part) bool {
	return p.typ == "B16" && s.keepsOtherHalf() ||
		s.is(`^s_(cmov|bitset|subvector)|_movrel|_d16|load_block|pkaccum|fmac_|_mac_|dot\dc_|^v_cvt_.*(sr|pk)_(fp8|bf8|fp4)|_pk_[iu]8_i32`) ||
		s.plain.modifier("TFE").text != "" ||
		slices.ContainsFunc(s.operands, func(o operand) bool { return s.roles[o.name] == "kept" })
}

func (s *study) describeEffects(f *form) {
	f.reads, f.writes = s.implicit(s.uses), s.implicit(s.defs)
	returns := false
	for i := range f.parts {
		switch p := &f.parts[i]; {
		case p.role == "VDst", p.role == "SDst" && p.typ != "LaneMask":
			p.flag("writes", true)
			p.flag("reads", s.keepsResult(*p))
			returns = true
		case p.role == "SDst":
			f.writes = without(f.writes, "usesVCC")
		case p.kind == "fixedVCC":
			f.reads = without(f.reads, "usesVCC")
		}
	}
	s.correctImplicit(f)
	f.class = s.classes(returns)
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(n string) bool { return n == name })
}

func with(names []string, name string) []string { return append(without(names, name), name) }

var implicitNames = map[string]string{
	"EXEC": "usesExec", "VCC": "usesVCC", "SCC": "usesSCC", "M0": "usesM0", "MODE": "usesMode", "FLAT_SCR": "usesFlatScratch",
}

func (c *opcode) implicit(registers []string) []string {
	var names []string
	for _, register := range registers {
		name := implicitNames[register]
		switch {
		case name == "":
			failf("%s uses %s", c.name, register)
		case name == "usesExec" && c.has(flagSALU) && c.is(`exec_b32$`):
			name = "usesExecLo"
		case name == "usesExec" && c.has(flagSALU) && c.is(`exec_b64$`):
			name = "usesExec64"
		}
		names = with(names, name)
	}
	return names
}

// correctImplicit mends what LLVM's pseudo opcodes, which serve all generations, say too much or too little.
func (c *opcode) correctImplicit(f *form) {
	switch {
	case c.is(`^ds_.*(addtid|append|consume|gws|ordered|gs_reg)|^s_set_gpr_idx_(on|idx|mode)|_movrel|swaprel`):
		f.reads = with(f.reads, "usesM0")
	case c.has(flagDS) && c.processor.Family == target.GFX8 && !c.is(`permute|swizzle|nop`):
		f.reads = with(f.reads, "usesM0") // the limit of the address
	case c.has(flagDS):
		f.reads = without(f.reads, "usesM0")
	case c.has(flagGlobal) || c.processor.ArchitectedScratch:
		f.reads = without(f.reads, "usesFlatScratch")
	case c.is(`^s_scratch_`):
		f.reads = with(f.reads, "usesFlatScratch")
	}
	if c.is(`^s_subvector|_fork$|_join$`) && !c.is(`barrier`) {
		f.reads, f.writes = with(f.reads, "usesExec64"), with(f.writes, "usesExec64")
	}
	if slices.Contains(f.writes, "usesMode") {
		f.reads = with(f.reads, "usesMode") // nothing replaces all of it
	}
	if c.is(`^v_cmpx`) {
		f.writes = with(f.writes, "usesExec")
	}
}

func (s *study) classes(returns bool) []string {
	memory := s.has(flagSMEM | flagVectorMemory | flagDS | flagLDSDIR)
	atomic := memory && s.is(`atomic`) || s.has(flagDS) && !s.is(`_(read|load|write|store|swizzle|b?permute|nop|gws)`)
	load := memory && s.is(`_(load|read)|^image_(sample|gather)|intersect`)
	var classes []string
	for _, c := range []struct {
		name string
		is   bool
	}{
		{"SALU", s.has(flagSOP1 | flagSOP2 | flagSOPC | flagSOPK | flagSOPP)},
		{"VALU", s.is(`^v_`)},
		{"ScalarMemory", s.has(flagSMEM)},
		{"VectorMemory", s.has(flagVectorMemory)},
		{"LDS", s.has(flagDS | flagLDSDIR)},
		{"Flat", s.encoding() == "FLAT"},
		{"Load", atomic || load},
		{"Store", atomic || memory && s.is(`_(store|write)`)},
		{"Atomic", atomic},
		{"Returning", atomic && returns},
		{"ToLDS", load && s.has(flagVectorMemory) && !returns},
		{"Branch", s.is(`^s_(c?branch|setpc|rfe|subvector)`)},
		{"Conditional", s.is(`^s_(cbranch|subvector)`)},
		{"Call", s.is(`^s_(call|swappc)`)},
		{"Indirect", s.is(`^s_(setpc|swappc|rfe|cbranch_g_fork|cbranch_join)`)},
		{"EndProgram", s.is(`^s_endpgm`)},
		{"Matrix", s.is(`^v_s?(mfmac?|wmmac?)_`) && !s.is(`ld_scale`)},
		{"Dot", s.has(flagDot) || s.is(`^v_dot`)},
		{"Transcendental", s.has(flagTrans)},
		{"Compare", s.is(`^v_cmp`)},
		{"Packed", s.is(`^v_pk_`)},
		{"Indexed", s.is(`_movrel|swaprel`)},
		{"Image", s.has(flagImage)},
		{"Export", s.has(flagEXP)},
		{"GWS", s.has(flagGWS)},
	} {
		if c.is {
			classes = append(classes, c.name)
		}
	}
	return classes
}
