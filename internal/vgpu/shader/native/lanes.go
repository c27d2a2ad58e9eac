package native

import (
	"math"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// vec is sixteen lanes, in a register or in memory.
type vec = operand

// pair is the low and the high dwords of sixteen lanes.
type pair [2]vec

// lanes emits the code for one chunk of sixteen lanes. Each value gets a register of its own.
type lanes struct {
	*Builder
	chunk int
	next  int // the first free register

	maskIn Operand
}

const vectorRegisters = 32

func (l *lanes) exec() mask { return execMask(l.chunk) }

func (l *lanes) fresh() vec {
	if l.next++; l.next > vectorRegisters {
		panic("native: an instruction needs more than all vector registers")
	}
	return register(l.next - 1)
}

// copied returns v in a new register, for an instruction that overwrites a source.
func (l *lanes) copied(v vec) vec {
	r, op := l.fresh(), vload
	if v.broadcast {
		op, v.broadcast = vbroadcast, false
	}
	l.evex(op, r.reg, 0, v, 0)
	return r
}

func (l *lanes) loaded(v vec) vec {
	if v.memory {
		return l.copied(v)
	}
	return v
}

func (l *lanes) op(op opcode, a, b vec, immediate ...byte) vec {
	first, r := l.loaded(a), l.fresh()
	l.evex(op, r.reg, first.reg, b, 0, immediate...)
	return r
}

func (l *lanes) op1(op opcode, a vec, immediate ...byte) vec {
	return l.op(op, register(0), a, immediate...)
}

// op3 emits an instruction whose first source is also its result.
func (l *lanes) op3(op opcode, a, b, c vec, immediate ...byte) vec {
	r := l.copied(a)
	l.evex(op, r.reg, l.loaded(b).reg, c, 0, immediate...)
	return r
}

// The truth tables of vternary's sources, from which that of any function of them follows.
const first, second, third byte = 0xf0, 0xcc, 0xaa

func (l *lanes) logic(table byte, a, b, c vec) vec { return l.op3(vternary, a, b, c, table) }

// compare sets k in the active lanes where the comparison holds.
func (l *lanes) compare(k mask, op opcode, a, b vec, predicate ...byte) mask {
	l.evex(op, int(k), l.loaded(a).reg, b, l.exec(), predicate...)
	return k
}

// exitIf hands the step to the interpreter if the comparison holds in any active lane.
func (l *lanes) exitIf(op opcode, a, b vec, predicate ...byte) {
	l.jumpIfAny(l.compare(k5, op, a, b, predicate...), l.exit())
}

func (l *lanes) jumpIfAny(k mask, to *label) {
	l.vex(kortestw, int(k), register(k))
	l.jumpIf(notEqual, to)
}

func (l *lanes) choose(k mask, yes, no vec) vec {
	other, r := l.loaded(no), l.fresh()
	l.evex(vblend, r.reg, other.reg, yes, k)
	return r
}

// negative makes flags of the sign bits.
func (l *lanes) negative(v vec) { l.compare(k5, vtest, v, l.pool(1<<31)) }

func (l *lanes) shift(op opcode, v vec, by uint32) vec {
	if by == 0 {
		return v
	}
	r := l.fresh()
	l.evex(vshiftImmediate, map[opcode]int{vshl: 6, vshr: 2, vsar: 4}[op], r.reg, v, 0, byte(by))
	return r
}

func (l *lanes) masked(v vec, bits uint32) vec { return l.op(vand, v, l.pool(bits)) }

func (l *lanes) reshaped(v vec, s simd.Shape) vec {
	v = l.shift(vsar, l.shift(vshr, l.shift(vshl, v, s.Left), s.Right), s.SignedRight)
	if s.And != math.MaxUint32 {
		v = l.masked(v, s.And)
	}
	if s.Xor != 0 {
		v = l.op(vxor, v, l.pool(s.Xor))
	}
	return v
}

func (l *lanes) dword(o Operand, i int) vec {
	switch o.Kind {
	case Vector:
		return vectorAt(o.Index+i, l.chunk)
	case Scalar:
		return scalarAt(o.Index + i).everywhere()
	}
	return l.pool(uint32(o.Value >> (32 * i)))
}

// source returns a vector instruction's source. The high dword of one of 32 bits is zero.
func (l *lanes) source(o Operand) pair {
	if o.Wide {
		return pair{l.dword(o, 0), l.reshaped(l.dword(o, 1), o.Shape)}
	}
	return pair{l.reshaped(l.dword(o, 0), o.Shape), l.pool(0)}
}

// incoming returns the lanes' bits of the mask that the instruction reads.
func (l *lanes) incoming() mask {
	if l.maskIn.Kind == Scalar {
		l.vex(kmovw, int(k6), scalarAt(l.maskIn.Index).plus(2*int32(l.chunk)))
	} else {
		l.moveImmediate(rcx, l.maskIn.Value>>(chunkLanes*l.chunk))
		l.vex(kmovwFrom, int(k6), register(rcx))
	}
	return k6
}

// put writes the active lanes of a vector register, except for the bits in keep.
func (l *lanes) put(index int, v vec, keep uint32) {
	to := vectorAt(index, l.chunk)
	if keep != 0 {
		v = l.logic(first&^third|second&third, v, to, l.pool(keep))
	}
	l.evex(vstore, l.loaded(v).reg, 0, to, l.exec())
}

// join turns dwords into 64-bit elements, eight to a register, in an order that split undoes.
func (l *lanes) join(p pair) pair {
	low, high := l.loaded(p[0]), l.loaded(p[1])
	return pair{l.op(vunpackLow, low, high), l.op(vunpackHigh, low, high)}
}

func (l *lanes) split(p pair) pair {
	return pair{l.op(vshuffle, p[0], p[1], 0x88), l.op(vshuffle, p[0], p[1], 0xdd)}
}

func (l *lanes) both(op opcode, a, b pair, immediate ...byte) pair {
	return pair{l.op(op, a[0], b[0], immediate...), l.op(op, a[1], b[1], immediate...)}
}

// table returns a constant whose lanes are a function of their number in the chunk.
func (l *lanes) table(f func(lane uint32) uint32) vec {
	var dwords [chunkLanes]uint32
	for i := range dwords {
		dwords[i] = f(uint32(i))
	}
	return l.pool(dwords[:]...)
}
