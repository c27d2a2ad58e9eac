package disasm

import (
	"encoding/binary"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/names"
)

// page is a stretch of output, with the memory that making it needs.
type page struct {
	text      []byte
	lines     []Line
	hasSource bool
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
			p.text = append(append(p.text, Label(line.Address)...), ":\n"...)
		}
		for ; len(places) > 0 && places[0].Address <= line.Address; places = places[1:] {
			current = places[0].Line
		}
		if current.Line != 0 && (current.Line != shown.Line || current.File != shown.File) {
			p.text, p.hasSource, shown = sources.appendLine(p.text, current), true, current
		}
		start := len(p.text)
		p.text = line.AppendText(append(p.text, '\t'), o.TargetLabel(p.lines, line))
		p.text = appendPlace(p.text, len(p.text)-start, line)
	}
}

func (p *page) addHeading(o *Object, f codeobj.Function) {
	kind := "function"
	if k := o.kernelAt(f.Address); k != nil {
		if kind = "kernel"; o.Version == 2 {
			kind = fmt.Sprintf("kernel with its amd_kernel_code_t header at %#x", k.DescriptorAddress)
		}
	}
	p.text = fmt.Appendf(p.text, "\n; %s: %s, wave%d, %d bytes\n%s:\n",
		names.Safe(names.Demangle(f.Name)), kind, o.Set(f).Lanes(), f.Size, names.Safe(f.Name))
}

const padding = "                                                            "

// appendPlace ends a line of the given width with its address and words.
func appendPlace(b []byte, width int, line *Line) []byte {
	b = append(append(b, padding[min(width, len(padding)-1):]...), "// "...)
	b = append(appendHex(b, line.Address, 12), ':')
	rest := line.Bytes
	for ; len(rest) >= 4; rest = rest[4:] {
		b = appendHex(append(b, ' '), uint64(binary.LittleEndian.Uint32(rest)), 8)
	}
	for _, value := range rest {
		b = appendHex(append(b, ' '), uint64(value), 2)
	}
	return append(b, '\n')
}

// appendHex is fmt's %0*X, which would take longer than all the rest.
func appendHex(b []byte, value uint64, digits int) []byte {
	for value>>(4*digits) != 0 {
		digits++
	}
	b = append(b, padding[:digits]...)
	for out := b[len(b)-digits:]; len(out) > 0; out, value = out[:len(out)-1], value>>4 {
		out[len(out)-1] = "0123456789ABCDEF"[value&15]
	}
	return b
}
