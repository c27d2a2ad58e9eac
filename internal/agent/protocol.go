package agent

import (
	"encoding/binary"
	"fmt"
)

// kind numbers the messages, in the order of c/agent.h. The agent sends an event; wavegraft sends
// any number of orders, each answered by a result, and then done. Repeat, timed and leaving get no
// answer, and an event about memory only if its last argument is set.
type kind uint64

const (
	eventHello          kind = iota + 1
	eventLoading             // executable, GPU; the image
	eventLoaded              // executable, GPU, delta; the image
	eventRefused             // executable, GPU, status; the image
	eventUnloading           // executable
	eventQueueCreated        // queue, GPU
	eventQueueDestroyed      // queue
	eventDispatch            // queue; the packet
	eventRepeat              // queue; the packet, to which a standing verdict was applied
	eventTimed               // queue, start, end: of its oldest timed dispatch
	eventLeaving             // only carries the events that were held back
	eventAllocating          // size, failures so far → red zone, whether to try again
	eventAllocated           // address, size, on the host, red zone
	eventFreeing             // address → whether it is dealt with, status
	eventQuery               // address → red zone, whether it is held back
	eventMapped              // address, size, on the host, key
	eventUnmapping           // key
	eventReachable           // address, size
	eventPaused              // queue, which waits before or after a held dispatch
	eventNotHeld             // queue, whose last dispatch could not be held after all
	orderDone                // for a dispatch: kernel, scratch size, collector, its group, flags, context
	orderLoad                // GPU; the image → module, delta
	orderUnload              // module
	orderMap                 // size; a file descriptor → address
	orderPin                 // address, size → GPU address
	orderUnpin               // address
	orderFindSymbol          // executable, GPU; the name
	orderDefine              // executable, GPU, GPU address; the name
	orderListLibraries       // → "BASE PATH\0" for each
	orderNameGPU             // GPU → its target id
	orderWatchMemory         // from now on, events about memory are answered
	orderAllocate            // GPU, size → address
	orderFree                // address
	orderCopy                // to, from, size
	orderPeek                // address, size → the bytes
	orderRun                 // GPU; a packet
	orderReaches             // GPU, address → whether it is mapped there
	result                   // status, then what the order yields
)

const (
	headerSize = 8 * (2 + len(arguments{}))
	packetSize = 64
	// maxPayload bounds a code object. The largest that AMD ships are a few hundred MiB.
	maxPayload = 4 << 30
)

var order = binary.NativeEndian

type arguments [6]uint64

type message struct {
	kind    kind
	arg     arguments
	payload []byte
}

func (m *message) header() []byte {
	header := order.AppendUint64(make([]byte, 0, headerSize), uint64(m.kind))
	for _, arg := range m.arg {
		header = order.AppendUint64(header, arg)
	}
	return order.AppendUint64(header, uint64(len(m.payload)))
}

// Handles of things that live in the program.
type (
	// GPU is one of the program's GPUs.
	GPU uint64
	// Executable is the runtime's container for code objects that are loaded and unloaded together.
	Executable uint64
	// Queue is one of the program's queues.
	Queue uint64
	// Module is a code object that wavegraft had the agent load.
	Module uint64
)

// Load is a code object that the program hands to the runtime.
type Load struct {
	Executable Executable
	GPU        GPU
	Image      []byte
}

// Packet is what a dispatch asks for.
type Packet struct {
	Kernel      uint64 // the address of its descriptor
	Grid        [3]uint32
	Group       [3]uint16
	ScratchSize uint32
	LDSSize     uint32
	Arguments   uint64 // their address
	Bytes       [packetSize]byte
}

// ParsePacket reads a dispatch packet.
func ParsePacket(bytes []byte) Packet {
	packet := Packet{
		ScratchSize: order.Uint32(bytes[24:]), LDSSize: order.Uint32(bytes[28:]),
		Kernel: order.Uint64(bytes[32:]), Arguments: order.Uint64(bytes[40:]), Bytes: [packetSize]byte(bytes),
	}
	for axis := range packet.Grid {
		packet.Group[axis] = order.Uint16(bytes[4+2*axis:])
		packet.Grid[axis] = order.Uint32(bytes[12+4*axis:])
	}
	return packet
}

// Waves returns how many waves of so many lanes the dispatch starts. The last workgroup along
// each axis may be partial.
func (p *Packet) Waves(lanes int) uint64 {
	var waves uint64
	for partialAxes := range 1 << len(p.Grid) {
		groups, items := uint64(1), uint64(1)
		for axis := range p.Grid {
			grid, group := uint64(p.Grid[axis]), max(uint64(p.Group[axis]), 1)
			if partialAxes>>axis&1 == 0 {
				groups, items = groups*(grid/group), items*group
			} else {
				items *= grid % group
			}
		}
		waves += groups * ((items + uint64(lanes) - 1) / uint64(lanes))
	}
	return waves
}

// Verdict says what becomes of a dispatch. The zero Verdict lets it pass as it is.
type Verdict struct {
	// Kernel runs in the original's place and Collector after it. Both are descriptors' addresses.
	Kernel, Collector uint64
	ScratchSize       uint32
	CollectorGroup    int // the collector is one group of so many work-items
	// Context goes into the packet for inserted code to find, unless it is 0.
	Context uint64
	// Standing lets the agent treat the kernel's later dispatches on this queue the same way without
	// waiting for an answer, until something is unloaded. They are still reported.
	Standing bool
	// Held stops the queue before and after the kernel, which runs as it is. Each pause is reported.
	Held bool
	// Timed asks for the GPU's timestamps, which Handler.Timed brings later.
	Timed bool
}

func (v Verdict) args() arguments {
	args := arguments{v.Kernel, uint64(v.ScratchSize), v.Collector, uint64(v.CollectorGroup), 5: v.Context}
	if v.Standing {
		args[4] |= 1
	}
	if v.Timed {
		args[4] |= 2
	}
	if v.Held {
		args[4] |= 4
	}
	return args
}

// Status is an error of the HSA runtime.
type Status uint32

// StatusInvalidAllocation means that no block starts at an address.
const StatusInvalidAllocation Status = 0x1003

// StatusVariableUndefined means that a code object has a symbol that nothing defines.
const StatusVariableUndefined Status = 0x1015

var statusNames = map[Status]string{
	0x1001:                  "invalid argument",
	StatusInvalidAllocation: "invalid allocation",
	0x1008:                  "out of resources",
	0x100d:                  "incompatible arguments",
	0x1010:                  "invalid code object",
	StatusVariableUndefined: "undefined variable",
	0x1017:                  "unknown instruction set",
}

func (s Status) Error() string {
	if name, ok := statusNames[s]; ok {
		return fmt.Sprintf("HSA status %#x, %s", uint32(s), name)
	}
	return fmt.Sprintf("HSA status %#x", uint32(s))
}
