package direct

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

// Shape is the size of a dispatch. A dimension left at 0 counts as 1.
type Shape struct {
	Grid       [3]uint32 // in work-items
	Group      [3]uint16
	DynamicLDS uint32
	Dimensions int // if 0, as many as the grid uses
}

// Line is the shape of so many work-items in one dimension.
func Line(items, groupSize int) Shape {
	return Shape{Grid: [3]uint32{uint32(items)}, Group: [3]uint16{uint16(groupSize)}}
}

func (s Shape) filled() Shape {
	used := 1
	for i := range s.Grid {
		if s.Grid[i], s.Group[i] = max(s.Grid[i], 1), max(s.Group[i], 1); s.Grid[i] > 1 {
			used = i + 1
		}
	}
	s.Dimensions = cmp.Or(s.Dimensions, used)
	return s
}

const (
	ldsAperture     = 1 << 48
	scratchAperture = 2 << 48

	scratchSlots  = 160
	scratchBudget = 64 << 20
	maxScratch    = 256 << 10 // bytes for a work-item
)

// Launch runs a kernel to its end. An argument is a Buffer, or a value of fixed size such as an
// int32 or a struct; a plain int takes the size that the metadata gives. Errors are those of [shader.Device.Run].
func (g *GPU) Launch(ctx context.Context, k Kernel, shape Shape, args ...any) (shader.Stats, error) {
	if err := checkArguments(k.Metadata); err != nil {
		return shader.Stats{}, err
	}
	explicit, err := explicitArguments(k.Metadata, args)
	if err != nil {
		return shader.Stats{}, err
	}
	segment, err := Arguments(k.Metadata, explicit, shape, g.Services())
	if err != nil {
		return shader.Stats{}, err
	}
	kernarg := g.Alloc(len(segment) + ArgumentSlack)
	defer g.Free(kernarg)
	copy(kernarg.Bytes, segment)
	return g.Submit(ctx, k.Packet(shape, kernarg.Address))
}

// Packet is a dispatch packet.
type Packet struct {
	Kernel, Kernarg      uint64
	Shape                Shape
	LDSSize, ScratchSize uint32 // dynamic LDS included
	Reserved             uint64 // the field after the arguments' address
}

// PacketSize is the size of an encoded Packet.
const PacketSize = 64

// Packet returns the packet that launches k on the arguments at an address.
func (k Kernel) Packet(shape Shape, kernarg uint64) Packet {
	return Packet{Kernel: k.Descriptor, Kernarg: kernarg, Shape: shape, LDSSize: k.LDSSize + shape.DynamicLDS, ScratchSize: k.ScratchSize}
}

// Bytes encodes the packet, with no fences and no completion signal.
func (p Packet) Bytes() []byte {
	const kernelDispatch = 2
	bytes, shape := make([]byte, PacketSize), p.Shape.filled()
	le.PutUint32(bytes, kernelDispatch|uint32(shape.Dimensions)<<16)
	for i := range shape.Grid {
		le.PutUint16(bytes[4+2*i:], shape.Group[i])
		le.PutUint32(bytes[12+4*i:], shape.Grid[i])
	}
	le.PutUint32(bytes[24:], p.ScratchSize)
	le.PutUint32(bytes[28:], p.LDSSize)
	le.PutUint64(bytes[32:], p.Kernel)
	le.PutUint64(bytes[40:], p.Kernarg)
	le.PutUint64(bytes[48:], p.Reserved)
	return bytes
}

// Submit runs a packet to its end. Errors are those of [shader.Device.Run].
func (g *GPU) Submit(ctx context.Context, p Packet) (shader.Stats, error) {
	if p.ScratchSize > maxScratch {
		return shader.Stats{}, fmt.Errorf("%d bytes of scratch are more than a work-item can have", p.ScratchSize)
	}
	slot, shape := g.Alloc(PacketSize), p.Shape.filled()
	defer g.Free(slot)
	copy(slot.Bytes, p.Bytes())
	d := shader.Dispatch{
		KernelObject: p.Kernel, Kernarg: p.Kernarg, PacketAddress: slot.Address, QueueAddress: g.queue(),
		Grid: shape.Grid, Group: shape.Group, LDSSize: p.LDSSize, ScratchSize: p.ScratchSize,
		LDSAperture: ldsAperture, ScratchAperture: scratchAperture,
	}
	if d.ScratchSize > 0 {
		scratch := g.allocScratch(&d)
		defer g.Free(scratch)
	}
	d.OnAccess = g.OnAccess
	return g.Device.Run(ctx, d)
}

