package tool

import (
	"fmt"
	"unsafe"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/target"
)

// A tool may implement any of the interfaces below. If one of their methods panics, the run is stopped.

// Starter is a Tool that is told of the run, before anything else is asked of it.
type Starter interface {
	Tool
	// Start comes before the program starts, or for a tool that only an instrumented file names, at its first kernel.
	Start(run Run) error
}

// LoadWatcher is a Tool that sees each code object that the program loads. The program waits meanwhile.
type LoadWatcher interface {
	Tool
	Loaded(object *codeobj.Object)
}

// Dispatcher is a Tool that sees each dispatch that the run's filters keep. The program waits meanwhile.
type Dispatcher interface {
	Tool
	// Dispatch may set d.Parameters and d.State. If it returns false, the kernel runs without this
	// tool's code, and the tool hears no more of d. Code that was instrumented ahead of time cannot
	// leave it out, so there the answer counts as true.
	Dispatch(d *Dispatch) bool
}

// Receiver is a Tool that takes records from its code on the GPU. Those of one wave come in order.
// For one GPU of one process, calls of Receive and Completed never overlap. Waves wait if it is slow.
type Receiver interface {
	Tool
	Receive(d *Dispatch, r Record)
}

// Completer is a Tool that is told when a dispatch is over, after its last record and before the
// first of the queue's next dispatch.
type Completer interface {
	Tool
	Completed(d *Dispatch)
}

// Finisher is a Tool that has the last word, when the program has ended and before the results are stored.
type Finisher interface {
	Tool
	Finish(into *results.Results) error
}

// Run is what a tool can ask of the run. It is safe for concurrent use.
type Run interface {
	// Targets returns the GPUs that the program is expected to use, as far as they are known.
	Targets() []target.ID
	// Folder returns a folder among the results for the tool's files, which must be closed by the end of Finish.
	Folder() (string, error)
	// Printf prints a line among wavegraft's own messages.
	Printf(format string, args ...any)
	// Fail shows an error of a kernel's at once, and adds it to the results.
	Fail(e results.Error)
	// Stop ends the program, and makes err wavegraft's own failure.
	Stop(err error)
}

// Dispatch is one launch of a kernel. Each tool has its own.
type Dispatch struct {
	// Number counts the run's dispatches from 0, whatever the filters keep.
	Number uint64
	Object *codeobj.Object
	Kernel *codeobj.Kernel
	// CodeObject names Object as the results do, and LoadBase is what was added to its addresses.
	CodeObject string
	LoadBase   uint64

	Grid                 [3]uint32 // in work-items
	Group                [3]uint16
	LDSSize, ScratchSize uint32
	// ArgumentAddress is where the GPU finds the arguments.
	ArgumentAddress uint64

	Process Process
	PID     int
	// GPU and Queue count from 0 within the process, in the order of their first use.
	GPU, Queue int

	// Annotation is what the tool gave to Kernel.Annotate.
	Annotation []byte
	// Parameters reach the tool's code, through Builder.Parameters or wavegraft::parameter.
	Parameters [12]uint64
	// State is the tool's own.
	State any
	// Finished tells Completed that the kernel ran to its end.
	Finished bool

	// Arguments returns the bytes that Kernel.Metadata.Args describe, or nil if they cannot be read.
	// The first call must come within Dispatcher.Dispatch.
	Arguments func() []byte
}

// Wave returns the workgroup of the wave with a given id, and its number within that group.
func (d *Dispatch) Wave(id uint64) (group [3]uint32, wave int) {
	items, lanes := uint64(1), uint64(d.Kernel.Descriptor.Lanes())
	for _, size := range d.Group {
		items *= max(uint64(size), 1)
	}
	perGroup := (items + lanes - 1) / lanes
	id, wave = id/perGroup, int(id%perGroup)
	for axis := range group {
		size := max(uint64(d.Group[axis]), 1)
		groups := max((uint64(d.Grid[axis])+size-1)/size, 1)
		id, group[axis] = id/groups, uint32(id%groups)
	}
	return group, wave
}

// Record is what a wave sent. Its slices are valid only until Receive returns.
type Record struct {
	Tag  uint32
	Wave uint64 // as wave_id() numbers it
	Data []byte
	// Answer is nil unless the wave waits for one. It starts as zeros.
	Answer []byte
}

// Handlers is a Receiver's Receive for typed records. Embed it in a tool, and fill it before the run.
// Types must be free of pointers and laid out as the GPU's are, which holds for structs of sized numbers.
type Handlers struct {
	byTag map[uint32]func(*Dispatch, Record)
}

// OnRecord handles what wavegraft::send or Builder.Send sends with a tag.
func OnRecord[T any](h *Handlers, tag uint32, handle func(d *Dispatch, wave uint64, record T)) {
	h.add(tag, func(d *Dispatch, r Record) { handle(d, r.Wave, decode[T](r)) })
}

// OnQuestion answers what wavegraft::ask asks with a tag.
func OnQuestion[Q, A any](h *Handlers, tag uint32, answer func(d *Dispatch, wave uint64, question Q) A) {
	h.add(tag, func(d *Dispatch, r Record) {
		a := answer(d, r.Wave, decode[Q](r))
		copy(r.Answer, bytesOf(&a))
	})
}

func (h *Handlers) add(tag uint32, handle func(*Dispatch, Record)) {
	if h.byTag == nil {
		h.byTag = map[uint32]func(*Dispatch, Record){}
	}
	h.byTag[tag] = handle
}

// Receive implements Receiver. A record with no handler, or of another size than its type, stops the run.
func (h *Handlers) Receive(d *Dispatch, r Record) {
	handle := h.byTag[r.Tag]
	if handle == nil {
		panic(fmt.Errorf("there is no handler for the tag %d", r.Tag))
	}
	handle(d, r)
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func decode[T any](r Record) (value T) {
	if size := int(unsafe.Sizeof(value)); len(r.Data) != size {
		panic(fmt.Errorf("a record with the tag %d has %d bytes, and a %T has %d", r.Tag, len(r.Data), *new(T), size))
	}
	copy(bytesOf(&value), r.Data)
	return value
}
