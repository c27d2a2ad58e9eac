package container

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"sort"
)

// wrapperWord is the magic and the version with which a HIP wrapper starts. The next word points
// at its bundle.
const wrapperWord = 1<<32 | 0x48495046

const (
	symbolSize     = 24
	relocationSize = 24
)

// links are the symbols and pointers of a host ELF file, through which programs reach GPU code.
// In an object file, which has no addresses, a byte's offset in the file serves as its address.
type links struct {
	host        *hostELF
	symbols     map[int]*symbolTable   // by section
	relocations map[uint64]*relocation // by the file offset of the word that they fill
	words       map[uint64]uint64      // changed words, by file offset
	pointers    []pointer
}

type symbolTable struct {
	offset  uint64
	names   int // the section
	rows    []elf.Sym64
	changed bool
}

type relocation struct {
	offset  uint64 // of its row
	addend  int64
	symbol  *elf.Sym64 // nil if there is none
	changed bool
}

// pointer is a word that points into GPU code: a wrapper's, or the first of an OpenMP image's two.
type pointer struct {
	offset     uint64 // in the file
	value, end uint64 // end is the following word
	inWrapper  bool
}

func (l *links) relocatable() bool { return elf.Type(l.host.header.Type) == elf.ET_REL }

func readLinks(h *hostELF) (*links, error) {
	l, err := readRelocations(h)
	if err != nil {
		return nil, err
	}
	// Any pair of words might be an image's bounds, so only those that point at one are kept.
	images := make(map[uint64]bool)
	for _, s := range h.holders {
		address, _ := l.addressOf(s)
		for _, u := range s.units {
			if o, ok := u.part.(*offloadBinary); ok {
				start := address + uint64(u.at.start-s.at.start)
				images[start] = true
				for _, row := range o.rows {
					images[start+row.ImageOffset] = true
				}
			}
		}
	}
	for _, s := range h.holders {
		if s.role == roleData || s.role == roleWrappers {
			if err := l.findPointers(s.at, images); err != nil {
				return nil, err
			}
		}
	}
	return l, nil
}

func readRelocations(h *hostELF) (*links, error) {
	l := &links{host: h, symbols: map[int]*symbolTable{}, relocations: map[uint64]*relocation{}, words: map[uint64]uint64{}}
	var dynamicSymbols []elf.Sym64
	for i, s := range h.sections {
		if kind := elf.SectionType(s.Type); kind == elf.SHT_SYMTAB || kind == elf.SHT_DYNSYM {
			rows, err := table[elf.Sym64](h.at, "a symbol table", s.Off, s.Size/symbolSize)
			if err != nil {
				return nil, err
			}
			if l.symbols[i] = (&symbolTable{offset: s.Off, names: int(s.Link), rows: rows}); len(l.symbols) > 2 {
				return nil, errors.New("the file has more than two symbol tables")
			}
			if kind == elf.SHT_DYNSYM {
				dynamicSymbols = rows
			}
		}
	}
	if l.relocatable() {
		return l, l.readStaticRelocations()
	}
	return l, l.readDynamicRelocations(dynamicSymbols)
}

func (l *links) readStaticRelocations() error {
	isData := make(map[uint32]bool)
	for _, s := range l.host.holders {
		isData[uint32(s.index)] = true
	}
	for _, s := range l.host.sections {
		if elf.SectionType(s.Type) != elf.SHT_RELA || !isData[s.Info] || l.symbols[int(s.Link)] == nil { //nolint:misspell // An ELF name.
			continue
		}
		rows, err := table[elf.Rela64](l.host.at, "a relocation table", s.Off, s.Size/relocationSize)
		if err != nil {
			return err
		}
		isData[s.Info] = false
		base := l.host.sections[s.Info].Off
		l.addRelocations(s.Off, rows, l.symbols[int(s.Link)].rows, func(at uint64) (uint64, bool) { return base + at, true })
	}
	return nil
}

