package hazard

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/isa"
)

// separateAGPRs holds the rules of a matrix core that has a register file of its own.
var separateAGPRs = []distanceRule{
	{name: "VALU writes EXEC before the matrix core runs", first: scalarResult, then: mfma | accWrite, reach: 4, register: isa.Exec},
	{name: "VALU writes a VGPR that the matrix core reads", first: valu, then: mfma | accWrite, reach: 2, on: vgprSource},
	{name: "an AGPR is used while an MFMA writes it", first: mfma, then: mfma | accRead | accWrite, reach: 18,
		on: func(s *step, access isa.Access) bool {
			return access.Reg.File == isa.Accumulator && (access.Read || s.is(accWrite))
		},
		related: func(p pair) bool { return result(p.first) != p.Reg && result(p.first).Overlaps(p.Reg) },
		states: func(p pair) int {
			switch {
			case p.then.is(accRead):
				return p.slowest + 2
			case p.then.is(accWrite):
				return p.slowest - 1
			case p.Role == isa.Src2:
				return 2
			}
			return 4
		}},
	{name: "v_accvgpr_write writes an AGPR that is read", first: accWrite, then: mfma | accRead, reach: 3, on: vectorSource,
		states: func(p pair) int {
			if p.Role == isa.Src2 {
				return 1
			}
			return 3
		}},
	{name: "v_accvgpr_write writes an AGPR twice", first: accWrite, then: accWrite, reach: 3, on: vectorResult, llvmOnly: true},
	{name: "v_accvgpr_write overwrites what an MFMA accumulates onto", first: mfma, then: accWrite, reach: 13, on: vectorResult,
		related: readAsAccumulator, states: func(p pair) int { return p.slowest - 3 }},
	{name: "v_accvgpr_read writes a VGPR that a memory instruction reads", first: accRead, then: memory, reach: 2, on: vgprSource},
	{name: "an AGPR is moved between a VALU's write and a memory instruction's read", first: ordinary | dot, then: memory, reach: 2,
		on: vgprSource, directly: accRead | accWrite, llvmOnly: true},
}

// unifiedAGPRs holds the rules of a matrix core that works on any vector register.
var unifiedAGPRs = []distanceRule{
	{name: "VALU writes EXEC before an MFMA", first: scalarResult, then: mfma, reach: 4, register: isa.Exec},
	{name: "VALU writes a register that an MFMA reads", first: ordinary | accRead | accWrite, then: mfma, reach: 2, on: source},
	{name: "an MFMA reads the result of another", first: mfma, then: mfma, reach: 19, on: vectorSource, states: betweenMFMAs},
	{name: "the result of an MFMA is read", first: mfma, then: notMFMA | memory | export, reach: 19, on: vectorSource,
		states: func(p pair) int {
			if p.first.is(dgemm) && p.then.is(memory|export) {
				return min(p.a.passes(p.first), 8) * 9 / 4
			}
			return p.a.resultStates(p.first)
		}},
	{name: "the result of an MFMA is overwritten", first: mfma, then: notMFMA | memory, reach: 19, on: vectorResult,
		states: func(p pair) int {
			if p.first.is(dgemm) {
				return min(p.a.resultStates(p.first), 11)
			}
			return p.a.resultStates(p.first)
		}},
	{name: "what an MFMA accumulates onto is overwritten", first: mfma, then: notMFMA | memory, reach: 15, on: vectorResult,
		related: func(p pair) bool { return p.a.isXDL(p.first) && readAsAccumulator(p) },
		states:  func(p pair) int { return p.a.passes(p.first) - 1 }},
	{name: "the result of a dot product is read", first: dot, then: notMFMA | memory | export, reach: 3, on: vectorSource,
		states: func(p pair) int {
			if sameOpcode(p) && (p.Role == isa.Src2 || p.Role == isa.VDst) {
				return 0
			}
			return 3
		}},
	{name: "the result of a dot product is overwritten", first: dot, then: notMFMA | memory, reach: 3, on: vectorResult,
		states: func(p pair) int {
			if sameOpcode(p) {
				return 0
			}
			return 3
		}},
	{name: "v_fma_f64 follows an MFMA on doubles", first: dgemm, then: fma64, reach: 2, related: always},
}

