package shader

import (
	"encoding/binary"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

const (
	maxAccess  = 16 // bytes for one lane
	noRegister = -1
)

var le = binary.LittleEndian

// access is what each lane does at its address, wherever that lies.
type access struct {
	size   int // bytes
	data   int // the first register that is sent, or noRegister for a load
	result int // the first that is filled, or noRegister

	// For less than a dword:
	signed bool
	shift  uint32 // where the value lies in its register
	keep   uint32 // the bits that a load leaves alone

	atomic alu.Atomic
	second int // the atomic's other operand, or noRegister
}

func (a *access) writes() bool { return a.data != noRegister }

// dword returns the access to the i-th dword alone.
func (a *access) dword(i int) access {
	part := *a
	if part.size = min(a.size, 4); a.writes() {
		part.data += i
	} else {
		part.result += i
	}
	return part
}

var accessSizes = map[string]int{
	"byte": 1, "ubyte": 1, "sbyte": 1, "b8": 1, "u8": 1, "i8": 1,
	"short": 2, "ushort": 2, "sshort": 2, "b16": 2, "u16": 2, "i16": 2,
	"dword": 4, "b32": 4, "dwordx2": 8, "b64": 8, "dwordx3": 12, "b96": 12, "dwordx4": 16, "b128": 16, "dwordx8": 32, "dwordx16": 64,
}

// plainAccess reads the end of a load's or store's name, such as "sbyte_d16_hi".
func plainAccess(suffix string, reg int, store bool) (access, bool) {
	size, half, _ := strings.Cut(suffix, "_")
	a := access{size: accessSizes[size], data: noRegister, result: reg, second: noRegister}
	a.signed = size == "sbyte" || size == "sshort" || size == "i8" || size == "i16"
	if store {
		a.data, a.result = reg, noRegister
	}
	switch half {
	case "d16":
		a.keep = 0xffff0000
	case "d16_hi":
		a.shift, a.keep = 16, 0xffff
	}
	return a, a.size != 0 && (half == "" || a.keep != 0)
}

// atomicSpellings maps the ends of instruction names to those of package alu, with _x2 for 64 bits.
var atomicSpellings = strings.NewReplacer(
	"pk_add", "pk_add", "add_f32", "fadd", "add_f64", "fadd_x2", "min_f32", "fmin", "min_f64", "fmin_x2", "max_f32", "fmax", "max_f64", "fmax_x2",
	"min_i", "smin_u", "max_i", "smax_u", "min_u", "umin_u", "max_u", "umax_u", "wrxchg", "swap", "sub_clamp", "csub",
	"cmpstore_f", "fcmpswap_u", "cmpst_f", "fcmpswap_u", "cmpstore", "cmpswap", "cmpst", "cmpswap",
)

var atomicWidths = strings.NewReplacer("_u32", "", "_b32", "", "_u64", "_x2", "_b64", "_x2")

// atomicAccess reads the end of an atomic's name. Its registers are yet to be set.
func atomicAccess(suffix string) (access, bool) {
	name, wide := strings.CutSuffix(atomicWidths.Replace(atomicSpellings.Replace(suffix)), "_x2")
	a := access{size: 4 << bit(wide), result: noRegister, second: noRegister}
	a.atomic = alu.AtomicNamed(name, a.size)
	return a, a.atomic != nil
}

// perform makes the access for the active lanes, each at its offset minus bias in memory, which holds them all.
// Other threads may use memory if it is shared.
func (a *access) perform(w *wave, memory []byte, offsets *simd.Lanes, bias uint32, active uint64, shared bool) {
	switch dwords := a.size / 4; {
	case a.atomic != nil:
		a.update(w, memory, offsets, bias, active, shared)
	case dwords == 0:
		a.moveSmall(w, memory, offsets, bias, active)
	case a.writes():
		if mover := simd.Scatters[dwords]; mover != nil && active == w.all {
			mover(&w.v[a.data], &memory[0], offsets, bias, w.lanes)
		} else {
			simd.Scatter(w.v[a.data:][:dwords], memory, offsets, bias, active)
		}
	default:
		if mover := simd.Gathers[dwords]; mover != nil && active == w.all {
			mover(&w.v[a.result], &memory[0], offsets, bias, w.lanes)
		} else {
			simd.Gather(w.v[a.result:][:dwords], memory, offsets, bias, active)
		}
	}
}

func (a *access) moveSmall(w *wave, memory []byte, offsets *simd.Lanes, bias uint32, active uint64) {
	if a.writes() {
		data := &w.v[a.data]
		for lane := range eachLane(active) {
			if at, x := offsets[lane]-bias, data[lane]>>a.shift; a.size == 1 {
				memory[at] = byte(x)
			} else {
				le.PutUint16(memory[at:], uint16(x))
			}
		}
		return
	}
	result, sign := &w.v[a.result], bit(a.signed)<<(8*a.size-1)
	for lane := range eachLane(active) {
		at := offsets[lane] - bias
		x := uint32(memory[at])
		if a.size == 2 {
			x = uint32(le.Uint16(memory[at:]))
		}
		result[lane] = result[lane]&a.keep | ((x^sign)-sign)<<a.shift&^a.keep
	}
}

func (a *access) update(w *wave, memory []byte, offsets *simd.Lanes, bias uint32, active uint64, shared bool) {
	operand := func(reg, lane int) uint64 {
		if reg == noRegister {
			return 0
		}
		return (uint64(w.v[reg][lane]) | uint64(w.v[reg+1][lane])<<32) & (1<<(8*a.size) - 1)
	}
	for lane := range eachLane(active) {
		cell := memory[offsets[lane]-bias:][:a.size]
		old := a.exchange(w.mode, cell, operand(a.data, lane), operand(a.second, lane), shared)
		if a.result != noRegister {
			if w.v[a.result][lane] = uint32(old); a.size == 8 {
				w.v[a.result+1][lane] = uint32(old >> 32)
			}
		}
	}
}

// exchange applies the atomic to one cell, and returns what it held.
func (a *access) exchange(mode alu.Mode, cell []byte, data, second uint64, shared bool) uint64 {
	switch p := unsafe.Pointer(&cell[0]); {
	case !shared && a.size == 4:
		old := uint64(le.Uint32(cell))
		le.PutUint32(cell, uint32(a.atomic(mode, old, data, second)))
		return old
	case !shared:
		old := le.Uint64(cell)
		le.PutUint64(cell, a.atomic(mode, old, data, second))
		return old
	case a.size == 4:
		for {
			old := atomic.LoadUint32((*uint32)(p))
			if atomic.CompareAndSwapUint32((*uint32)(p), old, uint32(a.atomic(mode, uint64(old), data, second))) {
				return uint64(old)
			}
		}
	default:
		for {
			old := atomic.LoadUint64((*uint64)(p))
			if atomic.CompareAndSwapUint64((*uint64)(p), old, a.atomic(mode, old, data, second)) {
				return old
			}
		}
	}
}

// miss makes the access for lanes that are out of range: they read zeros, and write nothing.
func (a *access) miss(w *wave, lanes uint64) {
	if a.result == noRegister || lanes == 0 {
		return
	}
	for i := range divideUp(a.size, 4) {
		simd.Merge(&w.v[a.result+i], &zeros[0], lanes, a.keep, w.lanes)
	}
}
