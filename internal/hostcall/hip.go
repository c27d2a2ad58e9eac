package hostcall

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
)

// FormatHIP returns the text of a message from the printf of AMD's device library, and whether it
// is meant for standard error. A message is 8-byte words: flags, the format, and the arguments.
// Strings lie in it whole.
func FormatHIP(message []byte) (text []byte, isError bool) {
	word := func() uint64 {
		var w [8]byte
		message = message[copy(w[:], message):]
		return binary.LittleEndian.Uint64(w[:])
	}
	str := func() string {
		s, _, _ := bytes.Cut(message, []byte{0})
		message = message[min(len(s)&^7+8, len(message)):]
		return string(s)
	}
	isError = word()&1 != 0
	pattern := str()
	var values []any
	for _, spec := range conversion.FindAllString(pattern, -1) {
		for range strings.Count(spec, "*") {
			values = append(values, int32Value(word()))
		}
		switch letter := spec[len(spec)-1:]; {
		case letter == "%" || len(message) == 0:
		case letter == "s":
			values = append(values, str())
		case strings.ContainsAny(letter, "fFeEgGaA"):
			values = append(values, math.Float64frombits(word()))
		case strings.ContainsAny(spec, "ljztp"):
			values = append(values, int64(word()))
		default:
			values = append(values, int32Value(word()))
		}
	}
	return parseFormat(pattern).append(nil, values), isError
}
