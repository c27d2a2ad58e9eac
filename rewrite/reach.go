package rewrite

import (
	"cmp"
	"errors"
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
// no register and leave SCC alone.
func (b *Builder) relayBranches() {
	for round := 0; ; round++ {
		offsets, labels := b.measure()
		size := offsets[len(b.items)]
		if size < branchReach || !b.relayOnce(offsets, labels) {
			return
		}
		if round > 16+size/islandGrid {
			b.fail(errors.New("too many branches cross one place to bring them all within reach"))
			return
		}
	}
}

func (b *Builder) relayOnce(offsets, labels []int) (relayed bool) {
	type relay struct{ from, to Label }
	type key struct {
		place int
		to    Label
	}
	known, islands := map[key]Label{}, map[int][]relay{}
	var places []int
	for i := range b.items {
		it := &b.items[i]
		if it.kind != branch && it.kind != call && it.kind != longableCall {
			continue
		}
		distance := labels[it.ref] - offsets[i+1]
		if max(distance, -distance) <= branchReach {
			continue
		}
		place := offsets[i]/islandGrid + 3
		if distance < 0 {
			place -= 5
		}
		k := key{place, Label(it.ref)}
		if known[k] == 0 {
			if islands[place] == nil {
				places = append(places, place)
			}
			known[k] = b.NewLabel()
			islands[place] = append(islands[place], relay{known[k], k.to})
		}
		it.ref = int64(known[k])
	}
	var additions []addition
	for _, place := range places {
		at := b.gapNear(offsets, place*islandGrid)
		b.origin = b.items[at-1].origin
		passing := fallsThrough(b.items[at-1].inst)
		additions = append(additions, addition{at, b.aside(func() {
			behind := b.NewLabel()
			if passing {
				b.Branch(isa.SBranch, behind)
			}
			for _, r := range islands[place] {
				b.Bind(r.from)
				b.Branch(isa.SBranch, r.to)
			}
			b.Bind(behind)
		})})
	}
	b.splice(additions)
	return len(additions) > 0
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
