package isa

import "slices"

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
	case e.encoding == SDWA && (e.op == VMacF32 || e.op == VMacF16) && c.field(DstSel) != selectDword:
		return problem{field: DstSel, reason: "must be the dword in a multiply-accumulate"}
	case e.encoding == SOPK && e.set.nullWaits && c.waitsByRegister():
		return problem{role: Src0, reason: "must be null"}
	case e.encoding == SCRATCH && c.Operand(SAddr).Reg == ExecHi:
		return problem{role: SAddr, reason: "cannot be that register"}
	case e.class&Dot != 0 && e.encoding == VOP3P && e.set.plainDots && c.selectsHalves():
		return problem{field: OpSel, reason: "must be neutral in a dot product, and so must op_sel_hi"}
	case e.class&Matrix != 0 && e.set.registerSums && c.Operand(Src2).Kind == Inline:
		return problem{role: Src2, reason: "cannot be a constant"}
	case e.class&Matrix != 0 && e.byField[CBSZ] != 0 && c.overlapsPartly():
		return problem{role: Src2, reason: "must be the destination or lie apart from it"}
	default:
		return problem{}
	}
}

func (c *encoder) selectsHalves() bool {
	return c.field(OpSel) != 0 || c.HasField(OpSelHi) && c.field(OpSelHi) != 7
}

func (c *encoder) waitsByRegister() bool {
	_, waits := c.Waits()
	return waits && c.Operand(Src0).Reg != Null
}

func (c *encoder) overlapsPartly() bool {
	result, sum := c.Operand(VDst).Reg, c.Operand(Src2).Reg
	return result.Count > 4 && result != sum && result.Overlaps(sum)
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
		return control>>4 == rowShare && c.entry.set.rowShare != ""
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
func (in *Inst) scalarInputs() int {
	var seen [8]Reg
	found := in.appendScalarInputs(seen[:0])
	if x, y := in.Halves(); x.entry != nil {
		found = y.appendScalarInputs(x.appendScalarInputs(found))
	}
	if in.size > in.entry.size {
		return len(found) + 1 // the literal
	}
	return len(found)
}

func (in *Inst) appendScalarInputs(found []Reg) []Reg {
	add := func(r Reg) {
		if (r.File == Scalar && r != Null || r.File == Special && r != LDSDirect) && !slices.Contains(found, r) {
			found = append(found, r)
		}
	}
	for _, p := range in.entry.operands {
		r, _ := in.register(p)
		if isLaneSelect := in.entry.op == VWritelaneB32 && p.role == Src1 && r == M0; p.is(reads) && p.role != SDst && !isLaneSelect {
			add(r)
		}
	}
	if in.entry.reads&usesVCC != 0 {
		add(in.entry.set.VCC())
	}
	if in.entry.reads&usesM0 != 0 {
		add(M0)
	}
	return found
}
