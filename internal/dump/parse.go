package dump

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxManifest is room for a million allocations.
	maxManifest = 64 << 20
	// maxRegion is the size of a GPU's address space.
	maxRegion = 1 << 47
	// versionKeyword marks a captured dump. Only there do the further keywords count, so that
	// another writer's own lines can never be mistaken for them.
	versionKeyword = "wavegraft"
)

// line is a line of a manifest, read from left to right. The first mistake is kept.
type line struct {
	number  int
	keyword string
	fields  []string
	err     error
}

func (l *line) fail(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf(format, args...)
	}
}

func (l *line) word(what string) string {
	if len(l.fields) == 0 {
		l.fail("the %s line lacks its %s", l.keyword, what)
		return ""
	}
	word := l.fields[0]
	l.fields = l.fields[1:]
	return word
}

func (l *line) unsigned(what string, least, most uint64) uint64 {
	word := l.word(what)
	n, err := strconv.ParseUint(strings.TrimPrefix(word, "+"), 10, 64)
	switch {
	case err == nil && n == 0 && least > 0:
		l.fail("the %s is zero; it must be at least %d", what, least)
	case err != nil || n < least || n > most:
		l.fail("the %s is %.40q; it must be a decimal number from %d to %d", what, word, least, most)
	}
	return n
}

func (l *line) id() int {
	word := l.word("allocation's number")
	n, err := strconv.ParseInt(word, 10, 32)
	if err != nil {
		l.fail("the allocation's number is %.40q; it must be a decimal number", word)
	}
	return int(n)
}

// delta may be negative: a kernel can be given an address below its buffer, and add to it.
func (l *line) delta() uint64 {
	if len(l.fields) > 0 {
		if n, err := strconv.ParseInt(l.fields[0], 10, 64); err == nil {
			return uint64(n)
		}
	}
	return l.unsigned("offset in the allocation", 0, math.MaxUint64)
}

func (l *line) address(required bool) uint64 {
	word := l.word("address")
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(word), "0x"), 16, 47)
	if err == nil {
		return n
	}
	if required {
		l.fail("the address is %.40q; it must be hexadecimal, and below 0x800000000000", word)
	}
	return 0
}

func (l *line) extent(what string) (extent [3]uint32) {
	for i := range extent {
		extent[i] = uint32(l.unsigned(what+"'s "+"xyz"[i:i+1], 1, math.MaxUint32))
	}
	return extent
}

// parser holds what a manifest's lines refer to.
type parser struct {
	*Dump
	regions map[int]*Region
}

// Parse reads the text of the manifest in dir. It opens no file.
func Parse(dir string, text []byte) (*Dump, error) {
	p := parser{&Dump{Dir: dir}, make(map[int]*Region)}
	p.Launch = Launch{Groups: [3]uint32{1, 1, 1}, Group: [3]uint32{1, 1, 1}, Dimensions: 3}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, p.errorAt(1, err)
	}
	lines := lineEnds.Replace(string(text))
	known := false
	// Each pass needs what the one before has read, so the lines may come in any order.
	for _, pass := range []func(*line) bool{p.classify, p.define, p.refer} {
		l := line{}
		for text := range strings.Lines(lines) {
			fields := strings.Fields(text)
			if l.number++; len(fields) == 0 {
				continue
			}
			l.keyword, l.fields = strings.ToLower(fields[0]), fields[1:]
			if known = pass(&l) || known; l.err != nil {
				return nil, p.errorAt(l.number, l.err)
			}
		}
	}
	if !known {
		return nil, p.errorAt(1, errors.New("no line starts with kernel, launch, args, alloc or pointer"))
	}
	return p.Dump, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (p *parser) classify(l *line) bool {
	switch l.keyword {
	case "texture", "surface":
		l.err = ErrTexture
	case versionKeyword:
		p.Captured = true
		if version := l.unsigned("version", 1, math.MaxInt32); version > Version {
			l.fail("the dump comes from a newer wavegraft (format version %d; this one reads %d): upgrade wavegraft", version, Version)
		}
	default:
		// Such a line was meant to count, and passing over it would replay another launch.
		if first, _, joined := strings.Cut(strings.Map(spaceForSeparator, l.keyword), " "); joined &&
			slices.Contains([]string{"launch", "alloc", "pointer"}, first) {
			l.fail("the fields of a %s line must be separated by spaces or tabs", first)
		}
	}
	return false
}

