package rewrite

import (
	"errors"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// Resources is what a kernel takes from the GPU.
type Resources struct {
	VGPRs, SGPRs int // as the metadata counts them
	Scratch      int // bytes per lane
	Occupancy    int // waves per SIMD
}

// The halves of flat scratch as operands of s_setreg_b32: all 32 bits of registers 20 and 21.
const (
	hwFlatScratchLo = 31<<11 | 20
	hwFlatScratchHi = 31<<11 | 21
)

// enableScratch lets a kernel that spills use scratch instructions, and emits what must
// run before everything else for that.
func (m *mover) enableScratch(d *codeobj.Descriptor) {
	gpu, old := m.set.Processor(), *d
	d.Enable(codeobj.ScratchWaveOffset)
	if gpu.ArchitectedScratch {
		return
	}
	if !old.Has(codeobj.FlatScratchInit) {
		if _, preloaded := old.Preloaded(); preloaded > 0 || m.plan.writes(isa.FlatScratch) {
			m.fail(errors.New("the kernel has no register left, and preloaded arguments or its own use of flat_scratch rule out scratch"))
		}
		d.Enable(codeobj.FlatScratchInit)
	}
	placed, end := map[codeobj.Input]isa.Reg{}, 0
	for _, in := range d.Inputs(gpu) {
		placed[in.Input], end = isa.S(in.First, in.Count), in.First+in.Count
	}
	init, base := placed[codeobj.FlatScratchInit], isa.FlatScratch
	if m.dialect.scratchBaseInHWReg {
		base = isa.S(end, 2)
	}
	m.pool.use(isa.S(0, end))
	m.pool.use(base)
	m.pool.usesTop = true // flat instructions name flat scratch even where it was never granted
	m.Op(isa.SAddU32, dword(base, 0), dword(init, 0).Operand(), placed[codeobj.ScratchWaveOffset].Operand())
	m.Op(isa.SAddcU32, dword(base, 1), dword(init, 1).Operand(), zero)
	if m.dialect.scratchBaseInHWReg {
		m.Emit(isa.SSetregB32, isa.Src0.Is(dword(base, 0).Operand()), isa.Simm16.Is(hwFlatScratchLo))
		m.Emit(isa.SSetregB32, isa.Src0.Is(dword(base, 1).Operand()), isa.Simm16.Is(hwFlatScratchHi))
	}
	// A new input has pushed the later ones up from where the kernel looks for them.
	for _, in := range old.Inputs(gpu) {
		for i := 0; i < in.Count && int(placed[in.Input].Index) != in.First; i++ {
			m.Op(isa.SMovB32, isa.S(in.First+i, 1), dword(placed[in.Input], i).Operand())
		}
	}
}

// grant raises a descriptor and its metadata to what the moved code uses.
func (m *mover) grant(d *codeobj.Descriptor, metadata *codeobj.Metadata) (before, after Resources, err error) {
	gpu, pool, was := m.set.Processor(), m.pool, m.pool.was
	sgprs := 0
	// A function that an indirect call may reach can name more SGPRs than the compiler allowed for.
	if pool.usesTop || pool.scalar.used > min(pool.scalar.original, was.SGPRs) || len(m.plan.Graph.Indirect) > 0 {
		sgprs = pool.scalar.used
	}
	now := pool.usage(sgprs, pool.vector.used)
	granted := d.Registers(gpu)
	if agprs := pool.agprs + pool.spillAGPRs; pool.vector.used > granted.VGPRs || agprs > granted.AGPRs {
		granted.VGPRs, granted.AGPRs = max(pool.vector.used, granted.VGPRs), agprs
	}
	granted.SGPRs = max(granted.SGPRs, now.SGPRs)
	if granted != d.Registers(gpu) {
		err = d.SetRegisters(gpu, granted)
	}
	before = Resources{was.VGPRs, was.SGPRs, metadata.Scratch, gpu.Occupancy(was)}
	metadata.VGPRs, metadata.SGPRs = now.VGPRs, now.SGPRs
	if pool.spillAGPRs > 0 {
		metadata.AGPRs = pool.agprs + pool.spillAGPRs
	}
	if pool.spillDwords > 0 {
		// The stack now has the fixed size that it had at most, and the saved registers lie above.
		metadata.Scratch, metadata.DynamicStack = pool.spillBase+4*pool.spillDwords, false
		d.ScratchSize = uint32(metadata.Scratch)
		d.SetDynamicStack(false)
	}
	return before, Resources{now.VGPRs, now.SGPRs, metadata.Scratch, gpu.Occupancy(now)}, err
}
