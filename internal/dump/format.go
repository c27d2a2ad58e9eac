package dump

import (
	"fmt"
	"strconv"
	"strings"
)

// Manifest returns the text of a captured dump's manifest.
func (d *Dump) Manifest() []byte {
	var text []byte
	add := func(format string, args ...any) { text = fmt.Appendf(text, format+"\n", args...) }
	l := &d.Launch
	add("kernel %s", quoteIfOdd(d.Kernel))
	add("launch %s %s %d", spaced(l.Groups), spaced(l.Group), l.LDS)
	add("args %d", len(d.Args))
	for _, r := range d.Regions {
		add("%v %#x %d", r, r.Address, r.Size)
	}
	for _, p := range d.Pointers {
		add("pointer %d %d %d", p.Offset, p.Region.ID, p.Delta)
	}
	if d.Textures {
		add("texture")
	}

	add("%s %d", versionKeyword, Version)
	add("code %#x", d.CodeBase)
	if l.Items != [3]uint32{} {
		add("items %s", spaced(l.Items))
	}
	if l.Dimensions != 3 {
		add("dimensions %d", l.Dimensions)
	}
	if l.GlobalOffset != [3]uint64{} {
		add("global-offset %s", spaced(l.GlobalOffset))
	}
	if l.Scratch != 0 {
		add("scratch %d", l.Scratch)
	}
	if d.Cooperative {
		add("cooperative")
	}
	for _, offset := range d.CodePointers {
		add("code-pointer %d", offset)
	}
	for _, r := range d.Regions {
		if r.Host {
			add("host %d", r.ID)
		}
		if r.Links > 0 {
			add("links %d %d", r.ID, r.Links)
		}
		if r.Outcome != Unknown {
			add("%s %d", [...]string{Unchanged: "unchanged", Changed: "changed"}[r.Outcome], r.ID)
		}
	}
	if d.Finished {
		add("finished")
	}
	return text
}

func spaced[T uint32 | uint64](v [3]T) string { return fmt.Sprint(v[0], v[1], v[2]) }

// quoteIfOdd keeps a symbol, which may hold any bytes, to one field of one line.
func quoteIfOdd(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\"'`", r) }) {
		return strings.ReplaceAll(strconv.QuoteToASCII(name), " ", `\x20`)
	}
	return name
}
