package replay

import (
	"bytes"
	"debug/elf"
	"os"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/names"
)

// counterparts pairs the captured code's variables and functions with those of the same name in the code that runs.
func (m *image) counterparts(yield func(captured, now codeobj.Symbol) bool) {
	byName := make(map[string]codeobj.Symbol)
	for _, s := range m.code.Symbols() {
		if s.Defined && !s.Absolute {
			byName[s.Name] = s
		}
	}
	for _, s := range m.captured.Symbols() {
		isData := s.Type == elf.STT_OBJECT && !strings.HasSuffix(s.Name, codeobj.DescriptorSuffix)
		if now, found := byName[s.Name]; found && s.Defined && !s.Absolute && (isData || s.Type == elf.STT_FUNC) && !yield(s, now) {
			return
		}
	}
}

// codeMoves says where the parts of the captured code object lie, now that the code is loaded at base.
func (m *image) codeMoves() (all moves) {
	if m.code.inPlace {
		return moves{{m.dump.CodeBase, dump.Extent(m.captured), m.base}}
	}
	for captured, now := range m.counterparts {
		all = append(all, move{m.dump.CodeBase + captured.Value, min(captured.Size, now.Size), m.base + now.Value})
	}
	return all
}

// globalsAt returns the captured section that holds so many bytes at an address of the captured code, and their offset in it.
func (m *image) globalsAt(address, size uint64) (*dump.Region, uint64) {
	for _, r := range m.sections {
		if offset := m.dump.CodeBase + address - r.Address; offset < r.Size && size <= r.Size-offset {
			return r, offset
		}
	}
	return nil, 0
}

// placeGlobals gives the code the values that its variables had. Where it is the captured code, its
// writable sections come back whole, since a variable need not have a symbol.
func (m *image) placeGlobals() error {
	var whole []*dump.Region
	for _, s := range m.captured.Sections() {
		if r, offset := m.globalsAt(s.Address, s.Size); r != nil && s.Writable && m.code.inPlace {
			m.pieces = append(m.pieces, &piece{"section " + s.Name, r, offset, s.Size, m.base + s.Address, true})
			whole = append(whole, r)
		}
	}
	for captured, now := range m.counterparts {
		r, offset := m.globalsAt(captured.Value, captured.Size)
		if r == nil || captured.Size == 0 || slices.Contains(whole, r) {
			continue
		}
		p := &piece{"variable " + names.Demangle(captured.Name), r, offset, captured.Size, m.base + now.Value, true}
		untouched, err := m.untouched(p, captured)
		switch {
		case err != nil:
			return err
		case captured.Size != now.Size && !untouched:
			m.say("warning: the %s had %d bytes and now has %d, so it does not get its captured value", p.name, captured.Size, now.Size)
		case captured.Size != now.Size:
		case untouched && initialized(m.code.Object, now):
			// The program left it alone, so an edit to its initial value is meant to count.
			if p.loaded = false; (captured.Global || r.Outcome == dump.Changed) && equalAtFirst(m.captured, captured, m.code.Object, now) {
				m.pieces = append(m.pieces, p)
			}
		default:
			m.pieces = append(m.pieces, p)
		}
	}
	return nil
}

// initialBytes returns a variable as the file has it. What is left out at the end is zero.
func initialBytes(object *codeobj.Object, s codeobj.Symbol) []byte {
	for _, segment := range object.Segments() {
		if offset := s.Value - segment.Address; offset < uint64(len(segment.Data)) {
			data := segment.Data[offset:]
			return bytes.TrimRight(data[:min(s.Size, uint64(len(data)))], "\x00")
		}
	}
	return nil
}

func initialized(object *codeobj.Object, s codeobj.Symbol) bool {
	return len(initialBytes(object, s)) > 0
}

func equalAtFirst(a *codeobj.Object, inA codeobj.Symbol, b *codeobj.Object, inB codeobj.Symbol) bool {
	return bytes.Equal(initialBytes(a, inA), initialBytes(b, inB))
}

// untouched reports whether a variable was captured with the value that its file gives it.
func (m *image) untouched(p *piece, s codeobj.Symbol) (bool, error) {
	value, err := m.readCaptured(p.region, p.offset, p.size)
	return bytes.Equal(bytes.TrimRight(value, "\x00"), initialBytes(m.captured, s)), err
}

func (m *image) readCaptured(r *dump.Region, offset, size uint64) ([]byte, error) {
	file, err := os.Open(m.dump.Path(r.File()))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	value := make([]byte, size)
	return value, readAt(file, value, offset)
}

// externals finds the host variables that the captured code named: the loader left their addresses among its own.
func (m *image) externals() (map[string]uint64, error) {
	externals := make(map[string]uint64)
	if m.captured == nil {
		return externals, nil
	}
	for _, relocation := range m.captured.Relocations() {
		r, offset := m.globalsAt(relocation.Address, dump.PointerSize)
		if s := relocation.Symbol; r == nil || s.Defined || s.Name == "" || relocation.Type != codeobj.Abs64 {
			continue
		}
		word, err := m.readCaptured(r, offset, dump.PointerSize)
		if err != nil {
			return nil, err
		}
		if address, found := m.forth.apply(le.Uint64(word) - uint64(relocation.Addend)); found {
			externals[relocation.Symbol.Name] = address
		}
	}
	return externals, nil
}
