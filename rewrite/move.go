package rewrite

import (
	"errors"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/isa"
)

// mover emits the moved code of one plan.
type mover struct {
	Builder
	plan     *Plan
	live     *flow.Liveness
	starts   []Label // of each block
	arrivals []Label // of each block that is called: in front of its Called probes
	symbols  []symbol
	nowhere  Label // where paths lead that the compiler ended; 0 until the current function needs it
	routers  []*router
	vectors  []*keptVector // that hold wave values
	groupY   isa.Reg       // stands in for ttmpYZ, or is none

	block  *flow.Block
	states []flow.State // of block, once asked for
}

// symbol names the code from start to the next symbol.
type symbol struct {
	name  string
	start Label
}

func newMover(p *Plan, inPlace bool) *mover {
	g := p.Graph
	m := &mover{plan: p, live: g.Liveness(), starts: make([]Label, len(g.Blocks)), arrivals: make([]Label, len(g.Blocks))}
	m.set, m.dialect, m.inPlace, m.pool = g.Set, p.dialect, inPlace, newPool(p, m.live)
	m.buffers = spareBuffers.Get().(*buffers)
	m.items = m.buffers.items
	m.houseKept()
	m.counters = layOutCounters(p.counters, m.pool, g.Set.Lanes())
	size := 64 + 8*len(p.counters)
	for i, block := range g.Blocks {
		m.starts[i] = m.NewLabel()
		if block.Called {
			m.arrivals[i] = m.NewLabel()
		}
		size += len(block.Insts) + 1
	}
	m.items, m.states, m.detours = slices.Grow(m.items, size+size/16), m.buffers.states, m.buffers.detours
	return m
}

// buffers are the large temporary arrays of one kernel's rewrite, kept for the next.
type buffers struct {
	items   []item
	states  []flow.State
	detours []detour
	nodes   []hazard.Node
	itemOf  []int32
	offsets []int
	built   built
}

var spareBuffers = sync.Pool{New: func() any { return &buffers{} }}

func (m *mover) release() {
	m.buffers.items, m.buffers.states, m.buffers.detours = m.items[:0], m.states[:0], m.detours[:0]
	spareBuffers.Put(m.buffers)
}

// moveAll emits the kernel's function first, behind the code that every wave starts with.
func (m *mover) moveAll() {
	g := m.plan.Graph
	m.origin, m.site = g.Entry.Address(), site{state: m.live.AtStart(g.Entry)}
	m.clearCounters()
	for _, probe := range m.plan.atEntry {
		probe(&m.Builder)
	}
	kernel := g.Entry.Function
	m.leadTo(g.Entry, kernel.Blocks[0])
	m.moveFunction(kernel)
	for _, function := range g.Functions {
		if function != kernel {
			m.beginSymbol(function.Name)
			m.moveFunction(function)
		}
	}
	for _, r := range m.routers {
		m.emitRouter(r)
	}
	m.emitRoutines()
}

func (m *mover) beginSymbol(name string) {
	start := m.NewLabel()
	m.symbols = append(m.symbols, symbol{name, start})
	m.Bind(start)
}

func (m *mover) moveFunction(function *flow.Function) {
	since := len(m.items)
	for i, block := range function.Blocks {
		if len(m.detours) == 0 {
			since = len(m.items)
		}
		if i+1 < len(function.Blocks) && len(m.items)-since < detourReach {
			m.moveBlock(block, function.Blocks[i+1])
			continue
		}
		m.moveBlock(block, nil)
		m.emitDetours()
	}
	if m.nowhere != 0 {
		m.Bind(m.nowhere)
		m.Emit(isa.STrap, isa.Simm16.Is(trapAbort))
		m.Emit(isa.SEndpgm)
		m.nowhere = 0
	}
}

const (
	trapAbort = 2
	// detourReach is after how many instructions a long function makes room for its detours,
	// so that they need no islands.
	detourReach = 4096
)

