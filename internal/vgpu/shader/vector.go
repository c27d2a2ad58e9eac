package shader

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).dual, isa.VDual)
	translateAs((*translator).vectorRelative, isa.VMovrelsB32, isa.VMovreldB32, isa.VMovrelsdB32, isa.VMovrelsd2B32)
	translateAs((*translator).swap, isa.VSwapB32, isa.VSwapB16, isa.VSwaprelB32)
}

// vectorOp is an operation of package alu, bound to an instruction's operands.
// EXEC and all modifiers are applied here and in source and destination, for every operation.
type vectorOp struct {
	op     *alu.Op
	src    [3]source
	dst    destination
	output alu.Output
	imm    uint8

	maskIn           scalarSource
	maskOut, execOut scalarResult
}

func (t *translator) vectorArithmetic() step {
	name := t.name()
	if op := alu.Vector(name); op != nil {
		t.plain = t.vectorOp(op)
		t.emit = together(t.plain)
		return t.plain.step()
	}
	if base, ok := strings.CutPrefix(name, "v_pk_"); ok && alu.Vector("v_"+base) != nil {
		return t.packed(alu.Vector("v_" + base))
	}
	if base, ok := strings.CutPrefix(name, "v_s_"); ok && alu.Vector("v_"+base) != nil {
		return t.onOneLane(alu.Vector("v_" + base))
	}
	if e := t.Encoding(); e == isa.VINTRP || e == isa.VINTERP || e == isa.LDSDIR || strings.HasPrefix(name, "v_interp") {
		return t.refuseGraphics()
	}
	return t.refuse(t.Mnemonic())
}

func (t *translator) vectorOp(op *alu.Op) *vectorOp {
	v := &vectorOp{
		op: op, dst: t.destination(op.Dst), maskOut: discard, execOut: discard,
		output: alu.Output{Clamp: t.flag(isa.Clamp), Scale: uint8(t.Field(isa.OMod))},
		imm:    uint8(t.Field(isa.BitOp3) | t.Field(isa.NegLo)),
	}
	for i, typ := range op.Src {
		if typ != alu.None {
			v.src[i] = t.source(i, typ)
		}
	}
	switch {
	case op.ReadsMask && op.Src[2] == alu.None:
		v.maskIn = t.scalarSource(isa.Src2)
	case op.ReadsMask:
		v.maskIn = scalarRegister(t.laneMask(sVCC))
	}
	if op.Flag != nil {
		v.maskOut = t.scalarResult()
	}
	if strings.HasPrefix(t.name(), "v_cmpx") {
		v.execOut = resultIn(t.laneMask(sExec))
	}
	return v
}

// step returns run, or a quicker equivalent for the usual mode if the operation has a kernel and no output modifiers.
func (v *vectorOp) step() step {
	kernel := v.op.Kernel
	if kernel == nil || v.output != (alu.Output{}) || v.dst.partial || v.src[0].moves != nil || v.op.Denormals == alu.AlwaysFlushed {
		return v.run
	}
	if v.op.Flag == nil && !v.op.ReadsMask {
		return func(w *wave) {
			if w.exec() != w.all || !w.usual {
				v.run(w)
				return
			}
			kernel(w.pair(v.dst.reg), v.src[0].fetch(w), v.src[1].fetch(w), v.src[2].fetch(w), uint64(w.mode), w.lanes)
		}
	}
	return func(w *wave) {
		active := w.exec()
		if active != w.all && v.dst.dwords > 0 || !w.usual {
			v.run(w)
			return
		}
		flags := kernel(w.pair(v.dst.reg), v.src[0].fetch(w), v.src[1].fetch(w), v.src[2].fetch(w), v.maskIn.read(w), w.lanes)
		v.maskOut.write(w, flags&active)
		v.execOut.write(w, flags&active)
	}
}

func (v *vectorOp) run(w *wave) {
	if w.mode&modeIndexing != 0 {
		m0 := w.s[sM0]
		by := func(operand int) uint32 { return m0 >> (12 + operand) & 1 * (m0 & 0xff) }
		v = v.displaced(w, [3]uint32{by(0), by(1), by(2)}, by(3))
	}
	v.runAsIs(w)
}

func (v *vectorOp) runAsIs(w *wave) {
	var flags uint64
	if active := v.active(w); active != 0 {
		result := w.temp(tempResult)
		flags = v.compute(w, result, active)
		v.dst.commit(w, result, active)
	}
	v.maskOut.write(w, flags)
	v.execOut.write(w, flags)
}

