// Package pseudocode runs the pseudocode of AMD's instruction set guides, for one lane, so that tests can
// hold the virtual GPU against it. It shares nothing with the virtual GPU.
//
// Whole numbers have no bounds until they are cast, or stored into a field.
package pseudocode

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An expression gives a value. One that can be assigned to also has set.
type expression struct {
	get func(*State) Value
	set func(*State, Value)
}

// A statement reports whether it leaves the loop or function around it.
type statement func(*State) (leaves bool)

// Program is the pseudocode of one instruction.
type Program struct{ body statement }

type failure string

func fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func catch(err *error) {
	if problem := recover(); problem != nil {
		text, ours := problem.(failure)
		if !ours {
			panic(problem)
		}
		*err = fmt.Errorf("%s", text)
	}
}

var token = regexp.MustCompile(`//.*|\d+'[A-Z]|(\d+')?(0x[0-9a-f]+|\d+(\.\d+)?)[ULF]*|\w+|\*\*|<<|>>|<>|\+:|&&|\|\||[-+<>=!]=|\S`)

// Parse reads an instruction's pseudocode.
func Parse(text string) (program Program, err error) {
	defer catch(&err)
	p := parser{slices.DeleteFunc(token.FindAllString(text, -1), func(t string) bool { return strings.HasPrefix(t, "//") })}
	program.body = p.block()
	p.expect("")
	return program, nil
}

