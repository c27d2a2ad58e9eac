package owned

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile replaces the file at path with what fill writes, whole or not at all. A device, a
// pipe or a link, such as /dev/stdout, stays what it is and is written through.
func WriteFile(path string, fill func(io.Writer) error) error {
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return named(path, write(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fill))
	}
	// renameio, which would do this, does not build for Windows.
	staged := filepath.Join(filepath.Dir(path), hidden+rand.Text())
	defer os.Remove(staged)
	if err := write(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fill); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == staged {
			return named(path, failed.Err)
		}
		return err
	}
	if info != nil {
		_ = os.Chmod(staged, info.Mode().Perm()) // not every file system has permissions
	}
	return named(path, os.Rename(staged, path))
}

func write(path string, flags int, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	return cmp.Or(Buffered(file, fill), file.Close())
}

// Buffered lets fill write to w in small pieces.
func Buffered(w io.Writer, fill func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 256<<10)
	if err := fill(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

func named(path string, err error) error {
	if failed, ok := err.(*fs.PathError); ok && failed.Path == path { //nolint:errorlint // only to avoid naming the file twice
		err = failed.Err
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
