package capture

import (
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// needs is what a kernel's instructions, callees included, depend on beside its arguments.
type needs struct {
	addresses   bool // in its code object
	textures    bool
	gridBarrier bool
}

func (r *Recorder) needsOf(object *codeobj.Object, kernel *codeobj.Kernel) (n needs) {
	if known, ok := r.needs.Load(kernel); ok {
		return known.(needs)
	}
	defer func() { r.needs.Store(kernel, n) }()
	graph, err := flow.Build(object, kernel)
	if err != nil {
		return needs{addresses: true}
	}
	for _, block := range graph.Blocks {
		for _, inst := range block.Insts {
			n.addresses = n.addresses || inst.Op() == isa.SGetpcB64
			n.gridBarrier = n.gridBarrier || inst.Op() == isa.DsGwsBarrier
			// Ray tracing's image instructions read plain memory.
			n.textures = n.textures || inst.Is(isa.Image) && !strings.Contains(inst.Op().String(), "bvh")
		}
	}
	return n
}
