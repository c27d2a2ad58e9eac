// Package inventory describes and copies out the GPU code that package container finds.
package inventory

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/target"
)

// ErrUnknownTarget marks a target that no GPU has, and that no entry has either.
var ErrUnknownTarget = errors.New("bad target")

// Select returns the entries for a target, or an error that says why there are none.
func Select(f *container.File, selector string) ([]*container.Entry, error) {
	entries := f.Select(selector)
	if len(entries) > 0 {
		return entries, nil
	}
	if _, err := target.Parse(selector); err != nil && selector != "" && selector != container.SPIRVTarget {
		return nil, fmt.Errorf("%w: %w", ErrUnknownTarget, err)
	}
	if len(f.Entries) == 0 {
		return nil, fmt.Errorf("%s: no GPU code", f.Name)
	}
	return nil, fmt.Errorf("%s: no GPU code for %s; it has %s", f.Name, selector, strings.Join(f.Targets(), ", "))
}

// One returns the entry that a target and an index among its entries name. A negative index
// demands that there is only one.
func One(f *container.File, selector string, index int) (*container.Entry, error) {
	entries, err := Select(f, selector)
	switch {
	case err != nil:
		return nil, err
	case index >= len(entries):
		return nil, fmt.Errorf("%s: there is no code object %d: the last is %d", f.Name, index, len(entries)-1)
	case index < 0 && len(entries) > 1:
		return nil, fmt.Errorf("%s: %d code objects match: choose one with --index, from 0 to %d, as ls numbers them for the same --target",
			f.Name, len(entries), len(entries)-1)
	}
	return entries[max(index, 0)], nil
}

// Parse reads an entry's machine code.
func Parse(e *container.Entry) (*codeobj.Object, error) {
	if !e.Kind.IsMachineCode() {
		return nil, fmt.Errorf("it is %s, not machine code", e.Kind)
	}
	image, err := e.Bytes()
	if err != nil {
		return nil, err
	}
	return codeobj.Parse(image)
}

// Place names an entry's file as linkers do, with the archive member in brackets.
func Place(file, member string) string {
	if member == "" {
		return file
	}
	return file + "(" + member + ")"
}
