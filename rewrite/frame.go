package rewrite

import (
	"errors"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// frame saves and restores the registers around one call.
type frame struct {
	*Builder
	Call
	at           Site
	context      Context
	switchesMode bool

	places  []argumentPlace
	reads   flow.RegSet // by the arguments, and the result's registers
	changed flow.RegSet // by the function, and by setting it up
	temp    isa.Reg     // a pair among changed that is not among reads
	scalars []savedScalars
	keepers isa.Reg // VGPRs whose lanes hold those that found no SGPRs
}

// argumentPlace is where an argument goes. It is staged elsewhere if it would overwrite what an argument reads.
type argumentPlace struct{ staged, final isa.Reg }

// savedScalars is one register or a pair, with its copy or else its first lane among the keepers.
type savedScalars struct {
	reg, copy isa.Reg
	lane      int
}

// hwFloatMode is the rounding and denormal bits of MODE, as an operand of s_getreg_b32.
const hwFloatMode = 7<<11 | 1

// survey works out what the call reads and changes, and keeps borrowers away from the former.
func (f *frame) survey() {
	f.changed = f.Function.clobbers
	for _, r := range f.inputs() {
		f.changed.Add(r)
	}
	f.reads.Add(f.Result.reg)
	for _, arg := range f.Args {
		for _, r := range arg.reads {
			f.reads.Add(r)
			if r.File == isa.Vector || r.File == isa.Scalar && r.Index < isa.VCC.Index {
				f.pool.use(r)
			}
		}
	}
	f.temp = returnAddress
	for first := 0; f.reads.Has(f.temp); first += 2 {
		f.temp = isa.S(first, 2)
	}
	f.changed.Add(f.temp)
	f.placeArguments()
	f.state.Live.Merge(&f.reads)
	f.pinned.Merge(&f.reads)
}

func (f *frame) placeArguments() {
	taken := f.reads
	taken.Merge(&f.pool.reserved)
	taken.Add(isa.V(0, f.Function.argumentDwords()))
	taken.Add(workItemIDs)
	next := 0
	for i, dwords := range f.Function.Params {
		place := argumentPlace{isa.V(next, dwords), isa.V(next, dwords)}
		next += dwords
		if f.reads.Has(place.final) || f.Args[i].pair && (dwords != 2 || place.final.Index%2 != 0) {
			if f.Args[i].pair {
				dwords = 2
			}
			place.staged = isa.V(0, dwords)
			for taken.Has(place.staged) {
				place.staged.Index += 2
			}
			taken.Add(place.staged)
			f.pool.use(place.staged)
		}
		f.changed.Add(place.staged)
		f.changed.Add(place.final)
		f.places = append(f.places, place)
	}
}

// saving runs body between the saves and the restores. Within it the changed SGPRs are free to borrow.
func (f *frame) saving(body func()) {
	precious := f.busy()
	precious.Merge(&f.pool.reserved)
	precious.Intersect(&f.changed)
	precious.Remove(f.Result.reg)
	if f.state.InFlight != (flow.RegSet{}) { // the function would wait as it starts
		f.waitForResults()
		f.state.InFlight = flow.RegSet{}
	}
	others := f.pinned
	f.pinned.Merge(&f.changed)
	lanes := f.houseScalars(&precious)

	f.Borrow(Need{VGPRs: (lanes + f.set.Lanes() - 1) / f.set.Lanes()}, func(t Temps) {
		f.keepers = t.VGPRs
		f.saveScalars()
		f.free(&others)
		f.chooseLanes()
		copies, stored := f.houseVectors(&precious)
		for _, pair := range copies {
			f.Op(isa.VMovB32, pair[1], pair[0].Operand())
		}
		f.transfer(save, stored)
		f.spilled += len(stored)
		body()
		f.spilled -= len(stored)
		f.free(&others)
		f.transfer(restore, stored)
		for _, pair := range copies {
			f.Op(isa.VMovB32, pair[0], pair[1].Operand())
		}
		f.restoreScalars()
	})
}

// free lets inserted code use the changed scalar registers, which are saved by now.
func (f *frame) free(others *flow.RegSet) {
	saved := f.changed
	saved.Remove(isa.V(0, maxVGPRs))
	saved.Remove(isa.Exec)
	saved.Subtract(&f.reads)
	saved.Add(isa.SCC)
	f.state.Live.Subtract(&saved)
	saved.Subtract(others)
	saved.Remove(f.temp)
	f.pinned.Subtract(&saved)
}

// houseScalars finds places for the scalar state, and returns how many lanes that takes.
func (f *frame) houseScalars(precious *flow.RegSet) (lanes int) {
	var regs []isa.Reg
	for i := 0; i <= int(isa.VCC.Index); i += 2 {
		switch low, high := isa.S(i, 1), isa.S(i+1, 1); {
		case precious.Has(low) && precious.Has(high):
			regs = append(regs, isa.S(i, 2))
		case precious.Has(low):
			regs = append(regs, low)
		case precious.Has(high):
			regs = append(regs, high)
		}
	}
	// Those that go through temp come last, when it is saved itself.
	if precious.Has(isa.M0) {
		regs = append(regs, isa.M0)
	}
	if f.changesLanes() {
		regs = append(regs, f.Exec())
	}
	if f.state.Live.Has(isa.SCC) {
		regs = append(regs, isa.SCC)
	}
	if f.switchesMode {
		regs = append(regs, isa.Mode)
	}
	for _, r := range regs {
		saved, ok := savedScalars{reg: r, lane: lanes}, false
		if !f.pool.forceSpills {
			saved.copy, ok = f.spare(&loan{}, isa.Scalar, int(r.Count), nothing)
		}
		if !ok {
			lanes += int(r.Count)
		}
		f.scalars = append(f.scalars, saved)
	}
	return lanes
}

func (f *frame) changesLanes() bool { return f.at.kind == exit || f.at.kind != entry && !f.SkipIdle }

func (f *frame) chooseLanes() {
	switch {
	case f.at.kind == exit:
		f.Get(f.kept.lanes, f.Mask(f.temp))
		f.moveScalars(f.Exec(), f.Mask(f.temp))
	case f.changesLanes():
		f.MaskOp(isa.SCmpEqU64, none, f.Exec().Operand(), zero)
		f.MaskOp(isa.SCselectB64, f.Exec(), one, f.Exec().Operand())
	}
}

func (f *frame) keeperLane(lane int) (isa.Reg, isa.Operand) {
	return dword(f.keepers, lane/f.set.Lanes()), number(lane % f.set.Lanes())
}

func (f *frame) saveScalars() {
	for _, s := range f.scalars {
		from, into := s.reg, s.copy
		if into == none {
			into = dword(f.temp, 0)
		}
		switch s.reg {
		case isa.SCC:
			f.Op(isa.SCselectB32, into, one, zero)
			from = into
		case isa.Mode:
			f.Emit(isa.SGetregB32, isa.SDst.Is(into.Operand()), isa.Simm16.Is(hwFloatMode))
			f.Emit(isa.SSetregImm32B32, isa.Imm32.Is(int64(f.Function.floatMode)), isa.Simm16.Is(hwFloatMode))
			from = into
		}
		for i := 0; s.copy == none && i < int(from.Count); i++ {
			keeper, lane := f.keeperLane(s.lane + i)
			f.Op(isa.VWritelaneB32, keeper, dword(from, i).Operand(), lane)
		}
		if s.copy != none && from != s.copy {
			f.moveScalars(s.copy, from)
		}
	}
}

// fetch returns SGPRs that hold a saved value: its copy, or else into.
func (f *frame) fetch(s savedScalars, into isa.Reg) isa.Reg {
	if s.copy != none {
		return s.copy
	}
	for i := range int(s.reg.Count) {
		keeper, lane := f.keeperLane(s.lane + i)
		f.Op(isa.VReadlaneB32, dword(into, i), keeper.Operand(), lane)
	}
	return part(into, 0, int(s.reg.Count))
}

func (f *frame) restoreScalars() {
	staleVCCZ := f.Result.reg.Overlaps(isa.VCC)
	for _, s := range slices.Backward(f.scalars) {
		into := s.reg
		if s.reg.Index > isa.VCCHi.Index {
			into = f.temp
		}
		switch from := f.fetch(s, into); {
		case s.reg == isa.SCC:
			f.Op(isa.SCmpLgU32, none, from.Operand(), zero)
		case s.reg == isa.Mode:
			f.Emit(isa.SSetregB32, isa.Src0.Is(from.Operand()), isa.Simm16.Is(hwFloatMode))
		case from != s.reg:
			f.moveScalars(s.reg, from)
		}
		staleVCCZ = staleVCCZ || s.reg.Overlaps(isa.VCC) && (s.copy == none || s.reg != isa.VCC)
	}
	if staleVCCZ && f.set.Lanes() == 64 { // writing half of VCC does not update vccz
		f.moveScalars(isa.VCC, isa.VCC)
	}
}

// houseVectors returns the VGPRs that others can hold, each with that other, and those that must be stored.
// A function keeps the lanes that are off, so a copy of those that are on is enough.
func (f *frame) houseVectors(precious *flow.RegSet) (copies [][2]isa.Reg, stored []isa.Reg) {
	for i := range f.pool.vector.used {
		r := isa.V(i, 1)
		if !precious.Has(r) || calleeSaves(i) && !f.setsUp(r) {
			continue
		}
		home, ok := none, false
		if !f.pool.forceSpills {
			home, ok = f.spare(&loan{}, isa.Vector, 1, occupancy)
		}
		if ok {
			copies = append(copies, [2]isa.Reg{r, home})
		} else {
			stored = append(stored, r)
		}
	}
	return copies, stored
}

// calleeSaves reports whether the calling convention makes a function put a VGPR back.
func calleeSaves(vgpr int) bool { return vgpr >= 40 && vgpr/8%2 == 1 }

func (f *frame) setsUp(r isa.Reg) bool {
	return slices.ContainsFunc(f.places, func(place argumentPlace) bool { return place.staged.Overlaps(r) })
}

// original copies to a VGPR what one register held at the site.
func (f *frame) original(into, r isa.Reg) {
	for _, s := range f.scalars {
		if s.reg.Overlaps(r) && (r == isa.SCC || r.Overlaps(isa.Exec)) {
			r = dword(f.fetch(s, f.temp), int(r.Index-s.reg.Index))
			break
		}
	}
	switch {
	case r.File == isa.Accumulator:
		f.Op(isa.VAccvgprReadB32, into, r.Operand())
	case r == isa.Mode:
		f.fail(errors.New("MODE cannot be an argument"))
	default:
		f.Op(isa.VMovB32, into, r.Operand())
	}
}
