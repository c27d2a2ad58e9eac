package kfd

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/queue"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// process is the driver's state for one program image. As in Linux, it outlives the descriptors
// that were opened on the device, and ends with exit or exec.
type process struct {
	driver  *Driver
	user    *userMemory
	engines []*queue.Engine // one per GPU
	events  events
	ctx     context.Context
	cancel  context.CancelFunc

	quietWaits atomic.Int32 // how many waits in a row have timed out

	mu          sync.Mutex // held during each request but a wait
	allocations map[uint64]*allocation
	lastHandle  uint64
	eventPage   *allocation
	queues      map[uint32]*queue.Queue
}

// interrupts connects one GPU to a process's events.
type interrupts struct {
	*events
	gpuID uint32
}

func (i interrupts) PageFault(address uint64) {
	i.raiseFault(memoryFault{NotPresent: 1, Address: address &^ (pageSize - 1), GPU: i.gpuID})
}

func newProcess(d *Driver, user *userMemory) (*process, error) {
	p := &process{
		driver: d, user: user, events: events{byID: map[uint32]*event{}},
		allocations: map[uint64]*allocation{}, queues: map[uint32]*queue.Queue{},
	}
	for gpu := range d.config.GPUs {
		engine, err := queue.NewEngine(queue.Config{
			Target: d.config.Target, Traits: d.model.traits, Seed: d.config.Seed, Poller: d.poller,
			Interrupts: interrupts{&p.events, firstGPUID + uint32(gpu)},
			OnDispatch: func(kernel string, stats shader.Stats, took time.Duration) {
				d.config.OnDispatch(user.pid, kernel, stats, took)
			},
			WatchAccesses: func(kernel string, space *memory.Space) func(*shader.Access) {
				return d.config.WatchAccesses(user.pid, kernel, space)
			},
			OnStopped: func(kernel string, stopped *shader.Stopped) { d.config.OnStopped(user.pid, kernel, stopped) },
			OnFault: func(kernel string, fault *shader.Fault) {
				if user.alive() { // pinned memory goes with its process, which is no fault of the kernel
					d.config.OnFault(user.pid, kernel, fault)
				}
			},
		})
		if err != nil {
			return nil, err
		}
		if d.config.Target.XNACK == target.On {
			engine.Space().Pageable = pageable{user}
		}
		p.engines = append(p.engines, engine)
	}
	p.ctx, p.cancel = context.WithCancel(d.ctx)
	return p, nil
}

// end stops the process's kernels and frees all that it had.
func (p *process) end() {
	p.cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		q.Stop()
	}
	for _, a := range p.allocations {
		// When the driver closes, the program may still be reading its signals, so their pages must stay.
		if a.buffer == nil || p.driver.ctx.Err() == nil {
			p.release(a)
		}
	}
	_ = p.user.close() // nothing was buffered
}

func (p *process) gpuIndex(id uint32) (int, error) {
	if index := id - firstGPUID; index < uint32(len(p.engines)) {
		return int(index), nil
	}
	return 0, unix.EINVAL
}
