package verify

import (
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

const maxUserSGPRs = 16

func (c *checker) checkMissingKernels() {
	for _, symbol := range c.obj.MissingDescriptors {
		c.add(Finding{Rule: Metadata, Function: symbol, Message: "the metadata names this descriptor, but the object does not define it"})
	}
	if !slices.ContainsFunc(c.obj.Kernels, func(k *codeobj.Kernel) bool { return k.HasMetadata }) {
		return // an object for the HSA runtime alone needs none
	}
	for _, k := range c.obj.Kernels {
		if !k.HasMetadata {
			c.reportKernel(k, Metadata, "the metadata leaves this kernel out, so HIP cannot launch it")
		}
	}
}

func (c *checker) checkDescriptor(k *codeobj.Kernel) {
	p, d := c.obj.Target.Processor, k.Descriptor
	if k.Entry%codeobj.EntryAlignment != 0 {
		c.reportKernel(k, Alignment, "the entry is not aligned to %d bytes", codeobj.EntryAlignment)
	}
	if k.DescriptorAddress%codeobj.DescriptorSize != 0 {
		c.reportKernel(k, Alignment, "the descriptor at %#x is not aligned to %d bytes", k.DescriptorAddress, codeobj.DescriptorSize)
	}
	if int64(d.LDSSize) > int64(p.LDS) {
		c.reportKernel(k, Descriptor, "it asks for %d bytes of LDS, but %s has %d", d.LDSSize, p, p.LDS)
	}
	if (d.ScratchSize > 0 || d.DynamicStack()) && !d.Has(codeobj.ScratchWaveOffset) {
		c.reportKernel(k, Descriptor, "it has a private segment, but does not enable scratch")
	}
	user := 0
	for _, input := range d.Inputs(p) {
		if input.Input < codeobj.GroupX {
			user = input.First + input.Count
		}
	}
	if user > d.UserSGPRs() || d.UserSGPRs() > maxUserSGPRs {
		c.reportKernel(k, Descriptor, "its inputs take %d user SGPRs and it counts %d, of at most %d", user, d.UserSGPRs(), maxUserSGPRs)
	}
	if _, preloaded := d.Preloaded(); preloaded > 0 && !p.KernargPreload {
		c.reportKernel(k, Descriptor, "it preloads arguments, which %s cannot do", p)
	}
}

func (c *checker) checkMetadata(k *codeobj.Kernel) {
	if !k.HasMetadata {
		return
	}
	p, d, m := c.obj.Target.Processor, k.Descriptor, &k.Metadata
	agree := func(what string, metadata, descriptor int) {
		if metadata != descriptor {
			c.reportKernel(k, Metadata, "%s is %d in the metadata and %d in the descriptor", what, metadata, descriptor)
		}
	}
	agree("the size of the group segment", m.LDS, int(d.LDSSize))
	agree("the size of the private segment", m.Scratch, int(d.ScratchSize))
	if m.Lanes != 0 {
		agree("the wave size", m.Lanes, d.Lanes())
	}
	if d.KernargSize != 0 { // older compilers leave it out
		agree("the size of the arguments", m.KernargSize, int(d.KernargSize))
	}
	for i, arg := range m.Args {
		if arg.Offset < 0 || arg.Offset+arg.Size > m.KernargSize {
			c.reportKernel(k, Metadata, "argument %d takes bytes %d to %d of a segment of %d", i, arg.Offset, arg.Offset+arg.Size-1, m.KernargSize)
		}
	}
	if m.MaxGroupSize > target.MaxGroupSize {
		c.reportKernel(k, GroupSize, "it allows workgroups of %d, but the hardware at most %d", m.MaxGroupSize, target.MaxGroupSize)
		return
	}
	grant := d.Registers(p)
	taken, most := p.VectorRegisters(grant.VGPRs, grant.AGPRs), p.MaxVGPRs(d.Lanes(), m.MaxGroupSize, d.WGPMode())
	if m.MaxGroupSize > 0 && taken > most {
		c.reportKernel(k, GroupSize, "a workgroup of %d fits with %d vector registers, but the descriptor asks for %d", m.MaxGroupSize, most, taken)
	}
}

// usage is what some code asks of its kernel.
type usage struct {
	top              [isa.Special]highest // by register file
	vcc, flatScratch bool
	scratch          flow.Inst   // an instruction that addresses scratch
	shifts           []flow.Inst // 64-bit shifts by the last VGPR of a block of 8
}

// highest is one more than the highest register of a file that is named, and a place that names it.
type highest struct {
	count int
	inst  flow.Inst
}

// note reports whether an access is to a higher register than any before.
func (u *usage) note(access isa.Access) bool {
	switch reg := access.Reg; {
	case reg.File != isa.Scalar || reg.Index < isa.VCC.Index:
		if top := &u.top[reg.File]; int(reg.Index+reg.Count) > top.count {
			top.count = int(reg.Index + reg.Count)
			return true
		}
	case reg.Index <= isa.VCCHi.Index:
		u.vcc = true
	case access.Role != isa.Implicit && reg.Overlaps(isa.FlatScratch):
		u.flatScratch = true
	}
	return false
}

// merge adds a callee's usage. Its scratch is left out: a kernel that chooses among functions may never pick it.
func (u *usage) merge(other *usage) {
	for file, top := range other.top {
		if top.count > u.top[file].count {
			u.top[file] = top
		}
	}
	u.vcc, u.flatScratch = u.vcc || other.vcc, u.flatScratch || other.flatScratch
	u.shifts = append(u.shifts, other.shifts...)
}

// extraSGPRs returns how many of the granted SGPRs, the highest ones, stand for named registers.
func (u *usage) extraSGPRs(id target.ID) int {
	switch {
	case u.flatScratch || id.Processor.ArchitectedScratch:
		return 6
	case u.vcc && id.XNACK == target.On: // for "any", clang 15 sets none aside, and its code ships
		return 4
	case u.vcc:
		return 2
	}
	return 0
}

// checkUsage compares what a kernel and its callees use with its descriptor and metadata.
func (c *checker) checkUsage(k *codeobj.Kernel, u *usage) {
	p := c.obj.Target.Processor
	grant := k.Descriptor.Registers(p)
	fits := func(file isa.File, granted int) {
		if top := u.top[file]; top.count > max(granted, 0) {
			c.report(k.Name, top.inst, Registers, "uses %v, but the descriptor of %s leaves it %d of them",
				isa.Reg{File: file, Index: uint16(top.count - 1), Count: 1}, k.Name, max(granted, 0))
		}
	}
	fits(isa.Vector, grant.VGPRs)
	fits(isa.Accumulator, grant.AGPRs)
	if !p.FixedSGPRs {
		fits(isa.Scalar, grant.SGPRs-u.extraSGPRs(c.obj.Target))
	}
	if u.scratch != (flow.Inst{}) && !k.Descriptor.Has(codeobj.ScratchWaveOffset) {
		c.report(k.Name, u.scratch, Descriptor, "uses scratch, which the descriptor of %s does not enable", k.Name)
	}
	for _, shift := range u.shifts {
		if amount := shift.Operand(isa.Src0).Reg; int(amount.Index)+1 == p.VectorRegisters(grant.VGPRs, grant.AGPRs) {
			c.report(k.Name, shift, Operand, "on %s a 64-bit shift misreads %v if that is the last register of %s", p, amount, k.Name)
		}
	}
	if !k.HasMetadata {
		return
	}
	if used := p.VectorRegisters(u.top[isa.Vector].count, u.top[isa.Accumulator].count); used > k.Metadata.VGPRs {
		c.reportKernel(k, Metadata, "the metadata counts %d vector registers, but the code uses %d", k.Metadata.VGPRs, used)
	}
	if used := u.top[isa.Scalar].count; used > k.Metadata.SGPRs {
		c.reportKernel(k, Metadata, "the metadata counts %d SGPRs, but the code uses %d", k.Metadata.SGPRs, used)
	}
}
