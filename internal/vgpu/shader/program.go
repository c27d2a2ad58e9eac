package shader

import (
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// profile is all that the translation of code depends on.
type profile struct {
	lanes int
	codeobj.Registers
	witnesses bool // accesses are reported
}

// spare returns the place in wave.v of the first register behind the granted ones.
func (p profile) spare() int { return p.VGPRs + p.AGPRs }

// program is the code that waves of one profile have reached.
type program struct {
	profile
	device   *Device
	set      *isa.Set
	counters inflight.Rules
	hazards  *hazard.Rules

	mu        sync.Mutex // for the rest, and for adding edges
	blocks    map[uint64]*block
	nodes     map[string]*node
	entries   map[uint64]*node
	constants map[uint64]*simd.Pair

	arena        *native.Arena
	windowsTaken int
}

func (d *Device) program(key profile) (*program, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.programs[key]; p != nil {
		return p, nil
	}
	set, err := isa.For(d.id.Processor, key.lanes)
	if err != nil {
		return nil, err
	}
	d.programs[key] = &program{
		profile: key, device: d, set: set, hazards: hazard.For(set, d.id), arena: new(native.Arena),
		counters: inflight.Rules{StoresCountAsLoads: !d.id.Processor.StoreCounter, FlatInOrder: d.traits.flatInOrder},
		blocks:   map[uint64]*block{}, nodes: map[string]*node{}, entries: map[uint64]*node{}, constants: map[uint64]*simd.Pair{},
	}
	return d.programs[key], nil
}

// constant returns a pair of registers with x in every lane.
func (p *program) constant(x uint64) *simd.Pair {
	if p.constants[x] == nil {
		c := new(simd.Pair)
		simd.Fill(&c[0], uint32(x), simd.MaxLanes)
		simd.Fill(&c[1], uint32(x>>32), simd.MaxLanes)
		p.constants[x] = c
	}
	return p.constants[x]
}

// located is an instruction and its address.
type located struct {
	isa.Inst
	pc uint64
}

// block is a run of instructions that is entered at the top and, short of a fault, left at the bottom.
type block struct {
	pc, end uint64
	insts   []located
	steps   []step // instructions that do nothing here have none
	origins []int  // for each step, its index in insts
	cost    int
	heat    *heat // nil if it is never compiled
	spaced  bool  // it has been found to lack no wait state within itself
	routed  bool  // the last instruction is a flat load, whose wait depends on where it went
}

const (
	maxBlock           = 256 // instructions
	maxInstructionSize = 20
)

func (p *program) blockAt(pc uint64) *block {
	if b := p.blocks[pc]; b != nil {
		return b
	}
	b := &block{pc: pc, end: pc}
	for last := false; !last && len(b.insts) < maxBlock; {
		last = p.extend(b)
	}
	if native.Available && p.device.seed == 0 && !p.witnesses {
		b.heat = new(heat)
	}
	p.blocks[pc] = b
	return b
}

// extend adds the next instruction to b, and reports whether it must be the last.
func (p *program) extend(b *block) (last bool) {
	add := func(s step) {
		if s != nil {
			b.steps, b.origins = append(b.steps, s), append(b.origins, len(b.insts))
		}
	}
	in, failure := p.fetch(b.end)
	if failure != nil {
		add(failure)
		return true
	}
	t := translator{program: p, Inst: in, next: b.end + uint64(in.Size())}
	main := t.translate()
	if p.witnesses {
		main = t.witnessed(main)
	}
	if p.device.seed != 0 {
		main = t.adverse(main)
	}
	for _, s := range t.preludes {
		add(s)
	}
	add(main)
	b.insts, b.end = append(b.insts, located{in, b.end}), t.next
	b.cost++
	if t.polls() {
		b.cost += pollingCost
	}
	b.routed = in.Is(isa.Flat) && in.Operand(isa.VDst).Kind != isa.None
	return t.endsBlock || b.routed || in.Is(isa.Branch|isa.Call|isa.EndProgram)
}

// fetch decodes the instruction at pc, or returns a step that says why it cannot.
func (p *program) fetch(pc uint64) (isa.Inst, step) {
	region := p.device.space.Find(pc)
	if region == nil || region.Data == nil || pc%4 != 0 {
		return isa.Inst{}, func(*wave) { failAccess(NoLane, pc, false, "there is no code at this address") }
	}
	code := region.Data[pc-region.Address:]
	in, err := p.set.Decode(code[:min(len(code), maxInstructionSize)])
	if err != nil {
		return in, failing(IllegalInstruction, "bytes % x: %v", code[:min(len(code), 8)], err)
	}
	return in, nil
}
