package hazard

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/isa"
)

var cmpxBeforePermlane = sequenceRule{
	name: "v_permlane follows v_cmpx with no other VALU between", first: cmpx, then: permlane,
	look: func(_ *analysis, _, s *step, _ *trail) outcome {
		return verdict(s.is(cmpx), s.is(valu) && s.Op() != isa.VNop)
	},
	mend: func(r *Rules, then *step) isa.Inst { // the hardware drops a v_nop too early
		reg := then.Operand(isa.Src0).Reg.Operand()
		return r.build(isa.VMovB32, isa.VDst.Is(reg), isa.Src0.Is(reg))
	},
}

var wmmaResult = sequenceRule{
	name: "a WMMA multiplies the result of the one before", first: wmma, then: wmma,
	look: func(_ *analysis, then, s *step, _ *trail) outcome {
		reads := func(role isa.Role) bool { return then.Operand(role).Reg.Overlaps(result(s)) }
		return verdict(s.is(wmma) && (reads(isa.Src0) || reads(isa.Src1) || reads(isa.Src3)), s.is(valu))
	},
	mend: func(r *Rules, _ *step) isa.Inst { return r.build(isa.VNop) },
}

// finishesVALUs reports whether every earlier VALU has written its result when s issues.
func finishesVALUs(s *step) bool { return s.is(memory|export) || s.drained()&vaVDst != 0 }

// halves says which halves of its registers an operand names: 1 the low, 2 the high, 3 both.
func (a *analysis) halves(s *step, role isa.Role) int {
	if encoding := s.Encoding(); !a.true16 || encoding == isa.VOP3P || encoding == isa.VOPD {
		return 3
	}
	switch operand := s.Operand(role); {
	case !is16Bit(operand.Type):
		return 3
	case operand.High:
		return 2
	}
	return 1
}

// feeds reports whether s writes what then reads by the given access.
func (a *analysis) feeds(s, then *step, read isa.Access) bool {
	return slices.ContainsFunc(a.uses(s), func(write isa.Access) bool {
		return write.Write && write.Reg.Overlaps(read.Reg) && a.halves(s, write.Role)&a.halves(then, read.Role) != 0
	})
}

var transResult = sequenceRule{
	name: "VALU reads the result of a transcendental", first: trans, then: valu,
	look: func(a *analysis, then, s *step, t *trail) outcome {
		if !s.is(valu) {
			return verdict(false, finishesVALUs(s))
		}
		if s.is(trans) {
			for _, access := range a.uses(then) {
				if vgprSource(then, access) && a.feeds(s, then, access) {
					return hazardous
				}
			}
			t.transcendentals++
		}
		t.valus++
		return verdict(false, t.valus > 5 || t.transcendentals > 1)
	},
	mend: draining(vaVDst),
}

var partialForwarding = sequenceRule{
	name: "VALU reads two VGPRs that were written on either side of a change of EXEC", first: salu, then: valu,
	applies: func(a *analysis, then *step) bool {
		var buf [len(trail{}.sources)]isa.Access
		return len(a.distinctSources(then, buf[:0])) > 1
	},
	look: lookForPartialForwarding,
	mend: draining(vaVDst),
}

func (a *analysis) distinctSources(s *step, sources []isa.Access) []isa.Access {
	for _, access := range a.uses(s) {
		if vgprSource(s, access) && len(sources) < cap(sources) && !slices.ContainsFunc(sources, func(other isa.Access) bool {
			return other.Reg == access.Reg && a.halves(s, other.Role) == a.halves(s, access.Role)
		}) {
			sources = append(sources, access)
		}
	}
	return sources
}

