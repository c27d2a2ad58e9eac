// Package edit prints shipped kernels as assembly that a person can change, and puts the changed
// kernels back into their code object.
package edit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/tool"
)

// Selection is some kernels of one code object.
type Selection struct {
	Entry   *container.Entry
	Object  *codeobj.Object
	Kernels []*codeobj.Kernel
}

// Find returns the kernels that pattern names: the one with exactly that symbol, or else all that
// match it as a regular expression. They must lie in one of the code objects for a target; an
// index that is not negative says in which.
func Find(f *container.File, selector string, index int, pattern string) (*Selection, error) {
	entries, err := inventory.Select(f, selector)
	if err == nil && index >= 0 {
		entries = make([]*container.Entry, 1)
		entries[0], err = inventory.One(f, selector, index)
	}
	if err != nil {
		return nil, errors.Join(append(f.Damage, err)...)
	}
	var filter names.Filter
	badPattern := filter.Set(pattern) // a symbol need not be a valid expression
	var exact, matching candidates
	problems := slices.Clone(f.Damage)
	for i, entry := range entries {
		obj, err := inventory.Parse(entry)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", f.Name, entry.Target, err))
		} else if k := obj.Kernel(pattern); k != nil && !k.Empty {
			exact.add(i, &Selection{entry, obj, []*codeobj.Kernel{k}})
		} else if badPattern == nil {
			kernels := slices.DeleteFunc(slices.Clone(obj.Kernels), func(k *codeobj.Kernel) bool { return k.Empty || !filter.Matches(k.Name) })
			matching.add(i, &Selection{entry, obj, kernels})
		}
	}
	if exact.first != nil {
		matching = exact
	}
	switch {
	case matching.first == nil:
		return nil, errors.Join(append(problems, badPattern, fmt.Errorf("%s: no kernel matches %q: ls --kernels lists them", f.Name, pattern))...)
	case len(matching.places) > 1:
		return nil, fmt.Errorf("%s: %q matches kernels in %d code objects; choose one with --target or --index: %s",
			f.Name, pattern, len(matching.places), strings.Join(matching.places, ", "))
	}
	if err := editable(matching.first.Object); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", f.Name, matching.first.Entry.Target, err)
	}
	return matching.first, nil
}

// candidates keeps only the first code object that has a match: a library may hold hundreds.
type candidates struct {
	first  *Selection
	places []string
}

func (c *candidates) add(index int, s *Selection) {
	if len(s.Kernels) == 0 {
		return
	}
	if c.places = append(c.places, fmt.Sprintf("%d (%s)", index, s.Entry.Target)); c.first == nil {
		c.first = s
	}
}

func editable(obj *codeobj.Object) error {
	if tool.IsInstrumented(obj) {
		return errors.New("the code is instrumented: edit the original file, then instrument the result")
	}
	return obj.CheckWritable()
}
