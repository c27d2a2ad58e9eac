package selftest

import (
	"cmp"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// A recipe is one variant of the test kernel. Each work-item mixes a column of the input into a sum,
// takes a rare branch on the way, swaps sums through LDS, calls a function, and stores its sum.
// model.go does the same on the CPU.
type recipe struct {
	name, purpose string
	groups, group int // the size of a group is a power of two
	trips         int
	lanes         int // 0 for the processor's usual wave size

	crowded bool // every register that the group size allows holds a value throughout
	stack   bool // the kernel has a stack of its own, and keeps a value in M0
	overrun bool // the last work-item reads one word past the input
}

func recipesFor(gpu *target.Processor) []recipe {
	recipes := []recipe{
		{name: "stream", purpose: "thousands of waves at once; the ring to the host wraps", groups: 512, group: 256, trips: 8},
		{name: "crowded", purpose: "no free register: spills, in scratch that the kernel never had", groups: 2, group: 1024, trips: 3, crowded: true},
		{name: "stack", purpose: "spills above a 4 KiB stack, with M0 in use; in wave32, through exec_hi", groups: 8, group: 128, trips: 3, stack: true},
		{name: "overrun", purpose: "one load past a buffer, which memcheck must find", groups: 3, group: 64, trips: 2, overrun: true},
	}
	if gpu.HasWave32 {
		recipes = append(recipes, recipe{name: "wave64", purpose: "the other wave size", groups: 8, group: 256, trips: 3, lanes: 64})
	}
	return recipes
}

func (r recipe) items() int { return r.groups * r.group }

const (
	// stackSize is past the reach of a scratch instruction with no address register, up to gfx11.
	stackSize = 4096
	// An input whose rareBits are 0 takes the branch, so some waves skip it.
	rareBits = 63
	rareTerm = 0x1234567
	callTerm = 0x7654321
	inM0     = 0x5a5a
)

// The kernel's registers. Its inputs lie below s8, and all from firstSGPR and firstVGPR on is ballast.
var (
	stackBuffer       = isa.S(0, 4)
	pointers          = isa.S(8, 4)
	input, output     = isa.S(8, 2), isa.S(10, 2)
	pair, trip        = isa.S(12, 2), isa.S(14, 1)
	local, item       = isa.V(0, 1), isa.V(1, 1)
	offset, word, sum = isa.V(2, 1), isa.V(3, 1), isa.V(4, 1)
)

const firstSGPR, firstVGPR = 15, 5

// kernel is a recipe, built for one processor.
type kernel struct {
	recipe
	assembler
	gpu        *target.Processor
	descriptor codeobj.Descriptor
	registers  codeobj.Registers

	image   []byte
	address uint64 // of the first instruction
}

func build(r recipe, gpu *target.Processor) (*kernel, error) {
	r.lanes = cmp.Or(r.lanes, gpu.Lanes)
	set, err := isa.For(gpu, r.lanes)
	if err != nil {
		return nil, err
	}
	k := &kernel{recipe: r, assembler: assembler{set: set}, gpu: gpu}
	k.describe()
	k.emitPrologue()
	k.emitLoop()
	k.emitEpilogue()
	if k.err == nil {
		k.link()
	}
	if k.err != nil {
		return nil, fmt.Errorf("building the kernel %s for %v: %w", r.name, gpu, k.err)
	}
	return k, nil
}

func (k *kernel) describe() {
	d := codeobj.NewDescriptor(k.gpu, k.lanes)
	d.LDSSize, d.KernargSize = uint32(4*k.group), 16
	if k.stack {
		d.ScratchSize = stackSize
		if d.Enable(codeobj.ScratchWaveOffset); !k.gpu.ArchitectedScratch {
			d.Enable(codeobj.ScratchBuffer)
		}
	}
	d.Enable(codeobj.KernargPointer)
	d.Enable(codeobj.GroupX)
	k.registers = codeobj.Registers{SGPRs: firstSGPR, VGPRs: firstVGPR}
	if k.crowded {
		k.registers = codeobj.Registers{SGPRs: k.gpu.SGPRs, VGPRs: min(k.gpu.MaxVGPRs(k.lanes, k.group, d.WGPMode()), 256)}
	}
	granted := k.registers
	if !k.gpu.FixedSGPRs {
		granted.SGPRs += 6 // VCC, the xnack mask and flat scratch
	}
	k.err, k.descriptor = d.SetRegisters(k.gpu, granted), d
}

// at returns the registers in which a wave starts with an input.
func (k *kernel) at(in codeobj.Input) isa.Reg {
	for _, placed := range k.descriptor.Inputs(k.gpu) {
		if placed.Input == in {
			return isa.S(placed.First, placed.Count)
		}
	}
	return isa.TTMP(9, 1) // where gfx12 has the group's id
}

func (k *kernel) emitPrologue() {
	k.emit(isa.SLoadDwordx4, isa.SDst.Is(pointers.Operand()), isa.SBase.Is(k.at(codeobj.KernargPointer).Operand()))
	k.op(isa.SMulI32, trip, k.at(codeobj.GroupX), k.group)
	k.op(isa.VAddU32, item, trip, local)
	k.op(isa.VLshlrevB32, offset, 2, item)
	k.op(isa.VMovB32, sum, 0)
	k.op(isa.SMovB32, trip, k.trips)
	for i := firstSGPR; i < k.registers.SGPRs; i++ {
		k.op(isa.SMovB32, isa.S(i, 1), i*i)
	}
	for i := firstVGPR; i < k.registers.VGPRs; i++ {
		k.op(isa.VAddU32, isa.V(i, 1), i*i, item)
	}
	if k.stack {
		if !k.gpu.ArchitectedScratch {
			k.op(isa.SAddU32, isa.S(0, 1), isa.S(0, 1), k.at(codeobj.ScratchWaveOffset))
			k.op(isa.SAddcU32, isa.S(1, 1), isa.S(1, 1), 0)
		}
		k.op(isa.SMovB32, isa.M0, inM0)
		k.topOfStack(isa.ScratchStoreDword, isa.BufferStoreDword, isa.VData.Is(offset.Operand()))
	}
	k.waitForAll()
}

// topOfStack reaches the word below the spilled registers, in the way that compilers do on this GPU.
func (k *kernel) topOfStack(scratch, buffer isa.Op, data isa.Arg) {
	top := isa.Offset.Is(stackSize - 4)
	if k.gpu.ArchitectedScratch {
		k.emit(scratch, data, top)
	} else {
		k.emit(buffer, data, top, isa.SRsrc.Is(stackBuffer.Operand()), isa.SOffset.Is(isa.Const(0)))
	}
}

func (k *kernel) global(op isa.Op, base isa.Reg, args ...isa.Arg) {
	k.emit(op, append(args, isa.SAddr.Is(base.Operand()), isa.VAddr.Is(offset.Operand()))...)
}

func (k *kernel) emitLoop() {
	exec, vcc, saved := k.mask(isa.Exec), k.mask(isa.VCC), k.mask(pair)
	k.part = loop
	k.global(isa.GlobalLoadDword, input, isa.VDst.Is(word.Operand()))
	k.op(isa.SSubU32, trip, trip, 1) // so that a probe meets a load in flight
	k.waitForAll()
	k.op(isa.VXadU32, sum, sum, word, item)
	k.op(isa.VAndB32, word, rareBits, word)
	k.op(isa.VCmpEqU32, vcc, 0, word)
	k.op(k.forWave(isa.SAndSaveexecB32, isa.SAndSaveexecB64), saved, vcc)
	k.branch(isa.SCbranchExecz, loopEnd)

	k.part = rare
	k.op(isa.VAddU32, sum, rareTerm, sum)

	k.part = loopEnd
	k.op(k.forWave(isa.SOrB32, isa.SOrB64), exec, exec, saved)
	k.op(isa.SCmpLgU32, isa.Reg{}, trip, 0)
	k.op(isa.VAddU32, offset, 4*k.items(), offset) // so that a probe meets a live SCC
	k.branch(isa.SCbranchScc1, loop)
}

func (k *kernel) emitEpilogue() {
	k.part = epilogue
	if k.overrun {
		k.op(isa.VAddU32, offset, 4-4*k.items(), offset)
		k.global(isa.GlobalLoadDword, input, isa.VDst.Is(word.Operand()))
		k.waitForAll()
	}
	k.swapThroughLDS()
	k.call(callee, pair)
	if k.stack {
		k.topOfStack(isa.ScratchLoadDword, isa.BufferLoadDword, isa.VDst.Is(word.Operand()))
		k.waitForAll()
		k.op(isa.VXadU32, sum, sum, word, isa.M0)
	}
	for i := firstSGPR; i < k.registers.SGPRs; i++ {
		k.op(isa.VXadU32, sum, sum, isa.S(i, 1), item)
	}
	for i := firstVGPR; i < k.registers.VGPRs; i++ {
		k.op(isa.VXadU32, sum, sum, isa.V(i, 1), item)
	}
	k.op(isa.VLshlrevB32, offset, 2, item)
	k.global(isa.GlobalStoreDword, output, isa.VData.Is(sum.Operand()))
	k.emit(isa.SEndpgm)

	k.part = callee
	k.waitForAll()
	k.op(isa.VAddU32, sum, callTerm, sum)
	k.op(isa.SSetpcB64, isa.Reg{}, pair)
}

// swapThroughLDS gives each work-item the sum of its mirror image in the group.
func (k *kernel) swapThroughLDS() {
	k.op(isa.VLshlrevB32, offset, 2, local)
	k.emit(isa.DsWriteB32, isa.VAddr.Is(offset.Operand()), isa.Data0.Is(sum.Operand()))
	k.op(isa.VXorB32, offset, 4*(k.group-1), offset)
	k.waitForAll()
	if k.set.Has(isa.SBarrierSignal) {
		k.op(isa.SBarrierSignal, isa.Reg{}, -1)
		k.emit(isa.SBarrierWait, isa.Simm16.Is(0xffff))
	} else {
		k.emit(isa.SBarrier)
	}
	k.emit(isa.DsReadB32, isa.VDst.Is(sum.Operand()), isa.VAddr.Is(offset.Operand()))
	k.waitForAll()
}

func (k *kernel) link() {
	empty, err := codeobj.Empty(k.gpu)
	if k.err = err; err != nil {
		return
	}
	k.mendHazards(empty.Target)
	text := k.encode()
	split := uint64(k.code[start(k.code, callee)].offset)
	buffer := func(offset int) codeobj.Arg {
		return codeobj.Arg{Offset: offset, Size: 8, Kind: "global_buffer", AddressSpace: "global"}
	}
	image, placement, err := empty.Standalone(&codeobj.Graft{
		Text: append(text, k.padding()...),
		Functions: []codeobj.Function{
			{Name: k.name, Size: split},
			{Name: "callee", Address: split, Size: uint64(len(text)) - split},
		},
		Kernels: []codeobj.GraftKernel{{
			Name: k.name, Descriptor: k.descriptor,
			Metadata: codeobj.Metadata{Name: k.name, Args: []codeobj.Arg{buffer(0), buffer(8)}, KernargAlign: 8, MaxGroupSize: k.group},
		}},
	})
	k.image, k.address, k.err = image, placement.Text, cmp.Or(k.err, err)
}
