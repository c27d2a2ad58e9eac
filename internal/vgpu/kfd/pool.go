package kfd

import (
	"crypto/rand"
	"sync"

	"golang.org/x/sys/unix"
)

// hostHeap stands for system memory where a GPU's index is expected.
const hostHeap = MaxGPUs

// pool hands out the memory of all processes, within the sizes that the topology advertises.
type pool struct {
	arena *arena

	mu        sync.Mutex
	available [MaxGPUs + 1]uint64
	exported  map[shareKey]*buffer
}

// shareKey names a buffer to other processes.
type shareKey [16]byte

// buffer is memory that one or more allocations refer to.
type buffer struct {
	block
	heap  int
	users int
	key   shareKey // zero until exported
	flags uint32   // what the exporter wants importers to know
}

func newPool(hostMemory uint64) (*pool, error) {
	a, err := newArena()
	p := &pool{arena: a, exported: map[shareKey]*buffer{}}
	for gpu := range MaxGPUs {
		p.available[gpu] = DeviceMemory
	}
	p.available[hostHeap] = hostMemory
	return p, err
}

func (p *pool) allocate(heap int, size uint64) (*buffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size > p.available[heap] {
		return nil, unix.ENOMEM
	}
	b, err := p.arena.take(size)
	if err != nil {
		return nil, unix.ENOMEM
	}
	p.available[heap] -= size
	return &buffer{block: b, heap: heap, users: 1}, nil
}

func (p *pool) release(b *buffer) {
	p.mu.Lock()
	b.users--
	last := b.users == 0
	if last {
		p.available[b.heap] += uint64(len(b.data))
		delete(p.exported, b.key)
	}
	p.mu.Unlock()
	if last {
		p.arena.give(b.block)
	}
}

func (p *pool) unused(heap int) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.available[heap]
}

func (p *pool) export(b *buffer, flags uint32) shareKey {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.key == (shareKey{}) {
		_, _ = rand.Read(b.key[:]) // never fails
		b.flags = flags
		p.exported[b.key] = b
	}
	return b.key
}

// acquire returns an exported buffer, to be released in turn, or nil.
func (p *pool) acquire(key shareKey) *buffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.exported[key]
	if b != nil {
		b.users++
	}
	return b
}
