package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// renameio does not build for Windows, which makes no promise that a rename is atomic.
func write(path string, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".wavegraft-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
