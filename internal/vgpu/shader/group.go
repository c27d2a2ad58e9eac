package shader

import (
	"slices"
	"unsafe"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// group is a place for a resident workgroup. One worker runs all its waves, so LDS needs no locks.
type group struct {
	_ apart

	id    [3]uint32
	slot  int // among the dispatch's resident groups
	waves []wave
	lds   []byte

	live    int    // waves that have not ended
	arrived int    // of them, at the barrier
	opened  uint32 // times that the barrier has

	held []heldStore // under adversity

	storage []simd.Lanes    // LDS, then the registers
	size    [3]uint32       // for which itemIDs holds
	itemIDs [][3]simd.Lanes // for each wave

	_ apart
}

// apart keeps what one core writes all the time out of the cache lines, fetched in pairs, that others read.
type apart [128]byte

const registerBytes = int(unsafe.Sizeof(simd.Lanes{}))

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// start makes g the workgroup with the given number.
func (g *group) start(wk *worker, number uint64) {
	l := wk.launch
	var size [3]uint32
	for i, count := range l.groups {
		g.id[i], number = uint32(number%count), number/count
		size[i] = min(uint32(l.Group[i]), l.Grid[i]-g.id[i]*uint32(l.Group[i]))
	}
	items, lanes := int(size[0]*size[1]*size[2]), l.program.lanes
	g.waves = resized(g.waves, divideUp(items, lanes))
	g.live, g.arrived, g.opened, g.held = len(g.waves), 0, 0, nil
	if size != g.size {
		g.numberItems(l, size)
	}
	ldsRows, registers := divideUp(l.ldsBytes, registerBytes), l.program.spare()+spareVectors
	g.storage = resized(g.storage, ldsRows+registers*len(g.waves))
	g.lds = unsafe.Slice((*byte)(unsafe.Pointer(&g.storage[0])), l.ldsBytes)
	wk.soil(g.storage[:ldsRows])
	for i := range g.waves {
		w := &g.waves[i]
		w.v, w.worker, w.group, w.index = g.storage[ldsRows+i*registers:][:registers], wk, g, i
		w.start(l, min(lanes, items-i*lanes))
	}
}

// numberItems works out the registers that hold the work-item ids.
func (g *group) numberItems(l *launch, size [3]uint32) {
	g.size, g.itemIDs = size, resized(g.itemIDs, len(g.waves))
	packed, dimensions := l.device.id.Processor.PackedWorkItemIDs, l.descriptor.WorkItemDimensions()
	var x, y, z uint32
	for i := range g.itemIDs {
		ids := &g.itemIDs[i]
		for lane := range l.program.lanes {
			ids[0][lane], ids[1][lane], ids[2][lane] = x, y, z
			if packed {
				ids[0][lane] = (x | y<<10 | z<<20) & (1<<(10*dimensions) - 1)
			}
			if x++; x == size[0] {
				if x, y = 0, y+1; y == size[1] {
					y, z = 0, z+1
				}
			}
		}
	}
}

func (w *wave) start(l *launch, items int) {
	p, g := l.device.id.Processor, w.group
	w.lanes, w.all = l.program.lanes, 1<<l.program.lanes-1
	w.node, w.status, w.until, w.sleptAt, w.passed, w.signalled = nil, running, nil, 0, 0, 0
	w.late = nil
	w.setMode(l.mode)

	dimensions := l.descriptor.WorkItemDimensions()
	if p.PackedWorkItemIDs {
		dimensions = 1
	}
	copy(w.v, g.itemIDs[w.index][:dimensions])
	w.worker.soil(w.v[dimensions:w.spare()])

	*(*[numScalars]uint32)(w.s[:]) = l.scalars
	if a := w.worker.adversary; a != nil {
		noise := &a.noise[a.IntN(len(a.noise))]
		for i := l.descriptor.UserSGPRs(); i < sM0; i++ {
			w.s[i] = noise[i%len(noise)]
		}
	}
	w.setScalar64(sExec, 1<<items-1)
	var scratchOffset uint64
	if l.scratchBytes != 0 {
		scratchOffset = uint64(g.slot*l.wavesPerGroup+w.index) * l.Scratch.SlotSize
	}
	if w.scratch = l.Scratch.Base + scratchOffset; p.ArchitectedScratch {
		w.setScalar64(sFlatScratch, w.scratch)
	}
	w.setFrame(l)
	if p.GroupIDsInTTMP {
		w.s[sTTMP+7], w.s[sTTMP+8], w.s[sTTMP+9] = g.id[1], uint32(w.index)<<25, g.id[0]
		if l.descriptor.Has(codeobj.GroupZ) { // otherwise LLVM counts on zeros there
			w.s[sTTMP+7] |= g.id[2] << 16
		}
	}
	for _, in := range l.inputs {
		switch in.Input {
		case codeobj.GroupX, codeobj.GroupY, codeobj.GroupZ:
			w.s[in.First] = g.id[in.Input-codeobj.GroupX]
		case codeobj.GroupInfo:
			w.s[in.First] = bit(w.index == 0)<<31 | bit(p.HasWGP)*uint32(w.index)<<20 | uint32(len(g.waves))
		case codeobj.ScratchWaveOffset:
			w.s[in.First] = uint32(scratchOffset)
		}
	}
}

// signalBarrier counts the wave as arrived, and reports whether it is the first.
func (w *wave) signalBarrier() bool {
	g := w.group
	first := g.arrived == 0
	g.arrived++
	w.signalled = g.opened + 1
	g.openBarrier()
	return first
}

func (g *group) openBarrier() {
	if g.arrived >= g.live {
		g.arrived = 0
		g.opened++
	}
}

// end takes the wave out of its group. The barrier no longer waits for it.
func (w *wave) end() {
	g := w.group
	w.status = ended
	if w.signalled > g.opened {
		g.arrived--
	}
	if g.live--; g.arrived > 0 {
		g.openBarrier()
	}
}

// resume reports whether the wave can run now, and makes it ready if so.
func (w *wave) resume() bool {
	switch {
	case w.status == ended, w.status == blocked && !w.until(), w.status == atBarrier && w.group.opened == w.passed:
		return false
	case w.status == atBarrier:
		w.passed++
	}
	w.status = running
	return true
}
