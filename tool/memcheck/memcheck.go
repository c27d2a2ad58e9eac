// Package memcheck finds accesses outside the program's allocations, to freed ones, and past the end
// of LDS or scratch. The check runs on the GPU and suppresses a bad access; only errors reach the host.
package memcheck

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is the tool "memcheck". Each run needs its own; the zero Tool is ready for use.
type Tool struct {
	run tool.Run

	mu      sync.Mutex
	spaces  map[tool.Process]*space
	mishaps map[*codeobj.Kernel]map[int]*mishap // by the access's counter
}

// Name implements tool.Tool.
func (*Tool) Name() string { return "memcheck" }

// Instrument implements tool.Tool.
func (*Tool) Instrument(k *tool.Kernel) error {
	instrument(k)
	return nil
}

// Start implements tool.Starter.
func (t *Tool) Start(run tool.Run) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.run, t.spaces, t.mishaps = run, map[tool.Process]*space{}, map[*codeobj.Kernel]map[int]*mishap{}
	return nil
}

// RedZone implements tool.AllocationGuard. Larger buffers have longer rows to overrun by.
func (*Tool) RedZone(size uint64) uint64 { return min(max(size/8, 16<<10), 2<<20) }

// HoldBack implements tool.AllocationGuard.
func (*Tool) HoldBack() uint64 { return 256 << 20 }

// Allocated implements tool.AllocationWatcher.
func (t *Tool) Allocated(p tool.Process, a tool.Allocation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.spaces[p]; s != nil {
		if err := s.allocated(a); err != nil {
			t.stop(err)
		}
	}
}

// Freed implements tool.AllocationWatcher.
func (t *Tool) Freed(p tool.Process, a tool.Allocation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.spaces[p]; s != nil {
		s.freed(a)
	}
}

func (t *Tool) stop(err error) {
	t.run.Stop(fmt.Errorf("memcheck: sharing the list of allocations with the GPU: %w", err))
}

// view is the memory that one dispatch may use.
type view struct {
	space     *space
	table     *table
	header    shared
	arguments []byte
}

// Dispatch implements tool.Dispatcher.
func (t *Tool) Dispatch(d *tool.Dispatch) bool {
	switch {
	case len(d.Annotation) == 0: // it has no checks
		return true
	case d.Annotation[0] != layoutVersion:
		t.run.Stop(fmt.Errorf("%s was instrumented with memcheck's layout %d, and this wavegraft has %d: instrument the original file again",
			d.Kernel.Name, d.Annotation[0], layoutVersion))
		return false
	}
	v := &view{arguments: d.Arguments()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.spaces[d.Process] == nil {
		t.spaces[d.Process] = &space{process: d.Process, unused: map[int][]shared{}}
	}
	v.space = t.spaces[d.Process]
	var err error
	if v.header, err = v.space.take(max(headerSlots+spanSize*slotCount(d.Kernel), cacheLine)); err == nil {
		v.table, err = v.space.acquire()
	}
	if err != nil {
		t.stop(err)
		return false
	}
	v.fillHeader(d)
	d.State = v
	d.Parameters[parameterHeader/2] = v.header.address
	d.Parameters[parameterLDS/2] = uint64(d.LDSSize) | uint64(d.ScratchSize)<<32
	return true
}

func (v *view) fillHeader(d *tool.Dispatch) {
	header := v.header.bytes
	binary.LittleEndian.PutUint64(header[headerTable:], v.table.address)
	binary.LittleEndian.PutUint64(header[headerStep:], uint64(spanSize*v.table.entries()/2))
	binary.LittleEndian.PutUint64(header[headerYoungest:], v.space.youngest.address)
	binary.LittleEndian.PutUint64(header[headerOldest:], v.table.stop.address)
	var image span
	for _, segment := range d.Object.Segments() {
		image = span{d.LoadBase, max(image.end, d.LoadBase+segment.Address+segment.Size)}
	}
	image.put(header[headerOwnCode:])
	younger := v.space.youngerThan(v.table)
	for slot := range slotCount(d.Kernel) {
		v.spanAt(v.argument(slot*pointerSize), younger).put(header[headerSlots+spanSize*slot:])
	}
}

// spanAt returns the span that a pointer lies in or ends, or an empty one.
func (v *view) spanAt(pointer uint64, younger []tool.Allocation) span {
	for _, a := range younger {
		if !a.Freed && pointer-a.Address <= a.Size {
			return spanOf(a)
		}
	}
	if i, found := v.table.find(pointer); found {
		return v.table.spans[i]
	}
	return span{}
}

// argument returns 8 bytes of the dispatch's arguments, or 0 if there are none at offset.
func (v *view) argument(offset int) uint64 {
	if offset < 0 || offset+pointerSize > len(v.arguments) {
		return 0
	}
	return binary.LittleEndian.Uint64(v.arguments[offset:])
}

// Completed implements tool.Completer.
func (t *Tool) Completed(d *tool.Dispatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v, ok := d.State.(*view); ok {
		v.space.release(v.table)
		v.space.give(v.header)
	}
}
