package codeobj

import (
	"fmt"

	"github.com/wavegraft/wavegraft/target"
)

const (
	// DescriptorSize is the size of a kernel descriptor, and its alignment.
	DescriptorSize = 64
	// EntryAlignment is the alignment of a kernel's first instruction.
	EntryAlignment = 256

	entryOffsetAt  = 16
	kernelCodeSize = 256 // amd_kernel_code_t
)

// Descriptor tells the GPU how to start a kernel. Descriptors can be compared with ==.
type Descriptor struct {
	LDSSize             uint32 // bytes per workgroup
	ScratchSize         uint32 // bytes per lane
	KernargSize         uint32
	EntryOffset         int64 // from the descriptor to the first instruction
	Rsrc3, Rsrc1, Rsrc2 uint32
	Properties, Preload uint16

	reserved [DescriptorSize]byte // the bytes between the fields, in place
}

// NewDescriptor returns the descriptor of a kernel with no inputs and the fewest registers, in the
// modes that LLVM's assembler chooses for the processor.
func NewDescriptor(p *target.Processor, lanes int) Descriptor {
	const keepDoubleDenormals, dx10Clamp, ieee, wgpMode, memoryOrdered, forwardProgress = 3 << 18, 1 << 21, 1 << 23, 1 << 29, 1 << 30, 1 << 31
	d := Descriptor{Rsrc1: keepDoubleDenormals}
	if p.HasIEEEMode {
		d.Rsrc1 |= dx10Clamp | ieee
	}
	if p.HasWGP {
		d.Rsrc1 |= wgpMode
	}
	if p.HasWave32 {
		d.Rsrc1 |= memoryOrdered | forwardProgress
		if lanes == 32 {
			d.Properties |= propertyWave32
		}
	}
	return d
}

// ParseDescriptor reads the descriptor at the start of data.
func ParseDescriptor(data []byte) (Descriptor, error) {
	if len(data) < DescriptorSize {
		return Descriptor{}, fmt.Errorf("kernel descriptor is cut off after %d of %d bytes", len(data), DescriptorSize)
	}
	return decodeDescriptor(data), nil
}

func decodeDescriptor(data []byte) Descriptor {
	d := Descriptor{
		LDSSize: le.Uint32(data), ScratchSize: le.Uint32(data[4:]), KernargSize: le.Uint32(data[8:]),
		EntryOffset: int64(le.Uint64(data[entryOffsetAt:])),
		Rsrc3:       le.Uint32(data[44:]), Rsrc1: le.Uint32(data[48:]), Rsrc2: le.Uint32(data[52:]),
		Properties: le.Uint16(data[56:]), Preload: le.Uint16(data[58:]),
	}
	for _, gap := range [][2]int{{12, 16}, {24, 44}, {60, 64}} {
		copy(d.reserved[gap[0]:], data[gap[0]:gap[1]])
	}
	return d
}

// descriptorOfKernelCode converts version 2's amd_kernel_code_t.
func descriptorOfKernelCode(data []byte) Descriptor {
	const sharedProperties, dynamicCallStack = 0x7f | propertyWave32, 1 << 20
	properties := le.Uint32(data[56:])
	d := Descriptor{
		ScratchSize: le.Uint32(data[60:]), LDSSize: le.Uint32(data[64:]), KernargSize: le.Uint32(data[72:]),
		EntryOffset: int64(le.Uint64(data[entryOffsetAt:])),
		Rsrc1:       le.Uint32(data[48:]), Rsrc2: le.Uint32(data[52:]), Properties: uint16(properties & sharedProperties),
	}
	if properties&dynamicCallStack != 0 {
		d.Properties |= propertyDynamicStack
	}
	return d
}

// Bytes returns the descriptor as the GPU reads it. Reserved bytes keep the values they were read with.
func (d Descriptor) Bytes() []byte {
	data := d.reserved[:]
	le.PutUint32(data, d.LDSSize)
	le.PutUint32(data[4:], d.ScratchSize)
	le.PutUint32(data[8:], d.KernargSize)
	le.PutUint64(data[entryOffsetAt:], uint64(d.EntryOffset))
	le.PutUint32(data[44:], d.Rsrc3)
	le.PutUint32(data[48:], d.Rsrc1)
	le.PutUint32(data[52:], d.Rsrc2)
	le.PutUint16(data[56:], d.Properties)
	le.PutUint16(data[58:], d.Preload)
	return data
}

const (
	propertyWave32       = 1 << 10
	propertyDynamicStack = 1 << 11
)

// bits is a field of a descriptor's word.
type bits struct{ shift, width int }

var (
	rsrc1VGPRBlocks  = bits{0, 6}
	rsrc1SGPRBlocks  = bits{6, 4}
	rsrc1WGPMode     = bits{29, 1}
	rsrc2UserSGPRs   = bits{1, 5}
	rsrc2WorkItemIDs = bits{11, 2}
	rsrc3AccumOffset = bits{0, 6}
	preloadLength    = bits{0, 7}
	preloadOffset    = bits{7, 9}
)

