// Package native translates the common instructions of hot blocks to x86-64 with AVX-512, whose mask
// registers do the work of EXEC. It gives the same bits as the interpreter, and is only ever a short cut:
// at an instruction or a case that it does not handle, such as an address outside the range it last saw,
// the code returns before changing anything, and the interpreter takes that step.
package native

import (
	"encoding/binary"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// Scalars are a wave's scalar registers, by the indices of package isa.
type Scalars [256]uint32

// The scalar registers that code uses unasked.
const (
	execIndex = 126
	sccIndex  = 132
)

// Window is memory that code may address without asking.
type Window struct {
	Address, Size uint64 // on the GPU; Size is below 2 GiB
	Host          *byte
}

// Frame is the rest of a wave's state that code sees.
type Frame struct {
	Vectors *simd.Lanes
	LDS     Window
	Scratch Window // the wave's own slot
	Windows *[NumWindows]Window
	// ScratchFormat is the top half of the second dword of a buffer descriptor for scratch, then its last dword.
	ScratchFormat [2]uint32
	NotIEEE       uint32 // 1 if that bit of MODE is clear
	PC            uint64
	Route         uint8
}

// NumWindows is the size of a worker's table. Each instruction that addresses memory looks at one entry.
const NumWindows = 128

// The registers that hold the same thing throughout. k1 to k4 hold EXEC, 16 lanes each.
const (
	scalarsBase = rdi
	vectorsBase = rsi // points vectorsBias bytes into the registers, so that more have a short displacement
	frameBase   = r8

	vectorsBias  = 8192
	registerSize = int32(unsafe.Sizeof(simd.Lanes{}))
	chunkLanes   = 16
	chunkSize    = 4 * chunkLanes
)

var frame Frame // for the offsets of its fields

func inFrame(offset uintptr) operand { return at(frameBase, int32(offset)) }

func scalarAt(index int) operand { return at(scalarsBase, 4*int32(index)) }

// Builder collects the code of one block, a step at a time.
type Builder struct {
	assembler
	lanes   int
	entries []int // for each step, or -1
	exits   map[int]*label
	emitted bool // the current step has code

	// Floats reports whether any of the code depends on the floating-point mode.
	Floats bool
}

// NewBuilder starts a block for waves of so many lanes.
func NewBuilder(lanes int) *Builder { return &Builder{lanes: lanes, exits: map[int]*label{}} }

// Step adds the next step. emit calls one of the builder's methods and returns its answer, or false.
func (b *Builder) Step(emit func() bool) {
	if start := len(b.code); emit() {
		b.entries, b.emitted = append(b.entries, start), true
		return
	}
	if b.emitted {
		b.leave(len(b.entries))
	}
	b.entries, b.emitted = append(b.entries, -1), false
}

func (b *Builder) leave(step int) {
	b.moveImmediate(rax, uint64(step))
	b.code = append(b.code, 0xc3)
}

// exit returns where to jump to hand the current step to the interpreter.
func (b *Builder) exit() *label {
	step := len(b.entries)
	if b.exits[step] == nil {
		b.exits[step] = b.outOfLine(func() { b.leave(step) })
	}
	return b.exits[step]
}

// Entry is where the code of a step starts. It is 0 for a step that has none.
type Entry uintptr

// Finish installs the code, and returns each step's entry. They last as long as the arena is reachable.
func (b *Builder) Finish(arena *Arena) ([]Entry, error) {
	b.leave(len(b.entries))
	for i := 0; i < len(b.deferred); i++ { // which may add more
		b.deferred[i]()
	}
	for len(b.code)%chunkSize != 0 {
		b.code = append(b.code, 0xcc)
	}
	for _, c := range b.constants {
		for len(b.code)%(4*len(c.dwords)) != 0 {
			b.code = append(b.code, 0xcc)
		}
		b.bind(c.label)
		b.code, _ = binary.Append(b.code, binary.LittleEndian, c.dwords) // cannot fail for this type
	}
	b.resolve()
	address, err := arena.install(b.code)
	entries := make([]Entry, len(b.entries))
	for i, offset := range b.entries {
		if offset >= 0 {
			entries[i] = Entry(address) + Entry(offset)
		}
	}
	return entries, err
}

// Operand is a source. Index, Value and Wide depend on its kind.
type Operand struct {
	Kind  Kind
	Index int
	Value uint64
	Wide  bool       // 64 bits
	Shape simd.Shape // of a vector instruction's source, applied to its top dword
}

// Kind says where an operand is.
type Kind uint8

// The kinds.
const (
	Constant Kind = iota
	Scalar
	Vector
)

// Result is the scalar registers that take a value. Its zero value is none.
type Result struct {
	Index, Dwords int
}

// write stores a general register, and keeps the mask registers in step with EXEC.
func (b *Builder) write(to Result, from gpr) {
	if to.Dwords == 0 {
		return
	}
	b.general(to.Dwords == 2, movTo, from, scalarAt(to.Index))
	if to.Index <= execIndex+1 && to.Index+to.Dwords > execIndex {
		for chunk := range b.chunks() {
			b.vex(kmovw, int(execMask(chunk)), scalarAt(execIndex).plus(2*int32(chunk)))
		}
	}
}

// read loads a scalar or a constant, zero-extended.
func (b *Builder) read(to gpr, from Operand) {
	if from.Kind == Constant {
		b.moveImmediate(to, from.Value)
		return
	}
	b.general(from.Wide, mov, to, scalarAt(from.Index))
}

func (b *Builder) chunks() int { return b.lanes / chunkLanes }

func execMask(chunk int) mask { return mask(1 + chunk) }

func vectorAt(index, chunk int) operand {
	return at(vectorsBase, int32(index)*registerSize+int32(chunk)*chunkSize-vectorsBias)
}
