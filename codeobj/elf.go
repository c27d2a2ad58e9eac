package codeobj

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotCodeObject is what Parse returns for bytes that do not start as a code object does.
var ErrNotCodeObject = errors.New("not an AMD GPU code object")

var le = binary.LittleEndian

const (
	headerSize  = 64
	programSize = 56
	sectionSize = 64
	symbolSize  = 24
	relaSize    = 24

	osABIHSA = 64

	// addressLimit keeps sums of addresses and sizes from wrapping. No GPU has more address bits.
	addressLimit = 1 << 48
)

// elfFile holds the headers as they are in the file, which elf.File hides and the writers need,
// and refers to the contents without copying them.
type elfFile struct {
	image    []byte
	header   elf.Header64
	programs []elf.Prog64
	sections []section
	placed   []*section // those with an address and a size, by address
	segments []Segment

	strings      map[uint32]string // string tables, by section
	nameBudget   int
	symbolTables map[uint32][]Symbol // by section
}

type section struct {
	elf.Section64
	number uint16 // as symbols give it
	name   string
	data   []byte
}

func (s *section) is(kind elf.SectionType) bool  { return elf.SectionType(s.Type) == kind }
func (s *section) has(flag elf.SectionFlag) bool { return elf.SectionFlag(s.Flags)&flag != 0 }

func (s *section) holdsRelocations() bool { return s.is(elf.SHT_RELA) } //nolint:misspell // the ELF name

func (s *section) segment() Segment {
	return Segment{s.Addr, s.Size, s.data, s.has(elf.SHF_WRITE), s.has(elf.SHF_EXECINSTR)}
}

func readELF(image []byte) (*elfFile, error) {
	// Names may share bytes of their table, so only a budget keeps reading them linear.
	f := &elfFile{image: image, strings: make(map[uint32]string), nameBudget: 16*len(image) + 1<<20}
	for _, step := range []func() error{f.readHeader, f.readSections, f.placeSections, f.readSegments} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *elfFile) relocatable() bool { return elf.Type(f.header.Type) == elf.ET_REL }

func (f *elfFile) readHeader() error {
	if !bytes.HasPrefix(f.image, []byte(elf.ELFMAG)) {
		return ErrNotCodeObject
	}
	h := &f.header
	if _, err := binary.Decode(f.image, le, h); err != nil {
		return fmt.Errorf("ELF header is cut off after %d bytes", len(f.image))
	}
	switch {
	case elf.Machine(h.Machine) != elf.EM_AMDGPU || elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64:
		return fmt.Errorf("%w: it is an %v file for %v", ErrNotCodeObject, elf.Class(h.Ident[elf.EI_CLASS]), elf.Machine(h.Machine))
	case h.Shoff == 0:
		return errors.New("code object has no section headers, without which no runtime loads it")
	case h.Shentsize != sectionSize || h.Phnum > 0 && h.Phentsize != programSize:
		return fmt.Errorf("ELF header gives its tables entries of %d and %d bytes", h.Phentsize, h.Shentsize)
	}
	return nil
}

// span returns a range of the file, or an error that calls it what.
func (f *elfFile) span(what string, offset, size uint64) ([]byte, error) {
	if !fits(offset, size, uint64(len(f.image))) {
		return nil, fmt.Errorf("%s (%d bytes at offset %#x) ends past the code object's %d bytes", what, size, offset, len(f.image))
	}
	return f.image[offset : offset+size : offset+size], nil
}

// decodeTable decodes as many entries as data holds whole.
func decodeTable[T any](data []byte) []T {
	var entry T
	table := make([]T, len(data)/binary.Size(entry))
	_, _ = binary.Decode(data, le, table) // cannot fail: the table was sized to the data
	return table
}

func (f *elfFile) readSections() error {
	first, err := f.span("section table", f.header.Shoff, sectionSize)
	if err != nil {
		return err
	}
	// Counts that overflow the header's 16 bits are kept in the first section.
	overflow := decodeTable[elf.Section64](first)[0]
	count, names := cmp.Or(uint64(f.header.Shnum), min(overflow.Size, addressLimit)), uint32(f.header.Shstrndx)
	if elf.SectionIndex(names) == elf.SHN_XINDEX {
		names = overflow.Link
	}
	table, err := f.span("section table", f.header.Shoff, count*sectionSize)
	if err != nil {
		return err
	}
	total := 0
	for i, header := range decodeTable[elf.Section64](table) {
		s := section{Section64: header, number: uint16(i)}
		if !s.is(elf.SHT_NOBITS) && !s.is(elf.SHT_NULL) {
			if s.data, err = f.span(fmt.Sprint("section ", i), s.Off, s.Size); err != nil {
				return err
			}
		}
		if total += len(s.data); total > len(f.image) {
			return fmt.Errorf("section %d at offset %#x overlaps others", i, s.Off)
		}
		f.sections = append(f.sections, s)
	}
	for i := range f.sections {
		if f.sections[i].name, err = f.name(names, f.sections[i].Name); err != nil {
			return fmt.Errorf("section %d: %w", i, err)
		}
	}
	return nil
}