func (b bits) max() int            { return 1<<b.width - 1 }
func (b bits) get(word uint32) int { return int(word>>b.shift) & b.max() }

func (b bits) set(word *uint32, value int) {
	*word = *word&^uint32(b.max()<<b.shift) | uint32(value&b.max())<<b.shift
}

// Lanes returns the kernel's wave size, 32 or 64.
func (d Descriptor) Lanes() int {
	if d.Properties&propertyWave32 != 0 {
		return 32
	}
	return 64
}

// DynamicStack reports whether the kernel may need more scratch than ScratchSize.
func (d Descriptor) DynamicStack() bool { return d.Properties&propertyDynamicStack != 0 }

// SetDynamicStack says whether the kernel may need more scratch than ScratchSize.
func (d *Descriptor) SetDynamicStack(on bool) {
	if d.Properties &^= propertyDynamicStack; on {
		d.Properties |= propertyDynamicStack
	}
}

// WGPMode reports whether a workgroup may spread over a pair of compute units.
func (d Descriptor) WGPMode() bool { return rsrc1WGPMode.get(d.Rsrc1) != 0 }

// WorkItemDimensions returns how many of the work-item ids x, y and z a wave starts with.
func (d Descriptor) WorkItemDimensions() int { return min(rsrc2WorkItemIDs.get(d.Rsrc2)+1, 3) }

// SetWorkItemDimensions makes a wave start with the first n work-item ids, for n from 1 to 3.
func (d *Descriptor) SetWorkItemDimensions(n int) { rsrc2WorkItemIDs.set(&d.Rsrc2, n-1) }

// Preloaded returns which dwords of the kernel's arguments arrive in SGPRs. If there are any,
// firmware that preloads starts the kernel 256 bytes past its entry.
func (d Descriptor) Preloaded() (first, count int) {
	return preloadOffset.get(uint32(d.Preload)), preloadLength.get(uint32(d.Preload))
}

// LimitPrefetch keeps the instruction prefetch at a wave's start within so many bytes of the entry.
func (d *Descriptor) LimitPrefetch(p *target.Processor, codeSize uint64) {
	const lineSize = 128
	field := bits{4, p.PrefetchBits}
	field.set(&d.Rsrc3, int(min(uint64(field.get(d.Rsrc3)), alignUp(codeSize, lineSize)/lineSize)))
}

// Registers counts the registers of a wave.
type Registers struct {
	VGPRs, AGPRs int
	// SGPRs includes those at the top that hold VCC, the xnack mask and flat scratch, unless the
	// processor has FixedSGPRs.
	SGPRs int
}

const (
	sgprGranule  = 8
	accumGranule = 4
	nameableRegs = 256
)

// Registers returns the registers that the descriptor grants.
func (d Descriptor) Registers(p *target.Processor) Registers {
	vector := (rsrc1VGPRBlocks.get(d.Rsrc1) + 1) * p.VGPRGranule(d.Lanes())
	r := Registers{VGPRs: vector, SGPRs: (rsrc1SGPRBlocks.get(d.Rsrc1) + 1) * sgprGranule}
	switch {
	case p.UnifiedVGPRs:
		r.VGPRs = min((rsrc3AccumOffset.get(d.Rsrc3)+1)*accumGranule, vector)
		r.AGPRs = min(vector-r.VGPRs, nameableRegs)
	case p.HasAGPRs:
		r.AGPRs = vector
	}
	if p.FixedSGPRs {
		r.SGPRs = p.SGPRs
	}
	return r
}

// SetRegisters grants at least r, and as little more as the descriptor can express. Where AGPRs
// follow the VGPRs in one file, they move with them. On an error d is unchanged.
func (d *Descriptor) SetRegisters(p *target.Processor, r Registers) error {
	blocks := func(n, granule int) int { return (max(n, 1) - 1) / granule }
	vector := p.VectorRegisters(max(r.VGPRs, 1), r.AGPRs)
	switch {
	case r.AGPRs > 0 && !p.HasAGPRs:
		return fmt.Errorf("%s has no AGPRs", p.Name)
	case vector > p.VGPRsForOccupancy(d.Lanes(), 1) || p.UnifiedVGPRs && max(r.VGPRs, r.AGPRs) > nameableRegs:
		return fmt.Errorf("a wave on %s cannot have %d VGPRs and %d AGPRs", p.Name, r.VGPRs, r.AGPRs)
	case blocks(r.SGPRs, sgprGranule) > rsrc1SGPRBlocks.max():
		return fmt.Errorf("a wave on %s cannot have %d SGPRs", p.Name, r.SGPRs)
	}
	rsrc1VGPRBlocks.set(&d.Rsrc1, blocks(vector, p.VGPRGranule(d.Lanes())))
	if p.UnifiedVGPRs {
		rsrc3AccumOffset.set(&d.Rsrc3, blocks(r.VGPRs, accumGranule))
	}
	if !p.FixedSGPRs {
		rsrc1SGPRBlocks.set(&d.Rsrc1, blocks(r.SGPRs, sgprGranule))
	}
	return nil
}
