package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

const kpackDataOffset = 64

func (k *kpack) rebuild(ctx context.Context, ed *Edit) (region, error) {
	// Decoded without a schema, so that the keys which we do not know survive.
	var table map[string]any
	if err := msgpack.Unmarshal(k.encoded, &table); err != nil {
		return region{}, fmt.Errorf("the kpack table: %w", err)
	}
	blobs, err := k.replaceBlobs(ctx, ed, table)
	if err != nil {
		return region{}, err
	}
	out := rope{size: kpackDataOffset}
	if k.table.Scheme == kpackZstd {
		out.add(encoded(uint32(len(blobs))))
		for _, frame := range blobs {
			out.add(encoded(uint32(frame.size)))
			out.add(frame)
		}
		table["zstd_offset"], table["zstd_size"] = kpackDataOffset, out.size-kpackDataOffset
	} else {
		places := make([]kpackBlob, len(blobs))
		for i, blob := range blobs {
			places[i] = kpackBlob{uint64(out.size), uint64(blob.size)}
			out.add(blob)
		}
		table["blobs"] = places
	}
	var text bytes.Buffer
	encoder := msgpack.NewEncoder(&text).SetSortMapKeys(true)
	encoder.UseCompactInts(true)
	if err := encoder.Encode(table); err != nil {
		return region{}, err
	}
	header := encoded([]byte(kpackMagic), uint32(1), out.size)
	out.add(regionOf(text.Bytes()))
	return patches{{0, header}}.apply(out.region())
}

// replaceBlobs returns the new blobs by ordinal, and changes their rows in table.
func (k *kpack) replaceBlobs(ctx context.Context, ed *Edit, table map[string]any) ([]region, error) {
	blobs := slices.Clone(k.blobs)
	users := make(map[uint64]int)
	for _, object := range k.objects {
		users[object.Ordinal]++
	}
	for _, object := range k.objects {
		code, changed := ed.changes[object.entry]
		if !changed {
			continue
		}
		row := table
		for _, key := range []string{"toc", object.key, object.label} {
			if row, _ = row[key].(map[string]any); row == nil {
				return nil, errors.New("the kpack table has an unknown layout")
			}
		}
		row["original_size"] = code.size
		if k.table.Scheme == kpackZstd {
			var err error
			if code, err = ed.compress(ctx, methodZstd, code, io.Discard); err != nil {
				return nil, err
			}
		}
		if users[object.Ordinal]--; users[object.Ordinal] > 0 {
			row["ordinal"], blobs = len(blobs), append(blobs, code)
		} else {
			blobs[object.Ordinal] = code
		}
	}
	return blobs, nil
}
