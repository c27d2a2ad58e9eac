package container

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

// The limits on compressed data. Nothing is allocated on the word of a size field.
const (
	maxInflatedBundle = 8 << 30
	maxInflatedEntry  = 512 << 20
	maxInflatedSlack  = 1 << 20 // bytes after a bundle's last entry
)

// compressedHeaderSizes is indexed by version.
var compressedHeaderSizes = [...]int64{1: 20, 2: 24, 3: 32}

// compressed is a bundle in one zlib stream or zstd frame.
type compressed struct {
	version uint16
	method  method
	plain   *bundle
}

func (r *reader) parseCompressed(room region) (*unit, error) {
	c := &compressed{}
	packed, plainSize, err := c.readHeader(room)
	if err != nil {
		return nil, err
	}
	z := &inflated{packed: packed, method: c.method, size: plainSize, streams: &r.file.streams}
	// Version 1 with zlib ends only where the decompressor stops.
	endless := c.version == 1 && c.method == methodZlib
	u, err := r.parseInflated(z)
	if err == nil && (endless || len(u.damage) == 0 && !r.file.survey) {
		if packed.size, err = z.finish(); err != nil {
			packed = z.packed
		}
	}
	switch {
	case err != nil && endless:
		return nil, err
	case err != nil:
		// Its end is known, so the search for the next bundle need not start inside it.
		u = &unit{damage: []error{err}}
	default:
		c.plain = u.part.(*bundle)
	}
	u.at, u.part = room.first(packed.end()-room.start), c
	return u, nil
}

func (r *reader) parseInflated(z *inflated) (*unit, error) {
	if uint64(z.size) > maxInflatedBundle {
		return nil, fmt.Errorf("the compressed bundle claims to inflate to %d bytes, over the limit of %d", uint64(z.size), int64(maxInflatedBundle))
	}
	plain := region{source: z, size: z.size}
	magic, err := plain.read("the bundle header", 0, uint64(len(bundleMagic)))
	if err != nil {
		return nil, err
	}
	if !has(magic, bundleMagic) {
		return nil, errors.New("the compressed data is no bundle")
	}
	u, err := r.parseBundle(plain)
	if err == nil && len(u.damage) == 0 && z.size-u.at.size > maxInflatedSlack {
		return nil, fmt.Errorf("the compressed bundle claims to inflate to %d bytes, but its entries end at %d", z.size, u.at.size)
	}
	return u, err
}

// readHeader returns the compressed data and the size that it claims to inflate to.
func (c *compressed) readHeader(room region) (packed region, plainSize int64, err error) {
	head, err := room.read("the compressed bundle's header", 0, 24)
	if err != nil {
		return region{}, 0, err
	}
	c.version, c.method = le.Uint16(head[4:]), method(le.Uint16(head[6:]))
	total, plain := uint64(room.size), uint64(le.Uint32(head[8:]))
	switch c.version {
	case 1:
	case 2:
		total, plain = plain, uint64(le.Uint32(head[12:]))
	case 3:
		total, plain = le.Uint64(head[8:]), le.Uint64(head[16:])
	default:
		return region{}, 0, fmt.Errorf("compressed bundle version %d is not supported", c.version)
	}
	if c.method != methodZlib && c.method != methodZstd {
		return region{}, 0, fmt.Errorf("compression method %d is not supported", c.method)
	}
	if packed, err = room.slice("the compressed bundle", 0, total); err != nil {
		return region{}, 0, err
	}
	if packed = packed.from(compressedHeaderSizes[c.version]); c.method == methodZstd {
		packed, err = zstdFrame(packed)
	}
	return packed, int64(plain), err
}

// zstdFrame finds the end of the frame at the start of room from its block headers. The
// decompressor reads ahead, and would take the next bundle for a second frame.
func zstdFrame(room region) (region, error) {
	const lastBlock, repeatedByte = 1, 1
	head, err := room.first(zstd.HeaderMaxSize).bytes()
	if err != nil {
		return region{}, err
	}
	var header zstd.Header
	if err := header.Decode(head); err != nil {
		return region{}, fmt.Errorf("bad zstd data: %w", err)
	}
	size := uint64(header.HeaderSize)
	for block := uint32(0); block&lastBlock == 0; {
		data, err := room.read("the zstd data", size, 3)
		if err != nil {
			return region{}, err
		}
		block = le.Uint32(append(data, 0))
		switch size += 3; {
		case block == 0:
			return region{}, errors.New("bad zstd data: a block is all zeros")
		case block>>1&3 == repeatedByte:
			size++
		default:
			size += uint64(block >> 3)
		}
	}
	if header.HasCheckSum {
		size += 4
	}
	return room.slice("the zstd data", 0, size)
}
