package shader

import (
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).scalarRelative, isa.SMovrelsB32, isa.SMovrelsB64, isa.SMovreldB32, isa.SMovreldB64, isa.SMovrelsd2B32)
}

// plainForms names the operation behind those with a 16-bit constant, and those that involve EXEC.
var plainForms = strings.NewReplacer("movk_i32", "mov_b32", "cmpk", "cmp", "addk", "add", "mulk", "mul", "_saveexec", "", "_wrexec", "")

// vectorForms names the vector operation that a scalar one on floats shares.
var vectorForms = strings.NewReplacer("s_cvt_hi_", "v_cvt_", "s_cvt_pk_rtz", "v_cvt_pkrtz", "s_", "v_")

func (t *translator) scalarArithmetic() step {
	name := t.name()
	f := alu.Scalar(plainForms.Replace(name))
	if f == nil {
		if op := alu.Vector(vectorForms.Replace(name)); op != nil && op.HasFloats() {
			return t.onOneLane(op)
		}
		return t.refuse(t.Mnemonic())
	}
	a, b, dst := t.scalarSource(isa.Src0), t.scalarSource(isa.Src1), t.scalarResult()
	old := t.scalarSource(isa.SDst)
	if t.Encoding() == isa.SOPK {
		if b = (scalarSource{constant: uint64(uint32(t.Field(isa.Simm16)))}); strings.Contains(name, "movk") {
			a = b
		}
	}
	t.emit = func(code *native.Builder) bool {
		return code.Scalar(plainForms.Replace(name), a.native(), b.native(), dst.native(), native.Result{})
	}
	switch saves := strings.Contains(name, "_saveexec"); {
	case saves || strings.Contains(name, "_wrexec"):
		exec := isa.S(sExec, 1+int(bit(strings.HasSuffix(name, "64"))))
		t.emit = func(code *native.Builder) bool {
			return saves && code.Scalar(plainForms.Replace(name), a.native(), new(scalarRegister(exec)).native(), resultIn(exec).native(), dst.native())
		}
		return onExec(f, a, dst, exec, saves)
	case t.Op() == isa.SMovB32 || t.Op() == isa.SMovB64 || t.Op() == isa.SMovkI32:
		return func(w *wave) { dst.write(w, a.read(w)) }
	}
	return func(w *wave) {
		d, scc := f(a.read(w), b.read(w), old.read(w), w.s[sSCC] != 0)
		dst.write(w, d)
		w.s[sSCC] = bit(scc)
	}
}

// onExec combines a source with EXEC. The destination gets the old EXEC if it saves, else the new.
func onExec(f alu.ScalarFunc, a scalarSource, dst scalarResult, exec isa.Reg, saves bool) step {
	from, to := scalarRegister(exec), resultIn(exec)
	return func(w *wave) {
		kept := from.read(w)
		d, scc := f(a.read(w), kept, 0, false)
		if !saves {
			kept = d
		}
		dst.write(w, kept)
		to.write(w, d)
		w.s[sSCC] = bit(scc)
	}
}

// onOneLane translates an instruction that applies a vector operation to scalars, whatever EXEC is.
func (t *translator) onOneLane(op *alu.Op) step {
	v, dst := t.vectorOp(op), t.scalarResult()
	if t.Op() == isa.SCvtHiF32F16 {
		v.src[0].reshape(halfOf(true))
	}
	if op.Dst == alu.None {
		return func(w *wave) { w.s[sSCC] = uint32(v.compute(w, w.temp(tempResult), 1)) }
	}
	return func(w *wave) {
		result := w.temp(tempResult)
		v.compute(w, result, 1)
		dst.write(w, uint64(result[0][0])&(1<<op.Dst.Bits()-1))
	}
}

// displacements returns what M0 adds to the source's and the destination's number in a movrel instruction.
func (t *translator) displacements() func(m0 uint32) (source, destination uint32) {
	switch name := t.name(); {
	case strings.Contains(name, "relsd_2"), strings.Contains(name, "swaprel"):
		return func(m0 uint32) (uint32, uint32) { return m0 & 0x3ff, m0 >> 16 & 0x3ff }
	case strings.Contains(name, "relsd"):
		return func(m0 uint32) (uint32, uint32) { return m0, m0 }
	case strings.Contains(name, "rels"):
		return func(m0 uint32) (uint32, uint32) { return m0, 0 }
	}
	return func(m0 uint32) (uint32, uint32) { return 0, m0 }
}

// scalarRelative follows hardware out of range: it reads s0 there, and writes nothing.
func (t *translator) scalarRelative() step {
	source, dst, displace := t.scalarSource(isa.Src0), t.Operand(isa.SDst).Reg, t.displacements()
	limit := uint64(min(t.SGPRs, sVCC))
	return func(w *wave) {
		from, to := source, dst
		up, down := displace(w.s[sM0])
		if from.index += uint8(up); up != 0 && uint64(source.index)+uint64(up) >= limit {
			from.index = 0
		}
		if to.Index += uint16(down); down == 0 || uint64(dst.Index+dst.Count)+uint64(down) <= limit {
			resultIn(to).write(w, from.read(w))
		}
	}
}
