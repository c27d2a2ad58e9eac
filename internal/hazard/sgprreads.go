package hazard

import (
	"github.com/wavegraft/wavegraft/isa"
)

// sgprState says which SGPRs a VALU may have read, and which of those have a write under way.
type sgprState struct {
	pairs      uint64 // that a VALU has read, however long ago
	salu, valu sgprs  // written by that unit, VCC aside
	vcc        depctr // what must drain before VCC is read
}

func (s sgprState) with(other sgprState) sgprState {
	return sgprState{s.pairs | other.pairs, s.salu.with(other.salu), s.valu.with(other.valu), s.vcc | other.vcc}
}

func (s *sgprState) drain(counters depctr) {
	s.vcc &^= counters
	if counters&saSDst != 0 {
		s.salu = sgprs{}
	}
	if counters&vaSDst != 0 {
		s.valu = sgprs{}
	}
}

const allPairs = ^uint64(0)

// guardSGPRReads puts a wait in front of each read of an SGPR whose write may be under way. Since a wait
// changes what later code needs, it goes on until a round adds none.
func (a *analysis) guardSGPRReads() {
	blocks := a.graph()
	for count := -1; count != len(a.needs); {
		count = len(a.needs)
		for b, state := range a.solveSGPRs() {
			a.runSGPRs(b, state, true)
		}
		if len(blocks) == 1 && len(blocks[0].Next) == 0 {
			return
		}
	}
}

// solveSGPRs returns the state on entry to each block. The result depends on the order of the
// visits, which is therefore LLVM's.
func (a *analysis) solveSGPRs() []sgprState {
	blocks := a.graph()
	in, out := make([]sgprState, len(blocks)), make([]sgprState, len(blocks))
	work, listed := make([]int32, len(blocks)), make([]bool, len(blocks))
	for b := range blocks {
		work[len(blocks)-1-b], listed[b] = int32(b), true
		if a.code[blocks[b].First].Entry == FunctionEntry {
			in[b].pairs = allPairs
		}
	}
	for len(work) > 0 {
		b := work[len(work)-1]
		work, listed[b] = work[:len(work)-1], false
		state := a.runSGPRs(int(b), in[b], false)
		if state == out[b] {
			continue
		}
		out[b] = state
		for _, next := range blocks[b].Next {
			merged := state
			if a.anyOrder || blocks[next].Preds > 1 || a.code[blocks[next].First].Entry != 0 || next <= b {
				merged = merged.with(in[next])
			}
			if merged != in[next] && !listed[next] {
				work, listed[next] = append(work, next), true
			}
			in[next] = merged
		}
	}
	return in
}

func (a *analysis) runSGPRs(b int, state sgprState, insert bool) sgprState {
	block := &a.blocks[b]
	nops := 0
	for i := block.First; i < block.End; i++ {
		s := &a.steps[i]
		for added := s.added; added != nil; added = added.added {
			state.drain(added.drained())
		}
		if s.Op() != isa.DsNop {
			nops = 0
		} else if nops++; nops >= a.set.Lanes()/8 {
			state.pairs = 0
		}
		switch {
		case s.is(smem|buffer) || s.Encoding() == isa.MIMG:
			state.drain(saSDst | vaSDst | vaVCC)
		case s.Op() == isa.SWaitcntDepctr:
			state.drain(s.drained())
		case s.is(salu | valu):
			calls := s.Is(isa.Call) && block.Leaves(a.code, a.blocks, i)
			owed := a.readSGPRs(s, &state, calls || s.Op() == isa.SSetpcB64)
			if state.drain(owed); owed != 0 && insert {
				a.add(Need{Before: i, Insert: []isa.Inst{a.drain(owed)}, Rule: "an SGPR that a VALU has read is written and read again", Cause: -1})
			}
			if calls {
				state.pairs = allPairs
			}
			a.writeSGPRs(s, &state)
		}
	}
	return state
}

// readSGPRs returns the counters that must drain before s. Code at an address in a register may read anything.
func (a *analysis) readSGPRs(s *step, state *sgprState, jumps bool) (owed depctr) {
	if jumps {
		if !state.salu.empty() {
			owed |= saSDst
		}
		if !state.valu.empty() {
			owed |= vaSDst
		}
		return owed | state.vcc
	}
	for _, access := range a.uses(s) {
		access.Reg = asLLVMNumbersIt(access.Reg)
		set, pair := sgprsOf(access), uint64(1)<<(access.Reg.Index/2%64)
		switch {
		case !access.Read || set.empty():
		case state.pairs&pair == 0:
			if s.is(valu) {
				state.pairs |= pair
			}
		case access.Reg.Overlaps(isa.VCC):
			if s.is(salu) && state.vcc&vaVCC != 0 { // the hardware waits for the VALU
				if state.vcc &^= vaVCC; !a.anyOrder {
					state.vcc = 0
				}
			}
			owed |= state.vcc
		default:
			// It waits for the VALU's other writes too, but LLVM knows that only once it has met a read of this pair.
			if s.is(salu) {
				if state.valu = state.valu.without(set); !a.anyOrder {
					state.valu = sgprs{}
				}
			}
			if state.salu.meets(set) {
				owed |= saSDst
			}
			if state.valu.meets(set) {
				owed |= vaSDst
			}
		}
	}
	return owed
}

func (a *analysis) writeSGPRs(s *step, state *sgprState) {
	if !s.is(salu | scalarResult) {
		return
	}
	for _, access := range a.uses(s) {
		access.Reg = asLLVMNumbersIt(access.Reg)
		switch set := sgprsOf(access); {
		case !access.Write || set.empty() || state.pairs>>(access.Reg.Index/2)&1 == 0:
		case access.Reg.Overlaps(isa.VCC):
			state.vcc = writeCounter(s, access.Reg)
		case s.is(salu):
			state.salu = state.salu.with(set)
		default:
			state.valu = state.valu.with(set)
		}
	}
}

// asLLVMNumbersIt takes trap temporaries, in which kernels find their workgroup's id, for s0.
func asLLVMNumbersIt(reg isa.Reg) isa.Reg {
	if reg.Overlaps(isa.TTMP(0, 16)) {
		reg.Index = 0
	}
	return reg
}
