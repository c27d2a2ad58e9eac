package rewrite

import (
	"errors"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/isa"
)

// MaxRecord is the size of the largest record.
const MaxRecord = hostcall.MaxData

// Record is a message from a wave to its tool.
type Record struct {
	Tag  uint32 // the tool's own
	Size int    // in bytes
}

// Payload fills a record. Bytes that it does not write are undefined.
type Payload struct {
	b          *Builder
	size       int
	slot, exec isa.Reg
	temp       isa.Reg
	// Each lane's offset for one dword, and a vector to gather scalars in.
	offsets, vector isa.Reg
}

var slotLayout hostcall.Slot

const (
	slotData = int(unsafe.Offsetof(slotLayout.Data))
	// napLength is in steps of 64 clocks. A wave that polls without sleeping starves younger ones.
	napLength = 32
)

// Send puts a record into the ring, whatever EXEC is. If the ring is full the wave waits, so nothing is
// lost, and a wave's records arrive in order. fill runs with the wave's own EXEC, and may change SCC.
// Registers of the kernel that it reads must be kept from before Send.
func (b *Builder) Send(c Context, record Record, fill func(Payload)) {
	if record.Size < 0 || record.Size > MaxRecord {
		b.fail(errors.New("a record has at most 608 bytes"))
	}
	b.IfObserved(func() {
		b.Borrow(Need{Pairs: 4, SGPRs: 1, VGPRs: 2, SCC: true}, func(t Temps) {
			ring, spare, maskAndSource, turn := t.Pairs[0], t.Pairs[1], t.Pairs[2], t.SGPRs[0]
			p := Payload{b, record.Size, ring, b.Mask(t.Pairs[3]), dword(maskAndSource, 0), dword(t.VGPRs, 0), dword(t.VGPRs, 1)}
			b.Get(b.kept.context, t.Pairs[3])
			b.loadScalars(ring, t.Pairs[3], c.offset+int(unsafe.Offsetof(layout.Ring)))
			b.loadScalars(spare, t.Pairs[3], c.offset+int(unsafe.Offsetof(layout.Ticket)))
			b.loadScalars(maskAndSource, t.Pairs[3], c.offset+int(unsafe.Offsetof(layout.SlotMask)))
			b.waitForScalars()
			b.MaskOp(isa.SMovB64, p.exec, b.Exec().Operand())

			gone := b.NewLabel()
			p.reserve(turn, spare, gone)
			b.Get(b.kept.wave, spare)
			p.scalars(int(unsafe.Offsetof(slotLayout.Source)), dword(maskAndSource, 1).Operand(), isa.Const(int64(record.Tag)),
				number(int(hostcall.Record)<<16|record.Size), dword(spare, 0).Operand(), dword(spare, 1).Operand())
			fill(p)
			p.publish(turn)
			b.Bind(gone)
			b.MaskOp(isa.SMovB64, b.Exec(), p.exec.Operand())
		})
	})
}

// reserve takes a ticket, waits for its slot, and turns p.slot from the ring's address into the slot's.
// p.temp holds the slot mask. It leaves for gone if nobody reads the ring.
func (p Payload) reserve(ticket, counter isa.Reg, gone Label) {
	b, mask, polled := p.b, p.temp, dword(counter, 0)
	poll := func(field uintptr) {
		b.global(isa.GlobalLoadDword, p.slot, p.offsets, b.dialect.hostLoad, isa.VDst.Is(p.vector.Operand()), isa.Offset.Is(int64(field)))
		b.waitForLoads()
		b.Op(isa.VReadfirstlaneB32, polled, p.vector.Operand())
	}
	b.setLanes(b.Exec(), b.set.Lanes(), 0)
	b.addLane(p.offsets, zero)
	b.Op(isa.VLshlrevB32, p.offsets, number(2), p.offsets.Operand())
	b.setLanes(b.Exec(), 1, 0)
	b.Op(isa.VMovB32, p.vector, one)
	b.global(isa.GlobalAtomicAdd, counter, p.offsets, b.dialect.deviceAtomic,
		isa.VDst.Is(p.vector.Operand()), isa.VData.Is(p.vector.Operand()), b.dialect.returning)
	b.waitForLoads()
	b.Op(isa.VReadfirstlaneB32, ticket, p.vector.Operand())

	var head hostcall.RingHead
	again, room := b.NewLabel(), b.NewLabel()
	b.Bind(again)
	poll(unsafe.Offsetof(head.Freed))
	b.Op(isa.SSubU32, polled, ticket.Operand(), polled.Operand())
	b.Op(isa.SCmpLeU32, none, polled.Operand(), mask.Operand())
	b.Branch(isa.SCbranchScc1, room)
	b.Emit(isa.SSleep, isa.Simm16.Is(napLength))
	poll(unsafe.Offsetof(head.Owner))
	b.Op(isa.SAndB32, polled, polled.Operand(), number(hostcall.OwnerAlive))
	b.Branch(isa.SCbranchScc1, again)
	b.Branch(isa.SBranch, gone)

	b.Bind(room)
	b.Op(isa.SAndB32, mask, mask.Operand(), ticket.Operand())
	b.Op(isa.SMulI32, mask, mask.Operand(), number(hostcall.SlotSize))
	b.Op(isa.SAddU32, dword(p.slot, 0), dword(p.slot, 0).Operand(), mask.Operand())
	b.Op(isa.SAddcU32, dword(p.slot, 1), dword(p.slot, 1).Operand(), zero)
}

