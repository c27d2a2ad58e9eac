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
	"strconv"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// FileName is the file that makes a folder a results folder.
const FileName = "wavegraft.json"

// DefaultFolder is the results folder of a run that names none.
const DefaultFolder = "wavegraft-results"

// rankPrefix starts the name of each rank's folder inside a job's folder.
const rankPrefix = "rank-"

// RankFolder returns where one rank of a parallel job keeps its results inside the job's folder.
func RankFolder(dir string, rank int) string {
	return filepath.Join(dir, fmt.Sprintf("%s%d", rankPrefix, rank))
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
	return nil
}

func rankOf(entry fs.DirEntry) (int, bool) {
	number, found := strings.CutPrefix(entry.Name(), rankPrefix)
	rank, err := strconv.Atoi(number)
	return rank, found && err == nil && entry.IsDir()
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
	ranks := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		_, isRank := rankOf(entry)
		return !isRank
	})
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
	present := make(map[int]bool)
	for i, rank := range ranks {
		number, _ := rankOf(rank)
		present[number] = true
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
	merged := Merge(runs...)
	for rank := range ranks { // a gap, if there is one, shows among the first numbers
		if !present[rank] {
			merged.MarkIncomplete(RankFolder(dir, rank) + " is missing")
		}
	}
	return merged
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
