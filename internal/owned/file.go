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
	"regexp"
)

var openFile = regexp.MustCompile(`^/(dev/(std(out|err)$|fd/)|proc/)`)

// WriteFile replaces the file at path with what fill writes, whole or not at all. A link is
// followed. A device, a pipe or a name for an open file, such as /dev/stdout, is written to as it is.
func WriteFile(path string, fill func(io.Writer) error) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() || openFile.MatchString(path) {
		return named(path, write(path, os.O_WRONLY|os.O_APPEND, fill))
	}
	target, _ := filepath.EvalSymlinks(path)
	target = cmp.Or(target, path)
	// renameio, which would do this, does not build for Windows.
	staged := filepath.Join(filepath.Dir(target), hidden+rand.Text())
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
	return named(path, os.Rename(staged, target))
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
