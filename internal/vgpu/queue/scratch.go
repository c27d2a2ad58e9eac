package queue

import (
	"context"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

// What a queue asks of the runtime through its inactive signal.
const (
	needScratchWave64 = 0x1
	needScratchWave32 = 0x400
	scratchFinished   = 0x200
)

const (
	useScratchOnce = 0x10 // in a queue's properties

	descriptorProperties = 56
	descriptorWave32     = 1 << 10

	indexStrideShift = 21 // in the last word of a buffer descriptor
)

// provideScratch returns the queue's scratch, having first asked the runtime for more if d needs it.
func (q *computeQueue) provideScratch(ctx context.Context, d shader.Dispatch) (shader.Scratch, error) {
	if d.ScratchSize == 0 {
		return q.scratch(64), nil
	}
	var properties [2]byte
	if err := q.space.Read(d.KernelObject+descriptorProperties, properties[:]); err != nil {
		return shader.Scratch{}, err
	}
	lanes, request := uint64(64), int64(needScratchWave64)
	if q.config.Target.Processor.HasWave32 && le.Uint16(properties[:])&descriptorWave32 != 0 {
		lanes, request = 32, needScratchWave32
	}
	if s := q.scratch(lanes); s.SlotSize >= uint64(d.ScratchSize)*lanes {
		return s, nil
	}
	inactive, err := q.inactiveSignal()
	if err != nil {
		return shader.Scratch{}, err
	}
	q.add(inactive, request)
	if err := q.wait(ctx, func() bool { return inactive.value() == 0 }); err != nil {
		return shader.Scratch{}, err
	}
	s := q.scratch(lanes)
	if s.SlotSize < uint64(d.ScratchSize)*lanes {
		return s, refuse(errorException, "the runtime gave too little scratch for %d bytes per work-item", d.ScratchSize)
	}
	return s, nil
}

func (q *computeQueue) scratch(lanes uint64) shader.Scratch {
	slots := at32(q.control, controlScratchSlots).Load()
	s := shader.Scratch{
		Base:     at64(q.control, controlScratchBase).Load(),
		SlotSize: uint64(slots>>12) * q.config.Traits.ScratchUnit,
		Slots:    int(slots & 0xfff),
	}
	for i := range s.Descriptor {
		s.Descriptor[i] = at32(q.control, controlScratchBuffer+4*i).Load()
	}
	// Where waves come in two sizes, the runtime leaves the index stride to us: 2 means 32 and 3 means 64.
	s.Descriptor[3] |= uint32(1+lanes/32) << indexStrideShift
	return s
}

// returnScratch gives back scratch that was too large for the runtime to leave with the queue.
func (q *computeQueue) returnScratch(ctx context.Context) error {
	returned := func() bool { return at32(q.control, controlProperties).Load()&useScratchOnce == 0 }
	if returned() {
		return nil
	}
	inactive, err := q.inactiveSignal()
	if err != nil {
		return err
	}
	q.add(inactive, scratchFinished)
	return q.wait(ctx, returned)
}

func (q *computeQueue) inactiveSignal() (signal, error) {
	return q.signal(at64(q.control, controlInactiveSignal).Load())
}
