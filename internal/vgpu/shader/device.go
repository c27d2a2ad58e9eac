// Package shader runs kernels: it is the virtual GPU's compute units.
//
// Code is decoded once, a block at a time, into steps that each work on all lanes of a wave.
// The strict checks happen then too, so they cost nothing while a block runs.
package shader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/target"
)

// Device is one GPU's view of one process. It is safe for concurrent use.
type Device struct {
	id     target.ID
	traits *traits
	space  *memory.Space

	mu       sync.Mutex
	programs map[profile]*program

	remoteAtomics sync.Mutex
	gws           globalSync

	seed   uint64        // of adversity, or 0
	runs   atomic.Uint64 // under adversity
	coarse coarseCopies
}

// NewDevice returns a GPU that works on space. It fails for a generation that is not modelled.
func NewDevice(id target.ID, space *memory.Space) (*Device, error) {
	if id.Processor == nil {
		return nil, errors.New("no GPU is named")
	}
	t := generations[id.Processor.Family]
	if t == nil {
		return nil, fmt.Errorf("the virtual GPU cannot be a %s", id.Processor.Name)
	}
	return &Device{id: id, traits: t, space: space, programs: map[profile]*program{}}, nil
}

// InvalidateCode makes later dispatches decode their code afresh, as a flush of the instruction cache does.
func (d *Device) InvalidateCode() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.programs)
}

// Dispatch is a dispatch packet, with what the queue adds to it.
type Dispatch struct {
	KernelObject, Kernarg       uint64
	PacketAddress, QueueAddress uint64
	ID                          uint64
	Grid                        [3]uint32 // in work-items
	Group                       [3]uint16
	LDSSize, ScratchSize        uint32 // bytes per workgroup, and per work-item
	Scratch                     Scratch

	LDSAperture, ScratchAperture uint64 // each starts 4 GiB of flat addresses
	// Interrupt is called for s_sendmsg MSG_INTERRUPT, from any goroutine. It may be nil.
	Interrupt func(m0 uint32)
	// OnAccess, unless nil, is called for each memory access, from any goroutine but in order for each
	// wave. Its argument is valid during the call.
	OnAccess func(*Access)
}

// Scratch is a queue's private memory: a slot for each wave that may be resident.
type Scratch struct {
	Descriptor     [4]uint32
	Base, SlotSize uint64
	Slots          int
}

// Stats counts what a dispatch did.
type Stats struct {
	Waves        uint64
	Instructions uint64 // each that a wave executed, whatever its EXEC
}

// Run executes a dispatch on all cores. Concurrent calls all make progress. The error is a *Fault if a
// wave broke a rule, and a *Stopped if ctx ended the run; any other means that the launch was refused.
func (d *Device) Run(ctx context.Context, dispatch Dispatch) (Stats, error) {
	if d.seed != 0 {
		d.coarse.meet(d.space, 1)
		defer d.coarse.meet(d.space, -1)
	}
	l, err := d.prepare(dispatch)
	if err != nil {
		return Stats{}, err
	}
	return l.run(ctx)
}
