package selftest

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// A part is a stretch of the kernel whose instructions all run equally often. Its start is a label.
type part int

const (
	prologue part = iota
	loop
	rare
	loopEnd
	epilogue
	callee
	partCount
)

type instruction struct {
	isa.Inst
	part   part
	to     part // where a branch leads, or whose distance from the last s_getpc_b64 is the literal; never the prologue
	offset int
}

// assembler collects a kernel's instructions. It keeps the first mistake.
type assembler struct {
	set  *isa.Set
	part part
	code []instruction
	err  error
}

func (a *assembler) add(insts ...isa.Inst) {
	for _, inst := range insts {
		a.code = append(a.code, instruction{Inst: inst, part: a.part})
	}
}

func (a *assembler) emit(op isa.Op, args ...isa.Arg) {
	inst, err := a.set.Build(op, args...)
	a.err = cmp.Or(a.err, err)
	a.add(inst)
}

// op adds an arithmetic instruction. A source is a register, an int or an isa.Operand.
func (a *assembler) op(op isa.Op, result isa.Reg, sources ...any) {
	var args []isa.Arg
	switch result.File {
	case isa.Scalar:
		args = append(args, isa.SDst.Is(result.Operand()))
	case isa.Vector:
		args = append(args, isa.VDst.Is(result.Operand()))
	}
	for i, source := range sources {
		role := isa.Src0 + isa.Role(i)
		switch source := source.(type) {
		case isa.Reg:
			args = append(args, role.Is(source.Operand()))
		case int:
			args = append(args, role.Is(isa.Const(int64(source))))
		case isa.Operand:
			args = append(args, role.Is(source))
		}
	}
	a.emit(op, args...)
}

// mask returns the part of a register pair that holds a lane mask.
func (a *assembler) mask(pair isa.Reg) isa.Reg { return isa.S(int(pair.Index), a.set.Lanes()/32) }

func (a *assembler) forWave(wave32, wave64 isa.Op) isa.Op {
	if a.set.Lanes() == 32 {
		return wave32
	}
	return wave64
}

func (a *assembler) waitForAll() { a.add(a.set.Wait(isa.Wait{})...) }

func (a *assembler) branch(op isa.Op, to part) {
	a.emit(op, isa.Simm16.Is(0))
	a.code[len(a.code)-1].to = to
}

// call calls a later part as compiled code does, through an address that it computes from the PC.
func (a *assembler) call(to part, pair isa.Reg) {
	low, high := isa.S(int(pair.Index), 1), isa.S(int(pair.Index)+1, 1)
	a.op(isa.SGetpcB64, pair)
	if a.set.Processor().Family >= target.GFX12 { // the PC comes without its sign
		a.op(isa.SSextI32I16, high, high)
	}
	a.op(isa.SAddU32, low, low, isa.Lit(0))
	a.code[len(a.code)-1].to = to
	a.op(isa.SAddcU32, high, high, 0)
	a.op(isa.SSwappcB64, pair, pair)
}

// start returns the index of a part's first instruction.
func start(code []instruction, p part) int {
	return slices.IndexFunc(code, func(in instruction) bool { return in.part == p })
}

// mendHazards adds the wait states that the target needs.
func (a *assembler) mendHazards(id target.ID) {
	nodes := make([]hazard.Node, len(a.code))
	for i, in := range a.code {
		nodes[i].Inst = in.Inst
		if in.Is(isa.Branch) && in.to != prologue {
			to := start(a.code, in.to)
			nodes[to].Preds = []int32{int32(to - 1), int32(i)}
		}
	}
	nodes[0].Entry, nodes[start(a.code, callee)].Entry = hazard.KernelEntry, hazard.FunctionEntry
	ahead, behind := map[int][]isa.Inst{}, map[int][]isa.Inst{}
	for _, need := range hazard.Mend(hazard.For(a.set, id), nodes) {
		if need.AheadOfLabels {
			behind[need.Before-1] = append(behind[need.Before-1], need.Insert...)
		} else {
			ahead[need.Before] = append(ahead[need.Before], need.Insert...)
		}
	}
	code := a.code
	a.code = nil
	for i, in := range code {
		a.part = in.part
		a.add(ahead[i]...)
		a.code = append(a.code, in)
		a.add(behind[i]...)
	}
}

// encode gives each instruction its offset, and returns the code with all distances filled in.
func (a *assembler) encode() (text []byte) {
	for i := range a.code {
		a.code[i].offset, text = len(text), a.code[i].Append(text)
	}
	pc := 0
	for _, in := range a.code {
		end := in.offset + in.Size()
		switch to := a.code[start(a.code, in.to)].offset; {
		case in.Op() == isa.SGetpcB64:
			pc = end
		case in.to == prologue:
		case in.Is(isa.Branch):
			binary.LittleEndian.PutUint16(text[in.offset:], uint16((to-end)/4))
		default:
			binary.LittleEndian.PutUint32(text[end-4:], uint32(to-pc))
		}
	}
	return text
}

// padding returns what must follow code, since instruction fetch reads ahead.
func (a *assembler) padding() []byte {
	op := isa.SNop
	if a.set.Processor().PadsWithCodeEnd {
		op = isa.SCodeEnd
	}
	filler, err := a.set.Build(op)
	a.err = cmp.Or(a.err, err)
	return slices.Repeat(filler.Append(nil), 256)
}
