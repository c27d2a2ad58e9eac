package rewrite

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Accesses is AccessesOf for an instruction of the plan's graph. A buffer access through the
// scratch descriptor is Scratch.
func (p *Plan) Accesses(inst flow.Inst) []Access {
	accesses := AccessesOf(inst.Inst)
	for i := range accesses {
		if a := &accesses[i]; a.form == fromBuffer {
			if p.onStack == nil {
				p.onStack = p.findStackAccesses()
			}
			if p.onStack[inst.Address] {
				a.Space, a.form, a.Drops = Scratch, fromStack, false
			}
		}
	}
	return accesses
}

// findStackAccesses follows the last word of the scratch descriptor, which compilers copy but never change.
func (p *Plan) findStackAccesses() map[uint64]bool {
	onStack, holders := map[uint64]bool{}, map[*flow.Block]flow.RegSet{}
	var work []*flow.Block
	arrive := func(block *flow.Block, held flow.RegSet) {
		earlier, seen := holders[block]
		if seen {
			held.Intersect(&earlier)
		}
		if block != nil && (!seen || held != earlier) {
			holders[block], work = held, append(work, block)
		}
	}
	for _, in := range p.Kernel.Descriptor.Inputs(p.Object.Target.Processor) {
		if in.Input == codeobj.ScratchBuffer { // in s[0:3], where callees get it too
			var held flow.RegSet
			held.Add(isa.S(in.First+3, 1))
			for _, block := range append([]*flow.Block{p.Graph.Entry}, p.Graph.Indirect...) {
				arrive(block, held)
			}
		}
	}
	for len(work) > 0 {
		block := work[len(work)-1]
		work = work[:len(work)-1]
		held := holders[block]
		for _, inst := range block.Insts {
			if descriptor := inst.Operand(isa.SRsrc).Reg; descriptor.Count == 4 {
				onStack[inst.Address] = held.Has(dword(descriptor, 3))
			}
			held = followCopies(held, inst.Inst)
		}
		arrive(block.Next, held)
		arrive(block.Target, held)
	}
	return onStack
}

// followCopies returns the SGPRs that hold a value behind inst, given those that hold it in front.
func followCopies(before flow.RegSet, inst isa.Inst) flow.RegSet {
	after := before
	var buf [24]isa.Access
	for _, access := range inst.Accesses(buf[:0]) {
		if access.Write {
			after.Remove(access.Reg)
		}
	}
	if from := inst.Operand(isa.Src0).Reg; from.File == isa.Scalar && (inst.Op() == isa.SMovB32 || inst.Op() == isa.SMovB64) {
		for i := range int(from.Count) {
			if before.Has(dword(from, i)) {
				after.Add(dword(inst.Operand(isa.SDst).Reg, i))
			}
		}
	}
	return after
}
