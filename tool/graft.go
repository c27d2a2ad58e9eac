package tool

import (
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
)

// CollectorGroup is the number of work-items that a collector is launched with, as one group.
const CollectorGroup = rewrite.CollectorGroup

// Grafted is an instrumented kernel as a launcher needs it. It is safe for concurrent use.
//
// For each queue that runs the kernel, the launcher loads what Bind returns. Each dispatch
// then becomes two, both with the barrier bit: the instrumented kernel, and the collector,
// which brings the counts to the queue's snapshot.
type Grafted struct {
	// Descriptor and Collector are addresses in the bound object. Descriptor is 0 for a
	// kernel that was instrumented ahead of time, which is launched as it is.
	Descriptor, Collector uint64

	object    *codeobj.Object
	kernel    *codeobj.Kernel
	legend    *legend
	companion *rewrite.Companion
}

// Graft instruments a kernel of a loaded code object.
func Graft(obj *codeobj.Object, kernel *codeobj.Kernel, tools ...Tool) (*Grafted, error) {
	if IsInstrumented(obj) {
		return nil, ErrInstrumented
	}
	moved, legend, err := instrument(obj, kernel, tools, rewrite.ForStandalone)
	if err != nil {
		return nil, err
	}
	companion, err := rewrite.Standalone(obj, moved)
	if err != nil {
		return nil, err
	}
	rewritten, err := codeobj.Parse(companion.Bind(0, 0))
	if err != nil {
		return nil, err
	}
	if err := checkRewritten(obj, rewritten, kernel.Name); err != nil {
		return nil, err
	}
	return &Grafted{companion.Kernel, companion.Collector, obj, kernel, legend, companion}, nil
}

// Bind returns a code object to load in an executable of its own. origin is the load base
// of the original. snapshot is the GPU's address of SnapshotSize zeroed bytes of
// fine-grained host memory.
func (g *Grafted) Bind(origin, snapshot uint64) []byte { return g.companion.Bind(origin, snapshot) }

// Origin returns the address in the original of the code at an address in the bound object.
func (g *Grafted) Origin(address uint64) (uint64, bool) { return g.companion.Origin(address) }

// ScratchSize returns the private segment size for a packet that asked the original for so much.
func (g *Grafted) ScratchSize(asked uint32) (uint32, error) {
	if g.legend.StackLimit < 0 || g.Descriptor == 0 {
		return asked, nil
	}
	if int(asked) > g.legend.StackLimit {
		return 0, fmt.Errorf("it is launched with a stack of %d bytes, and registers are saved above %d", asked, g.legend.StackLimit)
	}
	return uint32(g.legend.Cost[2][1]), nil
}

// SnapshotSize returns the size of the memory that the collector writes to.
func (g *Grafted) SnapshotSize() int { return rewrite.SnapshotSize(g.legend.Slots) }

// Finished returns the number of dispatches that a snapshot covers.
func (g *Grafted) Finished(snapshot []byte) uint64 { return rewrite.Collections(snapshot) }

// Record sums snapshots that the GPU no longer writes to, and fills in all of a fresh
// result but its name and dispatches.
func (g *Grafted) Record(snapshots [][]byte, into *results.Kernel) error {
	totals := make([]uint64, g.legend.Slots)
	for _, snapshot := range snapshots {
		rewrite.AddSnapshot(totals, snapshot)
	}
	set, err := isa.For(g.object.Target.Processor, g.kernel.Descriptor.Lanes())
	if err != nil {
		return err
	}
	counts, err := g.legend.read(totals, g.object, set, into)
	if err != nil {
		return err
	}
	counts.Kernel = g.kernel
	for _, m := range g.Members() {
		if reporter, ok := m.Tool.(Reporter); ok {
			if err := reporter.Report(counts, into); err != nil {
				return fmt.Errorf("%s: %w", reporter.Name(), err)
			}
		}
	}
	return nil
}
