package container

import (
	"context"
	"debug/pe"
	"errors"
	"math"
	"slices"
)

// coffEdit is a Windows file while its sections are rebuilt. As in ELF, one that has grown moves
// to the end.
type coffEdit struct {
	hostCOFF // a copy, whose tables are changed
	optional pe.OptionalHeader64
	changes  patches
	end      int64
}

func (f *hostCOFF) rebuild(ctx context.Context, ed *Edit) (region, error) {
	e := &coffEdit{hostCOFF: *f, end: f.at.size}
	e.sections = slices.Clone(f.sections)
	for _, s := range f.holders {
		var err error
		switch {
		case !ed.touchesAny(s.units):
		case s.role == roleData || f.isLinked() && s.role != roleFatbin:
			err = overwrite(ctx, ed, f.at, s.units, &e.changes)
		default:
			err = e.rebuildSection(ctx, ed, s)
		}
		if err != nil {
			return region{}, err
		}
	}
	if e.end > math.MaxUint32 {
		return region{}, errors.New("a Windows file holds at most 4 GiB")
	}
	e.changes.put(int64(f.tableAt), encoded(e.sections))
	if e.optional.Magic != 0 {
		// A signature and a checksum no longer hold.
		e.optional.CheckSum, e.optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY] = 0, pe.DataDirectory{}
		e.header.NumberOfSections = uint16(len(e.sections))
		e.changes.put(int64(f.headerAt), encoded(e.header, e.optional))
	}
	return e.changes.apply(f.at)
}

func (e *coffEdit) rebuildSection(ctx context.Context, ed *Edit, s *section) error {
	l, err := layOut(ctx, ed, s.at, s.units, s.role != roleFatbin)
	if err != nil {
		return err
	}
	if e.isLinked() {
		return e.placeInImage(s, l)
	}
	if s.role == roleFatbin && slices.ContainsFunc(l.units, func(m move) bool { return m.from.start != m.to.start }) {
		return errors.New("in a COFF object with several bundles in one section, only the last can grow")
	}
	header, offset := &e.sections[s.index], s.at.start-e.at.start
	if l.data.size > s.at.size {
		e.changes.put(offset, padded(region{}, s.at.size))
		offset = alignUp(e.end, 16)
		e.end = offset + l.data.size
	}
	e.changes.put(offset, padded(l.data, s.at.size))
	header.PointerToRawData, header.SizeOfRawData = uint32(offset), uint32(l.data.size)
	return nil
}

func (e *coffEdit) placeInImage(s *section, l layout) error {
	const pe32Plus, maxAlignment = 0x20b, 1 << 21
	if e.optional.Magic == 0 {
		if err := e.at.decode("the optional header", e.headerAt+coffHeaderSize, &e.optional); err != nil {
			return err
		}
	}
	if e.optional.Magic != pe32Plus || e.optional.FileAlignment-1 >= maxAlignment || e.optional.SectionAlignment-1 >= maxAlignment {
		return errors.New("only sound 64-bit Windows files can be changed")
	}
	old, offset := e.sections[s.index], s.at.start-e.at.start
	if l.data.size <= s.at.size {
		e.changes.put(offset, padded(l.data, s.at.size))
		return e.followWrappers(l, old.VirtualAddress, old.VirtualAddress)
	}
	header, rawSize := old, alignUp(l.data.size, int64(e.optional.FileAlignment))
	header.VirtualSize, header.SizeOfRawData = uint32(l.data.size), uint32(rawSize)
	if s.index == len(e.sections)-1 && offset+int64(old.SizeOfRawData) == e.end {
		e.sections[s.index] = header
	} else {
		if e.tableAt+uint64(len(e.sections)+1)*coffSectionSize > uint64(e.optional.SizeOfHeaders) {
			return errors.New("the file's header has no room for one more section")
		}
		e.changes.put(offset, padded(region{}, s.at.size))
		offset = alignUp(e.end, int64(e.optional.FileAlignment))
		header.PointerToRawData, header.VirtualAddress = uint32(offset), e.optional.SizeOfImage
		// Windows allows no gap between sections, so the old one stays, empty and under another name.
		e.sections[s.index].Name = [8]byte([]byte(".hip_old"))
		e.sections = append(e.sections, header)
	}
	e.changes.put(offset, padded(l.data, rawSize))
	e.end = offset + rawSize
	e.optional.SizeOfImage = header.VirtualAddress + uint32(alignUp(l.data.size, int64(e.optional.SectionAlignment)))
	return e.followWrappers(l, old.VirtualAddress, header.VirtualAddress)
}

// followWrappers changes the wrappers' pointers. Their base relocations hold no value, and stay.
func (e *coffEdit) followWrappers(l layout, oldAddress, address uint32) error {
	for _, s := range e.holders {
		if s.role != roleWrappers {
			continue
		}
		words, err := table[uint64](s.at, "the HIP wrappers", 0, uint64(s.at.size/8))
		if err != nil {
			return err
		}
		for i := 1; i < len(words); i++ {
			start := int64(words[i] - e.optional.ImageBase - uint64(oldAddress))
			if m, ok := l.unitAt(start); ok && words[i-1] == wrapperWord && m.from.start == start {
				e.changes.put(s.at.start-e.at.start+8*int64(i), encoded(e.optional.ImageBase+uint64(address)+uint64(m.to.start)))
			}
		}
	}
	return nil
}
