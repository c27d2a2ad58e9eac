// Package trace reads and writes the record of every memory access that the tool memtrace keeps in a
// results folder. docs/memtrace.md gives the format.
package trace

import (
	"iter"
	"math/bits"
	"slices"
	"sort"

	"github.com/wavegraft/wavegraft/results"
)

// FileName is the trace's name in results.FilesFolder.
const FileName = "memory.trace"

// Version is the version of the format.
const Version = 1

// MaxLanes is the size of the largest wave.
const MaxLanes = 64

// Kernel is what the locations of one kernel have in common.
type Kernel struct {
	Name  string `json:"name"`
	Entry uint64 `json:"entry"` // in the original code object
	Lanes int    `json:"lanes"`
	// Dies is set if the GPU has several.
	Dies bool `json:"dies,omitempty"`
}

// Location is a traced access of a kernel. A function that two kernels call has locations in each.
type Location struct {
	// ID is the index in Trace.Locations.
	ID     int
	Kernel *Kernel
	results.Site
}

// Dispatch is one launch of a kernel.
type Dispatch struct {
	Number uint64    `json:"number"`
	Kernel string    `json:"kernel"`
	PID    int       `json:"pid"`
	GPU    int       `json:"gpu"`
	Grid   [3]uint32 `json:"grid"` // in work-items
	Group  [3]uint16 `json:"group"`

	// Part is the folder that holds the dispatch.
	Part *results.Part `json:"-"`
	// Apertures are known from the first flat access on.
	Apertures Apertures `json:"-"`
	// Allocations holds those that the rows up to the present one reach, by address.
	Allocations []Allocation `json:"-"`

	key uint64 // in the file
}

// Apertures holds the high halves of the flat addresses that lie in LDS and in scratch.
type Apertures struct{ Shared, Scratch uint32 }

// Allocation is memory that the program allocated. IDs count from 1 in each process.
type Allocation struct{ ID, Address, Size uint64 }

// Find returns the allocation that holds an address.
func (d *Dispatch) Find(address uint64) (Allocation, bool) {
	for _, a := range slices.Backward(d.Allocations[:d.firstAfter(address)]) { // registered host memory may overlap
		if address-a.Address < a.Size {
			return a, true
		}
	}
	return Allocation{}, false
}

func (d *Dispatch) firstAfter(address uint64) int {
	return sort.Search(len(d.Allocations), func(i int) bool { return d.Allocations[i].Address > address })
}

// Place is where in the hardware a wave runs. The compute unit counts within its shader engine, and that within its die.
type Place struct{ Slot, SIMD, ComputeUnit, Engine, Die uint8 }

// Row is one access of one wave. The rows of a wave are in the order in which it made them.
type Row struct {
	Dispatch *Dispatch
	Location *Location
	Wave     uint64 // within the dispatch
	Time     uint64 // in ticks of the GPU's constant clock
	Place    Place
	// Active has a bit for each lane that reached memory, and is never 0. A scalar access has lane 0.
	Active uint64
	// Addresses has an entry for each lane of the wave, which is 0 unless the lane is active.
	// Those in shared and scratch space are offsets.
	Addresses []uint64
}

// Lanes yields the active lanes and their addresses.
func (r *Row) Lanes() iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for rest := r.Active; rest != 0; rest &= rest - 1 {
			if lane := bits.TrailingZeros64(rest); !yield(lane, r.Addresses[lane]) {
				return
			}
		}
	}
}
