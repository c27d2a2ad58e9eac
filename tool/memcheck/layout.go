package memcheck

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/rewrite"
)

// layoutVersion stands for all that the host and the inserted code share, which this file holds.
// An instrumented file carries it, as each kernel's annotation.
const layoutVersion = 1

// A span is a start and an end, each of 64 bits. The GPU compares them as signed numbers, so that
// the empty span of zeros stays empty when an access's size is taken from its end.
const (
	dwordSize   = 4
	pointerSize = 8
	spanSize    = 2 * pointerSize
)

// The dwords of a dispatch's parameters.
const (
	parameterHeader = 0 // its address
	parameterLDS    = 2 // bytes
	parameterStack  = 3 // bytes for each lane
)

// Byte offsets in a dispatch's header.
const (
	// The address of the table: the valid spans in order, behind an empty one, padded to a power of two and one more.
	headerTable = 0
	headerStep  = 8 // half of that power of two, in bytes
	// Allocations that are younger than the table form a list, the youngest first.
	headerYoungest = 16 // the address of the word that points to its head
	headerOldest   = 24 // the node at which to stop
	headerOwnCode  = 32 // the span of the kernel's code object
	// For each 8 bytes of the kernel's arguments, the span that they point into, if any.
	headerSlots = 48
)

// A node of the list is a span and the address of the next.
const (
	nodeNext = spanSize
	nodeSize = 32
)

func slotCount(kernel *codeobj.Kernel) int {
	const most = 512
	return min(max(kernel.Metadata.KernargSize, 0)/pointerSize, most)
}

// traits describe an access to the shared routine, and then to the host.
type traits uint32

// field is a run of bits in traits.
type field struct{ first, width int }

var (
	traitChecked   = field{0, 8} // how many bytes must be valid
	traitBytes     = field{8, 8}
	traitKind      = field{16, 2}
	traitSpace     = field{18, 3}
	traitApertures = field{21, 1} // the address may lie in that of LDS or scratch
	traitRecent    = field{22, 2} // from 1, which recent span to replace
)

func (f field) of(t traits) int     { return int(t) >> f.first & (1<<f.width - 1) }
func (f field) is(value int) traits { return traits(value << f.first) }

func (t traits) kind() rewrite.Kind   { return rewrite.Kind(traitKind.of(t)) }
func (t traits) space() rewrite.Space { return rewrite.Space(traitSpace.of(t)) }

// Byte offsets in the record of a wave's bad access.
const (
	recordInstruction = 0
	recordCounter     = 4
	recordTraits      = 8
	recordApertures   = 12 // the upper halves of LDS's and of scratch's
	recordLanes       = 20 // a mask of the bad ones
	recordAddresses   = 32
)

// badLanes names the totals that count, for each access of a kernel, the lanes that made a bad one.
const badLanes = "memcheck.lanes"
