package kfd

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// KFD_IOC_EVENT_*.
const (
	eventSignal = 0
	eventDebug  = 5
	eventMemory = 8
)

const (
	// Events that back a signal have an id below this, which is also their slot in the page of mailboxes.
	signalEventLimit = 4096
	emptyMailbox     = math.MaxUint64
)

// events are what a process's threads sleep on. They behave as Linux's kfd_events.c has them.
type events struct {
	mu        sync.Mutex
	byID      map[uint32]*event
	nextID    uint32 // no signal event below it is free
	mailboxes []atomic.Uint64
}

type event struct {
	kind      uint32
	autoReset bool
	raised    bool
	fault     memoryFault
	sleepers  []*sleeper
}

// sleeper is one waiting call.
type sleeper struct {
	missing int // how many more events must be raised
	seen    map[*event]bool
	failed  bool
	woken   chan struct{}
}

type memoryFault struct {
	NotPresent, _, _, _ uint32
	Address             uint64
	GPU, _              uint32
}

func (s *sleeper) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *sleeper) see(e *event) {
	if !s.seen[e] {
		s.seen[e] = true
		if s.missing--; s.missing <= 0 {
			s.wake()
		}
	}
}

// raise wakes all sleepers. An event that resets itself stays raised only if there were none.
func (e *event) raise() {
	e.raised = !e.autoReset || len(e.sleepers) == 0
	for _, s := range e.sleepers {
		s.see(e)
	}
}

func (v *events) setMailboxes(page []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.mailboxes = unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&page[0])), min(len(page)/8, signalEventLimit))
	for i := range v.mailboxes {
		v.mailboxes[i].Store(emptyMailbox)
	}
}

func (v *events) create(kind uint32, autoReset bool) (uint32, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	isSignal := kind == eventSignal || kind == eventDebug
	id := uint32(signalEventLimit)
	if isSignal {
		id = max(v.nextID, 1)
	}
	for v.byID[id] != nil {
		id++
	}
	if isSignal {
		if int(id) >= len(v.mailboxes) {
			return 0, unix.ENOMEM
		}
		v.nextID = id
		v.mailboxes[id].Store(emptyMailbox)
	}
	v.byID[id] = &event{kind: kind, autoReset: autoReset}
	return id, nil
}

// change applies do to an event while no other call can see it.
func (v *events) change(id uint32, do func(*event)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.byID[id]
	if e == nil {
		return unix.EINVAL
	}
	do(e)
	return nil
}

func (v *events) destroy(id uint32) error {
	return v.change(id, func(e *event) {
		for _, s := range e.sleepers {
			s.failed = true
			s.wake()
		}
		delete(v.byID, id)
		v.nextID = min(v.nextID, id)
	})
}

// Raise sets an event. One that the program has just destroyed is of interest to nobody.
func (v *events) Raise(id uint32) { _ = v.change(id, (*event).raise) }

// CheckMailboxes sets each event whose mailbox was written and whose id ends in lowByte.
func (v *events) CheckMailboxes(lowByte uint8) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id := int(lowByte); id < len(v.mailboxes); id += 256 {
		if e := v.byID[uint32(id)]; e != nil && v.mailboxes[id].Swap(emptyMailbox) != emptyMailbox {
			e.raise()
		}
	}
}

func (v *events) raiseFault(fault memoryFault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range v.byID {
		if e.kind == eventMemory {
			e.fault = fault
			e.raise()
		}
	}
}

// waited is an entry of the list that a program waits for.
type waited struct {
	Fault memoryFault
	_     uint64
	ID, _ uint32
}

// wait sleeps until all or any of the listed events are raised, or timeout fires, and reports
// whether they were. It fills in the faults of memory events.
func (v *events) wait(ctx context.Context, list []waited, all bool, timeout <-chan time.Time) (bool, error) {
	s := &sleeper{seen: map[*event]bool{}, woken: make(chan struct{}, 1)}
	watched, err := v.enlist(s, list, all)
	if err != nil {
		return false, err
	}
	select {
	case <-s.woken:
	case <-timeout:
	case <-ctx.Done():
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	complete := s.missing <= 0
	for i, e := range watched {
		e.sleepers = slices.DeleteFunc(e.sleepers, func(other *sleeper) bool { return other == s })
		if s.seen[e] {
			list[i].Fault = e.fault
			e.raised = e.raised || !complete // a wait that fails uses up nothing
		}
	}
	if s.failed || ctx.Err() != nil {
		return false, unix.EIO
	}
	return complete, nil
}

func (v *events) enlist(s *sleeper, list []waited, all bool) ([]*event, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	watched := make([]*event, len(list))
	for i, w := range list {
		if watched[i] = v.byID[w.ID]; watched[i] == nil {
			return nil, unix.EINVAL
		}
		s.seen[watched[i]] = false
	}
	if s.missing = len(s.seen); s.missing == 0 {
		s.wake()
	} else if !all {
		s.missing = 1
	}
	for _, e := range watched {
		e.sleepers = append(e.sleepers, s)
		if e.raised {
			e.raised = !e.autoReset
			s.see(e)
		}
	}
	return watched, nil
}
