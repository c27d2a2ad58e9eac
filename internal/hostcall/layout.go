// Package hostcall is how waves reach the host: the layout of a dispatch's context and of the ring,
// the header that is the device half for probes in HIP, and the host half.
package hostcall

import (
	_ "embed" // for Header
	"unsafe"
)

// Header is wavegraft.h, which declares the same layouts for probes.
//
//go:embed wavegraft.h
var Header string

// ABI is the version of these layouts. Instrumented files and prebuilt probes hold it.
const ABI = 1

// A dispatch packet's second reserved field holds the address of the first tool's Context, with
// ContextTag in its top 16 bits. The tag tells it from what a profiler may have put there.
const (
	PacketContext = 48
	ContextTag    = 0x5747
	TagShift      = 48
)

// Tagged returns a context's address as a packet holds it.
func Tagged(address uint64) uint64 { return address | ContextTag<<TagShift }

// Context is what one tool's code knows about one dispatch. Those of a dispatch's tools lie in a row.
type Context struct {
	// Packet is a copy that leads back to this context. Probes get it in the real one's place.
	Packet [64]byte

	Ring, Ticket uint64 // the ring in host memory, and its counter in device memory
	SlotMask     uint32
	Source       uint32 // comes back in each message, to name the dispatch and the tool

	Library   uint64 // the load base of the tool's probes
	Constants uint64 // where their read-only data ends; strings below it need not be sent

	// A wave's variables are a copy of those at Template, at Variables + its id * Stride.
	Variables, Template   uint64
	Stride, VariablesSize uint32

	Arguments     uint64 // the address of so many Argument
	ArgumentCount uint32

	Shape      Shape
	Parameters [12]uint64
	// Hidden stands for the hidden kernel arguments of code object version 5, which the kernel itself may lack.
	Hidden Hidden
}

// Shape is what numbering the waves takes.
type Shape struct {
	X, Y          Axis
	WavesPerGroup uint32
}

// Axis describes the workgroups along one axis. The last may be smaller than the others.
type Axis struct{ Groups, Size, LastSize, _ uint32 }

// Hidden is the start of the hidden arguments, as LLVM's AMDGPUUsage lays them out, and zeros for the rest.
type Hidden struct {
	WholeGroups     [3]uint32
	Size, Remainder [3]uint16
	_               [40]byte
	Dimensions      uint16
	_               [190]byte
}

// Argument says where one of a kernel's explicit arguments lies.
type Argument struct{ Offset, Size uint32 }

// ContextSize is the distance from one tool's context to the next.
const ContextSize = int(unsafe.Sizeof(Context{}))

// RingHead starts a ring. The host alone writes it.
type RingHead struct {
	// Freed counts the messages whose slots may be used again.
	Freed uint32
	// Owner has some of the bits in OwnerAlive for as long as anybody reads the ring.
	Owner uint32
	_     [248]byte
}

// OwnerAlive is the part of a robust futex that Linux clears when its thread ends.
const OwnerAlive = 1<<30 - 1

// Slot holds one message. The wave with ticket t waits until t - Freed is at most the slot mask,
// fills slot t & mask, and last sets Ready to t + 1. For a message that needs an answer, the host
// overwrites Data and sets Answered to the same, and the wave does so with Released once it has read it.
type Slot struct {
	Ready              uint32
	Source, Tag        uint32
	Size               uint16
	Kind               Kind
	Wave               uint64
	Answered, Released uint32
	Data               [MaxData]byte
}

// MaxData is room for an address from each of 64 lanes, and 96 bytes more.
const MaxData = 608

// The sizes of a ring's parts.
const (
	HeadSize = int(unsafe.Sizeof(RingHead{}))
	SlotSize = int(unsafe.Sizeof(Slot{}))
)

// Kind says what a message is.
type Kind uint16

// The kinds. Tag is the tool's own number for the first two, and a file's handle for those that take one.
const (
	Record   Kind = iota
	Question      // answered with what the tool's handler gives
	Part          // bytes that go in front of the Data of the wave's next message
	Text          // a string for the wave's next Print or Open
	Print         // Data is a format and its values; handle 0 is standard error
	Open          // Tag is a Mode, Data the name as for Print; answered with a handle, or 0
	Write         // Data goes to the file
	Read          // Data is a 32-bit count; answered with the count read, or -1, in 8 bytes, and the bytes
	Close         // undoes one Open
)

// NeedsAnswer reports whether the wave waits for the host.
func (k Kind) NeedsAnswer() bool { return k == Question || k == Open || k == Read }
