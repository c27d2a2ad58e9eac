package kfd

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/queue"
	"github.com/wavegraft/wavegraft/target"
)

// handler answers a request, changing its argument in place.
type handler func(p *process, argument []byte) error

// handlers holds the requests of linux/kfd_ioctl.h by their number alone, because arguments grow
// between releases. Any other gets EINVAL, as from a kernel that lacks it.
var handlers = map[uint8]handler{
	0x01: locked((*process).version),
	0x02: locked((*process).createQueue),
	0x03: locked((*process).destroyQueue),
	0x04: accept, // SET_MEMORY_POLICY
	0x05: locked((*process).clocks),
	0x07: locked((*process).updateQueue),
	0x08: locked((*process).createEvent),
	0x09: typed((*process).destroyEvent),
	0x0a: typed((*process).setEvent),
	0x0b: typed((*process).resetEvent),
	0x0c: typed((*process).waitEvents),
	0x11: accept, // SET_SCRATCH_BACKING_VA
	0x12: accept, // GET_TILE_CONFIG, which only images need
	0x13: accept, // SET_TRAP_HANDLER: queues report traps themselves
	0x14: locked((*process).apertures),
	0x15: accept, // ACQUIRE_VM
	0x16: locked((*process).allocate),
	0x17: locked((*process).free),
	0x18: locked((*process).mapMemory),
	0x19: locked((*process).unmapMemory),
	0x1a: accept, // SET_CU_MASK
	0x1e: locked((*process).allocateGWS),
	0x21: locked((*process).xnackMode),
	0x23: locked((*process).availableMemory),
	0x80: locked((*process).importMemory),
	0x81: locked((*process).exportMemory),
}

func accept(*process, []byte) error { return nil }

// typed presents the start of the argument as a T. What a shorter argument lacks reads as zero.
func typed[T any](answer func(*process, *T) error) handler {
	size := binary.Size(new(T))
	return func(p *process, argument []byte) error {
		whole, args := make([]byte, size), new(T)
		copy(whole, argument)
		_, _ = binary.Decode(whole, le, args) // whole has the size that both need
		err := answer(p, args)
		_, _ = binary.Encode(whole, le, args)
		copy(argument, whole)
		return err
	}
}

func locked[T any](answer func(*process, *T) error) handler {
	return typed(func(p *process, args *T) error {
		p.driver.poller.Nudge()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.ctx.Err() != nil {
			return unix.EIO
		}
		return answer(p, args)
	})
}

// version is below 1.12, from which the runtimes expect dma-buf export, and 1.14, event ages.
func (*process) version(args *[2]uint32) error {
	*args = [2]uint32{1, 11}
	return nil
}

type clockArgs struct{ GPU, CPU, System, SystemHertz uint64 }

func (*process) clocks(args *clockArgs) error {
	now := queue.Nanoseconds()
	*args = clockArgs{now / queue.TickNanoseconds, now, now, uint64(time.Second)}
	return nil
}

type aperturesArgs struct {
	List  uint64
	Count uint32
}

func (p *process) apertures(args *aperturesArgs) error {
	type window struct{ First, Last uint64 }
	type apertures struct {
		LDS, Scratch, Global window
		GPU, _               uint32
	}
	var list []apertures
	for gpu := range min(uint32(len(p.engines)), args.Count) {
		list = append(list, apertures{
			LDS:     window{queue.LDSAperture, queue.LDSAperture + queue.ApertureSize - 1},
			Scratch: window{queue.ScratchAperture, queue.ScratchAperture + queue.ApertureSize - 1},
			Global:  window{1 << 24, 1<<47 - 1}, // all of them, so the runtime lets mmap choose
			GPU:     firstGPUID + gpu,
		})
	}
	if args.Count = uint32(len(list)); args.Count == 0 {
		args.Count = uint32(len(p.engines))
		return nil
	}
	return p.user.store(args.List, list)
}

// xnackMode answers a negative mode with the target's, and refuses a change.
func (p *process) xnackMode(mode *int32) error {
	var actual int32
	if p.driver.config.Target.XNACK == target.On {
		actual = 1
	}
	if *mode >= 0 && *mode != actual {
		return unix.EPERM
	}
	*mode = actual
	return nil
}

type createQueueArgs struct {
	Ring, WriteIndex, ReadIndex, Doorbell      uint64
	RingSize, GPU, Kind, Percent, Priority, ID uint32
}

