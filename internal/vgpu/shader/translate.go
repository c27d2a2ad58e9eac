package shader

import (
	"math"

	"github.com/wavegraft/wavegraft/isa"
)

// translator turns one instruction into a step.
type translator struct {
	*program
	isa.Inst
	next uint64 // the address behind the instruction

	preludes  []step // to run before it
	endsBlock bool   // the wave may stop or jump here
	refused   bool
	emit      emitter   // its native form, if it may have one
	plain     *vectorOp // if that is all it is
	window    int       // that which the native form looks at
}

// special holds the instructions that need more than a definition in package alu, or a name that
// says how they access memory. Each file adds its own. A nil step does nothing.
var special = map[isa.Op]func(t *translator) step{}

func translateAs(f func(t *translator) step, ops ...isa.Op) {
	for _, op := range ops {
		special[op] = f
	}
}

// always is the translation of an instruction that has no operands.
func always(s step) func(*translator) step { return func(*translator) step { return s } }

func (t *translator) translate() step {
	if failure := t.checkRegisters(); failure != nil {
		return failure
	}
	if _, ok := t.Waits(); ok {
		return nil // results arrive at once; node checks that they are waited for
	}
	switch f := special[t.Op()]; {
	case f != nil:
		return f(t)
	case t.Is(isa.Image | isa.Export):
		return t.refuseGraphics()
	case t.Is(isa.ScalarMemory):
		return t.scalarMemory()
	case t.Is(isa.VectorMemory):
		return t.vectorMemory()
	case t.Is(isa.LDS):
		return t.localMemory()
	case t.Is(isa.SALU):
		return t.scalarArithmetic()
	}
	return t.vectorArithmetic()
}

func (t *translator) name() string { return t.Op().String() }

func (t *translator) has(role isa.Role) bool { return t.Operand(role).Kind != isa.None }

func (t *translator) flag(field isa.Field) bool { return t.Field(field) != 0 }

// refuse returns a step that reports the instruction, or this use of it, as unsupported.
func (t *translator) refuse(what string) step {
	t.refused = true
	return failing(UnsupportedInstruction, "the virtual GPU does not implement %s", what)
}

func (t *translator) refuseGraphics() step {
	return t.refuse("graphics and image instructions such as " + t.Mnemonic())
}

// polls reports whether the instruction can see what others write, as that of a spinning wave must.
func (t *translator) polls() bool {
	return t.Is(isa.Load) && !t.Is(isa.LDS) && (t.Is(isa.Returning) || t.flag(isa.GLC) || t.flag(isa.SC1) || t.flag(isa.Scope))
}

func (t *translator) checkRegisters() step {
	var buffer [24]isa.Access
	for _, a := range t.Accesses(buffer[:0]) {
		granted, kind := math.MaxInt, ""
		switch {
		case a.Reg.Count == 32 && t.Is(isa.VectorMemory): // M0 says which of a block are used
		case a.Reg.File == isa.Vector:
			granted, kind = t.VGPRs, "VGPRs"
		case a.Reg.File == isa.Accumulator:
			granted, kind = t.AGPRs, "AGPRs"
		case a.Reg.File == isa.Scalar && a.Reg.Index < sVCC:
			granted, kind = t.SGPRs, "SGPRs"
		}
		if int(a.Reg.Index+a.Reg.Count) > granted {
			return failing(RegisterPastGrant, "%v is used, and the descriptor grants %d %s", a.Reg, granted, kind)
		}
	}
	return nil
}

// vectorIndex returns the place in wave.v of a VGPR or AGPR operand.
func (t *translator) vectorIndex(role isa.Role) int {
	reg := t.Operand(role).Reg
	if reg.File == isa.Accumulator {
		return t.VGPRs + int(reg.Index)
	}
	return int(reg.Index)
}

func isVector(o isa.Operand) bool {
	return o.Kind == isa.Register && (o.Reg.File == isa.Vector || o.Reg.File == isa.Accumulator)
}

// scalarSource is a scalar register or a constant, read without a branch. Its zero value reads 0.
type scalarSource struct {
	mask, constant uint64
	index          uint8
}

func (s *scalarSource) read(w *wave) uint64 { return w.scalar64(s.index)&s.mask | s.constant }

func (t *translator) scalarSource(role isa.Role) scalarSource {
	o := t.Operand(role)
	switch {
	case o.Kind != isa.Register:
		return scalarSource{constant: o.Value}
	case o.Reg.File != isa.Special:
		return scalarRegister(o.Reg)
	case o.Reg.Index >= isa.SharedBase.Index && o.Reg.Index <= isa.PrivateLimit.Index:
		return scalarRegister(isa.S(sApertures+2*int(o.Reg.Index-isa.SharedBase.Index), int(o.Reg.Count)))
	case o.Reg.Index == isa.SCCSource.Index:
		return scalarRegister(isa.SCC)
	case o.Reg.Index == isa.VCCZ.Index, o.Reg.Index == isa.ExecZ.Index:
		mask, at := uint8(sVCC), sComputed+len(t.preludes)
		if o.Reg.Index == isa.ExecZ.Index {
			mask = sExec
		}
		t.preludes = append(t.preludes, func(w *wave) { w.s[at] = bit(w.scalar64(mask)&w.all == 0) })
		return scalarRegister(isa.S(at, 1))
	}
	t.preludes = append(t.preludes, t.refuse(o.Reg.String()))
	return scalarSource{}
}

func scalarRegister(reg isa.Reg) scalarSource {
	return scalarSource{index: uint8(reg.Index), mask: 1<<(32*min(reg.Count, 2)) - 1}
}

// scalarResult is where the halves of a result go, also written without a branch.
type scalarResult struct{ low, high uint8 }

var discard = scalarResult{sDiscard, sDiscard}

func (r scalarResult) write(w *wave, x uint64) { w.s[r.high], w.s[r.low] = uint32(x>>32), uint32(x) }

func resultIn(reg isa.Reg) scalarResult {
	switch {
	case reg.File != isa.Scalar || reg.Index == sNull:
		return discard
	case reg.Count == 1:
		return scalarResult{uint8(reg.Index), sDiscard}
	}
	return scalarResult{uint8(reg.Index), uint8(reg.Index + 1)}
}

func (t *translator) scalarResult() scalarResult { return resultIn(t.Operand(isa.SDst).Reg) }

// laneMask returns the register at a scalar index, as wide as the wave.
func (t *translator) laneMask(index int) isa.Reg { return isa.S(index, t.lanes/32) }
