package edit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
)

// linker turns assembled code into a graft for the object that it came from.
type linker struct {
	original, assembled *codeobj.Object
	symbols             *symbols
	graft               codeobj.Graft
	placed              []placedSection
}

type placedSection struct {
	codeobj.Section
	offset uint64 // from the start of the graft's Text
}

const sectionAlignment = 256

func link(original, assembled *codeobj.Object, sourcePath string) (*codeobj.Graft, error) {
	l := &linker{original: original, assembled: assembled, symbols: newSymbols(original)}
	l.placeSections()
	for _, r := range assembled.Relocations() {
		if err := l.relocate(r); err != nil {
			if line, ok := assembled.Line(r.Address); ok && isSource(line) {
				err = fmt.Errorf("line %d: %w", line.Line, err)
			}
			return nil, err
		}
	}
	l.graft.Functions = assembled.Functions
	sourcePath, _ = filepath.Abs(sourcePath)
	for _, f := range assembled.Functions {
		for _, row := range assembled.Lines(f.Address, f.Address+f.Size) {
			if isSource(row.Line) {
				row.Line.File = sourcePath
			}
			l.graft.Lines = append(l.graft.Lines, row)
		}
	}
	return &l.graft, nil
}

// isSource reports whether a line is one of the assembly's own, not one that .loc states.
func isSource(line codeobj.Line) bool {
	name := path.Base(line.File)
	return name == standardInput || name == "-"
}

// placeSections leaves the code at its offsets, and puts constants and zeroed variables behind it.
func (l *linker) placeSections() {
	g, sections := &l.graft, l.assembled.Sections()
	for _, s := range sections {
		if s.Executable {
			g.Text = append(l.pad(g.Text, s.Address), s.Data...)
			l.placed = append(l.placed, placedSection{s, s.Address})
		}
	}
	// Instruction fetch reads ahead, by up to 16 cache lines.
	g.Text = l.pad(g.Text, roundUp(uint64(len(g.Text)), 128)+1024)
	for _, s := range sections {
		if !s.Executable && !s.Writable && !strings.HasPrefix(s.Name, ".note") && !l.holdsOnlyDescriptors(s) {
			g.Text = l.pad(g.Text, roundUp(uint64(len(g.Text)), sectionAlignment))
			l.placed = append(l.placed, placedSection{s, uint64(len(g.Text))})
			g.Text = append(g.Text, s.Data...)
		}
	}
	for _, s := range sections {
		if s.Writable && len(s.Data) == 0 {
			g.DataSize = roundUp(g.DataSize, sectionAlignment)
			l.placed = append(l.placed, placedSection{s, codeobj.DataOffset(uint64(len(g.Text))) + g.DataSize})
			g.DataSize += s.Size
		}
	}
}

func roundUp(n, to uint64) uint64 { return (n + to - 1) / to * to }

// pad fills code up to size with the instruction that LLVM pads with.
func (l *linker) pad(code []byte, size uint64) []byte {
	filler := [4]byte{0, 0, 0x80, 0xbf} // s_nop 0
	if l.original.Target.Processor.PadsWithCodeEnd {
		filler[2] = 0x9f
	}
	for uint64(len(code)) < size {
		code = append(code, filler[len(code)%4])
	}
	return code
}

func (l *linker) holdsOnlyDescriptors(s codeobj.Section) bool {
	size := s.Size
	for _, k := range l.assembled.Kernels {
		if k.DescriptorAddress-s.Address < s.Size {
			size -= codeobj.DescriptorSize
		}
	}
	return size == 0
}

// offsetOf returns how far from the start of Text an address of the assembled object now lies.
func (l *linker) offsetOf(addr uint64) (uint64, bool) {
	i := slices.IndexFunc(l.placed, func(s placedSection) bool { return addr-s.Address < s.Size })
	if i < 0 {
		return 0, false
	}
	return l.placed[i].offset + addr - l.placed[i].Address, true
}

func (l *linker) relocate(r codeobj.Relocation) error {
	offset, ok := l.offsetOf(r.Address)
	if !ok {
		return nil
	}
	target, err := l.target(r)
	if err != nil {
		return err
	}
	distance, size := target+uint64(r.Addend)-(l.original.ExtensionAddress()+offset), uint64(4)
	switch r.Type {
	case codeobj.Rel32, codeobj.Rel32Lo, codeobj.GOTPCRel, codeobj.GOTPCRel32Lo:
	case codeobj.Rel32Hi, codeobj.GOTPCRel32Hi:
		distance >>= 32
	case codeobj.Rel64:
		size = 8
	case codeobj.Rel16:
		dwords := (int64(distance) - 4) / 4
		if dwords != int64(int16(dwords)) {
			return fmt.Errorf("%q is too far away for a branch: use s_getpc_b64 and s_setpc_b64", r.Symbol.Name)
		}
		distance, size = uint64(dwords), 2
	default:
		return fmt.Errorf("the absolute address of %q is not known before loading: use s_getpc_b64 and @rel32", r.Symbol.Name)
	}
	if offset+size > uint64(len(l.graft.Text)) {
		return errors.New("a relocation lies outside the code")
	}
	copy(l.graft.Text[offset:], binary.LittleEndian.AppendUint64(nil, distance)[:size])
	return nil
}

// target returns the address that a relocation's symbol has in the extended object.
func (l *linker) target(r codeobj.Relocation) (uint64, error) {
	s := r.Symbol
	if r.Type == codeobj.GOTPCRel || r.Type == codeobj.GOTPCRel32Lo || r.Type == codeobj.GOTPCRel32Hi {
		return l.symbols.slot(s.Name)
	}
	// A compiler's output defines the program's variables again. The host knows only the first copy.
	if _, shared := l.symbols.byName[s.Name]; !s.Defined || shared && l.assembled.Code(s.Value) == nil {
		return l.symbols.address(s.Name)
	}
	offset, ok := l.offsetOf(s.Value)
	if !ok || s.Absolute {
		return 0, errors.New("new variables with initial values are not supported: put them in .bss, or constants in .rodata")
	}
	return l.original.ExtensionAddress() + offset, nil
}