// lookForPartialForwarding looks, going backwards, for a source written within 4 VALUs, a write of EXEC,
// and another source written at most 2 VALUs before the first.
func lookForPartialForwarding(a *analysis, then, s *step, t *trail) outcome {
	const farthestLater, farthestEarlier, widestGap = 4, 8, 2
	if t.valus > farthestEarlier || finishesVALUs(s) {
		return safe
	}
	none := [len(t.sources)]int8{}
	if s.is(valu) {
		var buf [len(t.sources)]isa.Access
		for i, access := range a.distinctSources(then, buf[:0]) {
			if t.sources[i] == 0 && a.feeds(s, then, access) {
				t.sources[i] = t.valus + 1
			}
		}
	} else if s.is(salu) && t.exec == 0 && t.sources != none && a.writes(s, isa.Exec) {
		t.exec = t.valus + 1
	}
	if t.sources == none && t.valus > farthestLater {
		return safe
	}
	if s.is(valu) {
		t.valus++
	}
	if t.exec == 0 {
		return lookFurther
	}
	const never = 100
	earlier, later := int8(never), int8(never)
	for _, at := range t.sources {
		if at >= t.exec {
			earlier = min(earlier, at)
		} else if at > 0 {
			later = min(later, at)
		}
	}
	if later-1 > farthestLater || t.exec-later-1 > widestGap {
		return safe
	}
	return verdict(earlier-later-1 <= widestGap, earlier != never)
}

// The first RDNA generation alone has the rest.

var scalarWriteAfterMemory = sequenceRule{
	name: "an SGPR is overwritten while a memory instruction reads it", first: memory, then: salu | smem,
	applies: func(_ *analysis, then *step) bool {
		return then.Operand(isa.SDst).Kind != isa.None && !then.is(indexedResult)
	},
	look: func(a *analysis, then, s *step, _ *trail) outcome {
		written := then.Operand(isa.SDst).Reg
		return verdict(s.is(memory) && (a.reads(s, written) || written == isa.M0 && keepsOldM0Use(s.Op())),
			s.is(valu) || s.Op() == isa.SWaitcnt && s.Field(isa.Simm16) == 0 || s.drained()&vmVSrc != 0)
	},
	mend: draining(vmVSrc),
}

// keepsOldM0Use reports whether LLVM still takes an LDS operation to read M0, as all did before gfx9.
func keepsOldM0Use(op isa.Op) bool { return op == isa.DsNop || strings.Contains(op.String(), "_src2_") }

var scalarWriteAfterSMEM = sequenceRule{
	name: "VALU overwrites an SGPR while a scalar memory instruction reads it", first: smem, then: scalarResult,
	look: func(a *analysis, then, s *step, _ *trail) outcome {
		written := then.Operand(isa.SDst).Reg
		if then.is(cmpx) {
			written = isa.Exec
		}
		if wait, ok := s.Waits(); ok {
			return verdict(false, wait.Scalar == 0)
		}
		return verdict(s.is(smem) && a.reads(s, written), s.is(salu) && s.Encoding() != isa.SOPP && s.Op() != isa.SVersion)
	},
	mend: func(r *Rules, _ *step) isa.Inst {
		return r.build(isa.SMovB32, isa.SDst.Is(isa.Null.Operand()), isa.Src0.Is(isa.Const(0)))
	},
}

var execWriteAfterRead = sequenceRule{
	name: "VALU overwrites EXEC while another unit reads it", first: anything, then: scalarResult,
	applies: func(a *analysis, then *step) bool { return a.writes(then, isa.Exec) },
	look: func(a *analysis, _, s *step, _ *trail) outcome {
		return verdict(!s.is(valu) && a.reads(s, isa.Exec), s.is(scalarResult) && !s.is(readLane) || s.drained()&saSDst != 0)
	},
	mend: draining(saSDst),
}

var branchBetweenMemories = sequenceRule{
	name: "a branch separates an LDS and a vector memory instruction", first: lds | toLDS, then: memory,
	look: func(_ *analysis, then, s *step, t *trail) outcome {
		t.branched = t.branched || s.is(branch)
		other := s.is(memory) && s.is(lds|toLDS) != then.is(lds|toLDS)
		return verdict(other && t.branched, s.is(memory) || s.Op() == isa.SWaitcntVscnt && s.Field(isa.Simm16) == 0)
	},
	mend: func(r *Rules, _ *step) isa.Inst {
		wait := isa.NoWaits
		wait.Store = 0
		return r.set.Wait(wait)[0]
	},
}
