package memcheck

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"
	"unsafe"

	"github.com/wavegraft/wavegraft/tool"
)

// span is the valid bytes from start up to end.
type span struct{ start, end uint64 }

func (s span) put(bytes []byte) {
	binary.LittleEndian.PutUint64(bytes, s.start)
	binary.LittleEndian.PutUint64(bytes[pointerSize:], s.end)
}

// shared is memory that the GPU reads.
type shared struct {
	bytes   []byte
	address uint64
}

// publish stores a word that a running kernel may read, after all that was stored before.
func (s shared) publish(offset int, word uint64) {
	atomic.StoreUint64((*uint64)(unsafe.Pointer(&s.bytes[offset])), word)
}

// table is a process's memory at one time. It never changes, so a dispatch may wait in its queue for
// as long as it likes.
type table struct {
	shared
	changes     uint64
	allocations []tool.Allocation
	spans       []span
	users       int // dispatches, and the space while it is the newest
}

// node is an allocation in the list of those that are younger than some dispatch.
type node struct {
	shared
	allocation tool.Allocation
	stops      int // how many dispatches end their walk here
}

// space keeps one process's tables. The tool's lock guards it.
type space struct {
	process  tool.Process
	unused   map[int][]shared // by size
	newest   *table
	youngest shared  // the word that points to the last of nodes
	nodes    []*node // the oldest first, which is never walked; empty before the first dispatch
	running  int
}

// take returns memory whose size is the power of two at or above size, and whose contents are stale.
func (s *space) take(size int) (shared, error) {
	const chunk = 4096
	size = 1 << bits.Len(uint(size-1))
	if len(s.unused[size]) == 0 {
		bytes, address, err := s.process.Share(max(size, chunk))
		if err != nil {
			return shared{}, err
		}
		for at := 0; at < len(bytes); at += size {
			s.give(shared{bytes[at : at+size], address + uint64(at)})
		}
	}
	free := s.unused[size]
	s.unused[size] = free[:len(free)-1]
	return free[len(free)-1], nil
}

func (s *space) give(memory shared) {
	s.unused[len(memory.bytes)] = append(s.unused[len(memory.bytes)], memory)
}

// cacheLine keeps apart what one dispatch reads through the GPU's caches from what the host writes for another.
const cacheLine = 256

// acquire returns the table for now, and the node at which its list ends.
func (s *space) acquire() (*table, *node, error) {
	if len(s.nodes) == 0 {
		var err error
		if s.youngest, err = s.take(nodeSize); err == nil {
			err = s.push(tool.Allocation{})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if s.newest == nil || s.newest.changes != s.process.Changes() {
		t, err := s.build()
		if err != nil {
			return nil, nil, err
		}
		if s.newest != nil {
			s.drop(s.newest)
		}
		s.newest = t
	}
	stop := s.nodes[len(s.nodes)-1]
	s.newest.users++
	stop.stops++
	s.running++
	return s.newest, stop, nil
}

func (s *space) release(t *table, stop *node) {
	s.drop(t)
	stop.stops--
	s.running--
	for len(s.nodes) > 1 && s.nodes[0].stops == 0 {
		s.give(s.nodes[0].shared)
		s.nodes = s.nodes[1:]
	}
}

func (s *space) drop(t *table) {
	if t.users--; t.users == 0 {
		s.give(t.shared)
	}
}

func (s *space) build() (*table, error) {
	t := &table{changes: s.process.Changes(), allocations: s.process.Allocations(), users: 1}
	if s.process.Pageable() {
		t.spans = allBut(t.allocations)
	} else {
		t.spans = validSpans(t.allocations, s.process.Fixtures())
	}
	var err error
	if t.shared, err = s.take(max(spanSize*(t.entries()+1), cacheLine)); err != nil {
		return nil, err
	}
	span{}.put(t.bytes)
	for i := range t.entries() {
		entry := span{start: math.MaxInt64}
		if i < len(t.spans) {
			entry = t.spans[i]
		}
		entry.put(t.bytes[spanSize*(i+1):])
	}
	return t, nil
}

// entries returns the power of two that the GPU bisects.
func (t *table) entries() int { return max(1<<bits.Len(uint(len(t.spans))), 2) }

// spanAt returns the span that a pointer lies in or ends, or the empty one.
func (t *table) spanAt(pointer uint64) span {
	i := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].end >= pointer })
	if i < len(t.spans) && t.spans[i].start <= pointer {
		return t.spans[i]
	}
	return span{}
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

// push shows an allocation to the dispatches that are queued or running.
func (s *space) push(a tool.Allocation) error {
	memory, err := s.take(nodeSize)
	if err != nil {
		return err
	}
	spanOf(a).put(memory.bytes)
	if len(s.nodes) > 0 {
		binary.LittleEndian.PutUint64(memory.bytes[nodeNext:], s.nodes[len(s.nodes)-1].address)
	}
	s.nodes = append(s.nodes, &node{shared: memory, allocation: a})
	s.youngest.publish(0, memory.address)
	return nil
}

// withdraw empties the node of an allocation that was freed, if it has one.
func (s *space) withdraw(a tool.Allocation) {
	i, found := slices.BinarySearchFunc(s.nodes, a.ID, func(n *node, id uint64) int { return cmp.Compare(n.allocation.ID, id) })
	if found {
		s.nodes[i].allocation.Freed = true
		s.nodes[i].publish(pointerSize, 0)
	}
}

// youngerThan returns the allocations that a dispatch's list holds.
func (s *space) youngerThan(stop *node) (younger []tool.Allocation) {
	for _, n := range slices.Backward(s.nodes) {
		if n == stop {
			break
		}
		younger = append(younger, n.allocation)
	}
	return younger
}
