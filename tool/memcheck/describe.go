package memcheck

import (
	"cmp"
	"fmt"
	"sort"
	"strconv"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// badAccess is what one lane did wrong.
type badAccess struct {
	*view
	dispatch *tool.Dispatch
	traits   traits
	wave     uint64
	lane     int
	address  uint64
	space    rewrite.Space    // Global, Shared or Scratch
	nearest  *tool.Allocation // to a Global address; nil if there is none
}

// spaceAmong tells where the lane went, given the upper halves of the apertures of LDS and scratch.
// A negative offset wraps round within its aperture, or if it was added to a flat pointer, lies below it.
func (a *badAccess) spaceAmong(lds, scratch uint32) rewrite.Space {
	near := func(aperture uint32) bool {
		return uint32(a.address>>32) == aperture || uint32((a.address+1<<31)>>32) == aperture
	}
	switch {
	case traitApertures.of(a.traits) == 0:
	case near(lds):
		return rewrite.Shared
	case near(scratch):
		return rewrite.Scratch
	}
	return rewrite.Global
}

// distance returns how far an address lies from an allocation's bytes.
func distance(address uint64, a *tool.Allocation) uint64 {
	if address < a.Address {
		return a.Address - address
	}
	return max(address-a.Address+1, a.Size) - a.Size
}

// nearest searches allocations that are ordered by address, and others that are not.
func nearest(address uint64, ordered, others []tool.Allocation) (found *tool.Allocation) {
	above := sort.Search(len(ordered), func(i int) bool { return ordered[i].Address > address })
	for _, candidates := range [...][]tool.Allocation{others, ordered[max(above-1, 0):min(above+1, len(ordered))]} {
		for i := range candidates {
			if a := &candidates[i]; found == nil || distance(address, a) < distance(address, found) {
				found = a
			}
		}
	}
	return found
}

// kind takes an access for a use after free only if that alone can have made it bad, since the
// program may free an allocation before the record of an overrun arrives.
func (a *badAccess) kind() string {
	if n := a.nearest; n != nil && n.Freed && distance(a.address, n) == 0 && distance(a.address+uint64(traitChecked.of(a.traits))-1, n) == 0 {
		return useAfterFree
	}
	return outOfBounds
}

// thread returns the lane's workgroup and its place in it. The last workgroup along an axis may be smaller.
func (a *badAccess) thread() (group, thread [3]uint32) {
	d := a.dispatch
	group, wave := d.Wave(a.wave)
	item := uint32(wave*d.Kernel.Descriptor.Lanes() + a.lane)
	for axis := range thread {
		size := max(min(uint32(d.Group[axis]), d.Grid[axis]-group[axis]*uint32(d.Group[axis])), 1)
		item, thread[axis] = item/size, item%size
	}
	return group, thread
}

func (a *badAccess) describe(instruction uint64) results.Error {
	d, first := a.dispatch, &results.BadAccess{Space: a.space.String(), Lane: a.lane, Address: a.address}
	first.Group, first.Thread = a.thread()
	e := results.Error{
		Kind: a.kind(), Kernel: d.Kernel.Name, Access: a.traits.kind().String(), Bytes: traitBytes.of(a.traits),
		Count: 1, Address: instruction, First: first,
	}
	if line, ok := d.Object.UserLine(instruction); ok {
		e.File, e.Line = line.File, line.Line
	}
	var where string
	switch a.space {
	case rewrite.Shared:
		where = a.inSegment(first, d.LDSSize, "the workgroup's %s of LDS")
	case rewrite.Scratch:
		where = a.inSegment(first, d.ScratchSize, "the thread's %s of scratch")
	default:
		where = a.inGlobalMemory(first)
	}
	who := fmt.Sprintf("thread %s, lane %d,", triple(first.Thread), a.lane)
	if a.traits.space() == rewrite.Constant {
		who = "the wave of thread " + triple(first.Thread)
	}
	e.Detail = fmt.Sprintf("%s of %s %s, by %s of workgroup %s", e.Access, bytes(uint64(e.Bytes)), where, who, triple(first.Group))
	if e.File == "" {
		e.Detail += fmt.Sprintf(", in the instruction at %#x; for the source line, build with -g", instruction)
	}
	if function, ok := d.Object.FunctionAt(instruction); ok && function.Address != d.Kernel.Entry {
		first.Function = function.Name
	}
	return e
}

func triple(t [3]uint32) string { return fmt.Sprintf("(%d,%d,%d)", t[0], t[1], t[2]) }

func bytes(n uint64) string {
	if n == 1 {
		return "1 byte"
	}
	return fmt.Sprintf("%d bytes", n)
}

// relate says where an access lies, given its offset from the start of size bytes, and notes that.
func (a *badAccess) relate(first *results.BadAccess, offset int64, size uint64) string {
	first.Offset, first.Size = offset, size
	switch end := uint64(offset) + uint64(traitBytes.of(a.traits)); {
	case offset < 0:
		return bytes(uint64(-offset)) + " before"
	case offset == 0 && end <= size:
		return "at the start of"
	case uint64(offset) == size:
		return "just past the end of"
	case uint64(offset) > size:
		return bytes(uint64(offset)-size) + " past the end of"
	case end > size && a.kind() == outOfBounds:
		return "running " + bytes(end-size) + " over the end of"
	}
	return bytes(uint64(offset)) + " into"
}

func (a *badAccess) inSegment(first *results.BadAccess, size uint32, name string) string {
	offset := int64(int32(a.address))
	first.Address = uint64(uint32(a.address))
	return fmt.Sprintf("at offset %d, %s "+name, offset, a.relate(first, offset, uint64(size)), bytes(uint64(size)))
}

// farAway is the distance from which an address is taken to have nothing to do with an allocation.
const farAway = 16 << 20

func (a *badAccess) inGlobalMemory(first *results.BadAccess) string {
	at, n := fmt.Sprintf("at %#x", a.address), a.nearest
	if n == nil {
		return at + ", which is in no allocation"
	}
	first.Allocation = n.ID
	relation := a.relate(first, int64(a.address-n.Address), n.Size)
	if distance(a.address, n) > max(farAway, n.Size) {
		return fmt.Sprintf("%s, which is in no allocation and %#x bytes from the nearest", at, distance(a.address, n))
	}
	memory := "device"
	if n.Host {
		memory = "host"
	}
	if a.kind() == useAfterFree {
		memory = "freed " + memory
	}
	return fmt.Sprintf("%s, %s a %s allocation of %s at %#x%s", at, relation, memory, bytes(n.Size), n.Address, a.argumentTo(n))
}

// argumentTo names the first argument that points into an allocation, if one does.
func (a *badAccess) argumentTo(allocation *tool.Allocation) string {
	explicit := 0
	for _, arg := range a.dispatch.Kernel.Metadata.Args {
		if arg.Hidden() {
			continue
		}
		explicit++
		for at := arg.Offset; at+pointerSize <= min(arg.Offset+arg.Size, len(a.arguments)); at += pointerSize {
			if distance(a.argument(at), allocation) == 0 {
				return " (argument " + cmp.Or(arg.Name, strconv.Itoa(explicit)) + ")"
			}
		}
	}
	return ""
}
