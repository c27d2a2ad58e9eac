package memtrace

import (
	"encoding/binary"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/rewrite"
)

// The offsets in a record. Its tag is the index of its site.
const (
	timeAt      = 0
	activeAt    = 8
	idAt        = 16
	dieAt       = 20
	aperturesAt = 24 // for flat accesses only
	addressesAt = 32 // 8 bytes for each lane, or 4 in shared and scratch space
)

const messageRealTime = 131

var zero = isa.Const(0)

func half(pair isa.Reg, i int) isa.Reg { return isa.S(int(pair.Index)+i, 1) }

// probe sends one access.
type probe struct {
	rewrite.Access
	*hardware
	context rewrite.Context
	tag     uint32
}

func (p probe) emit(b *rewrite.Builder) {
	b.Keep(p.Operands()...)
	b.IfObserved(func() {
		if p.Scalar {
			p.sendScalar(b)
		} else {
			p.sendLanes(b)
		}
	})
}

func (p probe) sendLanes(b *rewrite.Builder) {
	dwords, done := 2, b.NewLabel()
	if p.Space == rewrite.Shared || p.Space == rewrite.Scratch {
		dwords = 1
	}
	b.Branch(isa.SCbranchExecz, done)
	b.Borrow(rewrite.Need{VGPRs: dwords}, func(t rewrite.Temps) {
		addresses := t.VGPRs
		b.Address(p.Access, addresses)
		b.Send(p.context, rewrite.Record{Tag: p.tag, Size: addressesAt + 4*dwords*b.Set().Lanes()}, func(payload rewrite.Payload) {
			payload.Lanes(addressesAt, addresses)
			if !p.Drops {
				p.describe(b, payload, payload.Exec())
				return
			}
			b.Borrow(rewrite.Need{Pairs: 1}, func(t rewrite.Temps) {
				b.Op(isa.VCmpNeU64, b.Mask(t.Pairs[0]), zero, addresses.Operand())
				p.describe(b, payload, b.Mask(t.Pairs[0]))
			})
		})
	})
	b.Bind(done)
}

// sendScalar sends a load only if the dispatch's first parameter says so: a file that was instrumented
// ahead of time serves runs with and without them.
func (p probe) sendScalar(b *rewrite.Builder) {
	b.Borrow(rewrite.Need{Pairs: 1, SGPRs: 1, SCC: true}, func(t rewrite.Temps) {
		address, active, done := t.Pairs[0], t.SGPRs[0], b.NewLabel()
		if p.Space == rewrite.Constant {
			b.Parameters(p.context, active, 0)
			b.Op(isa.SCmpEqU32, isa.Reg{}, active.Operand(), zero)
			b.Branch(isa.SCbranchScc1, done)
		}
		b.ScalarAddress(p.Access, address)
		b.Op(isa.SMovB32, active, isa.Const(1))
		if p.Drops {
			b.Op(isa.SCmpEqU64, isa.Reg{}, address.Operand(), zero)
			b.Branch(isa.SCbranchScc1, done)
		}
		b.Send(p.context, rewrite.Record{Tag: p.tag, Size: addressesAt + 8}, func(payload rewrite.Payload) {
			payload.Scalars(addressesAt, half(address, 0).Operand(), half(address, 1).Operand())
			p.describe(b, payload, active)
		})
		b.Bind(done)
	})
}

// describe writes all of a record but the addresses.
func (p probe) describe(b *rewrite.Builder, payload rewrite.Payload, active isa.Reg) {
	b.Borrow(rewrite.Need{Pairs: 2}, func(t rewrite.Temps) {
		first, second := t.Pairs[0], t.Pairs[1]
		header := []isa.Operand{half(first, 0).Operand(), half(first, 1).Operand(), half(active, 0).Operand(), zero, half(second, 0).Operand()}
		if active.Count == 2 {
			header[3] = half(active, 1).Operand()
		}
		readClock(b, first)
		readRegister(b, half(second, 0), p.idRegister)
		if p.dieRegister != 0 {
			readRegister(b, half(second, 1), p.dieRegister)
			header = append(header, half(second, 1).Operand())
		}
		wait := isa.NoWaits
		wait.Scalar = 0
		b.Wait(wait)
		payload.Scalars(timeAt, header...)
		if p.Space == rewrite.Flat {
			b.Op(isa.SMovB64, first, isa.Reg{File: isa.Special, Index: isa.SharedBase.Index, Count: 2}.Operand())
			b.Op(isa.SMovB64, second, isa.Reg{File: isa.Special, Index: isa.PrivateBase.Index, Count: 2}.Operand())
			payload.Scalars(aperturesAt, half(first, 1).Operand(), half(second, 1).Operand())
		}
	})
}

// readClock reads the constant clock, which unlike the shader's is the same for all waves.
func readClock(b *rewrite.Builder, pair isa.Reg) {
	if b.Set().Has(isa.SMemrealtime) {
		b.Op(isa.SMemrealtime, pair)
	} else {
		b.Emit(isa.SSendmsgRtnB64, isa.SDst.Is(pair.Operand()), isa.Simm16.Is(messageRealTime))
	}
}

func readRegister(b *rewrite.Builder, to isa.Reg, number int) {
	const allBits = 31 << 11
	b.Emit(isa.SGetregB32, isa.SDst.Is(to.Operand()), isa.Simm16.Is(int64(allBits|number)))
}

var le = binary.LittleEndian

// readRecord fills in a row that has its location and room for its addresses. It reports false if the record is too short.
func (h *hardware) readRecord(r *trace.Row, data []byte) bool {
	if len(data) < addressesAt {
		return false
	}
	r.Time, r.Active, r.Place = le.Uint64(data[timeAt:]), le.Uint64(data[activeAt:]), h.place(le.Uint32(data[idAt:]))
	if h.dieRegister != 0 {
		r.Place.Die = field(le.Uint32(data[dieAt:]), 0, 4)
	}
	addresses, size := data[addressesAt:], 8
	if space := r.Location.Space; space == shared || space == scratch {
		size = 4
	}
	if r.Active>>min(len(r.Addresses), len(addresses)/size) != 0 {
		return false
	}
	clear(r.Addresses)
	for lane := range r.Lanes() {
		if size == 4 {
			r.Addresses[lane] = uint64(le.Uint32(addresses[4*lane:]))
		} else {
			r.Addresses[lane] = le.Uint64(addresses[8*lane:])
		}
	}
	return true
}

func aperturesOf(data []byte) trace.Apertures {
	return trace.Apertures{Shared: le.Uint32(data[aperturesAt:]), Scratch: le.Uint32(data[aperturesAt+4:])}
}
