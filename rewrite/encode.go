package rewrite

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// piece is finished code that can lie at any aligned place. Only fixups tie it to the world.
type piece struct {
	text      []byte
	functions []codeobj.Function
	fixups    []fixup
	spans     []span // by offset
}

// fixup is a literal that depends on where things are loaded.
type fixup struct {
	kind   itemKind
	offset int // of the literal
	pc     int // what the last s_getpc_b64 gave, as an offset
	ref    int64
}

// span says where the code from offset to the next span came from.
type span struct {
	offset int
	origin uint64
	moved  bool // the code runs parallel to the original; otherwise all of it belongs to origin
}

// encode appends the items to header, and names them.
func (b *Builder) encode(header []byte, symbols []symbol) *piece {
	offsets, labels := b.measure()
	p := &piece{text: append(make([]byte, 0, len(header)+offsets[len(b.items)]), header...)}
	pc := 0
	var prefetches []int
	for i := range b.items {
		it := &b.items[i]
		if it.kind == label {
			continue
		}
		p.trace(it)
		p.text = it.inst.Append(p.text)
		end := len(p.text)
		last := p.text[end-4:]
		switch it.kind {
		case plain:
			if !it.moved && it.inst.Op() == isa.SGetpcB64 {
				pc = end
			}
		case branch, call, longableCall:
			binary.LittleEndian.PutUint16(last, uint16((labels[it.ref]-offsets[i+1])/4))
		case labelLow:
			binary.LittleEndian.PutUint32(last, uint32(len(header)+labels[it.ref]-pc))
		case labelHigh:
			binary.LittleEndian.PutUint32(last, uint32(int64(len(header)+labels[it.ref]-pc)>>32))
		case prefetch:
			prefetches = append(prefetches, i)
		default:
			p.fixups = append(p.fixups, fixup{it.kind, end - 4, pc, it.ref})
		}
	}
	for _, i := range prefetches {
		b.aimPrefetch(p.text[len(header):], offsets, i)
	}
	end := uint64(len(p.text))
	p.functions = make([]codeobj.Function, len(symbols))
	for i, s := range slices.Backward(symbols) {
		start := uint64(0)
		if i > 0 {
			start = uint64(len(header) + labels[s.start])
		}
		p.functions[i], end = codeobj.Function{Name: s.name, Address: start, Size: end - start}, start
	}
	return p
}

// trace notes the origin of an instruction that is about to be appended.
func (p *piece) trace(it *item) {
	if n := len(p.spans); n == 0 || p.spans[n-1].moved != it.moved || p.spans[n-1].at(len(p.text)) != it.origin {
		p.spans = append(p.spans, span{len(p.text), it.origin, it.moved})
	}
}

func (s span) at(offset int) uint64 {
	if s.moved {
		return s.origin + uint64(offset-s.offset)
	}
	return s.origin
}

func (p *piece) origin(offset int) (uint64, bool) {
	i := sort.Search(len(p.spans), func(i int) bool { return p.spans[i].offset > offset })
	if i == 0 || offset >= len(p.text) {
		return 0, false
	}
	return p.spans[i-1].at(offset), true
}

const (
	prefetchLine     = 128
	maxPrefetchLines = 32
)

// aimPrefetch makes item i cover the moved form of the code that it covered, as far as it can.
func (b *Builder) aimPrefetch(text []byte, offsets []int, i int) {
	it := b.items[i]
	from := uint64(it.ref) &^ (prefetchLine - 1)
	to := from + uint64(it.inst.Field(isa.Imm)+1)*prefetchLine
	first, end := -1, 0
	for j := range b.items {
		if other := &b.items[j]; other.kind != label && other.origin >= from && other.origin < to {
			if first < 0 {
				first = offsets[j]
			}
			if offsets[j]-first < maxPrefetchLines*prefetchLine {
				end = offsets[j+1]
			}
		}
	}
	if first < 0 { // none of that code can be reached: ask for the line that is being run
		first, end = offsets[i], offsets[i+1]
	}
	first &^= prefetchLine - 1
	lines := min((end-first+prefetchLine-1)/prefetchLine, maxPrefetchLines)
	aimed, err := it.inst.With(isa.Offset.Is(int64(first-offsets[i+1])), isa.Imm.Is(int64(lines-1)))
	if err != nil {
		b.origin = it.origin
		b.fail(err)
		return
	}
	copy(text[offsets[i]:], aimed.Append(nil))
}
