// Package alu says what each arithmetic instruction computes in one lane, once for all generations.
// Operations go by the names of isa.Op. Registers, encodings and EXEC are the caller's business.
package alu

import (
	"maps"
	"slices"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// Type is how an operation reads a source or writes its result.
type Type uint8

// The types. Plain bits count as unsigned.
const (
	None Type = iota
	U16
	I16
	U32
	I32
	U64
	I64
	F16
	F32
	F64
	BF16
	Halves // two 16-bit values in a dword
)

var types = [...]struct {
	name     string
	bits     uint
	signed   bool
	fraction uint // bits; 0 unless floating
}{
	U16: {"u16", 16, false, 0}, I16: {"i16", 16, true, 0},
	U32: {"u32", 32, false, 0}, I32: {"i32", 32, true, 0},
	U64: {"u64", 64, false, 0}, I64: {"i64", 64, true, 0},
	F16: {"f16", 16, false, 10}, F32: {"f32", 32, false, 23}, F64: {"f64", 64, false, 52},
	BF16: {"bf16", 16, false, 7}, Halves: {"b32", 32, false, 0},
}

// String returns the type's suffix in instruction names.
func (t Type) String() string { return types[t].name }

// Bits returns the type's width.
func (t Type) Bits() uint { return types[t].bits }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return types[t].fraction != 0 }

// extend widens the low bits of x to 64, with the sign if t is a signed integer.
func (t Type) extend(x uint64) uint64 {
	unused := (64 - t.Bits()) & 63
	if types[t].signed {
		return uint64(int64(x<<unused) >> unused)
	}
	return x << unused >> unused
}

// saturate limits an exact result to the range of an integer type narrower than 64 bits.
func (t Type) saturate(x int64) uint64 {
	if types[t].signed {
		return uint64(min(max(x, -1<<(t.Bits()-1)), 1<<(t.Bits()-1)-1))
	}
	return uint64(min(max(x, 0), 1<<t.Bits()-1))
}

// Env is what an operation may depend on besides its sources.
type Env struct {
	Mode Mode
	Imm  uint8 // a truth table, or which sources are signed
	Bit  bool  // the lane's bit of the mask that the operation reads
}

// Func computes one lane. Integers arrive extended to 64 bits and floats as their bits.
// An integer result may be exact and wider than its type: it is cut, or saturated under clamp.
type Func func(e Env, a, b, c uint64) uint64

// Denormals says how an operation treats denormal sources and results.
type Denormals uint8

// The treatments.
const (
	ByMode Denormals = iota
	AlwaysFlushed
	NeverFlushed
)

// Op is a vector operation whose lanes are independent.
type Op struct {
	Name      string // the first that it was given
	Dst       Type
	Src       [3]Type
	Value     Func                             // nil for a comparison
	Flag      func(e Env, a, b, c uint64) bool // the lane's bit of the mask written, or nil
	ReadsMask bool
	Denormals Denormals
	// Kernel computes all lanes at once, as Value and Flag do when rounding to nearest and keeping denormals. It may be nil.
	Kernel simd.Kernel
}

var ops = map[string]*Op{}

// Vector returns the named vector operation, or nil.
func Vector(name string) *Op { return ops[name] }

// VectorNames lists the vector operations.
func VectorNames() []string { return slices.Sorted(maps.Keys(ops)) }

func define(name string, dst Type, value Func, src ...Type) *Op {
	op := &Op{Name: name, Dst: dst, Value: value, Kernel: simd.Named(name)}
	copy(op.Src[:], src)
	ops[name] = op
	return op
}

// alias gives an operation more names.
func alias(name string, others ...string) {
	for _, other := range others {
		ops[other] = ops[name]
	}
}

func define1(name string, dst, src Type, f func(a uint64) uint64) {
	define(name, dst, func(_ Env, a, _, _ uint64) uint64 { return f(a) }, src)
}

func define2(name string, t Type, f func(a, b uint64) uint64) {
	define(name, t, func(_ Env, a, b, _ uint64) uint64 { return f(a, b) }, t, t)
}

func define3(name string, t Type, f func(a, b, c uint64) uint64) {
	define(name, t, func(_ Env, a, b, c uint64) uint64 { return f(a, b, c) }, t, t, t)
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func choose(condition bool, yes, no uint64) uint64 {
	if condition {
		return yes
	}
	return no
}
