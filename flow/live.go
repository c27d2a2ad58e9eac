package flow

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// State is what inserted code must respect at one point.
type State struct {
	// Live holds the registers whose values may still be read, in any lane.
	Live RegSet
	// InFlight holds the registers that a load may still write.
	InFlight RegSet
	// Indexing is set between s_set_gpr_idx_on and _off, where M0 displaces vector operands.
	Indexing bool
}

// Liveness answers questions about the registers of one graph. Every return is taken
// to lead to every caller, which can only make more registers look live.
type Liveness struct {
	// Named holds every register that some instruction may read or write.
	Named RegSet
	// SGPRs, VGPRs and AGPRs are one more than the highest register that is spelled out in each file.
	SGPRs, VGPRs, AGPRs int

	graph           *Graph
	liveIn, liveOut []RegSet
	pending         []*pending // at the start of each block; they may be shared
}

// Liveness analyses the graph.
func (g *Graph) Liveness() *Liveness {
	l := &Liveness{graph: g}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	summaries := zeroed(&w.summaries, len(g.Blocks))
	for i, block := range g.Blocks {
		summaries[i].fill(block)
	}
	l.countRegisters(summaries)
	l.solveLive(summaries)
	l.solvePending()
	return l
}

// passedToCallee is what the calling convention lets a function in another code object read.
func passedToCallee() (s RegSet) {
	s.Add(isa.S(0, 34))
	s.Add(isa.FlatScratch)
	s.Add(allVGPRs)
	return s
}

func (l *Liveness) solveLive(summaries []summary) {
	g := l.graph
	l.liveIn, l.liveOut = make([]RegSet, len(g.Blocks)), make([]RegSet, len(g.Blocks))
	var afterCalls RegSet
	indirect := passedToCallee()
	for changed := true; changed; {
		changed = false
		for _, block := range slices.Backward(g.Blocks) {
			out := &l.liveOut[block.Index]
			for _, to := range [...]*Block{block.Next, block.Target} {
				if to != nil {
					out.Merge(&l.liveIn[to.Index])
				}
			}
			switch block.Exit {
			case Return:
				out.Merge(&afterCalls)
			case IndirectJump:
				out.Merge(&afterCalls)
				out.Merge(&indirect)
			case IndirectCall:
				out.Merge(&indirect)
			}
			if (block.Exit == Call || block.Exit == IndirectCall) && block.Next != nil {
				changed = afterCalls.Merge(&l.liveIn[block.Next.Index]) || changed
			}
			in := *out
			in.Subtract(&summaries[block.Index].kills)
			in.Merge(&summaries[block.Index].reads)
			changed = l.liveIn[block.Index].Merge(&in) || changed
		}
		for _, block := range g.Indirect {
			changed = indirect.Merge(&l.liveIn[block.Index]) || changed
		}
	}
}

// AtStart returns the state in front of a block's first instruction.
func (l *Liveness) AtStart(block *Block) State {
	return l.pending[block.Index].state(l.liveIn[block.Index])
}

// AtEnd returns the state behind a block's last instruction.
func (l *Liveness) AtEnd(block *Block) State {
	pending := *l.pending[block.Index]
	for i := range block.Insts {
		pending.step(&block.Insts[i])
	}
	return pending.state(l.liveOut[block.Index])
}

// States appends to buf the state in front of each of the block's instructions,
// and then the one behind the last.
func (l *Liveness) States(block *Block, buf []State) []State {
	first := len(buf)
	pending := *l.pending[block.Index]
	for i := range block.Insts {
		buf = append(buf, pending.state(RegSet{}))
		pending.step(&block.Insts[i])
	}
	live := l.liveOut[block.Index]
	buf = append(buf, pending.state(live))
	var accesses [maxAccesses]isa.Access
	for i := range slices.Backward(block.Insts) {
		inst := &block.Insts[i].Inst
		live.stepBack(inst, inst.Accesses(accesses[:0]))
		buf[first+i].Live.Merge(&live)
	}
	return buf
}
