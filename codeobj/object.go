// Package codeobj reads and writes one AMD GPU code object: its kernels, functions, descriptors,
// metadata and source lines. It reads versions 2 to 6, linked or not, and needs no ROCm.
package codeobj

import (
	"debug/elf"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/target"
)

// Object is a parsed code object. It is safe for concurrent use. Callers must not change it, nor
// the slices that its methods return.
//
// Addresses are those of the ELF file. An object that is not linked yet has none, so its sections
// are laid out one after another, code first, from address 0.
type Object struct {
	Target      target.ID
	Version     int        // 2 to 6; 0 for code that is not for HSA, such as a graphics shader
	Relocatable bool       // not linked yet, so it cannot be loaded
	Kernels     []*Kernel  // by entry address
	Functions   []Function // by address, kernels' code too; one name per address
	// MissingDescriptors lists the symbols that the metadata names and the object does not define.
	MissingDescriptors []string

	file        *elfFile
	symbols     []Symbol
	relocations []Relocation
	notes       []Note
	metadata    []noteParts // one for each metadata note
	byName      map[string]*Kernel
	debug       func() *debugInfo
	derived     sync.Map // by type
}

// Function is a run of code with a name.
type Function struct {
	Name          string
	Address, Size uint64
}

// Segment is a part of the object that the loader puts in memory.
type Segment struct {
	Address, Size        uint64
	Data                 []byte // the rest, up to Size, is zero
	Writable, Executable bool
}

// Section is a part of the object that has an address.
type Section struct {
	Name string
	Segment
}

// Parse reads a code object. It keeps image, which must not change afterwards. Debug information
// is not read until it is asked for.
func Parse(image []byte) (*Object, error) {
	file, err := readELF(image)
	if err != nil {
		return nil, err
	}
	o := &Object{file: file, Relocatable: file.relocatable()}
	o.debug = sync.OnceValue(o.readDebugInfo)
	for _, step := range []func() error{o.readNotes, o.readTarget, o.readSymbols, o.readKernels} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	o.findFunctions()
	return o, nil
}

// Image returns the bytes that the object was parsed from.
func (o *Object) Image() []byte { return o.file.image }

// Derived returns what derive makes of o. That runs once for each object and type T, so a
// package that keeps an analysis with its object names a type of its own.
func Derived[T any](o *Object, derive func() T) T {
	once, _ := o.derived.LoadOrStore((*T)(nil), sync.OnceValue(derive))
	return once.(func() T)()
}

// Kernel returns the kernel with the given symbol name, or nil.
func (o *Object) Kernel(name string) *Kernel { return o.byName[name] }

// FunctionAt returns the function that contains addr.
func (o *Object) FunctionAt(addr uint64) (Function, bool) {
	i := lastAtOrBefore(o.Functions, addr, func(f Function) uint64 { return f.Address })
	if i < 0 || addr-o.Functions[i].Address >= o.Functions[i].Size {
		return Function{}, false
	}
	return o.Functions[i], true
}

// Code returns the bytes from addr to the end of its executable section, or nil if addr is in none.
func (o *Object) Code(addr uint64) []byte {
	s := o.file.sectionAt(addr)
	if s == nil || !s.has(elf.SHF_EXECINSTR) || len(s.data) == 0 {
		return nil
	}
	return s.data[addr-s.Addr:]
}

// FileOffset returns where in Image the byte at addr lies. It reports false for zero-filled memory.
func (o *Object) FileOffset(addr uint64) (uint64, bool) {
	s := o.file.sectionAt(addr)
	if s == nil || len(s.data) == 0 {
		return 0, false
	}
	return s.Off + addr - s.Addr, true
}

// maxZeroRead bounds what Read makes up for memory that has no bytes in the file.
const maxZeroRead = 16 << 20

// Read returns the n bytes at addr as the loader finds them, before it applies relocations. It
// reports false if they do not lie within one segment, or need more than 16 MiB of zero fill.
func (o *Object) Read(addr uint64, n int) ([]byte, bool) {
	segments := o.file.segments
	i := lastAtOrBefore(segments, addr, func(s Segment) uint64 { return s.Address })
	if i < 0 || n < 0 || !fits(addr-segments[i].Address, uint64(n), segments[i].Size) {
		return nil, false
	}
	data := segments[i].Data
	data = data[min(addr-segments[i].Address, uint64(len(data))):]
	if n <= len(data) {
		return data[:n:n], true
	}
	if n-len(data) > maxZeroRead {
		return nil, false
	}
	return slices.Concat(data, make([]byte, n-len(data))), true
}

// Segments returns what the loader puts in memory, by address.
func (o *Object) Segments() []Segment { return o.file.segments }

// Sections returns the sections that have an address and are not empty, by address.
func (o *Object) Sections() []Section {
	sections := make([]Section, len(o.file.placed))
	for i, s := range o.file.placed {
		sections[i] = Section{s.name, s.segment()}
	}
	return sections
}

// lastAtOrBefore returns the index of the last element of a sorted slice whose address is at most
// addr, or -1.
func lastAtOrBefore[T any](sorted []T, addr uint64, address func(T) uint64) int {
	i, _ := slices.BinarySearchFunc(sorted, addr, func(element T, addr uint64) int {
		if address(element) <= addr {
			return -1
		}
		return 1
	})
	return i - 1
}

// fits reports whether size bytes at offset lie within limit, without overflow.
func fits(offset, size, limit uint64) bool { return offset <= limit && size <= limit-offset }

func alignUp(n, to uint64) uint64 { return (n + to - 1) / to * to }
