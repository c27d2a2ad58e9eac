package hazard

import (
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
)

// sequenceRule is a hazard that time does not cure: a certain instruction must come between the two.
type sequenceRule struct {
	name        string
	first, then kind
	applies     func(a *analysis, then *step) bool // nil: always
	// look is shown each earlier instruction of a path, latest first.
	look func(a *analysis, then, earlier *step, t *trail) outcome
	mend func(r *Rules, then *step) isa.Inst
}

type outcome uint8

const (
	lookFurther outcome = iota
	safe
	hazardous
)

// trail is what a rule remembers of the path that it has come along.
type trail struct {
	valus, transcendentals int8
	branched               bool
	// For partialForwarding: 1 + the VALUs that had passed when EXEC, or a source, was found written.
	exec    int8
	sources [6]int8
}

type visit struct {
	node  int32
	trail trail
}

// longestSearch keeps the time linear on any graph. Beyond it, the hazard is assumed.
const longestSearch = 4096

type search struct {
	a     *analysis
	rule  *sequenceRule
	then  *step
	steps int
	cause int
}

func (a *analysis) applySequence(rule *sequenceRule, i int) {
	s := search{a: a, rule: rule, then: &a.steps[i], cause: -1}
	if rule.applies != nil && !rule.applies(a, s.then) {
		return
	}
	if len(a.visited) > 0 {
		clear(a.visited)
	}
	if s.before(i, trail{}) {
		a.add(Need{Before: i, Insert: []isa.Inst{rule.mend(a.Rules, s.then)}, Rule: rule.name, Cause: s.cause, Precaution: s.cause < 0})
	}
}

// before reports whether the hazard starts on some path to node i.
func (s *search) before(i int, t trail) bool {
	a := s.a
	for {
		for added := a.steps[i].added; added != nil; added = added.added {
			if s.look(added, &t) == safe {
				return false
			}
		}
		if !listing.FallsInto(a.code, i) {
			break
		}
		i--
		if o := s.at(i, &t); o != lookFurther {
			return o == hazardous
		}
	}
	for _, pred := range a.code[i].Preds {
		if _, seen := a.visited[visit{pred, t}]; seen {
			continue
		}
		a.visited[visit{pred, t}] = struct{}{}
		further := t
		if o := s.at(int(pred), &further); o == hazardous || o == lookFurther && s.before(int(pred), further) {
			return true
		}
	}
	return false
}

func (s *search) at(i int, t *trail) outcome {
	if s.steps++; s.steps > longestSearch {
		return hazardous
	}
	o := s.look(&s.a.steps[i], t)
	if o == hazardous {
		s.cause = i
	}
	return o
}

// look goes by way of the analysis, so that no trail escapes to the heap.
func (s *search) look(earlier *step, t *trail) outcome {
	s.a.trail = *t
	o := s.rule.look(s.a, s.then, earlier, &s.a.trail)
	*t = s.a.trail
	return o
}

func verdict(isHazardous, isSafe bool) outcome {
	switch {
	case isHazardous:
		return hazardous
	case isSafe:
		return safe
	}
	return lookFurther
}

// depctr is a set of the counters of s_waitcnt_depctr, each as the bits of its field.
type depctr uint16

const (
	saSDst depctr = 0x0001
	vaVCC  depctr = 0x0002
	vmVSrc depctr = 0x001c
	vaSSrc depctr = 0x0100
	vaSDst depctr = 0x0e00
	vaVDst depctr = 0xf000
)

// drained returns the counters that s waits to fall to zero.
func (s *step) drained() (counters depctr) {
	if s.Op() != isa.SWaitcntDepctr {
		return 0
	}
	for _, field := range [...]depctr{saSDst, vaVCC, vmVSrc, vaSDst, vaVDst} {
		if depctr(s.Field(isa.Simm16))&field == 0 {
			counters |= field
		}
	}
	return counters
}

func (r *Rules) drain(counters depctr) isa.Inst {
	return r.build(isa.SWaitcntDepctr, isa.Simm16.Is(int64(^counters)))
}

func draining(counters depctr) func(*Rules, *step) isa.Inst {
	return func(r *Rules, _ *step) isa.Inst { return r.drain(counters) }
}