func (p *process) createQueue(args *createQueueArgs) error {
	const sdma, aql, sdmaXGMI, sdmaOnEngine = 1, 2, 3, 4
	gpu, err := p.gpuIndex(args.GPU)
	if err != nil {
		return err
	}
	var id uint32
	for p.queues[id] != nil {
		id++
	}
	if 8*id >= doorbellSize {
		return unix.ENOMEM
	}
	start := p.engines[gpu].StartCompute
	switch args.Kind {
	case aql:
	case sdma, sdmaXGMI, sdmaOnEngine:
		start = p.engines[gpu].StartCopy
	default:
		return unix.EINVAL
	}
	q, err := start(p.ctx, queue.Ring{Address: args.Ring, Size: uint64(args.RingSize), ReadIndex: args.ReadIndex, WriteIndex: args.WriteIndex})
	if err != nil {
		return err
	}
	p.queues[id] = q
	args.ID, args.Doorbell = id, 8*uint64(id)
	return nil
}

func (p *process) destroyQueue(id *uint32) error {
	q := p.queues[*id]
	if q == nil {
		return unix.EINVAL
	}
	q.Stop()
	delete(p.queues, *id)
	return nil
}

type updateQueueArgs struct {
	Ring                  uint64
	ID, RingSize, Percent uint32
}

// updateQueue heeds only the queue's share of the GPU, which the runtime sets to 0 to suspend it.
func (p *process) updateQueue(args *updateQueueArgs) error {
	q := p.queues[args.ID]
	if q == nil {
		return unix.EINVAL
	}
	q.Pause(uint8(args.Percent) == 0)
	return nil
}

type gwsArgs struct{ Queue, Count, First uint32 }

func (*process) allocateGWS(args *gwsArgs) error {
	args.First = 0
	return nil
}

type createEventArgs struct {
	Page                                     uint64 // a process's first call brings the handle of its mailboxes
	Trigger, Kind, AutoReset, Node, ID, Slot uint32
}

func (p *process) createEvent(args *createEventArgs) (err error) {
	if args.Page != 0 {
		page := p.allocations[args.Page]
		if page == nil || page.buffer == nil || p.eventPage != nil {
			return unix.EINVAL
		}
		p.eventPage = page
		p.events.setMailboxes(page.buffer.data)
	}
	if args.ID, err = p.events.create(args.Kind, args.AutoReset != 0); err != nil {
		return err
	}
	args.Trigger, args.Slot, args.Page = args.ID, args.ID, 0
	if args.ID < signalEventLimit {
		args.Page = p.eventPage.buffer.offset
	}
	return nil
}

func (p *process) destroyEvent(id *uint32) error { return p.events.destroy(*id) }

func (p *process) setEvent(id *uint32) error {
	p.driver.poller.Nudge() // a queue may be waiting for the same signal
	return p.events.change(*id, (*event).raise)
}

func (p *process) resetEvent(id *uint32) error {
	return p.events.change(*id, func(e *event) { e.raised = false })
}

type waitArgs struct {
	List                             uint64
	Count, All, Milliseconds, Result uint32
}

func (p *process) waitEvents(args *waitArgs) error {
	const complete, timedOut, failed = 0, 1, 2
	args.Result = failed
	if args.Count > 2*signalEventLimit {
		return unix.EINVAL
	}
	list := make([]waited, args.Count)
	if err := p.user.load(args.List, list); err != nil {
		return err
	}
	raised, err := p.sleep(list, args.All != 0, time.Duration(args.Milliseconds)*time.Millisecond)
	if err != nil {
		return err
	}
	if args.Result = timedOut; raised {
		args.Result = complete
	}
	for _, w := range list {
		if w.Fault.GPU != 0 {
			return p.user.store(args.List, list)
		}
	}
	return nil
}

// sleep waits for events, but times out early. ROCm 6.3 looks at a signal before it says that it
// will sleep on it, so another thread's store in between sets no event; on a busy machine that
// hangs programs. The runtimes look again after any timeout. The limit grows while nothing happens.
func (p *process) sleep(list []waited, all bool, timeout time.Duration) (bool, error) {
	const firstLimit, mostDoublings = 8 * time.Millisecond, 5
	quiet := p.quietWaits.Load()
	if quiet == 0 {
		p.driver.poller.Nudge() // a thread goes to sleep after handing the GPU work
	}
	timer := time.NewTimer(min(timeout, firstLimit<<quiet))
	defer timer.Stop()
	raised, err := p.events.wait(p.ctx, list, all, timer.C)
	if raised {
		p.quietWaits.Store(0)
	} else {
		p.quietWaits.CompareAndSwap(quiet, min(quiet+1, mostDoublings))
	}
	return raised, err
}
