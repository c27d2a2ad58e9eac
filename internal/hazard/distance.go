package hazard

import (
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// distanceRule asks for wait states between two instructions. Each instruction is one, s_nop N is N+1.
// For each register, only the nearest related instruction on a path counts.
type distanceRule struct {
	name        string
	first, then kind
	reach       int // the most states that it asks for

	on       selector        // the registers of the later instruction that matter,
	register isa.Reg         // or else this one
	related  func(pair) bool // nil: the first writes the register
	states   func(pair) int  // nil: reach
	directly kind            // if set, the instruction just before the later one must be of this kind
	ends     kind            // one of these in between removes the hazard
	llvmOnly bool            // LLVM asks for it, but AMD's manuals do not
	outdated bool            // nor do later releases of LLVM, so code that lacks it is not at fault
}

// pair is two instructions and the register that may tie them.
type pair struct {
	a           *analysis
	first, then *step
	isa.Access      // by the later one
	slowest     int // the most passes of the first or of any MFMA between the two
}

const longestReach = 20

// lackingStates returns the greatest need for wait states in front of node i, less its Insert.
func (a *analysis) lackingStates(i int) Need {
	then := &a.steps[i]
	a.lack = Need{Before: i}
	need := &a.lack
	if a.xnack != target.Off && then.is(smem|vmem) && a.breaksReplay(i) {
		need.States, need.Rule, need.Cause = 1, replayRule, i-1
	}
	// near[d] holds the kinds that lie within d wait states on some path.
	var near [longestReach]kind
	looked := false
	for _, rule := range a.active {
		if !then.is(rule.then) {
			continue
		}
		if !looked {
			a.stamp++
			a.survey(i, 0, &near)
			for d := 1; d < a.reach; d++ {
				near[d] |= near[d-1]
			}
			looked = true
		}
		if near[rule.reach-1]&rule.first == 0 || rule.directly != 0 && near[0]&rule.directly == 0 {
			continue
		}
		if rule.on == nil {
			a.measure(rule, i, isa.Access{Reg: rule.register})
			continue
		}
		for _, access := range a.uses(then) {
			if rule.on(then, access) {
				a.measure(rule, i, access)
			}
		}
	}
	return *need
}

func (s *step) addedStates() (states int) {
	for added := s.added; added != nil; added = added.added {
		states += int(added.states)
	}
	return states
}

// nearer reports whether this walk has not yet reached s by as short a path.
func (a *analysis) nearer(s *step, distance int) bool {
	if s.stamp == a.stamp && int(s.distance) <= distance {
		return false
	}
	s.stamp, s.distance = a.stamp, uint8(distance)
	return true
}

// kindsBefore returns the kinds that lie within reach in front of node i.
func (a *analysis) kindsBefore(i int) (all kind) {
	var near [longestReach]kind
	a.stamp++
	a.survey(i, 0, &near)
	for _, k := range near[:a.reach] {
		all |= k
	}
	return all
}

// survey notes the kinds in front of node i, which itself lies distance states back.
func (a *analysis) survey(i, distance int, near *[longestReach]kind) {
	for {
		if distance += a.steps[i].addedStates(); distance >= a.reach {
			return
		}
		if !listing.FallsInto(a.code, i) {
			break
		}
		i--
		near[distance] |= a.steps[i].kind
		distance += int(a.steps[i].states)
	}
	for _, pred := range a.code[i].Preds {
		if s := &a.steps[pred]; a.nearer(s, distance) {
			near[distance] |= s.kind
			a.survey(int(pred), distance+int(s.states), near)
		}
	}
}

// query is one rule applied to one register of one instruction.
type query struct {
	rule *distanceRule
	pair
	need    *Need
	nearest int     // the distance of the nearest related instruction on any path
	lasts   []*step // for each path, the farthest instruction of the rule's first kind that was seen
	slowest int     // on any path
}

// path is how far a walk has come.
type path struct {
	distance, slowest int
	last              *step
}

// measure raises the lack to what rule asks for on account of one register.
func (a *analysis) measure(rule *distanceRule, i int, access isa.Access) {
	q, need := &a.query, &a.lack
	*q = query{rule: rule, pair: pair{a: a, then: &a.steps[i], Access: access}, need: need, nearest: rule.reach, lasts: q.lasts[:0]}
	a.stamp++
	q.walk(i, path{})
	if rule.states == nil || len(q.lasts) < 2 {
		return
	}
	for _, last := range q.lasts {
		q.first, q.pair.slowest = last, q.slowest
		if states := rule.states(q.pair) - q.nearest; states > need.States && q.nearest < rule.reach {
			need.Precaution = need.States == 0 || need.Precaution
			need.States = states
			if need.Precaution {
				need.Rule, need.Cause = rule.name, -1
			}
		}
	}
}

func (q *query) walk(i int, p path) {
	a := q.a
	p.distance += a.steps[i].addedStates()
	preds := a.code[i].Preds
	switch {
	case p.distance >= q.rule.reach:
	case listing.FallsInto(a.code, i):
		q.visit(i-1, p)
		return
	case len(preds) > 0:
		for _, pred := range preds {
			if a.nearer(&a.steps[pred], p.distance) {
				q.visit(int(pred), p)
			} else if p.last != nil {
				q.lasts = append(q.lasts, p.last)
			}
		}
		return
	}
	if p.last != nil {
		q.lasts = append(q.lasts, p.last)
	}
}

func (q *query) visit(i int, p path) {
	s := &q.a.steps[i]
	if s.is(q.rule.first) {
		if p.last = s; s.is(mfma) {
			p.slowest = max(p.slowest, q.a.passes(s))
			q.slowest = max(q.slowest, p.slowest)
		}
		q.first, q.pair.slowest = s, p.slowest
		if q.rule.related == nil && q.a.writes(s, q.Reg) || q.rule.related != nil && q.rule.related(q.pair) {
			q.found(i, p)
			return
		}
	}
	if !s.is(q.rule.ends) {
		p.distance += int(s.states)
		q.walk(i, p)
	}
}

func (q *query) found(i int, p path) {
	q.nearest, q.lasts = min(q.nearest, p.distance), append(q.lasts, q.first)
	states := q.rule.reach
	if q.rule.states != nil {
		if q.a.hardware && q.first.is(mfma) {
			q.pair.slowest = q.a.passes(q.first)
		}
		states = q.rule.states(q.pair)
	}
	if states -= p.distance; states <= 0 {
		return
	}
	// The weightiest reason is the one to name.
	need, llvmOnly := q.need, q.rule.llvmOnly
	if need.States == 0 || !q.rule.outdated && (need.Precaution || need.LLVMOnly && !llvmOnly || need.LLVMOnly == llvmOnly && states > need.States) {
		need.Rule, need.Cause, need.Precaution, need.LLVMOnly = q.rule.name, i, q.rule.outdated, llvmOnly
	}
	need.States = max(need.States, states)
}

const (
	replayRule = "with xnack, adjacent memory instructions are replayed together, so none may overwrite an input"
	// LLVM looks this far back in a run of memory instructions, and farther in code that uses a0.
	clauseWindow, wideClauseWindow = 5, 19
)

// breaksReplay reports whether node i cannot join the run of memory instructions in front of it.
func (a *analysis) breaksReplay(i int) bool {
	if a.hardware && a.xnack != target.On {
		return false
	}
	unit, first := a.steps[i].kind&(smem|vmem), i
	for first > 0 && i-first < wideClauseWindow && a.steps[first].added == nil && a.steps[first-1].is(unit) {
		first--
	}
	if i-first > clauseWindow && (a.hardware || !a.usesFirstAGPR()) {
		first = i - clauseWindow
	}
	written := func(s *step) bool {
		return s.Operand(isa.VDst).Kind != isa.None || s.Operand(isa.SDst).Kind != isa.None
	}
	results := false
	for j := first; j < i; j++ {
		results = results || written(&a.steps[j])
	}
	if !results {
		return false
	}
	if a.steps[i].Is(isa.Store|isa.ToLDS) && !a.hardware {
		return true // it may change what an earlier load reads
	}
	for j := first; j <= i; j++ {
		for _, access := range a.uses(&a.steps[j]) {
			for k := first; access.Write && k <= i; k++ {
				if a.reads(&a.steps[k], access.Reg) {
					return true
				}
			}
		}
	}
	return false
}

func (a *analysis) usesFirstAGPR() bool {
	if a.firstAGPR == unknown {
		a.firstAGPR = no
		for i := 0; i < len(a.steps) && a.set.Processor().HasAGPRs && a.firstAGPR == no; i++ {
			if s := &a.steps[i]; s.is(memory|mfma|accRead|accWrite) && (a.writes(s, isa.A(0, 1)) || a.reads(s, isa.A(0, 1))) {
				a.firstAGPR = yes
			}
		}
	}
	return a.firstAGPR == yes
}

type answer uint8

const (
	unknown answer = iota
	no
	yes
)
