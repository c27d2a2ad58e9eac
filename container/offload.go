package container

import (
	"fmt"
	"strings"
)

// offloadBinary is one record of the new offload driver, as in .llvm.offloading.
type offloadBinary struct {
	at     region
	header offloadHeader
	rows   []offloadRow
	images []*Entry // by row; nil for other vendors' code
}

type offloadHeader struct {
	Magic, Version   uint32
	Size, RowsOffset uint64
	Rows             uint64 // in version 1, the size of the one row
}

type offloadRow struct {
	ImageKind, OffloadKind     uint16
	Flags                      uint32
	StringsOffset, StringCount uint64
	ImageOffset, ImageSize     uint64
}

const (
	offloadHeaderSize = 32
	offloadRowSize    = 40
	maxOffloadStrings = 64
)

func (r *reader) parseOffload(room region) (*unit, error) {
	o := &offloadBinary{}
	if err := o.readRows(room); err != nil {
		return nil, err
	}
	u := &unit{at: o.at, part: o}
	o.images = make([]*Entry, len(o.rows))
	for i, row := range o.rows {
		e, err := r.offloadImage(o, row)
		if err != nil {
			u.damage = append(u.damage, fmt.Errorf("offload image %d: %w", i, err))
		} else if e != nil {
			o.images[i], u.entries = e, append(u.entries, e)
		}
	}
	return u, nil
}

func (o *offloadBinary) readRows(room region) (err error) {
	if err := room.decode("the offload binary's header", 0, &o.header); err != nil {
		return err
	}
	count := o.header.Rows
	switch {
	case o.header.Version == 1:
		count = 1
	case o.header.Version != 2:
		return fmt.Errorf("offload binary version %d is not supported", o.header.Version)
	case count == 0 || count > maxBundleEntries:
		return fmt.Errorf("the offload binary claims %d entries; there must be 1 to %d", count, maxBundleEntries)
	}
	if o.at, err = room.slice("the offload binary", 0, o.header.Size); err != nil {
		return err
	}
	o.rows, err = table[offloadRow](o.at, "the offload binary's table", o.header.RowsOffset, count)
	return err
}

// offloadImage returns nil for a row without AMD GPU code.
func (r *reader) offloadImage(o *offloadBinary, row offloadRow) (*Entry, error) {
	if row.ImageSize == 0 {
		return nil, nil
	}
	values, err := o.strings(row)
	if err != nil {
		return nil, err
	}
	if triple := strings.Split(values["triple"]+"-", "-"); !isAMD(triple[0], triple[1]) {
		return nil, nil
	}
	data, err := o.at.slice("the image", row.ImageOffset, row.ImageSize)
	if err != nil {
		return nil, err
	}
	label := values["arch"]
	if label == "generic" {
		label = ""
	}
	return r.newEntry(data, label)
}

func (o *offloadBinary) strings(row offloadRow) (map[string]string, error) {
	if row.StringCount > maxOffloadStrings {
		return nil, fmt.Errorf("it claims %d strings, over the limit of %d", row.StringCount, maxOffloadStrings)
	}
	// A key's offset, a value's offset, and from version 2 the value's size.
	stride := uint64(o.header.Version) + 1
	words, err := table[uint64](o.at, "the string table", row.StringsOffset, row.StringCount*stride)
	if err != nil {
		return nil, err
	}
	values := make(map[string]string)
	for ; len(words) > 0; words = words[stride:] {
		var pair [2]string
		for i := range pair {
			text, err := o.at.from(int64(min(words[i], o.header.Size))).first(maxName).bytes()
			if err != nil {
				return nil, err
			}
			pair[i] = nameAt(text, 0)
		}
		if stride == 3 {
			pair[1] = pair[1][:min(words[2], uint64(len(pair[1])))]
		}
		values[pair[0]] = pair[1]
	}
	return values, nil
}