// labelOf returns where a branch to block leads.
func (m *mover) labelOf(block *flow.Block) Label {
	if block != nil {
		return m.starts[block.Index]
	}
	if m.nowhere == 0 {
		m.nowhere = m.NewLabel()
	}
	return m.nowhere
}

// leadTo sends control to a block, with no branch if that is emitted next.
func (m *mover) leadTo(block, following *flow.Block) {
	if block == nil || block != following || m.has(block, called) {
		m.Branch(isa.SBranch, m.labelOf(block))
	}
}

func (m *mover) has(block *flow.Block, kind siteKind) bool {
	return slices.ContainsFunc(m.plan.inBlock[block.Index], func(in insertion) bool { return in.kind == kind })
}

// run emits the probes of one site, whose state the caller has set.
func (m *mover) run(block *flow.Block, kind siteKind) {
	for _, in := range m.plan.inBlock[block.Index] {
		if in.kind == kind {
			in.probe(&m.Builder)
		}
	}
}

// stateAt returns the state in front of instruction i of the current block.
func (m *mover) stateAt(i int) flow.State {
	if i == 0 {
		return m.live.AtStart(m.block)
	}
	if len(m.states) == 0 {
		m.states = m.live.States(m.block, m.states)
	}
	return m.states[i]
}

func (m *mover) moveBlock(block, following *flow.Block) {
	m.block, m.states, m.origin = block, m.states[:0], block.Address()
	probes := m.schedule(block)
	if block.Called {
		m.arrive(block, probes)
	}
	m.Bind(m.starts[block.Index])
	for i, inst := range block.Insts {
		m.origin = inst.Address
		here := probes[:countAt(probes, i)]
		probes = probes[len(here):]
		m.runAt(here, before, i)
		switch {
		case isControl(block, i):
			m.leave(block)
		case len(here) == 0:
			m.moveInst(inst, i, probes)
		default:
			later := probes // a closure over probes would put it on the heap for every block
			m.surround(here, i, func() { m.moveInst(inst, i, later) })
			m.runAt(here, after, i+1)
		}
	}
	if block.Exit == flow.FallThrough || block.Exit == flow.Branch || block.Exit == flow.Call || block.Exit == flow.IndirectCall {
		if block.Next != nil && m.has(block, next) {
			m.site = site{state: m.live.AtStart(block.Next)}
			m.run(block, next)
		}
		m.leadTo(block.Next, following)
	}
}

// arrive emits what a call to block runs first. A compiled function opens by waiting for
// its caller's loads, and tools that read the code rely on that, so it stays first.
func (m *mover) arrive(block *flow.Block, probes []insertion) {
	m.Bind(m.arrivals[block.Index])
	if !m.has(block, called) && countAt(probes, 0) == 0 {
		return
	}
	opening := openingWaits(block)
	for _, wait := range block.Insts[:opening] {
		m.add(wait.Inst)
	}
	m.site = site{state: m.stateAt(opening)}
	m.run(block, called)
}

func openingWaits(block *flow.Block) (waits int) {
	if block.Called {
		waits, _ = block.Opening()
	}
	return waits
}

// runAt emits the probes of one kind, in the state in front of instruction i.
func (m *mover) runAt(here []insertion, kind siteKind, i int) {
	for _, in := range here {
		if in.kind == kind {
			m.site = site{state: m.stateAt(i)}
			in.probe(&m.Builder)
		}
	}
}

// surround emits instruction i inside its wrappers, the first outermost.
func (m *mover) surround(here []insertion, i int, original func()) {
	for _, in := range slices.Backward(here) {
		if in.kind != around {
			continue
		}
		inner := original
		original = func() {
			calls := 0
			in.wrapper(&m.Builder, func() {
				if calls++; m.holdsSCC {
					m.fail(errors.New("a wrapper holds SCC across the original instruction"))
				}
				inner()
			})
			if calls != 1 {
				m.fail(errors.New("a wrapper must emit the original instruction once"))
			}
		}
		earlier, later := m.stateAt(i), m.stateAt(i+1)
		m.site = site{state: later}
		m.state.Live.Merge(&earlier.Live)
		m.state.InFlight.Merge(&earlier.InFlight)
		m.state.Indexing = earlier.Indexing || later.Indexing
		for _, access := range m.block.Insts[i].Accesses(nil) {
			m.pinned.Add(access.Reg)
		}
	}
	original()
}

