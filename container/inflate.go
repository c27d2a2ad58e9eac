package container

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// method is a compression method, numbered as in a compressed bundle's header.
type method uint16

const (
	methodZlib method = iota
	methodZstd
)

// maxWindow is the most history that zstd data may ask for. LLVM writes at most 128 MiB.
const maxWindow = 256 << 20

// inflated reads compressed data as if it were plain, in the memory of one decompressor.
// Reading forwards continues the stream; reading backwards starts it again.
type inflated struct {
	packed  region
	method  method
	size    int64
	streams *streamCache
}

// stream is a running decompressor.
type stream struct {
	of       *inflated
	position int64
	source   *io.SectionReader
	buffer   *bufio.Reader
	plain    io.Reader
	zstd     *zstd.Decoder
}

func (z *inflated) ReadAt(p []byte, offset int64) (int, error) {
	s, err := z.seek(offset)
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(s.plain, p)
	if s.position += int64(n); err != nil {
		return n, z.explain(err)
	}
	z.streams.put(s)
	return n, nil
}

// finish checks that the data ends where it claims to, and returns its compressed length.
func (z *inflated) finish() (int64, error) {
	s, err := z.seek(z.size)
	if err != nil {
		return 0, err
	}
	defer z.streams.put(s)
	if _, err = io.ReadFull(s.plain, make([]byte, 1)); err == nil {
		return 0, fmt.Errorf("the compressed data inflates past the %d bytes that it claims", z.size)
	} else if !errors.Is(err, io.EOF) {
		return 0, z.explain(err)
	}
	read, err := s.source.Seek(0, io.SeekCurrent)
	return read - int64(s.buffer.Buffered()), err
}

func (z *inflated) seek(offset int64) (*stream, error) {
	s := z.streams.take(z, offset)
	if s.of != z || s.position > offset {
		if err := s.restart(z); err != nil {
			return nil, z.explain(err)
		}
	}
	skipped, err := io.CopyN(io.Discard, s.plain, offset-s.position)
	if s.position += skipped; err != nil {
		return nil, z.explain(err)
	}
	return s, nil
}

func (z *inflated) explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the compressed data ends before the %d bytes that it claims", z.size)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the zstd data needs a window over the limit of %d bytes", maxWindow)
	}
	return fmt.Errorf("bad compressed data: %w", err)
}

func (s *stream) restart(z *inflated) (err error) {
	s.of, s.position, s.source = z, 0, z.packed.stream()
	s.buffer.Reset(s.source)
	if z.method == methodZlib {
		s.plain, err = zlib.NewReader(s.buffer)
		return err
	}
	if s.zstd == nil {
		// With a concurrency of 1 it starts no goroutine, so it needs no closing.
		s.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return err
		}
	}
	s.plain = s.zstd
	return s.zstd.Reset(s.buffer)
}

// streamCache keeps a file's idle decompressors: as many as were once in use together.
type streamCache struct {
	mutex sync.Mutex
	idle  []*stream // the least recently used first
}

// take returns a stream that can go on to offset in z if there is one, and otherwise any.
func (c *streamCache) take(z *inflated, offset int64) *stream {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.idle) == 0 {
		return &stream{buffer: bufio.NewReaderSize(nil, 64<<10)}
	}
	i := max(0, slices.IndexFunc(c.idle, func(s *stream) bool { return s.of == z && s.position <= offset }))
	s := c.idle[i]
	c.idle = slices.Delete(c.idle, i, i+1)
	return s
}

func (c *streamCache) put(s *stream) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.idle = append(c.idle, s)
}

func (c *streamCache) clear() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.idle = nil
}
