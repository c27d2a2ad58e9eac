package host

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// memory is what one process has given its GPUs. The zero memory is empty.
type memory struct {
	mu       sync.Mutex
	blocks   []*block // by address
	fixtures map[agent.Executable]map[tool.Range]bool
	changes  uint64
	made     uint64
	pageable bool

	// These belong to the goroutine that answers the process.
	mappings map[uint64][]*block // by the agent's key
	held     []*block            // the oldest first
	heldSize uint64
	watched  bool
	watchers []tool.AllocationWatcher
	guard    tool.AllocationGuard
	window   slot // what Read copies through
}

type block struct {
	tool.Allocation
	mapped bool // only these can overlap others
}

// firstAbove returns the index of the first block that starts above address.
func (m *memory) firstAbove(address uint64) int {
	i, _ := slices.BinarySearchFunc(m.blocks, address, func(b *block, address uint64) int {
		return cmp.Or(cmp.Compare(b.Address, address), -1)
	})
	return i
}

func (m *memory) add(b agent.Block, mapped bool) *block {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.made++
	m.changes++
	added := &block{tool.Allocation{ID: m.made, Address: b.Address, Size: b.Size, Host: b.Host, RedZone: b.RedZone}, mapped}
	m.blocks = slices.Insert(m.blocks, m.firstAbove(b.Address), added)
	return added
}

func (m *memory) remove(b *block) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes++
	i := m.firstAbove(b.Address) - 1
	for m.blocks[i] != b {
		i--
	}
	m.blocks = slices.Delete(m.blocks, i, i+1)
}

func (m *memory) holdBack(b *block) {
	m.held, m.heldSize = append(m.held, b), m.heldSize+b.Size+b.RedZone
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes++
	b.Freed = true
}

// allocatedAt returns the block, not a mapped one, that starts at address, or nil.
func (m *memory) allocatedAt(address uint64) *block {
	for i := m.firstAbove(address) - 1; i >= 0 && m.blocks[i].Address == address; i-- {
		if !m.blocks[i].mapped {
			return m.blocks[i]
		}
	}
	return nil
}

// addFixture adds memory that lasts as long as an executable, or for ever if that is 0.
func (m *memory) addFixture(owner agent.Executable, address, size uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fixtures == nil {
		m.fixtures = make(map[agent.Executable]map[tool.Range]bool)
	}
	if m.fixtures[owner] == nil {
		m.fixtures[owner] = make(map[tool.Range]bool)
	}
	if r := (tool.Range{Address: address, Size: size}); !m.fixtures[owner][r] {
		m.fixtures[owner][r] = true
		m.changes++
	}
}

func (m *memory) dropFixtures(owner agent.Executable) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.fixtures, owner)
	m.changes++
}

func (m *memory) sawGPU(id target.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pageable = m.pageable || id.XNACK == target.On
}

func (p *process) Allocations() []tool.Allocation {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	all := make([]tool.Allocation, len(p.memory.blocks))
	for i, b := range p.memory.blocks {
		all[i] = b.Allocation
	}
	return all
}

func (p *process) Find(address uint64) (tool.Allocation, bool) {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	for _, b := range slices.Backward(p.memory.blocks[:p.memory.firstAbove(address)]) {
		if address-b.Address < b.Size {
			return b.Allocation, true
		}
		if !b.mapped {
			break
		}
	}
	return tool.Allocation{}, false
}

func (p *process) Fixtures() (all []tool.Range) {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	for _, ranges := range p.memory.fixtures {
		all = slices.AppendSeq(all, maps.Keys(ranges))
	}
	slices.SortFunc(all, func(a, b tool.Range) int { return cmp.Compare(a.Address, b.Address) })
	return all
}

func (p *process) Changes() uint64 {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	return p.memory.changes
}

func (p *process) Pageable() bool {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	return p.memory.pageable
}

func (p *process) Share(size int) ([]byte, uint64, error) {
	shared, err := p.snapshots.allocate(p.conn, size)
	return shared.bytes, shared.address, err
}

func (p *process) Read(into []byte, address uint64) (err error) {
	const windowSize = 4 << 20
	window := &p.memory.window
	if window.bytes == nil {
		if *window, err = p.snapshots.allocate(p.conn, windowSize); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(into, windowSize) {
		if err := p.conn.Copy(window.address, address, uint64(len(part))); err != nil {
			return err
		}
		address += uint64(copy(part, window.bytes))
	}
	return nil
}
