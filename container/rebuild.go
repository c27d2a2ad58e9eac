package container

import (
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// pageSize is the alignment of bundles and of their payloads, as the HIP driver writes them.
const pageSize = 4096

// span is a stretch of a section, counted from the section's start.
type span struct{ start, size int64 }

func (s span) end() int64 { return s.start + s.size }

// move says where a unit, or an image in one, lay and where it lies now.
type move struct{ from, to span }

// layout is a section or a sequence after its units were rebuilt.
type layout struct {
	data   region
	units  []move
	images []move // those of offload binaries, at which OpenMP programs point
}

func (u *unit) rebuild(ctx context.Context, ed *Edit) (region, error) {
	if !ed.touches(u.entries) {
		return u.at, nil
	}
	return u.part.rebuild(ctx, ed)
}

func (ed *Edit) touchesAny(units []*unit) bool {
	return slices.ContainsFunc(units, func(u *unit) bool { return ed.touches(u.entries) })
}

// layOut rebuilds the units of a section. Packed ones follow each other with no gap, as their
// readers demand. Others keep their place until one before them grows into it.
func layOut(ctx context.Context, ed *Edit, section region, units []*unit, packed bool) (layout, error) {
	var l layout
	var out rope
	for _, u := range units {
		data, err := u.rebuild(ctx, ed)
		if err != nil {
			return l, err
		}
		old := span{u.at.start - section.start, u.at.size}
		if !packed {
			out.padTo(placeFor(old.start, out.size))
		}
		if o, ok := u.part.(*offloadBinary); ok {
			out.padTo(alignUp(out.size, offloadAlignment))
			for _, m := range o.imageMoves(ed) {
				m.from.start += old.start
				m.to.start += out.size
				l.images = append(l.images, m)
			}
		}
		l.units = append(l.units, move{old, span{out.size, data.size}})
		out.add(data)
	}
	if !packed {
		// The compiler ends a bundle with a NUL, which its symbol covers.
		out.padTo(out.size + min(section.end()-units[len(units)-1].at.end(), pageSize))
	}
	l.data = out.region()
	return l, nil
}

// placeFor returns the old offset if it is still free, and otherwise the next free page.
func placeFor(old, free int64) int64 {
	if old >= free {
		return old
	}
	return alignUp(free, pageSize)
}

// overwrite rebuilds units that cannot move, because code refers to them in ways that are not known.
func overwrite(ctx context.Context, ed *Edit, file region, units []*unit, changes *patches) error {
	for _, u := range units {
		if !ed.touches(u.entries) {
			continue
		}
		data, err := u.rebuild(ctx, ed)
		if err != nil {
			return err
		}
		if data.size > u.at.size {
			return fmt.Errorf("the code at offset %#x is an array of %d bytes among other data, which cannot grow to %d: "+
				"run --tool instruments it as it is loaded, or extract it, change that file and build the program with it",
				u.at.start, u.at.size, data.size)
		}
		changes.put(u.at.start-file.start, padded(data, u.at.size))
	}
	return nil
}

func (e *embedded) rebuild(ctx context.Context, ed *Edit) (region, error) {
	if !ed.touchesAny(e.units) {
		return e.at, nil
	}
	if module, err := openIREE(e.at); err != nil {
		return region{}, err
	} else if module != nil {
		return module.rebuild(ctx, ed, e.units)
	}
	var changes patches
	if err := overwrite(ctx, ed, e.at, e.units, &changes); err != nil {
		return region{}, err
	}
	return changes.apply(e.at)
}

func (s *sequence) rebuild(ctx context.Context, ed *Edit) (region, error) {
	if !ed.touchesAny(s.units) {
		return s.at, nil
	}
	var size int64
	for _, u := range s.units {
		size += u.at.size
	}
	l, err := layOut(ctx, ed, s.at, s.units, size == s.at.size)
	return l.data, err
}

func (b *bareObject) rebuild(_ context.Context, ed *Edit) (region, error) {
	return ed.current(b.entry, b.entry.data), nil
}

func (b *bundle) rebuild(_ context.Context, ed *Edit) (region, error) {
	head := int64(len(bundleMagic)) + 8
	for _, s := range b.slots {
		head += slotHeaderSize + int64(len(s.id))
	}
	payloads := rope{size: head}
	rows := make([]slotHeader, len(b.slots))
	for _, i := range b.payloadOrder() {
		s := b.slots[i]
		data := ed.current(s.entry, s.data)
		if data.size > 0 || s.offset > payloads.size {
			payloads.padTo(placeFor(s.offset, payloads.size))
		}
		rows[i] = slotHeader{uint64(payloads.size), uint64(data.size), uint64(len(s.id))}
		payloads.add(data)
	}
	fields := []any{[]byte(bundleMagic), uint64(len(rows))}
	for i, row := range rows {
		fields = append(fields, row, []byte(b.slots[i].id))
	}
	return patches{{0, encoded(fields...)}}.apply(payloads.region())
}

func (c *compressed) rebuild(ctx context.Context, ed *Edit) (region, error) {
	plain, err := c.plain.rebuild(ctx, ed)
	if err != nil {
		return region{}, err
	}
	hash := md5.New()
	packed, err := ed.compress(ctx, c.method, plain, hash)
	if err != nil {
		return region{}, err
	}
	total := compressedHeaderSizes[c.version] + packed.size
	if c.version < 3 && max(total, plain.size) > math.MaxUint32 {
		return region{}, fmt.Errorf("a compressed bundle of version %d holds at most 4 GiB", c.version)
	}
	sizes := [...]any{1: uint32(plain.size), 2: []uint32{uint32(total), uint32(plain.size)}, 3: []int64{total, plain.size}}
	var out rope
	out.add(encoded([]byte(compressedMagic), c.version, c.method, sizes[c.version], hash.Sum(nil)[:8]))
	out.add(packed)
	return out.region(), nil
}

// compress writes plain, compressed, to the spool, and as it is to also.
func (ed *Edit) compress(ctx context.Context, m method, plain region, also io.Writer) (region, error) {
	out := io.NewOffsetWriter(ed.spool, ed.spooled)
	var w io.WriteCloser
	if m == methodZlib {
		w = zlib.NewWriter(out)
	} else {
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		if err != nil {
			return region{}, err
		}
		encoder.ResetContentSize(out, plain.size)
		w = encoder
	}
	_, err := plain.writeTo(cancellable{ctx, io.MultiWriter(w, also)})
	if err = errors.Join(err, w.Close()); err != nil {
		return region{}, err
	}
	size, err := out.Seek(0, io.SeekCurrent)
	return ed.claim(size), err
}

const offloadAlignment = 8

// imageMoves lays the images out again from the first one on, and returns them by row.
func (o *offloadBinary) imageMoves(ed *Edit) []move {
	moves := make([]move, len(o.rows))
	var free int64
	for _, i := range o.imageOrder() {
		old := span{int64(o.rows[i].ImageOffset), int64(o.rows[i].ImageSize)}
		if free == 0 {
			free = old.start
		}
		moves[i] = move{old, span{free, ed.current(o.images[i], region{size: old.size}).size}}
		free = alignUp(moves[i].to.end(), offloadAlignment)
	}
	return moves
}

// imageOrder returns the rows that have an image, by its offset.
func (o *offloadBinary) imageOrder() []int {
	var order []int
	for i, row := range o.rows {
		if row.ImageSize > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(o.rows[a].ImageOffset, o.rows[b].ImageOffset) })
	return order
}

