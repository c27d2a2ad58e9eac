package shader

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/target"
)

const (
	// maxResidentWaves is more than the GPU that the driver advertises can hold.
	maxResidentWaves = 320
	// preloadHeader is the code at a kernel's entry that only firmware without kernarg preload runs.
	preloadHeader = 256
	// poison fills fresh registers and LDS, which hardware does not clear.
	poison = 0xdeadbeef
)

// launch is one dispatch under way.
type launch struct {
	Dispatch
	device     *Device
	descriptor codeobj.Descriptor
	inputs     []codeobj.Placed
	program    *program
	entry      *node
	scalars    [numScalars]uint32 // what all waves start with
	mode       alu.Mode

	groups        [3]uint64
	totalGroups   uint64
	wavesPerGroup int
	ldsBytes      int
	scratchBytes  uint64 // for each wave
	maxResident   int    // groups

	stop      atomic.Bool
	_         apart
	nextGroup atomic.Uint64
	nextSlot  atomic.Int64

	mu      sync.Mutex // for the rest
	stats   Stats
	fault   *Fault
	stopped []Position
}

func divideUp[T int | uint64](a, b T) T { return (a + b - 1) / b }

func (d *Device) prepare(dispatch Dispatch) (*launch, error) {
	var raw [codeobj.DescriptorSize]byte
	if err := d.space.Read(dispatch.KernelObject, raw[:]); err != nil {
		return nil, &Fault{Kind: MemoryFault, Lane: NoLane, Address: dispatch.KernelObject, Detail: "the kernel's descriptor: " + err.Error()}
	}
	descriptor, err := codeobj.ParseDescriptor(raw[:])
	if err != nil {
		return nil, err
	}
	p := d.id.Processor
	l := &launch{Dispatch: dispatch, device: d, descriptor: descriptor, inputs: descriptor.Inputs(p)}
	if l.program, err = d.program(profile{descriptor.Lanes(), descriptor.Registers(p), dispatch.OnAccess != nil}); err != nil {
		return nil, err
	}
	if err := l.size(p); err != nil {
		return nil, err
	}
	if err := l.setInputs(); err != nil {
		return nil, err
	}
	entry := dispatch.KernelObject + uint64(descriptor.EntryOffset)
	if descriptor.Has(codeobj.PreloadedKernargs) && p.KernargPreload {
		entry += preloadHeader
	}
	l.entry = l.program.entryAt(entry)
	l.setMode()
	return l, nil
}

// size works out what the groups need, and refuses what hardware would.
func (l *launch) size(p *target.Processor) error {
	items, lanes := 1, l.program.lanes
	l.totalGroups = 1
	for i, n := range l.Group {
		l.groups[i] = divideUp(uint64(l.Grid[i]), uint64(max(n, 1)))
		items, l.totalGroups = items*int(n), l.totalGroups*l.groups[i]
	}
	registers := p.VectorRegisters(l.program.VGPRs, l.program.AGPRs)
	switch {
	case items == 0 || items > target.MaxGroupSize:
		return fmt.Errorf("a workgroup cannot have %d work-items", items)
	case int(l.LDSSize) > p.LDS:
		return fmt.Errorf("a workgroup on %s cannot have %d bytes of LDS", p.Name, l.LDSSize)
	case registers > p.MaxVGPRs(lanes, items, l.descriptor.WGPMode()):
		return fmt.Errorf("a workgroup of %d work-items with %d vector registers each does not fit on %s", items, registers, p.Name)
	}
	l.wavesPerGroup = divideUp(items, lanes)
	l.ldsBytes = divideUp(int(l.LDSSize), p.LDSGranule) * p.LDSGranule
	l.maxResident = maxResidentWaves / l.wavesPerGroup
	if l.ScratchSize == 0 || !l.descriptor.Has(codeobj.ScratchWaveOffset) {
		return nil
	}
	granule, needed := l.device.traits.scratchGranule, uint64(l.ScratchSize)*uint64(lanes)
	if l.Scratch.SlotSize < needed || l.Scratch.Slots < l.wavesPerGroup {
		return fmt.Errorf("a workgroup needs %d scratch slots of %d bytes, and the queue has %d of %d", l.wavesPerGroup, needed, l.Scratch.Slots, l.Scratch.SlotSize)
	}
	l.scratchBytes = min(divideUp(needed, granule)*granule, l.Scratch.SlotSize)
	l.maxResident = min(l.maxResident, l.Scratch.Slots/l.wavesPerGroup)
	return nil
}

// setInputs fills in the scalar registers that are the same for all waves.
func (l *launch) setInputs() error {
	s := l.scalars[:]
	for i := range s[:sFlatScratch+2] {
		s[i] = poison
	}
	s[sNull] = 0
	put := func(at int, x uint64) { s[at], s[at+1] = uint32(x), uint32(x>>32) }
	for i, aperture := range []uint64{l.LDSAperture, l.ScratchAperture} {
		put(sApertures+4*i, aperture)
		put(sApertures+4*i+2, aperture|0xffffffff)
	}
	pointers := [...]uint64{
		codeobj.DispatchPointer: l.PacketAddress, codeobj.QueuePointer: l.QueueAddress, codeobj.KernargPointer: l.Kernarg,
		codeobj.DispatchID: l.ID, codeobj.FlatScratchInit: l.Scratch.Base,
	}
	for _, in := range l.inputs {
		switch {
		case in.First+in.Count > sVCC:
			return fmt.Errorf("the kernel's %v lies past the last SGPR", in.Input)
		case in.Input == codeobj.ScratchBuffer:
			copy(s[in.First:], l.Scratch.Descriptor[:])
		case in.Input == codeobj.ScratchSizeInput:
			s[in.First] = (l.ScratchSize + 3) &^ 3
		case in.Input == codeobj.PreloadedKernargs:
			if err := l.preload(s[in.First:][:in.Count]); err != nil {
				return err
			}
		case int(in.Input) < len(pointers):
			put(in.First, pointers[in.Input])
		}
	}
	return nil
}

func (l *launch) preload(to []uint32) error {
	if !l.device.id.Processor.KernargPreload {
		return nil
	}
	first, _ := l.descriptor.Preloaded()
	address, raw := l.Kernarg+4*uint64(first), make([]byte, 4*len(to))
	if err := l.device.space.Read(address, raw); err != nil {
		return &Fault{Kind: MemoryFault, Lane: NoLane, Address: address, Detail: "the preloaded arguments: " + err.Error()}
	}
	_, err := binary.Decode(raw, binary.LittleEndian, to)
	return err
}

func (l *launch) setMode() {
	rsrc1 := alu.Mode(l.descriptor.Rsrc1)
	l.mode = rsrc1>>12&0xff | rsrc1>>26&1*alu.F16Saturates
	if l.device.traits.fixedNaNRules {
		l.mode |= alu.DX10Clamp
	} else {
		l.mode |= rsrc1>>21&1*alu.DX10Clamp | rsrc1>>23&1*alu.IEEE
	}
}
