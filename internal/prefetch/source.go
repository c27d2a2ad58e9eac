// Package prefetch aims gfx12's instruction prefetches after the code is built.
//
// Source code marks each prefetch and its target with a comment. The package lines the compiler's
// assembly up with the machine code, works out the operands, and writes them into both.
package prefetch

import (
	"fmt"
	"strings"
)

// source is an assembly file, split into functions.
type source struct {
	path       string
	text       string
	target     string // from .amdgcn_target
	targetLine int
	functions  []*function
	sites      int
}

type function struct {
	name       string
	line       int
	statements []statement
	sites      []*site
	labels     []label
	blockStart int        // while parsing: the statement after the latest local label, or 0
	obscure    *statement // the first whose bytes only an assembler can count
}

type statementKind uint8

const (
	instruction statementKind = iota
	directive
	localLabel
)

type statement struct {
	text   string // without its label, comment and surrounding space
	start  int    // of text in the file
	line   int32
	kind   statementKind
	inline bool // it came from inline assembly
}

// LineError is a fault at a line of an assembly file.
type LineError struct {
	File string
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

func (s *source) errorf(line int, format string, args ...any) error {
	return &LineError{s.path, line, fmt.Errorf(format, args...)}
}

const byteOrderMark = "\ufeff"

// parser holds what the assembler would remember from line to line.
type parser struct {
	*source
	line      int
	current   *function
	isTyped   map[string]bool // declared as functions
	macros    map[string]bool
	skipUntil string // the directive that ends a block which holds no code
	inComment bool
	inline    bool

	section, previous, home string // home is the current function's
	stack                   []string
}

func parseSource(path, text string) (*source, error) {
	p := &parser{source: &source{path: path, text: text}, isTyped: map[string]bool{}, macros: map[string]bool{}, section: ".text"}
	if strings.Contains(text[:min(len(text), 64)], "\x00") {
		return nil, p.errorf(1, "not assembly text: it is a binary file, or saved as UTF-16")
	}
	start := len(text) - len(strings.TrimPrefix(text, byteOrderMark))
	for line := range strings.Lines(text[start:]) {
		p.line++
		if err := p.parseLine(line, start); err != nil {
			return nil, err
		}
		start += len(line)
	}
	for _, f := range p.functions {
		if err := p.readSites(f); err != nil {
			return nil, err
		}
	}
	return p.source, nil
}

func (p *parser) parseLine(line string, start int) error {
	code, comment := p.splitComment(line)
	for {
		trimmed := strings.TrimLeft(code, " \t")
		start += len(code) - len(trimmed)
		if code = strings.TrimRight(trimmed, " \t\r\n"); p.skipUntil != "" {
			if strings.HasPrefix(code, p.skipUntil) {
				p.skipUntil = ""
			}
			return nil
		}
		name, rest, isLabel := cutLabel(code)
		if !isLabel {
			break
		}
		p.parseLabel(name, start)
		code, start = rest, start+len(code)-len(rest)
	}
	switch word, rest := cutWord(code); {
	case code == "" || code[0] == '#' || strings.HasPrefix(rest, "=") || strings.Contains(word, "="):
	case code[0] == '.':
		p.parseDirective(strings.ToLower(word), rest, statement{text: code, start: start, kind: directive})
	default:
		if s := p.add(statement{text: code, start: start, kind: instruction}); len(p.macros) > 0 && p.macros[word] {
			p.obscured(s)
		}
	}
	return p.parseComment(comment)
}

// splitComment returns a line's code, with block comments blanked, and the comment that ends it.
func (p *parser) splitComment(line string) (code, comment string) {
	var blanked []byte
	blank := func(at int, width int) int {
		if blanked == nil {
			blanked = []byte(line)
		}
		copy(blanked[at:at+width], "  ")
		return at + width - 1
	}
	code = line
	for at, quoted := 0, false; at < len(code); at++ {
		switch c := line[at]; {
		case p.inComment && strings.HasPrefix(line[at:], "*/"):
			at, p.inComment = blank(at, 2), false
		case p.inComment:
			blank(at, 1)
		case c == '"':
			quoted = !quoted
		case c == '\\':
			at++
		case quoted || c != ';' && c != '/':
		case c == ';' || strings.HasPrefix(line[at:], "//"):
			code, comment = line[:at], line[at:]
		case strings.HasPrefix(line[at:], "/*"):
			at, p.inComment = blank(at, 2), true
		}
	}
	if blanked != nil {
		code = string(blanked[:len(code)])
	}
	return code, comment
}

func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if text[i] == ' ' || text[i] == '\t' {
			return text[:i], strings.TrimLeft(text[i:], " \t")
		}
	}
	return text, ""
}

