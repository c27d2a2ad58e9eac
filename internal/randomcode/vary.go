package randomcode

import "github.com/wavegraft/wavegraft/isa"

// vary gives an instruction random operands and fields, as far as they can be encoded.
func (g *Generator) vary(inst isa.Inst) isa.Inst {
	try := func(args ...isa.Arg) bool {
		changed, err := inst.With(args...)
		ok := err == nil && judgeReads(changed)
		if ok {
			inst = changed
		}
		return ok
	}
	if inst.Op() == isa.VDual {
		return g.varyPair(inst)
	}
	if g.ID.Processor.HasAGPRs && inst.Is(isa.Matrix|isa.VectorMemory) && g.rand.IntN(3) == 0 {
		var args []isa.Arg
		for _, role := range [...]isa.Role{isa.VDst, isa.Src2, isa.VData} {
			if reg := inst.Operand(role).Reg; reg.File == isa.Vector {
				args = append(args, role.Is(isa.A(int(reg.Index), int(reg.Count)).Operand()))
			}
		}
		try(args...)
	}
	for role := isa.VDst; role <= isa.Data1; role++ {
		for range 4 {
			if old := inst.Operand(role); old.Kind == isa.None || try(role.Is(g.operand(inst, role, old))) {
				break
			}
		}
	}
	for _, field := range [...]isa.Field{isa.DstSel, isa.DstUnused, isa.OpSel, isa.OpSelHi, isa.BoundCtrl, isa.Offset, isa.CBSZ, isa.BLGP} {
		if inst.HasField(field) && g.rand.IntN(2) == 0 {
			try(field.Is(pick(g, fieldValues[field])))
		}
	}
	if values, ok := simm16Values[inst.Op()]; ok {
		try(isa.Simm16.Is(pick(g, values)))
	} else if _, waits := inst.Waits(); waits {
		w := isa.NoWaits
		*pick(g, []*int{&w.Load, &w.Load, &w.LDS, &w.Scalar, &w.Store}) = g.rand.IntN(3)
		inst = g.Set.Wait(w)[0]
	}
	return inst
}

func (g *Generator) varyPair(inst isa.Inst) isa.Inst {
	for range 20 {
		x, y := inst.Halves()
		if pair, err := g.Set.Pair(g.vary(x), g.vary(y)); err == nil {
			return pair
		}
	}
	nop, _ := g.Set.Build(isa.VNop) // all generations have it
	return nop
}

var fieldValues = map[isa.Field][]int64{
	isa.DstSel: {0, 5, 6}, isa.DstUnused: {0, 2}, isa.OpSel: {0, 1, 4, 8}, isa.OpSelHi: {0, 1, 7},
	isa.BoundCtrl: {0, 1}, isa.Offset: {0, 4}, isa.CBSZ: {0, 2}, isa.BLGP: {0, 4},
}

var hardwareRegisters = []int64{0xf801, 0xf803}

var simm16Values = map[isa.Op][]int64{
	isa.SNop:           {0, 0, 1, 2, 4, 7},
	isa.SWaitcntDepctr: {0xfffe, 0xfffd, 0xf1ff, 0x0fff, 0xffe3, 0xf1fe},
	isa.SGetregB32:     hardwareRegisters, isa.SSetregB32: hardwareRegisters, isa.SSetregImm32B32: hardwareRegisters,
	isa.SSendmsg: {1},
}

func (g *Generator) operand(inst isa.Inst, role isa.Role, old isa.Operand) isa.Operand {
	count, file := max(1, int(old.Reg.Count)), old.Reg.File
	if inst.Is(isa.VALU) && !inst.Is(isa.Matrix) && role >= isa.Src0 && role <= isa.Src2 && file != isa.Accumulator {
		file = pick(g, []isa.File{isa.Vector, isa.Vector, isa.Scalar})
	}
	switch {
	case file == isa.Vector || file == isa.Accumulator:
		o := isa.Reg{File: file, Index: uint16(g.rand.IntN(6) / min(count, 2) * min(count, 2)), Count: uint16(count)}.Operand()
		o.High = (old.Type == isa.B16 || old.Type == isa.F16) && g.rand.IntN(3) == 0
		return o
	case file == 0 && g.rand.IntN(2) == 0:
		return old
	case count == 1 && g.rand.IntN(3) == 0:
		return pick(g, []isa.Reg{isa.VCCLo, isa.VCCHi, isa.M0, isa.ExecLo, isa.TTMP(9, 1)}).Operand()
	case count == 2 && g.rand.IntN(3) == 0:
		return pick(g, []isa.Reg{isa.VCC, isa.Exec}).Operand()
	}
	align := min(count, 4)
	return isa.S(g.rand.IntN(6)/align*align, count).Operand()
}
