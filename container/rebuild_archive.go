package container

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// rebuild writes a thin archive as an ordinary one, since its members' own files must not change.
func (a *archive) rebuild(ctx context.Context, ed *Edit) (region, error) {
	contents := make([]region, len(a.members))
	offsets := make(map[uint64]uint64)
	at := int64(len(archiveMagic))
	for i, m := range a.members {
		contents[i] = m.data
		if m.part != nil {
			data, err := m.part.rebuild(ctx, ed)
			if err != nil {
				return region{}, fmt.Errorf("member %q: %w", m.name, err)
			}
			var named rope
			named.add(m.data.first(m.nameSize))
			named.add(data)
			contents[i] = named.region()
		}
		offsets[uint64(m.offset)] = uint64(at)
		at = alignUp(at+memberHeaderSize+contents[i].size, 2)
	}
	var out rope
	out.add(regionOf([]byte(archiveMagic)))
	for i, m := range a.members {
		data := contents[i]
		if format, ok := indexFormatOf(m.name, i); ok {
			var err error
			if data, err = format.update(m, offsets); err != nil {
				return region{}, err
			}
		}
		size := fmt.Appendf(nil, "%-*d", memberSizeEnd-memberSizeAt, data.size)
		if len(size) > memberSizeEnd-memberSizeAt {
			return region{}, fmt.Errorf("member %q is too large for an archive", m.name)
		}
		out.add(regionOf(slices.Concat(m.header[:memberSizeAt], size, m.header[memberSizeEnd:])))
		out.add(data)
		out.add(regionOf([]byte("\n")).first(out.size % 2))
	}
	return out.region(), nil
}

// indexFormat describes a symbol index: a count, then rows that end in the offset of a member.
type indexFormat struct {
	order         binary.ByteOrder
	word, rowSize uint64
	countsBytes   bool
}

func indexFormatOf(name string, position int) (indexFormat, bool) {
	switch {
	case name == "/" && position == 0:
		return indexFormat{binary.BigEndian, 4, 4, false}, true
	case name == "/": // Windows has a second index.
		return indexFormat{le, 4, 4, false}, true
	case name == "/SYM64/":
		return indexFormat{binary.BigEndian, 8, 8, false}, true
	case strings.HasPrefix(name, "__.SYMDEF_64"):
		return indexFormat{le, 8, 16, true}, true
	}
	return indexFormat{le, 4, 8, true}, strings.HasPrefix(name, "__.SYMDEF")
}

func (f indexFormat) update(m *member, offsets map[uint64]uint64) (region, error) {
	data, err := m.data.read("the archive's symbol index", 0, uint64(m.data.size))
	if err != nil || uint64(len(data)) < uint64(m.nameSize)+f.word {
		return m.data, err
	}
	get := func(word []byte) uint64 {
		if f.word == 4 {
			return uint64(f.order.Uint32(word))
		}
		return f.order.Uint64(word)
	}
	count, rows := get(data[m.nameSize:]), data[uint64(m.nameSize)+f.word:]
	if f.countsBytes {
		count /= f.rowSize
	}
	for i := range min(count, uint64(len(rows))/f.rowSize) {
		word := rows[(i+1)*f.rowSize-f.word:]
		switch offset := offsets[get(word)]; {
		case f.word == 8:
			f.order.PutUint64(word, offset)
		case offset > math.MaxUint32:
			return region{}, errors.New("the archive would outgrow the 4 GiB that its symbol index can reach")
		default:
			f.order.PutUint32(word, uint32(offset))
		}
	}
	return regionOf(data), nil
}