type parser struct{ tokens []string }

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) next() string {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

func (p *parser) accept(t string) bool { return p.peek() == t && p.next() == t }

func (p *parser) expect(t string) {
	if !p.accept(t) {
		fail("%q stands where %q should", p.peek(), t)
	}
}

func (p *parser) block() statement {
	var list []statement
	for !slices.Contains([]string{"", "else", "elsif", "endif", "endfor", ")"}, p.peek()) {
		list = append(list, p.statement())
		p.accept(";")
	}
	return func(s *State) bool { return slices.ContainsFunc(list, func(do statement) bool { return do(s) }) }
}

func (p *parser) statement() statement {
	switch {
	case p.accept("if"):
		return p.condition()
	case p.accept("for"):
		return p.loop()
	case p.accept("break"):
		return func(*State) bool { return true }
	case p.accept("declare"):
		return p.declaration()
	case p.accept("return"):
		result := p.expression()
		return func(s *State) bool { s.result = result.get(s); return true }
	}
	left := p.expression()
	if op := p.peek(); op == "=" || op == "+=" || op == "-=" {
		p.next()
		right := p.expression()
		if left.set == nil {
			fail("something is assigned to that cannot be")
		}
		if op != "=" {
			right = binary(op[:1], left, right)
		}
		return func(s *State) bool { left.set(s, right.get(s)); return false }
	}
	return func(s *State) bool { s.result = left.get(s); return false }
}

func (p *parser) condition() statement {
	test := p.expression()
	p.expect("then")
	yes, no := p.block(), statement(nil)
	if p.accept("elsif") {
		no = p.condition()
	} else {
		p.accept("else")
		no = p.block()
		p.expect("endif")
	}
	return func(s *State) bool {
		if test.get(s).holds() {
			return yes(s)
		}
		return no(s)
	}
}

func (p *parser) loop() statement {
	counter := p.next()
	p.expect("in")
	first, last := p.until(":"), p.until("do")
	body := p.block()
	p.expect("endfor")
	return func(s *State) bool {
		for i := first.get(s).int(); i <= last.get(s).int(); i++ {
			if s.Variables[counter] = whole(int64(i)); body(s) {
				break
			}
		}
		return false
	}
}

// declaration matters only for arrays. One that the caller has filled is left alone.
func (p *parser) declaration() statement {
	name, length := p.next(), 0
	p.expect(":")
	if p.next(); p.accept("[") {
		length = p.until("]").get(nil).int()
	}
	return func(s *State) bool {
		if _, given := s.Variables[name]; length > 0 && !given {
			s.Variables[name] = Value{elements: make([]Value, length)}
		}
		return false
	}
}

func (p *parser) until(end string) expression {
	e := p.expression()
	p.expect(end)
	return e
}

func (p *parser) list(end string) (items []expression) {
	for !p.accept(end) {
		items = append(items, p.expression())
		p.accept(",")
	}
	return items
}

func (p *parser) expression() expression {
	test := p.operation(0)
	if !p.accept("?") {
		return test
	}
	yes, no := p.until(":"), p.expression()
	return expression{get: func(s *State) Value {
		if test.get(s).holds() {
			return yes.get(s)
		}
		return no.get(s)
	}}
}

var precedence = [][]string{{"||"}, {"&&"}, {"|"}, {"^"}, {"&"}, {"==", "!=", "<>"}, {"<", "<=", ">", ">="}, {"<<", ">>"}, {"+", "-"}, {"*", "/"}, {"**"}}

func (p *parser) operation(level int) expression {
	if level == len(precedence) {
		return p.unary()
	}
	left := p.operation(level + 1)
	for slices.Contains(precedence[level], p.peek()) {
		left = binary(p.next(), left, p.operation(level+1))
	}
	return left
}

func binary(op string, a, b expression) expression {
	return expression{get: func(s *State) Value { return operate(op, a.get(s), b.get(s)) }}
}

func (p *parser) unary() expression {
	if op := p.peek(); op == "-" || op == "+" || op == "!" || op == "~" {
		p.next()
		e := p.unary()
		return expression{get: func(s *State) Value { return negate(op, e.get(s)) }}
	}
	for e := p.primary(); ; {
		switch {
		case p.accept("."):
			e = typed(e, p.next())
		case p.accept("["):
			e = p.index(e)
		default:
			return e
		}
	}
}

var number = regexp.MustCompile(`^(?:(\d+)')?([\d.xa-f]+)([ULF]*)$`)

func (p *parser) primary() expression {
	switch t := p.next(); {
	case t == "(":
		return p.until(")")
	case t == "{":
		return joined(p.list("}"))
	case t == "lambda":
		return p.lambda()
	case t == "" || !strings.ContainsAny(t[:1], "0123456789") && !isName(t):
		fail("%q starts no expression", t)
	case !isName(t):
		if parts := number.FindStringSubmatch(t); parts != nil {
			v := literal(parts[1], parts[2], parts[3])
			return expression{get: func(*State) Value { return v }}
		}
		width, _ := strconv.Atoi(t[:len(t)-2]) // the token's pattern has only digits there
		p.expect("(")
		e := p.until(")")
		return expression{get: func(s *State) Value { return e.get(s).cast(t[len(t)-1], width) }}
	case p.accept("("):
		args := p.list(")")
		return expression{get: func(s *State) Value {
			values := make([]Value, len(args))
			for i, arg := range args {
				values[i] = arg.get(s)
			}
			return s.call(t, values)
		}}
	default:
		return expression{func(s *State) Value { return s.lookUp(t) }, func(s *State, v Value) { s.Variables[t] = v }}
	}
	return expression{}
}

var isName = regexp.MustCompile(`^[A-Za-z_]`).MatchString

func literal(width, digits, suffix string) Value {
	bits, _ := strconv.Atoi(width) // 0 if there is none
	if x, err := strconv.ParseFloat(digits, 64); err == nil && strings.Contains(digits, ".") {
		switch {
		case bits == 16:
			return floatOf(x, half)
		case suffix == "F":
			return floatOf(x, single)
		}
		return floatOf(x, double)
	}
	n, ok := new(big.Int).SetString(digits, 0)
	if !ok {
		fail("%q is no number", digits)
	}
	return Value{n: n, width: bits}
}

func (p *parser) lambda() expression {
	var parameters []string
	for p.expect("("); !p.accept(")") && p.peek() != ""; p.accept(",") {
		parameters = append(parameters, p.next())
	}
	p.expect("(")
	body := p.block()
	p.expect(")")
	f := Value{function: func(s *State, args []Value) Value {
		for i, name := range parameters {
			s.Variables[name] = args[i]
		}
		body(s)
		return s.result
	}}
	return expression{get: func(*State) Value { return f }}
}

// index reads an element, a bit, or bits as [high : low], [low : high] in reverse, or [low +: count].
func (p *parser) index(of expression) expression {
	first := p.expression()
	second, form := first, p.next()
	if form != "]" {
		second = p.until("]")
	}
	span := func(s *State) (low, count int, reversed bool) {
		a, b := first.get(s).int(), second.get(s).int()
		if form == "+:" {
			return a, b, false
		}
		return min(a, b), max(a, b) - min(a, b) + 1, a < b
	}
	return expression{
		get: func(s *State) Value {
			v := of.get(s)
			low, count, reversed := span(s)
			if v.elements != nil {
				if v.elements[low].n == nil {
					fail("a table is declared but not filled")
				}
				return v.elements[low]
			}
			return v.field(low, count, reversed)
		},
		set: func(s *State, part Value) {
			v := of.get(s)
			if low, count, _ := span(s); v.elements != nil {
				v.elements[low] = part
			} else {
				of.set(s, v.withField(low, count, part))
			}
		},
	}
}

// typed reads the low bits of something as a type such as i24 or f16.
func typed(of expression, name string) expression {
	kind := strings.TrimRight(name, "0123456789")
	width, err := strconv.Atoi(name[len(kind):])
	if err != nil {
		return expression{get: func(s *State) Value { return s.lookUp(name) }} // a field of the mode
	}
	format := formats[name]
	return expression{
		get: func(s *State) Value {
			v := of.get(s)
			if v.format != nil && format != nil { // a constant such as INF.f32
				return v.convert(format)
			}
			v = v.cut(width, kind == "i")
			v.format = format
			return v
		},
		set: func(s *State, part Value) {
			if format != nil && part.format != nil {
				part = part.convert(format)
			}
			of.set(s, of.get(s).withField(0, width, part))
		},
	}
}

func joined(parts []expression) expression {
	return expression{
		get: func(s *State) (all Value) {
			all = Value{n: new(big.Int)}
			for _, part := range slices.Backward(parts) {
				v := part.get(s)
				all = all.withField(all.width, v.width, v)
			}
			return all
		},
		set: func(s *State, all Value) {
			low := 0
			for _, part := range slices.Backward(parts) {
				width := part.get(s).width
				part.set(s, all.field(low, width, false))
				low += width
			}
		},
	}
}
