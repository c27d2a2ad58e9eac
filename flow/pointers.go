package flow

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// pointedAt lists the functions to which the object has or makes a pointer. Any kernel may
// call them, since one can leave a pointer in memory for another. Finding them reads all the code.
func pointedAt(obj *codeobj.Object, set *isa.Set) []uint64 {
	type pointers []uint64
	return codeobj.Derived(obj, func() (addresses pointers) {
		for _, relocation := range obj.Relocations() {
			if address := relocation.Symbol.Value + uint64(relocation.Addend); obj.Code(address) != nil {
				addresses = append(addresses, address)
			}
		}
		for address, u := range sweep(obj, set) {
			if u&made != 0 && (u&passedOn != 0 || u&called == 0) && isFunction(obj, set, address) {
				addresses = append(addresses, address)
			}
		}
		return addresses
	})
}

// use is what code does with an address that it computes.
type use uint8

const (
	made     use = 1 << iota
	called       // or spilled, as unoptimised code does with a callee's address
	passedOn     // to anything else
)

// sweep reads all code in address order, which finds the functions of stripped code too.
func sweep(obj *codeobj.Object, set *isa.Set) map[uint64]use {
	uses := map[uint64]use{}
	for _, section := range obj.Sections() {
		var state values
		for at, code := section.Address, obj.Code(section.Address); len(code) >= 4; {
			size := 4
			if inst, err := set.Decode(code); err == nil {
				size = inst.Size()
				state.noteUses(inst, uses)
				if address, ok := state.step(Inst{inst, at}); ok {
					if uses[address] == made { // the last time, it went on by a way that is not followed here
						uses[address] |= passedOn
					}
					uses[address] = uses[address]&^called | made
				}
			}
			at, code = at+uint64(size), code[size:]
		}
	}
	return uses
}

func (v *values) noteUses(inst isa.Inst, uses map[uint64]use) {
	u := passedOn
	switch inst.Op() {
	case isa.SMovB32, isa.SMovB64: // step follows the copy
		return
	case isa.SSwappcB64, isa.SSetpcB64, isa.VWritelaneB32:
		u = called
	}
	var buf [maxAccesses]isa.Access
	for _, access := range inst.Accesses(buf[:0]) {
		r := access.Reg
		for i := r.Index; access.Read && r.File == isa.Scalar && i < min(r.Index+r.Count, sccSlot); i++ {
			if v[i].kind == highHalf {
				uses[v[i].bits] |= u
			}
		}
	}
}
