package hostcall

import (
	"math"

	"github.com/wavegraft/wavegraft/codeobj"
)

const (
	variablesSection = "wavegraft_per_wave"
	// No two waves' variables share a cache line.
	variablesAlignment = 64
)

// Variables returns where a library's per-wave variables lie with their first values, and their size.
func Variables(library *codeobj.Object) (address, size uint64) {
	for _, section := range library.Sections() {
		if section.Name == variablesSection {
			return section.Address, section.Size
		}
	}
	return 0, 0
}

// Link fills in what follows from the probes' library, which is loaded at base.
func (c *Context) Link(library *codeobj.Object, base uint64) {
	c.Library, c.Constants = base, base
	for _, segment := range library.Segments() {
		if segment.Writable {
			break
		}
		c.Constants = base + segment.Address + segment.Size
	}
	address, size := Variables(library)
	c.Template, c.VariablesSize = base+address, uint32(min(size, math.MaxUint32))
	c.Stride = (c.VariablesSize + variablesAlignment - 1) &^ (variablesAlignment - 1)
}
