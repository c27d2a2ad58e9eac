package prefetch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// errMismatch marks assembly that is not the source of the code that it was held against.
var errMismatch = errors.New("the assembly does not match the object")

// code is a code object, ready to be decoded.
type code struct {
	*codeobj.Object
	symbols map[string]codeobj.Symbol
	lanes   map[string]int // of kernels; other functions get the first kernel's
}

func parseCode(image []byte) (*code, error) {
	object, err := codeobj.Parse(image)
	if err != nil {
		return nil, err
	}
	c := &code{Object: object, symbols: make(map[string]codeobj.Symbol), lanes: make(map[string]int)}
	for _, s := range object.Symbols() {
		if s.Defined && object.Code(s.Value) != nil {
			c.symbols[s.Name] = s
		}
	}
	for _, k := range object.Kernels {
		c.lanes[k.Name], c.lanes[""] = k.Descriptor.Lanes(), object.Kernels[0].Descriptor.Lanes()
	}
	return c, nil
}

func (c *code) setFor(function string) (*isa.Set, error) {
	lanes, isKernel := c.lanes[function]
	if !isKernel {
		lanes = c.lanes[""]
	}
	return isa.For(c.Target.Processor, lanes)
}

// matcher walks one function of the assembly and its machine code side by side.
type matcher struct {
	placed
	source  *source
	set     *isa.Set
	code    []byte // from start on
	start   int64
	address int64
	reached int64 // the end of the last instruction
	atSite  map[int]bool
	text    []byte
	budget  int
}

// place gives every statement of f its address, and checks each instruction on the way.
func (s *source) place(f *function, c *code) (*placed, error) {
	symbol := c.symbols[f.name]
	set, err := c.setFor(f.name)
	if err != nil {
		return nil, err
	}
	start := int64(symbol.Value)
	m := &matcher{source: s, set: set, code: c.Code(symbol.Value), start: start, address: start, reached: start, atSite: map[int]bool{}}
	m.placed = placed{function: f, addresses: make([]int64, len(f.statements))}
	if m.end = start + int64(min(symbol.Size, uint64(len(m.code)))); symbol.Size > 0 {
		m.code = m.code[:m.end-start]
	}
	// Repeats of nothing must end too.
	m.budget = 16 * (len(m.code) + len(f.statements))
	for _, site := range f.sites {
		m.atSite[site.index] = true
	}
	if _, err := m.walk(0, 0); err != nil {
		return nil, err
	}
	if symbol.Size == 0 {
		m.end = m.reached
	} else if m.address < m.end {
		return nil, s.errorf(f.line, "%w: %s has %d bytes here and %d there", errMismatch, f.name, m.address-start, m.end-start)
	}
	return &m.placed, nil
}

// walk passes the statements from i up to the .endr that closes the repeat it is in, or to the end.
func (m *matcher) walk(i, depth int) (int, error) {
	for ; i < len(m.statements); i++ {
		s := &m.statements[i]
		var err error
		switch m.addresses[i] = m.address; {
		case s.kind == instruction && m.atSite[i] && depth > 0:
			err = errors.New("a site inside .rept cannot be patched")
		case s.kind == instruction && m.atSite[i]:
			// What it holds is checked against the decision. A finished site is two statements.
			if m.address += prefetchSize; nopText.MatchString(s.text) {
				i++
				m.addresses[i] = m.address - prefetchSize/2
			}
			m.reached = m.address
		case s.kind == instruction:
			err = m.instruction(s)
		case s.kind == directive && strings.EqualFold(s.text, ".endr"):
			return i, nil
		case s.kind == directive:
			i, err = m.directive(i, depth)
		}
		if m.budget--; err == nil && m.budget < 0 {
			err = errors.New("too many repeats")
		}
		if _, located := errors.AsType[*LineError](err); err != nil && !located {
			return 0, m.source.errorf(int(s.line), "%w", err)
		} else if err != nil {
			return 0, err
		}
	}
	return i, nil
}

// directive returns the index of the last statement that it took.
func (m *matcher) directive(i, depth int) (last int, err error) {
	const maxDepth = 20
	name, rest := cutWord(m.statements[i].text)
	arguments := strings.Split(rest, ",")
	if advance := layoutDirectives[strings.ToLower(name)]; advance != nil {
		m.address, err = advance(m.address, arguments)
		return i, err
	}
	count, err := number(arguments, 0, 0)
	if err == nil && (count == 0 || depth == maxDepth) {
		err = fmt.Errorf("%s cannot be followed here", m.statements[i].text)
	}
	for ; err == nil && count > 0; count-- {
		if last, err = m.walk(i+1, depth+1); last == i+1 {
			break
		}
	}
	return last, err
}

func (m *matcher) instruction(s *statement) error {
	offset := m.address - m.start
	if offset >= int64(len(m.code)) {
		return fmt.Errorf("%w: there %s ends before %q", errMismatch, m.name, s.text)
	}
	inst, err := m.set.Decode(m.code[offset:])
	if err != nil {
		return fmt.Errorf("%w: in place of %q, at %#x: %w", errMismatch, s.text, m.address, err)
	}
	if m.text = inst.AppendText(m.text[:0]); string(m.text) != s.text && !couldBe(s, inst, string(m.text)) {
		return fmt.Errorf("%w: in place of %q it has %q, at %#x", errMismatch, s.text, m.text, m.address)
	}
	m.address += int64(inst.Size())
	m.reached = m.address
	return nil
}

// couldBe reports whether a statement that is spelled otherwise may still have given inst.
// Symbols, expressions and modifiers are not compared; the operation, registers and numbers are.
func couldBe(s *statement, inst isa.Inst, printed string) bool {
	name, ours := cutWord(strings.ToLower(s.text))
	printedName, theirs := cutWord(printed)
	if name = withoutEncoding(name); name != withoutEncoding(printedName) {
		// The operation's own name is its spelling on older GPUs, which the assembler accepts,
		// and people write more such aliases than compilers do.
		_, isOther := isa.OpNamed(name)
		return name == inst.Op().String() || s.inline && !isOther
	}
	a, b := strings.Split(ours, ","), strings.Split(theirs, ",")
	if len(a) != len(b) {
		return true
	}
	for i := range a {
		x, _ := cutWord(strings.TrimSpace(a[i]))
		y, _ := cutWord(strings.TrimSpace(b[i]))
		if isPlain := strings.TrimSpace(a[i]) == x; isPlain && differ(x, y) {
			return false
		}
	}
	return true
}

func withoutEncoding(name string) string {
	for _, suffix := range []string{"_dpp", "_sdwa", "_e64", "_e32"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// differ reports whether two operands are certainly not the same.
func differ(x, y string) bool {
	if x == y {
		return false
	}
	a, errA := strconv.ParseInt(x, 0, 64)
	b, errB := strconv.ParseInt(y, 0, 64)
	if errA == nil && errB == nil {
		// A negative number is printed at the width of its field, which may be 16 bits.
		if a < 0 || b < 0 {
			return uint16(a) != uint16(b)
		}
		return a != b
	}
	return isRegister(x) && isRegister(y)
}

// isRegister accepts only the spellings that have no other: s1 and s[2:3], but not s[1:1].
func isRegister(text string) bool {
	if text == "" || text[0] != 's' && text[0] != 'v' {
		return false
	}
	inside, isRange := strings.CutPrefix(text[1:], "[")
	low, high, _ := strings.Cut(strings.TrimSuffix(inside, "]"), ":")
	from, err := strconv.Atoi(low)
	to, _ := strconv.Atoi(high)
	return err == nil && (!isRange || to > from)
}
