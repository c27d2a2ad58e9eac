package rewrite

import (
	"errors"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Need says which registers a probe wants to change.
type Need struct {
	SGPRs int // single ones
	Pairs int // of SGPRs, for addresses and lane masks
	Quads int // of SGPRs, for wide scalar loads
	VGPRs int // in a row, aligned as a tuple must be
	// OneLane promises that only lane 0 of the VGPRs is changed, which is cheaper to save.
	OneLane bool
	// SCC lets the probe change SCC. Within such a Borrow, Borrow and Add may change it too.
	SCC bool
}

// Temps are borrowed registers. Their values are undefined at first.
type Temps struct {
	SGPRs, Pairs, Quads []isa.Reg
	VGPRs               isa.Reg
}

// ErrFull means that not even the one scalar register can be had that a scratch address needs.
var ErrFull = errors.New("every register is in use, VCC, M0 and the AGPRs too")

// loan is how registers were made available for one Borrow.
type loan struct {
	Temps
	sccCopy isa.Reg   // holds SCC meanwhile
	laneOf  []isa.Reg // SGPRs that hold lane 0 of the VGPRs
	inLanes []isa.Reg // SGPRs that lanes of keeper hold
	keeper  isa.Reg
	stored  []isa.Reg // VGPRs that AGPRs or scratch hold
	waits   bool      // a load may still write one of the registers
	outer   site
	room    [2][4]isa.Reg // spares the usual loan two more allocations
}

// Borrow lends registers for the code that body emits. It takes, in this order, registers
// that are dead or cost nothing, registers that cost occupancy, and registers that it
// must save and restore.
func (b *Builder) Borrow(need Need, body func(Temps)) {
	l := b.open(need)
	body(l.Temps)
	b.close(l)
}

// Keep stops later calls of Borrow from lending or spilling registers, to the end of the probe or of the Borrow around it.
func (b *Builder) Keep(regs ...isa.Reg) {
	for _, r := range regs {
		b.pinned.Add(r)
	}
}

// open saves what a loan takes. Each way out of the code that follows must close it.
func (b *Builder) open(need Need) *loan {
	outer := b.site
	l := b.lend(need)
	l.outer = outer
	inner := b.site
	if l.waits {
		b.waitForResults()
	}
	b.site = outer
	b.transfer(save, l.stored)
	for i, r := range l.laneOf {
		b.Op(isa.VReadlaneB32, r, dword(l.VGPRs, i).Operand(), zero)
	}
	for lane, r := range l.inLanes {
		b.Op(isa.VWritelaneB32, l.keeper, r.Operand(), number(lane))
	}
	if l.sccCopy != none {
		b.Op(isa.SCselectB32, l.sccCopy, one, zero)
	}

	b.site = inner
	b.spilled += len(l.stored)
	if need.SCC {
		b.state.Live.Remove(isa.SCC)
		b.holdsSCC = true
	}
	return l
}

func (b *Builder) close(l *loan) {
	b.site = l.outer
	if l.sccCopy != none {
		b.Op(isa.SCmpLgU32, none, l.sccCopy.Operand(), zero)
	}
	for lane, r := range l.inLanes {
		b.Op(isa.VReadlaneB32, r, l.keeper.Operand(), number(lane))
	}
	for i, r := range l.laneOf {
		b.Op(isa.VWritelaneB32, dword(l.VGPRs, i), r.Operand(), zero)
	}
	b.transfer(restore, l.stored)
}

// lend chooses the registers and pins them.
func (b *Builder) lend(need Need) *loan {
	l := &loan{}
	l.Pairs, l.SGPRs = l.room[0][:0], l.room[1][:0]
	for range need.Quads {
		l.Quads = append(l.Quads, b.take(l, isa.Scalar, 4))
	}
	for range need.Pairs {
		l.Pairs = append(l.Pairs, b.take(l, isa.Scalar, 2))
	}
	for range need.SGPRs {
		l.SGPRs = append(l.SGPRs, b.take(l, isa.Scalar, 1))
	}
	if need.SCC && b.state.Live.Has(isa.SCC) {
		l.sccCopy = b.take(l, isa.Scalar, 1)
	}
	if need.VGPRs > 0 && (!need.OneLane || !b.takeFirstLanes(l, need.VGPRs)) {
		l.VGPRs = b.take(l, isa.Vector, need.VGPRs)
	}
	if len(l.inLanes) > b.set.Lanes() {
		b.fail(errors.New("a probe needs more SGPRs than can be saved"))
	} else if len(l.inLanes) > 0 {
		l.keeper = b.take(l, isa.Vector, 1)
	}
	return l
}

// busy returns the registers that inserted code may not overwrite unsaved.
func (b *Builder) busy() flow.RegSet {
	busy := b.state.Live
	busy.Intersect(&b.pool.kernel)
	busy.Merge(&b.pinned)
	return busy
}

// spare finds registers that need no saving, and pins them.
func (b *Builder) spare(l *loan, file isa.File, n int, at price) (isa.Reg, bool) {
	r, ok := b.preferSettled(l, file, n, at, b.busy())
	if ok {
		b.pool.use(r)
		b.pinned.Add(r)
	}
	return r, ok
}

// preferSettled searches first among the registers that no load is about to write.
func (b *Builder) preferSettled(l *loan, file isa.File, n int, at price, avoid flow.RegSet) (isa.Reg, bool) {
	unsettled := avoid
	if unsettled.Merge(&b.state.InFlight) {
		if r, ok := b.pool.find(file, n, at, &unsettled); ok {
			return r, true
		}
	}
	r, ok := b.pool.find(file, n, at, &avoid)
	l.waits = l.waits || ok && b.state.InFlight.Has(r)
	return r, ok
}

// victim finds registers that the caller will save, and pins them.
func (b *Builder) victim(l *loan, file isa.File, n int) isa.Reg {
	avoid := b.pinned
	avoid.Add(isa.VCC) // restoring it by halves would leave vccz stale
	r, ok := b.preferSettled(l, file, n, occupancy, avoid)
	if !ok {
		b.fail(errors.New("a probe needs more registers than the kernel can have"))
		return isa.Reg{File: file, Count: uint16(n)}
	}
	b.pool.use(r)
	b.pinned.Add(r)
	return r
}

func (b *Builder) take(l *loan, file isa.File, n int) isa.Reg {
	if !b.pool.forceSpills {
		for _, at := range [...]price{nothing, occupancy} {
			if r, ok := b.spare(l, file, n, at); ok {
				return r
			}
		}
	}
	r := b.victim(l, file, n)
	for i := range n {
		if file == isa.Scalar {
			l.inLanes = append(l.inLanes, dword(r, i))
		} else {
			l.stored = append(l.stored, dword(r, i))
		}
	}
	return r
}

// takeFirstLanes gets n VGPRs at no cost in occupancy, if need be by keeping their lane 0 in SGPRs.
func (b *Builder) takeFirstLanes(l *loan, n int) (ok bool) {
	if b.pool.forceSpills {
		return false
	}
	if l.VGPRs, ok = b.spare(l, isa.Vector, n, nothing); ok {
		return true
	}
	pinned := b.pinned
	for range n {
		r, ok := b.spare(l, isa.Scalar, 1, nothing)
		if !ok {
			b.pinned, l.laneOf = pinned, nil
			return false
		}
		l.laneOf = append(l.laneOf, r)
	}
	l.VGPRs = b.victim(l, isa.Vector, n)
	return true
}
