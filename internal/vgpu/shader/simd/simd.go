// Package simd works on all lanes of a wave's register at once, with AVX2 where the host has it.
// Every routine has a twin in plain Go that gives the same bits; that of a [Kernel] is its operation's
// definition in package alu. The build tag purego selects the twins.
//
// A lane count n is 32 or 64. A destination may be one of the sources.
package simd

//go:generate go run -C gen . -out ../avx2_amd64.s -stubs ../avx2_amd64.go -pkg simd -table ../table_amd64.go

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// MaxLanes is the size of the widest wave.
const MaxLanes = 64

// Lanes is one vector register.
type Lanes [MaxLanes]uint32

// Pair is two adjacent registers: the low and the high dwords of 64-bit values.
type Pair [2]Lanes

// Kernel is one arithmetic instruction on n lanes. It returns the lane mask that the instruction makes.
// extra is the lane mask that it reads or, if it reads none, the MODE register.
type Kernel func(d, a, b, c *Pair, extra uint64, n int) uint64

var kernels map[string]Kernel

// Named returns the kernel of an instruction, or nil if there is none for this host.
func Named(name string) Kernel { return kernels[name] }

// Shape picks a field from a dword and changes its bits: three shifts, then And, then Xor.
type Shape struct {
	Left, Right, SignedRight uint32
	And, Xor                 uint32
}

// Unchanged is the Shape that does nothing.
var Unchanged = Shape{And: math.MaxUint32}

// Of applies the shape to one value.
func (s *Shape) Of(x uint32) uint32 {
	return uint32(int32(x<<s.Left>>s.Right)>>s.SignedRight)&s.And ^ s.Xor
}

// These are variables so that the host's best version is chosen once.
var (
	// Fill sets every lane to x.
	Fill = fill
	// Merge copies the active lanes of s to d, except for the bits in keep.
	Merge = merge
	// Reshape applies a shape to every lane.
	Reshape = reshape
	// Flush turns f32 denormals into zeros of the same sign.
	Flush = flush
	// Span returns the least and the greatest value among the active lanes, of which there must be one.
	Span = span
)

func fill(d *Lanes, x uint32, n int) {
	for i := range d[:n] {
		d[i] = x
	}
}

func merge(d, s *Lanes, active uint64, keep uint32, _ int) {
	for ; active != 0; active &= active - 1 {
		i := bits.TrailingZeros64(active)
		d[i] = d[i]&keep | s[i]&^keep
	}
}

func reshape(d, s *Lanes, shape *Shape, n int) {
	for i, x := range s[:n] {
		d[i] = shape.Of(x)
	}
}

func flush(d, s *Lanes, n int) {
	for i, x := range s[:n] {
		if x&0x7f800000 == 0 {
			x &= 1 << 31
		}
		d[i] = x
	}
}

func span(s *Lanes, active uint64, _ int) (least, greatest uint32) {
	least = math.MaxUint32
	for ; active != 0; active &= active - 1 {
		x := s[bits.TrailingZeros64(active)]
		least, greatest = min(least, x), max(greatest, x)
	}
	return least, greatest
}

// Mover copies some dwords for each of n lanes between adjacent registers and memory, where a lane's
// lie at its offset minus bias. The caller has seen to it that all are inside memory.
type Mover func(registers *Lanes, memory *byte, offsets *Lanes, bias uint32, n int)

// The movers that this host has, by the number of dwords. Their twins are Gather and Scatter.
var (
	Gathers  [5]Mover
	Scatters [5]Mover
)

// Gather loads the registers' active lanes from memory, where a lane's dwords lie at its offset minus bias.
// Here and in the movers, a lane's 8 or 16 bytes move at once: kernels use such accesses as atomic ones.
func Gather(registers []Lanes, memory []byte, offsets *Lanes, bias uint32, active uint64) {
	for ; active != 0; active &= active - 1 {
		lane := bits.TrailingZeros64(active) & (MaxLanes - 1)
		from := memory[offsets[lane]-bias:]
		var record [16]byte
		moveAtOnce(record[:], from, len(registers))
		for i := range registers {
			registers[i][lane] = binary.LittleEndian.Uint32(record[4*i:])
		}
	}
}

// Scatter is the reverse of Gather. Where lanes collide, the highest wins.
func Scatter(registers []Lanes, memory []byte, offsets *Lanes, bias uint32, active uint64) {
	for ; active != 0; active &= active - 1 {
		lane := bits.TrailingZeros64(active) & (MaxLanes - 1)
		var record [16]byte
		for i := range registers {
			binary.LittleEndian.PutUint32(record[4*i:], registers[i][lane])
		}
		moveAtOnce(memory[offsets[lane]-bias:], record[:], len(registers))
	}
}

func moveAtOnce(to, from []byte, dwords int) {
	switch dwords {
	case 1:
		*(*[4]byte)(to) = [4]byte(from)
	case 2:
		*(*[8]byte)(to) = [8]byte(from)
	case 3:
		*(*[12]byte)(to) = [12]byte(from)
	default:
		*(*[16]byte)(to) = [16]byte(from)
	}
}
