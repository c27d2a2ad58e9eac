package rewrite

import (
	"encoding/binary"
	"errors"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// The collector is a kernel that runs after each dispatch. It moves the totals from device
// memory into a snapshot in host memory with plain loads and stores, so the GPU needs no
// PCIe atomics, and what finished outlives the program.
//
// A snapshot holds the number of collections n, then two copies of the totals. Copy n%2 is
// whole; the next collection writes the other and only then raises n.

// CollectorGroup is the number of work-items that the collector must be launched with, as one group.
const CollectorGroup = 32

const (
	snapshotHeader = 64
	collectorStep  = 8 * CollectorGroup
)

// totalsSize returns the bytes that so many totals take.
func totalsSize(slots int) int {
	return max(8*slots+collectorStep-1, collectorStep) &^ (collectorStep - 1)
}

// SnapshotSize returns the size of the snapshot for so many totals. It starts as zeros.
func SnapshotSize(slots int) int { return snapshotHeader + 2*totalsSize(slots) }

// Collections returns how many dispatches a snapshot covers.
func Collections(snapshot []byte) uint64 { return binary.LittleEndian.Uint64(snapshot) }

// AddSnapshot adds what a snapshot holds to totals, which has an element for each slot.
func AddSnapshot(totals []uint64, snapshot []byte) {
	whole := snapshot[snapshotHeader+int(Collections(snapshot)%2)*totalsSize(len(totals)):]
	for i := range totals {
		totals[i] += binary.LittleEndian.Uint64(whole[8*i:])
	}
}

// collector returns the kernel for so many totals. They lie at address in the original
// code object, or with 0 in the collector's own.
func collector(id target.ID, set *isa.Set, dialect *dialect, slots int, address uint64) (*piece, codeobj.Descriptor, error) {
	var (
		totals, snapshot          = isa.S(0, 2), isa.S(2, 2)
		whole, other, done, delta = isa.S(4, 1), isa.S(5, 1), isa.S(6, 1), isa.S(7, 1)
		lane, nought, at, place   = isa.V(0, 1), isa.V(1, 1), isa.V(2, 1), isa.V(3, 1)
		count, zeros, fresh, sum  = isa.V(4, 2), isa.V(6, 2), isa.V(8, 2), isa.V(10, 2)
		size                      = number(totalsSize(slots))
		copies                    = isa.Offset.Is(snapshotHeader)
	)
	b := &Builder{set: set, dialect: dialect, buffers: &buffers{}}
	if address != 0 {
		b.absolute(totals, originLow, int64(address))
	} else {
		b.getPC(totals)
		b.Op(isa.SMovB32, delta, hole)
		b.refer(counterOffset, 0)
		b.Op(isa.SAddU32, dword(totals, 0), dword(totals, 0).Operand(), delta.Operand())
		b.Op(isa.SAddcU32, dword(totals, 1), dword(totals, 1).Operand(), zero)
	}
	b.absolute(snapshot, snapshotLow, 0)
	b.Op(isa.VMovB32, nought, zero)
	b.global(isa.GlobalLoadDwordx2, snapshot, nought, dialect.hostLoad, isa.VDst.Is(count.Operand()))
	b.Op(isa.VLshlrevB32, lane, number(3), lane.Operand())
	b.Op(isa.VLshrrevB64, zeros, zero, zero)
	b.Op(isa.SMovB32, done, zero)
	b.waitForLoads()
	b.Op(isa.VReadfirstlaneB32, whole, dword(count, 0).Operand())
	b.Op(isa.SAndB32, whole, whole.Operand(), one)
	b.Op(isa.SMulI32, whole, whole.Operand(), size)
	b.Op(isa.SXorB32, other, whole.Operand(), size)

	// Swapping takes each count exactly once, even while another queue's waves add to the same totals.
	again := b.NewLabel()
	b.Bind(again)
	b.Op(isa.VAddU32, at, done.Operand(), lane.Operand())
	b.Op(isa.VAddU32, place, whole.Operand(), at.Operand())
	b.global(isa.GlobalAtomicSwapX2, totals, at, dialect.deviceAtomic,
		isa.VDst.Is(fresh.Operand()), isa.VData.Is(zeros.Operand()), dialect.returning)
	b.global(isa.GlobalLoadDwordx2, snapshot, place, dialect.hostLoad, isa.VDst.Is(sum.Operand()), copies)
	b.waitForLoads()
	b.add64(sum, dword(fresh, 0).Operand(), dword(fresh, 1).Operand(), b.Mask(isa.VCC))
	b.Op(isa.VAddU32, place, other.Operand(), at.Operand())
	b.global(isa.GlobalStoreDwordx2, snapshot, place, dialect.hostStore, isa.VData.Is(sum.Operand()), copies)
	b.Op(isa.SAddU32, done, done.Operand(), number(collectorStep))
	b.Op(isa.SCmpLtU32, none, done.Operand(), size)
	b.Branch(isa.SCbranchScc1, again)

	b.add64(count, one, zero, b.Mask(isa.VCC))
	b.setLanes(b.Exec(), 1, 0)
	b.releaseToHost()
	b.global(isa.GlobalStoreDwordx2, snapshot, nought, dialect.hostStore, isa.VData.Is(count.Operand()))
	b.Emit(isa.SEndpgm)
	if b.err != nil {
		return nil, codeobj.Descriptor{}, b.err
	}
	b.mendHazards(id, nil)

	descriptor := codeobj.NewDescriptor(id.Processor, set.Lanes())
	err := descriptor.SetRegisters(id.Processor, codeobj.Registers{VGPRs: 12, SGPRs: 8 + topSGPRs})
	return b.encode(nil, []symbol{{name: "wavegraft.collect"}}), descriptor, errors.Join(err, b.err)
}
