package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func flushed(x vec) vec {
	return without(x, right(equal(and(x, table(0x7f800000)), table(0)), 1))
}

func helpers() {
	function("fillAVX2", "func(d *Lanes, x uint32, n int)")
	d, x := param64("d"), broadcast(param32("x"))
	eachChunk(func(at func(reg.Register) Mem) { VMOVDQU(x, at(d)) })
	finish()

	function("mergeAVX2", "func(d, s *Lanes, active uint64, keep uint32, n int)")
	d, s, active, keep := param64("d"), param64("s"), param64("active"), broadcast(param32("keep"))
	eachChunk(func(at func(reg.Register) Mem) {
		old := inRegister(at(d))
		VMOVDQU(choose(nextBits(active), or(and(old, keep), without(at(s), keep)), old), at(d))
	})
	finish()

	function("reshapeAVX2", "func(d, s *Lanes, shape *Shape, n int)")
	d, s, shape := param64("d"), param64("s"), param64("shape")
	var f [5]vec
	for i := range f {
		f[i] = op(VPBROADCASTD, Mem{Base: shape, Disp: 4 * i})
	}
	eachChunk(func(at func(reg.Register) Mem) {
		VMOVDQU(xor(and(op(VPSRAVD, op(VPSRLVD, op(VPSLLVD, at(s), f[0]), f[1]), f[2]), f[3]), f[4]), at(d))
	})
	finish()

	function("flushAVX2", "func(d, s *Lanes, n int)")
	d, s = param64("d"), param64("s")
	eachChunk(func(at func(reg.Register) Mem) { VMOVDQU(flushed(inRegister(at(s))), at(d)) })
	finish()

	span()
}

func span() {
	function("spanAVX2", "func(s *Lanes, active uint64, n int) (least, greatest uint32)")
	s, active := param64("s"), param64("active")
	least, greatest := inRegister(table(0xffffffff)), inRegister(table(0))
	CMPQ(active, I8(-1))
	JNE(LabelRef("masked"))
	for i := 0; i < 8; i += 2 { // by pairs, which halves the chain of dependent results
		x, y := inRegister(Mem{Base: s, Disp: 32 * i}), inRegister(Mem{Base: s, Disp: 32*i + 32})
		VPMINUD(inRegister(op(VPMINUD, x, y)), least, least)
		VPMAXUD(inRegister(op(VPMAXUD, x, y)), greatest, greatest)
	}
	JMP(LabelRef("reduce"))
	Label("masked")
	eachChunk(func(at func(reg.Register) Mem) {
		on := rightSign(nextBits(active), 31)
		VPMINUD(or(not(on), at(s)), least, least)
		VPMAXUD(and(on, at(s)), greatest, greatest)
	})
	Label("reduce")
	for i, fold := range []func(...Op){VPMINUD, VPMAXUD} {
		v := vec([]reg.VecVirtual{least, greatest}[i])
		v = op(fold, v, op(VPERMQ, v, U8(0x4e)))
		v = op(fold, v, op(VPSHUFD, v, U8(0x4e)))
		v = op(fold, v, op(VPSHUFD, v, U8(0xb1)))
		result := GP32()
		VMOVD(inRegister(v).AsX(), result)
		Store(result, ReturnIndex(i))
	}
	finish()
}

// move is what a mover's body sees of eight lanes.
type move struct {
	registers, offsets Mem
	memory             reg.Register
}

func (m move) register(i int) Mem { return m.registers.Offset(i * registerSize) }

func (m move) lane(i int) Mem {
	offset := GP64()
	MOVL(m.offsets.Offset(4*i), offset.As32())
	return Mem{Base: m.memory, Index: offset, Scale: 1}
}

// when emits a short cut for a chunk whose offsets grow by stride from lane to lane.
func (m move) when(stride uint32, shortCut func(first Mem)) {
	want := op(VPBROADCASTD, m.offsets)
	if stride != 0 {
		want = add(want, table(0, stride, 2*stride, 3*stride, 4*stride, 5*stride, 6*stride, 7*stride))
	}
	otherwise, differs := fmt.Sprintf("not_stride_%d", stride), xor(want, m.offsets)
	VPTEST(differs, differs)
	JNZ(LabelRef(otherwise))
	shortCut(m.lane(0))
	JMP(LabelRef("next"))
	Label(otherwise)
}

