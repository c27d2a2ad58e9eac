package shader

import (
	"cmp"
	"slices"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// Access is a memory access that a wave made. It is taken down where the bytes move, so it shares
// nothing with the code by which tools work out addresses.
type Access struct {
	Group  [3]uint32
	Wave   int    // in the group
	Offset int64  // of the instruction, from the kernel's entry
	Space  string // global, shared, scratch, flat or constant
	Kind   string // load, store or atomic
	Bytes  int    // for each lane
	Active uint64 // the lanes that reached memory; lane 0 for a scalar instruction
	// Addresses has an entry for each lane of the wave. Those in shared and scratch space are offsets.
	Addresses []uint64
}

// witness collects the accesses of the instruction that a worker is running.
type witness struct {
	rows  []sighting
	flat  bool
	muted bool // what reaches global memory is a piece of an access that has been seen
	whole int  // if not 0, the size of the access that such a piece begins
}

type sighting struct {
	space, kind    string
	size, register int
	active         uint64
	addresses      [simd.MaxLanes]uint64
}

// witnessed makes a memory instruction's step report what it touched.
func (t *translator) witnessed(main step) step {
	if main == nil || !t.Is(isa.ScalarMemory|isa.VectorMemory|isa.LDS) {
		return main
	}
	pc, flat, paired := t.next-uint64(t.Size()), t.Is(isa.Flat), t.HasField(isa.Offset1)
	return func(w *wave) {
		x, l := w.worker.witness, w.worker.launch
		*x = witness{rows: x.rows[:0], flat: flat}
		main(w)
		if paired { // the second may have gone first
			slices.SortStableFunc(x.rows, func(a, b sighting) int { return cmp.Compare(a.register, b.register) })
		}
		entry := l.KernelObject + uint64(l.descriptor.EntryOffset)
		for i := range x.rows {
			row := &x.rows[i]
			l.OnAccess(&Access{w.group.id, w.index, int64(pc - entry), row.space, row.kind, row.size, row.active, row.addresses[:w.lanes]})
		}
	}
}

// see notes where some lanes went. Lanes of one access may go in several batches.
func (x *witness) see(space string, a *access, size int, active uint64, address func(lane int) uint64) {
	kind := "load"
	if a.atomic != nil {
		kind = "atomic"
	} else if a.writes() {
		kind = "store"
	}
	if x.flat {
		space = "flat"
	}
	if n := len(x.rows); n == 0 || x.rows[n-1].active&active != 0 || x.rows[n-1].space != space {
		x.rows = append(x.rows, sighting{space: space, kind: kind, size: size, register: a.result})
	}
	row := &x.rows[len(x.rows)-1]
	row.active |= active
	for lane := range eachLane(active) {
		row.addresses[lane] = address(lane)
	}
}

func (x *witness) global(a *access, base uint64, offsets *simd.Lanes, active uint64) {
	if !x.muted {
		x.see("global", a, cmp.Or(x.whole, a.size), active, func(lane int) uint64 { return base + uint64(offsets[lane]) })
	}
}

// within notes an access at offsets into LDS or scratch, which a flat instruction reaches through an aperture.
func (x *witness) within(space string, aperture uint64, a *access, offsets *simd.Lanes, common uint32, active uint64) {
	if !x.flat {
		aperture = 0
	}
	x.see(space, a, a.size, active, func(lane int) uint64 { return aperture + uint64(offsets[lane]+common) })
}

// private is within for scratch. Until the result is called, the rows of the wave's slot are not taken for global accesses.
func (x *witness) private(w *wave, a *access, base uint64, offsets *simd.Lanes, common uint32, active uint64) func() {
	x.within("scratch", w.worker.launch.ScratchAperture, a, offsets, common+uint32((base-w.scratch)/uint64(w.lanes)), active)
	x.muted = true
	return func() { x.muted = false }
}

// witnessedLoad makes a scalar load's address known, unless it is out of range.
func (t *translator) witnessedLoad(a access, at scalarAddress) scalarAddress {
	if !t.witnesses {
		return at
	}
	return func(w *wave) (address, room uint64) {
		if address, room = at(w); room > 0 {
			w.worker.witness.see("constant", &a, a.size, 1, func(int) uint64 { return address })
		}
		return address, room
	}
}
