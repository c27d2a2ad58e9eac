package edit

import (
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/target"
)

// fit grants an edited kernel the registers that it uses, which the assembler does not check, and
// brings its metadata in step with its descriptor. It returns what the user should be told.
func fit(k *codeobj.GraftKernel, old *codeobj.Kernel, draft *codeobj.Object) (notes []string, err error) {
	gpu, d := draft.Target.Processor, &k.Descriptor
	graph, err := flow.Build(draft, draft.Kernel(k.Name))
	if err != nil {
		return nil, err
	}
	named := usageOf(graph)
	used := named.needs(draft.Target)
	keepOldSGPRs(draft.Target, d, old.Descriptor, named)
	stated := d.Registers(gpu)
	wanted := codeobj.Registers{VGPRs: max(used.VGPRs, stated.VGPRs), AGPRs: max(used.AGPRs, k.Metadata.AGPRs), SGPRs: max(used.SGPRs, stated.SGPRs)}
	for _, input := range d.Inputs(gpu) {
		wanted.SGPRs = max(wanted.SGPRs, input.First+input.Count)
	}
	if wanted.VGPRs > stated.VGPRs || used.AGPRs > stated.AGPRs || wanted.SGPRs > stated.SGPRs {
		if err := d.SetRegisters(gpu, wanted); err != nil {
			return nil, err
		}
		notes = append(notes, fmt.Sprintf("%s uses more registers than its descriptor states, so it now grants %s", k.Name, describe(d.Registers(gpu), used)))
	}
	follow(gpu, &k.Metadata, old.Descriptor, *d, used)
	note, err := limitGroupSize(gpu, k)
	if note != "" {
		notes = append(notes, note)
	}
	return notes, err
}

func describe(grant, used codeobj.Registers) string {
	if used.AGPRs > 0 {
		return fmt.Sprintf("%d VGPRs, %d AGPRs and %d SGPRs", grant.VGPRs, grant.AGPRs, grant.SGPRs)
	}
	return fmt.Sprintf("%d VGPRs and %d SGPRs", grant.VGPRs, grant.SGPRs)
}

// keepOldSGPRs takes back the block of SGPRs that the assembler adds only because it sets a pair
// aside for VCC or for xnack where the kernel's compiler did not.
func keepOldSGPRs(id target.ID, d *codeobj.Descriptor, old codeobj.Descriptor, named usage) {
	stated, had := d.Registers(id.Processor), old.Registers(id.Processor).SGPRs
	if named.needs(id).SGPRs <= had && had < named.SGPRs+reservedSGPRs(id, named) && stated.SGPRs == had+sgprGranule {
		stated.SGPRs = had
		_ = d.SetRegisters(id.Processor, stated) // cannot fail: it asks for less than is granted
	}
}

// follow changes metadata as the descriptor changed. What the edit left alone keeps its value.
func follow(gpu *target.Processor, m *codeobj.Metadata, old, d codeobj.Descriptor, used codeobj.Registers) {
	before, grant := old.Registers(gpu), d.Registers(gpu)
	m.AGPRs = min(max(m.AGPRs, used.AGPRs), grant.AGPRs)
	m.VGPRs, m.SGPRs = max(m.VGPRs, gpu.VectorRegisters(used.VGPRs, used.AGPRs)), max(m.SGPRs, used.SGPRs)
	if gpu.UnifiedVGPRs && m.AGPRs > 0 {
		m.VGPRs = max(m.VGPRs, grant.VGPRs+m.AGPRs)
	}
	if vector := gpu.VectorRegisters(grant.VGPRs, grant.AGPRs); vector != gpu.VectorRegisters(before.VGPRs, before.AGPRs) {
		m.VGPRs = countFor(m.VGPRs, vector, gpu.VGPRGranule(d.Lanes()))
	}
	if grant.SGPRs != before.SGPRs {
		m.SGPRs = countFor(m.SGPRs, grant.SGPRs, sgprGranule)
	}
	if d.KernargSize != old.KernargSize {
		m.KernargSize = int(d.KernargSize)
	}
	if d.DynamicStack() != old.DynamicStack() {
		m.DynamicStack = d.DynamicStack()
	}
}

// limitGroupSize lowers the largest workgroup to one that launches with the kernel's registers, so
// that the runtime refuses a larger one before it can stop the queue.
func limitGroupSize(gpu *target.Processor, k *codeobj.GraftKernel) (note string, err error) {
	d, m := k.Descriptor, &k.Metadata
	grant, size := d.Registers(gpu), m.MaxGroupSize
	vector := gpu.VectorRegisters(grant.VGPRs, grant.AGPRs)
	for size > d.Lanes() && gpu.MaxVGPRs(d.Lanes(), size, d.WGPMode()) < vector {
		size = (min(size, target.MaxGroupSize) - 1) / d.Lanes() * d.Lanes()
	}
	if size == m.MaxGroupSize {
		return "", nil
	}
	if m.RequiredGroupSize != [3]int{} {
		return "", fmt.Errorf("its workgroups have %d work-items, which leaves each %d vector registers, not %d",
			m.MaxGroupSize, gpu.MaxVGPRs(d.Lanes(), m.MaxGroupSize, d.WGPMode()), vector)
	}
	note = fmt.Sprintf("with %d vector registers, the largest workgroup of %s shrinks from %d to %d work-items", vector, k.Name, m.MaxGroupSize, size)
	m.MaxGroupSize = size
	return note, nil
}
