package hostcall

import (
	"sync/atomic"
	"unsafe"
)

// Ring is the host's end of a ring. One goroutine at a time may use it.
type Ring struct {
	head  *RingHead
	slots []Slot
	read  uint32
	freed uint32 // lags behind read while a wave has yet to take its answer
}

// RingSize returns the bytes that a ring of so many slots takes.
func RingSize(slots int) int { return HeadSize + slots*SlotSize }

// NewRing takes RingSize zeroed bytes, for a number of slots that is a power of two.
func NewRing(memory []byte) *Ring {
	return &Ring{
		head:  (*RingHead)(unsafe.Pointer(&memory[0])),
		slots: unsafe.Slice((*Slot)(unsafe.Pointer(&memory[HeadSize])), (len(memory)-HeadSize)/SlotSize),
	}
}

// SlotMask is the value for a Context.
func (r *Ring) SlotMask() uint32 { return uint32(len(r.slots) - 1) }

func (r *Ring) ready(ticket uint32) (*Slot, bool) {
	slot := &r.slots[ticket&r.SlotMask()]
	return slot, atomic.LoadUint32(&slot.Ready) == ticket+1
}

// Drain passes the messages that are ready to serve, in the order of their tickets and at most a
// ringful, and returns their number. Where one needs an answer, serve puts it in the slot's Data.
func (r *Ring) Drain(serve func(*Slot)) (served int) {
	const batch = 64 // telling the waves after every message would pass a cache line to and fro
	for ; served < len(r.slots); served++ {
		slot, ok := r.ready(r.read)
		if !ok {
			break
		}
		serve(slot)
		if r.read++; slot.Kind.NeedsAnswer() {
			atomic.StoreUint32(&slot.Answered, r.read)
		}
		if r.read%batch == 0 {
			r.free()
		}
	}
	r.free()
	return served
}

func (r *Ring) free() {
	before := r.freed
	for r.freed != r.read {
		if slot := &r.slots[r.freed&r.SlotMask()]; slot.Kind.NeedsAnswer() && atomic.LoadUint32(&slot.Released) != r.freed+1 {
			break
		}
		r.freed++
	}
	if r.freed != before {
		atomic.StoreUint32(&r.head.Freed, r.freed)
	}
}

// Waiting yields the messages that are ready behind one that is not. Once no wave runs any more, they are the last.
func (r *Ring) Waiting(yield func(*Slot) bool) {
	for ticket := r.read; ticket-r.freed <= r.SlotMask(); ticket++ {
		if slot, ok := r.ready(ticket); ok && !yield(slot) {
			return
		}
	}
}

// Bytes returns a message's data.
func (s *Slot) Bytes() []byte { return s.Data[:min(s.Size, MaxData)] }
