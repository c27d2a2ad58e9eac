package host

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/tool"
)

// DefaultRingSlots makes a ring of 2.5 MiB.
const DefaultRingSlots = 4096

// The GPU cannot wake the host, so while a flight is out the ring is polled, ever more seldom.
const (
	shortestNap = 10 * time.Microsecond
	longestNap  = 2 * time.Millisecond
)

// monitor reads the ring of one GPU of one process, and sees its flights end. It makes no call to the
// runtime, which could queue behind a kernel that waits for it.
type monitor struct {
	*process
	gpu                 agent.GPU
	ring                *hostcall.Ring
	ringAddress, ticket uint64
	disown              func()
	wake                chan struct{} // closed when the process has ended
	running             sync.WaitGroup

	// These belong to the goroutine that answers the process.
	serial    uint32
	libraries []library

	handover sync.Mutex
	fresh    []*flight
	spent    []slot

	serving  sync.Mutex
	flights  map[*queue][]*flight // in the order launched
	bySerial map[uint32]*flight
	last     *flight
	current  *share // whose message is being served
	output   *bufio.Writer
}

func (p *process) monitorOf(gpu agent.GPU) (*monitor, error) {
	if i := slices.IndexFunc(p.monitors, func(m *monitor) bool { return m.gpu == gpu }); i >= 0 {
		return p.monitors[i], nil
	}
	memory, err := p.snapshots.allocate(p.conn, hostcall.RingSize(cmp.Or(p.options.RingSlots, DefaultRingSlots)))
	if err != nil {
		return nil, fmt.Errorf("sharing a ring with the GPU: %w", err)
	}
	m := &monitor{
		process: p, gpu: gpu, ring: hostcall.NewRing(memory.bytes), ringAddress: memory.address, wake: make(chan struct{}, 1),
		flights: map[*queue][]*flight{}, bySerial: map[uint32]*flight{}, output: bufio.NewWriterSize(p.options.Log, 64<<10),
	}
	if m.ticket, err = p.conn.Allocate(gpu, 4); err != nil {
		return nil, fmt.Errorf("allocating the ring's counter: %w", err)
	}
	if m.disown, err = m.ring.Own(); err != nil {
		return nil, err
	}
	m.running.Go(m.watch)
	p.layout.Lock()
	defer p.layout.Unlock()
	p.monitors = append(p.monitors, m)
	return m, nil
}

func (m *monitor) nextSerial() uint32 {
	m.serial++
	return m.serial & (1<<(32-shareBits) - 1)
}

// allocate first takes back the contexts of the flights that have ended.
func (m *monitor) allocate(size int) (slot, error) {
	m.handover.Lock()
	for _, s := range m.spent {
		m.snapshots.free(s)
	}
	m.spent = m.spent[:0]
	m.handover.Unlock()
	return m.snapshots.allocate(m.conn, roundUp(size, slotAlignment))
}

func (m *monitor) follow(f *flight) {
	m.handover.Lock()
	m.fresh = append(m.fresh, f)
	m.handover.Unlock()
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *monitor) watch() {
	for range m.wake {
		for nap := shortestNap; ; {
			busy, out := m.pass()
			if !out {
				break
			}
			if busy {
				nap = shortestNap
				continue
			}
			// Go's own timers are too coarse for a small ring.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(nap))), nil)
			nap = min(nap+nap/4, longestNap)
		}
	}
}

// pass serves what the ring holds, and lands the flights that have finished. It reports whether it
// did anything, and whether any flight is still out.
func (m *monitor) pass() (busy, out bool) {
	m.serving.Lock()
	defer m.serving.Unlock()
	// What has finished by now has put all its messages in the ring.
	var finished []*flight
	for _, flights := range m.flights {
		for i := 0; i < len(flights) && flights[i].finished(); i++ {
			finished = append(finished, flights[i])
		}
	}
	m.adopt() // only now, so that every flight which can have a ticket ahead of theirs is known
	served := m.drain()
	for _, f := range finished {
		// A wave of another queue may have an earlier ticket, and not have filled its slot yet.
		if m.bySerial[f.serial] == f && m.flights[f.queue][0] == f && (len(m.flights) == 1 || !m.ringHolds(f)) {
			m.land(f)
			served++
		}
	}
	if served > 0 {
		m.flush()
	}
	return served > 0, len(m.flights) > 0
}

