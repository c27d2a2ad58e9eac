// Package container finds AMD GPU code in files and processes, and replaces it.
//
// It reads bare code objects, plain and compressed offload bundles, offload binaries, kpack
// archives, and the ELF, PE, COFF and archive files that carry them. Any other file is scanned
// for code objects. Formats are told by their magic, never by a file's name.
//
// Opening a file reads its headers only; an entry's bytes are read when they are asked for.
package container

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// File is the GPU code that was found in a file, a folder or a process.
// Its methods, and those of its entries, are safe for concurrent use until Close.
type File struct {
	Name    string   // as it was given to Open
	Entries []*Entry // in file order; host code and other vendors' code are left out
	Damage  []error  // the parts that could not be read, each an *Error

	mode    fs.FileMode
	root    part // nil where the entries do not come from one whole file
	closer  io.Closer
	streams streamCache
	groups  int
	survey  bool // only the targets are wanted, so compressed payloads stay compressed
}

// Error says where a file is damaged.
type Error struct {
	File   string
	Offset int64 // negative if the damage has no one place
	Err    error
}

func (e *Error) Error() string {
	if e.Offset < 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s: at offset %#x: %v", e.File, e.Offset, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Open finds the GPU code in a file, in all files under a folder, or in the range that a
// file:// or memory:// code object URI names.
//
// A sound file without GPU code has no entries. A damaged part does not hide the good ones: it
// is noted in Damage, and Open fails only if there is damage and no entry at all.
func Open(name string) (*File, error) {
	f := &File{Name: name}
	return f.finish(f.open())
}

// Parse is Open for a file that is already in memory. It keeps data and opens no other file.
func Parse(name string, data []byte) (*File, error) {
	f := &File{Name: name, mode: 0o644}
	f.root = (&reader{file: f, name: name}).read(regionOf(data))
	return f.finish(nil)
}

// Targets returns the full ids of the targets that a file holds code for, each once, in file
// order. It inflates no more of a compressed bundle than its table, and overlooks damage.
func Targets(name string) ([]string, error) {
	f := &File{Name: name, survey: true}
	if _, err := f.finish(f.open()); err != nil {
		return nil, err
	}
	return f.Targets(), f.Close()
}

// Targets returns the entries' targets, each once, in file order.
func (f *File) Targets() []string {
	var targets []string
	seen := make(map[string]bool)
	for _, e := range f.Entries {
		if !seen[e.Target] {
			seen[e.Target] = true
			targets = append(targets, e.Target)
		}
	}
	return targets
}

// Select returns the entries for a target. A bare name such as "gfx90a" selects every variant,
// a stated feature only code that states the same, and "" everything.
func (f *File) Select(selector string) []*Entry {
	id, err := target.Parse(selector)
	return slices.DeleteFunc(slices.Clone(f.Entries), func(e *Entry) bool {
		if err == nil {
			return !id.Selects(e.ID())
		}
		processor, _, _ := strings.Cut(e.Target, ":")
		return selector != "" && !strings.EqualFold(selector, e.Target) && !strings.EqualFold(selector, processor)
	})
}

// Close releases the file. Bytes that were read from its entries stay valid.
func (f *File) Close() error {
	f.streams.clear()
	if f.closer == nil {
		return nil
	}
	return f.closer.Close()
}

func (f *File) finish(err error) (*File, error) {
	if err == nil && len(f.Entries) == 0 {
		err = errors.Join(f.Damage...)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) open() error {
	if isURI(f.Name) {
		return f.openURI()
	}
	if info, err := os.Stat(f.Name); err == nil && info.IsDir() {
		return f.openFolder()
	}
	whole, err := f.keepOpen(f.Name)
	if err == nil {
		f.root = newReader(f, f.Name, f.Name).read(whole)
	}
	return err
}

// keepOpen opens the file that f stands for, until f is closed.
func (f *File) keepOpen(path string) (region, error) {
	file, info, err := openRegular(path)
	if err != nil {
		return region{}, err
	}
	f.closer, f.mode = file, info.Mode().Perm()
	return region{source: file, size: info.Size()}, nil
}

// openFolder follows links to files, each file once, but not links to folders.
func (f *File) openFolder() error {
	seen := make(map[string]bool)
	return filepath.WalkDir(f.Name+string(filepath.Separator), func(path string, item fs.DirEntry, err error) error {
		if err != nil {
			f.noteDamage(path, -1, err)
			return nil
		}
		resolved, err := filepath.EvalSymlinks(path)
		if item.IsDir() || err != nil || seen[resolved] {
			return nil //nolint:nilerr // A dangling link holds no code.
		}
		if info, err := os.Stat(resolved); err == nil && info.Mode().IsRegular() {
			seen[resolved] = true
			f.include(path, path)
		}
		return nil
	})
}

// include adds the code of one more file, which is shown as name.
func (f *File) include(name, path string) {
	err := visit(path, func(whole region) { newReader(f, name, path).read(whole) })
	if err != nil {
		f.noteDamage(name, -1, err)
	}
}

func (f *File) noteDamage(name string, offset int64, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == name {
		err = failure.Err
	}
	f.Damage = append(f.Damage, &Error{File: name, Offset: offset, Err: err})
}
