package hostcall

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// int32Value keeps its width, so that %x prints eight digits for a negative one.
type int32Value int32

// conversion is C's: flags, width, precision, a length that the value's own type overrules, and a letter.
var conversion = regexp.MustCompile(`%([-+ #0]*)(\*|\d{0,4})(\.\*|\.\d{0,4})?[hlLjzt]*([diuoxXcspfFeEgGaA%])`)

// format is a printf format, cut into text and conversions.
type format []piece

type piece struct {
	text                    string
	flags, width, precision string
	letter                  byte // 0 for text alone
}

func parseFormat(text string) (f format) {
	at := 0
	for _, m := range conversion.FindAllStringSubmatchIndex(text, -1) {
		p := piece{text: text[at:m[0]], flags: text[m[2]:m[3]], width: text[m[4]:m[5]], letter: text[m[8]]}
		if m[6] >= 0 {
			p.precision = text[m[6]:m[7]]
		}
		if p.letter == '%' {
			p = piece{text: p.text + "%"}
		}
		f, at = append(f, p), m[1]
	}
	return append(f, piece{text: text[at:]})
}

// append formats values, each an int32Value, int64, uint64, float64 or string, as C's printf would.
func (f format) append(out []byte, values []any) []byte {
	next := func() (value any) {
		if len(values) == 0 {
			return "(missing)"
		}
		value, values = values[0], values[1:]
		return value
	}
	for _, p := range f {
		if out = append(out, p.text...); p.letter == 0 {
			continue
		}
		if p.width == "*" {
			width := starred(next())
			if p.width = strconv.Itoa(max(width, -width)); width < 0 {
				p.flags += "-"
			}
		}
		if p.precision == ".*" {
			if p.precision = "." + strconv.Itoa(starred(next())); p.precision[1] == '-' {
				p.precision = ""
			}
		}
		out = p.append(out, next())
	}
	return out
}

func starred(value any) int {
	const widest = 9999
	n, _ := strconv.Atoi(fmt.Sprint(value)) // what is no number counts as 0
	return min(max(n, -widest), widest)
}

func (p piece) append(out []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		if p.letter != 's' {
			p.precision = ""
		}
		return p.appendText(out, v)
	case float64:
		return p.appendReal(out, v)
	case int32Value:
		return p.appendInteger(out, int64(v), uint64(uint32(v)))
	case int64:
		return p.appendInteger(out, v, uint64(v))
	}
	bits, _ := value.(uint64)
	if p.bare() && (p.letter == 'd' || p.letter == 'u') {
		return strconv.AppendUint(out, bits, 10)
	}
	return p.appendInteger(out, value, bits)
}

func (p piece) with(verb string) string { return "%" + p.flags + p.width + p.precision + verb }

// bare reports whether the conversion is its letter alone, as most are, and so needs no call of fmt.
func (p piece) bare() bool { return p.flags == "" && p.width == "" && p.precision == "" }

func (p piece) appendText(out []byte, text string) []byte {
	if p.bare() {
		return append(out, text...)
	}
	p.flags = strings.Repeat("-", strings.Count(p.flags, "-"))
	return fmt.Appendf(out, p.with("s"), text)
}

func (p piece) appendInteger(out []byte, signed any, bits uint64) []byte {
	if strings.IndexByte("uoxXp", p.letter) >= 0 {
		p.flags = strings.NewReplacer("+", "", " ", "").Replace(p.flags)
	}
	switch p.letter {
	case 'd', 'i', 's':
		return fmt.Appendf(out, p.with("d"), signed)
	case 'u':
		return fmt.Appendf(out, p.with("d"), bits)
	case 'o', 'x', 'X':
		if bits == 0 {
			p.flags = strings.ReplaceAll(p.flags, "#", "")
		} else if width, _ := strconv.Atoi(p.width); p.letter != 'o' && width > 2 && p.precision == "" &&
			strings.Contains(p.flags, "#") && strings.Contains(p.flags, "0") && !strings.Contains(p.flags, "-") {
			p.width = strconv.Itoa(width - 2) // C counts the 0x
		}
		return fmt.Appendf(out, p.with(string(p.letter)), bits)
	case 'c':
		p.precision = ""
		return p.appendText(out, string([]byte{byte(bits)}))
	case 'p':
		p.precision = ""
		return p.appendText(out, fmt.Sprintf("%#x", bits))
	}
	number, _ := strconv.ParseFloat(fmt.Sprint(signed), 64) // any integer is one
	return p.appendReal(out, number)
}

var paddedExponent = regexp.MustCompile(`([pP][-+])0(\d)`)

func (p piece) appendReal(out []byte, x float64) []byte {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		text := "inf"
		if math.IsNaN(x) {
			text = "nan"
		}
		if math.Signbit(x) {
			text = "-" + text
		} else if strings.Contains(p.flags, "+") {
			text = "+" + text
		}
		if p.precision = ""; p.letter < 'a' {
			text = strings.ToUpper(text)
		}
		return p.appendText(out, text)
	case p.letter == 'a' || p.letter == 'A':
		text := fmt.Sprintf("%"+p.precision+string(p.letter+'x'-'a'), x)
		p.precision = ""
		return p.appendText(out, paddedExponent.ReplaceAllString(text, "$1$2"))
	case strings.IndexByte("fFeEgG", p.letter) < 0:
		p.letter = 'g'
	}
	if p.precision == "" {
		p.precision = ".6"
	}
	return fmt.Appendf(out, p.with(string(p.letter)), x)
}
