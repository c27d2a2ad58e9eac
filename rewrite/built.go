package rewrite

import "github.com/wavegraft/wavegraft/isa"

// built remembers the latest instructions that Builder.Op made, since probes repeat themselves.
type built [1 << builtBits]struct {
	request opRequest
	inst    isa.Inst
}

const builtBits = 9

type opRequest struct {
	set      *isa.Set
	operands [len(sources)]isa.Operand
	result   isa.Reg
	op       isa.Op
}

func (r *opRequest) slot() uint64 {
	const mixer = 0x9e3779b97f4a7c15
	hash := (uint64(r.op)<<16 | uint64(r.result.Index)) * mixer
	for i := range r.operands {
		hash = (hash + r.operands[i].Value + uint64(r.operands[i].Reg.Index)<<8) * mixer
	}
	return hash >> (64 - builtBits)
}

func (c *built) get(r *opRequest) (isa.Inst, error) {
	known := &c[r.slot()]
	if known.request != *r {
		inst, err := r.build()
		if err != nil {
			return inst, err
		}
		known.request, known.inst = *r, inst
	}
	return known.inst, nil
}

func (r *opRequest) build() (isa.Inst, error) {
	role := isa.VDst
	if r.result.File == isa.Scalar {
		role = isa.SDst
	}
	var result isa.Operand
	if r.result != none {
		result = r.result.Operand()
	}
	return r.set.Build(r.op, role.Is(result), sources[0].Is(r.operands[0]), sources[1].Is(r.operands[1]), sources[2].Is(r.operands[2]))
}
