// Package copier makes a kernel that copies whole pages. The runtime's own copies share queues with
// the program's, so they can get stuck behind one that waits for a kernel which wavegraft holds back.
package copier

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

const (
	// Page is the unit of a copy, and of a GPU's mappings.
	Page = 4096
	// Group is the kernel's workgroup: one wave of 64 lanes, as in the runtime's own copy kernels.
	Group = 64

	rowSize   = 16 * Group // what one instruction moves
	rows      = Page / rowSize
	maxGroups = 128
	// Instruction fetch reads ahead, by up to 16 cache lines.
	paddedSize = 2048
)

// Arguments returns the kernel's arguments for a copy of so many pages, and how many workgroups to launch.
func Arguments(to, from uint64, pages int) (arguments []byte, groups int) {
	groups = min(pages, maxGroups)
	le := binary.LittleEndian
	// An instruction's offset reaches only half a page each way on some GPUs.
	arguments = le.AppendUint64(le.AppendUint64(nil, to+Page/2), from+Page/2)
	return le.AppendUint32(le.AppendUint32(arguments, uint32(pages)), uint32(groups)), groups
}

// Build returns a code object with the kernel, for the GPU and runtime that took another, and the
// address of its descriptor. The kernel has no symbol.
func Build(like *codeobj.Object) (image []byte, descriptor uint64, err error) {
	if image, descriptor, err = build(like, ""); err != nil {
		err = fmt.Errorf("making a copy kernel for %v: %w", like.Target, err)
	}
	return image, descriptor, err
}

func build(like *codeobj.Object, name string) ([]byte, uint64, error) {
	p := like.Target.Processor
	set, err := isa.For(p, Group)
	if err != nil {
		return nil, 0, err
	}
	groupID := isa.S(2, 1)
	if p.GroupIDsInTTMP {
		groupID = isa.TTMP(9, 1)
	}
	a := assembler{set: set}
	a.kernel(groupID)
	size, padding := len(a.text), isa.SNop
	if p.PadsWithCodeEnd {
		padding = isa.SCodeEnd
	}
	for len(a.text) < paddedSize && a.err == nil {
		a.emit(padding)
	}

	d := codeobj.NewDescriptor(p, Group)
	d.Enable(codeobj.KernargPointer)
	d.Enable(codeobj.GroupX)
	d.KernargSize = 24
	if err := errors.Join(a.err, d.SetRegisters(p, codeobj.Registers{VGPRs: 4 + 4*rows, SGPRs: 24})); err != nil {
		return nil, 0, err
	}
	graft := &codeobj.Graft{Text: a.text, Kernels: []codeobj.GraftKernel{{Name: name, Descriptor: d}}}
	if name != "" {
		graft.Functions = []codeobj.Function{{Name: name, Size: uint64(size)}}
	}
	image, placement, err := like.Standalone(graft)
	if err != nil {
		return nil, 0, err
	}
	return image, placement.Descriptors[0], nil
}

type assembler struct {
	set  *isa.Set
	text []byte
	err  error
}

func (a *assembler) emit(op isa.Op, args ...isa.Arg) {
	inst, err := a.set.Build(op, args...)
	if err != nil {
		a.err = errors.Join(a.err, err)
		return
	}
	a.text = inst.Append(a.text)
}

func (a *assembler) waitForLoads() {
	for _, inst := range a.set.Wait(isa.Wait{Store: isa.NoWait}) {
		a.text = inst.Append(a.text)
	}
}

// kernel has each wave copy the page of its number, and then every so many. It writes no SGPR that
// a vector instruction has read, which would need wait states on some GPUs.
func (a *assembler) kernel(groupID isa.Reg) {
	var (
		kernarg, to, from = isa.S(0, 2).Operand(), isa.S(4, 2).Operand(), isa.S(6, 2).Operand()
		pages, groups     = isa.S(8, 1).Operand(), isa.S(9, 1).Operand()
		start, step, page = isa.S(10, 1).Operand(), isa.S(11, 1).Operand(), isa.S(12, 1).Operand()
		offset, pageBits  = isa.V(0, 1).Operand(), isa.Const(12)
		row               = func(i int) isa.Operand { return isa.V(4+4*i, 4).Operand() }
		at                = func(i int) isa.Arg { return isa.Offset.Is(int64(i*rowSize - Page/2)) }
	)
	a.emit(isa.SLoadDwordx4, isa.SDst.Is(isa.S(4, 4).Operand()), isa.SBase.Is(kernarg))
	a.emit(isa.SLoadDwordx2, isa.SDst.Is(isa.S(8, 2).Operand()), isa.SBase.Is(kernarg), isa.Offset.Is(16))
	a.emit(isa.SMovB32, isa.SDst.Is(page), isa.Src0.Is(groupID.Operand()))
	a.emit(isa.SLshlB32, isa.SDst.Is(start), isa.Src0.Is(page), isa.Src1.Is(pageBits))
	a.waitForLoads()
	a.emit(isa.SLshlB32, isa.SDst.Is(step), isa.Src0.Is(groups), isa.Src1.Is(pageBits))
	a.emit(isa.VLshlrevB32, isa.VDst.Is(offset), isa.Src0.Is(isa.Const(4)), isa.Src1.Is(offset))
	a.emit(isa.VAddU32, isa.VDst.Is(offset), isa.Src0.Is(start), isa.Src1.Is(offset))

	loop := len(a.text)
	for i := range rows {
		a.emit(isa.GlobalLoadDwordx4, isa.VDst.Is(row(i)), isa.SAddr.Is(from), isa.VAddr.Is(offset), at(i))
	}
	a.waitForLoads()
	for i := range rows {
		a.emit(isa.GlobalStoreDwordx4, isa.VData.Is(row(i)), isa.SAddr.Is(to), isa.VAddr.Is(offset), at(i))
	}
	a.emit(isa.VAddU32, isa.VDst.Is(offset), isa.Src0.Is(step), isa.Src1.Is(offset))
	a.emit(isa.SAddU32, isa.SDst.Is(page), isa.Src0.Is(page), isa.Src1.Is(groups))
	a.emit(isa.SCmpLtU32, isa.Src0.Is(page), isa.Src1.Is(pages))
	a.emit(isa.SCbranchScc1, isa.Simm16.Is(int64(loop-len(a.text))/4-1))
	a.emit(isa.SEndpgm)
}
