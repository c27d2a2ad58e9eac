package queue

import (
	"context"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

// The copy engine's commands, by the low 16 bits of their first word.
const (
	copyNop       = 0
	copyLinear    = 1
	copyRectangle = 1 | 4<<8
	copyFence     = 5
	copyTrap      = 6
	copyPoll      = 8
	copyAtomic    = 10
	copyTimestamp = 13 | 2<<8
	copyFlush     = 17 | 1<<8
)

type command []uint32

func (c command) address(word int) uint64 { return uint64(c[word]) | uint64(c[word+1])<<32 }

var copyCommands = map[uint16]struct {
	words int
	run   func(*copyQueue, context.Context, command) error // nil: there are no caches to flush
}{
	copyNop:       {1, nil},
	copyLinear:    {7, (*copyQueue).linear},
	copyRectangle: {13, (*copyQueue).rectangle},
	copyFence:     {4, (*copyQueue).fence},
	copyTrap:      {2, (*copyQueue).trap},
	copyPoll:      {6, (*copyQueue).poll},
	copyAtomic:    {8, (*copyQueue).atomic},
	copyTimestamp: {3, (*copyQueue).timestamp},
	copyFlush:     {5, nil},
}

// copyQueue is an SDMA engine. The runtime sends it large copies, which then run at the speed of
// the host's memory and not of emulated loads and stores.
type copyQueue struct {
	*Queue
	position uint64 // in bytes, like the two indexes
	words    [13]uint32
}

// StartCopy starts an SDMA queue, which runs until ctx ends or it is stopped.
func (e *Engine) StartCopy(ctx context.Context, r Ring) (*Queue, error) {
	base, err := e.newQueue(r)
	if err != nil {
		return nil, err
	}
	q := &copyQueue{Queue: base, position: base.read.Load() &^ 3}
	q.start(ctx, q.step, q.fail)
	return base, nil
}

func (q *copyQueue) word(i int) uint32 {
	return le.Uint32(q.ring[(q.position+4*uint64(i))%uint64(len(q.ring)):])
}

func (q *copyQueue) step(ctx context.Context) error {
	if err := q.wait(ctx, func() bool { return q.write.Load() > q.position && !q.paused.Load() }); err != nil {
		return err
	}
	header := q.word(0)
	kind, known := copyCommands[uint16(header)]
	if !known {
		return refuse(errorPacketFormat, "the SDMA command %#x is not supported", uint16(header))
	}
	c := q.words[:kind.words]
	for i := range c {
		c[i] = q.word(i)
	}
	if kind.run != nil {
		if err := kind.run(q, ctx, c); err != nil {
			return err
		}
	}
	q.position += 4 * uint64(kind.words)
	if uint16(header) == copyNop {
		q.position += 4 * uint64(header>>16&0x3fff)
	}
	q.read.Store(q.position)
	return nil
}

func (q *copyQueue) linear(_ context.Context, c command) error {
	return q.move(c.address(5), c.address(3), uint64(c[1]&(1<<30-1))+1)
}

// rectangle copies a box of elements between two pitched arrays.
func (q *copyQueue) rectangle(ctx context.Context, c command) error {
	xyMask, zMask, pitchShift := uint32(1<<14-1), uint32(1<<11-1), 13
	if q.config.Traits.WideRectangles {
		xyMask, zMask, pitchShift = 1<<16-1, 1<<14-1, 16
	}
	element := uint64(1) << (c[0] >> 29)
	row := func(array command, y, z uint32) uint64 {
		pitch, slice := uint64(array[3]>>pitchShift)+1, uint64(array[4])+1
		x, y, z := array[2]&xyMask, y+array[2]>>16&xyMask, z+array[3]&zMask
		return array.address(0) + element*(uint64(x)+uint64(y)*pitch+uint64(z)*slice)
	}
	for z := range c[12]&zMask + 1 {
		for y := range c[11]>>16&xyMask + 1 {
			if err := q.move(row(c[6:], y, z), row(c[1:], y, z), element*uint64(c[11]&xyMask+1)); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// move copies straight into or out of whichever side is in this process.
func (q *copyQueue) move(to, from, size uint64) error {
	if data, ok := q.space.Bytes(from, int(size)); ok {
		return q.space.Write(to, data)
	}
	if r := q.space.Find(to); r != nil && r.Data != nil && r.Access != memory.ReadOnly && r.Holds(to, size) {
		return q.space.Read(from, r.Data[to-r.Address:][:size])
	}
	buffer := make([]byte, min(size, 256<<10))
	for done := uint64(0); done < size; done += uint64(len(buffer)) {
		buffer = buffer[:min(uint64(len(buffer)), size-done)]
		if err := q.space.Read(from+done, buffer); err != nil {
			return err
		}
		if err := q.space.Write(to+done, buffer); err != nil {
			return err
		}
	}
	return nil
}

func (q *copyQueue) fence(_ context.Context, c command) error {
	word, err := q.word32(c.address(1))
	if err == nil {
		word.Store(c[3])
	}
	return err
}

func (q *copyQueue) trap(_ context.Context, c command) error {
	q.config.Interrupts.CheckMailboxes(uint8(c[1]))
	return nil
}

func (q *copyQueue) poll(ctx context.Context, c command) error {
	if inMemory := c[0]>>31 != 0; !inMemory {
		return nil // a register: the runtime flushes the host's write buffer this way
	}
	word, err := q.word32(c.address(1))
	if err != nil {
		return err
	}
	return q.wait(ctx, func() bool {
		have, want := word.Load()&c[4], c[3]
		return [8]bool{true, have < want, have <= want, have == want, have != want, have >= want, have > want, true}[c[0]>>28&7]
	})
}

func (q *copyQueue) atomic(_ context.Context, c command) error {
	const add64 = 47
	if operation := c[0] >> 25; operation != add64 {
		return refuse(errorPacketFormat, "the SDMA atomic %d is not supported", operation)
	}
	word, err := q.word64(c.address(1))
	if err == nil {
		word.Add(c.address(3))
	}
	return err
}

func (q *copyQueue) timestamp(_ context.Context, c command) error {
	word, err := q.word64(c.address(1))
	if err == nil {
		word.Store(Nanoseconds() / TickNanoseconds)
	}
	return err
}
