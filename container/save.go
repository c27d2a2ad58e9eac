package container

import (
	"context"
	"os"
	"unsafe"
)

const (
	// A file is written in whole blocks, which any device can take straight from memory.
	blockSize = 64 << 10
	writeSize = 16 * blockSize
	mapSize   = 128 * blockSize
	// uncachedSize is the size from which a file bypasses the page cache. Filling that costs
	// twice what reading the file does, and the file must reach the disk anyway.
	uncachedSize = 64 << 20
)

// save writes r to an empty file. Long gaps between a rope's pieces are left as holes, so the
// place that a section has left takes no disk space.
func (r region) save(ctx context.Context, out *os.File) error {
	if r.size >= uncachedSize {
		bypassCache(out)
	}
	buffer := make([]byte, blockSize+min(alignUp(r.size, blockSize), writeSize))
	buffer = buffer[-uintptr(unsafe.Pointer(&buffer[0]))%blockSize:][:len(buffer)-blockSize] //nolint:gosec // only its alignment is read
	for _, run := range r.appendRuns(nil, 0) {
		for at := run.start; at < run.end(); {
			if err := ctx.Err(); err != nil {
				return err
			}
			written, err := r.from(at).writeSome(out, at, buffer)
			if err != nil {
				return err
			}
			at += written
		}
	}
	return out.Truncate(r.size)
}

// writeSome writes the first blocks of r. Whole pages of a file go out with no copy.
func (r region) writeSome(out *os.File, at int64, buffer []byte) (written int64, err error) {
	plain := r.unbroken()
	if pages := plain.first(min(plain.size, mapSize) / blockSize * blockSize); writeMapped(out, at, pages) {
		return pages.size, nil
	}
	blocks := buffer[:min(alignUp(max(plain.size, 1), blockSize), int64(len(buffer)))]
	data := r.first(int64(len(blocks)))
	if err := data.fill(blocks[:data.size]); err != nil {
		return 0, err
	}
	_, err = out.WriteAt(blocks, at)
	return int64(len(blocks)), err
}

// unbroken returns the start of r as far as it lies in one piece, which is nothing if r starts in a gap.
func (r region) unbroken() region {
	joined, ok := r.source.(*rope)
	if !ok {
		return r
	}
	if rest := joined.piecesFrom(r.start); len(rest) > 0 && rest[0].offset <= r.start {
		return rest[0].data.from(r.start - rest[0].offset).first(r.size).unbroken()
	}
	return region{}
}

// appendRuns adds the runs of blocks that hold data if r lies at offset, behind all earlier runs.
func (r region) appendRuns(runs []span, offset int64) []span {
	if joined, ok := r.source.(*rope); ok {
		for _, p := range joined.pieces {
			if start := max(p.offset, r.start); start < r.end() {
				runs = p.data.from(start-p.offset).first(r.end()-start).appendRuns(runs, offset+start-r.start)
			}
		}
		return runs
	}
	start, end := offset/blockSize*blockSize, alignUp(offset+r.size, blockSize)
	switch last := len(runs) - 1; {
	case r.size == 0:
	case last >= 0 && start <= runs[last].end():
		runs[last].size = end - runs[last].start
	default:
		runs = append(runs, span{start, end - start})
	}
	return runs
}
