package inflight

import (
	"math"
	"math/bits"

	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
)

// counter is one of the hardware's counts of unfinished operations. Older generations have fewer, and
// count several kinds of operation on load and on lds.
type counter uint8

const (
	load counter = iota
	store
	lds
	scalar
	export
	sample
	bvh
	numCounters
)

// limits holds the most operations that may be left on each counter.
type limits [numCounters]uint8

const unlimited = math.MaxUint8

var noLimits = limits{unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited}

// only returns a wait for 0 on one counter.
func only(c counter) limits {
	l := noLimits
	l[c] = 0
	return l
}

func limitsOf(w isa.Wait) (l limits) {
	for c, n := range [numCounters]int{w.Load, w.Store, w.LDS, w.Scalar, w.Export, w.Sample, w.BVH} {
		l[c] = uint8(min(n, unlimited))
	}
	return l
}

func (l limits) wait() isa.Wait {
	w := isa.NoWaits
	for c, field := range [numCounters]*int{&w.Load, &w.Store, &w.LDS, &w.Scalar, &w.Export, &w.Sample, &w.BVH} {
		if l[c] != unlimited {
			*field = int(l[c])
		}
	}
	return w
}

func (l *limits) tighten(other limits) {
	for c := range l {
		l[c] = min(l[c], other[c])
	}
}

// events is a set of kinds of operation. Those of one kind finish in order, except scalar accesses.
type events uint16

const (
	vectorAccess events = 1 << iota
	invalidation        // keeps its order with vectorAccess
	ldsAccess
	gdsAccess
	scalarAccess
	message
	barrierState
	exportData
	gdsData
	ldsDirect
)

// operation is a register that something in flight holds. With no register, it marks a flat access.
type operation struct {
	reg     isa.Reg
	counter counter
	later   uint8 // the fewest operations that were counted after it
	order   uint8 // vector memory results of the same non-zero order arrive in order
	node    int32
}

// state is all that may be in flight at one point.
type state struct {
	events     [numCounters]events // since the counter was last known to be 0
	operations []operation
	held       listing.Sketch // their registers
}

func (s *state) inOrder(c counter) bool {
	e := s.events[c] &^ invalidation
	return e&scalarAccess == 0 && bits.OnesCount16(uint16(e)) < 2
}

// issue counts one more operation, which holds regs.
func (s *state) issue(e events, op operation, regs ...isa.Reg) {
	s.events[op.counter] |= e
	for i := range s.operations {
		if other := &s.operations[i]; other.counter == op.counter && other.later < unlimited-1 {
			other.later++
		}
	}
	for _, op.reg = range regs {
		if op.reg.Count > 0 && op.reg != isa.Null {
			s.add(op)
		}
	}
}

// add reports whether op makes more waiting necessary.
func (s *state) add(op operation) bool {
	for i := range s.operations {
		if other := &s.operations[i]; other.reg == op.reg && other.counter == op.counter && other.order == op.order {
			if other.later <= op.later {
				return false
			}
			*other = op
			return true
		}
	}
	s.operations = append(s.operations, op)
	s.held.Add(op.reg)
	return true
}

// merge adds what other has in flight, and reports whether that changes anything.
func (s *state) merge(other *state) (changed bool) {
	for c, e := range other.events {
		changed = changed || e&^s.events[c] != 0
		s.events[c] |= e
	}
	if len(s.operations) == 0 {
		s.operations, s.held = append(s.operations, other.operations...), other.held
		return changed || len(s.operations) > 0
	}
	for _, op := range other.operations {
		changed = s.add(op) || changed
	}
	return changed
}

func (s *state) retires(op operation, l limits) bool {
	return l[op.counter] == 0 || op.later >= l[op.counter] && s.inOrder(op.counter)
}

func (s *state) apply(l limits) {
	kept := s.operations[:0]
	s.held = listing.Sketch{}
	for _, op := range s.operations {
		if !s.retires(op, l) {
			kept = append(kept, op)
			s.held.Add(op.reg)
		}
	}
	s.operations = kept
	for c, n := range l {
		if n == 0 {
			s.events[c] = 0
		}
	}
}
