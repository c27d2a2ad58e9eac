package flow

import "github.com/wavegraft/wavegraft/isa"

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

// summarise notes what the block does to registers. A write never ends the life of a
// vector register, because lanes that are switched off keep their values.
func (b *Block) summarise() {
	var buf [maxAccesses]isa.Access
	for _, inst := range b.Insts {
		accesses := inst.Accesses(buf[:0])
		var reads RegSet
		for _, access := range accesses {
			if access.Read {
				reads.Add(access.Reg)
			}
			if access.Reg.File == isa.Accumulator {
				b.agprs = max(b.agprs, int(access.Reg.Index+access.Reg.Count))
			}
		}
		if file, ok := indexedFile(inst.Op()); ok {
			b.indexed = true
			reads.Add(isa.M0)
			b.names.Merge(&reads)
			reads.Add(file)
		} else {
			b.names.Merge(&reads)
		}
		reads.Subtract(&b.kills)
		b.reads.Merge(&reads)
		for _, access := range accesses {
			if access.Write {
				b.names.Add(access.Reg)
			}
			if kills(inst, access) {
				b.kills.Add(access.Reg)
			}
		}
	}
}

func kills(inst Inst, access isa.Access) bool {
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