func cutLabel(code string) (name, rest string, ok bool) {
	if strings.HasPrefix(code, `"`) {
		return strings.Cut(code[1:], `":`)
	}
	word, _ := cutWord(code)
	if name, _, ok = strings.Cut(word, ":"); !ok || name == "" {
		return "", "", false
	}
	return name, code[len(name)+1:], true
}

func (p *parser) parseLabel(name string, start int) {
	isLocal := strings.HasPrefix(name, ".L")
	inText := strings.HasPrefix(p.section, ".text")
	switch {
	case isLocal && !p.isTyped[name]:
		if p.add(statement{text: name, start: start, kind: localLabel}) != nil {
			p.current.blockStart = len(p.current.statements)
		}
	// A plain label in a declared function is only a place in it.
	case p.isTyped[name] || inText && name[0] > '9' && (p.current == nil || !p.isTyped[p.current.name]):
		p.current, p.home = &function{name: name, line: p.line}, p.section
		p.functions = append(p.functions, p.current)
	}
}

// add returns nil for a statement that is in no function.
func (p *parser) add(s statement) *statement {
	if p.current == nil || p.section != p.home {
		return nil
	}
	s.line, s.inline = int32(p.line), p.inline
	p.current.statements = append(p.current.statements, s)
	return &p.current.statements[len(p.current.statements)-1]
}

func (p *parser) obscured(s *statement) {
	if s != nil && p.current.obscure == nil {
		p.current.obscure = new(*s)
	}
}

func (p *parser) parseDirective(name, arguments string, s statement) {
	first, rest, _ := strings.Cut(arguments, ",")
	first = strings.Trim(first, "\" \t")
	switch name {
	case ".amdgcn_target":
		p.target, p.targetLine = first, p.line
	case ".type":
		p.isTyped[first] = strings.Contains(strings.ToLower(rest), "func")
	case ".size":
		if p.current != nil && p.current.name == first {
			p.current = nil
		}
	case ".text", ".data", ".rodata", ".bss":
		p.section, p.previous = name, p.section
	case ".pushsection":
		p.stack = append(p.stack, p.section)
		fallthrough
	case ".section":
		p.section, p.previous = first, p.section
	case ".popsection":
		if last := len(p.stack) - 1; last >= 0 {
			p.section, p.stack = p.stack[last], p.stack[:last]
		}
	case ".previous":
		p.section, p.previous = p.previous, p.section
	case ".amdgpu_metadata", ".amdhsa_kernel":
		p.skipUntil = ".end_" + name[1:]
	case ".macro":
		macro, _ := cutWord(first)
		p.macros[macro], p.skipUntil = true, ".endm"
	default:
		if layoutDirectives[name] != nil || name == ".rept" || name == ".endr" {
			p.add(s)
		} else if strings.HasPrefix(name, ".if") || obscureDirectives[name] {
			p.obscured(p.add(s))
		}
	}
}

// obscureDirectives put bytes in a section that cannot be counted without being the assembler.
var obscureDirectives = map[string]bool{
	".irp": true, ".irpc": true, ".include": true, ".incbin": true, ".org": true, ".subsection": true,
	".ascii": true, ".asciz": true, ".string": true, ".uleb128": true, ".sleb128": true,
}
