package verify

import (
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// generation holds the limits on operands and sequences in which families differ.
type generation struct {
	wideBus  bool // a VALU can read two scalar values, not one
	shiftBug bool // a 64-bit shift reads the VGPR after its amount
}

var generations = map[target.Family]generation{
	target.GFX90A: {shiftBug: true},
	target.GFX101: {wideBus: true},
	target.GFX103: {wideBus: true},
	target.GFX11:  {wideBus: true},
	target.GFX115: {wideBus: true},
	target.GFX12:  {wideBus: true},
}

// checkInstructions applies the rules that need no analysis of paths, and notes what the code uses.
func (b *body) checkInstructions(u *usage) {
	p := b.set.Processor()
	g := generations[p.Family]
	storesScalars := false
	for i := range b.nodes {
		node := &b.nodes[i]
		inst := &node.Inst
		b.accesses = inst.Accesses(b.accesses[:0])
		node.Names.Add(isa.Null) // never zero, so never unknown
		scalars := 0
		for _, access := range b.accesses {
			if access.Unstated() {
				continue
			}
			reg := access.Reg
			if node.Names.Add(reg); u.note(access) {
				u.top[reg.File].inst = b.inst(i)
			}
			if access.Read && usesBus(access) {
				scalars++
			}
			if p.EvenVGPRTuples && reg.Count > 1 && reg.Index%2 == 1 && needsEvenStart(inst.Op(), reg) {
				b.reportAt(i, Operand, "on %s a tuple must start at an even register, which %v does not", p, reg)
			}
		}
		const deallocateVGPRs = 3
		switch op := inst.Op(); {
		case inst.Is(isa.VALU):
			if (scalars > 1 || scalars == 1 && inst.Size() > 4) && op != isa.VDual {
				b.checkBus(i, g)
			}
			if scalars > 0 {
				b.checkVectorSources(i)
			}
			if g.shiftBug && isShift64(op) && inst.Operand(isa.Src0).Reg.File == isa.Vector && inst.Operand(isa.Src0).Reg.Index%8 == 7 {
				u.shifts = append(u.shifts, b.inst(i))
			}
		case inst.Encoding() == isa.SCRATCH && i < b.ownNodes:
			u.scratch = b.inst(i)
		case op == isa.SClause:
			b.checkClause(b.inst(i))
		case op == isa.SSendmsg && p.FreesVGPRsEarly && inst.Field(isa.Simm16) == deallocateVGPRs:
			if next, err := b.set.Decode(b.obj.Code(b.inst(i).End())); err != nil || next.Op() != isa.SEndpgm {
				b.reportAt(i, Sequence, "frees the VGPRs, but s_endpgm does not follow")
			}
		default:
			storesScalars = storesScalars || isScalarStore(inst)
		}
	}
	if storesScalars {
		b.checkWriteBack()
	}
}

// needsEvenStart reports whether a tuple must start at an even register where the processor has that rule.
// As in LLVM's assembler, the transposing read of 6-bit values is exempt.
func needsEvenStart(op isa.Op, reg isa.Reg) bool {
	return (reg.File == isa.Vector || reg.File == isa.Accumulator) && op != isa.DsReadB96TrB6
}

func isShift64(op isa.Op) bool {
	return op == isa.VLshlrevB64 || op == isa.VLshrrevB64 || op == isa.VAshrrevI64
}

// usesBus reports whether a VALU needs the constant bus to read a register.
func usesBus(access isa.Access) bool {
	if reg := access.Reg; access.Role != isa.Implicit {
		return reg.File == isa.Scalar
	}
	return access.Reg.Overlaps(isa.VCC) || access.Reg == isa.M0
}

// checkBus counts the different scalar values that node i, whose accesses are at hand, reads.
func (b *body) checkBus(i int, g generation) {
	inst := &b.nodes[i].Inst
	most := 1
	if g.wideBus && !isShift64(inst.Op()) {
		most = 2
	}
	var buf [8]isa.Reg
	regs := buf[:0]
	for _, access := range b.accesses {
		selectsLane := inst.Op() == isa.VWritelaneB32 && access.Reg == isa.M0
		addressesLDS := access.Reg == isa.M0 && inst.Operand(access.Role).Reg.Overlaps(isa.LDSDirect)
		if access.Read && usesBus(access) && !selectsLane && !addressesLDS && !slices.Contains(regs, access.Reg) {
			regs = append(regs, access.Reg)
		}
	}
	values := len(regs)
	if values == most && slices.ContainsFunc([]isa.Role{isa.Src0, isa.Src1, isa.Src2}, func(role isa.Role) bool {
		return inst.Operand(role).Kind == isa.Literal
	}) {
		values++
	}
	if values > most {
		b.reportAt(i, Operand, "reads %d scalar registers and literals, but the constant bus carries %d", values, most)
	}
}

// checkVectorSources finds scalar registers in the places that have room for one but take only VGPRs.
func (b *body) checkVectorSources(i int) {
	switch inst := &b.nodes[i].Inst; inst.Op() {
	case isa.VReadlaneB32, isa.VReadfirstlaneB32, isa.VPermlane16B32, isa.VPermlanex16B32:
		if inst.Operand(isa.Src0).Reg.File == isa.Scalar {
			b.reportAt(i, Operand, "its first source must be a VGPR")
		}
	default:
		if inst.Is(isa.Matrix) && (inst.Operand(isa.Src0).Reg.File == isa.Scalar || inst.Operand(isa.Src1).Reg.File == isa.Scalar) {
			b.reportAt(i, Operand, "the matrices that it multiplies must lie in vector registers")
		}
	}
}

// checkClause checks that the instructions which s_clause announces are all of one kind.
func (b *body) checkClause(clause flow.Inst) {
	const units = isa.ScalarMemory | isa.VectorMemory | isa.LDS | isa.VALU
	unit, address := units, clause.End()
	for left := clause.Field(isa.Simm16)&63 + 1; left > 0; left-- {
		decoded, err := b.set.Decode(b.obj.Code(address))
		if err != nil {
			return // reported as such
		}
		inst := flow.Inst{Inst: decoded, Address: address}
		if address = inst.End(); inst.Op() == isa.SNop || inst.Op() == isa.SWaitcntDepctr || inst.Op() == isa.SDelayAlu {
			continue
		}
		if !inst.Is(unit) {
			b.report(b.name, inst, Sequence, "breaks the clause that starts at %#x", clause.Address)
			return
		}
		for _, one := range [...]isa.Class{isa.ScalarMemory, isa.VectorMemory, isa.LDS, isa.VALU} {
			if inst.Is(one) {
				unit = one
				break
			}
		}
	}
}

func isScalarStore(inst *isa.Inst) bool {
	return inst.Is(isa.ScalarMemory) && inst.Operand(isa.SData).Kind != isa.None && !inst.Is(isa.Atomic)
}

// checkWriteBack finds the ends of the program at which a scalar store may still lie in the cache.
func (b *body) checkWriteBack() {
	blocks := listing.Blocks(b.nodes)
	dirty := make([]bool, len(blocks))
	listing.Solve(len(blocks), func(n int, revisit func(int32)) {
		stored := dirty[n]
		for i := blocks[n].First; i < blocks[n].End; i++ {
			inst := &b.nodes[i].Inst
			if stored = isScalarStore(inst) || stored && inst.Op() != isa.SDcacheWb; stored && inst.Is(isa.EndProgram) {
				b.reportAt(i, Sequence, "needs `s_dcache_wb` before it: a scalar store may still lie in the cache")
			}
		}
		for _, next := range blocks[n].Next {
			if stored && !dirty[next] {
				dirty[next] = true
				revisit(next)
			}
		}
	})
}

// checkExit finds branches into padding. One to the very end of its function is how compilers leave
// a path that cannot be taken.
func (b *body) checkExit(block *flow.Block) {
	last := block.Last()
	if block.Target != nil || !last.Is(isa.Branch) || last.Is(isa.Indirect) {
		return
	}
	to := last.Target()
	if f, ok := b.obj.FunctionAt(last.Address); !ok || to > f.Address+f.Size || to < f.Address {
		b.report(b.name, last, Branch, "leads to %#x, where there is no code", to)
	}
}
