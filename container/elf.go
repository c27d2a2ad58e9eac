package container

import (
	"debug/elf"
	"fmt"
	"slices"
)

const (
	sectionHeaderSize = 64
	programHeaderSize = 56
)

// elfFile holds the tables of a little-endian ELF64 file as they are stored, so that they can be
// changed and written back, which debug/elf's File does not allow.
type elfFile struct {
	at       region
	header   elf.Header64
	sections []elf.Section64
	segments []elf.Prog64
}

func parseELF(at region) (*elfFile, error) {
	f := &elfFile{at: at}
	err := at.decode("the ELF header", 0, &f.header)
	if err != nil {
		return nil, err
	}
	h := &f.header
	if h.Phnum > 0 && h.Phentsize != programHeaderSize || h.Shoff != 0 && h.Shentsize != sectionHeaderSize {
		return nil, fmt.Errorf("the ELF header gives its tables rows of %d and %d bytes", h.Phentsize, h.Shentsize)
	}
	if h.Phnum > 0 {
		if f.segments, err = table[elf.Prog64](at, "the program header table", h.Phoff, uint64(h.Phnum)); err != nil {
			return nil, err
		}
	}
	if h.Shoff == 0 {
		return f, nil
	}
	count := uint64(h.Shnum)
	if count == 0 {
		// A count that does not fit in the header stands in the first row.
		var first elf.Section64
		if err := at.decode("the section table", h.Shoff, &first); err != nil {
			return nil, err
		}
		count = first.Size
	}
	f.sections, err = table[elf.Section64](at, "the section table", h.Shoff, count)
	return f, err
}

// extent returns the file up to the furthest end of its tables, sections and segments.
func (f *elfFile) extent() (region, error) {
	end := max(headSize, f.header.Shoff+uint64(len(f.sections))*sectionHeaderSize)
	if len(f.segments) > 0 {
		end = max(end, f.header.Phoff+uint64(len(f.segments))*programHeaderSize)
	}
	for i := range f.sections {
		data, err := f.section(i)
		if err != nil {
			return region{}, err
		}
		end = max(end, uint64(data.end()-f.at.start))
	}
	for i, p := range f.segments {
		if _, err := f.at.slice(fmt.Sprintf("segment %d", i), p.Off, p.Filesz); err != nil {
			return region{}, err
		}
		end = max(end, p.Off+p.Filesz)
	}
	return f.at.first(int64(end)), nil
}

// section returns the bytes that section i has in the file.
func (f *elfFile) section(i int) (region, error) {
	if i >= len(f.sections) {
		return region{}, fmt.Errorf("there is no section %d", i)
	}
	s := &f.sections[i]
	if kind := elf.SectionType(s.Type); kind == elf.SHT_NOBITS || kind == elf.SHT_NULL {
		return f.at.first(0), nil
	}
	data, err := f.at.slice("it", s.Off, s.Size)
	if err != nil {
		err = fmt.Errorf("section %d: %w", i, err)
	}
	return data, err
}

func (f *elfFile) sectionBytes(i int) ([]byte, error) {
	data, err := f.section(i)
	if err != nil {
		return nil, err
	}
	return data.read(fmt.Sprintf("section %d", i), 0, uint64(data.size))
}

// sectionNames returns the string table that names the sections.
func (f *elfFile) sectionNames() ([]byte, error) {
	if len(f.sections) == 0 {
		return nil, nil
	}
	if elf.SectionIndex(f.header.Shstrndx) == elf.SHN_XINDEX {
		return f.sectionBytes(int(f.sections[0].Link))
	}
	return f.sectionBytes(int(f.header.Shstrndx))
}

// offsetOf returns where in the file the byte that is loaded at address lies.
func (f *elfFile) offsetOf(address uint64) (uint64, bool) {
	for _, p := range f.segments {
		if elf.ProgType(p.Type) == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			return p.Off + address - p.Vaddr, true
		}
	}
	return 0, false
}

// dynamic returns the values of the dynamic segment's tags; none if it is missing or damaged.
func (f *elfFile) dynamic() map[elf.DynTag][]uint64 {
	tags := make(map[elf.DynTag][]uint64)
	i := slices.IndexFunc(f.segments, func(p elf.Prog64) bool { return elf.ProgType(p.Type) == elf.PT_DYNAMIC })
	if i < 0 {
		return tags
	}
	rows, _ := table[elf.Dyn64](f.at, "the dynamic segment", f.segments[i].Off, f.segments[i].Filesz/16)
	for _, row := range rows {
		if elf.DynTag(row.Tag) == elf.DT_NULL {
			break
		}
		tags[elf.DynTag(row.Tag)] = append(tags[elf.DynTag(row.Tag)], row.Val)
	}
	return tags
}

// dynamicTable returns the table that a pair of tags names, or nothing.
func (f *elfFile) dynamicTable(tags map[elf.DynTag][]uint64, address, size elf.DynTag) region {
	if offset, ok := f.offsetOf(first(tags[address])); ok {
		if data, err := f.at.slice("a table", offset, first(tags[size])); err == nil {
			return data
		}
	}
	return f.at.first(0)
}

func first(values []uint64) uint64 {
	if len(values) == 0 {
		return 0
	}
	return values[0]
}
