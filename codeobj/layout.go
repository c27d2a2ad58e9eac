package codeobj

import (
	"cmp"
	"debug/elf"
	"slices"
)

// image gives every section its place and returns the file.
func (e *extension) image() []byte {
	end := e.tablesOffset
	for _, s := range e.tables {
		end = s.placeAt(end)
		s.Addr = e.tablesAddress + s.Off - e.tablesOffset
	}
	header := e.old.file.header
	programs := e.programs(end)
	header.Phnum = uint16(len(programs))
	if size := uint64(len(programs)) * programSize; !e.isFree(header.Phoff, size) {
		header.Phoff = alignUp(end, 8)
		end = header.Phoff + size
		programs = e.programs(end)
	}
	describeTable(programs, header.Phoff)
	for _, s := range e.sections {
		if !s.has(elf.SHF_ALLOC) && !s.is(elf.SHT_NULL) {
			end = s.placeAt(end)
		}
	}
	header.Shoff, header.Shnum = alignUp(end, 8), uint16(len(e.sections))

	image := make([]byte, header.Shoff, header.Shoff+uint64(len(e.sections))*sectionSize)
	e.copyContents(image)
	e.writeDescriptors(image)
	e.redirectDynamicTags(image)
	encode(image[:0], header)
	encode(image[:header.Phoff], programs)
	for _, s := range e.sections {
		image = encode(image, &s.Section64)
	}
	return image
}

// placeAt puts the section at or after offset, and returns where it ends.
func (s *section) placeAt(offset uint64) uint64 {
	s.Off, s.Size = alignUp(offset, min(max(s.Addralign, 1), DescriptorSize)), uint64(len(s.data))
	return s.Off + s.Size
}

// isFree reports whether the program headers can grow in place, as they can when the tables that
// a linker puts behind them have moved. There, a reader of the loaded image finds them too.
func (e *extension) isFree(offset, size uint64) bool {
	return offset >= headerSize && fits(offset, size, e.kept.fileEnd) &&
		!slices.ContainsFunc(e.sections, func(s *section) bool {
			return s.has(elf.SHF_ALLOC) && len(s.data) > 0 && s.Off < offset+size && offset < s.Off+s.Size
		})
}

// programs returns the program headers, for a read-only segment that ends at an offset.
func (e *extension) programs(tablesEnd uint64) []elf.Prog64 {
	programs := slices.DeleteFunc(slices.Clone(e.old.file.programs), func(p elf.Prog64) bool {
		return elf.ProgType(p.Type) == elf.PT_NOTE || elf.ProgType(p.Type) == elf.PT_LOAD && p.Vaddr >= e.kept.memoryEnd
	})
	if e.text != nil {
		programs = append(programs, program(elf.PT_LOAD, elf.PF_R|elf.PF_X, e.text.Off, e.text.Addr, e.text.Size, pageSize))
	}
	if e.data != nil {
		zeros := program(elf.PT_LOAD, elf.PF_R|elf.PF_W, e.data.Off, e.data.Addr, e.data.Size, pageSize)
		zeros.Filesz = 0
		programs = append(programs, zeros)
	}
	programs = append(programs, program(elf.PT_LOAD, elf.PF_R, e.tablesOffset, e.tablesAddress, tablesEnd-e.tablesOffset, pageSize))
	for _, s := range e.tables {
		if s.is(elf.SHT_NOTE) {
			programs = append(programs, program(elf.PT_NOTE, elf.PF_R, s.Off, s.Addr, s.Size, 4))
		}
	}
	// The HSA loader sizes its allocation by the last loadable segment, which is thus the highest.
	rank := map[elf.ProgType]int{elf.PT_PHDR: -2, elf.PT_LOAD: -1}
	slices.SortStableFunc(programs, func(a, b elf.Prog64) int {
		return cmp.Compare(rank[elf.ProgType(a.Type)], rank[elf.ProgType(b.Type)])
	})
	return programs
}

// describeTable makes the PT_PHDR entry, if there is one, true of a table at offset.
func describeTable(programs []elf.Prog64, offset uint64) {
	if elf.ProgType(programs[0].Type) != elf.PT_PHDR {
		return
	}
	for _, p := range programs {
		if elf.ProgType(p.Type) == elf.PT_LOAD && offset-p.Off < p.Filesz {
			programs[0] = program(elf.PT_PHDR, elf.PF_R, offset, p.Vaddr+offset-p.Off, uint64(len(programs))*programSize, 8)
		}
	}
}

func (e *extension) copyContents(image []byte) {
	old := e.old.file
	copy(image, old.image[:e.kept.fileEnd])
	for i := range old.sections {
		if s := &old.sections[i]; len(s.data) > 0 && s.Off+s.Size <= e.kept.fileEnd && slices.Contains(e.tables, e.sections[i]) {
			clear(image[s.Off:][:s.Size]) // so that nothing finds stale metadata
		}
	}
	for _, s := range e.sections {
		if len(s.data) > 0 {
			copy(image[s.Off:], s.data)
		}
	}
}

func (e *extension) writeDescriptors(image []byte) {
	for i := range e.graft.Kernels {
		k, addr := &e.graft.Kernels[i], e.Descriptors[i]
		d := k.Descriptor
		d.EntryOffset = int64(e.Text + k.Entry - addr)
		d.LimitPrefetch(e.old.Target.Processor, uint64(len(e.graft.Text))-k.Entry)
		home := e.descriptors
		if e.replaced(k) != nil {
			home = e.old.file.sectionAt(addr)
		}
		copy(image[home.Off+addr-home.Addr:], d.Bytes())
	}
}

// redirectDynamicTags points the dynamic section at the tables that moved.
func (e *extension) redirectDynamicTags(image []byte) {
	index := e.old.file.indexOfType(elf.SHT_DYNAMIC)
	if index < 0 {
		return
	}
	values := make(map[elf.DynTag]uint64)
	for _, s := range e.tables {
		switch elf.SectionType(s.Type) {
		case elf.SHT_DYNSYM:
			values[elf.DT_SYMTAB] = s.Addr
		case elf.SHT_STRTAB:
			values[elf.DT_STRTAB], values[elf.DT_STRSZ] = s.Addr, s.Size
		case elf.SHT_HASH:
			values[elf.DT_HASH] = s.Addr
		case elf.SHT_GNU_HASH:
			values[elf.DT_GNU_HASH] = s.Addr
		default:
		}
	}
	dynamic := e.sections[index]
	tags := decodeTable[elf.Dyn64](dynamic.data)
	for i := range tags {
		if value, ok := values[elf.DynTag(tags[i].Tag)]; ok {
			tags[i].Val = value
		}
	}
	if len(tags) > 0 {
		encode(image[:dynamic.Off], tags)
	}
}
