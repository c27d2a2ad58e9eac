package container

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

var le = binary.LittleEndian

// maxTable is the most bytes of one table of names, symbols or relocations that are read.
const maxTable = 256 << 20

// region is a stretch of a file or of inflated data. All reading goes through it, so no number
// from a file is used before it has been checked against the room there is.
type region struct {
	source      io.ReaderAt
	start, size int64
}

func regionOf(data []byte) region {
	return region{source: bytes.NewReader(data), size: int64(len(data))}
}

func (r region) end() int64 { return r.start + r.size }

// fileOffset returns where the region, or the compressed data that holds it, starts in its file.
func (r region) fileOffset() int64 {
	if z, ok := r.source.(*inflated); ok {
		return z.packed.start
	}
	return r.start
}

// slice returns a part of r whose place was read from a file. What names it in the error.
func (r region) slice(what string, offset, size uint64) (region, error) {
	if room := uint64(r.size); offset > room || size > room-offset {
		return region{}, fmt.Errorf("%s needs %d bytes at +%#x, but only %d bytes are there: the file is cut short or a size is wrong",
			what, size, offset, room-min(offset, room))
	}
	return region{r.source, r.start + int64(offset), int64(size)}, nil
}

// from returns the rest of r after offset, which may be nothing.
func (r region) from(offset int64) region {
	offset = min(offset, r.size)
	return region{r.source, r.start + offset, r.size - offset}
}

// first returns at most size bytes from the start of r.
func (r region) first(size int64) region { return region{r.source, r.start, min(size, r.size)} }

func (r region) bytes() ([]byte, error) {
	data := make([]byte, r.size)
	if err := r.fill(data); err != nil {
		return nil, err
	}
	return data, nil
}

func (r region) fill(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	n, err := r.source.ReadAt(data, r.start)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the file became shorter while it was read")
	}
	return err
}

// read returns the bytes of a header or a table.
func (r region) read(what string, offset, size uint64) ([]byte, error) {
	part, err := r.slice(what, offset, size)
	if err != nil {
		return nil, err
	}
	if size > maxTable {
		return nil, fmt.Errorf("%s has %d bytes, over the limit of %d", what, size, maxTable)
	}
	return part.bytes()
}

// decode reads a little-endian struct.
func (r region) decode(what string, offset uint64, into any) error {
	data, err := r.read(what, offset, uint64(binary.Size(into)))
	if err == nil {
		_, err = binary.Decode(data, le, into)
	}
	return err
}

// table reads count little-endian structs.
func table[T any](r region, what string, offset, count uint64) ([]T, error) {
	data, err := r.read(what, offset, min(count, 1<<40)*uint64(binary.Size(new(T))))
	if err != nil {
		return nil, err
	}
	rows := make([]T, count)
	_, err = binary.Decode(data, le, rows)
	return rows, err
}

func (r region) stream() *io.SectionReader { return io.NewSectionReader(r.source, r.start, r.size) }

const chunkSize = 256 << 10

func (r region) writeTo(w io.Writer) (written int64, err error) {
	buffer := make([]byte, min(r.size, chunkSize))
	for err == nil && written < r.size {
		chunk := buffer[:min(r.size-written, chunkSize)]
		if err = r.from(written).fill(chunk); err == nil {
			var n int
			n, err = w.Write(chunk)
			written += int64(n)
		}
	}
	return written, err
}

// skipZeros returns r from its first byte that is not zero.
func (r region) skipZeros() (region, error) {
	for step := int64(256); r.size > 0; step = min(4*step, chunkSize) {
		chunk, err := r.first(step).bytes()
		if err != nil {
			return r, err
		}
		rest := bytes.TrimLeft(chunk, "\x00")
		if r = r.from(int64(len(chunk) - len(rest))); len(rest) > 0 {
			break
		}
	}
	return r, nil
}

// maxName is the most bytes of a section, member or bundle entry name that are kept.
const maxName = 1024

// nameAt returns the NUL-terminated name at an offset in a string table.
func nameAt(names []byte, offset uint64) string {
	rest := names[min(offset, uint64(len(names))):]
	name, _, _ := bytes.Cut(rest[:min(len(rest), maxName)], []byte{0})
	return string(name)
}

func alignUp(n, to int64) int64 { return (n + to - 1) / to * to }

// openRegular refuses pipes and devices, on which opening or reading could wait for ever.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	file, err := os.Open(path)
	return file, info, err
}

// visited is a file that is open only while it is read, so that a folder of any size needs few
// file descriptors.
type visited struct {
	path string
	info fs.FileInfo
	open atomic.Pointer[os.File]
}

// visit calls read with the file at path. Regions of it stay usable afterwards.
func visit(path string, read func(region)) error {
	file, info, err := openRegular(path)
	if err != nil {
		return err
	}
	v := &visited{path: path, info: info}
	v.open.Store(file)
	read(region{source: v, size: info.Size()})
	return v.open.Swap(nil).Close()
}

func (v *visited) ReadAt(p []byte, offset int64) (int, error) {
	if file := v.open.Load(); file != nil {
		return file.ReadAt(p, offset)
	}
	file, info, err := openRegular(v.path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if !os.SameFile(info, v.info) {
		return 0, errors.New("the file was replaced while it was read")
	}
	return file.ReadAt(p, offset)
}
