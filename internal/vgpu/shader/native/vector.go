package native

import "github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"

// VectorOp is an operation of package alu with its operands.
type VectorOp struct {
	Name   string
	Floats bool // it depends on the floating-point mode
	Src    [3]Operand
	MaskIn Operand

	Dst, Dwords int
	Shape       simd.Shape // applied to a result of one dword
	Keep        uint32     // bits of the destination that stay
	MaskOut     [2]Result
}

// definition is an operation on sixteen lanes. Flags, if it has any, are left in k5.
type definition struct {
	guard func(l *lanes, a, b, c pair) // exits for the sources that body would get wrong
	body  func(l *lanes, a, b, c pair) pair
}

var definitions = map[string]definition{}

func define(name string, body func(l *lanes, a, b, c pair) pair) {
	definitions[name] = definition{body: body}
}

// define32 defines an operation whose operands are single dwords.
func define32(name string, body func(l *lanes, a, b, c vec) vec) {
	define(name, func(l *lanes, a, b, c pair) pair { return pair{body(l, a[0], b[0], c[0])} })
}

func defineBinary(name string, op opcode) {
	define32(name, func(l *lanes, a, b, _ vec) vec { return l.op(op, a, b) })
}

// Vector emits operations that all read before any writes, as the halves of a packed or dual instruction do.
// Only one may write a mask. It reports false, and emits nothing, if it lacks one of them.
func (b *Builder) Vector(ops ...VectorOp) bool {
	for _, op := range ops {
		if definitions[op.Name].body == nil {
			return false
		}
	}
	for _, op := range ops {
		b.Floats = b.Floats || op.Floats
		for chunk := 0; chunk < b.chunks() && definitions[op.Name].guard != nil; chunk++ {
			l := &lanes{Builder: b, chunk: chunk, maskIn: op.MaskIn}
			definitions[op.Name].guard(l, l.source(op.Src[0]), l.source(op.Src[1]), l.source(op.Src[2]))
		}
	}
	for chunk := range b.chunks() {
		(&lanes{Builder: b, chunk: chunk}).vector(ops)
	}
	for _, op := range ops {
		for _, to := range op.MaskOut {
			b.write(to, rax)
		}
	}
	return true
}

func (l *lanes) vector(ops []VectorOp) {
	results := make([]pair, len(ops))
	for i, op := range ops {
		l.maskIn = op.MaskIn
		results[i] = definitions[op.Name].body(l, l.source(op.Src[0]), l.source(op.Src[1]), l.source(op.Src[2]))
		if op.MaskOut != [2]Result{} {
			l.collectFlags()
		}
		for dword := range op.Dwords {
			results[i][dword] = l.loaded(l.reshaped(results[i][dword], op.Shape))
		}
	}
	for i, op := range ops {
		for dword := range op.Dwords {
			l.put(op.Dst+dword, results[i][dword], op.Keep)
		}
	}
}

// collectFlags adds those of this chunk to rax.
func (l *lanes) collectFlags() {
	if l.chunk == 0 {
		l.vex(kmovwTo, int(rax), register(k5))
		return
	}
	l.vex(kmovwTo, int(rcx), register(k5))
	l.general(true, shiftImmediate, shl, register(rcx), byte(chunkLanes*l.chunk))
	l.general(true, or, rax, register(rcx))
}

// ReadLane copies one lane of a vector register to a scalar: the first active one if lane is negative.
func (b *Builder) ReadLane(to Result, from, lane int) bool {
	source := vectorAt(from, 0).plus(4 * int32(max(lane, 0)))
	if lane < 0 {
		b.general(b.lanes == 64, tzcnt, rcx, scalarAt(execIndex))
		b.withImmediate(false, and, register(rcx), int32(b.lanes-1))
		b.general(false, shiftImmediate, shl, register(rcx), 2)
		source = source.by(int(rcx))
	}
	b.general(false, mov, rax, source)
	b.write(to, rax)
	return true
}

// WriteLane is the reverse of ReadLane.
func (b *Builder) WriteLane(to, lane int, from Operand) bool {
	b.read(rax, from)
	b.general(false, movTo, rax, vectorAt(to, 0).plus(4*int32(lane)))
	return true
}
