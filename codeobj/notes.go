package codeobj

import (
	"debug/elf"
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// Note is an ELF note.
type Note struct {
	Name string // who defines Type, such as "AMDGPU"
	Type uint32
	Data []byte
}

const noteHeaderSize = 12

func (n Note) isMetadata() bool     { return n.Name == "AMDGPU" && n.Type == 32 }
func (n Note) isYAMLMetadata() bool { return n.Name == "AMD" && n.Type == 10 }
func (n Note) isISAVersion() bool   { return n.Name == "AMD" && n.Type == 3 }

func metadataNote(data []byte) Note { return Note{"AMDGPU", 32, data} }

// Notes returns all the object's notes in file order, the toolchain's and those of a Graft.
func (o *Object) Notes() []Note { return o.notes }

func (o *Object) readNotes() error {
	for i := range o.file.sections {
		s := &o.file.sections[i]
		if !s.is(elf.SHT_NOTE) {
			continue
		}
		align := uint64(4)
		if s.Addralign == 8 {
			align = 8
		}
		for at, size := uint64(0), uint64(len(s.data)); at+noteHeaderSize <= size; {
			nameSize, dataSize := uint64(le.Uint32(s.data[at:])), uint64(le.Uint32(s.data[at+4:]))
			dataAt := alignUp(at+noteHeaderSize+nameSize, align)
			if !fits(dataAt, dataSize, size) {
				return fmt.Errorf("note of %d bytes at offset %#x ends past its section", nameSize+dataSize, s.Off+at)
			}
			name := strings.TrimRight(string(s.data[at+noteHeaderSize:][:nameSize]), "\x00")
			o.notes = append(o.notes, Note{name, le.Uint32(s.data[at+8:]), s.data[dataAt:][:dataSize:dataSize]})
			at = alignUp(dataAt+dataSize, align)
		}
	}
	return nil
}

func encodeNotes(notes []Note) []byte {
	var out []byte
	for _, n := range notes {
		out = le.AppendUint32(out, uint32(len(n.Name)+1))
		out = le.AppendUint32(out, uint32(len(n.Data)))
		out = le.AppendUint32(out, n.Type)
		out = padTo(append(append(out, n.Name...), 0), 4)
		out = padTo(append(out, n.Data...), 4)
	}
	return out
}

func padTo(data []byte, align uint64) []byte {
	return append(data, make([]byte, alignUp(uint64(len(data)), align)-uint64(len(data)))...)
}

func (o *Object) readTarget() (err error) {
	header := &o.file.header
	if header.Ident[elf.EI_OSABI] == osABIHSA {
		o.Version = int(header.Ident[elf.EI_ABIVERSION]) + 2
	}
	if o.Version > 6 {
		return fmt.Errorf("code object version %d is not supported: 2 to 6 are", o.Version)
	}
	o.Target, err = target.FromELF(o.Version, header.Flags)
	for _, n := range o.notes {
		// The earliest code objects name their processor only in a note.
		if err != nil && o.Version <= 2 && n.isISAVersion() && len(n.Data) >= 16 {
			o.Version = 2
			o.Target, err = target.FromISANote(int(le.Uint32(n.Data[4:])), int(le.Uint32(n.Data[8:])), int(le.Uint32(n.Data[12:])))
		}
	}
	return err
}