func mover(name string, dwords int, body func(m move)) {
	function(fmt.Sprintf("%s%dAVX2", name, dwords), "func(registers *Lanes, memory *byte, offsets *Lanes, bias uint32, n int)")
	registers, memory, offsets := param64("registers"), param64("memory"), param64("offsets")
	SUBQ(param32("bias").As64(), memory)
	eachChunk(func(at func(reg.Register) Mem) {
		body(move{at(registers), at(offsets), memory})
		Label("next")
	})
	finish()
}

// transposed swaps rows and columns in each half of four vectors.
func transposed(v [4]vec) [4]vec {
	a, b := op(VPUNPCKLDQ, v[0], v[1]), op(VPUNPCKLDQ, v[2], v[3])
	c, d := op(VPUNPCKHDQ, v[0], v[1]), op(VPUNPCKHDQ, v[2], v[3])
	return [4]vec{op(VPUNPCKLQDQ, a, b), op(VPUNPCKHQDQ, a, b), op(VPUNPCKLQDQ, c, d), op(VPUNPCKHQDQ, c, d)}
}

// blended loads each of the lanes into its own part of one vector. The gather instruction is slower on most hosts.
func (m move) blended(load func(...Op), lanes ...int) vec {
	v, width := op(load, m.lane(lanes[0])), 8/len(lanes)
	for i, lane := range lanes[1:] {
		v = op(VPBLENDD, v, op(load, m.lane(lane)), U8((1<<width-1)<<(width*(i+1))))
	}
	return v
}

func gather(dwords int, scattered func(m move) []vec) {
	mover("gather", dwords, func(m move) {
		m.when(0, func(first Mem) {
			record := op(map[int]func(...Op){1: VPBROADCASTD, 2: VPBROADCASTQ, 4: func(o ...Op) { VBROADCASTI128(o[0], o[1]) }}[dwords], first)
			for i := range dwords {
				VMOVDQU(op(VPSHUFD, record, U8(0x55*i)), m.register(i))
			}
		})
		if dwords == 1 {
			m.when(4, func(first Mem) { VMOVDQU(inRegister(first), m.registers) })
		}
		for i, v := range scattered(m) {
			VMOVDQU(v, m.register(i))
		}
	})
}

func movers() {
	gather(1, func(m move) []vec { return []vec{m.blended(VPBROADCASTD, 0, 1, 2, 3, 4, 5, 6, 7)} })
	gather(2, func(m move) []vec {
		lo, hi := split(wide{m.blended(VPBROADCASTQ, 0, 1, 4, 5), m.blended(VPBROADCASTQ, 2, 3, 6, 7)})
		return []vec{lo, hi}
	})
	gather(4, func(m move) []vec {
		var rows [4]vec
		for i := range rows {
			rows[i] = op(VPBLENDD, op(VBROADCASTI128, m.lane(i)), op(VBROADCASTI128, m.lane(i+4)), U8(0xf0))
		}
		columns := transposed(rows)
		return columns[:]
	})
	mover("scatter", 1, func(m move) {
		m.when(4, func(first Mem) { VMOVDQU(inRegister(m.registers), first) })
		for i := range 8 {
			x := GP32()
			MOVL(m.registers.Offset(4*i), x)
			MOVL(x, m.lane(i))
		}
	})
	mover("scatter", 2, func(m move) {
		for i := range 8 {
			x := XMM()
			VMOVD(m.register(0).Offset(4*i), x)
			VPINSRD(U8(1), m.register(1).Offset(4*i), x, x)
			VMOVQ(x, m.lane(i))
		}
	})
	mover("scatter", 4, func(m move) {
		rows := transposed([4]vec{m.register(0), m.register(1), m.register(2), m.register(3)})
		for i := range 8 {
			VEXTRACTI128(U8(i/4), rows[i%4], m.lane(i))
		}
	})
}