// readDynamicRelocations goes by the dynamic segment, which a file without sections has too.
func (l *links) readDynamicRelocations(symbols []elf.Sym64) error {
	tags := l.host.dynamic()
	at := l.host.dynamicTable(tags, elf.DT_RELA, elf.DT_RELASZ) //nolint:misspell // An ELF name.
	rows, err := table[elf.Rela64](at, "the dynamic relocations", 0, uint64(at.size/relocationSize))
	if err != nil {
		return err
	}
	if offset, ok := l.host.offsetOf(first(tags[elf.DT_SYMTAB])); ok && symbols == nil {
		var highest uint32
		for _, row := range rows {
			highest = max(highest, elf.R_SYM64(row.Info))
		}
		if symbols, err = table[elf.Sym64](l.host.at, "the dynamic symbols", offset, uint64(highest)+1); err != nil {
			return err
		}
	}
	l.addRelocations(uint64(at.start-l.host.at.start), rows, symbols, l.host.offsetOf)
	return nil
}

func (l *links) addRelocations(offset uint64, rows []elf.Rela64, symbols []elf.Sym64, offsetOf func(uint64) (uint64, bool)) {
	for i, row := range rows {
		r := &relocation{offset: offset + uint64(i)*relocationSize, addend: row.Addend}
		if index := int(elf.R_SYM64(row.Info)); index > 0 && index < len(symbols) {
			r.symbol = &symbols[index]
		}
		if at, ok := offsetOf(row.Off); ok && row.Info != 0 {
			l.relocations[at] = r
		}
	}
}

// base returns the address that a symbol's value is counted from.
func (l *links) base(s *elf.Sym64) uint64 {
	if l.relocatable() && int(s.Shndx) < len(l.host.sections) {
		return l.host.sections[s.Shndx].Off
	}
	return 0
}

// resolve returns what the word at an offset holds once the file is loaded at address 0.
func (l *links) resolve(offset, stored uint64) uint64 {
	r := l.relocations[offset]
	switch {
	case r == nil:
		return stored
	case r.symbol == nil:
		return uint64(r.addend)
	}
	return l.base(r.symbol) + r.symbol.Value + uint64(r.addend)
}

func (l *links) findPointers(data region, images map[uint64]bool) error {
	offset := uint64(data.start - l.host.at.start)
	if !l.relocatable() {
		data, offset = data.from(int64(-offset%8)), offset+-offset%8
	}
	var before, previous uint64
	for ; data.size >= 8; data = data.from(chunkSize) {
		chunk, err := data.first(chunkSize).bytes()
		if err != nil {
			return err
		}
		for ; len(chunk) >= 8; chunk, offset = chunk[8:], offset+8 {
			before, previous = previous, le.Uint64(chunk)
			if before != wrapperWord && len(images) == 0 {
				continue
			}
			if previous = l.resolve(offset, previous); before == wrapperWord {
				l.pointers = append(l.pointers, pointer{offset: offset, value: previous, inWrapper: true})
			} else if images[before] {
				l.pointers = append(l.pointers, pointer{offset: offset - 8, value: before, end: previous})
			}
		}
	}
	return nil
}

// addressOf returns false for a section of a linked file that is not loaded.
func (l *links) addressOf(s *section) (uint64, bool) {
	offset := uint64(s.at.start - l.host.at.start)
	if l.relocatable() {
		return offset, true
	}
	for _, p := range l.host.segments {
		if elf.ProgType(p.Type) == elf.PT_LOAD && offset-p.Off < p.Filesz {
			return p.Vaddr + offset - p.Off, true
		}
	}
	return 0, false
}

