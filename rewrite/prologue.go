package rewrite

import (
	"errors"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// The prologue runs before all other code. Inserted code may need inputs that the kernel did not ask
// for. The prologue takes what it needs of them, and leaves the registers as the kernel expects them.

// The halves of flat scratch as operands of s_setreg_b32: all 32 bits of registers 20 and 21.
const (
	hwFlatScratchLo = 31<<11 | 20
	hwFlatScratchHi = 31<<11 | 21
)

const workItemBits = 10

var (
	// entryRegisters may hold inputs, so nothing that a wave keeps can lie there.
	entryRegisters = []isa.Reg{isa.S(0, 24), isa.V(0, 3)}
	// Where the group ids arrive in trap temporaries: x, and y with z above it.
	ttmpX, ttmpYZ = isa.TTMP(9, 1), isa.TTMP(7, 1)
)

func (k *kept) needsGroups() bool {
	return k.wave.number != 0 || k.groups.number != 0 || k.groupsInTTMP
}

func (k *kept) needsWorkItems() bool { return k.wave.number != 0 || k.workItems }

// enableInputs asks for what inserted code needs.
func (m *mover) enableInputs(d *codeobj.Descriptor) {
	gpu, old, k := m.set.Processor(), *d, m.kept
	if m.pool.needsScratch {
		d.Enable(codeobj.ScratchWaveOffset)
		if !gpu.ArchitectedScratch && !old.Has(codeobj.FlatScratchInit) {
			if m.plan.writes(isa.FlatScratch) {
				m.fail(errors.New("inserted code needs scratch, which the kernel's own use of flat_scratch rules out"))
			}
			d.Enable(codeobj.FlatScratchInit)
		}
	}
	if k.context.number != 0 {
		d.Enable(codeobj.DispatchPointer)
	}
	for input, value := range k.inputs {
		if value.number != 0 {
			d.Enable(codeobj.Input(input))
		}
	}
	if k.needsGroups() {
		d.Enable(codeobj.GroupX)
		d.Enable(codeobj.GroupY)
		d.Enable(codeobj.GroupZ)
	}
	if k.needsWorkItems() {
		d.SetWorkItemDimensions(3)
	}
	// Preloaded arguments may no longer fit, and their header would load them to the wrong place.
	if old.Has(codeobj.PreloadedKernargs) && d.Properties != old.Properties {
		d.Preload = 0
		d.SetUserSGPRs(0)
		d.Enable(codeobj.KernargPointer)
	}
}

// placement says in which SGPRs a descriptor's inputs arrive.
type placement map[codeobj.Input]isa.Reg

func (m *mover) placementOf(d *codeobj.Descriptor) placement {
	placed := placement{}
	for _, in := range d.Inputs(m.set.Processor()) {
		placed[in.Input] = isa.S(in.First, in.Count)
		m.pool.use(placed[in.Input])
		m.pinned.Add(placed[in.Input])
	}
	return placed
}

// prologue changes d, and emits the code that makes up for the change.
func (m *mover) prologue(d *codeobj.Descriptor) {
	old := *d
	m.enableInputs(d)
	m.pool.forceSpills = false // nothing is live yet, and there is nowhere to spill to
	was, now := m.placementOf(&old), m.placementOf(d)
	m.pinned.Add(isa.V(0, 3))
	if m.pool.needsScratch && !m.set.Processor().ArchitectedScratch {
		m.setFlatScratch(now)
	}
	m.clearValues(m.vectors)
	m.noteInputs(now, old.WorkItemDimensions())
	if first, count := old.Preloaded(); count > 0 && d.Preload == 0 {
		m.Borrow(Need{Pairs: 1}, func(t Temps) {
			m.moveScalars(t.Pairs[0], now[codeobj.KernargPointer])
			m.putInputsBack(was, now)
			m.loadScalars(was[codeobj.PreloadedKernargs], t.Pairs[0], 4*first)
			m.waitForScalars()
		})
		return
	}
	m.putInputsBack(was, now)
}

func (b *Builder) addWaveOffset(sum, base isa.Reg, now placement) {
	b.Op(isa.SAddU32, dword(sum, 0), dword(base, 0).Operand(), now[codeobj.ScratchWaveOffset].Operand())
	b.Op(isa.SAddcU32, dword(sum, 1), dword(base, 1).Operand(), zero)
}

func (m *mover) setFlatScratch(now placement) {
	m.pool.usesTop = true // flat instructions name flat scratch even where it was never granted
	if !m.dialect.scratchBaseInHWReg {
		m.addWaveOffset(isa.FlatScratch, now[codeobj.FlatScratchInit], now)
		return
	}
	m.Borrow(Need{Pairs: 1}, func(t Temps) {
		m.addWaveOffset(t.Pairs[0], now[codeobj.FlatScratchInit], now)
		m.Emit(isa.SSetregB32, isa.Src0.Is(dword(t.Pairs[0], 0).Operand()), isa.Simm16.Is(hwFlatScratchLo))
		m.Emit(isa.SSetregB32, isa.Src0.Is(dword(t.Pairs[0], 1).Operand()), isa.Simm16.Is(hwFlatScratchHi))
	})
}

// noteInputs fills the values that the plan keeps. The kernel itself asked for so many work-item ids.
func (m *mover) noteInputs(now placement, dimensions int) {
	k := m.kept
	if k.context.number == 0 {
		return
	}
	l := &loan{}
	context, temps, workItems := m.take(l, isa.Scalar, 2), m.take(l, isa.Scalar, 4), m.take(l, isa.Scalar, 1)
	m.findContext(context, now[codeobj.DispatchPointer])
	m.Put(k.context, context)
	if k.lanes.number != 0 {
		m.Put(k.lanes, m.Exec())
	}
	for input, value := range k.inputs {
		if from := now[codeobj.Input(input)]; codeobj.Input(input) == codeobj.ScratchBuffer && value.number != 0 {
			m.addWaveOffset(temps, from, now)
			m.moveScalars(part(temps, 2, 2), part(from, 2, 2))
			m.Put(value, temps)
		} else if value.number != 0 {
			m.Put(value, from)
		}
	}
	groups := part(temps, 0, 3)
	if k.needsGroups() {
		m.gatherGroups(groups, now)
	}
	if k.groups.number != 0 {
		m.Put(k.groups, groups)
	}
	if k.needsWorkItems() {
		m.gatherWorkItems(workItems, dimensions)
	}
	if k.wave.number != 0 {
		alone := m.NewLabel()
		m.Op(isa.SCmpEqU64, none, context.Operand(), zero)
		m.Branch(isa.SCbranchScc1, alone)
		m.numberWave(context, groups, workItems)
		m.Bind(alone)
	}
}

func (m *mover) gatherGroups(into isa.Reg, now placement) {
	if !m.set.Processor().GroupIDsInTTMP {
		m.moveScalars(into, isa.S(int(now[codeobj.GroupX].Index), 3))
		return
	}
	m.Op(isa.SMovB32, dword(into, 0), ttmpX.Operand())
	m.Op(isa.SAndB32, dword(into, 1), ttmpYZ.Operand(), number(0xffff))
	m.Op(isa.SLshrB32, dword(into, 2), ttmpYZ.Operand(), number(16))
	if m.groupY != none {
		m.moveScalars(m.groupY, dword(into, 1))
	}
}

// gatherWorkItems packs the three ids, and gives those of the first lane.
func (m *mover) gatherWorkItems(first isa.Reg, dimensions int) {
	x, packed := isa.V(0, 1), m.set.Processor().PackedWorkItemIDs
	pack := func(into isa.Reg) {
		if packed {
			m.Op(isa.VMovB32, into, x.Operand())
		} else {
			m.Op(isa.VLshlOrB32, into, isa.V(2, 1).Operand(), number(workItemBits), isa.V(1, 1).Operand())
			m.Op(isa.VLshlOrB32, into, into.Operand(), number(workItemBits), x.Operand())
		}
		m.Op(isa.VReadfirstlaneB32, first, into.Operand())
	}
	if m.workItems != nil {
		m.withVector(m.workItems, use{writes: true}, pack)
	} else {
		m.Borrow(Need{VGPRs: 1}, func(t Temps) { pack(t.VGPRs) })
	}
	if packed && dimensions < 3 { // the kernel takes the bits of the other ids to be 0
		m.Op(isa.VAndB32, x, number(1<<(workItemBits*dimensions)-1), x.Operand())
	}
}

// putInputsBack moves each input to where the kernel looks for it. Their order is the same in both
// places, so nothing is overwritten if those that go down start from below, and the others from above.
func (m *mover) putInputsBack(was, now placement) {
	var down, up [][2]isa.Reg
	for input := range codeobj.ScratchWaveOffset + 1 {
		for i := range int(min(was[input].Count, now[input].Count)) {
			if move := [2]isa.Reg{dword(was[input], i), dword(now[input], i)}; move[0].Index < move[1].Index {
				down = append(down, move)
			} else if move[0] != move[1] {
				up = append(up, move)
			}
		}
	}
	slices.Reverse(up)
	for _, move := range append(down, up...) {
		m.moveScalars(move[0], move[1])
	}
}

// houseKept gives homes to all that a wave keeps, before the counters take what is left.
func (m *mover) houseKept() {
	p := m.plan
	m.kept = &p.kept
	if len(p.values) == 0 {
		return
	}
	for _, r := range entryRegisters {
		m.pool.unreservable.Add(r)
	}
	for _, f := range p.functions {
		if err := m.pool.admit(f); err != nil {
			m.fail(err)
		}
	}
	// A kernel that asks for y alone takes the z above it to be 0, and no wave can clear a trap temporary.
	if d := p.Kernel.Descriptor; m.set.Processor().GroupIDsInTTMP && p.kept.needsGroups() && d.Has(codeobj.GroupY) && !d.Has(codeobj.GroupZ) {
		forced, ok := m.pool.forceSpills, false
		m.pool.forceSpills = false
		if m.groupY, ok = m.pool.reserve(isa.Scalar, 1); !ok {
			m.fail(errors.New("no SGPR is left to hold the workgroup's y"))
		}
		m.pool.forceSpills = forced
	}
	m.homes, m.vectors = houseValues(p.values, m.pool, m.set.Lanes())
	if p.kept.workItems {
		m.workItems = m.pool.keepVector()
	}
}

// withGroupY returns an instruction that reads the workgroup's y from its copy, and whether that is a change.
func (m *mover) withGroupY(original flow.Inst) (inst isa.Inst, changed bool) {
	replace := func(inst isa.Inst) isa.Inst {
		var args []isa.Arg
		for _, role := range sources {
			if operand := inst.Operand(role); operand.Kind == isa.Register && operand.Reg == ttmpYZ {
				operand.Reg, changed = m.groupY, true
				args = append(args, role.Is(operand))
			}
		}
		if len(args) == 0 {
			return inst
		}
		replaced, err := inst.With(args...)
		if err != nil {
			m.fail(err)
		}
		return replaced
	}
	if original.Op() != isa.VDual {
		return replace(original.Inst), changed
	}
	x, y := original.Halves()
	if x, y = replace(x), replace(y); !changed {
		return original.Inst, false
	}
	inst, err := m.set.Pair(x, y)
	if err != nil {
		m.fail(err)
	}
	return inst, true
}
