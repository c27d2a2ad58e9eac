// Package names shows and matches the names that come out of users' binaries.
package names

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ianlancetaylor/demangle"
)

// A few hundred mangled bytes can stand for gigabytes, so demangled names are cut at 64 KiB.
var bounded = demangle.MaxLength(16)

// Demangle returns a symbol as the source spells it, or the symbol itself if it is not mangled.
func Demangle(symbol string) string { return demangle.Filter(symbol, bounded) }

// Bare returns a demangled name without its parameters.
func Bare(symbol string) string { return demangle.Filter(symbol, bounded, demangle.NoParams) }

// Base returns a function's own name: without namespaces, template arguments and parameters.
func Base(symbol string) string {
	name := demangle.Filter(symbol, bounded, demangle.NoParams, demangle.NoTemplateParams)
	return name[strings.LastIndexByte(name, ':')+1:]
}

// Short returns a demangled, printable name for a table. Where the whole is longer than width, the
// parameters are left out, and then the middle.
func Short(symbol string, width int) string {
	name := Demangle(symbol)
	if len(name) > width {
		name = Bare(symbol)
	}
	runes := []rune(Safe(name))
	if len(runes) <= width {
		return string(runes)
	}
	const gap = "..."
	tail := (width - len(gap)) / 3
	return string(runes[:width-len(gap)-tail]) + gap + string(runes[len(runes)-tail:])
}

// Safe returns text with whatever a terminal would obey, or not show, written as an escape.
func Safe(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && strconv.IsGraphic(r) {
			safe.WriteString(text[:size])
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}

// Filter selects kernels by name. The zero Filter selects all. A *Filter is a command-line flag.
type Filter struct{ pattern *regexp.Regexp }

// Matches reports whether the pattern is found in the symbol, in its demangled form, or in that
// form without the parameters.
func (f *Filter) Matches(symbol string) bool {
	return f.pattern == nil || f.pattern.MatchString(symbol) || f.pattern.MatchString(Demangle(symbol)) || f.pattern.MatchString(Bare(symbol))
}

// Set makes the filter select by a regular expression.
func (f *Filter) Set(pattern string) (err error) {
	f.pattern, err = regexp.Compile(pattern)
	return err
}

// String returns the regular expression, or "" for the zero Filter.
func (f *Filter) String() string {
	if f.pattern == nil {
		return ""
	}
	return f.pattern.String()
}

// Type names the flag's value in help.
func (f *Filter) Type() string { return "REGEX" }
