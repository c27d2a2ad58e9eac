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

// summary is what a block does to registers.
type summary struct {
	reads, kills, names RegSet // reads holds only what is read before it is overwritten
	agprs               int
	indexed             bool // it reaches registers through M0
}

// fill summarises a block, given a zero summary.
func (s *summary) fill(block *Block) {
	var buf [maxAccesses]isa.Access
	for i := range block.Insts {
		inst := &block.Insts[i].Inst
		killed := s.kills // by earlier instructions
		if file, indexed := indexedFile(inst.Op()); indexed {
			var reached RegSet
			reached.Add(file)
			reached.Add(isa.M0)
			reached.Subtract(&killed)
			s.reads.Merge(&reached)
			s.indexed = true
		}
		for _, access := range inst.Accesses(buf[:0]) {
			if access.Reg.File == isa.Accumulator {
				s.agprs = max(s.agprs, int(access.Reg.Index+access.Reg.Count))
			}
			for slot, end := slots(access.Reg); slot < end; slot++ {
				word, bit := slot>>6, uint64(1)<<(slot&63)
				if s.names[word] |= bit; access.Read {
					s.reads[word] |= bit &^ killed[word]
				} else if kills(inst, access) {
					s.kills[word] |= bit
				}
			}
		}
	}
	if s.indexed {
		s.names.Add(isa.M0)
	}
}

// stepBack turns the registers that are live behind an instruction into those live in
// front of it.
func (s *RegSet) stepBack(inst *isa.Inst, accesses []isa.Access) {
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
	if file, indexed := indexedFile(inst.Op()); indexed {
		s.Add(file)
		s.Add(isa.M0)
	}
}

// kills reports whether an access ends the life of a value. A write never does that to a
// vector register, because lanes that are switched off keep theirs.
func kills(inst *isa.Inst, access isa.Access) bool {
	return access.Write && !access.Read && access.Reg.File == isa.Scalar && !writesIndexedSGPR(inst.Op())
}

// countRegisters fills Named. What is reached through M0 may be any register that the kernel has.
func (l *Liveness) countRegisters(summaries []summary) {
	g := l.graph
	for i := range summaries {
		l.Named.Merge(&summaries[i].names)
		l.AGPRs = max(l.AGPRs, summaries[i].agprs)
	}
	sgprs := g.Set.Processor().SGPRs
	l.SGPRs, l.VGPRs = l.Named.top(isa.S(0, sgprs)), l.Named.top(allVGPRs)
	for i, block := range g.Blocks {
		if !summaries[i].indexed {
			continue
		}
		for _, inst := range block.Insts {
			switch file, _ := indexedFile(inst.Op()); file {
			case allSGPRs:
				l.Named.Add(isa.S(0, min(g.grant.SGPRs, sgprs)))
			case allVGPRs:
				l.Named.Add(isa.V(0, g.grant.VGPRs))
			}
		}
	}
}
