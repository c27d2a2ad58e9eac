package inventory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/atomicfile"
)

// Extract writes each of some entries of f as a file directly in dir, and tells written its path.
// An entry that cannot be read does not stop the others.
func Extract(ctx context.Context, f *container.File, entries []*container.Entry, dir string, written func(path string)) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Numbered within the whole file, so that runs for different targets never share a name.
	numbers := make(map[*container.Entry]int)
	for i, e := range f.Entries {
		numbers[e] = i
	}
	digits := len(fmt.Sprint(len(f.Entries) - 1))
	var failures []error
	for _, e := range entries {
		name := fmt.Sprintf("%s.%0*d.%s%s", plain(filepath.Base(e.File)), digits, numbers[e], plain(e.Target), e.Kind.Extension())
		path := filepath.Join(dir, name)
		if err := write(ctx, e, path); err == nil {
			written(path)
		} else if failures = append(failures, err); !isDamage(err) {
			break
		}
	}
	return errors.Join(failures...)
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*container.Error](err)
	return ok
}

func write(ctx context.Context, e *container.Entry, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return atomicfile.Write(path, func(file *os.File) error {
		_, err := e.WriteTo(file)
		return err
	})
}

var unsafeInName = regexp.MustCompile(`^[.-]|[^A-Za-z0-9._+-]`)

// plain makes text from a file fit to be part of a file's name, in any shell.
func plain(text string) string {
	const longest = 80
	text = unsafeInName.ReplaceAllString(text, "_")
	return text[:min(len(text), longest)]
}
