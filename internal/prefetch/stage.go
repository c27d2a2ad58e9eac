package prefetch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// stagedFile is a finished copy that waits beside the file that it will replace.
type stagedFile struct{ copyPath, path string }

// stage has write fill a copy of the file at path. The copy gets the file's mode and modification
// time: Ninja compiles an object again if it is newer than the build's record of it.
func (r *run) stage(path string, write func(copyPath string) error) error {
	if r.Changed = append(r.Changed, path); r.DryRun {
		return nil
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".wavegraft-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	name := file.Name()
	r.staged = append(r.staged, stagedFile{name, path})
	if err := errors.Join(file.Close(), write(name)); err != nil {
		return err
	}
	return errors.Join(syncFile(name), os.Chmod(name, info.Mode().Perm()), os.Chtimes(name, time.Time{}, info.ModTime()))
}

func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0) // Windows flushes no file that is only open for reading
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (r *run) commit() error {
	for _, file := range r.staged {
		if err := os.Rename(file.copyPath, file.path); err != nil {
			return err
		}
	}
	r.staged = nil
	return nil
}

func (r *run) discard() {
	for _, file := range r.staged {
		os.Remove(file.copyPath)
	}
}
