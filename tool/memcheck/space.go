package memcheck

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/wavegraft/wavegraft/tool"
)

// shared is memory that the GPU reads.
type shared struct {
	bytes   []byte
	address uint64
}

// publish stores a word that a running kernel may read, after all that was stored before.
func (s shared) publish(offset int, word uint64) {
	atomic.StoreUint64((*uint64)(unsafe.Pointer(&s.bytes[offset])), word)
}

// node is an allocation in the list of those that are younger than some table.
type node struct {
	shared
	allocation tool.Allocation
	stops      int // how many tables end their walk here
}

// space keeps what one process's kernels know of its memory. The tool's lock guards it.
type space struct {
	process tool.Process
	unused  map[int][]shared // by size

	newest  *table // nil once it is out of date
	tables  int    // in use
	changes uint64 // the process's, when newest was last found good
	// A table is built anew when dispatches have been given as many younger allocations as make up for that.
	younger, handedOut int

	youngest shared  // the word that points to the last of nodes
	nodes    []*node // the oldest first, which is never walked; empty before the first table
}

// spansPerNode is how many spans the host writes in the time that a dispatch may lose to one node.
const spansPerNode = 64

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

// acquire returns a table that, with the list, describes the process's memory now.
func (s *space) acquire() (*table, error) {
	s.handedOut += s.younger
	changes := s.process.Changes()
	if t := s.newest; t != nil && (s.handedOut > len(t.spans)/spansPerNode ||
		changes != s.changes && (s.process.Pageable() || !slices.Equal(t.fixtures, s.process.Fixtures()))) {
		s.retire()
	}
	if s.newest == nil {
		if err := s.build(); err != nil {
			return nil, err
		}
	}
	s.changes = changes
	s.newest.users++
	return s.newest, nil
}

func (s *space) build() (err error) {
	if len(s.nodes) == 0 {
		if s.youngest, err = s.take(nodeSize); err == nil {
			err = s.push(tool.Allocation{})
		}
		if err != nil {
			return err
		}
	}
	t := &table{allocations: s.process.Allocations(), fixtures: s.process.Fixtures(), stop: s.nodes[len(s.nodes)-1], users: 1}
	if s.process.Pageable() {
		t.spans = allBut(t.allocations)
	} else {
		t.spans = validSpans(t.allocations, t.fixtures)
	}
	if t.shared, err = s.take(max(t.size(), cacheLine)); err != nil {
		return err
	}
	t.write()
	t.stop.stops++
	s.newest, s.younger, s.handedOut = t, 0, 0
	s.tables++
	return nil
}

func (s *space) retire() {
	s.release(s.newest)
	s.newest = nil
}

func (s *space) release(t *table) {
	if t.users--; t.users > 0 {
		return
	}
	s.give(t.shared)
	s.tables--
	t.stop.stops--
	for len(s.nodes) > 1 && s.nodes[0].stops == 0 {
		s.give(s.nodes[0].shared)
		s.nodes = s.nodes[1:]
	}
}

// allocated shows an allocation to the dispatches that are queued or running, and to later ones.
func (s *space) allocated(a tool.Allocation) error {
	if s.younger++; s.newest != nil && s.younger > len(s.newest.spans)/spansPerNode {
		s.retire()
	}
	if s.tables == 0 {
		return nil
	}
	return s.push(a)
}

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

// freed hides an allocation from later dispatches.
func (s *space) freed(a tool.Allocation) {
	i, listed := slices.BinarySearchFunc(s.nodes, a.ID, func(n *node, id uint64) int { return cmp.Compare(n.allocation.ID, id) })
	if listed {
		s.nodes[i].allocation.Freed = true
		s.nodes[i].publish(pointerSize, 0)
	}
	if t := s.newest; t != nil && (!listed || a.ID <= t.stop.allocation.ID) && !t.withdraw(a) {
		s.retire()
	}
}

// youngerThan returns the allocations that a table's list holds.
func (s *space) youngerThan(t *table) (younger []tool.Allocation) {
	for _, n := range slices.Backward(s.nodes) {
		if n == t.stop {
			break
		}
		younger = append(younger, n.allocation)
	}
	return younger
}
