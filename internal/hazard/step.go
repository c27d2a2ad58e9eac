package hazard

import "github.com/wavegraft/wavegraft/isa"

// step is an instruction as the rules see it.
type step struct {
	*isa.Inst
	kind     kind
	added    *step        // the latest instruction that was inserted in front of this one
	accesses []isa.Access // filled when first asked for
	stamp    uint32       // of the last walk that came here by a branch,
	distance uint8        // and how far it had come
	states   uint8        // the wait states that it supplies
}

func (s *step) start(r *Rules, inst *isa.Inst) {
	s.Inst, s.kind, s.states = inst, r.classify(inst), 1
	if inst.Op() == isa.SNop {
		s.states += uint8(inst.Field(isa.Simm16) & 15)
	}
}

func (s *step) is(k kind) bool { return s.kind&k != 0 }

// uses returns the registers that s reads and writes.
func (a *analysis) uses(s *step) []isa.Access {
	if s.accesses == nil {
		const most = 32
		if cap(a.accesses)-len(a.accesses) < most {
			a.accesses = make([]isa.Access, 0, max(16*most, 2*cap(a.accesses)))
		}
		end := len(a.accesses)
		s.accesses = s.Accesses(a.accesses[end:end])
		if s.is(misread) {
			a.seeAsLLVM(s)
		}
		a.accesses = a.accesses[:end+min(len(s.accesses), most)]
	}
	return s.accesses
}

func (a *analysis) seeAsLLVM(s *step) {
	for i := range s.accesses {
		switch access := &s.accesses[i]; {
		case s.is(salu) && access.Role == isa.SDst:
			access.Read, access.Write = s.is(indexedResult), !s.is(indexedResult)
		case s.is(vmem|valu) && (access.Role == isa.VDst || access.Role == isa.VData):
			access.Read = false
		}
	}
	if s.Encoding() == isa.SDWA && !a.hardware { // v_cmp_class, whatever its destination
		s.accesses = append(s.accesses, isa.Access{Reg: isa.VCC, Write: true})
	}
}

func (a *analysis) writes(s *step, reg isa.Reg) bool {
	for _, access := range a.uses(s) {
		if access.Write && access.Reg.Overlaps(reg) {
			return true
		}
	}
	return false
}

func (a *analysis) reads(s *step, reg isa.Reg) bool {
	for _, access := range a.uses(s) {
		if access.Read && access.Reg.Overlaps(reg) && !access.Unstated() {
			return true
		}
	}
	return false
}

// A selector picks the accesses of the later instruction that a rule is about.
type selector func(*step, isa.Access) bool

func isVector(reg isa.Reg) bool { return reg.File == isa.Vector || reg.File == isa.Accumulator }

// source picks the operands that are read. A destination is among them only where its old value
// is an input, and not just kept in part.
func source(s *step, access isa.Access) bool {
	if access.Role != isa.VDst {
		return access.Read && access.Role != isa.Implicit
	}
	if s.is(dpp | mfma) {
		return s.is(dpp)
	}
	return access.Read && s.Encoding() != isa.SDWA && (s.is(memory) || s.Encoding() == isa.VOP3P || !is16Bit(s.Operand(isa.VDst).Type))
}

func is16Bit(t isa.Type) bool { return t == isa.B16 || t == isa.F16 || t == isa.BF16 }

func vectorSource(s *step, access isa.Access) bool { return isVector(access.Reg) && source(s, access) }
func vgprSource(s *step, access isa.Access) bool {
	return access.Reg.File == isa.Vector && source(s, access)
}
func vectorResult(_ *step, access isa.Access) bool  { return isVector(access.Reg) && access.Write }
func vectorOperand(_ *step, access isa.Access) bool { return isVector(access.Reg) }
func scalarInput(_ *step, access isa.Access) bool {
	return access.Read && access.Reg.File == isa.Scalar
}