// publish lets the host see the slot, once it can see all that is in it.
func (p Payload) publish(ticket isa.Reg) {
	b := p.b
	b.setLanes(b.Exec(), 1, 0)
	b.Op(isa.SAddU32, ticket, ticket.Operand(), one)
	b.Op(isa.VMovB32, p.vector, ticket.Operand())
	b.releaseToHost()
	p.store(isa.GlobalStoreDword, p.offsets, p.vector, int(unsafe.Offsetof(slotLayout.Ready)))
	b.waitForStores() // barriers and returns expect that nothing is in flight which the compiler did not issue
}

// releaseToHost makes the wave's stores so far reach the host before any later one.
func (b *Builder) releaseToHost() {
	if b.dialect.writeBack != 0 {
		b.waitForStores()
		b.Emit(b.dialect.writeBack, b.dialect.writeBackAll...)
	}
	b.waitForStores()
}

func (p Payload) store(op isa.Op, offsets, data isa.Reg, offset int) {
	p.b.global(op, p.slot, offsets, p.b.dialect.hostStore, isa.VData.Is(data.Operand()), isa.Offset.Is(int64(hostcall.HeadSize+offset)))
}

func (p Payload) check(offset, size int) {
	if offset < 0 || offset%4 != 0 || offset+size > p.size {
		p.b.fail(errors.New("a part of a record is misaligned, or lies past its size"))
	}
}

// Scalars writes up to 32 dwords, each an SGPR or a constant, from a byte offset on.
func (p Payload) Scalars(offset int, dwords ...isa.Operand) {
	p.check(offset, 4*len(dwords))
	p.scalars(slotData+offset, dwords...)
}

// scalars gathers the dwords in lanes, so that one store takes them all.
func (p Payload) scalars(offset int, dwords ...isa.Operand) {
	const largestInline = 64
	b := p.b
	for lane, value := range dwords {
		if value.Kind != isa.Register && value.Value > largestInline {
			b.Op(isa.SMovB32, p.temp, value)
			value = p.temp.Operand()
		}
		b.Op(isa.VWritelaneB32, p.vector, value, number(lane))
	}
	b.setLanes(b.Exec(), len(dwords), 0)
	p.store(isa.GlobalStoreDword, p.offsets, p.vector, offset)
	b.MaskOp(isa.SMovB64, b.Exec(), p.exec.Operand())
}

// Exec returns SGPRs that hold the wave's EXEC.
func (p Payload) Exec() isa.Reg { return p.exec }

// Lanes makes each lane that is on write one VGPR or two, as its element of an array at a byte offset.
func (p Payload) Lanes(offset int, vgprs isa.Reg) {
	p.check(offset, 4*int(vgprs.Count)*p.b.set.Lanes())
	if vgprs.Count == 1 {
		p.store(isa.GlobalStoreDword, p.offsets, vgprs, slotData+offset)
		return
	}
	p.b.Op(isa.VLshlrevB32, p.vector, one, p.offsets.Operand())
	p.store(isa.GlobalStoreDwordx2, p.vector, vgprs, slotData+offset)
}
