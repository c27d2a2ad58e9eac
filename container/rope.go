package container

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sort"
)

// rope joins regions without reading them. A changed file is a rope of the old file's unchanged
// stretches, new headers and spooled code, so its size is known before a byte is copied.
type rope struct {
	pieces []piece
	size   int64
}

// piece is data at an offset of a rope. What lies between pieces is zero.
type piece struct {
	offset int64
	data   region
}

func (r *rope) add(data region) {
	if data.size > 0 {
		r.pieces = append(r.pieces, piece{r.size, data})
		r.size += data.size
	}
}

func (r *rope) padTo(size int64) { r.size = max(r.size, size) }

func (r *rope) region() region { return region{source: r, size: r.size} }

// piecesFrom returns the pieces that end behind offset.
func (r *rope) piecesFrom(offset int64) []piece {
	return r.pieces[sort.Search(len(r.pieces), func(i int) bool { return r.pieces[i].offset+r.pieces[i].data.size > offset }):]
}

func (r *rope) ReadAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) > r.size {
		return 0, io.EOF
	}
	var filled int64
	for _, next := range r.piecesFrom(offset) {
		skip := max(next.offset-offset, 0)
		if skip >= int64(len(p)) {
			break
		}
		data := next.data.from(max(offset-next.offset, 0)).first(int64(len(p)) - skip)
		if err := data.fill(p[skip : skip+data.size]); err != nil {
			return 0, err
		}
		clear(p[filled:skip])
		filled = skip + data.size
	}
	clear(p[filled:])
	return len(p), nil
}

// padded returns data with zeros after it, up to size.
func padded(data region, size int64) region {
	var r rope
	r.add(data)
	r.padTo(size)
	return r.region()
}

// encoded returns fixed-size values as little-endian bytes.
func encoded(values ...any) region {
	var data []byte
	for _, value := range values {
		data, _ = binary.Append(data, le, value)
	}
	return regionOf(data)
}

// patches are changes to a file, each at its own place; that place may lie past the file's end.
type patches []piece

func (p *patches) put(offset int64, data region) { *p = append(*p, piece{offset, data}) }

func (p patches) apply(file region) (region, error) {
	slices.SortFunc(p, func(a, b piece) int { return cmp.Compare(a.offset, b.offset) })
	var out rope
	for _, patch := range p {
		if patch.offset < out.size {
			return region{}, errors.New("the file's tables and sections overlap")
		}
		out.add(file.first(patch.offset).from(out.size))
		out.padTo(patch.offset)
		out.add(patch.data)
	}
	out.add(file.from(out.size))
	return out.region(), nil
}
