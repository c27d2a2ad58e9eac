package codeobj

import (
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// Metadata is what the compiler recorded about a kernel. Runtimes fill the dispatch packet from
// it, so it must agree with the descriptor. Keys that have no field here are kept for writing.
type Metadata struct {
	Name, Symbol string
	Language     string
	Args         []Arg // hidden ones too

	KernargSize, KernargAlign int
	MaxGroupSize              int
	RequiredGroupSize         [3]int // zero if any size will do
	Lanes                     int

	VGPRs                  int // as Processor.VectorRegisters counts them, so with the AGPRs
	AGPRs                  int
	SGPRs                  int // with those for VCC, the xnack mask and flat scratch
	VGPRSpills, SGPRSpills int

	LDS          int // bytes per workgroup
	Scratch      int // bytes per lane
	DynamicStack bool

	raw string // the MessagePack map that this was read from
}

// Arg is one argument of a kernel.
type Arg struct {
	Name, TypeName string // often empty
	Offset, Size   int    // in the kernarg segment
	Kind           string // such as "by_value", "global_buffer" or "hidden_block_count_x"
	AddressSpace   string // of a pointer
	PointeeAlign   int    // of a "dynamic_shared_pointer"

	raw string
}

// Hidden reports whether the runtime supplies the argument, not the program.
func (a Arg) Hidden() bool { return strings.HasPrefix(a.Kind, "hidden_") }

// A key ties a key of a MessagePack map to a field.
type key[T any] struct {
	name     string
	field    func(*T) any
	required bool
}

var kernelKeys = newSchema([]key[Metadata]{
	{".agpr_count", func(m *Metadata) any { return &m.AGPRs }, false},
	{".args", func(m *Metadata) any { return &m.Args }, false},
	{".group_segment_fixed_size", func(m *Metadata) any { return &m.LDS }, true},
	{".kernarg_segment_align", func(m *Metadata) any { return &m.KernargAlign }, true},
	{".kernarg_segment_size", func(m *Metadata) any { return &m.KernargSize }, true},
	{".language", func(m *Metadata) any { return &m.Language }, false},
	{".max_flat_workgroup_size", func(m *Metadata) any { return &m.MaxGroupSize }, true},
	{".name", func(m *Metadata) any { return &m.Name }, true},
	{".private_segment_fixed_size", func(m *Metadata) any { return &m.Scratch }, true},
	{".reqd_workgroup_size", func(m *Metadata) any { return &m.RequiredGroupSize }, false},
	{".sgpr_count", func(m *Metadata) any { return &m.SGPRs }, true},
	{".sgpr_spill_count", func(m *Metadata) any { return &m.SGPRSpills }, false},
	{".symbol", func(m *Metadata) any { return &m.Symbol }, true},
	{".uses_dynamic_stack", func(m *Metadata) any { return &m.DynamicStack }, false},
	{".vgpr_count", func(m *Metadata) any { return &m.VGPRs }, true},
	{".vgpr_spill_count", func(m *Metadata) any { return &m.VGPRSpills }, false},
	{".wavefront_size", func(m *Metadata) any { return &m.Lanes }, true},
})

var argKeys = newSchema([]key[Arg]{
	{".address_space", func(a *Arg) any { return &a.AddressSpace }, false},
	{".name", func(a *Arg) any { return &a.Name }, false},
	{".offset", func(a *Arg) any { return &a.Offset }, true},
	{".pointee_align", func(a *Arg) any { return &a.PointeeAlign }, false},
	{".size", func(a *Arg) any { return &a.Size }, true},
	{".type_name", func(a *Arg) any { return &a.TypeName }, false},
	{".value_kind", func(a *Arg) any { return &a.Kind }, true},
})

// schema holds the keys of one kind of map, by name.
type schema[T any] map[string]key[T]

func newSchema[T any](keys []key[T]) schema[T] {
	s := make(schema[T], len(keys))
	for _, k := range keys {
		s[k.name] = k
	}
	return s
}

const kernelsKey = "amdhsa.kernels"

// kernelName returns the name of the kernel that m describes. It need not be m.Name.
func (m *Metadata) kernelName() string {
	if name, ok := strings.CutSuffix(m.Symbol, DescriptorSuffix); ok {
		return name
	}
	return m.Name
}

// takeFrom sets what both a descriptor and the metadata state.
func (m *Metadata) takeFrom(p *target.Processor, d Descriptor) {
	r := d.Registers(p)
	m.LDS, m.Scratch, m.KernargSize = int(d.LDSSize), int(d.ScratchSize), int(d.KernargSize)
	m.Lanes, m.DynamicStack = d.Lanes(), d.DynamicStack()
	m.VGPRs, m.SGPRs = p.VectorRegisters(r.VGPRs, r.AGPRs), r.SGPRs
}

// readMetadata reads every metadata note: a linker leaves one for each of its inputs.
func (o *Object) readMetadata() ([]Metadata, error) {
	var all []Metadata
	for _, n := range o.notes {
		var err error
		switch {
		case n.isMetadata():
			var parts noteParts
			parts, all, err = unpackNote(n.Data, all)
			o.metadata = append(o.metadata, parts)
		case n.isYAMLMetadata():
			all, err = appendYAMLKernels(all, n.Data)
		}
		if err != nil {
			return nil, fmt.Errorf("metadata note: %w", err)
		}
	}
	return all, nil
}

// noteParts is a metadata note, split up for writing.
type noteParts struct {
	header  rawMap // all but the kernels
	kernels []struct{ name, raw string }
}

// unpackNote splits a metadata note up, and appends its kernels to all.
func unpackNote(note []byte, all []Metadata) (noteParts, []Metadata, error) {
	parts := noteParts{header: make(rawMap)}
	r := newUnpacker(string(note))
	r.eachKey(func(name string) {
		if name != kernelsKey {
			parts.header[name] = r.skip()
			return
		}
		r.eachElement(func() {
			var m Metadata
			if m.raw = unpackMap(r, kernelKeys, &m, nil); m.Name == "" && m.Symbol == "" {
				r.fail(errNamelessKernel)
			}
			all = append(all, m)
			parts.kernels = append(parts.kernels, struct{ name, raw string }{m.kernelName(), m.raw})
		})
	})
	return parts, all, r.err
}
