package kfd

import (
	"cmp"
	"fmt"

	"github.com/wavegraft/wavegraft/internal/vgpu/queue"
	"github.com/wavegraft/wavegraft/target"
)

// model is what the driver must know of a family beyond what package target says.
type model struct {
	drmFamily uint32 // AMDGPU_FAMILY_*
	traits    queue.Traits
}

var models = map[target.Family]model{
	target.GFX9:   {141, queue.Traits{ScratchUnit: 1024}},
	target.GFX908: {141, queue.Traits{ScratchUnit: 1024}},
	target.GFX90A: {141, queue.Traits{ScratchUnit: 1024}},
	target.GFX942: {141, queue.Traits{ScratchUnit: 1024}},
	target.GFX950: {141, queue.Traits{ScratchUnit: 1024}},
	target.GFX101: {143, queue.Traits{ScratchUnit: 1024}},
	target.GFX103: {143, queue.Traits{ScratchUnit: 1024}},
	target.GFX11:  {145, queue.Traits{ScratchUnit: 256}},
	target.GFX115: {150, queue.Traits{ScratchUnit: 256}},
	target.GFX12:  {152, queue.Traits{ScratchUnit: 256, WideRectangles: true}},
}

// pciDevices gives the best-known card of a processor. The runtimes take any other from its version.
var pciDevices = map[string]int{
	"gfx900": 0x6860, "gfx906": 0x66a1, "gfx908": 0x738c, "gfx90a": 0x740f, "gfx942": 0x74a1, "gfx950": 0x75a0,
	"gfx1010": 0x731f, "gfx1030": 0x73bf, "gfx1100": 0x744c, "gfx1201": 0x7550,
}

func pciDevice(p *target.Processor) int { return cmp.Or(pciDevices[p.Name], 0xffff) }

// Resolve returns the id of the GPU that the driver shows for id: what id leaves open is settled
// as on a card with its default settings. It fails if the driver cannot be that GPU.
func Resolve(id target.ID) (target.ID, error) {
	p := id.Processor
	if p == nil {
		return id, fmt.Errorf("a virtual GPU needs a target, such as gfx908")
	}
	if p.IsGeneric {
		return id, fmt.Errorf("%s is a family of GPUs: name one of them", p.Name)
	}
	if _, ok := models[p.Family]; !ok {
		return id, fmt.Errorf("there is no virtual %s", p.Name)
	}
	if p.HasSRAMECC {
		id.SRAMECC = cmp.Or(id.SRAMECC, target.On)
	}
	if p.HasXNACK {
		id.XNACK = cmp.Or(id.XNACK, target.Off)
	}
	return id, nil
}
