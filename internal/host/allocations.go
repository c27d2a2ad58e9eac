package host

import (
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/tool"
)

const (
	pageSize = 4096
	// The runtime slows down with the number of its blocks.
	maxHeldBlocks = 4096
)

var _ tool.Process = (*process)(nil)

// watchMemory lets those of the tools that watch or guard allocations do so from now on.
func (p *process) watchMemory(tools ...tool.Tool) {
	m := &p.memory
	for _, t := range tools {
		known := func(w tool.AllocationWatcher) bool { return w.Name() == t.Name() }
		if watcher, ok := t.(tool.AllocationWatcher); ok && !slices.ContainsFunc(m.watchers, known) {
			m.watchers = append(m.watchers, watcher)
		}
		if guard, ok := t.(tool.AllocationGuard); ok && m.guard == nil {
			m.guard = guard
		}
	}
	if !m.watched && (len(m.watchers) > 0 || m.guard != nil) {
		m.watched = true
		_ = p.conn.WatchMemory() // it fails only when the process has ended
	}
}

func (p *process) loadedIntoMemory(executable agent.Executable, object *codeobj.Object, delta uint64) {
	for _, segment := range object.Segments() {
		p.memory.addFixture(executable, delta+segment.Address, segment.Size)
	}
	p.watchMemory(p.options.toolsIn(object)...)
}

// toolsIn returns the known tools that a code object was instrumented with.
func (o *Options) toolsIn(object *codeobj.Object) []tool.Tool {
	names := tool.InstrumentedWith(object)
	return slices.DeleteFunc(slices.Concat(o.Tools, o.Known), func(t tool.Tool) bool { return !slices.Contains(names, t.Name()) })
}

// foreseeTools returns the tools that a program's files were instrumented with. HIP loads code at its first
// launch, which is too late for red zones. Of a large library only the first code objects are looked at.
func (o *Options) foreseeTools(program *system.Program) (tools []tool.Tool) {
	const bytesPerFile = 8 << 20
	for _, code := range slices.Concat(program.Named, program.Libraries) {
		file, err := container.Open(code.File)
		if err != nil {
			continue
		}
		var read int64
		for _, entry := range file.Entries {
			if id := o.choice.Target; id.Processor != nil && !(system.Code{Targets: []string{entry.Target}}).RunsOn(id) {
				continue
			}
			image, _ := entry.Bytes() // the runtime will judge a damaged file
			if object, err := codeobj.Parse(image); err == nil {
				tools = append(tools, o.toolsIn(object)...)
			}
			if read += entry.Size; read > bytesPerFile {
				break
			}
		}
		_ = file.Close()
	}
	return tools
}

// Allocating gives up the blocks that are held back, and then the red zone, before the program is refused.
func (p *process) Allocating(size uint64, failures int) (redZone uint64, tryAgain bool) {
	if p.memory.guard == nil || size > math.MaxInt64 {
		return 0, false
	}
	if failures > 0 {
		p.releaseHeld(0, 0)
	}
	if failures > 1 {
		return 0, false
	}
	// Whole pages, so that the runtime's own rounding of the size is the same with them as without.
	return (p.memory.guard.RedZone(size) + pageSize - 1) &^ (pageSize - 1), true
}

func (p *process) Allocated(b agent.Block, waits bool) { p.announce(p.memory.add(b, false), waits) }

func (p *process) Mapped(b agent.Block, key uint64, waits bool) {
	m := &p.memory
	if m.mappings == nil {
		m.mappings = make(map[uint64][]*block)
	}
	added := m.add(b, true)
	m.mappings[key] = append(m.mappings[key], added)
	p.announce(added, waits)
}

func (p *process) announce(b *block, waits bool) {
	if waits {
		for _, watcher := range p.memory.watchers {
			p.tools.call(watcher, func() error { watcher.Allocated(p, b.Allocation); return nil })
		}
	}
}

func (p *process) announceFreed(b *block, waits bool) {
	if waits {
		for _, watcher := range p.memory.watchers {
			p.tools.call(watcher, func() error { watcher.Freed(p, b.Allocation); return nil })
		}
	}
}

func (p *process) Freeing(address uint64, waits bool) (dealtWith bool, status agent.Status) {
	m := &p.memory
	b := m.allocatedAt(address)
	switch {
	case b == nil:
		return false, 0
	case b.Freed:
		return true, agent.StatusInvalidAllocation
	}
	p.announceFreed(b, waits)
	if m.guard == nil || !waits {
		m.remove(b)
		return false, 0
	}
	m.holdBack(b)
	p.releaseHeld(m.guard.HoldBack(), 1)
	return true, 0
}

// releaseHeld frees the oldest blocks until size bytes, or the last few, are left.
func (p *process) releaseHeld(size uint64, few int) {
	m := &p.memory
	for len(m.held) > few && (m.heldSize > size || len(m.held) > maxHeldBlocks) {
		b := m.held[0]
		m.held, m.heldSize = m.held[1:], m.heldSize-b.Size-b.RedZone
		m.remove(b)
		_ = p.conn.Free(b.Address) // the program was told long ago that it succeeded
	}
}

func (p *process) Unmapping(key uint64, waits bool) {
	m := &p.memory
	stack := m.mappings[key]
	if len(stack) == 0 {
		return
	}
	b := stack[len(stack)-1]
	if m.mappings[key] = stack[:len(stack)-1]; len(stack) == 1 {
		delete(m.mappings, key)
	}
	p.announceFreed(b, waits)
	m.remove(b)
}

func (p *process) Query(address uint64) (redZone uint64, heldBack bool) {
	if b := p.memory.allocatedAt(address); b != nil {
		return b.RedZone, b.Freed
	}
	return 0, false
}

func (p *process) Reachable(address, size uint64) { p.memory.addFixture(0, address, size) }
