package flow

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// maxAccesses sizes the buffers for isa.Inst.Accesses, so that they stay on the stack.
const maxAccesses = 24

var (
	allSGPRs = isa.S(0, 106)
	allVGPRs = isa.V(0, vectorSlots)
)

func writesIndexedSGPR(op isa.Op) bool {
	return op == isa.SMovreldB32 || op == isa.SMovreldB64 || op == isa.SMovrelsd2B32
}

// indexedFile returns the file in which op reaches registers through M0.
func indexedFile(op isa.Op) (isa.Reg, bool) {
	switch op {
	case isa.SMovrelsB32, isa.SMovrelsB64, isa.SMovreldB32, isa.SMovreldB64, isa.SMovrelsd2B32:
		return allSGPRs, true
	case isa.SSetGprIdxOn, isa.SSetGprIdxOff, isa.VMovrelsB32, isa.VMovreldB32, isa.VMovrelsdB32,
		isa.VMovrelsd2B32, isa.VSwaprelB32:
		return allVGPRs, true
	}
	return isa.Reg{}, false
}

// summarise notes what the block does to registers.
func (b *Block) summarise() {
	var buf [maxAccesses]isa.Access
	for i := range slices.Backward(b.Insts) {
		inst := &b.Insts[i].Inst
		accesses := inst.Accesses(buf[:0])
		for _, access := range accesses {
			b.names.Add(access.Reg)
			if access.Reg.File == isa.Accumulator {
				b.agprs = max(b.agprs, int(access.Reg.Index+access.Reg.Count))
			} else if kills(inst, access) {
				b.kills.Add(access.Reg)
			}
		}
		b.indexed = b.reads.stepBack(inst, accesses) || b.indexed
	}
	if b.indexed {
		b.names.Add(isa.M0)
	}
}

// stepBack turns the registers that are live behind an instruction into those live in
// front of it, and reports whether it reaches registers through M0.
func (s *RegSet) stepBack(inst *isa.Inst, accesses []isa.Access) bool {
	for _, access := range accesses {
		if kills(inst, access) {
			s.Remove(access.Reg)
		}
	}
	for _, access := range accesses {
		if access.Read {
			s.Add(access.Reg)
		}
	}
	file, indexed := indexedFile(inst.Op())
	if indexed {
		s.Add(file)
		s.Add(isa.M0)
	}
	return indexed
}

// kills reports whether an access ends the life of a value. A write never does that to a
// vector register, because lanes that are switched off keep theirs.
func kills(inst *isa.Inst, access isa.Access) bool {
	return access.Write && !access.Read && access.Reg.File == isa.Scalar && !writesIndexedSGPR(inst.Op())
}

// countRegisters fills Named. What is reached through M0 may be any register that the kernel has.
func (g *Graph) countRegisters(b *builder) {
	for _, block := range g.Blocks {
		g.Named.Merge(&block.names)
		g.AGPRs = max(g.AGPRs, block.agprs)
	}
	g.SGPRs, g.VGPRs = g.Named.top(isa.S(0, g.Set.Processor().SGPRs)), g.Named.top(allVGPRs)
	for _, block := range g.Blocks {
		if !block.indexed || b.grant == nil {
			continue
		}
		for _, inst := range block.Insts {
			switch file, _ := indexedFile(inst.Op()); file {
			case allSGPRs:
				g.Named.Add(isa.S(0, min(b.grant.SGPRs, g.Set.Processor().SGPRs)))
			case allVGPRs:
				g.Named.Add(isa.V(0, b.grant.VGPRs))
			}
		}
	}
}
