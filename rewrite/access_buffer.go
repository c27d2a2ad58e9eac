package rewrite

import "github.com/wavegraft/wavegraft/isa"

// descriptorField is where a field lies in the four words of a buffer descriptor.
type descriptorField struct{ word, first, width int }

var (
	bufferBaseHigh    = descriptorField{1, 0, 16}
	bufferLayout      = descriptorField{1, 16, 16} // stride and swizzle, both 0 for plain bytes
	bufferStride      = descriptorField{1, 16, 14}
	bufferIndexStride = descriptorField{3, 21, 2}
	bufferAddsLane    = descriptorField{3, 23, 1}
	bufferBounds      = descriptorField{3, 28, 2} // OOB_SELECT
)

// bufferRecords is the word that holds the buffer's length.
const bufferRecords = 2

// The values of OOB_SELECT.
const (
	boundsOfRecord = iota // the index, and the offset against the stride
	boundsOfIndex
	boundsIfEmpty
	boundsOfOffset // or of the record, in a swizzled buffer with a stride
)

// bufferRules is what differs between generations' descriptors.
type bufferRules struct {
	swizzle       descriptorField // 0 for none, or the logarithm of an element's bytes, less one
	selectsBounds bool
}

// field reads a field of a descriptor, and sets SCC if it is not 0.
func (b *Builder) field(to, descriptor isa.Reg, f descriptorField) {
	b.Op(isa.SBfeU32, to, dword(descriptor, f.word).Operand(), number(f.width<<16|f.first))
}

func (b *Builder) bufferBase(pair, descriptor isa.Reg, plus isa.Operand) {
	b.Op(isa.SMovB32, dword(pair, 0), dword(descriptor, 0).Operand())
	b.field(dword(pair, 1), descriptor, bufferBaseHigh)
	b.addScalar(pair, plus, zero)
}

// bufferWalk emits the code that reads a descriptor as the hardware does, since only the running wave knows it.
type bufferWalk struct {
	*Builder
	bufferRules
	access           Access
	descriptor, into isa.Reg

	index, offset, low, high isa.Reg // VGPRs
	mask                     isa.Reg
	scalar                   isa.Reg
	indexShift, elementShift isa.Reg
}

func (b *Builder) bufferAddress(a Access, into isa.Reg) {
	b.Borrow(Need{SGPRs: 3, Pairs: 1, VGPRs: 4, SCC: true}, func(t Temps) {
		w := bufferWalk{
			Builder: b, bufferRules: b.dialect.buffers, access: a, descriptor: a.operand(isa.SRsrc).Reg, into: into,
			index: dword(t.VGPRs, 0), offset: dword(t.VGPRs, 1), low: dword(t.VGPRs, 2), high: dword(t.VGPRs, 3),
			mask: b.Mask(t.Pairs[0]), scalar: t.SGPRs[0], indexShift: t.SGPRs[1], elementShift: t.SGPRs[2],
		}
		b.bufferBase(t.Pairs[0], w.descriptor, a.operand(isa.SOffset))
		b.copyPair(into, t.Pairs[0])
		w.readOperands()
		w.field(w.scalar, w.descriptor, bufferLayout)
		w.choose(w.addRecordAndElement, func() { b.add64(into, w.offset.Operand(), zero, w.mask) })
		if w.selectsBounds {
			w.checkAsSelected()
		} else {
			w.checkByUse()
		}
	})
}

// choose emits one body for a set SCC and another for a clear one. Either may be nil.
func (w *bufferWalk) choose(ifSet, ifClear func()) {
	other, done := w.NewLabel(), w.NewLabel()
	if ifSet == nil {
		w.Branch(isa.SCbranchScc1, done)
	} else {
		w.Branch(isa.SCbranchScc0, other)
		if ifSet(); ifClear != nil {
			w.Branch(isa.SBranch, done)
		}
	}
	if w.Bind(other); ifClear != nil {
		ifClear()
	}
	w.Bind(done)
}

func (w *bufferWalk) indexed() bool { return w.access.inst.Field(isa.IdxEn) != 0 }

func (w *bufferWalk) readOperands() {
	var index, offset isa.Operand
	operands := w.access.operand(isa.VAddr).Reg
	if w.indexed() {
		index = dword(operands, 0).Operand()
	}
	if w.access.inst.Field(isa.OffEn) != 0 {
		offset = dword(operands, count(w.indexed())).Operand()
	}
	w.sum(w.index, index)
	w.sum(w.offset, offset, isa.Const(w.access.offset))
	w.field(w.scalar, w.descriptor, bufferAddsLane)
	w.choose(func() { w.addLane(w.index, w.index.Operand()) }, nil)
}

