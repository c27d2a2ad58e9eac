package flow

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// pending holds what earlier instructions have left unfinished. A load counts as
// in flight until a wait for zero, which errs on the safe side.
type pending struct {
	vector, image, lds, scalar RegSet // by the counters that cover them
	indexing                   bool
}

func (p *pending) state(live RegSet) State {
	s := State{Live: live, InFlight: p.vector, Indexing: p.indexing}
	s.InFlight.Merge(&p.image)
	s.InFlight.Merge(&p.lds)
	s.InFlight.Merge(&p.scalar)
	if p.indexing {
		s.Live.Add(isa.M0)
	}
	return s
}

func (p *pending) merge(other *pending) bool {
	grew := other.indexing && !p.indexing
	p.indexing = p.indexing || other.indexing
	grew = p.vector.Merge(&other.vector) || grew
	grew = p.image.Merge(&other.image) || grew
	grew = p.lds.Merge(&other.lds) || grew
	return p.scalar.Merge(&other.scalar) || grew
}

func (p *pending) step(inst *Inst) {
	switch op := inst.Op(); {
	case inst.Is(isa.VALU):
	case op == isa.SSetGprIdxOn || op == isa.SSetGprIdxOff:
		p.indexing = op == isa.SSetGprIdxOn
	case inst.Is(isa.ScalarMemory) || op == isa.SSendmsgRtnB32 || op == isa.SSendmsgRtnB64:
		p.scalar.Add(inst.Operand(isa.SDst).Reg)
	case inst.Is(isa.Flat):
		p.vector.Add(inst.Operand(isa.VDst).Reg)
		p.lds.Add(inst.Operand(isa.VDst).Reg)
	case inst.Is(isa.LDS):
		p.lds.Add(inst.Operand(isa.VDst).Reg)
	case inst.Is(isa.Image):
		p.image.Add(inst.Operand(isa.VDst).Reg)
	case inst.Is(isa.VectorMemory):
		p.vector.Add(inst.Operand(isa.VDst).Reg)
	case inst.Encoding() == isa.SOPP || inst.Encoding() == isa.SOPK:
		if wait, ok := inst.Waits(); ok {
			p.drain(wait)
		}
	}
}

func (p *pending) drain(wait isa.Wait) {
	if wait.Load == 0 {
		p.vector = RegSet{}
	}
	if wait.Load == 0 && wait.Sample == 0 && wait.BVH == 0 {
		p.image = RegSet{}
	}
	if wait.LDS == 0 {
		p.lds = RegSet{}
	}
	if wait.Scalar == 0 {
		p.scalar = RegSet{}
	}
}

// nothingPending is shared by the blocks at which nothing is, as at most.
var nothingPending pending

func (l *Liveness) solvePending() {
	g := l.graph
	l.pending = slices.Repeat([]*pending{&nothingPending}, len(g.Blocks))
	done := make([]bool, len(g.Blocks))
	var returned, indirect pending
	for again := true; again; {
		again = false
		flow := func(to *Block, state *pending) {
			if to == nil || *state == nothingPending {
				return
			}
			if l.pending[to.Index] == &nothingPending {
				l.pending[to.Index] = new(pending)
			}
			if l.pending[to.Index].merge(state) {
				done[to.Index], again = false, true
			}
		}
		for i, block := range g.Blocks {
			if done[i] {
				continue
			}
			done[i] = true
			state := *l.pending[i]
			for i := range block.Insts {
				state.step(&block.Insts[i])
			}
			if block.Exit == Return || block.Exit == IndirectJump {
				returned.merge(&state)
			}
			if block.Exit == IndirectCall || block.Exit == IndirectJump {
				indirect.merge(&state)
			}
			flow(block.Target, &state)
			if block.Exit != Call && block.Exit != IndirectCall {
				flow(block.Next, &state)
			}
		}
		for _, block := range g.Blocks {
			if block.Exit == Call || block.Exit == IndirectCall {
				flow(block.Next, &returned)
			}
		}
		for _, block := range g.Indirect {
			flow(block, &indirect)
		}
	}
}
