package rewrite

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

const (
	// branchReach is how far a branch leads, in bytes, either way.
	branchReach = 4 * (1<<15 - 1)
	// islandGrid spaces the places where branches out of reach are relayed, so that they share islands.
	islandGrid = 32 << 10
)

// addition is code to go in front of an item.
type addition struct {
	before int
	items  []item
}

func (b *Builder) splice(additions []addition) {
	slices.SortStableFunc(additions, func(x, y addition) int { return cmp.Compare(x.before, y.before) })
	end, extra := len(b.items), 0
	for _, a := range additions {
		extra += len(a.items)
	}
	b.items = slices.Grow(b.items, extra)[:end+extra]
	for _, a := range slices.Backward(additions) {
		copy(b.items[a.before+extra:], b.items[a.before:end])
		extra, end = extra-len(a.items), a.before
		copy(b.items[a.before+extra:], a.items)
	}
}

// aside returns what emit emits, apart from the code so far.
func (b *Builder) aside(emit func()) []item {
	code := b.items
	b.items, b.site = nil, site{}
	emit()
	code, b.items = b.items, code
	return code
}

// measure returns the offset of each item, then that of the end, and the offset of each label.
// The next call overwrites the first result.
func (b *Builder) measure() (offsets, labels []int) {
	b.buffers.offsets = slices.Grow(b.buffers.offsets[:0], len(b.items)+1)
	offsets, labels = b.buffers.offsets[:len(b.items)+1], make([]int, b.labels+1)
	at := 0
	for i := range b.items {
		offsets[i] = at
		if it := &b.items[i]; it.kind == label {
			labels[it.ref] = at
		} else {
			at += it.inst.Size()
		}
	}
	offsets[len(b.items)] = at
	return offsets, labels
}

// lengthenCalls turns calls that may get out of reach into the form that compilers use,
// through the link register.
func (b *Builder) lengthenCalls() {
	offsets, labels := b.measure()
	var additions []addition
	for i := range b.items {
		it := b.items[i]
		if it.kind != longableCall || max(labels[it.ref]-offsets[i], offsets[i]-labels[it.ref]) < branchReach*3/4 {
			continue
		}
		link := it.inst.Operand(isa.SDst).Reg
		b.origin = it.origin
		long := b.aside(func() {
			b.pcRelative(link, labelLow, it.ref)
			b.Op(isa.SSwappcB64, link, link.Operand())
		})
		b.items[i] = long[len(long)-1]
		b.items[i].glued = true
		additions = append(additions, addition{i, long[:len(long)-1]})
	}
	b.splice(additions)
}

// relayBranches brings every branch within reach through islands of s_branch, which cost
// no register and leave SCC alone. Islands can push other branches out of reach, so it repeats.
func (b *Builder) relayBranches() {
	const maxRounds = 32
	for range maxRounds {
		offsets, labels := b.measure()
		if offsets[len(b.items)] < branchReach {
			return
		}
		a := archipelago{Builder: b, labels: labels, known: map[relayKey]Label{}, islands: map[int][]relay{}}
		for i := range b.items {
			if it := &b.items[i]; it.kind == branch || it.kind == call || it.kind == longableCall {
				it.ref = int64(a.hop(offsets[i+1], Label(it.ref), branchReach))
			}
		}
		if len(a.islands) == 0 {
			return
		}
		b.splice(a.build(offsets))
	}
	b.fail(errors.New("too many branches cross one place to bring them all within reach"))
}

// archipelago plans one round of islands.
type archipelago struct {
	*Builder
	labels  []int
	known   map[relayKey]Label
	islands map[int][]relay // by place, in steps of islandGrid
}

type relay struct{ from, to Label }

type relayKey struct {
	place int
	to    Label
}

// hop returns where a branch at an offset must lead, to get to a label.
func (a *archipelago) hop(offset int, to Label, reach int) Label {
	const steps = 3
	distance := a.labels[to] - offset
	if max(distance, -distance) <= reach {
		return to
	}
	key := relayKey{offset/islandGrid + steps, to}
	if distance < 0 {
		key.place = (offset+islandGrid-1)/islandGrid - steps
	}
	if a.known[key] == 0 {
		a.known[key] = a.NewLabel()
		onward := a.hop(key.place*islandGrid, to, steps*islandGrid)
		a.islands[key.place] = append(a.islands[key.place], relay{a.known[key], onward})
	}
	return a.known[key]
}

func (a *archipelago) build(offsets []int) (additions []addition) {
	for _, place := range slices.Sorted(maps.Keys(a.islands)) {
		at := a.gapNear(offsets, place*islandGrid)
		before := a.items[at-1]
		a.origin = before.origin
		additions = append(additions, addition{at, a.aside(func() {
			behind := a.NewLabel()
			if fallsThrough(before.inst) {
				a.Branch(isa.SBranch, behind)
			}
			for _, r := range a.islands[place] {
				a.Bind(r.from)
				a.Branch(isa.SBranch, r.to)
			}
			a.Bind(behind)
		})})
	}
	return additions
}

// gapNear returns an item at about offset, behind an instruction, in front of which an island may stand.
func (b *Builder) gapNear(offsets []int, offset int) int {
	const longestClause = 64
	at, _ := slices.BinarySearch(offsets, offset)
	for i := max(at-2*longestClause, 0); i < at; i++ {
		if it := b.items[i]; it.kind == plain && it.inst.Op() == isa.SClause {
			// Wait states within it do not count as members, so it may be longer than it says.
			at = min(at, i)
		}
	}
	for at > 1 && (b.items[at].glued || b.items[at-1].kind == label) {
		at--
	}
	return at
}