func spaceForSeparator(r rune) rune {
	if r == ',' || r == ';' {
		return ' '
	}
	return r
}

func (p *parser) define(l *line) bool {
	switch l.keyword {
	case "kernel":
		p.Kernel = kernelName(l.fields)
	case "args":
		if p.argsLine == 0 && !slices.Equal(l.fields, []string{"0"}) {
			p.argsLine = l.number
		}
	case "launch":
		p.Launch.Groups, p.Launch.Group, p.launchLine = l.extent("grid"), l.extent("workgroup"), l.number
		if len(l.fields) > 0 && !strings.HasPrefix(l.fields[0], "#") {
			p.Launch.LDS = uint32(l.unsigned("size of the dynamic LDS", 0, math.MaxInt32))
		}
	case "alloc":
		p.defineRegion(l, false)
	default:
		return p.Captured && p.defineCaptured(l)
	}
	return true
}

func kernelName(fields []string) string {
	if len(fields) == 0 {
		return ""
	}
	if name, err := strconv.Unquote(fields[0]); err == nil {
		return name
	}
	return fields[0]
}

func (p *parser) defineCaptured(l *line) bool {
	switch l.keyword {
	case "code":
		p.CodeBase, p.codeLine = l.address(true), l.number
	case "globals":
		p.defineRegion(l, true)
	case "items":
		p.Launch.Items = l.extent("grid")
	case "dimensions":
		p.Launch.Dimensions = int(l.unsigned("number of dimensions", 1, 3))
	case "global-offset":
		for i := range p.Launch.GlobalOffset {
			p.Launch.GlobalOffset[i] = l.unsigned("offset", 0, math.MaxUint64)
		}
	case "scratch":
		p.Launch.Scratch = uint32(l.unsigned("size", 0, math.MaxInt32))
	case "cooperative":
		p.Cooperative = true
	case "finished":
		p.Finished = true
	default:
		return false
	}
	return true
}

func (p *parser) defineRegion(l *line, globals bool) {
	r := &Region{ID: l.id(), Address: l.address(p.Captured), Size: l.unsigned("size", 0, maxRegion), Globals: globals, line: l.number}
	if earlier := p.regions[r.ID]; earlier != nil {
		l.fail("allocation %d was already defined on line %d", r.ID, earlier.line)
	}
	p.regions[r.ID], p.Regions = r, append(p.Regions, r)
}

func (p *parser) region(l *line) *Region {
	id := l.id()
	if r := p.regions[id]; r != nil {
		return r
	}
	l.fail("there is no allocation %d", id)
	return new(Region)
}

func (p *parser) argumentOffset(l *line) uint64 {
	if p.argsLine == 0 {
		p.argsLine = l.number
	}
	return l.unsigned("offset in "+ArgsFile, 0, math.MaxUint64)
}

func (p *parser) refer(l *line) bool {
	if l.keyword == "pointer" {
		pointer := Pointer{p.argumentOffset(l), p.region(l), l.delta(), l.number}
		if pointer.Region.Globals {
			l.fail("%v is not an allocation", pointer.Region)
		}
		p.Pointers = append(p.Pointers, pointer)
		return true
	}
	if !p.Captured {
		return false
	}
	switch l.keyword {
	case "code-pointer":
		p.CodePointers = append(p.CodePointers, p.argumentOffset(l))
	case "host":
		p.region(l).Host = true
	case "links":
		r := p.region(l)
		r.Links = l.unsigned("count", 0, r.Size/PointerSize)
	case "changed":
		p.region(l).Outcome = Changed
	case "unchanged":
		p.region(l).Outcome = Unchanged
	}
	return false
}
