// Package kept reads and writes what a results folder keeps beside the counts: the kernels' code,
// its source, and the time of each dispatch.
package kept

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/wavegraft/wavegraft/results"
)

const (
	version = 1
	window  = 256 << 10 // small, since most runs write little and should not pay for more
)

// File names a file of compressed JSON lines: a header, and then any number of T.
type File[T any] string

type header struct {
	Version int `json:"version"`
}

// Writer appends to a File. Its first error is kept for Close.
type Writer[T any] struct {
	file    *os.File
	zstd    *zstd.Encoder
	encoder *json.Encoder
	err     error
}

// Create starts the file in folder, which is a results.FilesFolder.
func (f File[T]) Create(folder string) (*Writer[T], error) {
	file, err := os.Create(filepath.Join(folder, string(f)))
	if err != nil {
		return nil, err
	}
	w := &Writer[T]{file: file}
	w.zstd, _ = zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window))
	w.encoder = json.NewEncoder(w.zstd)
	w.err = w.encoder.Encode(header{version})
	return w, nil
}

// Add appends a value.
func (w *Writer[T]) Add(value *T) {
	if w.err == nil {
		w.err = w.encoder.Encode(value)
	}
}

// Close ends the file.
func (w *Writer[T]) Close() error { return cmp.Or(w.err, w.zstd.Close(), w.file.Close()) }

// Write writes the whole file in folder.
func (f File[T]) Write(folder string, values []T) error {
	w, err := f.Create(folder)
	if err != nil {
		return err
	}
	for i := range values {
		w.Add(&values[i])
	}
	return w.Close()
}

// Read passes on each value that a part of the results holds. The file may be missing, and where
// the run did not end it may be cut short.
func (f File[T]) Read(part results.Part, each func(*T) error) error {
	path := filepath.Join(results.FilesFolder(part.Dir), string(f))
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	plain, _ := zstd.NewReader(file, zstd.WithDecoderConcurrency(1)) // only a wrong option fails
	defer plain.Close()
	decoder := json.NewDecoder(plain)
	var h header
	switch err = decoder.Decode(&h); {
	case h.Version > version:
		return fmt.Errorf("%s comes from a newer wavegraft (format version %d; this one reads %d): upgrade wavegraft", path, h.Version, version)
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	for err == nil {
		var value T
		if err = decoder.Decode(&value); err == nil {
			if err := each(&value); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) && !part.Complete {
		return nil
	}
	return fmt.Errorf("%s is damaged: %w", path, err)
}
