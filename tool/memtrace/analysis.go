package memtrace

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

// The spaces and kinds, as results.Site spells them.
const (
	shared   = "shared"
	scratch  = "scratch"
	flat     = "flat"
	constant = "constant"
	load     = "load"
	store    = "store"
	atomic   = "atomic"
)

// routes says which lanes of a row went to each kind of memory.
type routes struct{ global, shared, scratch uint64 }

func routesOf(r *trace.Row) (to routes) {
	switch r.Location.Space {
	case shared:
		to.shared = r.Active
	case scratch:
		to.scratch = r.Active
	case flat:
		for lane, address := range r.Lanes() {
			switch uint32(address >> 32) {
			case r.Dispatch.Apertures.Shared:
				to.shared |= 1 << lane
			case r.Dispatch.Apertures.Scratch:
				to.scratch |= 1 << lane
			}
		}
	}
	to.global = r.Active &^ (to.shared | to.scratch)
	return to
}

// only returns a row with just some of its lanes.
func only(r *trace.Row, lanes uint64) *trace.Row {
	return &trace.Row{Active: r.Active & lanes, Addresses: r.Addresses}
}

// analyst judges rows. It holds nothing but room to work in.
type analyst struct {
	spans  []span
	dwords []uint32
}

type span struct{ start, end uint64 }

// verdict is the figures of one row.
type verdict struct {
	lines, fewest, cycles, conflicts uint64
	stride                           int64
	strided                          bool
}

// precedent is the last row of a site that was judged. Most rows repeat it, moved by whole lines and rounds of banks.
type precedent struct {
	routes
	addresses [trace.MaxLanes]uint64
	verdict
}

// period is a multiple of every cache line, and of the bytes that all banks hold side by side.
const period = 256

func (p *precedent) covers(r *trace.Row, to routes) bool {
	first := bits.TrailingZeros64(r.Active)
	moved := r.Addresses[first] - p.addresses[first]
	differs := moved % period
	for lane, address := range r.Addresses {
		differs |= (address - p.addresses[lane] - moved) & -(r.Active >> lane & 1)
	}
	return differs == 0 && to == p.routes
}

// add counts a row into the sums of its site.
func (a *analyst) add(s *site, h *hardware, r *trace.Row, to routes) {
	if s.last == nil {
		s.last = new(precedent)
	}
	if !s.last.covers(r, to) {
		s.last.routes, s.last.verdict = to, a.judge(&s.Access, h, r, to)
		copy(s.last.addresses[:], r.Addresses)
	}
	v := &s.last.verdict
	s.Executions++
	s.Bytes += uint64(bits.OnesCount64(r.Active) * s.LaneBytes)
	s.CacheLines += v.lines
	s.FewestCacheLines += v.fewest
	s.BankCycles += v.cycles
	s.BankConflicts += v.conflicts
	if v.strided {
		countStride(&s.Access, v.stride)
	}
	if waste := v.lines - v.fewest + v.conflicts; s.Sample == nil || waste > s.Sample.Waste {
		s.Sample = &results.Sample{Wave: r.Wave, Active: r.Active, Addresses: slices.Clone(r.Addresses), Waste: waste}
	}
}

// judge also notes in sum which line size and how many banks it went by.
func (a *analyst) judge(sum *results.Access, h *hardware, r *trace.Row, to routes) (v verdict) {
	if to.global|to.scratch != 0 {
		if sum.LineBytes = h.lineBytes; sum.Space == constant {
			sum.LineBytes = scalarLineBytes
		}
		a.spans = a.spans[:0]
		for _, address := range only(r, to.global).Lanes() {
			a.spans = append(a.spans, span{address, address + uint64(sum.LaneBytes)})
		}
		a.interleave(only(r, to.scratch), uint64(sum.LaneBytes))
		lines, bytes := a.cover(sum.LineBytes)
		v.lines, v.fewest = lines, (bytes+uint64(sum.LineBytes)-1)/uint64(sum.LineBytes)
	}
	if to.shared != 0 {
		v.cycles, v.conflicts = a.bankCycles(sum, h, only(r, to.shared))
	}
	v.stride, v.strided = usualStride(r)
	return v
}

