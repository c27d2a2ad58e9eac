package container

import (
	"debug/pe"
	"strconv"
	"strings"
)

const (
	coffHeaderSize  = 20
	coffSectionSize = 40
	peSignature     = "PE\x00\x00"
	peSignatureAt   = 0x3c
	bigCOFFMagic    = "\x00\x00\xff\xff\x02\x00"
)

// hostCOFF is a Windows object file, executable or DLL.
type hostCOFF struct {
	at       region
	headerAt uint64 // 0 in an object file
	header   pe.FileHeader
	tableAt  uint64
	sections []pe.SectionHeader32
	names    []byte
	holders  []*section
}

// isCOFF tells an object file, which has no magic, by its machine, the lack of an optional header,
// and the start of its first section's name.
func isCOFF(head []byte) bool {
	if len(head) <= coffHeaderSize {
		return false
	}
	machine := le.Uint16(head)
	return has(head, bigCOFFMagic) || (machine == pe.IMAGE_FILE_MACHINE_AMD64 || machine == pe.IMAGE_FILE_MACHINE_ARM64) &&
		le.Uint16(head[16:]) == 0 && head[coffHeaderSize] == '.'
}

func (r *reader) readCOFF(whole region, head []byte) part {
	f := &hostCOFF{at: whole}
	if has(head, peMagic) {
		if len(head) < headSize {
			return nil
		}
		at := uint64(le.Uint32(head[peSignatureAt:]))
		if signature, _ := whole.read("the PE signature", at, 4); string(signature) != peSignature {
			return r.scanWhole(whole)
		}
		f.headerAt = at + 4
	}
	if err := f.readTables(has(head, bigCOFFMagic)); err != nil {
		r.damage(whole, err)
		return r.scanWhole(whole)
	}
	for i, header := range f.sections {
		if header.PointerToRawData == 0 || header.Characteristics&pe.IMAGE_SCN_MEM_EXECUTE != 0 {
			continue
		}
		size := header.SizeOfRawData
		if f.isLinked() {
			size = min(size, header.VirtualSize)
		}
		data, err := whole.slice("section "+strconv.Itoa(i+1), uint64(header.PointerToRawData), uint64(size))
		if err != nil {
			r.damage(whole, err)
			data = whole.from(int64(header.PointerToRawData))
		}
		f.holders = append(f.holders, newSection(i, f.sectionName(header), data))
	}
	r.readSections(f.holders)
	return f
}

func (f *hostCOFF) isLinked() bool { return f.headerAt != 0 }

// readTables also reads the layout of /bigobj, which has wider counts and symbols.
func (f *hostCOFF) readTables(big bool) error {
	if err := f.at.decode("the COFF header", f.headerAt, &f.header); err != nil {
		return err
	}
	f.tableAt = f.headerAt + coffHeaderSize + uint64(f.header.SizeOfOptionalHeader)
	counts := struct{ Sections, SymbolsAt, Symbols uint32 }{
		uint32(f.header.NumberOfSections), f.header.PointerToSymbolTable, f.header.NumberOfSymbols,
	}
	symbolSize := uint64(pe.COFFSymbolSize)
	if big {
		f.tableAt, symbolSize = 56, 20
		if err := f.at.decode("the COFF header", 44, &counts); err != nil {
			return err
		}
	}
	var err error
	f.sections, err = table[pe.SectionHeader32](f.at, "the section table", f.tableAt, uint64(counts.Sections))
	if err != nil || counts.SymbolsAt == 0 {
		return err
	}
	at := uint64(counts.SymbolsAt) + uint64(counts.Symbols)*symbolSize
	var size uint32
	if err := f.at.decode("the string table", at, &size); err != nil {
		return err
	}
	f.names, err = f.at.read("the string table", at, uint64(size))
	return err
}

func (f *hostCOFF) sectionName(header pe.SectionHeader32) string {
	name := nameAt(header.Name[:], 0)
	if digits, long := strings.CutPrefix(name, "/"); long {
		if offset, err := strconv.ParseUint(digits, 10, 32); err == nil {
			return nameAt(f.names, offset)
		}
	}
	return name
}
