package memtrace

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/tool"
)

// allocations is a process's, by address, as they were after so many changes.
type allocations struct {
	changes uint64
	list    []tool.Allocation
}

// argument is a place among a kernel's arguments that may hold a pointer.
type argument struct {
	name   string
	offset int
}

const pointerSize = 8

// argumentsOf names them as the metadata does, or else the debug information, or else by number. It looks inside structures too.
func argumentsOf(d *tool.Dispatch, entry uint64) (pointers []argument) {
	explicit := 0
	for _, arg := range d.Kernel.Metadata.Args {
		if !arg.Hidden() {
			explicit++
		}
	}
	inSource := d.Object.Parameters(entry)
	if len(inSource) != explicit {
		inSource = make([]string, explicit)
	}
	n := 0
	for _, arg := range d.Kernel.Metadata.Args {
		if arg.Hidden() {
			continue
		}
		name := cmp.Or(inSource[n], arg.Name, fmt.Sprintf("argument %d", n+1))
		for at := 0; at+pointerSize <= min(arg.Size, maxArguments) && arg.Offset >= 0; at += pointerSize {
			if arg.Size == pointerSize {
				pointers = append(pointers, argument{name, arg.Offset})
			} else {
				pointers = append(pointers, argument{fmt.Sprintf("%s (byte %d)", name, at), arg.Offset + at})
			}
		}
		n++
	}
	return pointers
}

const (
	maxArguments = 64 << 10 // bytes
	// maxBuffers bounds a kernel's entries, since each launch may reach new allocations through memory.
	maxBuffers = 256
)

// atlas tells whose memory a dispatch's addresses are. It is drawn as they turn up.
type atlas struct {
	dispatch    *tool.Dispatch
	arguments   []byte
	allocations []tool.Allocation

	kernel  *kernel
	reach   func(tool.Allocation) // is called once for each
	reached map[uint64]bool
	regions []region // by address
	last    region
}

// region is addresses that count towards one buffer.
type region struct {
	start, end uint64
	traffic    *results.Traffic
}

func (r *region) holds(address uint64) bool { return address-r.start < r.end-r.start }

// exclude shrinks a region, round an address, so that it lies on that address's side of a boundary.
func (r *region) exclude(address uint64, boundaries ...uint64) {
	for _, boundary := range boundaries {
		if boundary <= address {
			r.start = max(r.start, boundary)
		} else {
			r.end = min(r.end, boundary)
		}
	}
}

func (a *atlas) open(k *kernel, reach func(tool.Allocation)) {
	a.kernel, a.reach, a.reached = k, reach, map[uint64]bool{}
}

// count adds the bytes of each active lane to its buffer.
func (a *atlas) count(r *trace.Row, site *results.Site) {
	lanes := 0
	for _, address := range r.Lanes() {
		if !a.last.holds(address) {
			a.last.add(site, lanes)
			a.last, lanes = a.regionOf(address), 0
		}
		lanes++
	}
	a.last.add(site, lanes)
}

func (r *region) add(site *results.Site, lanes int) {
	switch bytes := uint64(lanes * site.LaneBytes); {
	case lanes == 0:
	case site.Kind == load:
		r.traffic.Loaded += bytes
	case site.Kind == store:
		r.traffic.Stored += bytes
	default:
		r.traffic.Atomic += bytes
	}
}

func (a *atlas) regionOf(address uint64) region {
	i := sort.Search(len(a.regions), func(i int) bool { return a.regions[i].start > address })
	if i > 0 && a.regions[i-1].holds(address) {
		return a.regions[i-1]
	}
	r := a.survey(address)
	for _, neighbour := range a.regions[max(i-1, 0):min(i+1, len(a.regions))] {
		r.exclude(address, neighbour.start, neighbour.end)
	}
	if r.holds(address) { // as all do but the very last
		a.regions = slices.Insert(a.regions, i, r)
	}
	return r
}

func (a *atlas) survey(address uint64) region {
	r, d := region{end: ^uint64(0)}, a.dispatch
	allocation, allocated := a.allocationOf(address, &r)
	if allocated && !a.reached[allocation.ID] {
		a.reached[allocation.ID] = true
		a.reach(allocation)
	}
	size := uint64(d.Kernel.Metadata.KernargSize)
	r.exclude(address, d.ArgumentAddress, d.ArgumentAddress+size)
	switch {
	case address-d.ArgumentAddress < size:
		r.traffic = a.kernel.buffer("the kernel's arguments", size, false)
	case allocated:
		name := cmp.Or(a.pointerTo(allocation, address, &r), fmt.Sprintf("allocation %d", allocation.ID))
		r.traffic = a.kernel.buffer(name, allocation.Size, allocation.Host)
	default:
		r.traffic = a.variableAt(address, &r)
	}
	return r
}

// allocationOf prefers those that there were at the launch: the program may have freed one while its records were on their way.
func (a *atlas) allocationOf(address uint64, r *region) (found tool.Allocation, ok bool) {
	i := sort.Search(len(a.allocations), func(i int) bool { return a.allocations[i].Address > address })
	if ok = i > 0 && address-a.allocations[i-1].Address < a.allocations[i-1].Size; ok {
		found = a.allocations[i-1]
	} else {
		found, ok = a.dispatch.Process.Find(address)
	}
	if ok {
		r.exclude(address, found.Address, found.Address+found.Size)
		return found, true
	}
	for _, neighbour := range a.allocations[max(i-1, 0):min(i+1, len(a.allocations))] {
		r.exclude(address, neighbour.Address, neighbour.Address+neighbour.Size)
	}
	return found, false
}

// pointerTo names the argument that leads to an address. Where several point into one allocation, as with
// a program's own pool, each gets what lies up to the next, and the first also what lies before it.
func (a *atlas) pointerTo(allocation tool.Allocation, address uint64, r *region) string {
	var names []string
	best := ^uint64(0)
	for _, arg := range a.kernel.arguments {
		if arg.offset > len(a.arguments)-pointerSize {
			continue
		}
		pointer := le.Uint64(a.arguments[arg.offset:])
		if pointer-allocation.Address >= allocation.Size {
			continue
		}
		r.exclude(address, pointer)
		distance := address - pointer
		if pointer > address {
			distance = allocation.Size + pointer - address
		}
		if distance < best {
			best, names = distance, names[:0]
		}
		if distance == best {
			names = append(names, arg.name)
		}
	}
	return strings.Join(names, ", ")
}

func (a *atlas) variableAt(address uint64, r *region) *results.Traffic {
	d := a.dispatch
	var found *results.Traffic
	for _, s := range d.Object.Symbols() {
		if start := d.LoadBase + s.Value; s.Type == elf.STT_OBJECT && s.Defined && !s.Absolute {
			if r.exclude(address, start, start+s.Size); found == nil && address-start < s.Size {
				found = a.kernel.buffer("variable "+demangle.Filter(s.Name, demangle.MaxLength(10)), s.Size, false)
			}
		}
	}
	if found == nil {
		return a.kernel.buffer("other memory", 0, false)
	}
	return found
}

func (k *kernel) buffer(name string, size uint64, host bool) *results.Traffic {
	if k.traffic[name] == nil && len(k.traffic) >= maxBuffers && strings.HasPrefix(name, "allocation ") {
		name, size, host = "further allocations", 0, false
	}
	t := k.traffic[name]
	if t == nil {
		t = &results.Traffic{Name: name}
		k.traffic[name] = t
	}
	t.Size, t.Host = max(t.Size, size), t.Host || host
	return t
}