// interleave adds the spans of scratch offsets within the wave's slot, where each dword is followed by the other lanes'.
func (a *analyst) interleave(r *trace.Row, size uint64) {
	for dword, more := uint64(0), r.Active != 0; more; dword++ {
		more = false
		for lane, address := range r.Lanes() {
			offset := uint64(uint32(address))
			row := offset&^3 + 4*dword
			if start, end := max(offset, row), min(offset+size, row+4); start < end {
				placed := row*uint64(len(r.Addresses)) + 4*uint64(lane)
				a.spans, more = append(a.spans, span{placed + start - row, placed + end - row}), true
			}
		}
	}
}

// cover returns how many lines the spans touch, and how many distinct bytes they hold.
func (a *analyst) cover(lineBytes int) (lines, bytes uint64) {
	for i := 1; i < len(a.spans); i++ {
		if a.spans[i].start < a.spans[i-1].start {
			slices.SortFunc(a.spans, func(x, y span) int { return cmp.Compare(x.start, y.start) })
			break
		}
	}
	shift := bits.TrailingZeros(uint(lineBytes))
	var nextByte, nextLine uint64
	for _, s := range a.spans {
		if s.end > nextByte {
			endLine := (s.end-1)>>shift + 1
			bytes += s.end - max(s.start, nextByte)
			lines += endLine - max(s.start>>shift, nextLine)
			nextByte, nextLine = s.end, endLine
		}
	}
	return lines, bytes
}

// bankCycles gives each group of lanes as many cycles as it wants dwords from its busiest bank.
// Lanes share a dword for nothing, unless they update it atomically.
func (a *analyst) bankCycles(sum *results.Access, h *hardware, r *trace.Row) (cycles, conflicts uint64) {
	rules := &h.stores
	if sum.Kind == load {
		rules = &h.loads
	}
	rule := rules[min((sum.LaneBytes-1)/4, len(rules)-1)]
	sum.Banks = rule.banks
	for _, group := range rule.groups {
		if group&r.Active == 0 {
			continue
		}
		a.dwords = a.dwords[:0]
		for _, address := range only(r, group).Lanes() {
			offset := uint64(uint32(address))
			for dword := offset / 4; 4*dword < offset+uint64(sum.LaneBytes); dword++ {
				a.dwords = append(a.dwords, uint32(dword))
			}
		}
		if sum.Kind != atomic {
			slices.Sort(a.dwords)
			a.dwords = slices.Compact(a.dwords)
		}
		var wanted [trace.MaxLanes]uint16
		for _, dword := range a.dwords {
			wanted[int(dword)&(rule.banks-1)]++
		}
		busiest := uint64(slices.Max(wanted[:rule.banks]))
		cycles, conflicts = cycles+busiest, conflicts+busiest-1
	}
	return cycles, conflicts
}

// usualStride returns the distance per lane that more than half of the neighbouring active lanes have.
// So a wave that covers two rows of a tile has the stride within a row.
func usualStride(r *trace.Row) (stride int64, ok bool) {
	var room [trace.MaxLanes]int64
	distances, last, lead := room[:0], -1, 0
	for lane, address := range r.Lanes() {
		if last >= 0 {
			distance := int64(address - r.Addresses[last])
			if lane-last > 1 {
				distance /= int64(lane - last)
			}
			distances = append(distances, distance)
		}
		last = lane
	}
	for _, distance := range distances { // only a majority can outlast all the others
		switch {
		case lead == 0:
			stride, lead = distance, 1
		case distance == stride:
			lead++
		default:
			lead--
		}
	}
	others := slices.DeleteFunc(distances, func(distance int64) bool { return distance == stride })
	return stride, 2*len(others) < len(distances)
}

// countStride keeps the strides in order. A new one takes the place of the rarest.
func countStride(sum *results.Access, stride int64) {
	i := slices.IndexFunc(sum.Strides, func(s results.Stride) bool { return s.Bytes == stride })
	if i < 0 {
		i = min(len(sum.Strides), results.MaxStrides-1)
		sum.Strides = append(sum.Strides[:i], results.Stride{Bytes: stride})
	}
	sum.Strides[i].Executions++
	for ; i > 0 && sum.Strides[i].Executions > sum.Strides[i-1].Executions; i-- {
		sum.Strides[i], sum.Strides[i-1] = sum.Strides[i-1], sum.Strides[i]
	}
}
