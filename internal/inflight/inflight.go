// Package inflight follows memory operations from their issue to the wait that covers them. It says which
// registers a load may still write at each instruction, and which waits are missing by LLVM 22's rules.
package inflight

import (
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
)

// Reason says why a wait is needed.
type Reason uint8

// The reasons.
const (
	Result      Reason = iota // an operation in flight writes, or still reads, a register that is used
	Barrier                   // a barrier that cannot be left for a trap handler must find nothing in flight
	Return                    // the caller expects nothing in flight
	Entry                     // the caller may have left anything in flight
	Invalidate                // a load in flight could refill the cache
	Synchronise               // ds_gws_* must finish before anything else starts
)

// Need is a wait that code lacks.
type Need struct {
	Before int // the node in front of which it belongs, behind any labels and waits
	Wait   isa.Wait
	Reason Reason
	// For Result: a register, and the node that has it in flight.
	Reg   isa.Reg
	Cause int
}

// Analysis is what is known of one function. It is not safe for concurrent use.
type Analysis struct {
	// Needs lists the missing waits in layout order. With all of them inserted, none is missing.
	Needs []Need

	walker
	in     []state // on entry to each block
	cursor int     // the node that the walker stands before
	block  int     // and its block
	regs   []isa.Reg
}

// Analyse follows every path through a function. Callees are taken to wait for everything, as compiled
// functions do.
func Analyse(set *isa.Set, code []listing.Node) *Analysis {
	a := &Analysis{walker: newWalker(set, code)}
	a.in = make([]state, len(a.blocks))
	found := map[int][]Need{}
	listing.Solve(len(a.blocks), func(b int, revisit func(int32)) {
		block := &a.blocks[b]
		a.enter(&a.in[b])
		for i := block.First; i < block.End; i++ {
			a.step(block, i)
		}
		a.applyWaits()
		if a.needs != nil || len(found) > 0 {
			found[b], a.needs = a.needs, nil
		}
		for _, next := range block.Next {
			if a.in[next].merge(&a.state) {
				revisit(next)
			}
		}
	})
	for b := 0; b < len(a.blocks) && len(found) > 0; b++ {
		a.Needs = append(a.Needs, found[b]...)
	}
	a.cursor = len(code)
	return a
}

// Pending returns the registers that an operation in flight may still write, or has yet to read, just before
// node i. The result lasts until the next call, which is cheapest if it asks about a later node.
func (a *Analysis) Pending(i int) []isa.Reg {
	if i < a.cursor || i >= a.blocks[a.block].End {
		if i < a.blocks[a.block].First {
			a.block = 0
		}
		for i >= a.blocks[a.block].End {
			a.block++
		}
		a.cursor = a.blocks[a.block].First
		a.enter(&a.in[a.block])
	}
	for ; a.cursor < i; a.cursor++ {
		a.step(&a.blocks[a.block], a.cursor)
	}
	a.regs, a.needs = a.regs[:0], nil
	for _, op := range a.state.operations {
		if op.reg.Count > 0 && !a.state.retires(op, a.waits) {
			a.regs = append(a.regs, op.reg)
		}
	}
	return a.regs
}