var dgemmBeforeMemory = distanceRule{
	name:  "an MFMA on doubles stands between a VALU's write and a memory instruction's read",
	first: valu, then: memory, reach: 2, on: vectorSource, directly: dgemm,
	llvmOnly: true, // clang 15 does not know it
}

func result(s *step) isa.Reg { return s.Operand(isa.VDst).Reg }

func readAsAccumulator(p pair) bool { return p.first.Operand(isa.Src2).Reg.Overlaps(p.Reg) }

func sameOpcode(p pair) bool {
	return p.first.Op() == p.then.Op() && p.first.Encoding() == p.then.Encoding()
}

// resultStates returns the wait states after which any instruction can read an MFMA's result.
func (r *Rules) resultStates(s *step) int {
	passes := r.passes(s)
	switch {
	case s.is(dgemm) && passes == 4, r.fastMatrix && !r.isXDL(s) && !s.is(dgemm):
		return passes + 2
	case s.is(dgemm), passes == 2:
		return passes + 3
	}
	return passes + 3 + r.slowMatrix
}

func betweenMFMAs(p pair) int {
	r, first, then := p.a.Rules, p.first, p.then
	passes := r.passes(first)
	switch {
	case p.Role != isa.Src2:
		return r.resultStates(first)
	case !r.fastMatrix && first.is(dgemm) && !then.is(dgemm):
		return 0
	case result(first) == p.Reg: // a chain on one accumulator
		if first.is(dgemm) && then.is(dgemm) && passes == 4 && r.passes(then) == 4 || r.fastMatrix && passes == 2 {
			return passes
		}
		return 0
	case r.isXDL(then) && !r.isXDL(first):
		return 0
	case first.is(dgemm) && passes == 4:
		return passes
	case first.is(dgemm), !r.fastMatrix && then.is(dgemm):
		return passes + 1
	case !r.fastMatrix || !r.isXDL(first):
		return passes
	case passes == 2 && !r.isXDL(then):
		return passes + 1
	}
	return passes + 1 + r.slowMatrix
}

// shape is what an MFMA's name says of its timing.
type shape struct {
	rows, depth int
	f32Inputs   bool
	mixedFormat bool // its inputs have 8, 6 or 4 bits, as CBSZ and BLGP say
	oneBlock    bool
}

var shapes = sync.OnceValue(func() map[isa.Op]shape {
	pattern := regexp.MustCompile(`mfma.*_(\d+)x\d+x(\d+)_?(.*)`)
	all := map[isa.Op]shape{}
	for op := isa.Op(1); op < isa.NumOps; op++ {
		if opKinds()[op]&mfma == 0 {
			continue
		}
		m := pattern.FindStringSubmatch(op.String())
		s := shape{f32Inputs: m[3] == "f32", mixedFormat: strings.HasSuffix(m[3], "f8f6f4")}
		s.rows, _ = strconv.Atoi(m[1])
		s.depth, _ = strconv.Atoi(m[2])
		s.oneBlock = s.depth >= 8 || m[3] == "xf32"
		all[op] = s
	}
	return all
})

// passes returns how long an MFMA keeps the matrix core busy, in units of one wait state.
func (r *Rules) passes(s *step) int {
	shape := shapes()[s.Op()]
	const narrowFormats = 2 // formats from here on have fewer than 8 bits
	switch {
	case s.is(dgemm) && shape.rows == 4:
		return 4
	case s.is(dgemm) && r.slowDGEMM:
		return 16
	case shape.mixedFormat && min(s.Field(isa.CBSZ), s.Field(isa.BLGP)) < narrowFormats:
		return shape.rows / 2
	case r.fastMatrix && shape.oneBlock:
		return shape.rows / 4
	}
	return shape.rows / 2
}

// isXDL reports whether an MFMA runs in the matrix core's main pipeline.
func (r *Rules) isXDL(s *step) bool {
	return !s.is(dgemm) && (!r.fastMatrix || !shapes()[s.Op()].f32Inputs)
}
