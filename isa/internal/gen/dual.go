package main

import (
	"encoding/binary"
	"strings"
)

// dualHalves gives the place of each half's opcode and operands in a VOPD instruction.
var dualHalves = [2]struct{ opcode, opcodeWidth, vdst, src0 int }{{22, 4, 56, 0}, {17, 5, 49, 32}}

const dualPrefixMask = 0xfc000000

// dualRows returns a row for VOPD as such, and one for each operation that can be its first or second half.
// LLVM has an opcode for every pair instead.
func dualRows(opcodes []*opcode) []*row {
	var rows []*row
	seen := map[[2]uint64]bool{}
	for _, c := range opcodes {
		if c.op != "v_dual" {
			continue
		}
		bits := binary.LittleEndian.Uint64(c.seed)
		if rows == nil {
			whole := form{encoding: "VOPD", size: 8, mask: [2]uint64{dualPrefixMask}, class: []string{"VALU"}}
			rows = append(rows, &row{"v_dual", "v_dual", bits & dualPrefixMask, whole})
		}
		names := strings.Split(strings.TrimPrefix(c.name, "V_DUAL_"), "_X_")
		for i, text := range strings.Split(c.reading.text, " :: ") {
			mask := uint64(dualPrefixMask | (1<<dualHalves[i].opcodeWidth-1)<<dualHalves[i].opcode)
			if key := [2]uint64{mask, bits & mask}; !seen[key] {
				seen[key] = true
				half := &opcode{op: "v_" + strings.ToLower(lowerCaseTail.ReplaceAllString(names[i], ""))}
				rows = append(rows, &row{strings.Fields(text)[0], half.op, bits & mask, dualForm(half, i, mask)})
			}
		}
	}
	return rows
}

func dualForm(c *opcode, half int, mask uint64) form {
	f := form{encoding: "VOPD", size: 8, mask: [2]uint64{mask}, half: half + 1, class: []string{"VALU"}, reads: []string{"usesExec"}}
	typ := "B32"
	switch {
	case c.is(`_bf16$`):
		typ = "PackedBF16"
	case c.is(`_f16$`):
		typ = "PackedF16"
	case c.is(`_f32$`):
		typ = "F32"
	}
	if typ != "B32" {
		f.reads = append(f.reads, "usesMode")
	}
	if c.is(`dot`) {
		f.class = append(f.class, "Dot")
	}
	f.parts = dualParts(c, half, typ)
	return f
}

func dualParts(c *opcode, half int, typ string) []part {
	at := dualHalves[half]
	vector := func(role string, pos int, flags ...string) part {
		return part{kind: "vector", role: role, typ: typ, file: "Vector", count: 1, pos: pos, width: 8, flags: append(flags, "takesVector"), label: ", "}
	}
	vdst := vector("VDst", at.vdst, "writes")
	if vdst.typ, vdst.label = "B32", " "; half == 1 {
		vdst.kind, vdst.width, vdst.shift = "secondResult", 7, 1
	}
	src0 := vector("Src0", at.src0, "reads", "takesScalar", "takesM0", "takesExec", "takesInline", "takesLiteral")
	src0.kind, src0.other, src0.spelt = "source", at.src0+9, typ
	src1 := vector("Src1", at.src0+9, "reads")
	k := part{kind: "constantK", role: "Src2", typ: typ, label: ", "}
	switch {
	case c.is(`mov`):
		return []part{vdst, src0}
	case c.is(`fmaak`):
		return []part{vdst, src0, src1, k}
	case c.is(`fmamk`):
		k.role, src1.role = "Src1", "Src2"
		return []part{vdst, src0, k, src1}
	case c.is(`cndmask`):
		return []part{vdst, src0, src1, {kind: "fixedVCC", role: "Src2", typ: "LaneMask", flags: []string{"reads", "hidden"}}}
	case c.is(`fmac|dot`):
		sum := vdst
		sum.role, sum.typ, sum.flags = "Src2", "F32", []string{"reads", "hidden", "takesVector"}
		vdst.flag("reads", true)
		return []part{vdst, src0, src1, sum}
	default:
		return []part{vdst, src0, src1}
	}
}
