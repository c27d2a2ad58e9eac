package memcheck

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/wavegraft/wavegraft/tool"
)

// span is the valid bytes from start up to end.
type span struct{ start, end uint64 }

func (s span) put(bytes []byte) {
	binary.LittleEndian.PutUint64(bytes, s.start)
	binary.LittleEndian.PutUint64(bytes[pointerSize:], s.end)
}

// table is a process's memory at one time. It is only ever narrowed, when an allocation is freed,
// so a dispatch may wait in its queue for as long as it likes.
type table struct {
	shared
	allocations []tool.Allocation
	fixtures    []tool.Range
	spans       []span
	stop        *node // the youngest that is not younger than the table
	users       int   // dispatches, and the space while it is the newest
}

// entries returns the power of two that the GPU bisects.
func (t *table) entries() int { return max(1<<bits.Len(uint(len(t.spans))), 2) }

func (t *table) size() int { return spanSize * (t.entries() + 1) }

func (t *table) write() {
	span{}.put(t.bytes)
	for i := range t.entries() {
		entry := span{start: math.MaxInt64}
		if i < len(t.spans) {
			entry = t.spans[i]
		}
		entry.put(t.bytes[spanSize*(i+1):])
	}
}

// find returns the index of the span that a pointer lies in or ends.
func (t *table) find(pointer uint64) (int, bool) {
	i := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].end >= pointer })
	return i, i < len(t.spans) && t.spans[i].start <= pointer
}

// withdraw empties the span of an allocation, and reports whether it had one to itself.
func (t *table) withdraw(a tool.Allocation) bool {
	i, found := t.find(a.Address)
	if !found || t.spans[i] != spanOf(a) || a.RedZone == 0 {
		return false
	}
	t.spans[i].end = t.spans[i].start
	t.publish(spanSize*(i+1)+pointerSize, t.spans[i].end)
	for j := sort.Search(len(t.allocations), func(j int) bool { return t.allocations[j].Address >= a.Address }); j < len(t.allocations); j++ {
		if t.allocations[j].ID == a.ID {
			t.allocations[j].Freed = true
			break
		}
	}
	return true
}

func spanOf(a tool.Allocation) span {
	// A scalar load of a byte takes the whole dword, and registered memory may start anywhere.
	return span{a.Address &^ 3, a.Address + a.Size}
}

func validSpans(allocations []tool.Allocation, fixtures []tool.Range) []span {
	spans := make([]span, 0, len(allocations)+len(fixtures))
	for _, a := range allocations {
		if !a.Freed {
			spans = append(spans, spanOf(a))
		}
	}
	for _, f := range fixtures {
		spans = append(spans, span{f.Address, f.Address + f.Size})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// allBut returns all of a process's addresses except its first page, red zones and freed allocations.
func allBut(allocations []tool.Allocation) (spans []span) {
	const firstPage, userAddresses = 4096, 1 << 47
	from := uint64(firstPage)
	for _, a := range allocations {
		bad := span{a.Address + a.Size, a.Address + a.Size + a.RedZone}
		if a.Freed {
			bad.start = a.Address
		}
		if bad.start == bad.end {
			continue
		}
		if from < bad.start {
			spans = append(spans, span{from, bad.start})
		}
		from = max(from, bad.end)
	}
	return append(spans, span{from, userAddresses})
}
