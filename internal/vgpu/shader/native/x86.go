package native

import (
	"encoding/binary"
	"fmt"
)

// This file encodes the few x86-64 instructions that the translation uses.

type (
	gpr  int
	mask int // k0 to k7; as a write mask, 0 is none
)

const (
	rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10 gpr = 0, 1, 2, 3, 6, 7, 8, 9, 10

	k5, k6 mask = 5, 6
)

// operand is a register of any kind, or memory.
type operand struct {
	memory    bool
	reg       int // or the base
	indexed   bool
	index     int // a general or a vector register
	offset    int32
	label     *label // in the place of a base
	broadcast bool   // one dword stands for all
}

func register[T ~int](r T) operand      { return operand{reg: int(r)} }
func at(base gpr, offset int32) operand { return operand{memory: true, reg: int(base), offset: offset} }

func (o operand) plus(offset int32) operand {
	o.offset += offset
	return o
}

func (o operand) by(index int) operand {
	o.indexed, o.index = true, index
	return o
}

func (o operand) everywhere() operand {
	o.broadcast = true
	return o
}

type label struct{ position int }

// reference is a 32-bit distance to a label, from the end of its instruction.
type reference struct {
	at, end int
	to      *label
}

type constant struct {
	label  *label
	dwords []uint32
}

type assembler struct {
	code       []byte
	references []reference
	deferred   []func()
	constants  []constant
	pooled     map[string]*label
}

func (a *assembler) bind(l *label) { l.position = len(a.code) }

// outOfLine returns the label of rarely run code, which is emitted behind the rest.
func (a *assembler) outOfLine(emit func()) *label {
	l := new(label)
	a.deferred = append(a.deferred, func() {
		a.bind(l)
		emit()
	})
	return l
}

func (a *assembler) refer(to *label, trailing int) {
	a.references = append(a.references, reference{len(a.code), len(a.code) + 4 + trailing, to})
	a.code = append(a.code, 0, 0, 0, 0)
}

func (a *assembler) resolve() {
	for _, r := range a.references {
		binary.LittleEndian.PutUint32(a.code[r.at:], uint32(r.to.position-r.end))
	}
}

// pool returns a constant in memory: one dword for all lanes, or sixteen.
func (a *assembler) pool(dwords ...uint32) operand {
	key := fmt.Sprint(dwords)
	if a.pooled == nil {
		a.pooled = map[string]*label{}
	}
	if a.pooled[key] == nil {
		a.pooled[key] = new(label)
		a.constants = append(a.constants, constant{a.pooled[key], dwords})
	}
	return operand{memory: true, label: a.pooled[key], broadcast: len(dwords) == 1}
}

// modRM emits the bytes from ModR/M on. A short displacement counts in units of scale; 0 rules it out.
func (a *assembler) modRM(reg int, rm operand, scale int32, immediate []byte) {
	const needsSIB, relative = 4, 5
	mode, base := byte(3), byte(rm.reg&7)
	switch {
	case rm.label != nil:
		mode, base = 0, relative
	case !rm.memory:
	case scale != 0 && rm.offset%scale == 0 && rm.offset/scale == int32(int8(rm.offset/scale)):
		mode = 1
	default:
		mode = 2
	}
	if rm.indexed {
		a.code = append(a.code, mode<<6|byte(reg&7)<<3|needsSIB, byte(rm.index&7)<<3|base)
	} else {
		a.code = append(a.code, mode<<6|byte(reg&7)<<3|base)
	}
	switch mode {
	case 0:
		a.refer(rm.label, len(immediate))
	case 1:
		a.code = append(a.code, byte(rm.offset/scale))
	case 2:
		a.code = binary.LittleEndian.AppendUint32(a.code, uint32(rm.offset))
	}
	a.code = append(a.code, immediate...)
}

// Opcodes of general instructions, as "op register, operand" unless the name says To.
const (
	add, or, adc, sbb, and, sub, xor, cmp = 0x03, 0x0b, 0x13, 0x1b, 0x23, 0x2b, 0x33, 0x3b

	test, movTo, mov, lea, imul, movzxByte = 0x85, 0x89, 0x8b, 0x8d, 0x0faf, 0x0fb6
	popcnt, tzcnt                          = 0xf30fb8, 0xf30fbc

	cmov, set = 0x0f40, 0x0f90 // plus a condition

	// For these, the register's place holds the operation.
	arithmeticImmediate, shiftImmediate, shiftByCL, unary, bitTest, moveByte = 0x81, 0xc1, 0xd3, 0xf7, 0x0fba, 0xc6

	shl, shr, sar, not, mul, signedMul, bt gpr = 4, 5, 7, 2, 4, 5, 4
)

// The conditions. Each has its opposite at the number with the lowest bit flipped.
const overflow, below, notBelow, equal, notEqual, notAbove, above, less, notLess, notGreater, greater = 0, 2, 3, 4, 5, 6, 7, 12, 13, 14, 15

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func (a *assembler) general(wide bool, opcode int, reg gpr, rm operand, immediate ...byte) {
	if prefix := byte(opcode >> 16); prefix != 0 {
		a.code = append(a.code, prefix)
	}
	if rex := flag(wide)<<3 | byte(reg>>3<<2) | byte(rm.index>>3<<1) | byte(rm.reg>>3); rex != 0 {
		a.code = append(a.code, 0x40|rex)
	}
	if escape := byte(opcode >> 8); escape != 0 {
		a.code = append(a.code, escape)
	}
	a.code = append(a.code, byte(opcode))
	a.modRM(int(reg), rm, 1, immediate)
}

