package edit

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/isa"
)

// Print writes kernels as assembly for LLVM: their code, with labels for branches and symbols for
// all that it refers to, and their descriptors.
func Print(w io.Writer, obj *codeobj.Object, kernels []*codeobj.Kernel) error {
	p := &printer{out: bufio.NewWriter(w), obj: obj, symbols: newSymbols(obj), files: map[string]int{}}
	for i, k := range kernels {
		b, err := readBody(obj, k)
		if err == nil && strings.ContainsFunc(k.Name, needsEscape) {
			err = errUnprintableName
		}
		if err != nil {
			return fmt.Errorf("kernel %s: %w", k.Name, err)
		}
		if i == 0 {
			p.printf("; Edit this, then: wavegraft replace FILE --target %v --kernel NAME --with THIS_FILE -o OUT\n", obj.Target)
			p.printf("\t.amdgcn_target \"amdgcn-amd-amdhsa--%v\"\n", obj.Target)
		} else {
			p.prefix = fmt.Sprint(i, "_") // kernels may share code
		}
		p.code(b)
		p.descriptor(b)
	}
	return p.out.Flush()
}

var errUnprintableName = errors.New("its name cannot be written in assembly")

type printer struct {
	out     *bufio.Writer
	obj     *codeobj.Object
	symbols *symbols
	prefix  string         // of this kernel's labels
	files   map[string]int // numbers for .loc
	line    codeobj.Line   // the last one printed
}

func (p *printer) printf(format string, args ...any) { fmt.Fprintf(p.out, format, args...) }

// label is named after the address that it had, which reports show too.
func (p *printer) label(addr uint64) string { return fmt.Sprintf(".L%s%x", p.prefix, addr) }

// pcLabel names the place behind an s_getpc_b64.
func (p *printer) pcLabel(addr uint64) string { return fmt.Sprintf(".Lpc%s%x", p.prefix, addr) }

func (p *printer) code(b *body) {
	name := quoted(b.kernel.Name)
	p.printf("\n; %s\n", names.Safe(names.Demangle(b.kernel.Name)))
	for _, a := range b.kernel.Metadata.Args {
		p.printf(";   argument at %#x, size %d: %s\n", a.Offset, a.Size, names.Safe(strings.TrimSpace(a.Kind+" "+a.Name)))
	}
	p.printf("\t.text\n\t.protected %[1]s\n\t.globl %[1]s\n\t.type %[1]s,@function\n", name)
	p.line = codeobj.Line{}
	var end uint64
	for _, inst := range b.insts {
		switch {
		case inst.Address == b.kernel.Entry:
			p.printf("\t.p2align 8\n%s:\n", name)
		case inst.Address == b.graph.Entry.Address():
			p.printf("\t.p2align 8 ; firmware that preloads the arguments enters here, %d bytes into the kernel\n", flow.PreloadHeader)
		case b.within(end) && b.within(inst.Address) && end < inst.Address:
			p.unreached(end, inst.Address)
		}
		if b.labels[inst.Address] {
			p.printf("%s:\n", p.label(inst.Address))
		}
		p.location(inst.Address)
		p.instruction(b, inst)
		end = inst.End()
	}
	// The compiler may branch to no instruction, on a path that is never taken.
	for _, addr := range slices.Sorted(maps.Keys(b.labels)) {
		if !b.holds(addr) {
			p.printf("%s:\n\ts_endpgm\n", p.label(addr))
		}
	}
	p.printf("\t.size %[1]s, .-%[1]s\n", name)
}

// unreached keeps the words between two runs of code, which may be data or padding.
func (p *printer) unreached(start, end uint64) {
	for code := p.obj.Code(start)[:end-start]; len(code) >= 4; code = code[4:] {
		p.printf("\t.long %#08x", binary.LittleEndian.Uint32(code))
		if len(code) == int(end-start) {
			p.printf(" ; no path leads here; code that reads this as data reads the original")
		}
		p.printf("\n")
	}
}

func (p *printer) location(addr uint64) {
	line, ok := p.obj.Line(addr)
	if !ok || line == p.line {
		return
	}
	if p.files[line.File] == 0 {
		p.files[line.File] = len(p.files) + 1
		p.printf("\t.file %d \"%s\"\n", len(p.files), escaped(line.File))
	}
	p.printf("\t.loc %d %d %d\n", p.files[line.File], line.Line, line.Column)
	p.line = line
}

func (p *printer) instruction(b *body, inst flow.Inst) {
	if h, ok := b.halves[inst.Address]; ok {
		add := "s_add_u32"
		if h.high {
			add = "s_addc_u32"
		}
		p.printf("\t%s %v, %v, %s\n", add, inst.Operand(isa.SDst).Reg, h.source, p.distance(b, h))
		return
	}
	text := inst.String()
	if to, ok := branchTarget(inst); ok {
		text = text[:strings.LastIndexByte(text, ' ')+1] + p.label(to)
	}
	p.printf("\t%s\n", text)
	if inst.Op() == isa.SGetpcB64 {
		p.printf("%s:\n", p.pcLabel(inst.End()))
	}
}

// distance returns an expression that stays right whatever is inserted, even within the sequence.
func (p *printer) distance(b *body, h half) string {
	pc := p.pcLabel(h.pc)
	switch {
	case !b.holds(h.target):
		// A relocation counts from the literal, which lies 4 bytes into the instruction.
		return fmt.Sprintf("%s+(.+4-%s)", p.symbols.reference(h.target, h.high), pc)
	case h.high:
		return fmt.Sprintf("((%s-%s)>>32)&0xffffffff", p.label(h.target), pc)
	default:
		return fmt.Sprintf("(%s-%s)&0xffffffff", p.label(h.target), pc)
	}
}

func needsEscape(r rune) bool {
	return !unicode.IsPrint(r) || r == utf8.RuneError || r == '"' || r == '\\'
}

func quoted(symbol string) string {
	if isPlain(symbol) {
		return symbol
	}
	return `"` + symbol + `"`
}

// escaped returns text for a string of the assembler, in printable ASCII.
func escaped(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if c >= utf8.RuneSelf || needsEscape(rune(c)) {
			fmt.Fprintf(&out, "\\%03o", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}
