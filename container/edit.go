package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/wavegraft/wavegraft/internal/atomicfile"
	"github.com/wavegraft/wavegraft/target"
)

// Edit collects replacements for a file's entries and writes a changed copy in one pass.
// New code waits in a temporary file beside the copy, so memory does not grow with the job.
type Edit struct {
	file *File
	path string

	mutex   sync.Mutex
	spool   *os.File
	spooled int64
	changes map[*Entry]region
}

// Edit starts a changed copy of f that Save will write to path, which may be f's own.
// It refuses a damaged file, and a folder, a process or a part of a file.
// The caller must close the Edit, and keep f open until then.
func (f *File) Edit(path string) (*Edit, error) {
	if len(f.Damage) > 0 {
		return nil, fmt.Errorf("a damaged file cannot be changed: %w", errors.Join(f.Damage...))
	}
	if f.root == nil {
		return nil, fmt.Errorf("%s: only one whole file can be changed: name the file that holds the code", f.Name)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: the output must be a regular file", path)
	}
	ed := &Edit{file: f, path: path, changes: make(map[*Entry]region)}
	var err error
	if ed.spool, err = os.CreateTemp(filepath.Dir(path), ".wavegraft-*"); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	// Where an open file can lose its name, nothing is left even if the process is killed.
	_ = os.Remove(ed.spool.Name())
	return ed, nil
}

// Replace puts code, of any size, in the place of one of the file's entries. The code must suit the
// place: it must run on the entry's target, and be loadable exactly if the entry is.
// Replace does not keep code, and is safe for concurrent use.
func (ed *Edit) Replace(e *Entry, code []byte) error {
	if err := ed.check(e, code); err != nil {
		return fmt.Errorf("%s: cannot replace the code for %s: %w", ed.file.Name, e.Target, err)
	}
	ed.mutex.Lock()
	defer ed.mutex.Unlock()
	if _, err := ed.spool.WriteAt(code, ed.spooled); err != nil {
		return fmt.Errorf("cannot write %s: %w", ed.path, errors.Unwrap(err))
	}
	ed.changes[e] = ed.claim(int64(len(code)))
	return nil
}

// spoolAlignment lets save map the spooled code.
const spoolAlignment = 4096

// claim returns the bytes that were last written at the end of the spool.
func (ed *Edit) claim(size int64) region {
	claimed := region{ed.spool, ed.spooled, size}
	ed.spooled = alignUp(claimed.end(), spoolAlignment)
	return claimed
}

func (ed *Edit) check(old *Entry, code []byte) error {
	if old.reader == nil || old.reader.file != ed.file {
		return errors.New("the entry belongs to another file")
	}
	if old.reader.name != old.File {
		return fmt.Errorf("it is kept in the kpack archive %s: replace it there", old.reader.name)
	}
	r := &reader{file: &File{}}
	e, err := r.newEntry(regionOf(code), "")
	if err == nil && isCodeObject(code) {
		_, err = r.parseCodeObject(regionOf(code))
	}
	switch linked := func(k Kind) bool { return k == Bitcode || k == Relocatable }; {
	case err != nil:
		return fmt.Errorf("the new code is not usable: %w", err)
	case e.Kind != old.Kind && (!linked(e.Kind) || !linked(old.Kind)):
		return fmt.Errorf("it is of kind %s, and the new code of kind %s", old.Kind, e.Kind)
	case e.Target != "" && e.Target != old.Target && !serves(e.ID(), old.ID()):
		return fmt.Errorf("the new code is for %s", e.Target)
	}
	return nil
}

// serves reports whether code runs wherever a runtime would pick the entry with the given label.
func serves(code, label target.ID) bool {
	covers := func(code, label target.Setting) bool { return code == target.Any || code == label }
	return code.RunsOn(label) && covers(code.XNACK, label.XNACK) && covers(code.SRAMECC, label.SRAMECC)
}

// current returns what an entry's place is to hold.
func (ed *Edit) current(e *Entry, old region) region {
	if code, changed := ed.changes[e]; changed {
		return code
	}
	return old
}

func (ed *Edit) touches(entries []*Entry) bool {
	for _, e := range entries {
		if _, changed := ed.changes[e]; changed {
			return true
		}
	}
	return false
}

// Save writes the copy, with the permissions of the original. It appears whole or not at all.
// Entries keep their order, and compressed bundles their version and method.
func (ed *Edit) Save(ctx context.Context) error {
	ed.mutex.Lock()
	defer ed.mutex.Unlock()
	data, err := ed.file.root.rebuild(ctx, ed)
	if err != nil {
		return fmt.Errorf("%s: %w", ed.file.Name, err)
	}
	err = atomicfile.Write(ed.path, func(out *os.File) error {
		return errors.Join(data.save(ctx, out), out.Chmod(ed.file.mode|0o200))
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", ed.path, err)
	}
	return nil
}

// Close drops the replacements. It does not undo a Save.
func (ed *Edit) Close() error {
	defer os.Remove(ed.spool.Name())
	return ed.spool.Close()
}

// cancellable is a writer that fails once its context has ended.
type cancellable struct {
	ctx context.Context
	to  io.Writer
}

func (w cancellable) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}
