package main

import (
	"regexp"
	"strconv"
	"strings"
)

// token is an operand or a modifier in LLVM's text, with the punctuation before it.
type token struct{ before, text string }

func (t token) key() string {
	key, _, _ := strings.Cut(t.text, ":")
	return key
}

// line is the text of an instruction after its mnemonic.
type line struct {
	operands  []token
	modifiers []token
}

var comment = regexp.MustCompile(` ?/\*.*?\*/`)

func parseLine(text string) line {
	if strings.Contains(text, "/*") {
		text = strings.Replace(text, " /* DP ALU dpp only supports row_newbcast */", "quad_perm:[0,0,0,0]", 1)
		text = comment.ReplaceAllString(text, "")
	}
	var l line
	for rest := text[strings.IndexByte(text+" ", ' '):]; rest != ""; {
		start := len(rest) - len(strings.TrimLeft(rest, ", "))
		end := start + tokenLength(rest[start:])
		t := token{rest[:start], rest[start:end]}
		isAccumulator := t.text == "a16" && (t.before != " " || len(l.operands) == 0)
		if modifiers[t.key()].field != "" && !isAccumulator {
			l.modifiers = append(l.modifiers, t)
		} else if t.text != "" {
			l.operands = append(l.operands, t)
		}
		rest = rest[end:]
	}
	return l
}

func tokenLength(text string) int {
	depth := 0
	for i, c := range text {
		switch {
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case depth == 0 && (c == ',' || c == ' '):
			return i
		}
	}
	return len(text)
}

// modifier returns the modifier that shows a field; its text is empty if there is none.
func (l line) modifier(field string) token {
	for _, t := range l.modifiers {
		if modifiers[t.key()].field == field {
			return t
		}
	}
	return token{}
}

// register is a numbered register in the text. Its file is 0 for anything else.
type register struct {
	file         byte
	index, count int
	half         byte
}

var registerText = regexp.MustCompile(`^([vsa])(?:(\d+)|\[(\d+):(\d+)\])(?:\.([lh]))?$`)

func parseRegister(text string) register {
	m := registerText.FindStringSubmatch(text)
	if m == nil {
		return register{}
	}
	r := register{file: m[1][0], index: number(m[2] + m[3]), count: 1, half: (m[5] + " ")[0]}
	if m[4] != "" {
		r.count = number(m[4]) - r.index + 1
	}
	return r
}

// value is the number in "offset:12" or "0x10", and 0 for a modifier that is not there.
func value(text string) int64 {
	if text == "" {
		return 0
	}
	return must(strconv.ParseInt(text[strings.IndexByte(text, ':')+1:], 0, 64))
}

// elements splits "op_sel:[0,1]".
func elements(text string) []string {
	return strings.Split(strings.Trim(text[strings.IndexByte(text, ':')+1:], "[]"), ",")
}