// withFatbins returns the sections, and for a file that has none the stretches that were its
// .hip_fatbin: bundles that wrappers point at, with only zeros between.
func (l *links) withFatbins(holders []*section) []*section {
	if len(l.host.sections) > 0 {
		return holders
	}
	wrapped := make(map[uint64]bool)
	for _, p := range l.pointers {
		wrapped[p.value] = p.inWrapper
	}
	var sections []*section
	for _, segment := range holders {
		var fatbin *section
		for _, u := range segment.units {
			s := &section{index: -1, at: u.at, units: []*unit{u}}
			if address, _ := l.addressOf(s); wrapped[address] {
				s.role = roleFatbin
			}
			if s.role == roleFatbin && fatbin != nil {
				if next, _ := segment.at.from(fatbin.at.end() - segment.at.start).skipZeros(); next.start == u.at.start {
					fatbin.at.size, fatbin.units = u.at.end()-fatbin.at.start, append(fatbin.units, u)
					continue
				}
			}
			if sections, fatbin = append(sections, s), nil; s.role == roleFatbin {
				fatbin = s
			}
		}
	}
	return sections
}

// follow moves the symbols and pointers of a section that was laid out again.
func (l *links) follow(s *section, moved layout, oldAddress, address uint64) error {
	for _, table := range l.symbols {
		for i := range table.rows {
			if symbol := &table.rows[i]; int(symbol.Shndx) == s.index {
				to := moved.symbol(span{int64(l.base(symbol) + symbol.Value - oldAddress), int64(symbol.Size)})
				symbol.Value, symbol.Size, table.changed = address+uint64(to.start)-l.base(symbol), uint64(to.size), true
			}
		}
	}
	moves := make(map[span]span)
	for _, m := range slices.Concat(moved.units, moved.images) {
		moves[m.from] = m.to
	}
	for _, p := range l.pointers {
		start := int64(p.value - oldAddress)
		if !p.inWrapper {
			if to, ok := moves[span{start, int64(p.end - p.value)}]; ok {
				l.point(p.offset, address+uint64(to.start))
				l.point(p.offset+8, address+uint64(to.end()))
			}
		} else if m, ok := moved.unitAt(start); ok && m.from.start == start {
			l.point(p.offset, address+uint64(m.to.start))
		} else if s.role == roleFatbin && p.value == 0 && !l.relocatable() {
			return fmt.Errorf("cannot tell which bundle the HIP wrapper at offset %#x points at", p.offset-8)
		}
	}
	return nil
}

// unitAt returns the last unit that started at or before an offset.
func (l layout) unitAt(offset int64) (move, bool) {
	i := sort.Search(len(l.units), func(i int) bool { return l.units[i].from.start > offset })
	if i == 0 {
		return move{}, false
	}
	return l.units[i-1], true
}

// symbol returns the new place of a symbol that covers a unit, or marks a place in or after one.
func (l layout) symbol(old span) span {
	m, ok := l.unitAt(old.start)
	switch inside := old.start - m.from.start; {
	case !ok:
		return old
	case inside >= m.from.size:
		return span{min(m.to.end()+inside-m.from.size, l.data.size), 0}
	case old.end() >= m.from.end():
		return span{m.to.start + inside, max(0, old.size+m.to.size-m.from.size)}
	default:
		return span{m.to.start + inside, old.size}
	}
}

// point makes the word at an offset hold address. The symbols must have moved already.
func (l *links) point(offset, address uint64) {
	r := l.relocations[offset]
	if r != nil {
		r.addend += int64(address - l.resolve(offset, 0))
		r.changed = true
	}
	// GNU ld also stores the address under a relative relocation, and tools read it there.
	var stored uint64
	if r == nil || r.symbol == nil && l.host.at.decode("a pointer", offset, &stored) == nil && stored != 0 {
		l.words[offset] = address
	}
}

func (l *links) write(changes *patches) {
	for _, table := range l.symbols {
		if table.changed {
			changes.put(int64(table.offset), encoded(table.rows))
		}
	}
	for _, r := range l.relocations {
		if r.changed {
			changes.put(int64(r.offset+16), encoded(r.addend))
		}
	}
	for offset, word := range l.words {
		changes.put(int64(offset), encoded(word))
	}
}