// addRecordAndElement interleaves records by elements. With no swizzle both shifts are 0, which leaves index*stride + offset.
func (w *bufferWalk) addRecordAndElement() {
	indexShift, elementShift := w.indexShift.Operand(), w.elementShift.Operand()
	w.Op(isa.SMovB32, w.indexShift, zero)
	w.field(w.elementShift, w.descriptor, w.swizzle)
	w.choose(func() {
		w.Op(isa.SAddU32, w.elementShift, elementShift, one)
		w.field(w.indexShift, w.descriptor, bufferIndexStride)
		w.Op(isa.SAddU32, w.indexShift, indexShift, number(3))
	}, nil)

	w.field(w.scalar, w.descriptor, bufferStride)
	w.addProduct(w.index, indexShift)
	w.Op(isa.SLshlB32, w.scalar, one, elementShift)
	w.addProduct(w.offset, elementShift)

	w.Op(isa.VBfeU32, w.low, w.index.Operand(), zero, indexShift)
	w.Op(isa.VBfeU32, w.high, w.offset.Operand(), zero, elementShift)
	w.Op(isa.VLshlAddU32, w.low, w.low.Operand(), elementShift, w.high.Operand())
	w.add64(w.into, w.low.Operand(), zero, w.mask)
}

// addProduct adds (value >> shift) * (w.scalar << w.indexShift) to the address.
func (w *bufferWalk) addProduct(value isa.Reg, shift isa.Operand) {
	w.Op(isa.SLshlB32, w.scalar, w.scalar.Operand(), w.indexShift.Operand())
	w.Op(isa.VLshrrevB32, w.high, shift, value.Operand())
	w.Op(isa.VMulLoU32, w.low, w.scalar.Operand(), w.high.Operand())
	w.Op(isa.VMulHiU32, w.high, w.scalar.Operand(), w.high.Operand())
	w.add64(w.into, w.low.Operand(), w.high.Operand(), w.mask)
}

func (w *bufferWalk) checkByUse() {
	if w.indexed() {
		w.field(w.scalar, w.descriptor, bufferStride)
		w.choose(w.checkIndex, w.checkOffset)
	} else {
		w.field(w.scalar, w.descriptor, bufferAddsLane)
		w.choose(nil, w.checkOffset)
	}
}

func (w *bufferWalk) checkAsSelected() {
	bounds, swizzle := w.indexShift, w.elementShift
	is := func(value int) { w.Op(isa.SCmpEqU32, none, bounds.Operand(), number(value)) }
	w.field(bounds, w.descriptor, bufferBounds)
	is(boundsOfOffset)
	w.choose(func() {
		w.field(swizzle, w.descriptor, w.swizzle)
		w.field(w.scalar, w.descriptor, bufferStride)
		w.Op(isa.SCselectB32, swizzle, swizzle.Operand(), zero)
		w.Op(isa.SCmpLgU32, none, swizzle.Operand(), zero)
		w.Op(isa.SCselectB32, bounds, number(boundsOfRecord), bounds.Operand())
	}, nil)
	is(boundsOfOffset)
	w.choose(w.checkOffset, func() {
		is(boundsIfEmpty)
		w.choose(func() { w.Op(isa.VMovB32, w.index, zero) }, nil)
		w.checkIndex()
		is(boundsOfRecord)
		w.choose(func() {
			w.field(w.scalar, w.descriptor, bufferStride)
			w.checkEnd(w.scalar)
		}, nil)
	})
}

func (w *bufferWalk) checkIndex() {
	w.Op(isa.SMovB32, w.scalar, dword(w.descriptor, bufferRecords).Operand())
	w.keepBelow(w.index)
}

func (w *bufferWalk) checkOffset() { w.checkEnd(dword(w.descriptor, bufferRecords)) }

// checkEnd keeps the lanes whose first dword ends within a limit. An atomic is checked as a whole.
func (w *bufferWalk) checkEnd(limit isa.Reg) {
	size := w.access.Bytes
	if w.access.Kind != Atomic {
		size = min(size, 4)
	}
	w.Op(isa.SSubU32, w.scalar, limit.Operand(), number(size-1))
	w.Op(isa.SCselectB32, w.scalar, zero, w.scalar.Operand())
	w.keepBelow(w.offset)
}

func (w *bufferWalk) keepBelow(value isa.Reg) {
	w.Op(isa.VCmpGtU32, w.mask, w.scalar.Operand(), value.Operand())
	w.zeroOutside(w.into, w.mask)
}
