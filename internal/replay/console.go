package replay

import (
	"context"
	"fmt"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/hostcall"
)

// The buffer through which AMD's device library calls the host. It has a packet for each wave that
// can be resident, on one of two stacks. A packet is a header, and eight words for each lane.
const (
	bufferHeaders, bufferPayloads, bufferDoorbell = 0, 8, 16
	bufferFree, bufferReady, bufferIndexMask      = 24, 32, 40
	doorbellAt, headersAt                         = 64, 128 // a signal with no mailbox wakes nobody

	headerNext, headerLanes, headerService, headerControl, headerSize = 0, 8, 16, 20, 24

	slotSize    = 64
	payloadSize = 64 * slotSize

	servicePrintf = 2
	// The first word of a slot describes a piece of a message.
	pieceBegins, pieceEnds = 1, 2
	pieceLengthShift       = 5
	pieceIDShift           = 8

	pollInterval = 50 * time.Microsecond
)

// console prints what kernels give to printf, as the HIP runtime does.
type console struct {
	address        uint64
	buffer         []byte
	payloads       []byte
	indexMask      uint64
	stdout, stderr io.Writer
	messages       map[uint64][]byte
	lastID         uint64
}

func newConsole(g gpu, residentWaves int, stdout, stderr io.Writer) (*console, error) {
	count := uint64(1) << bits.Len(uint(max(residentWaves, 2)-1))
	payloadsAt := alignUp(headersAt+count*headerSize, pageSize)
	buffer, address, err := g.share(int(payloadsAt + count*payloadSize))
	if err != nil {
		return nil, err
	}
	top := count // packet 0, with a tag that tells it from the empty stack
	for i := uint64(1); i < count; i++ {
		le.PutUint64(buffer[headersAt+i*headerSize+headerNext:], top)
		top = i
	}
	for at, value := range map[int]uint64{bufferHeaders: address + headersAt, bufferPayloads: address + payloadsAt,
		bufferDoorbell: address + doorbellAt, bufferFree: top, bufferIndexMask: count - 1} {
		le.PutUint64(buffer[at:], value)
	}
	return &console{address, buffer, buffer[payloadsAt:], count - 1, stdout, stderr, make(map[uint64][]byte), 0}, nil
}

// serve answers calls until stop. The context ends if a kernel asks for another service.
func (c *console) serve(parent context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	var serving sync.WaitGroup
	serving.Go(func() {
		ready := (*atomic.Uint64)(unsafe.Pointer(&c.buffer[bufferReady]))
		for ctx.Err() == nil {
			if ready.Load() == 0 {
				time.Sleep(pollInterval)
			} else if err := c.answerAll(ready.Swap(0)); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() { cancel(nil); serving.Wait() }
}

func (c *console) answerAll(top uint64) error {
	for left := c.indexMask + 1; top != 0 && left > 0; left-- {
		index := top & c.indexMask
		header := c.buffer[headersAt+index*headerSize:]
		top = le.Uint64(header[headerNext:]) // the packet is the wave's again once it is answered
		if service := le.Uint32(header[headerService:]); service != servicePrintf {
			return fmt.Errorf("the kernel asks the host for service %d, such as memory for malloc; replay provides only printf", service)
		}
		for lanes := le.Uint64(header[headerLanes:]); lanes != 0; lanes &= lanes - 1 {
			c.take(c.payloads[index*payloadSize+uint64(bits.TrailingZeros64(lanes))*slotSize:][:slotSize])
		}
		(*atomic.Uint32)(unsafe.Pointer(&header[headerControl])).Store(0)
	}
	return nil
}

// take adds a lane's piece to its message, and leaves the answer in its place.
func (c *console) take(slot []byte) {
	piece := le.Uint64(slot)
	id := piece >> pieceIDShift
	if piece&pieceBegins != 0 {
		c.lastID++
		id = c.lastID
		le.PutUint64(slot, piece&(1<<pieceIDShift-1)&^pieceBegins|id<<pieceIDShift)
	}
	c.messages[id] = append(c.messages[id], slot[8:][:8*(piece>>pieceLengthShift&7)]...)
	if piece&pieceEnds == 0 {
		return
	}
	text, isError := hostcall.FormatHIP(c.messages[id])
	delete(c.messages, id)
	to := c.stdout
	if isError {
		to = c.stderr
	}
	_, _ = to.Write(text) // a kernel has no use for the error
	le.PutUint64(slot, uint64(len(text)))
}
