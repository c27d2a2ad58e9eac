package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/wavegraft/wavegraft/internal/owned"
)

// FileName is the file that makes a folder a results folder.
const FileName = "wavegraft.json"

// DefaultFolder is the results folder of a run that names none.
const DefaultFolder = "wavegraft-results"

// filesName is the folder, beside FileName, that holds every other file of a run.
const filesName = "wavegraft-files"

var errNewer = errors.New("comes from a newer wavegraft")

// FilesFolder returns where the run in dir keeps its traces, its code and what its tools wrote.
// The next run in dir empties it.
func FilesFolder(dir string) string { return filepath.Join(dir, filesName) }

// InFilesFolder reports whether path is a FilesFolder or lies in one.
func InFilesFolder(path string) bool {
	absolute, _ := filepath.Abs(path) // without a working folder nothing can be written there either
	return strings.Contains(filepath.ToSlash(absolute)+"/", "/"+filesName+"/")
}

// CheckFolder reports whether dir may receive the results of a job of so many ranks, or of a single
// run if ranks is 0. It may if it is missing or empty, or holds earlier results that these would
// replace in full. It changes nothing.
func CheckFolder(dir string, ranks int) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s cannot be a results folder: %w", dir, err)
	}
	ours, foreign := false, ""
	for _, entry := range entries {
		name := entry.Name()
		rank, isRank := rankOf(entry)
		switch {
		case isRank && rank >= ranks, name == FileName && ranks > 0:
			return fmt.Errorf("%s holds %s, from a run with another number of ranks: remove it, or choose another folder", dir, name)
		case name == FileName:
			if _, err := readFile(filepath.Join(dir, name)); err != nil {
				return fmt.Errorf("%w; it was left as it is: choose another folder", err)
			}
			ours = true
		case isRank:
			ours = true
		case !strings.HasPrefix(name, "."+FileName): // a write that was cut short
			foreign = name
		}
	}
	if !ours && foreign != "" {
		return fmt.Errorf("%s holds files that are not wavegraft's, such as %q: choose a new or empty folder", dir, foreign)
	}
	return owned.Check(FilesFolder(dir))
}

// Write stores r in dir, which it creates if need be. Earlier results are replaced atomically.
func (r *Results) Write(dir string) error {
	var text strings.Builder
	if err := r.WriteJSON(&text); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return maybe.WriteFile(filepath.Join(dir, FileName), []byte(text.String()), 0o666)
}

// WriteJSON writes the normalized results as JSON.
func (r *Results) WriteJSON(w io.Writer) error {
	normal := *r
	normal.Normalize()
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(&normal)
}

// Read returns the results in dir. If dir holds one folder per rank, they are merged as by Open.
func Read(dir string) (*Results, error) {
	stored, err := Open(dir)
	if err != nil {
		return nil, err
	}
	return stored.Results, nil
}

func readFile(path string) (*Results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Results
	// A field of an unexpected type does not stop decoding, so a newer file still yields its version.
	err = json.Unmarshal(text, &r)
	switch {
	case r.Version > Version:
		return nil, fmt.Errorf("%s %w (format version %d; this one reads %d): upgrade wavegraft", path, errNewer, r.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case r.Version < 1 || r.Kernels == nil:
		return nil, fmt.Errorf("%s is damaged: it lacks a version or a list of kernels", path)
	}
	r.Normalize()
	return &r, nil
}
