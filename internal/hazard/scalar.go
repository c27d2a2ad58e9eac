package hazard

import (
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
)

// The hazards in this file reach any distance, so they are followed forwards through the graph.

// refreshVCCZ rewrites VCC in front of each branch on vccz that may follow a write of half of it.
func (a *analysis) refreshVCCZ() {
	blocks := a.graph()
	const fresh = -1
	stale := make([]int, len(blocks)) // 1 + the write that left it stale on entry
	causes := map[int]int{}
	listing.Solve(len(blocks), func(b int, revisit func(int32)) {
		cause := stale[b] - 1
		for i := blocks[b].First; i < blocks[b].End; i++ {
			switch s := &a.steps[i]; {
			case s.is(halfVCC):
				cause = i
			case cause == fresh:
			case s.Op() == isa.SCbranchVccz || s.Op() == isa.SCbranchVccnz:
				causes[i], cause = cause, fresh
			case a.writes(s, isa.VCC):
				cause = fresh
			}
		}
		for _, next := range blocks[b].Next {
			if cause != fresh && stale[next] == 0 {
				stale[next] = cause + 1
				revisit(next)
			}
		}
	})
	for i, cause := range causes {
		vcc := isa.VCC.Operand()
		a.add(Need{
			Before: i, Insert: []isa.Inst{a.build(isa.SMovB64, isa.SDst.Is(vcc), isa.Src0.Is(vcc))},
			Rule: "writing half of VCC leaves vccz stale", Cause: cause,
		})
	}
}

// sgprs is a set of s-registers, VCC and trap temporaries.
type sgprs [2]uint64

// sgprsOf returns the registers of an access that the rules on SGPRs are about, if any.
func sgprsOf(access isa.Access) (set sgprs) {
	reg := access.Reg
	if reg.File == isa.Scalar && reg.Index < isa.M0.Index {
		for i := reg.Index; i < min(reg.Index+reg.Count, isa.M0.Index); i++ {
			set[i/64] |= 1 << (i % 64)
		}
	}
	return set
}

func (s sgprs) empty() bool               { return s == sgprs{} }
func (s sgprs) meets(other sgprs) bool    { return s[0]&other[0]|s[1]&other[1] != 0 }
func (s sgprs) with(other sgprs) sgprs    { return sgprs{s[0] | other[0], s[1] | other[1]} }
func (s sgprs) without(other sgprs) sgprs { return sgprs{s[0] &^ other[0], s[1] &^ other[1]} }

// guardMaskWrites puts a wait behind each write of an SGPR that was last read as a lane mask.
func (a *analysis) guardMaskWrites() {
	if a.present&readsMask == 0 {
		return
	}
	blocks := a.graph()
	masks := make([]sgprs, len(blocks))
	listing.Solve(len(blocks), func(b int, revisit func(int32)) {
		set := masks[b]
		for i := blocks[b].First; i < blocks[b].End; i++ {
			set = a.masksAfter(&a.steps[i], set)
		}
		for _, next := range blocks[b].Next {
			if merged := masks[next].with(set); merged != masks[next] {
				masks[next] = merged
				revisit(next)
			}
		}
	})
	for b := range blocks {
		a.guardMaskWritesIn(&blocks[b], masks[b])
	}
}

func (a *analysis) masksAfter(s *step, masks sgprs) sgprs {
	if masks.empty() && !s.is(readsMask) {
		return masks
	}
	var read sgprs
	for _, access := range a.uses(s) {
		if access.Write {
			masks = masks.without(sgprsOf(access))
		}
		if access.Read && s.is(readsMask) && (access.Role == isa.Implicit || access.Role == isa.Src2 && !s.is(divFmas)) {
			read = read.with(sgprsOf(access))
		}
	}
	return masks.with(read)
}

// guardMaskWritesIn lets one wait serve several writes, as long as no SGPR is read between them.
func (a *analysis) guardMaskWritesIn(block *listing.Block, masks sgprs) {
	const sharable = saSDst | vaVCC | vaSDst
	var owed, earlier depctr // behind node last; and since the last read of an SGPR
	last := 0
	settle := func() {
		for i := last + 1; owed != 0 && i < block.End && (a.steps[i].is(counterWait) || a.steps[i].Op() == isa.SWaitcntDepctr); i++ {
			owed &^= a.steps[i].drained()
		}
		if owed != 0 {
			a.add(Need{
				Before: last + 1, AheadOfLabels: true, Insert: []isa.Inst{a.drain(owed)},
				Rule: "an SGPR that was read as a lane mask is overwritten", Cause: -1,
			})
		}
		owed, earlier = 0, 0
	}
	for i := block.First; i < block.End; i++ {
		s := &a.steps[i]
		if s.Op() == isa.SWaitcntDepctr && ^depctr(s.Field(isa.Simm16))&(vmVSrc|vaSSrc|vaVDst) == 0 {
			earlier |= s.drained() & sharable
		}
		var counter depctr
		for _, access := range a.uses(s) {
			set := sgprsOf(access)
			if access.Read && !set.empty() {
				settle()
			}
			if access.Write && s.is(salu|valu) && set.meets(masks) {
				counter = writeCounter(s, access.Reg)
			}
		}
		if counter != 0 {
			earlier |= counter
			owed, last = earlier, i
		}
		masks = a.masksAfter(s, masks)
	}
	settle()
}

// writeCounter returns the counter that covers a write of reg by s.
func writeCounter(s *step, reg isa.Reg) depctr {
	switch {
	case s.is(salu):
		return saSDst
	case reg.Overlaps(isa.VCC):
		return vaVCC
	}
	return vaSDst
}
