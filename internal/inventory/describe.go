package inventory

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/irkernels"
	"github.com/wavegraft/wavegraft/internal/names"
)

// Object describes one entry.
type Object struct {
	File    string         `json:"file"`
	Member  string         `json:"member,omitempty"`
	Index   int            `json:"index"`
	Bundle  int            `json:"bundle,omitempty"`
	Target  string         `json:"target"`
	Kind    container.Kind `json:"kind"`
	Size    int64          `json:"size"`
	URI     string         `json:"uri,omitempty"`
	Kernels []Kernel       `json:"kernels,omitzero"`
}

// Kernel describes one kernel.
type Kernel struct {
	Name       string `json:"name"`
	Demangled  string `json:"demangled"`
	*Resources        // nil until the code is compiled
	Stub       *Stub  `json:"stub,omitempty"`
}

// Resources is what a kernel takes, as its compiler recorded it.
type Resources struct {
	VGPRs        int   `json:"vgprs"`
	AGPRs        int   `json:"agprs"`
	SGPRs        int   `json:"sgprs"`
	LDS          int   `json:"lds"`
	Scratch      int   `json:"scratch"`
	DynamicStack bool  `json:"dynamic_stack"`
	VGPRSpills   int   `json:"vgpr_spills"`
	SGPRSpills   int   `json:"sgpr_spills"`
	Lanes        int   `json:"lanes"`
	MaxGroupSize int   `json:"max_group_size"`
	Occupancy    int   `json:"occupancy"`
	Args         []Arg `json:"args"`
}

// Arg is an argument that the program passes.
type Arg struct {
	Name   string `json:"name,omitempty"`
	Kind   string `json:"kind"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
}

// Stub is the host function that launches a kernel.
type Stub struct {
	Name    string `json:"name,omitempty"`
	Address uint64 `json:"address"`
}

// Describe yields the entries' descriptions in order. With a filter it reads their kernels too, on
// all cores; an entry whose kernels cannot be read comes with an error.
func Describe(entries []*container.Entry, kernels *names.Filter) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		index := 0
		for batch := range slices.Chunk(entries, min(runtime.GOMAXPROCS(0), 16)) {
			objects, errs := make([]Object, len(batch)), make([]error, len(batch))
			var group sync.WaitGroup
			for i, e := range batch {
				objects[i] = Object{e.File, e.Member, index + i, e.Bundle, e.Target, e.Kind, e.Size, e.URI(), nil}
				if kernels != nil {
					group.Go(func() { objects[i].Kernels, errs[i] = readKernels(e, kernels) })
				}
			}
			group.Wait()
			for i := range batch {
				if !yield(objects[i], errs[i]) {
					return
				}
			}
			index += len(batch)
		}
	}
}

func readKernels(e *container.Entry, filter *names.Filter) ([]Kernel, error) {
	kernels := []Kernel{}
	code, err := e.Bytes()
	if err != nil {
		return kernels, err
	}
	all, err := parseKernels(e.Kind, code)
	if err != nil {
		return kernels, fmt.Errorf("%s: the code for %s at offset %#x: %w", Place(e.File, e.Member), e.Target, e.Offset(), err)
	}
	for _, k := range all {
		if !filter.Matches(k.Name) {
			continue
		}
		if stub, ok := e.Stub(k.Name); ok {
			k.Stub = (*Stub)(&stub)
		}
		k.Demangled = names.Demangle(k.Name)
		kernels = append(kernels, k)
	}
	return kernels, nil
}

func parseKernels(kind container.Kind, code []byte) ([]Kernel, error) {
	var kernels []Kernel
	if !kind.IsMachineCode() {
		read := irkernels.Bitcode
		if kind == container.SPIRV {
			read = irkernels.SPIRV
		}
		symbols, err := read(code)
		for _, name := range symbols {
			kernels = append(kernels, Kernel{Name: name})
		}
		return kernels, err
	}
	object, err := codeobj.Parse(code)
	if err != nil {
		return nil, err
	}
	for _, k := range object.Kernels {
		kernels = append(kernels, Kernel{Name: k.Name, Resources: resourcesOf(object, k)})
	}
	return kernels, nil
}

func resourcesOf(object *codeobj.Object, k *codeobj.Kernel) *Resources {
	m := &k.Metadata
	r := &Resources{
		VGPRs: m.VGPRs, AGPRs: m.AGPRs, SGPRs: m.SGPRs, LDS: m.LDS, Scratch: m.Scratch, DynamicStack: m.DynamicStack,
		VGPRSpills: m.VGPRSpills, SGPRSpills: m.SGPRSpills, Lanes: k.Descriptor.Lanes(), MaxGroupSize: m.MaxGroupSize,
		Occupancy: object.Target.Processor.Occupancy(k.Usage()), Args: []Arg{},
	}
	for _, arg := range m.Args {
		if !arg.Hidden() {
			r.Args = append(r.Args, Arg{arg.Name, arg.Kind, arg.Offset, arg.Size})
		}
	}
	return r
}
