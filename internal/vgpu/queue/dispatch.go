package queue

import (
	"context"
	"errors"
	"time"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

func (q *computeQueue) dispatch(ctx context.Context, p *packet) error {
	d := shader.Dispatch{
		Group:           [3]uint16{p.u16(4), p.u16(6), p.u16(8)},
		Grid:            [3]uint32{p.u32(12), p.u32(16), p.u32(20)},
		ScratchSize:     p.u32(24),
		LDSSize:         p.u32(28),
		KernelObject:    p.u64(32),
		Kernarg:         p.u64(40),
		PacketAddress:   q.ringAddress + q.slotOffset(),
		QueueAddress:    q.controlAddress,
		ID:              q.index,
		LDSAperture:     LDSAperture,
		ScratchAperture: ScratchAperture,
		// Older device libraries pass only the low byte of the event's id.
		Interrupt: func(m0 uint32) { q.config.Interrupts.CheckMailboxes(uint8(m0)) },
	}
	name := q.kernels.lookup(q.space, d.KernelObject)
	if err := q.launch(ctx, d, name); err != nil {
		return &kernelError{name, err}
	}
	return nil
}

func (q *computeQueue) launch(ctx context.Context, d shader.Dispatch, name string) (err error) {
	if err := q.check(d); err != nil {
		return err
	}
	if d.Scratch, err = q.provideScratch(ctx, d); err != nil {
		return err
	}
	d.OnAccess = q.config.WatchAccesses(name, q.space)
	start := time.Now()
	stats, err := q.device.Run(ctx, d)
	if stopped, ok := errors.AsType[*shader.Stopped](err); ok {
		q.config.OnStopped(name, stopped)
	}
	if err != nil {
		return err
	}
	q.config.OnDispatch(name, stats, time.Since(start))
	return q.returnScratch(ctx)
}

// check refuses what the hardware's command processor refuses.
func (q *computeQueue) check(d shader.Dispatch) error {
	size := int(d.Group[0]) * int(d.Group[1]) * int(d.Group[2])
	switch lds := q.config.Target.Processor.LDS; {
	case size == 0:
		return refuse(errorDimensions, "a workgroup of %v work-items is empty", d.Group)
	case size > target.MaxGroupSize:
		return refuse(errorGroupSize, "a workgroup of %d work-items is above the limit of %d", size, target.MaxGroupSize)
	case int(d.LDSSize) > lds:
		return refuse(errorLDSSize, "the dispatch asks for %d bytes of LDS, and a workgroup can have %d", d.LDSSize, lds)
	case d.KernelObject == 0:
		return refuse(errorNoCode, "the dispatch names no kernel")
	}
	return nil
}
