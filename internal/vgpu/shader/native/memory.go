package native

import (
	"math/bits"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// Access is a load or a store of adjacent vector registers.
type Access struct {
	Store       bool
	Reg, Dwords int
	Offset      int32 // from the instruction's address
	// A load of less than a dword reads a whole one, applies Shape, and leaves the bits in Keep alone.
	Shape simd.Shape
	Keep  uint32
}

// While an access is emitted, vector register n holds the offsets of chunk n from the host address in
// hostBase. All active ones have been found to leave room for it below the size in hostSize.
const (
	hostBase = r9
	hostSize = r10
	maxChunk = simd.MaxLanes / chunkLanes
)

var window Window // for the offsets of its fields

func (b *Builder) eachChunk(emit func(l *lanes)) {
	for chunk := range b.chunks() {
		emit(&lanes{Builder: b, chunk: chunk, next: maxChunk + 1})
	}
}

// open loads a window, and exits unless it has room for so many bytes. The highest offset that leaves it is returned.
func (b *Builder) open(w operand, room int32) vec {
	highest := register(maxChunk)
	b.general(true, mov, hostBase, w.plus(int32(unsafe.Offsetof(window.Host))))
	b.general(false, mov, hostSize, w.plus(int32(unsafe.Offsetof(window.Size))))
	b.general(false, mov, rax, register(hostSize))
	b.withImmediate(false, sub, register(rax), room)
	b.jumpIf(below, b.exit())
	b.evex(vbroadcastFrom, highest.reg, 0, register(rax), 0)
	return highest
}

func (b *Builder) windowAt(index int) operand {
	b.general(true, mov, rdx, inFrame(unsafe.Offsetof(frame.Windows)))
	return at(rdx, int32(index)*int32(unsafe.Sizeof(window)))
}

// offsets is where the chunk's offsets belong.
func (l *lanes) offsets() vec { return register(l.chunk) }

// Local emits one or two accesses to LDS, at the addresses in a vector register.
func (b *Builder) Local(address int, accesses ...Access) bool {
	var room int32
	for _, a := range accesses {
		room = max(room, a.Offset+4*int32(a.Dwords))
	}
	highest := b.open(inFrame(unsafe.Offsetof(frame.LDS)), room)
	b.eachChunk(func(l *lanes) {
		l.evex(vload, l.offsets().reg, 0, vectorAt(address, l.chunk), 0)
		l.exitIf(vcmp, l.offsets(), highest, isGreater)
	})
	if !accesses[0].Store {
		b.move(accesses, 4)
		return true
	}
	for i := range accesses { // in the interpreter's order, should lanes collide
		b.move(accesses[i:i+1], 4)
	}
	return true
}

// Global emits an access at base plus each lane's address, of 32 or 64 bits, if all lie in one of the frame's windows.
// A load may read a lane's dwords at different times. Afterwards the frame's Route is route, unless that is 0.
func (b *Builder) Global(windowIndex int, base, address Operand, a Access, route uint8) bool {
	w := b.windowAt(windowIndex)
	highest := b.open(w, 4*int32(a.Dwords))
	b.general(true, mov, rax, w) // becomes the lane address of the window's start
	b.read(rcx, base)
	b.general(true, sub, rax, register(rcx))
	b.withImmediate(true, sub, register(rax), a.Offset)
	start := pair{register(vectorRegisters - 2), register(vectorRegisters - 1)}
	for _, half := range start {
		b.evex(vbroadcastFrom, half.reg, 0, register(rax), 0)
		b.general(true, shiftImmediate, shr, register(rax), 32)
	}
	b.eachChunk(func(l *lanes) {
		p := l.source(address)
		low := l.loaded(p[0])
		l.evex(vsub, l.offsets().reg, low.reg, start[0], 0)
		high := l.plusOne(l.op(vsub, p[1], start[1]), l.compare(k5, vcmp, low, start[0], isLess), vsub)
		l.vex(kortestw, int(l.compare(k5, vtest, high, high)), register(l.compare(k6, vcmp, l.offsets(), highest, isGreater)))
		l.jumpIf(notEqual, l.exit())
		if a.Store && a.Dwords%2 == 0 { // it may be an atomic store, which must not go a dword at a time
			idle := new(label)
			l.vex(kortestw, int(l.exec()), register(l.exec()))
			l.jumpIf(equal, idle)
			l.requireRecords(a.Dwords, l.exit())
			l.bind(idle)
		}
	})
	a.Offset = 0
	if b.move([]Access{a}, 4); route != 0 {
		b.general(false, moveByte, 0, inFrame(unsafe.Offsetof(frame.Route)), route)
	}
	return true
}

// Private emits an access to scratch, if it lies in the wave's slot in whole dwords. base is the flat scratch
// register, or else a buffer descriptor; swizzled is added to each lane's offset, and plain to the address.
func (b *Builder) Private(base int, isDescriptor bool, plain, swizzled, offsets Operand, a Access) bool {
	const offsetBits = 0xffffc // few enough that none is lost in swizzling
	row, slot := 4*int32(b.lanes), inFrame(unsafe.Offsetof(frame.Scratch))
	highest := b.open(slot, int32(a.Dwords-1)*row+4)
	b.general(true, mov, rax, scalarAt(base))
	if isDescriptor {
		b.requireScratchFormat(base)
	}
	b.read(rcx, plain)
	b.general(true, add, rax, register(rcx))
	b.general(true, sub, rax, slot)
	b.general(true, cmp, rax, register(hostSize))
	b.jumpIf(notBelow, b.exit())
	start := register(vectorRegisters - 1)
	b.evex(vbroadcastFrom, start.reg, 0, register(rax), 0)
	b.eachChunk(func(l *lanes) {
		at := l.op(vadd, l.op(vadd, l.dword(offsets, 0), l.dword(swizzled, 0)), l.pool(uint32(a.Offset)))
		l.exitIf(vtest, at, l.pool(^uint32(offsetBits)))
		inRow := l.table(func(lane uint32) uint32 { return 4*lane + chunkSize*uint32(l.chunk) })
		l.evex(vadd, l.offsets().reg, l.op(vadd, l.shift(vshl, at, uint32(bits.TrailingZeros(uint(b.lanes)))), inRow).reg, start, 0)
		l.exitIf(vcmp, l.offsets(), highest, isGreater)
	})
	a.Offset = 0
	b.move([]Access{a}, row)
	return true
}

// requireScratchFormat exits unless a descriptor is like the queue's, and cuts rax, its first dwords, to the address.
func (b *Builder) requireScratchFormat(descriptor int) {
	format := inFrame(unsafe.Offsetof(frame.ScratchFormat))
	b.general(true, mov, rcx, register(rax))
	b.general(true, shiftImmediate, shr, register(rcx), 48)
	b.general(false, cmp, rcx, format)
	b.jumpIf(notEqual, b.exit())
	b.general(false, mov, rcx, scalarAt(descriptor+3))
	b.general(false, cmp, rcx, format.plus(4))
	b.jumpIf(notEqual, b.exit())
	b.general(true, shiftImmediate, shl, register(rax), 16)
	b.general(true, shiftImmediate, shr, register(rax), 16)
}

// ScalarLoad emits a load of scalar registers from base plus two offsets, if it lies in one of the frame's windows.
func (b *Builder) ScalarLoad(windowIndex int, base, offset Operand, constant int32, to Result) bool {
	w := b.windowAt(windowIndex)
	b.open(w, 4*int32(to.Dwords))
	b.read(rbx, base)
	b.read(rcx, offset)
	b.general(true, add, rbx, register(rcx))
	b.withImmediate(true, add, register(rbx), constant)
	b.withImmediate(true, and, register(rbx), -4)
	b.general(true, sub, rbx, w)
	b.general(true, cmp, rbx, register(rax))
	b.jumpIf(above, b.exit())
	for i := 0; i < to.Dwords; i += 2 {
		dwords := min(to.Dwords-i, 2)
		b.general(dwords == 2, mov, rax, at(hostBase, 4*int32(i)).by(int(rbx)))
		b.write(Result{to.Index + i, dwords}, rax)
	}
	return true
}
