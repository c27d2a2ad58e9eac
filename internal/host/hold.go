package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/copier"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/tool"
)

// heldChunk is the most that Held.Read shows at once.
const heldChunk = 4 << 20

// Holder has the selected dispatches stopped before and after they run, in place of any tool.
type Holder interface {
	// Hold is called at the launch, in which memory cannot be read yet.
	Hold(*Held) Witness
}

// Witness looks at one dispatch. Neither method is called if the program ends first.
type Witness interface {
	// Before is called when all that the kernel waits for has finished, and After when it has itself.
	Before()
	After()
	// Failed is called instead if the dispatch cannot be held.
	Failed(error)
}

// Held is a dispatch that is stopped.
type Held struct {
	Number   uint64 // among those that the filter selects, from 0
	PID      int
	Process  tool.Process
	Object   *codeobj.Object
	LoadBase uint64
	Kernel   *codeobj.Kernel
	Packet   agent.Packet

	process *process
	load    *load
	reader  *reader
}

// pause is one that a queue has yet to reach.
type pause struct {
	witness Witness
	after   bool
}

// reader copies a GPU's memory to ours, on a queue that nothing else uses.
type reader struct {
	gpu       agent.GPU
	kernel    uint64
	arguments slot
	windows   [2]slot
	next      int
}

func (p *process) hold(q *queue, l *load, kernel *codeobj.Kernel, packet *agent.Packet) agent.Verdict {
	held := &Held{
		Number: p.options.Skip + p.held.Add(1) - 1, PID: p.pid, Process: p, Object: l.object, LoadBase: l.delta,
		Kernel: kernel, Packet: *packet, process: p, load: l,
	}
	witness := p.options.Holder.Hold(held)
	var err error
	if held.reader, err = p.readerFor(l); err != nil {
		witness.Failed(err)
		return agent.Verdict{}
	}
	q.pauses = append(q.pauses, pause{witness, false}, pause{witness, true})
	return agent.Verdict{Held: true}
}

func (p *process) Paused(handle agent.Queue) {
	q := p.queues[handle]
	if q == nil || len(q.pauses) == 0 {
		return
	}
	next := q.pauses[0]
	if q.pauses = q.pauses[1:]; next.after {
		next.witness.After()
	} else {
		next.witness.Before()
	}
}

func (p *process) NotHeld(handle agent.Queue) {
	if q := p.queues[handle]; q != nil && len(q.pauses) >= 2 {
		q.pauses[len(q.pauses)-1].witness.Failed(errors.New("the program has no room for another thread or signal"))
		q.pauses = q.pauses[:len(q.pauses)-2]
	}
}

// readerFor loads the copy kernel at a GPU's first hold: later the loader could get stuck behind one.
func (p *process) readerFor(l *load) (*reader, error) {
	if i := slices.IndexFunc(p.readers, func(r *reader) bool { return r.gpu == l.gpu }); i >= 0 {
		return p.readers[i], nil
	}
	image, descriptor, err := copier.Build(l.object)
	if err != nil {
		return nil, err
	}
	_, base, err := p.conn.Load(l.gpu, image)
	if err != nil {
		return nil, fmt.Errorf("loading the copy kernel: %w", err)
	}
	r := &reader{gpu: l.gpu, kernel: base + descriptor}
	const window = heldChunk + copier.Page
	shared, err := p.snapshots.allocate(p.conn, len(r.windows)*window+copier.Page)
	if err != nil {
		return nil, fmt.Errorf("sharing memory with the GPU: %w", err)
	}
	part := func(i int) slot { return slot{shared.bytes[i*window:], shared.address + uint64(i*window)} }
	r.windows, r.arguments = [...]slot{part(0), part(1)}, part(2)
	p.readers = append(p.readers, r)
	return r, nil
}

// Dimensions returns how many the packet states.
func (h *Held) Dimensions() int { return int(binary.LittleEndian.Uint16(h.Packet.Bytes[2:]) & 3) }

// Loaded reports whether the kernel's code object is still there.
func (h *Held) Loaded() bool { return slices.Contains(h.process.loads, h.load) }

// Reaches reports whether the kernel's GPU has access to an allocation. It works where Read does.
func (h *Held) Reaches(address uint64) bool { return h.process.conn.Reaches(h.load.gpu, address) }

// Read shows memory that the GPU can reach, in chunks of equal size but for the last. A chunk
// holds until the next call of visit has returned. Read works only within Before and After.
func (h *Held) Read(address, size uint64, visit func(chunk []byte) error) error {
	r := h.reader
	for end := address + size; address < end; address += heldChunk {
		window, skip, length := r.windows[r.next], int(address%copier.Page), int(min(end-address, heldChunk))
		r.next = (r.next + 1) % len(r.windows)
		arguments, groups := copier.Arguments(window.address, address-uint64(skip), roundUp(skip+length, copier.Page)/copier.Page)
		copy(r.arguments.bytes, arguments)
		packet := direct.Packet{Kernel: r.kernel, Kernarg: r.arguments.address, Shape: direct.Line(groups*copier.Group, copier.Group)}
		if err := h.process.conn.Run(r.gpu, packet.Bytes()); err != nil {
			return err
		}
		if err := visit(window.bytes[skip:][:length]); err != nil {
			return err
		}
	}
	return nil
}