func (f *flight) finished() bool {
	return f.instance.graft.Finished(f.instance.snapshot.bytes) >= f.sequence
}

func (m *monitor) ringHolds(f *flight) bool {
	for slot := range m.ring.Waiting {
		if slot.Source>>shareBits == f.serial {
			return true
		}
	}
	return false
}

func (m *monitor) adopt() {
	m.handover.Lock()
	defer m.handover.Unlock()
	for _, f := range m.fresh {
		m.flights[f.queue], m.bySerial[f.serial] = append(m.flights[f.queue], f), f
	}
	m.fresh = m.fresh[:0]
}

// drain goes on after a handler has panicked, so that no wave is left waiting while the program is ended.
func (m *monitor) drain() (served int) {
	if m.tools.failure() != nil {
		return m.ring.Drain(func(slot *hostcall.Slot) { clear(slot.Data[:]) })
	}
	defer m.recoverHandler()
	return m.ring.Drain(m.serve)
}

func (m *monitor) recoverHandler() {
	if cause := recover(); cause != nil {
		m.tools.panicked("the tool "+m.current.Tool.Name(), cause)
	}
}

var errStrayMessage = errors.New("the ring holds a message from no dispatch; has a kernel written out of bounds?")

func (m *monitor) serve(slot *hostcall.Slot) {
	serial, n := slot.Source>>shareBits, int(slot.Source&(1<<shareBits-1))
	if m.last == nil || m.last.serial != serial {
		if m.bySerial[serial] == nil {
			m.adopt()
		}
		f := m.bySerial[serial]
		for f != nil && m.flights[f.queue][0] != f {
			m.land(m.flights[f.queue][0])
		}
		m.last = f
	}
	if m.last == nil || n >= len(m.last.shares) {
		m.tools.Stop(errStrayMessage)
		return
	}
	m.current = &m.last.shares[n]
	if err := m.current.service.Serve(slot); err != nil {
		m.tools.Stop(fmt.Errorf("%s: %w", m.current.Name, err))
	}
}

// land ends the first flight of its queue.
func (m *monitor) land(f *flight) {
	if m.flights[f.queue] = m.flights[f.queue][1:]; len(m.flights[f.queue]) == 0 {
		delete(m.flights, f.queue)
	}
	delete(m.bySerial, f.serial)
	m.last = nil
	m.flush()
	if err := m.tools.files.Flush(); err != nil {
		m.tools.Stop(err)
	}
	finished := f.finished()
	for _, s := range f.shares {
		if completer, ok := s.Tool.(tool.Completer); ok {
			s.dispatch.Finished = finished
			m.tools.call(s.Tool, func() error { completer.Completed(s.dispatch); return nil })
		}
	}
	if f.contexts.bytes != nil {
		m.handover.Lock()
		defer m.handover.Unlock()
		m.spent = append(m.spent, f.contexts)
	}
}

func (m *monitor) flush() { _ = m.output.Flush() } // with standard error gone there is nobody to tell

// settle returns once the flights of the instances that are idle have landed.
func (p *process) settle(idle func(*instance) bool) {
	for _, m := range p.monitors {
		for m.follows(idle) {
			if busy, _ := m.pass(); !busy {
				time.Sleep(longestNap)
			}
		}
	}
}

func (m *monitor) follows(is func(*instance) bool) bool {
	m.serving.Lock()
	defer m.serving.Unlock()
	m.adopt()
	for _, f := range m.bySerial {
		if is(f.instance) {
			return true
		}
	}
	return false
}

// close serves what the ring still holds once the process has gone, and lands every flight.
func (m *monitor) close() {
	m.disown() // a process that only hung up must not wait for us
	m.serving.Lock()
	m.adopt()
	m.drain()
	if m.tools.failure() == nil {
		func() {
			defer m.recoverHandler()
			for slot := range m.ring.Waiting {
				m.serve(slot)
			}
		}()
	}
	for _, flights := range m.flights {
		for _, f := range flights {
			m.land(f)
		}
	}
	m.serving.Unlock()
	close(m.wake)
	m.running.Wait()
}
