package native

import "unsafe"

// A scalar operation finds its sources in rax and rcx. It leaves its result in rax, and returns the
// condition of the host's flags that becomes SCC.
type scalarDefinition func(b *Builder) (condition int)

const keepsSCC = -1

var scalars = map[string]scalarDefinition{}

func init() {
	defineScalarArithmetic()
	for width, wide := range map[string]bool{"32": false, "64": true} {
		defineScalarLogic(width, wide)
		for name, conditions := range map[string][2]int{
			"eq": {equal, equal}, "lg": {notEqual, notEqual}, "lt": {below, less}, "le": {notAbove, notGreater}, "gt": {above, greater}, "ge": {notBelow, notLess},
		} {
			scalars["s_cmp_"+name+"_u"+width], scalars["s_cmp_"+name+"_i"+width] = one(wide, cmp, conditions[0]), one(wide, cmp, conditions[1])
		}
	}
}

// one is an operation that one instruction of the host does.
func one(wide bool, opcode, condition int) scalarDefinition {
	return func(b *Builder) int {
		if opcode == adc || opcode == sbb {
			b.general(false, bitTest, bt, scalarAt(sccIndex), 0)
		}
		b.general(wide, opcode, rax, register(rcx))
		return condition
	}
}

func defineScalarArithmetic() {
	scalars["s_add_u32"], scalars["s_sub_u32"] = one(false, add, below), one(false, sub, below)
	scalars["s_addc_u32"], scalars["s_subb_u32"] = one(false, adc, below), one(false, sbb, below)
	scalars["s_add_i32"], scalars["s_sub_i32"] = one(false, add, overflow), one(false, sub, overflow)
	scalars["s_add_u64"], scalars["s_sub_u64"] = one(true, add, keepsSCC), one(true, sub, keepsSCC)
	scalars["s_mul_i32"], scalars["s_mul_u64"] = one(false, imul, keepsSCC), one(true, imul, keepsSCC)
	for name, op := range map[string]gpr{"s_mul_hi_u32": mul, "s_mul_hi_i32": signedMul} {
		scalars[name] = func(b *Builder) int {
			b.general(false, unary, op, register(rcx))
			b.general(false, mov, rax, register(rdx))
			return keepsSCC
		}
	}
	for name, firstWins := range map[string]int{"s_min_u32": below, "s_min_i32": less, "s_max_u32": notBelow, "s_max_i32": notLess} {
		scalars[name] = func(b *Builder) int {
			b.general(false, cmp, rax, register(rcx))
			b.general(false, cmov+(firstWins^1), rax, register(rcx))
			return firstWins
		}
	}
}

func defineScalarLogic(width string, wide bool) {
	scalars["s_mov_b"+width] = func(*Builder) int { return keepsSCC }
	scalars["s_cselect_b"+width] = func(b *Builder) int {
		b.general(false, bitTest, bt, scalarAt(sccIndex), 0)
		b.general(wide, cmov+notBelow, rax, register(rcx))
		return keepsSCC
	}
	scalars["s_bcnt1_i32_b"+width] = func(b *Builder) int {
		b.general(wide, popcnt, rax, register(rax))
		return notEqual
	}
	for name, op := range map[string]int{"s_and": and, "s_or": or, "s_xor": xor} {
		scalars[name+"_b"+width] = one(wide, op, notEqual)
		for suffix, inverted := range map[string]gpr{"n1_b": rax, "n2_b": rcx} {
			scalars[name+suffix+width] = func(b *Builder) int {
				b.general(wide, unary, not, register(inverted))
				return one(wide, op, notEqual)(b)
			}
		}
	}
	for name, op := range map[string]gpr{"s_lshl_b": shl, "s_lshr_b": shr, "s_ashr_i": sar} {
		scalars[name+width] = func(b *Builder) int {
			b.general(wide, shiftByCL, op, register(rax))
			b.general(wide, test, rax, register(rax))
			return notEqual
		}
	}
}

// Scalar emits the operation that package alu has by that name, or reports false. saved gets the second source.
func (b *Builder) Scalar(name string, x, y Operand, result, saved Result) bool {
	definition := scalars[name]
	if definition == nil {
		return false
	}
	b.read(rax, x)
	b.read(rcx, y)
	if saved.Dwords != 0 {
		b.general(true, mov, rbx, register(rcx))
	}
	if condition := definition(b); condition != keepsSCC {
		b.general(false, set+condition, 0, register(rdx))
		b.general(false, movzxByte, rdx, register(rdx))
		b.general(false, movTo, rdx, scalarAt(sccIndex))
	}
	b.write(saved, rbx)
	b.write(result, rax)
	return true
}

// Branch sets the frame's PC to target if tested is zero, or if it is not.
func (b *Builder) Branch(tested Operand, ifZero bool, target uint64) bool {
	stay := new(label)
	b.read(rax, tested)
	b.general(true, test, rax, register(rax))
	b.jumpIf(equal^flag(ifZero), stay)
	b.moveImmediate(rax, target)
	b.general(true, movTo, rax, inFrame(unsafe.Offsetof(frame.PC)))
	b.bind(stay)
	return true
}
