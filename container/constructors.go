package container

import (
	"debug/elf"
	"maps"
	"math"

	"golang.org/x/arch/x86/x86asm"
)

// registers holds the constants that x86 registers are known to hold.
type registers map[x86asm.Reg]uint64

// constructorWalk reads the calls with which HIP's constructors register kernels:
//
//	__hipRegisterFatBinary(wrapper)
//	__hipRegisterFunction(module, handle, name, name, -1, ...)
//
// They are told by their arguments, so they are found in a stripped file too.
type constructorWalk struct {
	*stubFinder
	bundles map[uint64]int // by address
	walked  map[uint64]bool
	budget  int64 // instructions

	// What the current constructor registers. In its code, the kernels may come before the bundle.
	bundle  int
	handles map[string]uint64
}

func (f *stubFinder) readConstructors() {
	w := &constructorWalk{stubFinder: f, bundles: make(map[uint64]int), walked: make(map[uint64]bool), budget: f.host.at.size}
	for _, s := range f.host.holders {
		address, _ := f.addressOf(s)
		for _, u := range s.units {
			if len(u.entries) > 0 {
				w.bundles[address+uint64(u.at.start-s.at.start)] = u.entries[0].Bundle
			}
		}
	}
	tags := f.host.dynamic()
	size := f.host.dynamicTable(tags, elf.DT_INIT_ARRAY, elf.DT_INIT_ARRAYSZ).size
	for i := range uint64(size / 8) {
		w.bundle, w.handles = 0, make(map[string]uint64)
		w.walk(f.word(first(tags[elf.DT_INIT_ARRAY])+8*i), true)
		for kernel, handle := range w.handles {
			f.register(w.bundle, kernel, handle)
		}
	}
}

// walk reads a function straight through. The kernels may be registered in a
// function of their own, so it follows a constructor's calls one level down.
func (w *constructorWalk) walk(address uint64, followCalls bool) {
	const longestInstruction = 15
	if w.walked[address] || !w.isCode(address) {
		return
	}
	w.walked[address] = true
	known := make(registers)
	var code []byte
	var furthest uint64 // that a jump within the function leads to
	for ; w.budget > 0; w.budget-- {
		if len(code) < longestInstruction {
			code, _ = w.loaded(address).first(pageSize).bytes()
		}
		inst, err := decodeX86(code)
		if err != nil {
			return
		}
		code, address = code[inst.Len:], address+uint64(inst.Len)
		distance, direct := inst.Args[0].(x86asm.Rel)
		// A long jump that is always taken is a call at the function's end.
		isTailCall := inst.Op == x86asm.JMP && inst.PCRel != 1
		switch {
		case inst.Op == x86asm.CALL || isTailCall:
			if !w.noteCall(known) && direct && followCalls {
				w.walk(address+uint64(distance), false)
			}
			maps.DeleteFunc(known, func(r x86asm.Reg, _ uint64) bool { return r != x86asm.RBX && r != x86asm.RBP && r < x86asm.R12 })
		case direct:
			furthest = max(furthest, address+uint64(distance))
		default:
			w.track(known, inst, address)
		}
		if (isTailCall || inst.Op == x86asm.RET) && address > furthest {
			return
		}
	}
}

// noteCall reports whether a call with these arguments registers something.
func (w *constructorWalk) noteCall(known registers) bool {
	switch wrapper, name := known[x86asm.RDI], known[x86asm.RDX]; {
	case name != 0 && name == known[x86asm.RCX] && uint32(known[x86asm.R8]) == math.MaxUint32:
		w.handles[w.text(name)] = known[x86asm.RSI]
	case wrapper != 0 && w.word(wrapper) == wrapperWord:
		w.bundle = w.bundles[w.word(wrapper+8)]
	default:
		return false
	}
	return true
}

// decodeX86 takes the landing pad of -fcf-protection, which the decoder does not know, for a no-op.
func decodeX86(code []byte) (x86asm.Inst, error) {
	const endbr64 = "\xf3\x0f\x1e\xfa"
	if has(code, endbr64) {
		return x86asm.Inst{Op: x86asm.NOP, Len: len(endbr64)}, nil
	}
	return x86asm.Decode(code, 64)
}

// track applies an instruction that ends at next to what is known.
func (w *constructorWalk) track(known registers, inst x86asm.Inst, next uint64) {
	destination, ok := inst.Args[0].(x86asm.Reg)
	if !ok || inst.Op == x86asm.PUSH || inst.Op == x86asm.CMP || inst.Op == x86asm.TEST {
		return
	}
	var value uint64
	switch source := inst.Args[1].(type) {
	case x86asm.Imm:
		value = uint64(source)
	case x86asm.Reg:
		value = known[widen(source)]
	case x86asm.Mem:
		if source.Base != x86asm.RIP {
			break
		}
		if value = next + uint64(int32(source.Disp)); inst.Op == x86asm.MOV {
			value = w.word(value)
		}
	}
	if inst.Op != x86asm.MOV && inst.Op != x86asm.LEA {
		value = 0
	}
	known[widen(destination)] = value
}

func widen(r x86asm.Reg) x86asm.Reg {
	if r >= x86asm.EAX && r <= x86asm.R15L {
		return r - x86asm.EAX + x86asm.RAX
	}
	return r
}
