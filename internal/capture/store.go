package capture

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// content names the first chunks of a file of some size.
type content struct {
	size uint64
	hash xxh3.Uint128
}

func (c content) then(chunk []byte) content {
	own, before := xxh3.Hash128(chunk).Bytes(), c.hash.Bytes()
	return content{c.size, xxh3.Hash128(append(before[:], own[:]...))}
}

// store writes files so that equal ones are links to one. It learns that a file is new only at the
// first chunk that no other starts with, and until then writes nothing.
type store struct {
	stored atomic.Uint64

	mu      sync.Mutex
	known   map[content]string // a whole file that starts so
	renamed map[string]string  // folders
}

func (s *store) lookUp(c content) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := s.known[c]
	if folder := s.renamed[filepath.Dir(path)]; folder != "" {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}

func (s *store) remember(path string, starts []content) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known = make(map[content]string)
	}
	for _, c := range starts {
		s.known[c] = path
	}
}

// rename moves a folder of files.
func (s *store) rename(from, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.renamed == nil {
		s.renamed = make(map[string]string)
	}
	s.renamed[from] = to
	return os.Rename(from, to)
}

func (s *store) saveBytes(path string, data []byte) error {
	file := s.create(path, uint64(len(data)))
	_, err := file.finish(file.add(data))
	return err
}

// file is one that is being stored.
type file struct {
	store  *store
	path   string
	unless *content // nothing is stored if it turns out to be this

	content content
	starts  []content
	offset  int64
	// twin is a file that starts with what was added so far, and is nil once there is none. It is
	// kept open, since the user may remove a dump while the program still runs.
	twin     *os.File
	twinPath string
	out      *os.File
	writing  chan error // the last chunk, which is written while the next is fetched
}

func (s *store) create(path string, size uint64) *file {
	return &file{store: s, path: path, content: content{size: size}}
}

// add takes the next chunk, which must stay as it is until the next call, or finish, has returned.
func (f *file) add(chunk []byte) error {
	f.content = f.content.then(chunk)
	f.starts = append(f.starts, f.content)
	offset := f.offset
	if f.offset += int64(len(chunk)); f.out == nil && f.findTwin() {
		return nil
	}
	if f.out == nil {
		if err := f.begin(offset); err != nil {
			return err
		}
	}
	if err := f.wait(); err != nil || isZero(chunk) { // zeros are left as a hole
		return err
	}
	f.store.stored.Add(uint64(len(chunk)))
	done := make(chan error, 1)
	f.writing = done
	go func() {
		_, err := f.out.WriteAt(chunk, offset)
		done <- err
	}()
	return nil
}

func isZero(chunk []byte) bool {
	return len(chunk) == 0 || chunk[0] == 0 && bytes.Equal(chunk[1:], chunk[:len(chunk)-1])
}

func (f *file) findTwin() bool {
	path := f.store.lookUp(f.content)
	if path == "" || path == f.twinPath {
		return path != ""
	}
	twin, err := os.Open(path)
	if err != nil {
		return false
	}
	f.twin.Close()
	f.twin, f.twinPath = twin, path
	return true
}

// begin makes the file, with so many bytes of its twin.
func (f *file) begin(shared int64) (err error) {
	if f.out, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil && shared > 0 {
		_, err = io.CopyN(f.out, f.twin, shared)
		f.store.stored.Add(uint64(shared))
	}
	return err
}

func (f *file) wait() (err error) {
	if f.writing != nil {
		err, f.writing = <-f.writing, nil
	}
	return err
}

// finish completes the file, unless adding to it failed with err.
func (f *file) finish(err error) (content, error) {
	defer f.twin.Close()
	err = cmp.Or(err, f.wait())
	if err == nil && f.out == nil {
		if f.unless != nil && *f.unless == f.content || f.twin != nil && os.Link(f.twinPath, f.path) == nil {
			return f.content, nil
		}
		err = f.begin(f.offset) // the file system has no links, or no more for that file
	}
	if f.out == nil {
		return f.content, err
	}
	if err = errors.Join(cmp.Or(err, f.out.Truncate(f.offset)), f.out.Close()); err != nil {
		_ = os.Remove(f.path) // no manifest names it
		return f.content, err
	}
	f.store.remember(f.path, f.starts)
	return f.content, nil
}
