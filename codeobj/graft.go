package codeobj

import (
	"errors"
	"fmt"
)

// Graft is new code for a code object. The caller lays the code out, padding at its end included;
// the writers add descriptors, symbols, metadata and a line table.
type Graft struct {
	Text      []byte
	Functions []Function // Address is an offset in Text
	Kernels   []GraftKernel

	DataSize    uint64   // bytes of zeroed, writable memory, DataOffset(len(Text)) past the start of Text
	DataSymbols []Symbol // Value is an offset in that memory; all become variables that a loader can look up

	Notes []Note    // the caller's own; Object.Notes gives them back
	Lines []LineRow // Address is an offset in Text; no row reaches into the next function
}

// GraftKernel is a kernel whose code lies in a Graft.
type GraftKernel struct {
	Name       string     // if empty, the kernel gets a descriptor but no symbol and no metadata
	Entry      uint64     // offset in Text, a multiple of EntryAlignment
	Descriptor Descriptor // the writer sets EntryOffset, and keeps the instruction prefetch within Text
	// Metadata gets its symbol and its LDS and scratch sizes from the fields above. Its register
	// counts are the caller's to set, unless Lanes is 0: then they too come from the descriptor.
	Metadata Metadata
}

// Placement says where a writer put a Graft.
type Placement struct {
	Text, Data  uint64   // addresses
	TextOffset  uint64   // of Text in the file, where it may still be patched
	Descriptors []uint64 // addresses, one for each of Graft.Kernels
}

const pageSize = 4096

// DataOffset returns how far a Graft's data lies from the start of its Text, so that code can
// reach it relative to the program counter.
func DataOffset(textSize uint64) uint64 { return alignUp(textSize, pageSize) }

// OriginalSuffix ends the local symbol that Extend leaves on the former code of a kernel. If that
// name is taken, a dot and a number follow.
const OriginalSuffix = ".original"

// ExtensionAddress returns where Extend will put a Graft's Text.
func (o *Object) ExtensionAddress() uint64 {
	return alignUp(o.file.keptExtent().memoryEnd, pageSize)
}

// Extend returns a copy of o with g in new segments above the others. All code and data keep their
// addresses. A kernel of g that is named like one of o takes its place: the descriptor is
// overwritten, the metadata replaced, and the symbol names the new code.
func (o *Object) Extend(g *Graft) ([]byte, Placement, error) {
	if err := o.CheckWritable(); err != nil {
		return nil, Placement{}, err
	}
	return o.extend(g, ".wavegraft")
}

// Standalone returns a small loadable object, for o's target and version, that holds only g.
func (o *Object) Standalone(g *Graft) ([]byte, Placement, error) {
	if err := o.checkVersion(); err != nil {
		return nil, Placement{}, err
	}
	empty, err := Parse(emptyImage(&o.file.header))
	if err != nil {
		return nil, Placement{}, err
	}
	if len(o.metadata) > 0 {
		empty.notes, empty.metadata = []Note{metadataNote(nil)}, []noteParts{{header: o.metadata[0].header}}
	}
	return empty.extend(g, "")
}

// CheckWritable says why Extend cannot add code to o, or returns nil.
func (o *Object) CheckWritable() error {
	if o.Relocatable {
		return errors.New("the code object is not linked yet: link it first")
	}
	return o.checkVersion()
}

func (o *Object) checkVersion() error {
	switch o.Version {
	case 0:
		return errors.New("code that is not for the HSA runtime can be read but not changed")
	case 2:
		return errors.New("code object version 2 can be read but not changed")
	}
	return nil
}

func (g *Graft) check() error {
	size := uint64(len(g.Text))
	if g.DataSize >= addressLimit {
		return fmt.Errorf("%d bytes of data fit in no GPU", g.DataSize)
	}
	for _, f := range g.Functions {
		if !fits(f.Address, f.Size, size) {
			return fmt.Errorf("function %q ends past the %d bytes of code", f.Name, size)
		}
	}
	for _, s := range g.DataSymbols {
		if g.DataSize == 0 || !fits(s.Value, s.Size, g.DataSize) {
			return fmt.Errorf("variable %q ends past the %d bytes of data", s.Name, g.DataSize)
		}
	}
	seen := make(map[string]bool, len(g.Kernels))
	for i := range g.Kernels {
		k := &g.Kernels[i]
		if k.Entry >= size || k.Entry%EntryAlignment != 0 {
			return fmt.Errorf("kernel %q starts at %#x, which is not a multiple of %d within the %d bytes of code",
				k.Name, k.Entry, EntryAlignment, size)
		}
		if seen[k.Name] {
			return fmt.Errorf("kernel %q is given twice", k.Name)
		}
		seen[k.Name] = k.Name != ""
	}
	return nil
}
