package container

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// SPIRVTarget is the target of SPIR-V, which runs on every GPU.
const SPIRVTarget = "amdgcnspirv"

// osABIHSA marks compute code. Other code objects, such as shaders, have the flags of version 3.
const osABIHSA elf.OSABI = 64

// bareObject is a code object in no bundle.
type bareObject struct{ entry *Entry }

func isCodeObject(head []byte) bool {
	return len(head) >= 20 && has(head, elfMagic) && elf.Class(head[elf.EI_CLASS]) == elf.ELFCLASS64 &&
		elf.Machine(le.Uint16(head[18:])) == elf.EM_AMDGPU
}

// KindOf tells the kind of bare code from its first 20 bytes. It returns "" for anything else.
func KindOf(code []byte) Kind {
	switch {
	case has(code, bitcodeMagic):
		return Bitcode
	case has(code, spirvMagic):
		return SPIRV
	case !isCodeObject(code):
		return ""
	case elf.Type(le.Uint16(code[16:])) == elf.ET_REL:
		return Relocatable
	}
	return Loadable
}

// parseCodeObject finds the end of a code object, which no one field holds.
func (r *reader) parseCodeObject(room region) (*unit, error) {
	object, err := parseELF(room)
	if err != nil {
		return nil, err
	}
	if room, err = object.extent(); err != nil {
		return nil, err
	}
	e, err := r.newEntry(room, "")
	if err != nil {
		return nil, err
	}
	return &unit{at: room, entries: []*Entry{e}, part: &bareObject{e}}, nil
}

// newEntry describes the code in data. Label is the target that its container gives it, if any.
// Compressed data is read forwards only, and to its end, so that what is listed can be extracted.
func (r *reader) newEntry(data region, label string) (*Entry, error) {
	e := &Entry{File: r.name, Member: r.member, Target: canonical(label), Size: data.size, data: data, reader: r}
	_, compressed := data.source.(*inflated)
	if compressed {
		if data.size > maxInflatedEntry {
			return nil, fmt.Errorf("it inflates to %d bytes, over the limit of %d", data.size, maxInflatedEntry)
		}
		if r.file.survey && label != "" {
			return e, nil
		}
	}
	head, err := data.first(headSize).bytes()
	if err == nil && compressed && KindOf(head) != "" && data.size > headSize {
		_, err = data.from(data.size - 1).bytes()
	}
	if err != nil {
		return nil, err
	}
	switch e.Kind = KindOf(head); e.Kind {
	case Bitcode:
	case SPIRV:
		e.Target = SPIRVTarget
	case Loadable, Relocatable:
		return e, e.describeELF(head)
	default:
		return nil, fmt.Errorf("it is no AMD GPU code object, bitcode or SPIR-V: it starts with the bytes % x", head[:min(len(head), 8)])
	}
	return e, nil
}

func (e *Entry) describeELF(head []byte) error {
	var header elf.Header64
	if _, err := binary.Decode(head, le, &header); err != nil {
		return errors.New("the file is cut short inside the ELF header")
	}
	if _, err := e.data.slice("the section table", header.Shoff, uint64(header.Shnum)*sectionHeaderSize); err != nil {
		return err
	}
	// The runtime goes by the label, but before version 4 labels lack the features.
	version := int(header.Ident[elf.EI_ABIVERSION]) + 2
	if elf.OSABI(header.Ident[elf.EI_OSABI]) != osABIHSA {
		version = 3
	}
	own, err := target.FromELF(version, header.Flags)
	if _, compressed := e.data.source.(*inflated); err != nil && version == 2 && !compressed {
		own = targetOfISANote(e.data)
	}
	switch {
	case own.Processor != nil && (e.Target == "" || version < 4):
		e.Target = own.String()
	case e.Target == "":
		e.Target = fmt.Sprintf("unknown-%#02x", uint8(header.Flags))
	}
	return nil
}

// targetOfISANote serves the earliest code objects, whose header names no processor.
func targetOfISANote(data region) target.ID {
	// The note's type, its owner, and the lengths of "AMD" and "AMDGPU", which follow the version.
	const isaNote = "\x03\x00\x00\x00AMD\x00\x04\x00\x07\x00"
	object, err := parseELF(data)
	if err != nil {
		return target.ID{}
	}
	for _, s := range object.sections {
		if elf.SectionType(s.Type) != elf.SHT_NOTE {
			continue
		}
		notes, _ := data.read("a note", s.Off, min(s.Size, 4096))
		if _, v, ok := bytes.Cut(notes, []byte(isaNote)); ok && len(v) >= 12 {
			id, _ := target.FromISANote(int(le.Uint32(v)), int(le.Uint32(v[4:])), int(le.Uint32(v[8:])))
			return id
		}
	}
	return target.ID{}
}

// canonical spells a known target as LLVM does, and leaves any other as it is.
func canonical(label string) string {
	if id, err := target.Parse(label); err == nil {
		return id.String()
	}
	return label
}

// labelOf returns the target in a bundle entry's id, "kind-arch-vendor-os[-environment]-target".
// It returns false for host code and other vendors' code.
func labelOf(id string) (string, bool) {
	fields := strings.SplitN(id, "-", 5)
	if len(fields) < 4 || fields[0] == "host" || !isAMD(fields[1], fields[2]) {
		return "", false
	}
	if len(fields) == 4 {
		return "", true
	}
	return strings.TrimPrefix(strings.TrimPrefix(fields[4], "unknown"), "-"), true
}

func isAMD(arch, vendor string) bool {
	return arch == "amdgcn" || arch == "spirv64" && vendor == "amd"
}
