package owned

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/wavegraft/wavegraft/internal/atomicfile"
)

var openFile = regexp.MustCompile(`^/(dev/(std(out|err)$|fd/)|proc/)`)

// WriteFile replaces the file at path with what fill writes, whole or not at all. A link is
// followed. A device, a pipe or a name for an open file, such as /dev/stdout, is written to as it is.
func WriteFile(path string, fill func(io.Writer) error) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() || openFile.MatchString(path) {
		return named(path, writeThrough(path, fill))
	}
	target, _ := filepath.EvalSymlinks(path)
	var fillErr error
	err = atomicfile.Write(cmp.Or(target, path), func(file *os.File) error {
		fillErr = Buffered(file, fill)
		if failed, ok := errors.AsType[*fs.PathError](fillErr); ok && failed.Path == file.Name() {
			fillErr = nil
			return failed
		}
		return fillErr
	})
	return cmp.Or(fillErr, named(path, err))
}

func writeThrough(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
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

// named puts the user's name for a file in the place of a temporary one.
func named(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
