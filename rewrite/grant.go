package rewrite

import (
	"github.com/wavegraft/wavegraft/codeobj"
)

// Resources is what a kernel takes from the GPU.
type Resources struct {
	VGPRs, SGPRs int // as the metadata counts them
	Scratch      int // bytes per lane
	Occupancy    int // waves per SIMD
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
	if pool.needsScratch {
		// The stack now has the fixed size that it had at most, and the saved registers lie above.
		metadata.Scratch, metadata.DynamicStack = pool.spillBase+4*(pool.keptDwords+pool.spillDwords), false
		d.ScratchSize = uint32(metadata.Scratch)
		d.SetDynamicStack(false)
	}
	return before, Resources{now.VGPRs, now.SGPRs, metadata.Scratch, gpu.Occupancy(now)}, err
}