// name returns the string at offset in the string table that is section number table.
func (f *elfFile) name(table, offset uint32) (string, error) {
	if offset == 0 {
		return "", nil
	}
	text, ok := f.strings[table]
	if !ok && uint64(table) < uint64(len(f.sections)) {
		text = string(f.sections[table].data)
		f.strings[table] = text
	}
	if uint64(offset) >= uint64(len(text)) {
		return "", fmt.Errorf("name at %#x lies outside its string table", offset)
	}
	name, _, _ := strings.Cut(text[offset:], "\x00")
	if f.nameBudget -= len(name); f.nameBudget < 0 {
		return "", errors.New("names add up to many times the size of the code object")
	}
	return name, nil
}

func (f *elfFile) placeSections() error {
	for i := range f.sections {
		if s := &f.sections[i]; s.has(elf.SHF_ALLOC) && s.Size > 0 {
			f.placed = append(f.placed, s)
		}
	}
	if f.relocatable() {
		f.assignAddresses()
	}
	for _, s := range f.placed {
		if !fits(s.Addr, s.Size, addressLimit) {
			return fmt.Errorf("section %q (%d bytes at address %#x) lies outside any GPU's memory", s.name, s.Size, s.Addr)
		}
	}
	slices.SortStableFunc(f.placed, func(a, b *section) int { return cmp.Compare(a.Addr, b.Addr) })
	return nil
}

func (f *elfFile) assignAddresses() {
	var next uint64
	for _, code := range []bool{true, false} {
		for _, s := range f.placed {
			if s.has(elf.SHF_EXECINSTR) == code {
				s.Addr = alignUp(next, min(max(s.Addralign, 1), pageSize))
				next = s.Addr + s.Size
			}
		}
	}
}

func (f *elfFile) readSegments() error {
	if f.relocatable() {
		for _, s := range f.placed {
			f.segments = append(f.segments, s.segment())
		}
		return nil
	}
	table, err := f.span("program header table", f.header.Phoff, uint64(f.header.Phnum)*programSize)
	if err != nil {
		return err
	}
	f.programs = decodeTable[elf.Prog64](table)
	for i, p := range f.programs {
		if elf.ProgType(p.Type) != elf.PT_LOAD || p.Memsz == 0 {
			continue
		}
		data, err := f.span(fmt.Sprint("segment ", i), p.Off, p.Filesz)
		if err != nil {
			return err
		}
		if p.Filesz > p.Memsz || !fits(p.Vaddr, p.Memsz, addressLimit) {
			return fmt.Errorf("segment %d has %d bytes in the file and %d at address %#x", i, p.Filesz, p.Memsz, p.Vaddr)
		}
		flags := elf.ProgFlag(p.Flags)
		f.segments = append(f.segments, Segment{p.Vaddr, p.Memsz, data, flags&elf.PF_W != 0, flags&elf.PF_X != 0})
	}
	slices.SortStableFunc(f.segments, func(a, b Segment) int { return cmp.Compare(a.Address, b.Address) })
	return nil
}

// sectionAt returns the section that contains addr, or nil.
func (f *elfFile) sectionAt(addr uint64) *section {
	i := lastAtOrBefore(f.placed, addr, func(s *section) uint64 { return s.Addr })
	if i < 0 || addr-f.placed[i].Addr >= f.placed[i].Size {
		return nil
	}
	return f.placed[i]
}

// bytesAt returns the n bytes at addr if they are in the file, within one section.
func (f *elfFile) bytesAt(addr, n uint64) ([]byte, bool) {
	s := f.sectionAt(addr)
	if s == nil || !fits(addr-s.Addr, n, uint64(len(s.data))) {
		return nil, false
	}
	return s.data[addr-s.Addr:][:n], true
}

// indexOfType returns the number of the first section of a type, or -1.
func (f *elfFile) indexOfType(kind elf.SectionType) int {
	return slices.IndexFunc(f.sections, func(s section) bool { return s.is(kind) })
}

// indexOfName returns the number of the first section with a name, or -1.
func (f *elfFile) indexOfName(name string) int {
	return slices.IndexFunc(f.sections, func(s section) bool { return s.name == name })
}
