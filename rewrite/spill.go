package rewrite

import "github.com/wavegraft/wavegraft/isa"

// direction is the way that transfer moves registers.
type direction bool

const (
	save    direction = false
	restore direction = true
)

// transfer saves all lanes of some VGPRs, or restores them, and keeps every other register.
// They go to spare AGPRs if there are any, or else to scratch.
func (b *Builder) transfer(way direction, vgprs []isa.Reg) {
	switch end := b.spilled + len(vgprs); {
	case len(vgprs) == 0:
	// Forced spills are there to try scratch, which takes M0 where nothing else is dead.
	case end <= b.pool.spareAGPRs && (!b.pool.forceSpills || b.state.Live.Has(isa.M0)):
		b.pool.spillAGPRs = max(b.pool.spillAGPRs, end)
		b.inAllLanes(func() {
			for i, r := range vgprs {
				if a := isa.A(b.pool.agprs+b.spilled+i, 1); way == save {
					b.Op(isa.VAccvgprWriteB32, a, r.Operand())
				} else {
					b.Op(isa.VAccvgprReadB32, r, a.Operand())
				}
			}
		})
	default:
		b.pool.spillDwords, b.pool.needsScratch = max(b.pool.spillDwords, end), true
		b.throughScratch(way, vgprs, b.pool.keptDwords+b.spilled, none)
	}
}

// throughScratch uses the dwords from first on, of those that lie above the kernel's own.
// lent is an SGPR for the address, or none.
func (b *Builder) throughScratch(way direction, vgprs []isa.Reg, first int, lent isa.Reg) {
	offset := b.pool.spillBase + 4*first
	var address []isa.Arg
	if offset+4*len(vgprs) > b.dialect.bareScratch {
		r, parking := lent, none
		if lent == none {
			r, parking = b.addressRegister()
		}
		if parking != none {
			b.Op(isa.SMovB32, parking, r.Operand())
			defer func() {
				b.Op(isa.SMovB32, r, parking.Operand())
				b.Op(isa.SMovB32, parking, zero)
			}()
		}
		b.Op(isa.SMovB32, r, number(offset))
		address, offset = []isa.Arg{isa.SAddr.Is(r.Operand())}, 0
	}
	op, role := isa.ScratchStoreDword, isa.VData
	if way == restore {
		op, role = isa.ScratchLoadDword, isa.VDst
	}
	b.inAllLanes(func() {
		for i, r := range vgprs {
			b.Emit(op, append(address, role.Is(r.Operand()), isa.Offset.Is(int64(offset+4*i)))...)
		}
		if way == restore {
			b.waitForLoads()
		}
	})
}

// inAllLanes runs body for the lanes that are on, and again for the others. With nowhere
// to keep EXEC, it is turned over twice.
func (b *Builder) inAllLanes(body func()) {
	b.keepingSCC(func() {
		for range 2 {
			body()
			b.MaskOp(isa.SNotB64, b.Exec(), b.Exec().Operand())
		}
	})
}

// parkingPlace returns a dead register that can hold an SGPR's value but be no address, or none.
func (b *Builder) parkingPlace() isa.Reg {
	switch {
	case !b.state.Live.Has(isa.M0):
		return isa.M0
	case b.pool.execHiIsFree():
		return isa.ExecHi
	}
	return none
}

// addressRegister finds an SGPR for a scratch address: a dead one, or one whose value can
// wait in a register that is no address itself.
func (b *Builder) addressRegister() (r, parking isa.Reg) {
	parking = b.parkingPlace()
	outer, l, dead := b.pinned, &loan{}, false
	if parking == none || !b.pool.forceSpills {
		r, dead = b.spare(l, isa.Scalar, 1, occupancy)
	}
	switch {
	case dead:
		parking = none
	case parking == none:
		b.fail(ErrFull)
		fallthrough
	default:
		r = b.victim(l, isa.Scalar, 1)
	}
	b.pinned = outer
	if l.waits {
		b.waitForResults()
	}
	return r, parking
}

// keepingSCC keeps SCC across body with no register, by emitting body once for each value.
func (b *Builder) keepingSCC(body func()) {
	if !b.state.Live.Has(isa.SCC) {
		body()
		return
	}
	wasClear, done := b.NewLabel(), b.NewLabel()
	b.Branch(isa.SCbranchScc0, wasClear)
	body()
	b.Op(isa.SCmpEqU32, none, zero, zero)
	b.Branch(isa.SBranch, done)
	b.Bind(wasClear)
	body()
	b.Op(isa.SCmpLgU32, none, zero, zero)
	b.Bind(done)
}
