package isa

import "strconv"

// File is a kind of register.
type File uint8

// The register files.
const (
	Scalar      File = iota + 1 // s-registers and the named scalar registers
	Vector                      // v-registers
	Accumulator                 // a-registers
	Special                     // values that can only be read, such as SharedBase
)

// Reg is a run of Count dwords in a register file. Scalar indices are the same in all generations:
// s0 to s105 are 0 to 105, ttmp0 to ttmp15 are 108 to 123, and the others are named below.
// For a Special register, Index says which and Count is the width at which it is read.
type Reg struct {
	File         File
	Index, Count uint16
}

// NumScalars is one more than the highest scalar index.
const NumScalars = 138

const (
	firstTTMP = 108
	numTTMPs  = 16
	numSGPRs  = 106
	numVGPRs  = 256
)

// The named scalar registers.
var (
	VCC           = S(106, 2)
	VCCLo         = S(106, 1)
	VCCHi         = S(107, 1)
	M0            = S(124, 1)
	Null          = S(125, 1) // reads as zero and drops writes; its Count is 1 at any width
	Exec          = S(126, 2)
	ExecLo        = S(126, 1)
	ExecHi        = S(127, 1)
	FlatScratch   = S(128, 2)
	FlatScratchLo = S(128, 1)
	FlatScratchHi = S(129, 1)
	XnackMask     = S(130, 2)
	SCC           = S(132, 1)
	Mode          = S(133, 1)
	TrapBase      = S(134, 2) // tba, gfx8 only
	TrapMemory    = S(136, 2) // tma, gfx8 only
)

// The special registers. Compare an operand's Index, as its Count may be 1 or 2.
var (
	SharedBase        = Reg{Special, 235, 1}
	SharedLimit       = Reg{Special, 236, 1}
	PrivateBase       = Reg{Special, 237, 1}
	PrivateLimit      = Reg{Special, 238, 1}
	PopsExitingWaveID = Reg{Special, 239, 1}
	VCCZ              = Reg{Special, 251, 1}
	ExecZ             = Reg{Special, 252, 1}
	SCCSource         = Reg{Special, 253, 1} // src_scc
	LDSDirect         = Reg{Special, 254, 1}
)

// S returns n scalar registers from index i.
func S(i, n int) Reg { return Reg{Scalar, uint16(i), uint16(n)} }

// V returns n vector registers from vi.
func V(i, n int) Reg { return Reg{Vector, uint16(i), uint16(n)} }

// A returns n accumulators from ai.
func A(i, n int) Reg { return Reg{Accumulator, uint16(i), uint16(n)} }

// TTMP returns n trap temporaries from ttmpi.
func TTMP(i, n int) Reg { return S(firstTTMP+i, n) }

// Overlaps reports whether the two have a dword in common.
func (r Reg) Overlaps(other Reg) bool {
	if r.File == Special {
		return other.File == Special && r.Index == other.Index
	}
	return r.File == other.File && r.Index < other.Index+other.Count && other.Index < r.Index+r.Count
}

// Operand returns the register as an operand with no modifiers.
func (r Reg) Operand() Operand { return Operand{Kind: Register, Reg: r} }

// String returns the register as LLVM spells it, such as "v[4:5]" or "vcc_lo".
func (r Reg) String() string { return string(r.appendText(nil)) }

var scalarNames = [NumScalars]string{
	106: "vcc", 124: "m0", 125: "null", 126: "exec", 128: "flat_scratch", 130: "xnack_mask",
	132: "scc", 133: "mode", 134: "tba", 136: "tma",
}

var specialNames = [256]string{
	235: "src_shared_base", 236: "src_shared_limit", 237: "src_private_base", 238: "src_private_limit",
	239: "src_pops_exiting_wave_id", 251: "src_vccz", 252: "src_execz", 253: "src_scc", 254: "src_lds_direct",
}

func (r Reg) appendText(b []byte) []byte {
	switch {
	case r.File == Vector:
		return appendRange(append(b, 'v'), r.Index, r.Count)
	case r.File == Accumulator:
		return appendRange(append(b, 'a'), r.Index, r.Count)
	case r.File == Special:
		return append(b, specialNames[uint8(r.Index)]...)
	case r.File != Scalar:
		return append(b, "off"...)
	case r.Index < numSGPRs || r.Index >= NumScalars:
		return appendRange(append(b, 's'), r.Index, r.Count)
	case r.Index >= firstTTMP && r.Index < firstTTMP+numTTMPs:
		return appendRange(append(b, "ttmp"...), r.Index-firstTTMP, r.Count)
	case scalarNames[r.Index] == "":
		return append(append(b, scalarNames[r.Index-1]...), "_hi"...)
	case r.Count == 1 && scalarNames[r.Index|1] == "":
		return append(append(b, scalarNames[r.Index]...), "_lo"...)
	default:
		return append(b, scalarNames[r.Index]...)
	}
}

func appendRange(b []byte, first, count uint16) []byte {
	if count == 1 {
		return appendDecimal(b, int64(first))
	}
	b = appendDecimal(append(b, '['), int64(first))
	b = appendDecimal(append(b, ':'), int64(first+count)-1)
	return append(b, ']')
}

// appendDecimal is strconv.AppendInt with a short cut for register numbers, the bulk of any listing.
func appendDecimal(b []byte, n int64) []byte {
	switch {
	case uint64(n) < 10:
		return append(b, '0'+byte(n))
	case uint64(n) < 100:
		return append(b, '0'+byte(n)/10, '0'+byte(n)%10)
	default:
		return strconv.AppendInt(b, n, 10)
	}
}
