package rewrite

import (
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// Companion is a code object that is loaded beside an original. It holds a collector, and
// unless the original was rewritten in place, a moved kernel.
type Companion struct {
	// Kernel and Collector are the addresses of their descriptors. Kernel is 0 if there is none.
	Kernel, Collector uint64

	image     []byte
	placement codeobj.Placement
	fixups    []fixup
	moved     *piece
}

// Standalone puts a kernel of obj, made ForStandalone, in a code object of its own.
func Standalone(obj *codeobj.Object, m *Moved) (*Companion, error) {
	return companion(obj, m.set, m, m.Slots, 0)
}

// Collector returns the companion of a kernel that Extend rewrote, given the number and
// the address of its totals.
func Collector(obj *codeobj.Object, kernel *codeobj.Kernel, slots int, totals uint64) (*Companion, error) {
	set, err := isa.For(obj.Target.Processor, kernel.Descriptor.Lanes())
	if err != nil {
		return nil, err
	}
	return companion(obj, set, nil, slots, totals)
}

func companion(obj *codeobj.Object, set *isa.Set, m *Moved, slots int, totals uint64) (*Companion, error) {
	dialect, ok := dialects[obj.Target.Processor.Family]
	if !ok {
		return nil, fmt.Errorf("there is no collector for %v", obj.Target.Processor)
	}
	code, descriptor, err := collector(obj.Target, set, dialect, slots, totals)
	if err != nil {
		return nil, err
	}
	l, err := newLinker(set)
	if err != nil {
		return nil, err
	}
	c := &Companion{}
	if m != nil {
		l.addMoved(m)
		c.moved = m.piece
	}
	l.add(code, codeobj.GraftKernel{Descriptor: descriptor}, 0)
	c.fixups = l.finish()
	if c.image, c.placement, err = obj.Standalone(&l.graft); err != nil {
		return nil, err
	}
	c.Collector = c.placement.Descriptors[len(c.placement.Descriptors)-1]
	if m != nil {
		c.Kernel = c.placement.Descriptors[0]
	}
	return c, nil
}

// Bind returns the code object, ready to load. origin is the load base of the original.
// snapshot is the GPU's address of SnapshotSize zeroed bytes of fine-grained host memory.
func (c *Companion) Bind(origin, snapshot uint64) []byte {
	image := slices.Clone(c.image)
	for _, f := range c.fixups {
		base := origin
		if f.kind == snapshotLow || f.kind == snapshotHigh {
			base = snapshot
		}
		f.fill(image[c.placement.TextOffset:], base+uint64(f.ref))
	}
	return image
}

// Origin returns the original instruction that the code at an address was moved from or inserted at.
func (c *Companion) Origin(address uint64) (uint64, bool) {
	if c.moved == nil || address < c.placement.Text {
		return 0, false
	}
	return c.moved.origin(int(address - c.placement.Text))
}
