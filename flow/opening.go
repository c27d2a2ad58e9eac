package flow

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// Opening returns how many waits the block starts with, and whether it opens as every
// compiled function does: by waiting for all the loads that its caller may have left.
func (b *Block) Opening() (waits int, compiled bool) {
	loads, lds := false, false
	for ; waits < len(b.Insts); waits++ {
		wait, ok := b.Insts[waits].Waits()
		if !ok {
			break
		}
		loads, lds = loads || wait.Load == 0, lds || wait.LDS == 0
	}
	return waits, loads && lds
}

// isFunction reports whether a function's symbol starts at address, or code that opens as a compiled one.
func isFunction(obj *codeobj.Object, set *isa.Set, address uint64) bool {
	if function, ok := obj.FunctionAt(address); ok && function.Address == address {
		return obj.Kernel(function.Name) == nil
	}
	const counters = 7 // each may have a wait of its own
	head := Block{Insts: make([]Inst, 0, counters)}
	for code := obj.Code(address); len(head.Insts) < counters; {
		inst, err := set.Decode(code)
		if err != nil {
			break
		}
		head.Insts, code = append(head.Insts, Inst{Inst: inst}), code[inst.Size():]
	}
	_, compiled := head.Opening()
	return compiled
}