const msgFreeVGPRs = 3

func (m *mover) freesVGPRs(inst isa.Inst) bool {
	return m.set.Processor().FreesVGPRsEarly && inst.Op() == isa.SSendmsg && inst.Field(isa.Simm16) == msgFreeVGPRs
}

// moveInst emits instruction i, which does not branch. later holds the probes still to come.
func (m *mover) moveInst(inst flow.Inst, i int, later []insertion) {
	switch inst.Op() {
	case isa.SGetpcB64:
		outer := m.site
		m.state = m.stateAt(i + 1)
		m.originalAddress(inst.Operand(isa.SDst).Reg, inst.End())
		m.site = outer
		return
	case isa.SClause:
		// Only a hint, which must not cover inserted code.
		if last := i + 1 + int(inst.Field(isa.Simm16)&63); len(later) > 0 && later[0].index <= last {
			return
		}
	case isa.SPrefetchDataPcRel:
		return // the data stays behind, out of the instruction's reach
	case isa.SPrefetchInstPcRel:
		m.add(inst.Inst)
		m.refer(prefetch, int64(inst.End())+inst.Field(isa.Offset))
		return
	case isa.SSendmsg:
		if m.freesVGPRs(inst.Inst) {
			return // leave sends it again, behind the probes
		}
	}
	if m.groupY != none {
		if replaced, changed := m.withGroupY(inst); changed {
			m.add(replaced)
			return
		}
	}
	m.items = append(m.items, item{inst: inst.Inst, origin: inst.Address, moved: true})
	if inst.Is(isa.GWS) { // its wait must follow at once, also where a probe comes before the original one
		m.Wait(isa.Wait{})
	}
}

// leave emits the instruction that ends the current block.
func (m *mover) leave(block *flow.Block) {
	last, i := block.Last(), len(block.Insts)-1
	switch block.Exit {
	case flow.Jump:
		if block.Target != nil && m.has(block, taken) {
			m.site = site{state: m.live.AtStart(block.Target)}
			m.run(block, taken)
		}
		m.leadTo(block.Target, nil)
	case flow.Branch:
		to := m.labelOf(block.Target)
		if block.Target != nil && m.has(block, taken) {
			m.site = site{state: m.live.AtStart(block.Target)}
			to = m.detourFor(func() {
				m.run(block, taken)
				m.leadTo(block.Target, nil)
			})
		}
		m.add(last.Inst)
		m.refer(branch, int64(to))
	case flow.Call:
		if block.Target == nil { // an empty function, which the compiler knows is never called
			m.leadTo(nil, nil)
			return
		}
		m.call(last.Operand(isa.SDst).Reg, m.arrivals[block.Target.Index], m.stateAt(i))
	case flow.IndirectCall, flow.IndirectJump:
		m.route(block, m.stateAt(i))
	case flow.End:
		m.site = site{state: m.live.AtEnd(block)}
		m.flushCounters()
		if i > 0 && m.freesVGPRs(block.Insts[i-1].Inst) {
			m.Emit(isa.SNop, isa.Simm16.Is(0))
			m.add(block.Insts[i-1].Inst)
		}
		m.add(last.Inst)
	default:
		m.add(last.Inst)
	}
}

func (m *mover) call(link isa.Reg, to Label, state flow.State) {
	m.Emit(isa.SCallB64, isa.SDst.Is(link.Operand()), isa.Simm16.Is(0))
	if state.Live.Has(isa.SCC) {
		m.refer(call, int64(to))
	} else {
		m.refer(longableCall, int64(to))
	}
}
