package rewrite

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// linker lays pieces end to end, and the totals of each behind the code.
type linker struct {
	graft   codeobj.Graft
	fixups  []fixup
	padding []byte
}

// tailPadding follows the code, since instruction fetch reads ahead: up to 16 lines of 64 bytes.
const tailPadding = 1024

func newLinker(set *isa.Set) (*linker, error) {
	filler, err := set.Build(isa.SNop, isa.Simm16.Is(0))
	if set.Processor().PadsWithCodeEnd {
		filler, err = set.Build(isa.SCodeEnd)
	}
	if err != nil {
		return nil, err
	}
	return &linker{padding: slices.Repeat(filler.Append(nil), tailPadding/4)}, nil
}

// add appends a kernel whose totals lie at the given offset in the data, and returns its entry.
func (l *linker) add(p *piece, kernel codeobj.GraftKernel, totals uint64) int {
	g := &l.graft
	g.Text = append(g.Text, l.padding[:-len(g.Text)&(codeobj.EntryAlignment-1)]...)
	start := len(g.Text)
	g.Text = append(g.Text, p.text...)
	kernel.Entry = uint64(start)
	g.Kernels = append(g.Kernels, kernel)
	for _, function := range p.functions {
		function.Address += uint64(start)
		g.Functions = append(g.Functions, function)
	}
	for _, f := range p.fixups {
		f.offset, f.pc = f.offset+start, f.pc+start
		if f.kind == counterOffset {
			f.ref += int64(totals)
		}
		l.fixups = append(l.fixups, f)
	}
	return start
}

// addMoved appends a rewritten kernel, and returns its entry and where its totals lie in the data.
func (l *linker) addMoved(m *Moved) (start int, totals uint64) {
	totals = l.graft.DataSize
	l.graft.DataSize += uint64(totalsSize(m.Slots))
	return l.add(m.piece, codeobj.GraftKernel{Name: m.Name, Descriptor: m.descriptor, Metadata: m.metadata}, totals), totals
}

// finish pads the code and fills in the distances to the totals. It returns the other fixups.
func (l *linker) finish() []fixup {
	g := &l.graft
	g.Text = append(g.Text, l.padding...)
	data := int64(codeobj.DataOffset(uint64(len(g.Text))))
	return slices.DeleteFunc(l.fixups, func(f fixup) bool {
		if f.kind == counterOffset {
			f.fill(g.Text, uint64(data+f.ref-int64(f.pc)))
		}
		return f.kind == counterOffset
	})
}

func (f fixup) fill(text []byte, value uint64) {
	if f.kind == originHigh || f.kind == snapshotHigh {
		value >>= 32
	}
	binary.LittleEndian.PutUint32(text[f.offset:], uint32(value))
}

// Extend returns a copy of obj in which the moved kernels, made ForExtend, have taken the
// place of the originals. note gets the address of each one's totals, and returns a note to store.
func Extend(obj *codeobj.Object, kernels []*Moved, note func(totals []uint64) (codeobj.Note, error)) ([]byte, error) {
	if len(kernels) == 0 {
		return obj.Image(), nil
	}
	l, err := newLinker(kernels[0].set)
	if err != nil {
		return nil, err
	}
	size, rows, lines := tailPadding, 0, make([][]codeobj.LineRow, len(kernels))
	for i, m := range kernels {
		lines[i] = m.originalLines(obj)
		size, rows = size+len(m.text)+codeobj.EntryAlignment, rows+len(lines[i])
	}
	l.graft.Text = make([]byte, 0, size)
	l.graft.Lines = slices.Grow(l.graft.Lines, rows+rows/8) // probes out of line add some
	totals := make([]uint64, len(kernels))
	for i, m := range kernels {
		var start int
		start, totals[i] = l.addMoved(m)
		l.graft.Lines = m.appendLines(l.graft.Lines, lines[i], start)
	}
	base := obj.ExtensionAddress()
	for _, f := range l.finish() {
		f.fill(l.graft.Text, uint64(f.ref)-base-uint64(f.pc))
	}
	for i := range totals {
		totals[i] += base + codeobj.DataOffset(uint64(len(l.graft.Text)))
	}
	stored, err := note(totals)
	if err != nil {
		return nil, err
	}
	l.graft.Notes = []codeobj.Note{stored}
	image, _, err := obj.Extend(&l.graft)
	return image, err
}

func (m *Moved) originalLines(obj *codeobj.Object) []codeobj.LineRow {
	rows := obj.Lines(m.extents[0][0], m.extents[0][1])
	for _, extent := range m.extents[1:] {
		rows = append(rows, obj.Lines(extent[0], extent[1])...)
	}
	return rows
}

// appendLines gives the moved code, which lies at start, the source lines of its origin.
func (m *Moved) appendLines(rows, original []codeobj.LineRow, start int) []codeobj.LineRow {
	if len(original) == 0 {
		return rows
	}
	add := func(offset int, line codeobj.Line) {
		if len(rows) == 0 || rows[len(rows)-1].Line != line {
			rows = append(rows, codeobj.LineRow{Address: uint64(start + offset), Line: line})
		}
	}
	for i, s := range m.spans {
		end := len(m.text)
		if i+1 < len(m.spans) {
			end = m.spans[i+1].offset
		}
		row := sort.Search(len(original), func(i int) bool { return original[i].Address > s.origin })
		add(s.offset, original[max(row-1, 0)].Line)
		for ; row < len(original) && original[row].Address < s.at(end); row++ {
			add(s.offset+int(original[row].Address-s.origin), original[row].Line)
		}
	}
	add(len(m.text), codeobj.Line{})
	return rows
}
