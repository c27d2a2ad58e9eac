package container

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// An IREE module is a FlatBuffer followed by the segments of data that it lists, and usually a ZIP
// archive of those at the same time. An executable is a segment with a FlatBuffer of its own, in
// which code objects are strings. A segment that grows pushes the later ones back.
type ireeModule struct {
	at       region
	start    int64 // of the FlatBuffer's size, which comes first
	module   flatBuffer
	dataBase int64 // where the offsets of segments count from
}

const (
	ireeAlignment = 64
	// The fields of a RodataSegmentDef that say where it lies.
	segmentOffsetField, segmentLengthField = 3, 4
)

// ireeSegment is one of a module's segments.
type ireeSegment struct {
	span        // in the file
	table int64 // in the module's FlatBuffer
}

// openIREE returns nil for a file that is no IREE module.
func openIREE(file region) (*ireeModule, error) {
	m := &ireeModule{at: file}
	head, err := file.first(headSize).bytes()
	if err == nil && has(head, zipMagic) {
		m.start = zipDataOffset(head)
		head, err = file.from(m.start).first(headSize).bytes()
	}
	if err != nil || len(head) < headSize || string(head[8:12]) != "IREE" {
		return nil, err
	}
	m.module, err = file.read("the IREE module", uint64(m.start), 4+uint64(le.Uint32(head)))
	m.dataBase = alignUp(m.start+int64(len(m.module)), ireeAlignment)
	return m, err
}

// segments returns the list that has a segment round u, by offset.
func (m *ireeModule) segments(u *unit) []ireeSegment {
	b := m.module
	for field := range b.fields(b.follow(4)) {
		var list []ireeSegment
		for _, table := range b.tables(field) {
			if length := b.field(table, segmentLengthField); b.number(length, 8) != 0 && length != 0 {
				s := ireeSegment{span{m.dataBase, b.number(length, 8)}, table}
				if offset := b.field(table, segmentOffsetField); offset != 0 {
					s.start += b.number(offset, 8)
				}
				list = append(list, s)
			}
		}
		end := m.dataBase
		sound := !slices.ContainsFunc(list, func(s ireeSegment) (unsound bool) {
			unsound, end = s.start < end || s.size <= 0 || s.size > m.at.size-s.start, s.end()
			return unsound
		})
		if sound && slices.ContainsFunc(list, func(s ireeSegment) bool { return m.holds(s, u) }) {
			return list
		}
	}
	return nil
}

func (m *ireeModule) holds(s ireeSegment, u *unit) bool {
	return u.at.start-m.at.start >= s.start && u.at.end()-m.at.start <= s.end()
}

func (m *ireeModule) rebuild(ctx context.Context, ed *Edit, units []*unit) (region, error) {
	segments := m.segments(units[0])
	var out rope
	var moves []move
	var copied int64
	for _, s := range segments {
		inside := 0
		for inside < len(units) && m.holds(s, units[inside]) {
			inside++
		}
		data := m.at.from(s.start).first(s.size)
		if ed.touchesAny(units[:inside]) {
			var err error
			if data, err = rebuildExecutable(ctx, ed, data, units[:inside]); err != nil {
				return region{}, err
			}
		}
		out.add(m.at.first(s.start).from(copied))
		if offset := m.module.field(s.table, segmentOffsetField); offset != 0 && m.module.number(offset, 8) != 0 {
			le.PutUint64(m.module[offset:], uint64(out.size-m.dataBase))
		}
		le.PutUint64(m.module[m.module.field(s.table, segmentLengthField):], uint64(data.size))
		moves = append(moves, move{s.span, span{out.size, data.size}})
		out.add(data)
		units, copied = units[inside:], s.end()
	}
	if len(units) > 0 {
		return region{}, fmt.Errorf("the code at offset %#x lies in none of the IREE module's segments", units[0].at.start)
	}
	out.add(m.at.from(copied))
	file, err := patches{{m.start, regionOf(m.module)}}.apply(out.region())
	if err != nil || m.start == 0 {
		return file, err
	}
	return mendZIP(ctx, file, moves)
}

// rebuildExecutable puts code that has grown at the executable's end, since the offsets in a
// FlatBuffer lead only forwards. It moves all of it, which keeps the order.
func rebuildExecutable(ctx context.Context, ed *Edit, at region, units []*unit) (region, error) {
	data, err := at.read("an IREE executable", 0, uint64(at.size))
	if err != nil {
		return region{}, err
	}
	b, root := flatBuffer(data), int64(0)
	const headerSize, contentSizeAt = 64, 8 // later releases repeat the identifier in a header
	if len(b) > headerSize+8 && slices.Equal(b[:4], b[headerSize+4:][:4]) {
		root = headerSize
	}
	references := b.references(b.follow(root))
	var out rope
	out.add(regionOf(b))
	var codes []region
	grown := false
	for _, u := range units {
		code, err := u.rebuild(ctx, ed)
		if err != nil {
			return region{}, err
		}
		codes, grown = append(codes, code), grown || code.size > u.at.size
	}
	var changes patches
	for i, u := range units {
		old := u.at.start - at.start
		if !grown {
			changes.put(old, padded(codes[i], u.at.size))
			continue
		}
		if len(references[old-4]) == 0 {
			return region{}, fmt.Errorf("nothing in its IREE executable refers to the code at offset %#x, which therefore cannot grow", u.at.start)
		}
		out.padTo(alignUp(out.size+4, ireeAlignment) - 4)
		for _, reference := range references[old-4] {
			le.PutUint32(b[reference:], uint32(out.size-reference))
		}
		clear(b[old-4 : old+u.at.size])
		out.add(encoded(uint32(codes[i].size)))
		out.add(padded(codes[i], codes[i].size+1))
	}
	out.padTo(at.size + alignUp(out.size-at.size, pageSize)) // so that later segments keep their alignment
	if out.size > math.MaxInt32 {
		return region{}, errors.New("an IREE executable holds at most 2 GiB")
	}
	if root == headerSize {
		le.PutUint64(b[contentSizeAt:], uint64(out.size-headerSize))
	}
	return changes.apply(out.region())
}

// references returns the fields of a root table, and of the tables that it lists, by the place that each leads to.
func (b flatBuffer) references(root int64) map[int64][]int64 {
	tables := []int64{root}
	for field := range b.fields(root) {
		tables = append(tables, b.tables(field)...)
	}
	found := make(map[int64][]int64)
	for _, table := range tables {
		for field := range b.fields(table) {
			if to := b.follow(field); to > field {
				found[to] = append(found[to], field)
			}
		}
	}
	return found
}
