package edit

import (
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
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
	used := codeobj.Registers{VGPRs: graph.VGPRs, AGPRs: graph.AGPRs, SGPRs: graph.SGPRs + extraSGPRs(draft.Target, graph)}
	for _, input := range d.Inputs(gpu) {
		used.SGPRs = max(used.SGPRs, input.First+input.Count+extraSGPRs(draft.Target, graph))
	}
	if gpu.FixedSGPRs {
		used.SGPRs = graph.SGPRs
	}
	// For "xnack any" the assembler sets two SGPRs aside that older compilers did not.
	if stated, had := d.Registers(gpu), old.Descriptor.Registers(gpu); gpu.HasXNACK && draft.Target.XNACK == target.Any &&
		used.SGPRs <= had.SGPRs && had.SGPRs < stated.SGPRs && stated.SGPRs == int(roundUp(uint64(graph.SGPRs+4), sgprGranule)) {
		stated.SGPRs = had.SGPRs
		_ = d.SetRegisters(gpu, stated) // cannot fail: it asks for less than is granted
	}
	if stated := d.Registers(gpu); used.VGPRs > stated.VGPRs || used.AGPRs > stated.AGPRs || used.SGPRs > stated.SGPRs {
		if err := d.SetRegisters(gpu, codeobj.Registers{
			VGPRs: max(used.VGPRs, stated.VGPRs), AGPRs: max(used.AGPRs, k.Metadata.AGPRs), SGPRs: max(used.SGPRs, stated.SGPRs),
		}); err != nil {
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

func usesFlatScratch(graph *flow.Graph) bool {
	for _, block := range graph.Blocks {
		for _, inst := range block.Insts {
			if dst := inst.Operand(isa.SDst); dst.Kind == isa.Register && dst.Reg.Overlaps(isa.FlatScratch) {
				return true
			}
		}
	}
	return false
}

// extraSGPRs returns how many SGPRs at the top of the grant stand for named registers.
func extraSGPRs(id target.ID, graph *flow.Graph) int {
	switch {
	case id.Processor.ArchitectedScratch || usesFlatScratch(graph):
		return 6
	case id.XNACK == target.On:
		return 4
	case graph.Named.Has(isa.VCCLo) || graph.Named.Has(isa.VCCHi):
		return 2
	}
	return 0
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
