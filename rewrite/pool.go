package rewrite

import (
	"slices"
	"sort"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// pool knows which registers a kernel has, and how many more it can be given.
type pool struct {
	gpu          *target.Processor
	was          target.Usage
	kernel       flow.RegSet // what the kernel's own code may touch
	reserved     flow.RegSet // what holds counters from the wave's start to its end
	unreservable flow.RegSet
	scalar       extent
	vector       extent
	agprs        int
	waves        int // the occupancy that the free registers keep

	execHiIsFree func() bool
	forceSpills  bool
	limitedBy    string // why there can be no more registers
	usesTop      bool   // inserted code needs VCC or flat scratch, which lie at the top of the SGPRs
	needsScratch bool
	spillBase    int // where in a lane's scratch the kept vectors lie
	keptDwords   int
	spillDwords  int // above those: saved registers, and the stacks of calls
	spareAGPRs   int // above the kernel's own, for saving registers
	spillAGPRs   int
}

// extent counts registers of one file.
type extent struct {
	original int // what the kernel came with
	used     int
	free     int // the most that cost no occupancy
	most     int // the most with which the kernel still launches
}

// price is what the kernel may be made to pay for a register.
type price uint8

const (
	nothing price = iota
	occupancy
)

const (
	// topSGPRs are those for VCC, the xnack mask and flat scratch.
	topSGPRs = 6
	maxVGPRs = 256
	// stackLimit is the most scratch that HIP gives a kernel with a dynamic stack.
	stackLimit = 16 << 10
)

func newPool(p *Plan, live *flow.Liveness) *pool {
	gpu, descriptor := p.Object.Target.Processor, p.Kernel.Descriptor
	granted := descriptor.Registers(gpu)
	result := &pool{gpu: gpu, was: p.Kernel.Usage(), kernel: live.Named, forceSpills: p.forceSpills, agprs: max(live.AGPRs, p.Kernel.Metadata.AGPRs)}
	if p.uncounted != 0 { // code of another object may run, in all that the kernel was given
		result.kernel.Add(isa.S(0, min(max(p.Kernel.Metadata.SGPRs, 34), gpu.SGPRs)))
		result.kernel.Add(isa.V(0, granted.VGPRs))
	}
	result.scalar = extent{original: live.SGPRs, used: live.SGPRs, most: gpu.SGPRs}
	result.vector = extent{used: live.VGPRs}

	waves := gpu.Occupancy(result.was)
	launches := gpu.MaxVGPRs(descriptor.Lanes(), p.Kernel.Metadata.MaxGroupSize, descriptor.WGPMode())
	result.limitedBy = "at its largest workgroup size"
	if p.synchronisesGrid() {
		result.limitedBy = "since it synchronises its grid, and must keep its occupancy"
		launches = min(launches, gpu.VGPRsForOccupancy(descriptor.Lanes(), waves))
		result.allow(waves)
		result.scalar.most = result.scalar.free
	}
	result.vector.most = largest(max(granted.VGPRs, live.VGPRs), maxVGPRs, func(n int) bool {
		return gpu.VectorRegisters(n, result.agprs) <= launches
	})
	if gpu.HasAGPRs {
		result.spareAGPRs = largest(result.agprs, maxVGPRs, func(n int) bool {
			return gpu.VectorRegisters(result.vector.most, n) <= launches
		}) - result.agprs
	}
	result.allow(waves)
	result.execHiIsFree = sync.OnceValue(p.execHiIsFree)

	result.spillBase = (int(max(descriptor.ScratchSize, uint32(p.Kernel.Metadata.Scratch))) + 3) &^ 3
	if hasDynamicStack(p.Kernel) {
		result.spillBase = max(result.spillBase, stackLimit)
	}
	return result
}

// allow makes free all the registers that leave room for so many waves on a SIMD.
func (p *pool) allow(waves int) {
	p.waves = waves
	p.scalar.free = largest(p.scalar.used, p.scalar.most, func(n int) bool { return p.gpu.Occupancy(p.usage(n, 0)) >= waves })
	p.vector.free = largest(p.vector.used, p.vector.most, func(n int) bool { return p.gpu.Occupancy(p.usage(0, n)) >= waves })
}

// giveUpWave frees the registers that one wave less of occupancy makes room for. It
// reports false if there are no more to be had.
func (p *pool) giveUpWave() bool {
	if p.waves <= 1 || p.forceSpills || p.scalar.free >= p.scalar.most && p.vector.free >= p.vector.most {
		return false
	}
	p.allow(p.waves - 1)
	return true
}

// synchronisesGrid reports whether the kernel may wait for all its groups. The program then
// launches as many as the original's occupancy lets it, and any fewer resident would hang.
func (p *Plan) synchronisesGrid() bool {
	return slices.ContainsFunc(p.Kernel.Metadata.Args, func(arg codeobj.Arg) bool { return arg.Kind == "hidden_multigrid_sync_arg" }) ||
		p.hasInst(func(inst *flow.Inst) bool { return inst.Is(isa.GWS) })
}

// execHiIsFree reports whether the waves have 32 lanes, and the code leaves at zero the half of EXEC that those ignore.
func (p *Plan) execHiIsFree() bool {
	return p.Graph.Set.Lanes() == 32 && !p.hasInst(func(inst *flow.Inst) bool {
		return slices.ContainsFunc(inst.Accesses(nil), func(a isa.Access) bool { return a.Write && a.Role != isa.Implicit && a.Reg.Overlaps(isa.ExecHi) })
	})
}

// writes reports whether any instruction changes r.
func (p *Plan) writes(r isa.Reg) bool {
	return p.hasInst(func(inst *flow.Inst) bool {
		return slices.ContainsFunc(inst.Accesses(nil), func(a isa.Access) bool { return a.Write && a.Reg.Overlaps(r) })
	})
}

func (p *Plan) hasInst(is func(*flow.Inst) bool) bool {
	for _, block := range p.Graph.Blocks {
		for i := range block.Insts {
			if is(&block.Insts[i]) {
				return true
			}
		}
	}
	return false
}

func hasDynamicStack(kernel *codeobj.Kernel) bool {
	return kernel.Descriptor.DynamicStack() || kernel.Metadata.DynamicStack
}

// largest returns the largest number up to high that fits, and at least low.
func largest(low, high int, fits func(int) bool) int {
	return low + sort.Search(max(high-low, 0), func(i int) bool { return !fits(low + i + 1) })
}

// usage returns the kernel's usage, raised to so many named registers. 0 leaves a file as it is.
func (p *pool) usage(sgprs, vgprs int) target.Usage {
	gpu, was := p.gpu, p.was
	switch {
	case sgprs > 0 && gpu.FixedSGPRs:
		was.SGPRs = max(was.SGPRs, sgprs+int(isa.VCC.Count))
	case sgprs > 0:
		was.SGPRs = max(was.SGPRs, sgprs+topSGPRs)
	}
	if vgprs > 0 {
		was.VGPRs = max(was.VGPRs, gpu.VectorRegisters(vgprs, p.agprs+p.spillAGPRs))
	}
	return was
}

func (p *pool) extent(file isa.File) *extent {
	if file == isa.Scalar {
		return &p.scalar
	}
	return &p.vector
}

// find returns the lowest n registers in a row that are not busy, aligned as a tuple must be.
func (p *pool) find(file isa.File, n int, at price, busy *flow.RegSet) (isa.Reg, bool) {
	limit := max(p.extent(file).free, p.extent(file).used)
	if at == occupancy {
		limit = max(limit, p.extent(file).most)
	}
	step := 1
	if n > 1 && (file == isa.Scalar || p.gpu.EvenVGPRTuples) {
		step = 2
	}
	if file == isa.Scalar && n == 4 {
		step = 4
	}
	for first := 0; first+n <= limit; first += step {
		if r := (isa.Reg{File: file, Index: uint16(first), Count: uint16(n)}); !busy.Has(r) && !p.reserved.Has(r) {
			return r, true
		}
	}
	if file != isa.Scalar || n > int(isa.VCC.Count) || busy.Has(isa.VCC) || at == nothing && !p.kernel.Has(isa.VCC) {
		return none, false
	}
	return isa.S(int(isa.VCC.Index), n), true
}

// use notes that the kernel must be granted r.
func (p *pool) use(r isa.Reg) {
	if r.File == isa.Scalar && r.Index >= isa.VCC.Index {
		p.usesTop = p.usesTop || !p.kernel.Has(r)
		return
	}
	extent := p.extent(r.File)
	extent.used = max(extent.used, int(r.Index+r.Count))
}

// reserve returns free registers that the kernel never touches, for the whole life of a wave.
func (p *pool) reserve(file isa.File, n int) (isa.Reg, bool) {
	busy := p.kernel
	busy.Add(isa.VCC)
	busy.Merge(&p.unreservable)
	r, ok := p.find(file, n, nothing, &busy)
	if !ok || p.forceSpills {
		return none, false
	}
	p.reserved.Add(r)
	p.use(r)
	return r, true
}
