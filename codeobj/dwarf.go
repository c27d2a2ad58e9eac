package codeobj

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"slices"
	"sync"
)

// debugInfo indexes the compilation units by address. Damaged debug information gives no lines:
// the code is usable without them.
type debugInfo struct {
	data     *dwarf.Data
	size     int    // of .debug_info
	lastUnit int    // where in it the last unit starts
	lines    []byte // .debug_line
	spans    []span[*unit]
}

// span ties the addresses from start up to end to a value.
type span[T any] struct {
	start, end uint64
	value      T
}

func sortSpans[T any](spans []span[T]) {
	slices.SortStableFunc(spans, func(a, b span[T]) int { return cmp.Compare(a.start, b.start) })
}

func lastSpanAtOrBefore[T any](spans []span[T], addr uint64) int {
	return lastAtOrBefore(spans, addr, func(s span[T]) uint64 { return s.start })
}

// unit is one compilation unit. Each part is parsed when it is first needed.
type unit struct {
	lines  func() *lineTable
	scopes func() *scopeTable
}

func (o *Object) unitAt(addr uint64) *unit {
	spans := o.debug().spans
	if i := lastSpanAtOrBefore(spans, addr); i >= 0 && addr < spans[i].end {
		return spans[i].value
	}
	return nil
}

// survive keeps what was read so far when debug/dwarf, which is not hardened, panics on its input.
func survive() { _ = recover() }

func (o *Object) readDebugInfo() (info *debugInfo) {
	info = &debugInfo{}
	defer func() { sortSpans(info.spans) }()
	defer survive()
	if err := info.open(o.file); err != nil {
		return info
	}
	r := info.data.Reader()
	for range info.size { // at a number that is cut off, the reader returns entries for ever
		entry, err := r.Next()
		if entry == nil || err != nil {
			break
		}
		if entry.Tag != dwarf.TagCompileUnit && entry.Tag != dwarf.TagSkeletonUnit {
			continue
		}
		u := &unit{
			lines:  sync.OnceValue(func() *lineTable { return o.readLines(info, entry) }),
			scopes: sync.OnceValue(func() *scopeTable { return o.readScopes(info.data, entry) }),
		}
		for _, extent := range o.codeRanges(info.data, entry) {
			info.spans = append(info.spans, span[*unit]{extent[0], extent[1], u})
		}
		if int(entry.Offset) >= info.lastUnit {
			break // the reader can skip any unit but the last at once
		}
		r.SkipChildren()
	}
	return info
}

// codeRanges leaves out the ranges of code that the linker dropped.
func (o *Object) codeRanges(data *dwarf.Data, entry *dwarf.Entry) [][2]uint64 {
	ranges, _ := data.Ranges(entry)
	return slices.DeleteFunc(ranges, func(r [2]uint64) bool { return r[0] >= r[1] || o.Code(r[0]) == nil })
}

func (info *debugInfo) open(f *elfFile) (err error) {
	sections := make(map[string][]byte)
	later := []string{".debug_addr", ".debug_line_str", ".debug_str_offsets", ".debug_rnglists"}
	for _, name := range append([]string{".debug_info", ".debug_abbrev", ".debug_line", ".debug_ranges", ".debug_str"}, later...) {
		if sections[name], err = f.debugSection(name); err != nil {
			return err
		}
	}
	if code := slices.IndexFunc(f.placed, func(s *section) bool { return s.has(elf.SHF_EXECINSTR) }); code >= 0 && sections[".debug_info"] == nil && sections[".debug_line"] != nil {
		// Assembly with .loc directives has a line program and no unit that leads to it.
		sections[".debug_info"], sections[".debug_abbrev"] = lineUnit(0, 0, f.placed[code].Addr, addressLimit), unitAbbreviation
	}
	info.size, info.lines = len(sections[".debug_info"]), sections[".debug_line"]
	info.lastUnit = lastUnit(sections[".debug_info"])
	info.data, err = dwarf.New(sections[".debug_abbrev"], nil, nil, sections[".debug_info"],
		info.lines, nil, sections[".debug_ranges"], sections[".debug_str"])
	for _, name := range later {
		if err == nil && sections[name] != nil {
			err = info.data.AddSection(name, sections[name])
		}
	}
	return err
}

// lastUnit returns the offset of the last unit of .debug_info, or its size if that is not plain.
func lastUnit(info []byte) int {
	for at := uint64(0); fits(at, 4, uint64(len(info))); {
		next := at + 4 + uint64(le.Uint32(info[at:]))
		if next == uint64(len(info)) {
			return int(at)
		}
		at = next
	}
	return len(info)
}

// maxInflation bounds how many times larger a compressed debug section may say it is.
const maxInflation = 200

// debugSection returns a section's contents decompressed and relocated, or nil if there is none.
func (f *elfFile) debugSection(name string) (data []byte, err error) {
	index := f.indexOfName(name)
	if index < 0 {
		return nil, nil
	}
	data = f.sections[index].data
	if f.sections[index].has(elf.SHF_COMPRESSED) {
		if data, err = f.decompress(index); err != nil {
			return nil, fmt.Errorf("section %s: %w", name, err)
		}
	}
	for i := range f.sections {
		if s := &f.sections[i]; f.relocatable() && s.holdsRelocations() && s.Info == uint32(index) {
			relocations, err := f.readRelocations(s)
			return applyAbsolute(slices.Clone(data), relocations), err
		}
	}
	return data, nil
}

func (f *elfFile) decompress(index int) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(f.image))
	if err != nil {
		return nil, err
	}
	s := file.Sections[index]
	if s.Size > maxInflation*s.FileSize+1<<20 {
		return nil, fmt.Errorf("%d bytes are said to inflate to %d", s.FileSize, s.Size)
	}
	return s.Data()
}

func applyAbsolute(data []byte, relocations []Relocation) []byte {
	for _, r := range relocations {
		value := r.Symbol.Value + uint64(r.Addend)
		if r.Type == Abs64 && fits(r.Address, 8, uint64(len(data))) {
			le.PutUint64(data[r.Address:], value)
		} else if r.Type == Abs32 && fits(r.Address, 4, uint64(len(data))) {
			le.PutUint32(data[r.Address:], uint32(value))
		}
	}
	return data
}
