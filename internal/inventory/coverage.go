package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/target"
)

// Coverage says whether the code of one file runs on a GPU.
type Coverage struct {
	File   string
	Picked []*container.Entry // what the GPU would run

	gpu              target.ID
	bundles, lacking int
	offered          []string // the targets of what does not run
	optional         bool
}

// Cover returns the coverage of each file in f that has GPU code.
//
// Every bundle must have code for the GPU. Of code objects in no bundle one is enough, as programs
// choose among those themselves; and where f is a library that was merely needed or loaded, none
// is demanded, as the program may never use them.
func Cover(f *container.File, gpu target.ID, dependency bool) []*Coverage {
	var files []*Coverage
	for _, choice := range f.Pick(gpu) {
		first := choice.Offered[0]
		if len(files) == 0 || files[len(files)-1].File != first.File {
			files = append(files, &Coverage{File: first.File, gpu: gpu, optional: dependency})
		}
		files[len(files)-1].add(choice)
	}
	// In a folder, too, one such object is enough.
	if slices.ContainsFunc(files, func(c *Coverage) bool { return c.bundles == 0 && len(c.Picked) > 0 }) {
		for _, c := range files {
			c.optional = true
		}
	}
	return files
}

func (c *Coverage) add(choice container.Choice) {
	bundled := choice.Offered[0].Bundle != 0
	if bundled {
		c.bundles++
	}
	if choice.Picked != nil {
		c.Picked = append(c.Picked, choice.Picked)
		return
	}
	if bundled {
		c.lacking++
	}
	for _, e := range choice.Offered {
		c.offered = append(c.offered, e.Target)
	}
}

// Lacks reports whether the file stands in the way of running on the GPU.
func (c *Coverage) Lacks() bool { return c.lacking > 0 || len(c.Picked) == 0 && !c.optional }

func (c *Coverage) String() string {
	switch {
	case c.lacking > 0 && c.lacking < c.bundles:
		return fmt.Sprintf("%s: lacks %s in %d of %d bundles, which have %s", c.File, c.gpu, c.lacking, c.bundles, list(c.offered))
	case c.Lacks():
		return fmt.Sprintf("%s: lacks %s; it has %s", c.File, c.gpu, list(c.offered))
	case len(c.Picked) == 0:
		return fmt.Sprintf("%s: has only code outside bundles, for other GPUs, which may never be used", c.File)
	}
	picked := make([]string, len(c.Picked))
	for i, e := range c.Picked {
		picked[i] = e.Target
	}
	return fmt.Sprintf("%s: runs on %s, with its code for %s", c.File, c.gpu, list(picked))
}

func list(targets []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(targets))), ", ")
}
