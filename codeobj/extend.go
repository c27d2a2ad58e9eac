package codeobj

import (
	"debug/elf"
	"errors"
	"slices"
)

// extension is an object with a graft being added. The file will hold the old loaded bytes where
// they were; then the graft's code; then one read-only segment with new descriptors and the loaded
// tables that grow; then the sections that are not loaded; and last the section table, from which
// the HSA loader takes the file's length.
type extension struct {
	old   *Object
	kept  extent
	graft *Graft
	Placement

	sections []*section // the old ones keep their numbers
	tables   []*section // those of the read-only segment

	text, data, descriptors     *section
	tablesOffset, tablesAddress uint64
}

func (o *Object) extend(g *Graft, suffix string) ([]byte, Placement, error) {
	if err := g.check(); err != nil {
		return nil, Placement{}, err
	}
	e := &extension{old: o, kept: o.file.keptExtent(), graft: g}
	for _, s := range o.file.sections {
		e.sections = append(e.sections, &s)
	}
	if names := int(o.file.header.Shstrndx); names == 0 || names >= len(e.sections) || len(e.sections) > maxSections {
		return nil, Placement{}, errors.New("the code object has too many sections to be extended, or no names for them")
	}
	e.place(suffix)
	e.writeNotes()
	for _, step := range []func() error{e.writeSymbols, e.writeLines} {
		if err := step(); err != nil {
			return nil, Placement{}, err
		}
	}
	return e.image(), e.Placement, nil
}

// maxSections leaves room for the added sections below the reserved numbers.
const maxSections = int(elf.SHN_LORESERVE) - 16

// add appends a section.
func (e *extension) add(name string, kind elf.SectionType, flags elf.SectionFlag, align uint64) *section {
	names := e.sections[e.old.file.header.Shstrndx]
	names.data = slices.Clip(names.data)
	s := &section{number: uint16(len(e.sections)), name: name, Section64: elf.Section64{
		Name: addString(&names.data, name), Type: uint32(kind), Flags: uint64(flags), Addralign: align,
	}}
	e.sections = append(e.sections, s)
	return s
}

// replace gives a section new contents. A loaded one moves to the read-only segment.
func (e *extension) replace(s *section, data []byte) {
	s.data = data
	if s.has(elf.SHF_ALLOC) && !slices.Contains(e.tables, s) {
		e.tables = append(e.tables, s)
	}
}

// place decides the addresses of the code, the data and the descriptors.
func (e *extension) place(suffix string) {
	g := e.graft
	e.Text, e.TextOffset = e.old.ExtensionAddress(), alignUp(e.kept.fileEnd, pageSize)
	e.Data = e.Text + DataOffset(uint64(len(g.Text)))
	e.tablesOffset = alignUp(e.TextOffset+uint64(len(g.Text)), DescriptorSize)
	e.tablesAddress = alignUp(e.Data+g.DataSize, pageSize) + e.tablesOffset%pageSize
	if len(g.Text) > 0 {
		e.text = e.add(".text"+suffix, elf.SHT_PROGBITS, elf.SHF_ALLOC|elf.SHF_EXECINSTR, EntryAlignment)
		e.text.Addr, e.text.Off, e.text.Size, e.text.data = e.Text, e.TextOffset, uint64(len(g.Text)), g.Text
	}
	if g.DataSize > 0 {
		e.data = e.add(".bss"+suffix, elf.SHT_NOBITS, elf.SHF_ALLOC|elf.SHF_WRITE, pageSize)
		e.data.Addr, e.data.Off, e.data.Size = e.Data, e.TextOffset, g.DataSize
	}
	var fresh uint64
	e.Descriptors = make([]uint64, len(g.Kernels))
	// Those without a name go first: llvm-objdump takes a descriptor to reach up to the next symbol.
	for _, named := range []bool{false, true} {
		for i := range g.Kernels {
			if old := e.replaced(&g.Kernels[i]); old != nil {
				e.Descriptors[i] = old.DescriptorAddress
			} else if named == (g.Kernels[i].Name != "") {
				e.Descriptors[i] = e.tablesAddress + fresh
				fresh += DescriptorSize
			}
		}
	}
	if fresh > 0 { // first among the tables, so at tablesAddress
		e.descriptors = e.add(".rodata"+suffix, elf.SHT_PROGBITS, elf.SHF_ALLOC, DescriptorSize)
		e.replace(e.descriptors, make([]byte, fresh))
	}
}

// replaced returns the old kernel whose place k takes, or nil.
func (e *extension) replaced(k *GraftKernel) *Kernel {
	if k.Name == "" {
		return nil
	}
	return e.old.Kernel(k.Name)
}

// extent is the part of an object that an extension leaves in place.
type extent struct{ fileEnd, memoryEnd uint64 }

// keptExtent covers all that is loaded, but for a last segment with nothing but tables that are
// written anew. An object that is extended many times thus holds them once.
func (f *elfFile) keptExtent() extent {
	limit := uint64(addressLimit)
	if n := len(f.segments); n > 1 && !slices.ContainsFunc(f.placed, func(s *section) bool {
		return s.Addr+s.Size > f.segments[n-1].Address && !f.isRewritten(s)
	}) {
		limit = f.segments[n-1].Address
	}
	kept := extent{fileEnd: headerSize}
	for _, p := range f.programs {
		if elf.ProgType(p.Type) == elf.PT_LOAD && p.Memsz > 0 && p.Vaddr < limit {
			kept = extent{max(kept.fileEnd, p.Off+p.Filesz), max(kept.memoryEnd, p.Vaddr+p.Memsz)}
		}
	}
	for _, s := range f.placed {
		if s.Addr >= limit {
			break
		}
		if kept.memoryEnd = max(kept.memoryEnd, s.Addr+s.Size); len(s.data) > 0 {
			kept.fileEnd = max(kept.fileEnd, s.Off+s.Size)
		}
	}
	return kept
}

// isRewritten reports whether s is one of the loaded tables that every extension replaces.
func (f *elfFile) isRewritten(s *section) bool {
	symbols := f.indexOfType(elf.SHT_DYNSYM)
	return s.is(elf.SHT_NOTE) || s.is(elf.SHT_HASH) || s.is(elf.SHT_GNU_HASH) ||
		symbols >= 0 && (int(s.number) == symbols || uint32(s.number) == f.sections[symbols].Link)
}

// writeNotes gathers all notes in one section, since loaders look at only one.
func (e *extension) writeNotes() {
	var first *section
	for _, s := range e.sections {
		switch {
		case !s.is(elf.SHT_NOTE):
		case first == nil:
			first = s
		default:
			s.Type = uint32(elf.SHT_PROGBITS)
			e.replace(s, nil)
		}
	}
	if first == nil {
		first = e.add(".note", elf.SHT_NOTE, 0, 0)
	}
	first.Flags, first.Addralign = first.Flags|uint64(elf.SHF_ALLOC), 4
	e.replace(first, encodeNotes(e.old.notesWith(e.graft)))
}
