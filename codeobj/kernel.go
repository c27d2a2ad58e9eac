package codeobj

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// DescriptorSuffix follows a kernel's name in the symbol of its descriptor.
const DescriptorSuffix = ".kd"

// Kernel is a function that the host can launch.
type Kernel struct {
	Name                     string // as in the file, so mangled
	Entry, DescriptorAddress uint64
	Descriptor               Descriptor // for version 2, converted from amd_kernel_code_t
	Metadata                 Metadata
	HasMetadata              bool // if not, Metadata holds what the descriptor tells
	// Empty says that the compiler left the kernel no code, as it does where all of it is unreachable.
	// What lies at Entry is then padding, or another function.
	Empty bool

	headerlessSize uint64 // version 2: the symbol's size less amd_kernel_code_t
}

// Usage returns what a wave of the kernel takes, for Processor.Occupancy. AGPRs are counted with
// the VGPRs, as in the metadata.
func (k *Kernel) Usage() target.Usage {
	m := &k.Metadata
	return target.Usage{
		Lanes: k.Descriptor.Lanes(), VGPRs: m.VGPRs, SGPRs: m.SGPRs, LDS: m.LDS,
		GroupSize: m.MaxGroupSize, ExactGroup: m.RequiredGroupSize != [3]int{}, WGPMode: k.Descriptor.WGPMode(),
	}
}

func (o *Object) readKernels() error {
	metadata, err := o.readMetadata()
	if err != nil {
		return err
	}
	o.byName = make(map[string]*Kernel, len(metadata))
	for _, s := range o.symbols {
		k, err := o.kernelOf(s)
		if err != nil {
			return err
		}
		if k != nil && o.byName[k.Name] == nil {
			o.byName[k.Name] = k
			o.Kernels = append(o.Kernels, k)
		}
	}
	for _, m := range metadata {
		if k := o.byName[m.kernelName()]; k != nil {
			k.Metadata, k.HasMetadata = m, true
		} else {
			o.MissingDescriptors = append(o.MissingDescriptors, m.Symbol)
		}
	}
	for _, k := range o.Kernels {
		if !k.HasMetadata {
			k.Metadata = Metadata{Name: k.Name, Symbol: k.Name + DescriptorSuffix, MaxGroupSize: target.MaxGroupSize}
			k.Metadata.takeFrom(o.Target.Processor, k.Descriptor)
		}
	}
	o.linkEntries()
	slices.SortStableFunc(o.Kernels, func(a, b *Kernel) int { return cmp.Compare(a.Entry, b.Entry) })
	return nil
}

// sttKernel is the symbol type of a kernel in version 2.
const sttKernel elf.SymType = 10

// kernelOf returns the kernel that a symbol stands for, or nil.
func (o *Object) kernelOf(s Symbol) (*Kernel, error) {
	name, isDescriptor := strings.CutSuffix(s.Name, DescriptorSuffix)
	size := uint64(DescriptorSize)
	switch {
	case !s.Defined || s.Absolute:
		return nil, nil
	case s.Type == sttKernel:
		name, size = s.Name, kernelCodeSize
	case s.Type != elf.STT_OBJECT || !isDescriptor:
		return nil, nil
	}
	data, ok := o.file.bytesAt(s.Value, size)
	if !ok {
		return nil, fmt.Errorf("descriptor of kernel %q at address %#x is not in the file", name, s.Value)
	}
	k := &Kernel{Name: name, DescriptorAddress: s.Value}
	if s.Type == sttKernel {
		k.Descriptor = descriptorOfKernelCode(data)
		k.headerlessSize = s.Size - min(s.Size, uint64(k.Descriptor.EntryOffset))
	} else {
		k.Descriptor = decodeDescriptor(data)
	}
	k.Entry = s.Value + uint64(k.Descriptor.EntryOffset)
	return k, nil
}

// linkEntries fills in the entry offsets that a relocatable object leaves to the linker.
func (o *Object) linkEntries() {
	if !o.Relocatable {
		return
	}
	targets := make(map[uint64]uint64)
	for _, r := range o.relocations {
		if r.Type == Rel64 && r.Symbol.Defined {
			targets[r.Address] = r.Symbol.Value + uint64(r.Addend)
		}
	}
	for _, k := range o.Kernels {
		field := k.DescriptorAddress + entryOffsetAt
		if to, ok := targets[field]; ok {
			k.Descriptor.EntryOffset = int64(to - field)
			k.Entry = k.DescriptorAddress + to - field
		}
	}
}
