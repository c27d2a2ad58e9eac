// Package queue is the virtual GPU's command processor: it takes packets from a program's compute
// and copy queues, starts kernels, and completes signals.
package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// The flat addresses at which kernels see LDS and scratch. Each window is ApertureSize bytes.
const (
	LDSAperture     = 1 << 48
	ScratchAperture = 2 << 48
	ApertureSize    = 1 << 32
)

// TickNanoseconds is the period of the clock that stamps signals.
const TickNanoseconds = 10

// Nanoseconds returns the time on the clock that the GPU and the runtime share.
func Nanoseconds() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail for this clock
	return uint64(now.Nano())
}

// Interrupts is how the GPU gets the driver's attention. Calls may be concurrent.
type Interrupts interface {
	// Raise sets an event.
	Raise(event uint32)
	// CheckMailboxes sets each event whose mailbox was written and whose id ends in the given byte.
	CheckMailboxes(lowByte uint8)
	// PageFault reports an address that the GPU could not reach.
	PageFault(address uint64)
}

// Traits are the parts of the queues' formats that differ between generations.
type Traits struct {
	ScratchUnit    uint64 // bytes in which a queue counts the size of a wave's scratch
	WideRectangles bool   // rectangular copies have 16-bit extents and pitches
}

// Config describes an engine. The callbacks run on a queue's goroutine, before the program can
// see the outcome. A kernel with no symbol has the name "".
type Config struct {
	Target     target.ID
	Traits     Traits
	Seed       uint64 // for shader.Device.SetAdversity
	Poller     *Poller
	Interrupts Interrupts
	OnDispatch func(kernel string, stats shader.Stats, took time.Duration)
	OnStopped  func(kernel string, stopped *shader.Stopped)
	OnFault    func(kernel string, fault *shader.Fault)
	// WatchAccesses returns a dispatch's shader.Dispatch.OnAccess.
	WatchAccesses func(kernel string, space *memory.Space) func(*shader.Access)
}

// Engine is one GPU as one process sees it: an address space, and the queues that work in it.
type Engine struct {
	config  Config
	space   *memory.Space
	device  *shader.Device
	kernels kernelNames
}

// NewEngine returns an engine with nothing mapped.
func NewEngine(config Config) (*Engine, error) {
	space := new(memory.Space)
	device, err := shader.NewDevice(config.Target, space)
	if err != nil {
		return nil, err
	}
	device.SetAdversity(config.Seed)
	return &Engine{config: config, space: space, device: device}, nil
}

// Space returns the engine's addresses. Remove ranges from it with Unmap.
func (e *Engine) Space() *memory.Space { return e.space }

// Unmap removes the range that starts at address, and forgets any code that was decoded from it.
func (e *Engine) Unmap(address uint64) {
	region := e.space.Find(address)
	if e.space.Unmap(address) && e.kernels.anyIn(region) {
		e.invalidateCode()
	}
}

func (e *Engine) invalidateCode() {
	e.kernels.forget()
	e.device.InvalidateCode()
}

// Ring is where a queue's packets and its two indexes lie.
type Ring struct {
	Address, Size         uint64
	ReadIndex, WriteIndex uint64 // their addresses
}

// Queue is a running queue. After a fault it takes no more packets.
type Queue struct {
	*Engine
	ring        []byte
	read, write *atomic.Uint64
	paused      atomic.Bool
	cancel      context.CancelFunc
	stopped     chan struct{}
}

func (e *Engine) newQueue(r Ring) (*Queue, error) {
	if r.Size < packetSize || r.Size&(r.Size-1) != 0 {
		return nil, fmt.Errorf("a ring of %d bytes is not a power of two packets", r.Size)
	}
	ring, ringErr := e.shared(r.Address, int(r.Size))
	read, readErr := e.word64(r.ReadIndex)
	write, writeErr := e.word64(r.WriteIndex)
	return &Queue{Engine: e, ring: ring, read: read, write: write}, errors.Join(ringErr, readErr, writeErr)
}

// start calls step until it fails, and hands fail any error but the queue's own end.
func (q *Queue) start(ctx context.Context, step func(context.Context) error, fail func(error)) {
	ctx, q.cancel = context.WithCancel(ctx)
	q.stopped = make(chan struct{})
	go func() {
		defer close(q.stopped)
		if err := repeat(ctx, step); ctx.Err() == nil {
			fail(err)
		}
	}()
}

func repeat(ctx context.Context, step func(context.Context) error) (err error) {
	debug.SetPanicOnFault(true) // the program may truncate a file that it has pinned
	defer func() {
		problem := recover()
		if _, isFault := problem.(interface{ Addr() uintptr }); isFault {
			err = &memory.Error{Cause: "pinned memory lies past the end of its file"}
		} else if problem != nil {
			panic(problem)
		}
	}()
	for err == nil {
		err = step(ctx)
	}
	return err
}

// Pause holds back, or lets through again, the packets that have not started.
func (q *Queue) Pause(paused bool) { q.paused.Store(paused) }

// Stop abandons the packet under way, and returns once the queue no longer touches memory.
func (q *Queue) Stop() {
	q.cancel()
	<-q.stopped
}

func (q *Queue) wait(ctx context.Context, ready func() bool) error {
	return q.config.Poller.wait(ctx, ready)
}

// shared returns memory on which both the program and the GPU can use atomics.
func (e *Engine) shared(address uint64, size int) ([]byte, error) {
	data, ok := e.space.Bytes(address, size)
	switch region := e.space.Find(address); {
	case address%uint64(min(size, 8)) != 0:
		return nil, &memory.Error{Address: address, Cause: "a queue or signal is misaligned"}
	case region != nil && region.Data == nil:
		return nil, &memory.Error{Address: address,
			Cause: "a queue or signal lies in private memory; HSA_USERPTR_FOR_PAGED_MEM must stay 0"}
	case !ok:
		return nil, &memory.Error{Address: address, Cause: "a queue or signal is not mapped"}
	}
	return data, nil
}

func (e *Engine) word64(address uint64) (*atomic.Uint64, error) {
	data, err := e.shared(address, 8)
	if err != nil {
		return nil, err
	}
	return at64(data, 0), nil
}

func (e *Engine) word32(address uint64) (*atomic.Uint32, error) {
	data, err := e.shared(address, 4)
	if err != nil {
		return nil, err
	}
	return at32(data, 0), nil
}

func at64(data []byte, offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&data[offset : offset+8][0]))
}

func at32(data []byte, offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&data[offset : offset+4][0]))
}
