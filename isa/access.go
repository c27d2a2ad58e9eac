package isa

import "slices"

// maxAccesses is room enough for the accesses of any instruction.
const maxAccesses = 24

// Accesses appends to buf every register that the instruction reads or writes, those that no operand
// names included, with lane masks as wide as the wave. It does not allocate if buf has room for 24.
//
// A register appears once for each role that it has. Null and Special registers do not appear, but
// what one stands for does: VCC for src_vccz. Those of an [Indexed] instruction, and of any vector
// instruction after s_set_gpr_idx_on, are only the bases to which M0 is added.
func (in Inst) Accesses(buf []Access) []Access {
	e := in.entry
	if e.irregular {
		return in.irregularAccesses(buf)
	}
	start := len(buf)
	for i := range e.plain {
		p := &e.plain[i]
		switch r, _ := p.table.lookUp(&in.words, p.pos); {
		case r.File == Special || r.Index == Null.Index && r.File == Scalar:
			return in.irregularAccesses(buf[:start])
		case r.File != 0:
			buf = append(buf, p.access)
			buf[len(buf)-1].Reg = r // filled in place, which spares a stalled copy
		}
	}
	for i := range e.implicit { //nolint:staticcheck // for one or two, this beats a call of memmove
		buf = append(buf, e.implicit[i])
	}
	return buf
}

// plainOperand is what Accesses needs of a part, laid close together.
type plainOperand struct {
	table  *registerTable
	access Access // but for its register
	pos    uint8
}

func (l *layout) hasIrregularAccesses() bool {
	switch l.encoding {
	case VOPD, DS, SOPK, SDWA, DPP, VOP3DPP, MIMG:
		return true
	default:
		return slices.ContainsFunc(l.operands, func(p *part) bool { return p.table == nil })
	}
}

func (in *Inst) irregularAccesses(buf []Access) []Access {
	if in.entry.op == VDual {
		x, y := in.Halves()
		buf = y.appendOperands(x.appendOperands(buf))
		return in.entry.set.appendUses(buf, x.entry.reads|y.entry.reads, 0)
	}
	read, written := in.entry.reads, in.entry.writes
	if in.entry.encoding == DS && in.field(GDS) != 0 {
		read |= usesM0
	}
	if in.entry.encoding == SOPK && in.namesFlatScratch() {
		if read |= usesFlatScratch; in.entry.op != SGetregB32 {
			written |= usesFlatScratch
		}
	}
	if in.entry.image != nil {
		buf = in.appendUnstated(buf)
	}
	return in.entry.set.appendUses(in.appendOperands(buf), read, written)
}

func (in *Inst) namesFlatScratch() bool {
	const lowHalf = 20
	p := in.fieldPart(Simm16)
	return in.entry.set.setsFlatScratch && p != nil && p.kind == asHardwareRegister && in.number(p)&62 == lowHalf
}

func (in *Inst) appendOperands(buf []Access) []Access {
	for _, p := range in.entry.operands {
		r, _ := in.register(p)
		if r.File == Special {
			r = in.entry.set.behind(r)
		}
		if r.File != 0 && r != Null {
			buf = append(buf, Access{r, p.role, p.is(reads) || p.role == VDst && in.keepsResult(), p.is(writes)})
		}
	}
	return buf
}

// behind returns the register that decides a special one's value, if there is one.
func (s *Set) behind(special Reg) Reg {
	switch special.Index {
	case VCCZ.Index:
		return s.VCC()
	case ExecZ.Index:
		return s.Exec()
	case SCCSource.Index:
		return SCC
	case LDSDirect.Index:
		return M0
	default:
		return Reg{}
	}
}

// keepsResult reports whether the fields make active lanes keep some of the destination.
func (in *Inst) keepsResult() bool {
	switch in.entry.encoding {
	case SDWA:
		return in.field(DstUnused) == preserveUnused && in.field(DstSel) != selectDword
	case DPP, VOP3DPP: // without bound_ctrl, a lane whose source lane is missing or off is not written
		return in.field(RowMask) != 15 || in.field(BankMask) != 15 || in.field(BoundCtrl) == 0
	case MIMG:
		return in.field(TFE)|in.field(LWE)|in.field(D16) != 0
	default:
		return false
	}
}

func (s *Set) appendUses(buf []Access, read, written uses) []Access {
	registers := [...]*Reg{&s.laneMasks.exec, &s.laneMasks.vcc, &ExecLo, &Exec, &SCC, &M0, &Mode, &FlatScratch}
	for i, rest := 0, read|written; rest != 0; i, rest = i+1, rest>>1 {
		if rest&1 != 0 {
			buf = append(buf, Access{*registers[i], Implicit, read>>i&1 != 0, written>>i&1 != 0})
		}
	}
	return buf
}
