package isa

import (
	"strconv"
	"sync"
)

// Op is an operation, whatever its encoding and however a generation spells it: VAddCoU32 is
// v_add_u32 on gfx8 and v_add_co_u32 later. The names are those of LLVM's pseudo opcodes.
// The numbers may change between releases, and 0 is no operation.
type Op uint16

// String returns the name in lower case, such as "global_load_dword".
func (op Op) String() string {
	if op == 0 || op >= NumOps {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}

var opsByName = sync.OnceValue(func() map[string]Op {
	ops := make(map[string]Op, NumOps)
	for op := Op(1); op < NumOps; op++ {
		ops[opNames[op]] = op
	}
	return ops
})

// OpNamed is the inverse of [Op.String].
func OpNamed(name string) (Op, bool) {
	op, ok := opsByName()[name]
	return op, ok
}
