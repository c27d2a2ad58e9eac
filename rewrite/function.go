package rewrite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Function is a compiled function that inserted code can call. It lies in a code object of its own,
// which the launcher loads once for each GPU, so that all kernels share its globals.
type Function struct {
	Name    string
	Library *codeobj.Object
	// Params and Result are sizes in dwords.
	Params []int
	Result int

	address          uint64
	lanes            int
	inputs, clobbers flow.RegSet
	sgprs, vgprs     int
	stack            int  // bytes for each lane
	bufferStack      bool // reached through s[0:3], with a pointer that counts the whole wave's bytes
	floatMode        uint32
	usesFloats       bool
	usesTop          bool
}

// The calling convention's registers.
var (
	stackBuffer   = isa.S(0, 4)
	packetPointer = isa.S(4, 2)
	queuePointer  = isa.S(6, 2)
	hiddenPointer = isa.S(8, 2)
	dispatchID    = isa.S(10, 2)
	groupIDs      = isa.S(12, 3)
	returnAddress = isa.S(30, 2)
	stackPointer  = isa.S(32, 1)
	workItemIDs   = isa.V(31, 1)
)

// NewFunction analyses a function of a library, given a kernel that does nothing but call it and so
// tells the stack that it needs. Its name, parameters and result are still to be filled in.
func NewFunction(library *codeobj.Object, caller *codeobj.Kernel) (*Function, error) {
	g, err := flow.Build(library, caller)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(g.Blocks, func(b *flow.Block) bool { return !b.InCallee && b.Exit == flow.Call && b.Target != nil })
	if i < 0 {
		return nil, fmt.Errorf("%s calls no function directly", caller.Name)
	}
	entry := g.Blocks[i].Target
	d, live := caller.Descriptor, g.Liveness()
	if d.LDSSize > 0 {
		return nil, errors.New("it uses __shared__ memory, which belongs to the kernel")
	}
	f := &Function{Library: library, address: entry.Address(), lanes: d.Lanes(), inputs: live.AtStart(entry).Live,
		stack: int(d.ScratchSize), bufferStack: d.Has(codeobj.ScratchBuffer), floatMode: floatMode(d)}
	// The descriptor claims a dynamic stack wherever the compiler has not proved that there is no recursion.
	if !f.inputs.Has(stackPointer) {
		f.stack = 0
	} else if mayRecurse(entry.Function, nil) {
		f.stack = max(f.stack, stackLimit)
	}
	for _, block := range g.Blocks {
		for _, inst := range block.Insts {
			if block.InCallee {
				err = f.note(inst.Inst, live)
			}
			if err != nil {
				return nil, fmt.Errorf("%w (%v at %#x)", err, inst, inst.Address)
			}
		}
	}
	return f, nil
}

func mayRecurse(function *flow.Function, callers []*flow.Function) bool {
	const deepest = 8 // a deeper tree is not worth walking
	if slices.Contains(callers, function) || len(callers) > deepest {
		return true
	}
	walked := map[*flow.Function]bool{}
	return slices.ContainsFunc(function.Blocks, func(b *flow.Block) bool {
		if b.Exit == flow.IndirectCall || b.Exit == flow.IndirectJump {
			return true
		}
		if b.Target == nil || b.Exit != flow.Call && b.Target.Function == function || walked[b.Target.Function] {
			return false
		}
		walked[b.Target.Function] = true
		return mayRecurse(b.Target.Function, append(callers, function))
	})
}

func floatMode(d codeobj.Descriptor) uint32 { return d.Rsrc1 >> 12 & 0xff }

func (f *Function) note(inst isa.Inst, live *flow.Liveness) error {
	switch op := inst.Op(); {
	case op == isa.SBarrier || op == isa.SBarrierWait:
		return errors.New("it has a barrier, for which the kernel's other waves would not come")
	case inst.Is(isa.Indexed) || op == isa.SSetGprIdxOn:
		f.clobbers.Add(isa.V(0, live.VGPRs))
		f.clobbers.Add(isa.S(0, live.SGPRs))
		f.vgprs, f.sgprs = live.VGPRs, live.SGPRs
	}
	for _, access := range inst.Accesses(nil) {
		r, end := access.Reg, int(access.Reg.Index+access.Reg.Count)
		switch {
		case r.File == isa.Accumulator:
			return errors.New("it uses AGPRs; compile it with -mllvm -amdgpu-spill-vgpr-to-agpr=0")
		case r.File == isa.Vector:
			f.vgprs = max(f.vgprs, end)
		case r.Index < isa.VCC.Index:
			f.sgprs = max(f.sgprs, end)
		case r == isa.Mode:
			f.usesFloats = true
		case r.Overlaps(isa.VCC) || r.Overlaps(isa.FlatScratch):
			f.usesTop = true
		}
		if access.Write {
			f.clobbers.Add(r)
		}
	}
	return nil
}

// keepFor makes waves keep the inputs that a function reads.
func (p *Plan) keepFor(f *Function) {
	if slices.Contains(p.functions, f) {
		return
	}
	p.functions = append(p.functions, f)
	k := &p.kept
	p.keep(&k.context, 2)
	if f.stack > 0 && f.bufferStack {
		p.keep(&k.inputs[codeobj.ScratchBuffer], int(stackBuffer.Count))
	}
	if f.inputs.Has(queuePointer) {
		p.keep(&k.inputs[codeobj.QueuePointer], 2)
	}
	if f.inputs.Has(dispatchID) {
		p.keep(&k.inputs[codeobj.DispatchID], 2)
	}
	if p.Graph.Set.Processor().GroupIDsInTTMP {
		k.groupsInTTMP = k.groupsInTTMP || f.inputs.Has(ttmpX) || f.inputs.Has(ttmpYZ)
	} else if f.inputs.Has(groupIDs) {
		p.keep(&k.groups, int(groupIDs.Count))
	}
	k.workItems = k.workItems || f.inputs.Has(workItemIDs)
}

// admit grants the registers that a function names, and keeps what a wave holds for life out of its way.
func (p *pool) admit(f *Function) error {
	sgprs, vgprs := isa.S(0, max(f.sgprs, int(stackPointer.Index)+1)), isa.V(0, max(f.vgprs, f.argumentDwords()))
	if int(sgprs.Count) > p.scalar.most || int(vgprs.Count) > p.vector.most {
		return fmt.Errorf("%s needs %d VGPRs and %d SGPRs, and this kernel can have only %d and %d %s",
			f.Name, vgprs.Count, sgprs.Count, p.vector.most, p.scalar.most, p.limitedBy)
	}
	p.use(sgprs)
	p.use(vgprs)
	p.unreservable.Merge(&f.clobbers)
	for _, r := range []isa.Reg{returnAddress, stackPointer, workItemIDs, isa.V(0, f.argumentDwords())} {
		p.unreservable.Add(r)
	}
	p.usesTop = p.usesTop || f.usesTop
	p.needsScratch = p.needsScratch || f.stack > 0
	p.allow(min(p.waves, p.gpu.Occupancy(p.usage(p.scalar.used, p.vector.used))))
	return nil
}

func (f *Function) argumentDwords() (sum int) {
	for _, dwords := range f.Params {
		sum += dwords
	}
	return sum
}
