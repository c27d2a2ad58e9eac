// Package inflight follows a wave's wait counters along one path through its code,
// to find a register that is used before the wait that guarantees its load.
package inflight

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/isa"
)

// Route says where the lanes of a flat operation went.
type Route uint8

// The routes; a wave's lanes may take both.
const (
	ToMemory Route = 1 << iota
	ToLDS
)

// Rules are the differences between generations.
type Rules struct {
	StoresCountAsLoads bool
	FlatInOrder        bool
}

type counter uint8

const (
	vectorMemory counter = iota
	lds
	scalarMemory
)

var counterNames = [...]string{"vector memory", "LDS", "scalar memory"}

// The 16-bit halves of a register.
const (
	lowHalf uint8 = 1 << iota
	highHalf
	bothHalves = lowHalf | highHalf
)

const maxLater = 63 // no wait can name more

// result is a register that an operation has yet to write.
type result struct {
	reg     isa.Reg
	halves  uint8
	counter counter
	ordered bool  // otherwise only a wait for 0 guarantees it
	later   uint8 // ordered operations issued since
	pc      uint64
}

// State is what is in flight. Its zero value is that at a wave's start.
type State struct{ results []result }

// Clone returns a state that can change on its own.
func (s *State) Clone() State { return State{slices.Clone(s.results)} }

// AppendKey appends bytes that are equal for equal states.
func (s *State) AppendKey(key []byte) []byte {
	for _, r := range s.results {
		key = append(binary.AppendUvarint(key, r.pc), byte(r.counter), r.later)
	}
	return key
}

// Check returns an error if in touches a register whose value may not have arrived.
func (s *State) Check(rules Rules, in isa.Inst) error {
	if len(s.results) == 0 {
		return nil
	}
	var buffer [24]isa.Access
	for _, a := range in.Accesses(buffer[:0]) {
		for _, r := range s.results {
			if !r.reg.Overlaps(a.Reg) || r.halves&halvesOf(in, a.Role) == 0 || a.Role == isa.VDst && r.precedes(rules, in) {
				continue
			}
			use := "overwritten"
			if a.Read {
				use = "read"
			}
			return fmt.Errorf("%v is %s before a wait for the %s operation at %#x, which writes %v", a.Reg, use, counterNames[r.counter], r.pc, r.reg)
		}
	}
	return nil
}

// precedes reports whether r is sure to arrive before the result of in.
func (r result) precedes(rules Rules, in isa.Inst) bool {
	if in.Is(isa.Flat) {
		return r.ordered && rules.FlatInOrder
	}
	return r.ordered && (r.counter == vectorMemory && in.Is(isa.VectorMemory) || r.counter == lds && in.Is(isa.LDS))
}

// Issue moves the state past in, the instruction at pc. The route matters only for a flat operation with a result.
func (s *State) Issue(rules Rules, in isa.Inst, pc uint64, route Route) {
	if wait, ok := in.Waits(); ok {
		limits := [...]int{vectorMemory: wait.Load, lds: wait.LDS, scalarMemory: wait.Scalar}
		s.results = slices.DeleteFunc(s.results, func(r result) bool { return int(r.later) >= limits[r.counter] })
		return
	}
	if !in.Is(isa.VectorMemory|isa.LDS|isa.ScalarMemory) && in.Op() != isa.SSendmsgRtnB32 && in.Op() != isa.SSendmsgRtnB64 {
		return
	}
	role, ordered := isa.VDst, !in.Is(isa.Flat) || rules.FlatInOrder
	start := func(c counter, delivers bool) {
		s.start(result{in.Operand(role).Reg, halvesOf(in, role), c, ordered, 0, pc}, delivers && in.Operand(role).Kind == isa.Register)
	}
	switch {
	case in.Is(isa.VectorMemory):
		if rules.StoresCountAsLoads || !in.Is(isa.Store) || in.Is(isa.Returning|isa.ToLDS) {
			start(vectorMemory, !in.Is(isa.Flat) || route&ToMemory != 0)
		}
		if in.Is(isa.Flat) {
			start(lds, route&ToLDS != 0)
		}
	case in.Is(isa.LDS):
		start(lds, true)
	default:
		role, ordered = isa.SDst, false
		start(scalarMemory, in.Operand(role).Reg != isa.Null)
	}
}

func (s *State) start(r result, delivers bool) {
	for i := range s.results {
		if earlier := &s.results[i]; r.ordered && earlier.ordered && earlier.counter == r.counter {
			earlier.later = min(earlier.later+1, maxLater)
		}
	}
	if delivers {
		s.results = append(slices.DeleteFunc(s.results, func(earlier result) bool {
			return earlier.reg == r.reg && earlier.halves == r.halves && earlier.counter == r.counter
		}), r)
	}
}

// halvesOf returns which halves of its register an operand stands for.
func halvesOf(in isa.Inst, role isa.Role) uint8 {
	if role == isa.Implicit || in.Op() == isa.VDual {
		return bothHalves
	}
	name, operand := in.Op().String(), in.Operand(role)
	if in.Is(isa.VALU) {
		selector := int64(1) << 3
		if role >= isa.Src0 {
			selector = 1 << (role - isa.Src0)
		}
		switch {
		case operand.Type != isa.B16 && operand.Type != isa.F16 && operand.Type != isa.BF16 || in.Encoding() == isa.SDWA:
			return bothHalves
		case operand.High || in.Field(isa.OpSel)&selector != 0:
			return highHalf
		}
		return lowHalf
	}
	data := role == isa.VData || role == isa.Data0
	switch {
	case role != isa.VDst && !data:
	case strings.HasSuffix(name, "_d16_hi"):
		return highHalf
	case strings.HasSuffix(name, "_d16"), data && slices.Contains([]string{"byte", "short", "b8", "b16"}, name[strings.LastIndexByte(name, '_')+1:]):
		return lowHalf
	}
	return bothHalves
}
