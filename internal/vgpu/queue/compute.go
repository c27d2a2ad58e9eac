package queue

import (
	"context"
	"encoding/binary"
	"slices"
	"time"
)

var le = binary.LittleEndian

// The fields of an amd_queue_t.
const (
	controlReadIndex      = 128
	controlScratchSlots   = 140 // compute_tmpring_size
	controlScratchBuffer  = 144
	controlScratchBase    = 160
	controlProperties     = 180
	controlInactiveSignal = 192
	controlSize           = 200
)

// Packet types, in a packet's first byte, and the formats of AMD's own, in its third.
const (
	packetVendor     = 0
	packetInvalid    = 1
	packetDispatch   = 2
	packetBarrierAnd = 3
	packetBarrierOr  = 5

	vendorPM4          = 1
	vendorBarrierValue = 2
)

const (
	packetSize       = 64
	packetCompletion = 56
)

type packet [packetSize]byte

func (p *packet) u16(offset int) uint16 { return le.Uint16(p[offset:]) }
func (p *packet) u32(offset int) uint32 { return le.Uint32(p[offset:]) }
func (p *packet) u64(offset int) uint64 { return le.Uint64(p[offset:]) }

// computeQueue runs AQL packets, one after the other whether or not they have the barrier bit.
type computeQueue struct {
	*Queue
	ringAddress, controlAddress uint64
	control                     []byte
	index                       uint64 // of the packet under way
}

// StartCompute starts an AQL queue, which runs until ctx ends or it is stopped.
// The read index must lie in an amd_queue_t.
func (e *Engine) StartCompute(ctx context.Context, r Ring) (*Queue, error) {
	base, err := e.newQueue(r)
	if err != nil {
		return nil, err
	}
	q := &computeQueue{Queue: base, ringAddress: r.Address, controlAddress: r.ReadIndex - controlReadIndex, index: base.read.Load()}
	if q.control, err = e.shared(q.controlAddress, controlSize); err != nil {
		return nil, err
	}
	q.start(ctx, q.step, q.fail)
	return base, nil
}

func (q *computeQueue) slotOffset() uint64 { return q.index * packetSize % uint64(len(q.ring)) }

// clearedSlotPatience is how long a header of zeros is taken for a slot that is still being filled.
// Hardware does not look before the doorbell rings, so programs may clear a slot after taking it.
const clearedSlotPatience = 2 * time.Second

// step runs one packet. Its slot and the read index stay as they are meanwhile, because kernels
// and the runtime's scratch handler look at them.
func (q *computeQueue) step(ctx context.Context) error {
	slot := q.ring[q.slotOffset():][:packetSize]
	header := at32(slot, 0)
	var clearedAt time.Time
	if err := q.wait(ctx, func() bool {
		if q.write.Load() <= q.index || q.paused.Load() {
			return false
		}
		word := header.Load()
		if word == 0 && clearedAt.IsZero() {
			clearedAt = time.Now()
		}
		return uint8(word) != packetInvalid && (word != 0 || time.Since(clearedAt) > clearedSlotPatience)
	}); err != nil {
		return err
	}
	p := packet(slot)
	start := Nanoseconds()
	if err := q.execute(ctx, &p); err != nil {
		return err
	}
	var completion signal
	if handle := p.u64(packetCompletion); handle != 0 {
		var err error
		if completion, err = q.signal(handle); err != nil {
			return err
		}
	}
	header.Store(header.Load()&^0xffff | packetInvalid)
	q.index++
	q.read.Store(q.index)
	if completion != nil {
		q.complete(completion, start)
	}
	return nil
}

func (q *computeQueue) execute(ctx context.Context, p *packet) error {
	switch kind, format := p[0], p[2]; {
	case kind == packetDispatch:
		return q.dispatch(ctx, p)
	case kind == packetBarrierAnd || kind == packetBarrierOr:
		return q.barrier(ctx, p, kind == packetBarrierOr)
	case kind == packetVendor && format == vendorBarrierValue:
		return q.barrierValue(ctx, p)
	case kind == packetVendor && format == vendorPM4:
		return q.commandBuffer(p.u64(8)&^3, p.u32(16)&0xfffff)
	case kind == packetVendor:
		return refuse(errorVendorPacket, "vendor packets of format %d are not supported", format)
	default:
		return refuse(errorPacketFormat, "AQL packets of type %d are not supported", kind)
	}
}

// barrier waits until all of a packet's signals, or any of them, have been seen at 0.
func (q *computeQueue) barrier(ctx context.Context, p *packet, anyOne bool) error {
	var pending []signal
	for offset := 8; offset < 48; offset += 8 {
		if handle := p.u64(offset); handle != 0 {
			s, err := q.signal(handle)
			if err != nil {
				return err
			}
			pending = append(pending, s)
		}
	}
	count := len(pending)
	return q.wait(ctx, func() bool {
		pending = slices.DeleteFunc(pending, func(s signal) bool { return s.value() == 0 })
		if anyOne {
			return len(pending) < count
		}
		return len(pending) == 0
	})
}

// barrierValue waits until a masked signal is equal to, unequal to, below or at least a value.
func (q *computeQueue) barrierValue(ctx context.Context, p *packet) error {
	handle, want, mask, condition := p.u64(8), int64(p.u64(16)), int64(p.u64(24)), p.u32(32)
	if handle == 0 {
		return nil
	}
	if condition > 3 {
		return refuse(errorVendorPacket, "a barrier has the unknown condition %d", condition)
	}
	s, err := q.signal(handle)
	if err != nil {
		return err
	}
	return q.wait(ctx, func() bool {
		have := s.value() & mask
		return [...]bool{have == want, have != want, have < want, have >= want}[condition]
	})
}

// commandBuffer runs PM4 commands, with which the runtime flushes the caches after loading code.
func (q *computeQueue) commandBuffer(address uint64, dwords uint32) error {
	const nop, acquireMemory = 0x10, 0x58
	commands := make([]byte, 4*dwords)
	if err := q.space.Read(address, commands); err != nil {
		return err
	}
	for offset := 0; offset < len(commands); {
		header := le.Uint32(commands[offset:])
		switch opcode := uint8(header >> 8); opcode {
		case nop:
		case acquireMemory:
			q.invalidateCode()
		default:
			return refuse(errorVendorPacket, "the PM4 command %#x is not supported: there are no performance counters", opcode)
		}
		offset += 4 * (int(header>>16&0x3fff) + 2)
	}
	return nil
}
