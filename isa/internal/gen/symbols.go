package main

import (
	"encoding/binary"
	"slices"
	"strings"
)

// symbols holds the names that a processor has for numbers, each list indexed by the number.
type symbols struct{ hardwareRegisters, messages, formats, exportTargets []string }

// sweep returns what `name` makes of the text of an operation, for each value of one of its fields.
func (o *oracle) sweep(opcodes []*opcode, op string, pos, width int, name func(text string) string) []string {
	i := slices.IndexFunc(opcodes, func(c *opcode) bool { return c.op == op })
	if i < 0 {
		return nil
	}
	var names []string
	var encodings [][]byte
	for v := range uint64(1) << width {
		encoding := append(slices.Clone(opcodes[i].seed), 0, 0, 0, 0)
		binary.LittleEndian.PutUint64(encoding, binary.LittleEndian.Uint64(encoding)|v<<pos)
		encodings = append(encodings, encoding)
	}
	for batch := range slices.Chunk(encodings, 128) {
		for _, r := range o.decode(batch...) {
			names = append(names, name(r.text))
		}
	}
	return names
}

func (o *oracle) symbols(opcodes []*opcode) symbols {
	formatAt := 19
	if slices.ContainsFunc(opcodes, func(c *opcode) bool { return strings.Contains(c.name, "VBUFFER") }) {
		formatAt = 55
	}
	return symbols{
		hardwareRegisters: o.sweep(opcodes, "s_getreg_b32", 0, 6, func(text string) string {
			name, _, _ := strings.Cut(text[strings.IndexByte(text, '(')+1:], ",")
			return ifPrefixed(name, "HW_")
		}),
		messages: o.sweep(opcodes, "s_sendmsg", 0, 10, func(text string) string {
			return ifPrefixed(strings.TrimPrefix(text, "s_sendmsg "), "sendmsg(MSG")
		}),
		formats: o.sweep(opcodes, "tbuffer_load_format_x", formatAt, 7, func(text string) string {
			return ifPrefixed(strings.TrimPrefix(parseLine(text).modifier("Format").text, "format:"), "[")
		}),
		exportTargets: o.sweep(opcodes, "exp", 4, 6, func(text string) string {
			if name := strings.Fields(text)[1]; !strings.HasPrefix(name, "invalid") {
				return name
			}
			return ""
		}),
	}
}

func ifPrefixed(text, prefix string) string {
	if strings.HasPrefix(text, prefix) {
		return text
	}
	return ""
}
