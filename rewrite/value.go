package rewrite

import (
	"errors"

	"github.com/wavegraft/wavegraft/isa"
)

// WaveValue is a run of scalars that each wave keeps from its start to its end. They start as 0.
// The zero WaveValue is none.
type WaveValue struct{ number, dwords int }

// maxWaveValue fits the lanes of a VGPR in every wave size.
const maxWaveValue = 32

// NewWaveValue returns so many dwords, at most 32. They lie in SGPRs while those are plentiful,
// then in the lanes of a VGPR, and in a kernel that has none to spare, in scratch.
func (p *Plan) NewWaveValue(dwords int) WaveValue {
	if dwords < 1 || dwords > maxWaveValue {
		p.refuse(errors.New("a wave value has 1 to 32 dwords"))
	}
	p.values = append(p.values, dwords)
	return WaveValue{len(p.values), dwords}
}

// keptVector is a vector that a wave keeps: in a VGPR, or else in a dword of scratch.
type keptVector struct {
	reg     isa.Reg
	scratch int
}

// valueHome is the SGPRs of a WaveValue, or else its first lane in a vector.
type valueHome struct {
	sgprs  isa.Reg
	vector *keptVector
	lane   int
}

// houseValues takes registers from the pool for the plan's values, and returns the vectors among them.
func houseValues(dwords []int, from *pool, lanes int) (homes []valueHome, vectors []*keptVector) {
	const leftForTemps = 12
	lane := lanes
	for _, n := range dwords {
		if from.scalar.used+n+leftForTemps <= from.scalar.free {
			if r, ok := from.reserve(isa.Scalar, n); ok {
				homes = append(homes, valueHome{sgprs: r})
				continue
			}
		}
		if lane+n > lanes {
			vectors, lane = append(vectors, from.keepVector()), 0
		}
		homes = append(homes, valueHome{vector: vectors[len(vectors)-1], lane: lane})
		lane += n
	}
	return homes, vectors
}

func (p *pool) keepVector() *keptVector {
	for {
		if r, ok := p.reserve(isa.Vector, 1); ok {
			return &keptVector{reg: r}
		}
		if !p.giveUpWave() {
			p.keptDwords++
			p.needsScratch = true
			return &keptVector{scratch: p.keptDwords - 1}
		}
	}
}

// use says what code does with a kept vector.
type use struct{ reads, writes bool }

// withVector gives body a VGPR that stands for a kept vector.
func (b *Builder) withVector(v *keptVector, use use, body func(isa.Reg)) {
	if v.reg != none {
		body(v.reg)
		return
	}
	need := Need{VGPRs: 1}
	if b.parkingPlace() == none {
		need.SGPRs = 1 // for the address; Borrow can save one even where none is dead
	}
	b.Borrow(need, func(t Temps) {
		address := none
		if need.SGPRs > 0 {
			address = t.SGPRs[0]
		}
		if use.reads {
			b.throughScratch(restore, []isa.Reg{t.VGPRs}, v.scratch, address)
		}
		body(t.VGPRs)
		if use.writes {
			b.throughScratch(save, []isa.Reg{t.VGPRs}, v.scratch, address)
		}
	})
}

func (b *Builder) homeOf(v WaveValue, sgprs isa.Reg) (valueHome, bool) {
	if v.number < 1 || v.number > len(b.homes) || sgprs.File != isa.Scalar || int(sgprs.Count) != v.dwords {
		b.fail(errors.New("a wave value belongs to another plan, or its registers are of the wrong size"))
		return valueHome{}, false
	}
	return b.homes[v.number-1], true
}

// Get copies a value to as many borrowed SGPRs.
func (b *Builder) Get(v WaveValue, into isa.Reg) {
	switch home, ok := b.homeOf(v, into); {
	case !ok:
	case home.sgprs != none:
		b.moveScalars(into, home.sgprs)
	default:
		b.withVector(home.vector, use{reads: true}, func(vector isa.Reg) {
			for i := range v.dwords {
				b.Op(isa.VReadlaneB32, dword(into, i), vector.Operand(), number(home.lane+i))
			}
		})
	}
}

// Put sets a value from as many SGPRs.
func (b *Builder) Put(v WaveValue, from isa.Reg) {
	switch home, ok := b.homeOf(v, from); {
	case !ok:
	case home.sgprs != none:
		b.moveScalars(home.sgprs, from)
	default:
		outer := b.pinned
		b.pinned.Add(from)
		b.withVector(home.vector, use{reads: true, writes: true}, func(vector isa.Reg) {
			for i := range v.dwords {
				b.Op(isa.VWritelaneB32, vector, dword(from, i).Operand(), number(home.lane+i))
			}
		})
		b.pinned = outer
	}
}

// Read gives body a value of one or two dwords in SGPRs that it must not change. That costs
// nothing where the value lies in SGPRs.
func (b *Builder) Read(v WaveValue, body func(isa.Reg)) {
	if v.number >= 1 && v.number <= len(b.homes) && b.homes[v.number-1].sgprs != none {
		body(b.homes[v.number-1].sgprs)
		return
	}
	b.Borrow(Need{Pairs: 1}, func(t Temps) {
		sgprs := isa.S(int(t.Pairs[0].Index), min(v.dwords, 2))
		b.Get(v, sgprs)
		body(sgprs)
	})
}

// byPairs cuts a run of SGPRs into aligned pairs and single ones. other must be aligned too, for a pair.
func byPairs(r, other isa.Reg, each func(at, dwords int)) {
	for at := 0; at < int(r.Count); {
		n := 1
		if at+1 < int(r.Count) && (int(r.Index)+at)%2 == 0 && (int(other.Index)+at)%2 == 0 {
			n = 2
		}
		each(at, n)
		at += n
	}
}

// part returns n registers of a tuple, from position at.
func part(r isa.Reg, at, n int) isa.Reg {
	return isa.Reg{File: r.File, Index: r.Index + uint16(at), Count: uint16(n)}
}

// scalarMoves is indexed by the number of registers.
var scalarMoves = [...]isa.Op{1: isa.SMovB32, 2: isa.SMovB64}

func (b *Builder) moveScalars(to, from isa.Reg) {
	byPairs(to, from, func(at, n int) {
		b.Op(scalarMoves[n], part(to, at, n), part(from, at, n).Operand())
	})
}

// clearValues runs as a wave starts, when no VGPR that it can borrow holds anything.
func (b *Builder) clearValues(vectors []*keptVector) {
	for _, home := range b.homes {
		byPairs(home.sgprs, home.sgprs, func(at, n int) {
			b.Op(scalarMoves[n], part(home.sgprs, at, n), zero)
		})
	}
	for _, v := range vectors {
		b.withVector(v, use{writes: true}, func(vector isa.Reg) {
			b.inAllLanes(func() { b.Op(isa.VMovB32, vector, zero) })
		})
	}
}
