package trace

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// errCut means that a file ends before its last frame.
var errCut = errors.New("the trace is cut short")

// frames walks the frames of one file.
type frames struct {
	file       io.ReaderAt
	next, size int64
	unpacker   *zstd.Decoder

	length          int64 // of the present frame's content, which ends at next
	packed, content []byte
}

func newUnpacker() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
}

// start reads a file's header.
func (f *frames) start(file io.ReaderAt, size int64) error {
	f.file, f.next, f.size = file, int64(headerSize), size
	header := make([]byte, min(int64(headerSize), size))
	if _, err := file.ReadAt(header, 0); err != nil && size > 0 {
		return err
	}
	switch known := min(len(header), len(magic)); {
	case string(header[:known]) != magic[:known]:
		return errors.New("this is not a trace of wavegraft's")
	case len(header) < headerSize:
		return errCut
	case le.Uint32(header[len(magic):]) != Version:
		return fmt.Errorf("the trace has format version %d, and this wavegraft reads %d: upgrade wavegraft", le.Uint32(header[len(magic):]), Version)
	}
	return nil
}

// advance returns the kind of the next frame, and io.EOF at the last.
func (f *frames) advance() (byte, error) {
	var header [frameHeader]byte
	if f.next+frameHeader > f.size {
		return 0, errCut
	}
	if _, err := f.file.ReadAt(header[:], f.next); err != nil {
		return 0, err
	}
	f.length = int64(le.Uint32(header[1:]))
	f.next += frameHeader + f.length
	switch kind := header[0]; {
	case header == [frameHeader]byte{}: // room that a file system gave and never filled
		return 0, errCut
	case kind != locationsFrame && kind != eventsFrame && kind != lastFrame, f.length > maxFrame:
		return 0, f.damaged(errors.New("no frame starts there"))
	case f.next > f.size:
		return 0, errCut
	case kind == lastFrame:
		return 0, io.EOF
	default:
		return kind, nil
	}
}

// read returns the present frame's content, which is valid until the next call.
func (f *frames) read() (_ []byte, err error) {
	f.packed = slices.Grow(f.packed[:0], int(f.length))[:f.length]
	if _, err := f.file.ReadAt(f.packed, f.next-f.length); err != nil {
		return nil, err
	}
	if f.content, err = f.unpacker.DecodeAll(f.packed, f.content[:0]); err != nil {
		return nil, f.damaged(err)
	}
	return f.content, nil
}

func (f *frames) damaged(cause error) error {
	return fmt.Errorf("the trace is damaged at byte %d: %w", f.next-f.length-frameHeader, cause)
}
