package memcheck

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// The kinds of error.
const (
	outOfBounds  = "out-of-bounds"
	useAfterFree = "use-after-free"
)

// mishap is all that went wrong at one access of a kernel.
type mishap struct {
	errors []*results.Error // one for each kind, which counts the lanes that records have told of
	lanes  uint64           // as the GPU counted them, in dispatches that finished
}

// Receive implements tool.Receiver.
func (t *Tool) Receive(d *tool.Dispatch, r tool.Record) {
	word := func(offset int) uint32 { return binary.LittleEndian.Uint32(r.Data[offset:]) }
	t.mu.Lock()
	defer t.mu.Unlock()
	v, counter := d.State.(*view), int(word(recordCounter))
	if t.mishaps[d.Kernel] == nil {
		t.mishaps[d.Kernel] = map[int]*mishap{}
	}
	if t.mishaps[d.Kernel][counter] == nil {
		t.mishaps[d.Kernel][counter] = &mishap{}
	}
	m, younger := t.mishaps[d.Kernel][counter], v.space.youngerThan(v.table)
	for lanes := binary.LittleEndian.Uint64(r.Data[recordLanes:]); lanes != 0; lanes &= lanes - 1 {
		a := badAccess{view: v, dispatch: d, traits: traits(word(recordTraits)), wave: r.Wave, lane: bits.TrailingZeros64(lanes)}
		a.address = binary.LittleEndian.Uint64(r.Data[recordAddresses+pointerSize*a.lane:])
		if a.space = a.spaceAmong(word(recordApertures), word(recordApertures+4)); a.space == rewrite.Global {
			a.nearest = nearest(a.address, v.table.allocations, younger)
		}
		if i := slices.IndexFunc(m.errors, func(e *results.Error) bool { return e.Kind == a.kind() }); i >= 0 {
			m.errors[i].Count++
			continue
		}
		first := a.describe(uint64(word(recordInstruction)))
		m.errors = append(m.errors, &first)
		t.run.Fail(first)
	}
}

// Report implements tool.Reporter.
func (t *Tool) Report(counts *tool.Counts, _ *results.Kernel) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	totals := counts.Totals(badLanes)
	for counter, m := range t.mishaps[counts.Kernel] {
		if counter < len(totals) {
			m.lanes += totals[counter]
		}
	}
	return nil
}

// Finish implements tool.Finisher. It adds the repeats of each error. Lanes that no record told
// of go to the kind that was seen most at their access.
func (t *Tool) Finish(into *results.Results) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, mishaps := range t.mishaps {
		for _, m := range mishaps {
			var told uint64
			var commonest *results.Error
			for _, e := range m.errors {
				if told += e.Count; commonest == nil || e.Count > commonest.Count {
					commonest = e
				}
			}
			for _, e := range m.errors {
				repeats := *e
				if repeats.Count--; e == commonest {
					repeats.Count += max(m.lanes, told) - told
				}
				if repeats.Count > 0 {
					into.Errors = append(into.Errors, repeats)
				}
			}
		}
	}
	return nil
}
