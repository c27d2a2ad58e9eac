package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// FileName is the file that makes a folder a results folder.
const FileName = "wavegraft.json"

// rankPrefix starts the name of each rank's folder inside a job's folder.
const rankPrefix = "rank-"

// RankFolder returns where one rank of a parallel job keeps its results inside the job's folder.
func RankFolder(dir string, rank int) string {
	return filepath.Join(dir, fmt.Sprintf("%s%d", rankPrefix, rank))
}

// CheckFolder reports whether dir may receive results: it is missing, is empty, or holds nothing
// but earlier results that this version can read. It changes nothing.
func CheckFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s cannot be a results folder: %w", dir, err)
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == FileName:
			if _, err := readFile(filepath.Join(dir, name)); err != nil {
				return fmt.Errorf("%w; it was left as it is: choose another folder", err)
			}
		case isRank(entry), strings.HasPrefix(name, "."+FileName): // the second is a write under way
		default:
			return fmt.Errorf("%s holds files that are not wavegraft's, such as %q: choose a new or empty folder", dir, name)
		}
	}
	return nil
}

func isRank(entry fs.DirEntry) bool {
	return entry.IsDir() && strings.HasPrefix(entry.Name(), rankPrefix)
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

// Read returns the results in dir. If dir holds one folder per rank, they are merged; a rank that
// cannot be read makes the results incomplete, and the others are kept.
func Read(dir string) (*Results, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%s is not a results folder: %w", dir, err)
	}
	file := filepath.Join(dir, FileName)
	hasFile := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == FileName })
	ranks := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !isRank(entry) })
	switch {
	case hasFile && len(ranks) > 0:
		return nil, fmt.Errorf("%s holds both a single run and the ranks of a job: remove %s or the %sN folders",
			dir, FileName, rankPrefix)
	case hasFile:
		return readFile(file)
	case len(ranks) > 0:
		return readRanks(dir, ranks), nil
	}
	return nil, fmt.Errorf("%s is not a results folder: it has no %s ('wavegraft run -o DIR' writes one)", dir, FileName)
}

func readRanks(dir string, ranks []fs.DirEntry) *Results {
	runs := make([]*Results, len(ranks))
	for i, rank := range ranks {
		run, err := readFile(filepath.Join(dir, rank.Name(), FileName))
		if err != nil {
			run = New(GPU{})
			run.MarkIncomplete(err.Error())
		}
		for j, note := range run.Notes {
			run.Notes[j] = rank.Name() + ": " + note
		}
		runs[i] = run
	}
	return Merge(runs...)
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
		return nil, fmt.Errorf("%s comes from a newer wavegraft (format version %d; this one reads %d): upgrade wavegraft",
			path, r.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case r.Version < 1 || r.Kernels == nil:
		return nil, fmt.Errorf("%s is damaged: it lacks a version or a list of kernels", path)
	}
	r.Normalize()
	return &r, nil
}
