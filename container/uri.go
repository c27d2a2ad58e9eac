package container

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	fileScheme   = "file://"
	memoryScheme = "memory://"
)

// codeURI is how debuggers and profilers name a code object.
type codeURI struct {
	path            string // for memory, the process's id
	inMemory, sized bool
	offset, size    uint64
}

func isURI(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, fileScheme) || strings.HasPrefix(name, memoryScheme)
}

func parseURI(text string) (uri codeURI, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	uri.inMemory = strings.EqualFold(scheme, "memory")
	path, fields, _ := strings.Cut(strings.Replace(rest, "?", "#", 1), "#")
	if uri.path, err = url.PathUnescape(path); err != nil {
		return uri, err
	}
	for field := range strings.FieldsFuncSeq(fields, func(r rune) bool { return r == '&' }) {
		key, value, _ := strings.Cut(field, "=")
		number, err := strconv.ParseUint(value, 0, 63)
		switch {
		case key != "offset" && key != "size":
			return uri, fmt.Errorf("%q is neither offset nor size", key)
		case err != nil:
			return uri, fmt.Errorf("%s %q is not a number", key, value)
		case key == "offset":
			uri.offset = number
		default:
			uri.size, uri.sized = number, true
		}
	}
	return uri, nil
}

func formatURI(path string, offset, size int64) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	path = strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(filepath.ToSlash(path)))
	return fmt.Sprintf("%s%s#offset=%d&size=%d", fileScheme, path, offset, size)
}

func (f *File) openURI() error {
	uri, err := parseURI(f.Name)
	var room region
	if err == nil {
		room, err = f.rangeOf(uri)
	}
	if err != nil {
		return &Error{File: f.Name, Offset: -1, Err: err}
	}
	r := &reader{file: f, name: f.Name}
	if !uri.inMemory {
		r.path = uri.path
	}
	// A shell drops the size from an unquoted URI; the code object then tells its own.
	if !uri.sized && uri.offset > 0 {
		u, err := r.parseUnit(room)
		if err != nil {
			return &Error{File: f.Name, Offset: room.start, Err: err}
		}
		room = u.at
	}
	if root := r.read(room); uri.offset == 0 && !uri.sized {
		f.root = root
	}
	return nil
}

func (f *File) rangeOf(uri codeURI) (whole region, err error) {
	if uri.inMemory {
		whole, err = f.keepMemoryOpen(uri)
	} else {
		whole, err = f.keepOpen(uri.path)
	}
	if err != nil {
		return whole, err
	}
	if !uri.sized {
		uri.size = uint64(whole.size) - min(uri.offset, uint64(whole.size))
	}
	return whole.slice("the URI's range", uri.offset, uri.size)
}

func (f *File) keepMemoryOpen(uri codeURI) (region, error) {
	pid, err := strconv.ParseUint(uri.path, 10, 31)
	if err != nil || !uri.sized {
		return region{}, errors.New("expected memory://PID#offset=ADDRESS&size=N, in quotes")
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		return region{}, err
	}
	f.closer, f.mode = memory, 0o644
	return region{source: memory, size: math.MaxInt64}, nil
}