// withImmediate emits add, cmp or the like with a constant, which is sign-extended.
func (a *assembler) withImmediate(wide bool, opcode int, rm operand, value int32) {
	a.general(wide, arithmeticImmediate, gpr(opcode>>3), rm, binary.LittleEndian.AppendUint32(nil, uint32(value))...)
}

// moveImmediate leaves the flags alone.
func (a *assembler) moveImmediate(to gpr, value uint64) {
	wide := flag(value>>32 != 0)
	a.code = append(a.code, 0x40|wide<<3|byte(to>>3), 0xb8|byte(to&7))
	a.code = append(a.code, binary.LittleEndian.AppendUint64(nil, value)[:4<<wide]...)
}

func (a *assembler) jumpIf(condition byte, to *label) {
	a.code = append(a.code, 0x0f, 0x80|condition)
	a.refer(to, 0)
}

func (a *assembler) jump(to *label) {
	a.code = append(a.code, 0xe9)
	a.refer(to, 0)
}

// opcode is a vector instruction: its W bit, implied prefix, opcode map and byte, as Intel's manual lists them.
type opcode uint32

const (
	w1                      opcode = 1 << 20
	p66, pF3, pF2           opcode = 1 << 16, 2 << 16, 3 << 16
	map0F, map0F38, map0F3A opcode = 1 << 8, 2 << 8, 3 << 8

	op66, op6638, op663A = p66 | map0F, p66 | map0F38, p66 | map0F3A

	kmovw, kmovwFrom, kmovwTo, kortestw, vmovdTo = map0F | 0x90, map0F | 0x92, map0F | 0x93, map0F | 0x98, op66 | 0x7e

	vload, vstore, vbroadcast, vbroadcastFrom = pF3 | map0F | 0x6f, pF3 | map0F | 0x7f, op6638 | 0x58, op6638 | 0x7c
	vgather, vscatter, vpermd, vpermi2d       = op6638 | 0x90, op6638 | 0xa0, op6638 | 0x36, op6638 | 0x76
	vadd, vsub, vmul                          = op66 | 0xfe, op66 | 0xfa, op6638 | 0x40
	vmulWide, vmulWideSigned                  = w1 | op66 | 0xf4, w1 | op6638 | 0x28
	vand, vor, vxor, vternary, vblend         = op66 | 0xdb, op66 | 0xeb, op66 | 0xef, op663A | 0x25, op6638 | 0x64
	vshl, vshr, vsar, vshiftImmediate         = op6638 | 0x47, op6638 | 0x45, op6638 | 0x46, op66 | 0x72
	vminSigned, vmin, vmaxSigned, vmax        = op6638 | 0x39, op6638 | 0x3b, op6638 | 0x3d, op6638 | 0x3f
	vcmp, vcmpSigned, vtest, vfromMask        = op663A | 0x1e, op663A | 0x1f, op6638 | 0x27, pF3 | map0F38 | 0x38
	vunpackLow, vunpackHigh, vshuffle         = op66 | 0x62, op66 | 0x6a, map0F | 0xc6
	vleadingZeros, vnarrow, vwiden            = op6638 | 0x44, pF3 | map0F38 | 0x33, op6638 | 0x33

	// These are for f32; see double.
	fadd, fmul, fsub, fdiv, fsqrt, fcmp = map0F | 0x58, map0F | 0x59, map0F | 0x5c, map0F | 0x5e, map0F | 0x51, map0F | 0xc2
	fma231, frange, fround, fscale      = op6638 | 0xb8, op663A | 0x50, op663A | 0x08, op6638 | 0x2c

	fromSigned, fromUnsigned, toSigned, toUnsigned = map0F | 0x5b, pF2 | map0F | 0x7a, pF3 | map0F | 0x5b, map0F | 0x78
	fromHalf, toHalf                               = op6638 | 0x13, op663A | 0x1d
)

// double returns the f64 form of an f32 instruction.
func double(op opcode) opcode {
	if op == fround {
		op++
	}
	return op | w1 | p66
}

// The predicates of vcmp.
const isEqual, isLess, isAtMost, isNotEqual, isAtLeast, isGreater = 0, 1, 2, 4, 5, 6

// vex emits an instruction on mask registers, or on the lowest lane.
func (a *assembler) vex(op opcode, reg int, rm operand) {
	a.code = append(a.code, 0xc4, ^byte(reg>>3<<7|rm.index>>3<<6|rm.reg>>3<<5)&0xe0|byte(op>>8), 0x78|byte(op>>16&3), byte(op))
	a.modRM(reg, rm, 1, nil)
}

// evex emits an instruction on 512 bits. It keeps the lanes of its result that k leaves out.
func (a *assembler) evex(op opcode, reg, second int, rm operand, k mask, immediate ...byte) {
	x, scale := rm.index>>3&1, int32(chunkSize)
	switch {
	case !rm.memory:
		x = rm.reg >> 4
	case op == vgather || op == vscatter:
		second, scale = rm.index&16, 4
	case rm.broadcast || op == vbroadcast:
		scale = 4
	}
	a.code = append(a.code, 0x62,
		^byte(reg>>3&1<<7|x<<6|rm.reg>>3&1<<5|reg>>4<<4)&0xf0|byte(op>>8),
		byte(op>>20<<7)|^byte(second<<3)&0x78|4|byte(op>>16&3),
		0x40|flag(rm.broadcast)<<4|^byte(second>>4<<3)&8|byte(k), byte(op))
	a.modRM(reg, rm, scale, immediate)
}
