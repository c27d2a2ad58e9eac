package rewrite

import (
	"errors"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Moved is a rewritten kernel with its callees, not yet part of a code object.
type Moved struct {
	Name          string
	Before, After Resources
	// Slots is the number of 64-bit totals that the kernel adds to.
	Slots int
	// StackLimit is the most scratch per lane that a launch may ask for, since saved
	// registers lie above that. It is -1 if there is no limit.
	StackLimit int

	*piece
	set        *isa.Set
	dialect    *dialect
	slotOf     []int
	descriptor codeobj.Descriptor
	metadata   codeobj.Metadata
	extents    [][2]uint64 // of the original code
}

// Slot returns which of the totals belongs to a counter.
func (m *Moved) Slot(c Counter) int { return m.slotOf[c-1] }

// Destination says what kind of code object moved code will become part of.
type Destination uint8

// The destinations.
const (
	ForStandalone Destination = iota // an object of its own, beside the loaded original
	ForExtend                        // a copy of the original
)

// Apply carries the plan out. It runs the probes, each once for each of its sites.
func (p *Plan) Apply(destination Destination) (*Moved, error) {
	if p.err != nil {
		return nil, p.err
	}
	m := newMover(p, destination == ForExtend)
	defer m.release()
	m.symbols = []symbol{{name: p.Kernel.Name}}
	m.moveAll()

	result := &Moved{
		Name: p.Kernel.Name, Slots: m.counters.slots, StackLimit: -1, set: m.set, dialect: m.dialect,
		descriptor: p.Kernel.Descriptor, metadata: p.Kernel.Metadata,
	}
	if (m.pool.needsScratch || len(p.values) > 0) && m.err == nil {
		m.origin = p.Graph.Entry.Address()
		m.splice([]addition{{0, m.aside(func() { m.prologue(&result.descriptor) })}})
	}
	if m.pool.needsScratch {
		result.StackLimit = m.pool.spillBase
		// A wave must keep its VGPRs while stores to scratch may be pending.
		m.items = slices.DeleteFunc(m.items, func(it item) bool { return it.kind == plain && m.freesVGPRs(it.inst) })
	}
	header, err := p.header(result.descriptor)
	if err = errors.Join(m.err, err); err != nil {
		return nil, err
	}
	if len(m.symbols) > 1 {
		m.lengthenCalls()
	}
	m.mendHazards(p.Object.Target, m.entries())
	m.relayBranches()
	result.piece = m.encode(header, m.symbols)

	result.Before, result.After, err = m.grant(&result.descriptor, &result.metadata)
	if err = errors.Join(m.err, err); err != nil {
		return nil, err
	}
	result.descriptor.LimitPrefetch(m.set.Processor(), result.functions[0].Size)
	for _, c := range m.counters.all {
		result.slotOf = append(result.slotOf, c.slot)
	}
	for _, function := range p.Graph.Functions {
		blocks := function.Blocks
		result.extents = append(result.extents, [2]uint64{blocks[0].Address(), blocks[len(blocks)-1].Last().End()})
	}
	return result, nil
}

// entries returns the labels at which calls arrive.
func (m *mover) entries() (labels []Label) {
	for _, arrival := range m.arrivals {
		if arrival != 0 {
			labels = append(labels, arrival)
		}
	}
	for _, c := range m.routines {
		labels = append(labels, c.start)
	}
	for _, r := range m.routers {
		if !r.jumps {
			labels = append(labels, r.start)
		}
	}
	return labels
}

// header returns the code that loads a kernel's arguments on firmware that cannot preload
// them. It stays as it is, and leads to the inserted entry code as it led to the kernel's.
func (p *Plan) header(d codeobj.Descriptor) ([]byte, error) {
	if !d.Has(codeobj.PreloadedKernargs) {
		return nil, nil
	}
	header, ok := p.Object.Read(p.Kernel.Entry, flow.PreloadHeader)
	if !ok {
		return nil, errors.New("the code in front of a kernel with preloaded arguments is missing")
	}
	return header, nil
}
