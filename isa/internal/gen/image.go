package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// imageOpcodes keeps one opcode for each length of each image operation. LLVM has one for each
// width of the data and the address, which in truth follow from the fields.
func (o *oracle) imageOpcodes(opcodes []*opcode) []*opcode {
	var kept []*opcode
	seen := map[string]bool{}
	for _, c := range opcodes {
		switch {
		case !c.has(flagImage):
		case c.is(`intersect`):
			kept = append(kept, c)
		case !seen[c.op] && !strings.Contains(c.name, "_nsa_"):
			seen[c.op] = true
			kept = append(append(kept, c), o.listingAddresses(c)...)
		}
	}
	return kept
}

// listingAddresses returns the longer encodings of gfx10 and gfx11, which name each address register.
func (o *oracle) listingAddresses(c *opcode) []*opcode {
	firstBytes := map[target.Family][]byte{
		target.GFX101: {2, 4, 6}, target.GFX103: {2, 4, 6}, target.GFX11: {1}, target.GFX115: {1},
	}[c.processor.Family]
	var longer []*opcode
	for i, first := range firstBytes {
		seed := append(slices.Clone(c.seed), make([]byte, 4*(i+1))...)
		seed[0] |= first
		if r := o.decode(seed)[0]; r.size == len(seed) {
			l := o.describe(r.opcode)
			l.seed, l.reading, l.op, l.processor = seed, r, c.op, c.processor
			longer = append(longer, l)
		}
	}
	return longer
}

// addressPositions lists where the encoding has room for an address register.
func (c *opcode) addressPositions() []int {
	switch {
	case c.has(flagVSample):
		return []int{64, 72, 80, 88}
	case c.has(flagVImage):
		return []int{64, 72, 80, 88, 56}
	}
	positions := []int{32}
	for at := 64; at < 8*len(c.seed); at += 8 {
		positions = append(positions, at)
	}
	return positions
}

func addressWidths(text string) []int {
	if text[0] == '[' {
		text = text[1 : len(text)-1]
	}
	var widths []int
	for item := range strings.SplitSeq(text, ", ") {
		widths = append(widths, parseRegister(item).count)
	}
	return widths
}

func (s *study) addressParts(text string) []part {
	positions, widths := s.addressPositions(), addressWidths(text)
	bracket, fixed := "bracket", s.is(`intersect`)
	if fixed {
		positions, bracket = positions[:len(widths)], "words"
	}
	var parts []part
	for i, pos := range positions {
		p := part{kind: "imageAddress", role: "VAddr", typ: "B32", file: "Vector", pos: pos, width: 8, flags: []string{"reads", "takesVector"}}
		if i > 0 {
			p.role, p.label = fmt.Sprintf("VAddr1 + %d", i-1), ", "
		}
		if fixed {
			p.kind, p.count, p.typ = "vector", widths[i], widthType(widths[i])
			p.flag("writes", s.is(`bvh8|bvh_dual`) && (i == 2 || i == 3)) // they move the ray
		}
		parts = append(parts, p)
	}
	if len(parts) == 1 {
		return parts
	}
	return slices.Concat([]part{{kind: "words"}, {kind: bracket, label: "["}}, parts, []part{{kind: bracket, label: "]"}})
}

func (f *form) part(match func(part) bool) *part {
	if i := slices.IndexFunc(f.parts, match); i >= 0 {
		return &f.parts[i]
	}
	return &part{}
}

func (f *form) field(name string) *part { return f.part(func(p part) bool { return p.field == name }) }

// describeImage asks LLVM how many address dwords each dimension takes.
func (s *study) describeImage(f *form) {
	var table [2][8]int
	for i := range 16 {
		a16, dim := i/8, i%8
		changed := []int{f.field("DMask").pos, f.field("DMask").pos + 1} // two channels suit every operation
		for bit := range f.field("Dim").width {
			if dim>>bit&1 != 0 {
				changed = append(changed, f.field("Dim").pos+bit)
			}
		}
		if a16 == 1 && f.field("A16").width > 0 {
			changed = append(changed, f.field("A16").pos)
		}
		for _, width := range addressWidths(parseLine(s.llvm.decode(flipped(s.seed, changed...))[0].text).operands[1].text) {
			table[a16][dim] += width
		}
	}
	unstated := 0
	if f.field("Dim").width == 0 { // before gfx10 only the descriptor knows; LLVM shows the fewest
		if unstated = 3; s.is(`_c?d(_|$)`) {
			unstated += 4
		}
	}
	f.image = "&image" + literal("addresses", "[2][8]uint8{"+numbers("", table[0][:])+", "+numbers("", table[1][:])+"}",
		"slots", len(s.addressPositions()), "unstated", unstated, "gathers", map[bool]string{true: "true"}[s.has(flagGather)])
	for i := range f.parts {
		if p := &f.parts[i]; p.role == "VDst" || p.role == "VData" {
			p.kind, p.count, p.typ = "imageData", 0, "B32"
		}
	}
}

// splitAtomic makes two rows of an image atomic, as LLVM does for the others: one that returns and one that does not.
func splitAtomic(r *row) []*row {
	if r.form.encoding != "MIMG" || !slices.Contains(r.form.class, "Atomic") {
		return []*row{r}
	}
	at := max(r.form.field("GLC").pos, r.form.field("TH").pos)
	returning, silent := *r, *r
	returning.bits |= 1 << at
	returning.form.mask[0] |= 1 << at
	silent.form.mask = returning.form.mask
	silent.form.class = without(slices.Clone(r.form.class), "Returning")
	silent.form.parts = slices.DeleteFunc(slices.Clone(r.form.parts), func(p part) bool { return p.role == "VData" })
	data := &silent.form.parts[0]
	data.role, data.flags = "VData", without(slices.Clone(data.flags), "writes")
	return []*row{&silent, &returning}
}
