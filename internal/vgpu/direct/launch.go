package direct

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

// Shape is the size of a dispatch. A dimension left at 0 counts as 1.
type Shape struct {
	Grid       [3]uint32 // in work-items
	Group      [3]uint16
	DynamicLDS uint32
}

// Line is the shape of so many work-items in one dimension.
func Line(items, groupSize int) Shape {
	return Shape{Grid: [3]uint32{uint32(items)}, Group: [3]uint16{uint16(groupSize)}}
}

const (
	ldsAperture     = 1 << 48
	scratchAperture = 2 << 48

	// One allocation holds the packet, the queue's structure and the arguments.
	queueAt     = 64
	argumentsAt = 512

	scratchSlots  = 160
	scratchBudget = 64 << 20
	maxScratch    = 256 << 10 // bytes for a work-item
	maxKernarg    = 1 << 20
)

// Launch runs a kernel to its end. An argument is a Buffer, or a value of fixed size such as an
// int32 or a struct; a plain int takes the size that the metadata gives. Errors are those of [shader.Device.Run].
func (g *GPU) Launch(ctx context.Context, k Kernel, shape Shape, args ...any) (shader.Stats, error) {
	d := shader.Dispatch{
		KernelObject: k.Descriptor, LDSSize: k.LDSSize + shape.DynamicLDS, ScratchSize: k.ScratchSize,
		LDSAperture: ldsAperture, ScratchAperture: scratchAperture,
	}
	for i := range d.Grid {
		d.Grid[i], d.Group[i] = max(shape.Grid[i], 1), max(shape.Group[i], 1)
	}
	if k.ScratchSize > maxScratch || k.Metadata.KernargSize > maxKernarg {
		return shader.Stats{}, fmt.Errorf("%d bytes of scratch and %d of arguments are more than a kernel can have", k.ScratchSize, k.Metadata.KernargSize)
	}
	arguments, err := explicitArguments(k.Metadata, args)
	if err != nil {
		return shader.Stats{}, err
	}
	control := g.Alloc(argumentsAt + len(arguments))
	defer g.Free(control)
	d.PacketAddress, d.QueueAddress, d.Kernarg = control.Address, control.Address+queueAt, control.Address+argumentsAt
	if d.ScratchSize > 0 {
		scratch := g.allocScratch(&d)
		defer g.Free(scratch)
	}
	for _, arg := range k.Metadata.Args {
		if arg.Hidden() {
			copy(arguments[arg.Offset:][:arg.Size], le.AppendUint64(nil, hiddenArgument(arg.Kind, &d, shape)))
		}
	}
	writePacket(control.Bytes, &d)
	copy(control.Bytes[argumentsAt:], arguments)
	return g.Device.Run(ctx, d)
}

// explicitArguments lays out the values where the metadata says, or without any, each aligned to its size.
func explicitArguments(m codeobj.Metadata, values []any) ([]byte, error) {
	var explicit []codeobj.Arg
	for _, arg := range m.Args {
		if arg.Offset < 0 || arg.Size < 0 || arg.Size > m.KernargSize-arg.Offset {
			return nil, fmt.Errorf("kernel %q has an argument outside its %d bytes", m.Name, m.KernargSize)
		}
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

func dimensions(d *shader.Dispatch) uint64 {
	n := len(d.Grid)
	for n > 1 && d.Grid[n-1] == 1 {
		n--
	}
	return uint64(n)
}

// hiddenArgument returns 0 for the services that need a runtime, such as printf's buffer.
func hiddenArgument(kind string, d *shader.Dispatch, shape Shape) uint64 {
	kind = strings.TrimPrefix(kind, "hidden_")
	for i, axis := range []string{"_x", "_y", "_z"} {
		switch group := uint32(d.Group[i]); kind {
		case "block_count" + axis:
			return uint64(d.Grid[i] / group)
		case "group_size" + axis:
			return uint64(group)
		case "remainder" + axis:
			return uint64(d.Grid[i] % group)
		}
	}
	switch kind {
	case "grid_dims":
		return dimensions(d)
	case "dynamic_lds_size":
		return uint64(shape.DynamicLDS)
	case "shared_base":
		return ldsAperture >> 32
	case "private_base":
		return scratchAperture >> 32
	case "queue_ptr":
		return d.QueueAddress
	}
	return 0
}

// writePacket writes the dispatch packet, and the fields of the queue that kernels read.
func writePacket(control []byte, d *shader.Dispatch) {
	const kernelDispatch, queueApertures = 2, 64
	le.PutUint32(control, kernelDispatch|uint32(dimensions(d))<<16)
	for i := range d.Grid {
		le.PutUint16(control[4+2*i:], d.Group[i])
		le.PutUint32(control[12+4*i:], d.Grid[i])
	}
	le.PutUint32(control[24:], d.ScratchSize)
	le.PutUint32(control[28:], d.LDSSize)
	le.PutUint64(control[32:], d.KernelObject)
	le.PutUint64(control[40:], d.Kernarg)
	le.PutUint64(control[queueAt+queueApertures:], ldsAperture>>32|scratchAperture)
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
