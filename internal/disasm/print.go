package disasm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/names"
)

// page is a stretch of output, with the memory that making it needs.
type page struct {
	text      []byte
	lines     []Line
	hasSource bool
	demangles bool // in headings
}

func (p *page) addPlain(o *Object, f codeobj.Function) {
	p.lines = o.decode(f, p.lines[:0], true)
	for i := range p.lines {
		line, label := &p.lines[i], ""
		if len(o.marks) > 0 {
			if target, ok := line.Target(); ok {
				label = names.Safe(o.marks[target])
			}
		}
		p.text = append(line.AppendText(p.text, label), '\n')
	}
}

// addLabelled interleaves source lines if it is given the files.
func (p *page) addLabelled(o *Object, f codeobj.Function, sources *sourceFiles) {
	p.addHeading(o, f)
	var places []codeobj.LineRow
	if sources != nil {
		places = o.Object.Lines(f.Address, f.Address+f.Size)
	}
	var shown, current codeobj.Line
	p.lines = o.Lines(f, p.lines[:0])
	for i := range p.lines {
		line := &p.lines[i]
		if line.IsTarget {
			p.text = append(appendLabel(p.text, line.Address), ":\n"...)
		}
		for ; len(places) > 0 && places[0].Address <= line.Address; places = places[1:] {
			current = places[0].Line
		}
		if current.Line != 0 && (current.Line != shown.Line || current.File != shown.File) {
			p.text, p.hasSource, shown = sources.appendLine(p.text, current), true, current
		}
		start, label := len(p.text), ""
		if line.branches {
			label = o.TargetLabel(p.lines, line)
		}
		p.text = line.AppendText(append(p.text, '\t'), label)
		p.text = appendPlace(p.text, len(p.text)-start, line)
	}
}

func (p *page) addHeading(o *Object, f codeobj.Function) {
	kind := "function"
	if k := o.kernelOf(f); k != nil {
		if kind = "kernel"; o.Version == 2 {
			kind = fmt.Sprintf("kernel with its amd_kernel_code_t header at %#x", k.DescriptorAddress)
		}
	}
	if p.demangles {
		kind = names.Safe(names.Demangle(f.Name)) + ": " + kind
	}
	p.text = fmt.Appendf(p.text, "\n; %s, wave%d, %d bytes\n%s:\n", kind, o.Set(f).Lanes(), f.Size, names.Safe(f.Name))
}

// commentColumn is where a line's address starts, unless the instruction is longer.
const commentColumn = 60

var padding = [64]byte(bytes.Repeat([]byte{' '}, 64))

// appendPlace ends a line of the given width with its address and words. It writes whole
// words into room made ahead, since fmt's %0*X would take longer than all the rest.
func appendPlace(b []byte, width int, line *Line) []byte {
	if len(line.Bytes)%4 != 0 || line.Address>>48 != 0 {
		return fmt.Appendf(b, "%*s// %012X: % X\n", max(commentColumn-width, 1), "", line.Address, line.Bytes)
	}
	at := len(b)
	b = slices.Grow(b, 2*len(padding)+3*len(line.Bytes))
	b = b[:cap(b)]
	*(*[len(padding)]byte)(b[at:]) = padding
	at += max(commentColumn-width, 1)
	le := binary.LittleEndian
	le.PutUint64(b[at:], '/'|'/'<<8|' '<<16|hexDigits(uint32(line.Address>>32))>>32<<24)
	le.PutUint64(b[at+7:], hexDigits(uint32(line.Address)))
	b[at+15] = ':'
	at += 16
	for rest := line.Bytes; len(rest) > 0; rest, at = rest[4:], at+9 {
		b[at] = ' '
		le.PutUint64(b[at+1:], hexDigits(le.Uint32(rest)))
	}
	b[at] = '\n'
	return b[:at+1]
}

// hexDigits returns the eight digits of a word, the first in the lowest byte.
func hexDigits(word uint32) uint64 {
	const each = 0x0101010101010101
	x := uint64(word)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & (0x0f * each)
	letters := (x + 6*each) >> 4 & each
	return bits.ReverseBytes64(x + '0'*each + letters*('A'-'9'-1))
}
