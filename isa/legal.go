package isa

// illegal says which of the hardware's rules an instruction breaks that its bits could express, if any.
func (c *encoder) illegal() problem {
	e := c.entry
	switch offset := c.fieldPart(Offset); {
	case e.class&VALU != 0 && c.scalarInputs() > c.scalarLimit():
		return problem{reason: "it reads too many scalar registers and literals"}
	case offset != nil && !c.allowsOffset(offset):
		return problem{field: Offset, reason: "is out of range"}
	case e.byField[DPPCtrl] != 0 && !c.allowsDPPControl():
		return problem{field: DPPCtrl, reason: "is not one that this instruction has"}
	case e.encoding == SDWA && e.byRole[Src2] != 0 && e.byField[DstSel] != 0 &&
		c.Operand(Src2).Reg.File == Vector && c.field(DstSel) != selectDword:
		return problem{field: DstSel, reason: "must be the dword in a multiply-accumulate"}
	default:
		return problem{}
	}
}

func (c *encoder) allowsOffset(p *part) bool {
	switch offset := c.number(p); {
	case c.entry.encoding == FLAT && !c.entry.set.flatOffsets:
		return offset == 0
	case c.entry.encoding == FLAT && !p.is(signed): // the bit that is the sign in global instructions
		return offset>>(p.width-1) == 0
	case c.entry.encoding == SMEM && c.Operand(SBase).Reg.Count == 4: // a buffer
		return offset >= 0
	default:
		return true
	}
}

func (c *encoder) allowsDPPControl() bool {
	const rowShare = 0x15
	control := c.field(DPPCtrl)
	if c.Operand(VDst).Reg.Count == 2 || c.Operand(Src0).Reg.Count == 2 {
		return control>>4 == rowShare
	}
	var text [32]byte
	_, known := c.entry.set.appendDPPControl(text[:0], control)
	return known
}

// allowsSpecial reports whether a source can be the special register.
func (c *encoder) allowsSpecial(p *part, r Reg) bool {
	switch s := c.entry.set; {
	case p.width < 8 || !p.is(takesInline):
		return false
	case r.Index == LDSDirect.Index:
		return s.ldsDirect && p.role == Src0 && c.entry.class&VALU != 0 && c.entry.encoding != SDWA
	case r.Index == VCCZ.Index || r.Index == ExecZ.Index:
		return s.zeroFlags
	case r.Index == PopsExitingWaveID.Index:
		return s.apertures && s.zeroFlags
	default:
		return r.Index == SCCSource.Index || s.apertures
	}
}

func (c *encoder) scalarLimit() int {
	switch c.entry.op {
	case VLshlrevB64, VLshrrevB64, VAshrrevI64:
		return 1
	default:
		return c.entry.set.scalarInputs
	}
}

// scalarInputs counts the different values that a vector instruction takes over the constant bus.
func (c *encoder) scalarInputs() int {
	var seen [8]Reg
	var all [maxAccesses]Access
	n := 0
	add := func(r Reg) {
		for _, other := range seen[:n] {
			if other == r {
				return
			}
		}
		seen[n], n = r, n+1
	}
	for _, a := range c.appendOperands(c.appendUses(all[:0], c.entry.reads&(usesVCC|usesM0), 0), false) {
		isLaneSelect := c.entry.op == VWritelaneB32 && a.Role == Src1 && a.Reg == M0
		if a.Read && (a.Reg.File == Scalar || a.Reg.File == Special && a.Reg != LDSDirect) && !isLaneSelect {
			add(a.Reg)
		}
	}
	if c.hasLiteral {
		n++
	}
	return n
}
