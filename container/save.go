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
		for at := run.start; at < run.end(); at += writeSize {
			if err := ctx.Err(); err != nil {
				return err
			}
			blocks := buffer[:min(run.end()-at, writeSize)]
			data := r.from(at).first(int64(len(blocks)))
			if err := data.fill(blocks[:data.size]); err != nil {
				return err
			}
			if _, err := out.WriteAt(blocks, at); err != nil {
				return err
			}
		}
	}
	return out.Truncate(r.size)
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
