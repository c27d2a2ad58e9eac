// Package direct loads and launches kernels on the virtual GPU with no ROCm: it stands in for the
// loader and the queue, and fills in what a runtime would.
package direct

import (
	"encoding/binary"
	"fmt"
	"sync"
	"unsafe"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

const (
	pageSize     = 4096
	firstAddress = 0x7e00_ffe0_0000 // just below a multiple of 4 GiB, so that lost carries show
	maxImage     = 1 << 32
)

var le = binary.LittleEndian

// GPU is a virtual GPU with an address space of its own. It is safe for concurrent use.
type GPU struct {
	Space  *memory.Space
	Device *shader.Device
	// OnAccess is given to each dispatch, as shader.Dispatch describes it.
	OnAccess func(*shader.Access)

	id    target.ID
	queue func() uint64
	mu    sync.Mutex
	next  uint64
}

// New returns a GPU with nothing loaded.
func New(id target.ID) (*GPU, error) {
	space := new(memory.Space)
	device, err := shader.NewDevice(id, space)
	if err != nil {
		return nil, err
	}
	g := &GPU{Space: space, Device: device, id: id, next: firstAddress}
	g.queue = sync.OnceValue(g.newQueue)
	return g, nil
}

// Buffer is memory that the host and the GPU share.
type Buffer struct {
	Address uint64
	Bytes   []byte
}

// View returns a buffer's bytes as elements of a type without pointers.
func View[T any](b Buffer) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Bytes))), len(b.Bytes)/int(unsafe.Sizeof(element)))
}

// Alloc returns zeroed memory. It is mapped in whole pages, with an unmapped one on each side.
func (g *GPU) Alloc(size int) Buffer {
	data := wholePages(size)
	return Buffer{g.Map(data), data[:size]}
}

func wholePages(size int) []byte { return make([]byte, (max(size, 1)+pageSize-1)&^(pageSize-1)) }

// Map gives the caller's own pages an address. There must be at least one.
func (g *GPU) Map(pages []byte) uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	for {
		address := g.next
		g.next += uint64(len(pages)) + pageSize
		if g.Space.Map(address, pages, memory.ReadWrite) == nil { // else the caller has mapped something there
			return address
		}
	}
}

// Free unmaps a buffer.
func (g *GPU) Free(b Buffer) { g.Space.Unmap(b.Address) }

// Module is a loaded code object.
type Module struct {
	Object *codeobj.Object
	Buffer // the image; its address is the load base
}

// Load places a code object in memory and relocates it. externals gives the addresses of its undefined symbols.
func (g *GPU) Load(object *codeobj.Object, externals map[string]uint64) (*Module, error) {
	return g.LoadAt(0, object, externals)
}

// LoadAt is Load with a wish for the load base, which is met unless it is 0 or something lies there.
func (g *GPU) LoadAt(base uint64, object *codeobj.Object, externals map[string]uint64) (*Module, error) {
	if !object.Target.RunsOn(g.id) {
		return nil, fmt.Errorf("code for %v does not run on %v", object.Target, g.id)
	}
	var size uint64
	for _, s := range object.Segments() {
		if s.Address > maxImage || s.Size > maxImage {
			return nil, fmt.Errorf("a segment of %d bytes at %#x is too large to load", s.Size, s.Address)
		}
		size = max(size, s.Address+max(s.Size, uint64(len(s.Data))))
	}
	pages := wholePages(int(size))
	if base == 0 || base%pageSize != 0 || g.Space.Map(base, pages, memory.ReadWrite) != nil {
		base = g.Map(pages)
	}
	m := &Module{object, Buffer{base, pages[:size]}}
	for _, s := range object.Segments() {
		copy(m.Bytes[s.Address:], s.Data)
	}
	for _, r := range object.Relocations() {
		if err := m.relocate(r, externals); err != nil {
			g.Free(m.Buffer)
			return nil, err
		}
	}
	return m, nil
}

func (m *Module) relocate(r codeobj.Relocation, externals map[string]uint64) error {
	value, known := externals[r.Symbol.Name]
	switch {
	case r.Type == codeobj.Relative64:
		value = m.Address
	case r.Symbol.Absolute:
		value = r.Symbol.Value
	case r.Symbol.Defined:
		value = m.Address + r.Symbol.Value
	case !known && !r.Symbol.Weak:
		return fmt.Errorf("symbol %q is not defined", r.Symbol.Name)
	}
	encoded := le.AppendUint64(nil, value+uint64(r.Addend))
	switch r.Type {
	case codeobj.Abs64, codeobj.Relative64:
	case codeobj.Abs32, codeobj.Abs32Lo:
		encoded = encoded[:4]
	case codeobj.Abs32Hi:
		encoded = encoded[4:]
	default:
		return fmt.Errorf("a loader cannot apply relocation type %d at %#x", r.Type, r.Address)
	}
	if r.Address > uint64(len(m.Bytes)) || copy(m.Bytes[r.Address:], encoded) < len(encoded) {
		return fmt.Errorf("the relocation at %#x lies outside the image", r.Address)
	}
	return nil
}

// Variable returns the memory of a device variable.
func (m *Module) Variable(name string) (Buffer, bool) {
	for _, s := range m.Object.Symbols() {
		if size := uint64(len(m.Bytes)); s.Name == name && s.Defined && s.Value <= size && s.Size <= size-s.Value {
			return Buffer{m.Address + s.Value, m.Bytes[s.Value:][:s.Size]}, true
		}
	}
	return Buffer{}, false
}

// Kernel is what a launch needs to know of a kernel. For one that has no symbol, fill it in by hand.
type Kernel struct {
	Descriptor           uint64 // its address on the GPU
	Metadata             codeobj.Metadata
	LDSSize, ScratchSize uint32 // what the packet says, short of dynamic LDS
}

// dynamicStack is what HIP gives a kernel whose stack has no known bound, at most.
const dynamicStack = 16 << 10

// Kernel returns the named kernel.
func (m *Module) Kernel(name string) (Kernel, error) {
	k := m.Object.Kernel(name)
	if k == nil {
		return Kernel{}, fmt.Errorf("the code object has no kernel %q", name)
	}
	return KernelAt(m.Address, k), nil
}

// KernelAt describes a kernel of a code object that was loaded at base.
func KernelAt(base uint64, k *codeobj.Kernel) Kernel {
	kernel := Kernel{base + k.DescriptorAddress, k.Metadata, k.Descriptor.LDSSize, k.Descriptor.ScratchSize}
	if k.Descriptor.DynamicStack() {
		kernel.ScratchSize = max(kernel.ScratchSize, dynamicStack)
	}
	return kernel
}
