package dump

import "github.com/wavegraft/wavegraft/codeobj"

// Extent returns how far a loaded code object reaches from its load base.
func Extent(object *codeobj.Object) (size uint64) {
	for _, s := range object.Segments() {
		size = max(size, s.Address+s.Size)
	}
	return size
}

// ExplicitSize returns how many bytes of a kernel's arguments come from the program.
func ExplicitSize(k *codeobj.Kernel) (size int) {
	if len(k.Metadata.Args) == 0 {
		return k.Metadata.KernargSize
	}
	for _, arg := range k.Metadata.Args {
		if !arg.Hidden() {
			size = max(size, arg.Offset+arg.Size)
		}
	}
	return size
}
