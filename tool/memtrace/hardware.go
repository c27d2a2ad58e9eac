package memtrace

import (
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/target"
)

// hardware is what tracing and judging accesses must know of a generation. docs/memtrace.md says which of it is assumed.
type hardware struct {
	idRegister  int // for s_getreg_b32
	dieRegister int // 0 if there is one die
	place       func(id uint32) trace.Place

	lineBytes int // of the first vector cache
	// By the bytes that a lane moves: up to 4, 8, and more. Atomics go as stores do.
	loads, stores [3]banking
}

// scalarLineBytes is the line of every generation's scalar cache.
const scalarLineBytes = 64

// banking says how LDS serves a wave: each group of lanes in a turn of its own, from so many banks of 4 bytes.
type banking struct {
	banks  int
	groups []uint64
}

// repeated returns groups of the first lanes, and then the same of all further lanes.
func repeated(period int, groups ...uint64) (all []uint64) {
	for first := 0; first < trace.MaxLanes; first += period {
		for _, group := range groups {
			all = append(all, group<<first)
		}
	}
	return all
}

func inRuns(banks, lanes int) banking { return banking{banks, repeated(lanes, 1<<lanes-1)} }

var (
	inOrder = [3]banking{inRuns(32, 32), inRuns(32, 16), inRuns(32, 8)}
	// Wide loads take lanes 0 to 3 with 20 to 23, and so on.
	crossed = [3]banking{inOrder[0], inOrder[1], {32, repeated(32, 0x00f0000f, 0x000f00f0, 0xf0000f00, 0x0f00f000)}}
	doubled = [3]banking{inRuns(64, 64), inRuns(64, 32), {64, repeated(32, 0x0ff0f00f, 0xf00f0ff0)}}
)

// The numbers of HW_REG_HW_ID, HW_REG_XCC_ID and HW_REG_HW_ID1.
const (
	hwID  = 4
	hwXCC = 20
	hwID1 = 23
)

var (
	gcn   = hardware{idRegister: hwID, place: placeInGCN(2), lineBytes: 64, loads: crossed, stores: inOrder}
	cdna  = hardware{idRegister: hwID, place: placeInGCN(3), lineBytes: 64, loads: crossed, stores: inOrder}
	cdna3 = hardware{idRegister: hwID, dieRegister: hwXCC, place: placeInGCN(2), lineBytes: 128, loads: crossed, stores: inOrder}
	cdna4 = hardware{idRegister: hwID, dieRegister: hwXCC, place: placeInGCN(2), lineBytes: 128, loads: doubled, stores: inOrder}
	rdna2 = hardware{idRegister: hwID1, place: placeInRDNA(2), lineBytes: 128, loads: crossed, stores: inOrder}
	rdna3 = hardware{idRegister: hwID1, place: placeInRDNA(3), lineBytes: 128, loads: crossed, stores: inOrder}
	rdna4 = hardware{idRegister: hwID1, place: placeInRDNA(3), lineBytes: 128, loads: inOrder, stores: inOrder}
)

var generations = map[target.Family]*hardware{
	target.GFX9: &gcn, target.GFX908: &cdna, target.GFX90A: &cdna, target.GFX942: &cdna3, target.GFX950: &cdna4,
	target.GFX103: &rdna2, target.GFX11: &rdna3, target.GFX115: &rdna3, target.GFX12: &rdna4,
}

func field(id uint32, first, width int) uint8 { return uint8(id >> first & (1<<width - 1)) }

// placeInGCN numbers the compute units of an engine's second shader array from 16.
func placeInGCN(engineBits int) func(uint32) trace.Place {
	return func(id uint32) trace.Place {
		return trace.Place{Slot: field(id, 0, 4), SIMD: field(id, 4, 2), ComputeUnit: field(id, 8, 5), Engine: field(id, 13, engineBits)}
	}
}

// placeInRDNA gives workgroup processor n the compute units 2n and 2n+1, and numbers those of the second shader array from 32.
func placeInRDNA(engineBits int) func(uint32) trace.Place {
	return func(id uint32) trace.Place {
		unit := field(id, 16, 1)<<5 | field(id, 10, 4)<<1 | field(id, 8, 1)
		return trace.Place{Slot: field(id, 0, 5), SIMD: field(id, 9, 1), ComputeUnit: unit, Engine: field(id, 18, engineBits)}
	}
}
