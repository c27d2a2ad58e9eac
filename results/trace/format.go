package trace

import (
	"encoding/binary"
	"math/bits"

	"github.com/wavegraft/wavegraft/results"
)

var le = binary.LittleEndian

// A file is the magic, the version in 4 bytes, and frames: a kind, a length in 4 bytes, and so many bytes of zstd.
const (
	magic       = "wavegraft trace\n"
	headerSize  = len(magic) + 4
	frameHeader = 5

	locationsFrame = 'L'
	eventsFrame    = 'E'
	lastFrame      = 'Z'

	// maxFrame bounds a frame, packed and unpacked.
	maxFrame = 64 << 20
)

// locationTable is the JSON of a locationsFrame.
type locationTable struct {
	Kernel Kernel         `json:"kernel"`
	Sites  []results.Site `json:"sites"`
}

// The first byte of an event. Below these it is a row's, and holds its flags.
const (
	beginEvent = 0x80 + iota
	endEvent
	allocationEvent
	aperturesEvent
)

// A row leaves out what the row before has too, and what the last one of its location has.
const (
	newDispatch = 1 << iota
	newWave
	newPlace
	newActive
	strided  // a stride follows
	listed   // the distance of each further lane from the one before follows
	allFlags = 1<<iota - 1
)

// history is what writer and reader both remember of the rows so far.
type history struct {
	dispatch, wave, time uint64
	place                Place
	shapes               []*shape // by location; nil until its first row
}

// shape is a location's last row. With neither strided nor listed, the next is the same one moved.
type shape struct {
	active, first uint64
	distances     [MaxLanes]uint64 // from the first active lane's address
}

func (h *history) shapeOf(location int) *shape {
	if h.shapes[location] == nil {
		h.shapes[location] = new(shape)
	}
	return h.shapes[location]
}

func firstLane(active uint64) int { return bits.TrailingZeros64(active) % MaxLanes }

// The fields are packed so that those that are usually 0 come last.
func (p Place) pack() uint64 {
	return uint64(p.Slot&31) | uint64(p.SIMD&3)<<5 | uint64(p.ComputeUnit&127)<<7 | uint64(p.Engine&7)<<14 | uint64(p.Die)<<17
}

func unpackPlace(v uint64) Place {
	return Place{uint8(v & 31), uint8(v >> 5 & 3), uint8(v >> 7 & 127), uint8(v >> 14 & 7), uint8(v >> 17)}
}
