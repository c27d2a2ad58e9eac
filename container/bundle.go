package container

import (
	"cmp"
	"fmt"
	"slices"
)

// maxBundleEntries is far above the number of targets there are.
const maxBundleEntries = 4096

// bundle is a plain offload bundle.
type bundle struct{ slots []slot }

// slot is one row of a bundle's table.
type slot struct {
	id     string
	offset int64 // from the bundle's start
	data   region
	entry  *Entry // nil for host code and other vendors' code
}

type slotHeader struct{ Offset, Size, IDLength uint64 }

const slotHeaderSize = 24

func (r *reader) parseBundle(room region) (*unit, error) {
	b := &bundle{}
	u := &unit{part: b}
	if err := b.readTable(room, u); err != nil {
		return nil, err
	}
	var end int64
	for _, i := range b.payloadOrder() {
		s := &b.slots[i]
		label, ours := labelOf(s.id)
		if !ours || s.data.size == 0 {
			continue
		}
		// Each step back would inflate the bundle again.
		if _, compressed := room.source.(*inflated); compressed && s.data.start < end {
			u.damage = append(u.damage, fmt.Errorf("bundle entry %q overlaps the one before it", s.id))
			continue
		}
		e, err := r.newEntry(s.data, label)
		if end = s.data.end(); err != nil {
			u.damage = append(u.damage, fmt.Errorf("bundle entry %q: %w", s.id, err))
			continue
		}
		s.entry = e
	}
	for _, s := range b.slots {
		if s.entry != nil {
			u.entries = append(u.entries, s.entry)
		}
	}
	return u, nil
}

// payloadOrder returns the slots by offset, the order in which compressed payloads are cheap to read.
func (b *bundle) payloadOrder() []int {
	order := make([]int, len(b.slots))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(b.slots[i].offset, b.slots[j].offset), cmp.Compare(b.slots[i].data.size, b.slots[j].data.size))
	})
	return order
}

// readTable fills the slots, and gives u its extent and the rows that point outside room.
func (b *bundle) readTable(room region, u *unit) error {
	var count uint64
	at := uint64(len(bundleMagic))
	if err := room.decode("the bundle header", at, &count); err != nil {
		return err
	}
	if count == 0 || count > maxBundleEntries {
		return fmt.Errorf("the bundle claims %d entries; there must be 1 to %d", count, maxBundleEntries)
	}
	at += 8
	var end uint64
	for range count {
		var row slotHeader
		if err := room.decode("the bundle's table", at, &row); err != nil {
			return err
		}
		if row.IDLength == 0 || row.IDLength > maxName {
			return fmt.Errorf("a bundle entry claims an id of %d bytes; there must be 1 to %d", row.IDLength, maxName)
		}
		id, err := room.read("a bundle entry's id", at+slotHeaderSize, row.IDLength)
		if err != nil {
			return err
		}
		at += slotHeaderSize + row.IDLength
		data, err := room.slice(fmt.Sprintf("bundle entry %q", id), row.Offset, row.Size)
		if err == nil {
			end = max(end, row.Offset+row.Size)
		} else if row.Size > 0 {
			u.damage = append(u.damage, err)
		}
		b.slots = append(b.slots, slot{id: string(id), offset: max(0, data.start-room.start), data: data})
	}
	u.at = room.first(int64(max(at, end)))
	return nil
}
