package edit

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// usage is what a kernel and its direct callees name. Functions that are called through pointers
// are left out: a graph can only guess which they are, and the compiler has allowed for them.
type usage struct {
	codeobj.Registers // SGPRs counts numbered ones only
	vcc, flatScratch  bool
}

func usageOf(graph *flow.Graph) (u usage) {
	var accesses []isa.Access
	seen := map[*flow.Block]bool{nil: true}
	for work := []*flow.Block{graph.Entry}; len(work) > 0; {
		block := work[len(work)-1]
		if work = work[:len(work)-1]; seen[block] {
			continue
		}
		seen[block], work = true, append(work, block.Next, block.Target)
		for _, inst := range block.Insts {
			accesses = inst.Accesses(accesses[:0])
			for _, access := range accesses {
				u.add(access)
			}
		}
	}
	return u
}

func (u *usage) add(access isa.Access) {
	switch r, end := access.Reg, int(access.Reg.Index)+int(access.Reg.Count); {
	case access.Unstated():
	case r.File == isa.Vector:
		u.VGPRs = max(u.VGPRs, end)
	case r.File == isa.Accumulator:
		u.AGPRs = max(u.AGPRs, end)
	case r.File == isa.Scalar && r.Index < isa.VCC.Index:
		u.SGPRs = max(u.SGPRs, end)
	case r.Overlaps(isa.VCC):
		u.vcc = true
	case r.Overlaps(isa.FlatScratch) && access.Write:
		u.flatScratch = true
	}
}

// needs returns the registers that a descriptor must grant. On top of the numbered SGPRs lie those
// that stand for named registers.
func (u usage) needs(id target.ID) codeobj.Registers {
	r := u.Registers
	switch {
	case id.Processor.FixedSGPRs:
	case id.Processor.ArchitectedScratch || u.flatScratch:
		r.SGPRs += 6
	case u.vcc && id.XNACK == target.On:
		r.SGPRs += 4
	case u.vcc:
		r.SGPRs += 2
	}
	return r
}
