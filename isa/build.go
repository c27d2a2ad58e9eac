package isa

import (
	"fmt"
	"math/bits"
)

// Arg is an argument of [Set.Build] or [Inst.With]: [Role.Is], [Field.Is] or an [Encoding].
type Arg interface{ isArg() }

type operandArg struct {
	role    Role
	operand Operand
}

type fieldArg struct {
	field Field
	value int64
}

func (operandArg) isArg() {}
func (fieldArg) isArg()   {}
func (Encoding) isArg()   {}

// Is gives the operand in this role. An operand of Kind None takes it away.
func (r Role) Is(o Operand) Arg { return operandArg{r, o} }

// Is gives the field a value.
func (f Field) Is(value int64) Arg { return fieldArg{f, value} }

// request is what an instruction is to be made of.
type request struct {
	encoding Encoding
	roles    uint32 // which operands are given
	fields   uint64 // and which fields
	operands [NumRoles]Operand
	values   [NumFields]int64
}

func (r *request) add(args []Arg) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case operandArg:
			r.setOperand(arg.role, arg.operand)
		case fieldArg:
			r.setField(arg.field, arg.value)
		case Encoding:
			r.encoding = arg
		}
	}
}

func (r *request) setOperand(role Role, o Operand) {
	if r.operands[role], r.roles = o, r.roles&^(1<<role); o.Kind != None {
		r.roles |= 1 << role
	}
}

func (r *request) setField(f Field, value int64) { r.values[f], r.fields = value, r.fields|1<<f }

// copy asks for all that an instruction has. Further roles of one register follow from the first.
func (r *request) copy(in *Inst) {
	var halves int64
	for i := range in.entry.all {
		switch p := &in.entry.all[i]; {
		case p.field != 0:
			r.setField(p.field, in.number(p))
		case p.role != Implicit && (!p.is(hidden) || p.kind == asFixedVCC):
			r.setOperand(p.role, in.operand(p))
			if r.operands[p.role].High && p.high != bit(p.pos+8) {
				halves |= 1 << (p.high - 1 - firstOpSel)
			}
		}
	}
	r.values[OpSel] &^= halves // they belong to the operands, which may change
}

// Build encodes an operation in the shortest encoding that holds the arguments, or the one named
// among them. Fields that are not given are neutral, and a VCC that an encoding implies need not be
// given. It refuses what the hardware does not allow in one instruction: a register of the wrong
// file, width or alignment, a value out of range, two literals, or too many scalar inputs.
//
// A buffer instruction with a VAddr needs OffEn or IdxEn. An atomic returns if it has a VDst.
func (s *Set) Build(op Op, args ...Arg) (Inst, error) {
	if !s.Has(op) {
		return Inst{}, fmt.Errorf("%s has no %v", s.processor, op)
	}
	var r encoder
	r.add(args)
	return r.choose(s.byOp[op])
}

// With returns the instruction with some operands or fields changed, in the same encoding unless
// another is named. Its size changes if it gains or loses a literal. For VOPD see [Set.Pair].
func (in Inst) With(args ...Arg) (Inst, error) {
	var r encoder
	r.encoding = in.entry.encoding
	r.copy(&in)
	r.add(args)
	if r.encoding == in.entry.encoding {
		if r.fields&(1<<Ignored) == 0 {
			r.values[Ignored] = in.ignoredBits()
		}
		if changed, problem := r.encode(in.entry, 0); problem.reason == "" {
			return changed, nil
		}
	}
	r.values[Ignored] = 0
	for i := range in.entry.all { // a field that is merely neutral must not rule out another encoding
		if p := &in.entry.all[i]; p.field != 0 && p.width != 0 && r.values[p.field] == int64(p.neutral) {
			r.values[p.field], r.fields = 0, r.fields&^(1<<p.field)
		}
	}
	return r.choose(in.entry.set.byOp[in.entry.op])
}

// problem says why an entry cannot hold a request.
type problem struct {
	role   Role
	field  Field
	reason string
	late   bool // the entry had a place for everything
}

func (p problem) String() string {
	switch {
	case p.role != Implicit:
		return p.role.String() + " " + p.reason
	case p.field != 0:
		return p.field.String() + " " + p.reason
	default:
		return p.reason
	}
}

// choose takes the first entry that fits, or a later one of the same size that has every field given.
func (c *encoder) choose(entries []*entry) (Inst, error) {
	var best Inst
	worst := problem{reason: "there is no such encoding"}
	for _, e := range entries {
		if best.entry != nil && e.size > best.entry.size {
			break
		}
		if !c.allows(e.encoding) {
			continue
		}
		in, problem := c.encode(e, 0)
		switch {
		case problem.reason == "" && c.fields&^e.fields == 0:
			return in, nil
		case problem.reason == "" && best.entry == nil:
			best = in
		case problem.reason != "" && (!worst.late || problem.late && e.encoding != SDWA):
			worst = problem
		}
	}
	if best.entry == nil {
		return Inst{}, fmt.Errorf("cannot encode %v for %s: %v", entries[0].op, entries[0].set.processor, worst)
	}
	return best, nil
}

// allows keeps DPP, which changes what an instruction does, from being chosen unasked.
func (r *request) allows(e Encoding) bool {
	switch {
	case r.encoding != 0:
		return e == r.encoding
	case e == DPP || e == VOP3DPP:
		return r.fields&(1<<DPPCtrl|1<<RowMask|1<<BankMask) != 0
	case e == DPP8 || e == VOP3DPP8:
		return r.fields&(1<<DPP8Sel) != 0
	default:
		return true
	}
}

// misfit finds something asked for that the entry has no place for.
func (r *request) misfit(e *entry) problem {
	if e == nil || e.op == VDual {
		return problem{reason: "there is no such encoding"}
	}
	if extra := r.roles &^ e.roles; extra != 0 {
		return problem{role: Role(bits.TrailingZeros32(extra)), reason: "is not one of its operands"}
	}
	for extra := r.fields &^ e.fields; extra != 0; extra &= extra - 1 {
		if f := Field(bits.TrailingZeros64(extra)); r.values[f] != 0 && f != Ignored {
			return problem{field: f, reason: "is not one of its fields"}
		}
	}
	if uint64(r.values[Ignored])&^e.ignored != 0 {
		return problem{field: Ignored, reason: "has bits that mean something"}
	}
	return problem{}
}
