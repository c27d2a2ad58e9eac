package codeobj

import (
	"debug/elf"
	"encoding/binary"

	"github.com/wavegraft/wavegraft/target"
)

// emptyImage returns a linked code object that holds nothing, with the identity of another. Its
// tables are placeholders, which Extend replaces as it does a linker's.
func emptyImage(like *elf.Header64) []byte {
	const programRoom = 8 // its own three, a note and the three segments of a graft fit
	dynamic := []elf.Dyn64{
		{Tag: int64(elf.DT_SYMTAB)}, {Tag: int64(elf.DT_SYMENT), Val: symbolSize}, {Tag: int64(elf.DT_STRTAB)},
		{Tag: int64(elf.DT_STRSZ)}, {Tag: int64(elf.DT_GNU_HASH)}, {Tag: int64(elf.DT_HASH)}, {Tag: int64(elf.DT_NULL)},
	}
	const dynsym, dynstr = 1, 4 // section numbers
	image := make([]byte, headerSize+programRoom*programSize, pageSize)
	names := []byte{0}
	sections := []elf.Section64{{}}
	add := func(name string, kind elf.SectionType, link uint32, entrySize uint64, data []byte) *elf.Section64 {
		image = padTo(image, 8)
		at := uint64(len(image))
		sections = append(sections, elf.Section64{
			Name: addString(&names, name), Type: uint32(kind), Flags: uint64(elf.SHF_ALLOC),
			Addr: at, Off: at, Size: uint64(len(data)), Link: link, Addralign: 8, Entsize: entrySize,
		})
		image = append(image, data...)
		return &sections[len(sections)-1]
	}
	add(".dynsym", elf.SHT_DYNSYM, dynstr, symbolSize, make([]byte, symbolSize)).Info = 1
	add(".gnu.hash", elf.SHT_GNU_HASH, dynsym, 0, nil)
	add(".hash", elf.SHT_HASH, dynsym, 4, nil)
	add(".dynstr", elf.SHT_STRTAB, 0, 0, []byte{0})
	tags := *add(".dynamic", elf.SHT_DYNAMIC, dynstr, 16, encode(nil, dynamic))
	programs := []elf.Prog64{
		program(elf.PT_PHDR, elf.PF_R, headerSize, headerSize, 3*programSize, 8),
		program(elf.PT_LOAD, elf.PF_R, 0, 0, uint64(len(image)), pageSize),
		program(elf.PT_DYNAMIC, elf.PF_R, tags.Off, tags.Addr, tags.Size, 8),
	}
	ownName := addString(&names, ".shstrtab")
	sections = append(sections, elf.Section64{
		Name: ownName, Type: uint32(elf.SHT_STRTAB), Off: uint64(len(image)), Size: uint64(len(names)), Addralign: 1,
	})
	image = padTo(append(image, names...), 8)

	encode(image[:0], elf.Header64{
		Ident: like.Ident, Type: uint16(elf.ET_DYN), Machine: like.Machine, Version: uint32(elf.EV_CURRENT), Flags: like.Flags,
		Ehsize: headerSize, Phoff: headerSize, Phentsize: programSize, Phnum: uint16(len(programs)),
		Shoff: uint64(len(image)), Shentsize: sectionSize, Shnum: uint16(len(sections)), Shstrndx: uint16(len(sections) - 1),
	})
	encode(image[:headerSize], programs)
	return encode(image, sections)
}

func program(kind elf.ProgType, flags elf.ProgFlag, offset, addr, size, align uint64) elf.Prog64 {
	return elf.Prog64{Type: uint32(kind), Flags: uint32(flags), Off: offset, Vaddr: addr, Paddr: addr, Filesz: size, Memsz: size, Align: align}
}

// encode appends one of debug/elf's records, or a slice of them.
func encode(to []byte, records any) []byte {
	to, _ = binary.Append(to, le, records) // cannot fail: the records have fixed sizes
	return to
}

// addString appends a name to a string table and returns its offset.
func addString(table *[]byte, name string) uint32 {
	offset := uint32(len(*table))
	*table = append(append(*table, name...), 0)
	return offset
}

// Empty returns a code object of version 4 that holds nothing and suits every variant of a processor.
// Its Standalone method makes code objects where there is no compiler.
func Empty(p *target.Processor) (*Object, error) {
	const version, anyXNACK, anySRAMECC = 4, 1 << 8, 1 << 10
	header := elf.Header64{Machine: uint16(elf.EM_AMDGPU), Flags: uint32(p.ELFMachine)}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT), osABIHSA, version-2))
	if p.HasXNACK {
		header.Flags |= anyXNACK
	}
	if p.HasSRAMECC {
		header.Flags |= anySRAMECC
	}
	return Parse(emptyImage(&header))
}
