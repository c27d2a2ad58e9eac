// Package listing describes one function's instructions and the paths between them, without addresses,
// so that the same analyses serve code that was read and code that is still being written.
package listing

import (
	"math/bits"

	"github.com/wavegraft/wavegraft/isa"
)

// Node is one instruction of a function. A function is a slice of nodes in the order of its layout.
//
// A call is taken to follow the calling convention, unless it is a predecessor of a node other than the
// next: then the callee is part of the listing. An s_setpc_b64 that precedes nothing is a return.
type Node struct {
	Inst isa.Inst
	// Preds lists every node that can run just before this one. Nil stands for the node before it alone.
	Preds []int32
	// Entry says whether the function starts here. Nil Preds then means none.
	Entry Entry
	// TailCall marks an s_setpc_b64 that leaves for the start of another function.
	TailCall bool
	// Names, unless it is zero, holds all registers that Inst reads or writes. It only saves time.
	Names Sketch
}

// Sketch is a set of registers that may seem to hold more than were added.
type Sketch struct{ scalars, vectors uint64 }

// Add adds a run of registers.
func (s *Sketch) Add(reg isa.Reg) {
	run := bits.RotateLeft64(1<<reg.Count-1, int(reg.Index))
	if reg.File == isa.Scalar {
		s.scalars |= run
	} else {
		s.vectors |= run
	}
}

// Meets reports whether the two may have a register in common.
func (s Sketch) Meets(other Sketch) bool { return s.scalars&other.scalars|s.vectors&other.vectors != 0 }

// Entry says how control arrives from outside a function.
type Entry uint8

// The ways in.
const (
	KernelEntry   Entry = iota + 1 // a new wave
	FunctionEntry                  // a call, after whatever the caller did
)

// FallsInto reports whether the only way to node i is from node i-1.
func FallsInto(code []Node, i int) bool { return i > 0 && code[i].Preds == nil && code[i].Entry == 0 }

// Block is a run of nodes, from First up to End, that only its first is entered at and only its last left at.
type Block struct {
	First, End int
	Preds      int     // how many blocks lead here
	Next       []int32 // the blocks that it leads to
}

// Blocks divides code into blocks.
func Blocks(code []Node) []Block {
	blockOf := make([]int32, len(code)+1) // at first, 1 where a block starts
	for i := range code {
		node := &code[i]
		if node.Inst.Is(isa.Branch) {
			blockOf[i+1] = 1
		}
		if FallsInto(code, i) || node.Entry == 0 && len(node.Preds) == 1 && int(node.Preds[0]) == i-1 {
			continue
		}
		blockOf[i] = 1
		for _, pred := range node.Preds {
			blockOf[pred+1] = 1
		}
	}
	count := 0
	for _, starts := range blockOf[:len(code)] {
		count += int(starts)
	}
	blocks := make([]Block, 0, count)
	for i := range code {
		if blockOf[i] == 1 {
			blocks = append(blocks, Block{First: i})
		}
		blocks[len(blocks)-1].End, blockOf[i] = i+1, int32(len(blocks)-1)
	}
	edges := make([]int32, 2*len(blocks))
	for b := range blocks {
		blocks[b].Next = edges[2*b : 2*b : 2*b+2]
	}
	for b := range blocks {
		preds := code[blocks[b].First].Preds
		if FallsInto(code, blocks[b].First) {
			preds = []int32{int32(blocks[b].First - 1)}
		}
		for _, pred := range preds {
			from := &blocks[blockOf[pred]]
			from.Next = append(from.Next, int32(b))
		}
		blocks[b].Preds = len(preds)
	}
	return blocks
}

// Leaves reports whether node i, which lies in b, passes control to another function: as a call that is
// not followed, a tail call or a return.
func (b *Block) Leaves(code []Node, blocks []Block, i int) bool {
	last := i == b.End-1
	if code[i].Inst.Is(isa.Call) {
		return !last || len(b.Next) == 0 || blocks[b.Next[0]].First == b.End
	}
	return last && len(b.Next) == 0 && code[i].Inst.Op() == isa.SSetpcB64
}

// Solve calls visit for every block, and again for each block that a visit passes to revisit, until none
// is left. Blocks are taken in layout order, in sweeps.
func Solve(blocks int, visit func(b int, revisit func(int32))) {
	done := make([]bool, blocks)
	restart := 0
	revisit := func(b int32) { done[b], restart = false, min(restart, int(b)) }
	for restart < blocks {
		b := restart
		for restart = blocks; b < blocks; b++ {
			if !done[b] {
				done[b] = true
				visit(b, revisit)
			}
		}
	}
}
