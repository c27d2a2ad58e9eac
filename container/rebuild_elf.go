package container

import (
	"context"
	"debug/elf"
	"errors"
	"slices"
)

// elfEdit is a host ELF file while its sections are rebuilt.
//
// A section that still fits stays where it is. One that has grown moves to the end of the file,
// and in a linked file to a new segment above all others, so that nothing else changes its address.
// It moves whole, so its bundles keep their order and other tools still find them all.
type elfEdit struct {
	*elfFile // a copy, whose tables are changed
	changes  patches
	end      int64 // of the new file
	links    *links
}

func (h *hostELF) rebuild(ctx context.Context, ed *Edit) (region, error) {
	if !slices.ContainsFunc(h.holders, func(s *section) bool { return ed.touchesAny(s.units) }) {
		return h.at, nil
	}
	changed := *h.elfFile
	changed.sections, changed.segments = slices.Clone(h.sections), slices.Clone(h.segments)
	e := &elfEdit{elfFile: &changed, end: h.at.size}
	var err error
	if e.links, err = readLinks(h); err != nil {
		return region{}, err
	}
	// The last first: it can grow where it is only while nothing has been put after it.
	for _, s := range slices.Backward(e.links.withFatbins(h.holders)) {
		switch {
		case !ed.touchesAny(s.units):
		case s.role == roleData:
			err = overwrite(ctx, ed, h.at, s.units, &e.changes)
		default:
			err = e.rebuildSection(ctx, ed, s)
		}
		if err != nil {
			return region{}, err
		}
	}
	e.links.write(&e.changes)
	e.header.Phnum = uint16(len(e.segments))
	e.changes.put(0, encoded(e.header))
	if len(e.segments) > 0 {
		e.changes.put(int64(e.header.Phoff), encoded(e.segments))
	}
	if len(e.sections) > 0 {
		e.changes.put(int64(e.header.Shoff), encoded(e.sections))
	}
	return e.changes.apply(h.at)
}

func (e *elfEdit) rebuildSection(ctx context.Context, ed *Edit, s *section) error {
	l, err := layOut(ctx, ed, s.at, s.units, s.role != roleFatbin)
	if err != nil {
		return err
	}
	offset := s.at.start - e.at.start
	oldAddress, addressed := e.links.addressOf(s)
	address, loaded := oldAddress, addressed && elf.Type(e.header.Type) != elf.ET_REL
	switch {
	case l.data.size <= s.at.size:
		e.changes.put(offset, padded(l.data, s.at.size))
	case offset+s.at.size == e.end && (!loaded || e.extendLastSegment(address+uint64(s.at.size), l.data.size-s.at.size)):
		e.changes.put(offset, l.data)
	default:
		e.changes.put(offset, padded(region{}, s.at.size))
		if offset = alignUp(e.end, pageSize); loaded {
			if offset, address, err = e.addSegment(l.data.size); err != nil {
				return err
			}
		}
		e.changes.put(offset, l.data)
	}
	e.end = max(e.end, offset+l.data.size)
	if s.index >= 0 {
		header := &e.sections[s.index]
		header.Off, header.Size = uint64(offset), uint64(l.data.size)
		if loaded {
			header.Addr = address
		}
	}
	if !addressed {
		return nil
	}
	return e.links.follow(s, l, oldAddress, address)
}

// lastSegment returns the index of the loadable segment with the highest address.
func (e *elfEdit) lastSegment() int {
	last := 0
	for i, p := range e.segments {
		if elf.ProgType(p.Type) == elf.PT_LOAD {
			last = i
		}
	}
	return last
}

// extendLastSegment serves a file that was changed before, so that it does not grow each time.
func (e *elfEdit) extendLastSegment(end uint64, by int64) bool {
	p := &e.segments[e.lastSegment()]
	if p.Vaddr+p.Memsz != end || p.Filesz != p.Memsz {
		return false
	}
	p.Filesz += uint64(by)
	p.Memsz = p.Filesz
	return true
}

// addSegment makes room for size read-only bytes, and returns their offset and address.
func (e *elfEdit) addSegment(size int64) (offset int64, address uint64, err error) {
	const maxAlignment, maxAddress, maxSegments = 1 << 21, 1 << 47, 1 << 10
	last := e.segments[e.lastSegment()]
	if last.Vaddr >= maxAddress || last.Memsz >= maxAddress || len(e.segments) >= maxSegments {
		return 0, 0, errors.New("the program header table is damaged")
	}
	// Machines with larger pages say so in the alignment of their segments.
	alignment := int64(min(max(last.Align, pageSize), maxAlignment))
	offset, address = alignUp(e.end, alignment), uint64(alignUp(int64(last.Vaddr+last.Memsz), alignment))
	var tableSize int64
	if spare := e.spareRow(); spare >= 0 {
		e.segments = slices.Delete(e.segments, spare, spare+1)
	} else {
		tableSize = alignUp(int64(len(e.segments)+1)*programHeaderSize, pageSize)
		if offset, address, err = e.moveProgramHeaders(offset, address); err != nil {
			return 0, 0, err
		}
	}
	total := uint64(tableSize + size)
	e.segments = slices.Insert(e.segments, e.lastSegment()+1, elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Off: uint64(offset), Vaddr: address, Paddr: address,
		Filesz: total, Memsz: total, Align: uint64(alignment),
	})
	return offset + tableSize, address + uint64(tableSize), nil
}

// spareRow returns a row of the program header table that loaders can do without, or -1. Taking
// over a note's row leaves the table in its place, where strip expects it; the note's section stays.
func (e *elfEdit) spareRow() int {
	spare := -1
	for i, p := range e.segments {
		if elf.ProgType(p.Type) != elf.PT_NOTE {
			continue
		}
		if slices.ContainsFunc(e.segments, func(q elf.Prog64) bool { return elf.ProgType(q.Type) == elf.PT_GNU_PROPERTY && q.Off == p.Off }) {
			return i
		}
		spare = i
	}
	return spare
}

// moveProgramHeaders puts a table with one more row at the start of the new segment, which it
// may shift.
func (e *elfEdit) moveProgramHeaders(offset int64, address uint64) (int64, uint64, error) {
	const maxGap = 64 << 30
	is := func(kind elf.ProgType) func(elf.Prog64) bool {
		return func(p elf.Prog64) bool { return elf.ProgType(p.Type) == kind }
	}
	if elf.Type(e.header.Type) == elf.ET_EXEC || slices.ContainsFunc(e.segments, is(elf.PT_INTERP)) {
		// Before 5.18, Linux takes the table's address to be its offset from the first segment.
		lowest := e.segments[slices.IndexFunc(e.segments, is(elf.PT_LOAD))]
		base := lowest.Vaddr - lowest.Off
		if address-base > uint64(offset)+maxGap {
			return 0, 0, errors.New("the program's segments lie too far apart to add one")
		}
		offset = max(offset, int64(address-base))
		address = base + uint64(offset)
	}
	e.header.Phoff = uint64(offset)
	if i := slices.IndexFunc(e.segments, is(elf.PT_PHDR)); i >= 0 {
		p, size := &e.segments[i], uint64(len(e.segments)+1)*programHeaderSize
		p.Off, p.Vaddr, p.Paddr, p.Filesz, p.Memsz = uint64(offset), address, address, size, size
	}
	return offset, address, nil
}
