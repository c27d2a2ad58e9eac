package samples

import (
	"bytes"
	"compress/zlib"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"
)

// The compression methods of a bundle.
const (
	Zlib uint16 = iota
	Zstd
)

// Payload is an entry of a bundle.
type Payload struct {
	ID   string
	Data []byte
}

// Join returns fixed-size values as little-endian bytes.
func Join(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

// Bundle returns a plain bundle without padding, with the ids as they are given.
func Bundle(payloads ...Payload) []byte {
	at := 32
	for _, p := range payloads {
		at += 24 + len(p.ID)
	}
	head := Join([]byte("__CLANG_OFFLOAD_BUNDLE__"), uint64(len(payloads)))
	var body []byte
	for _, p := range payloads {
		head = append(head, Join(uint64(at+len(body)), uint64(len(p.Data)), uint64(len(p.ID)), []byte(p.ID))...)
		body = append(body, p.Data...)
	}
	return append(head, body...)
}

// Compress returns a compressed bundle of any version and method.
func Compress(version, method uint16, plain []byte) []byte {
	body := zstdFrame(plain)
	if method == Zlib {
		var buffer bytes.Buffer
		w := zlib.NewWriter(&buffer)
		_, _ = w.Write(plain)
		_ = w.Close()
		body = buffer.Bytes()
	}
	sizes := []any{
		1: uint32(len(plain)),
		2: []uint32{uint32(24 + len(body)), uint32(len(plain))},
		3: []uint64{uint64(32 + len(body)), uint64(len(plain))},
	}
	hash := md5.Sum(plain)
	return Join([]byte("CCOB"), version, method, sizes[version], hash[:8], body)
}

// zstdFrame leaves literals as they are, so that a magic in the input shows in the output.
func zstdFrame(plain []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithNoEntropyCompression(true), zstd.WithEncoderCRC(false))
	return encoder.EncodeAll(plain, nil)
}

// Poke returns a copy of data with one 64-bit field overwritten.
func Poke(data []byte, offset int, value uint64) []byte {
	data = slices.Clone(data)
	binary.LittleEndian.PutUint64(data[offset:], value)
	return data
}

func pack(value any) []byte {
	data, _ := msgpack.Marshal(value)
	return data
}

// kpack returns an archive with one object for each of a library's translation units.
func kpack(compressed bool, target, library string, objects ...[]byte) []byte {
	const dataOffset = 64
	contents := make(map[string]any)
	table := map[string]any{"format_version": 1, "group_name": "sample", "gfx_arches": []string{target}, "toc": contents}
	var body []byte
	var blobs []map[string]int
	if compressed {
		body = Join(uint32(len(objects)))
	}
	for i, object := range objects {
		contents[fmt.Sprintf("%s#%d", library, i)] = map[string]any{target: map[string]any{"type": "hsaco", "ordinal": i, "original_size": len(object)}}
		if compressed {
			frame := zstdFrame(object)
			object = Join(uint32(len(frame)), frame)
		}
		blobs = append(blobs, map[string]int{"offset": dataOffset + len(body), "size": len(object)})
		body = append(body, object...)
	}
	if compressed {
		table["compression_scheme"], table["zstd_offset"], table["zstd_size"] = "zstd-per-kernel", dataOffset, len(body)
	} else {
		table["compression_scheme"], table["blobs"] = "none", blobs
	}
	return Join([]byte("KPAK"), uint32(1), uint64(dataOffset+len(body)), make([]byte, dataOffset-16), body, pack(table))
}
