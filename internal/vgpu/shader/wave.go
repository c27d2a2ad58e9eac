package shader

import (
	"math/bits"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// Places in wave.s. Up to isa.NumScalars they are isa's indices.
const (
	sVCC         = 106
	sTTMP        = 108
	sM0          = 124
	sNull        = 125
	sExec        = 126
	sFlatScratch = 128
	sSCC         = 132
	sApertures   = 140 // shared base and limit, then private base and limit, 64 bits each
	sComputed    = 148 // a source such as vccz, for each of three operands
	sDiscard     = 158
	numScalars   = 160
)

// spareVectors follow a wave's granted registers, for data on its way and for writes that hardware drops.
const spareVectors = 5

// A step is one instruction, made ready to run.
type step func(w *wave)

// status says whether a wave can go on.
type status uint8

const (
	running   status = iota
	sleeping         // gives up the rest of its turn
	atBarrier        // until its group's barrier opens
	blocked          // until its condition holds
	ended
)

// wave is the state of one wave.
type wave struct {
	native.Frame // with the PC, and the Route of a flat operation that ended the block

	v     []simd.Lanes // the VGPRs, then the AGPRs, then spares
	lanes int
	all   uint64 // a bit for each lane
	mode  alu.Mode
	usual bool // floats behave as the host's do, and registers are not indexed

	node    *node // the block that runs or last ran
	step    int   // within it
	status  status
	until   func() bool
	sleptAt uint64 // the PC behind its last s_sleep

	worker *worker
	group  *group
	index  int // in the group

	passed    uint32 // barriers
	signalled uint32
	scratch   uint64 // the address of the wave's slot

	// Under adversity:
	overtakes bool // the last store went ahead of held ones
	issued    int  // vector memory instructions
	late      []lateLoad

	s native.Scalars // as long as a byte can count, so that no index needs a check
}

// The bits of MODE that package alu does not know.
const (
	modeIndexing alu.Mode = 1 << 27
	modeVSkip    alu.Mode = 1 << 28
)

func (w *wave) setMode(m alu.Mode) {
	w.mode, w.usual, w.NotIEEE = m, m.Plain() && m&modeIndexing == 0, bit(m&alu.IEEE == 0)
}

func (w *wave) scalar64(i uint8) uint64 { return uint64(w.s[i]) | uint64(w.s[i+1])<<32 }

func (w *wave) setScalar64(i uint8, x uint64) { w.s[i], w.s[i+1] = uint32(x), uint32(x>>32) }

func (w *wave) exec() uint64 { return w.scalar64(sExec) & w.all }

// pair returns vector register i and the next. Translation has checked i against the grant, and spares follow.
func (w *wave) pair(i int) *simd.Pair {
	return (*simd.Pair)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(w.v)), i*int(unsafe.Sizeof(simd.Lanes{}))))
}

func (w *wave) spare() int { return len(w.v) - spareVectors }

// The temporaries, which waves of one worker share: none keeps its value from one instruction to the next.
const (
	tempSource = 0 // one for each of three
	tempResult = iota + 2
	tempOtherResult
	tempStash
	tempOffsets
	tempAddresses
	tempPlaced
	numTemps
)

func (w *wave) temp(i int) *simd.Pair { return &w.worker.temps[i] }

// write sets the active lanes of a vector register.
func (w *wave) write(reg int, from *simd.Lanes, active uint64) {
	simd.Merge(&w.v[reg], from, active, 0, w.lanes)
}

func firstLane(mask uint64) int { return bits.TrailingZeros64(mask) & (simd.MaxLanes - 1) }

// eachLane iterates over the lanes in a mask, from the lowest.
func eachLane(mask uint64) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for mask != 0 && yield(firstLane(mask)) {
			mask &= mask - 1
		}
	}
}

func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

// byLane returns a register whose lanes are a function of their number.
func byLane(f func(lane uint32) uint32) *simd.Pair {
	var p simd.Pair
	for lane := range p[0] {
		p[0][lane] = f(uint32(lane))
	}
	return &p
}

var (
	zeros      = new(simd.Pair)
	laneDwords = byLane(func(lane uint32) uint32 { return 4 * lane })
)
