// Package owned writes files and folders so that a later run can replace them, and nothing else.
// A folder of ours carries a list of what we put there.
package owned

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// hidden starts the names of the list, and of whatever is still being written.
	hidden      = ".wavegraft-"
	listName    = hidden + "list.json"
	listVersion = 1
)

type list struct {
	Version int `json:"version"`
	// Open is set while the folder is being filled, and stays so if that is cut short.
	Open  bool     `json:"open,omitempty"`
	Names []string `json:"names"` // sorted
}

// Check returns an error if dir holds anything that we did not put there. It changes nothing.
func Check(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	present, err := contents(dir)
	if err != nil {
		return fmt.Errorf("%s cannot be used as a folder: %w", dir, err)
	}
	var ours list
	if text, err := os.ReadFile(filepath.Join(dir, listName)); err != nil || json.Unmarshal(text, &ours) != nil || ours.Version != listVersion {
		ours = list{}
	}
	for _, name := range present {
		if _, listed := slices.BinarySearch(ours.Names, name); !listed && !ours.Open {
			return fmt.Errorf("%s holds files that are not wavegraft's, such as %q: move them, or choose another folder", dir, name)
		}
	}
	return nil
}

func contents(dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if name != "." && !strings.HasPrefix(name, hidden) && !strings.HasPrefix(name, "."+hidden) {
			names = append(names, strings.ToValidUTF8(name, "?")) // as JSON can hold it
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// Claim makes dir an empty folder, in which everything counts as ours until Seal.
func Claim(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := empty(dir, ""); err != nil {
		return err
	}
	return writeList(dir, list{Open: true})
}

// empty removes all that dir holds but for the list and one other entry, unless Check objects.
func empty(dir, except string) error {
	if err := Check(dir); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != listName && name != except {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

// Seal lists what dir holds now. Whatever arrives later is someone else's.
func Seal(dir string) error {
	names, err := contents(dir)
	if err != nil {
		return err
	}
	return writeList(dir, list{Names: names})
}

func writeList(dir string, l list) error {
	l.Version = listVersion
	return WriteFile(filepath.Join(dir, listName), func(w io.Writer) error { return json.NewEncoder(w).Encode(l) })
}

// WriteFolder replaces what dir holds with what fill puts into a folder. Nothing is removed unless
// Check allows it and fill succeeds.
func WriteFolder(dir string, fill func(folder string) error) error {
	if err := Check(dir); err != nil {
		return err
	}
	name := hidden + rand.Text()
	staged := filepath.Join(dir, name)
	if err := os.MkdirAll(staged, 0o777); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := fill(staged); err != nil {
		return err
	}
	if err := errors.Join(Seal(staged), empty(dir, name)); err != nil {
		return err
	}
	entries, err := os.ReadDir(staged)
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(staged, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return err
}
