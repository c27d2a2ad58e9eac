package hostcall

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// Mode says what a file is opened for.
type Mode uint32

// The modes, in the order of wavegraft.h.
const (
	ForReading Mode = iota
	ForWriting      // emptied the first time that the run opens it
	ForAppending
)

// Files are the host files that waves have opened. It is safe for concurrent use.
type Files struct {
	// Home returns the folder in which relative names lie. Absolute ones must lie in one of Allowed.
	Home    func() (string, error)
	Allowed []string

	mu      sync.Mutex
	open    map[uint32]*file
	writing map[string]*file // by path; nil once closed
	dirty   []*file
	handles uint32
}

// file is shared by all who write to one path, so that their writes keep their order.
type file struct {
	*os.File
	handle uint32
	path   string
	users  int
	buffer *bufio.Writer // while it holds something
}

var errHandle = errors.New("a probe used a file that is not open")

// locate returns the folder that a name may not leave, and the path within it.
func (f *Files) locate(name string) (root, within string, err error) {
	if !filepath.IsAbs(name) {
		root, err = f.Home()
		return root, filepath.Clean(name), err
	}
	for _, dir := range f.Allowed {
		if root, err = filepath.Abs(dir); err == nil {
			if within, err = filepath.Rel(root, name); err == nil && filepath.IsLocal(within) {
				return root, within, nil
			}
		}
	}
	return "", "", errors.New("it lies outside the results folder; --allow-files DIR lets probes use the files in DIR")
}

// Open returns a handle, which is never 0.
func (f *Files) Open(name string, mode Mode) (uint32, error) {
	if mode > ForAppending {
		return 0, fmt.Errorf("there is no mode %d", mode)
	}
	dir, within, err := f.locate(name)
	if err != nil {
		return 0, err
	}
	if !filepath.IsLocal(within) {
		return 0, errors.New("it leads out of the results folder; use an absolute path and --allow-files DIR")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open == nil {
		f.open, f.writing = map[uint32]*file{}, map[string]*file{}
	}
	path := filepath.Join(dir, within)
	shared, written := f.writing[path]
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	switch {
	case mode == ForReading:
		flags = os.O_RDONLY
		if err := f.flush(); err != nil {
			return 0, err
		}
	case shared != nil:
		shared.users++
		return shared.handle, nil
	case mode == ForWriting && !written:
		flags |= os.O_TRUNC
	}
	opened, err := openWithin(dir, within, flags)
	if err != nil {
		return 0, err
	}
	f.handles++
	f.open[f.handles] = &file{File: opened, handle: f.handles, path: path, users: 1}
	if mode != ForReading {
		f.writing[path] = f.open[f.handles]
	}
	return f.handles, nil
}

// openWithin follows no link that leads out of dir.
func openWithin(dir, name string, flags int) (*os.File, error) {
	if flags&os.O_CREATE != 0 {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if flags&os.O_CREATE != 0 {
		if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return nil, err
		}
	}
	return root.OpenFile(name, flags, 0o666)
}

// Write may keep the data back until Flush.
func (f *Files) Write(handle uint32, data []byte) error {
	const mostBuffers = 1024
	f.mu.Lock()
	defer f.mu.Unlock()
	to := f.open[handle]
	if to == nil || f.writing[to.path] != to {
		return fmt.Errorf("%w for writing", errHandle)
	}
	if to.buffer == nil {
		if len(f.dirty) == mostBuffers {
			if err := f.flush(); err != nil {
				return err
			}
		}
		to.buffer, f.dirty = bufio.NewWriter(to), append(f.dirty, to)
	}
	_, err := to.buffer.Write(data)
	return err
}

// Read fills into, or as much of it as the file has left.
func (f *Files) Read(handle uint32, into []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	from := f.open[handle]
	if from == nil {
		return 0, errHandle
	}
	n, err := io.ReadFull(from, into)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n, err
}

// Close undoes one Open.
func (f *Files) Close(handle uint32) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	done := f.open[handle]
	if done == nil {
		return errHandle
	}
	if done.users--; done.users > 0 {
		return nil
	}
	delete(f.open, handle)
	if f.writing[done.path] == done {
		f.writing[done.path] = nil
	}
	return errors.Join(done.flush(), done.Close())
}

func (f *file) flush() (err error) {
	if f.buffer != nil {
		err, f.buffer = f.buffer.Flush(), nil
	}
	return err
}

// Flush writes what was kept back.
func (f *Files) Flush() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flush()
}

func (f *Files) flush() (err error) {
	for _, dirty := range f.dirty {
		if failed := dirty.flush(); err == nil {
			err = failed
		}
	}
	f.dirty = f.dirty[:0]
	return err
}

// CloseAll closes the files that the waves left open.
func (f *Files) CloseAll() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.flush()
	for _, left := range f.open {
		if failed := left.Close(); err == nil {
			err = failed
		}
	}
	clear(f.open)
	clear(f.writing)
	return err
}