// active returns the lanes that get a result.
func (v *vectorOp) active(w *wave) uint64 {
	if moves := v.src[0].moves; moves != nil {
		return moves.writes(w.exec())
	}
	return w.exec()
}

// compute leaves the active lanes' values in result, and returns their flags.
func (v *vectorOp) compute(w *wave, result *simd.Pair, active uint64) uint64 {
	work := &w.worker.work
	work.Src = [3]*simd.Pair{v.src[0].fetch(w), v.src[1].fetch(w), v.src[2].fetch(w)}
	work.Dst, work.Mask, work.Active, work.Lanes = result, v.maskIn.read(w), active, w.lanes
	work.Env, work.Output = alu.Env{Mode: w.mode, Imm: v.imm}, v.output
	return v.op.Apply(work)
}

// apply runs an operation on whole registers, as a part of another instruction.
func (w *wave) apply(op *alu.Op, result, a, b *simd.Pair) {
	work := &w.worker.work
	work.Dst, work.Src, work.Active, work.Lanes = result, [3]*simd.Pair{a, b, b}, w.all, w.lanes
	work.Env, work.Output = alu.Env{Mode: w.mode}, alu.Output{}
	op.Apply(work)
}

// displace adds an index to a VGPR's number. Hardware reads v0 in the place of one past the grant, and writes none.
func (w *wave) displace(reg, dwords int, by uint32, outside int) int {
	granted := w.worker.launch.program.VGPRs
	switch {
	case reg >= granted || by == 0: // an AGPR stays
		return reg
	case uint64(reg+dwords)+uint64(by) > uint64(granted):
		return outside
	}
	return reg + int(by)
}

// displaced returns v with indices added to its VGPRs. The copy lasts until the next call.
func (v *vectorOp) displaced(w *wave, sources [3]uint32, destination uint32) *vectorOp {
	moved := &w.worker.displaced
	*moved = *v
	for i := range moved.src {
		s := &moved.src[i]
		s.reg = w.displace(s.reg, s.top+1, sources[i], 0)
	}
	moved.dst.reg = w.displace(v.dst.reg, v.dst.dwords, destination, w.spare())
	return moved
}

func (t *translator) vectorRelative() step {
	v, displace := t.vectorOp(alu.Vector("v_mov_b32")), t.displacements()
	return func(w *wave) {
		source, destination := displace(w.s[sM0])
		v.displaced(w, [3]uint32{source}, destination).runAsIs(w)
	}
}

func (t *translator) swap() step {
	a, b, displace := t.vectorIndex(isa.Src0), t.vectorIndex(isa.VDst), t.displacements()
	mask, aShift, bShift := ^uint32(0), 16*bit(t.Operand(isa.Src0).High), 16*bit(t.Operand(isa.VDst).High)
	if t.Op() == isa.VSwapB16 {
		mask = 0xffff
	}
	relative := bit(t.Op() == isa.VSwaprelB32)
	return func(w *wave) {
		up, down := displace(w.s[sM0] * relative)
		x, y := &w.v[w.displace(a, 1, up, w.spare())], &w.v[w.displace(b, 1, down, w.spare())]
		for lane := range eachLane(w.exec()) {
			differs := (x[lane]>>aShift ^ y[lane]>>bShift) & mask
			x[lane] ^= differs << aShift
			y[lane] ^= differs << bShift
		}
	}
}

// dual translates a VOPD pair, whose halves both read before either writes.
func (t *translator) dual() step {
	x, y := t.Halves()
	first, second := *t, *t
	first.Inst, second.Inst = x, y
	runX, runY := first.vectorArithmetic(), second.vectorArithmetic()
	t.preludes, t.refused = slices.Concat(first.preludes, second.preludes), first.refused || second.refused
	t.emit = together(first.plain, second.plain)
	reads := func(reader, writer isa.Inst) bool {
		written := writer.Operand(isa.VDst).Reg
		return reader.Operand(isa.Src0).Reg.Overlaps(written) || reader.Operand(isa.Src1).Reg.Overlaps(written) || reader.Operand(isa.Src2).Reg.Overlaps(written)
	}
	if !reads(y, x) {
		return func(w *wave) { runX(w); runY(w) }
	}
	reg := first.vectorIndex(isa.VDst)
	return func(w *wave) {
		stash := w.temp(tempStash)
		stash[0] = w.v[reg]
		runX(w)
		stash[1], w.v[reg] = w.v[reg], stash[0]
		runY(w)
		w.v[reg] = stash[1]
	}
}