func (o *offloadBinary) rebuild(_ context.Context, ed *Edit) (region, error) {
	const objectImage, bitcodeImage = 1, 2
	header, rows, moves, order := o.header, slices.Clone(o.rows), o.imageMoves(ed), o.imageOrder()
	tablesEnd := rows[order[0]].ImageOffset
	var out rope
	out.add(o.at.first(int64(min(tablesEnd, header.Size))))
	for _, i := range order {
		row := &rows[i]
		old, err := o.at.slice("an offload image", row.ImageOffset, row.ImageSize)
		if err != nil {
			return region{}, err
		}
		if max(header.RowsOffset, row.StringsOffset) >= tablesEnd {
			return region{}, errors.New("an offload binary whose tables follow its images cannot be changed")
		}
		code := ed.current(o.images[i], old)
		// The linker goes by this field, and bitcode may have given way to machine code or back.
		if head, _ := code.first(4).bytes(); code != old && has(head, elfMagic) && row.ImageKind == bitcodeImage {
			row.ImageKind = objectImage
		} else if code != old && has(head, bitcodeMagic) {
			row.ImageKind = bitcodeImage
		}
		row.ImageOffset, row.ImageSize = uint64(moves[i].to.start), uint64(code.size)
		out.padTo(moves[i].to.start)
		out.add(code)
	}
	out.padTo(alignUp(out.size, offloadAlignment))
	header.Size = uint64(out.size)
	return patches{{0, encoded(header)}, {int64(header.RowsOffset), encoded(rows)}}.apply(out.region())
}