// Services returns what this GPU offers to hidden arguments.
func (g *GPU) Services() Services {
	return Services{Queue: g.queue(), SharedBase: ldsAperture >> 32, PrivateBase: scratchAperture >> 32}
}

// newQueue returns the address of a queue's structure, with the fields that kernels read.
func (g *GPU) newQueue() uint64 {
	const size, apertures = 256, 64
	queue := g.Alloc(size)
	le.PutUint64(queue.Bytes[apertures:], ldsAperture>>32|scratchAperture)
	return queue.Address
}

// explicitArguments lays out the values where the metadata says, or without any, each aligned to its size.
func explicitArguments(m codeobj.Metadata, values []any) ([]byte, error) {
	var explicit []codeobj.Arg
	for _, arg := range m.Args {
		if !arg.Hidden() {
			explicit = append(explicit, arg)
		}
	}
	if len(m.Args) > 0 && len(values) != len(explicit) {
		return nil, fmt.Errorf("kernel %q takes %d arguments, not %d", m.Name, len(explicit), len(values))
	}
	segment, end := make([]byte, max(m.KernargSize, 0)), 0
	for i, value := range values {
		size := 4
		if explicit != nil {
			size = explicit[i].Size
		}
		data, err := encode(value, size)
		if err != nil || explicit != nil && len(data) != size {
			return nil, fmt.Errorf("argument %d of kernel %q cannot be a %T", i, m.Name, value)
		}
		alignment := min(max(len(data)&-len(data), 1), 8)
		at := (end + alignment - 1) &^ (alignment - 1)
		if explicit != nil {
			at = explicit[i].Offset
		}
		end = at + len(data)
		segment = append(segment, make([]byte, max(end-len(segment), 0))...)
		copy(segment[at:], data)
	}
	return segment, nil
}

func encode(value any, intSize int) ([]byte, error) {
	switch v := value.(type) {
	case Buffer:
		value = v.Address
	case int:
		return le.AppendUint64(nil, uint64(v))[:min(intSize, 8)], nil
	}
	return binary.Append(nil, le, value)
}

func (g *GPU) allocScratch(d *shader.Dispatch) Buffer {
	const granule, swizzled, addsLane, checksOnlyEmpty = 1024, 1 << 31, 1 << 23, 2 << 28
	var raw [codeobj.DescriptorSize]byte
	_ = g.Space.Read(d.KernelObject, raw[:]) // if it cannot be read, the dispatch says so
	descriptor, _ := codeobj.ParseDescriptor(raw[:])
	lanes, groups, items := descriptor.Lanes(), 1, 1
	for i, n := range d.Group {
		groups, items = min(groups*(int(d.Grid[i]-1)/int(n)+1), scratchSlots), items*int(n)
	}
	size, waves := (int(d.ScratchSize)*lanes+granule-1)&^(granule-1), min((items+lanes-1)/lanes, scratchSlots)
	slots := max(min(groups*waves, scratchSlots, scratchBudget/size), waves)
	scratch := g.Alloc(slots * size)
	last := uint32(addsLane | (1+lanes/32)<<21)
	if g.id.Processor.HasWave32 {
		last |= checksOnlyEmpty
	}
	d.Scratch = shader.Scratch{
		Descriptor: [4]uint32{uint32(scratch.Address), uint32(scratch.Address>>32) | swizzled, uint32(len(scratch.Bytes)), last},
		Base:       scratch.Address, SlotSize: uint64(size), Slots: slots,
	}
	return scratch
}
