package isa

import "github.com/wavegraft/wavegraft/target"

// dialect is what differs between generations beyond their tables.
type dialect struct {
	ttmpCode, m0Code     int // scalar codes; null has the one beside m0's
	hasNull              bool
	apertures            bool // src_shared_base and its like exist
	zeroFlags, ldsDirect bool // so do src_vccz and src_execz, and src_lds_direct
	longLiterals         bool // VOP3 can have a literal
	plainDots            bool // dot products cannot select halves
	nullWaits            bool // s_waitcnt_vscnt and its like take no register
	registerSums         bool // a matrix instruction misreads a constant as its third source
	flatOffsets          bool
	scalarInputs         int // how many scalar values a vector instruction can read

	vmcnt, vmcntHigh, expcnt, lgkmcnt bitField // of s_waitcnt

	waveShifts      bool   // DPP can move across rows
	rowShare        string // its name for taking one lane of each row
	rowXMask        bool
	rotatingSwizzle bool
	holdCount       bool // s_waitcnt_depctr has hold_cnt
	byteMessages    bool // a message is a byte, with no operation or stream
	setsFlatScratch bool // s_setreg reaches flat_scratch
	dualMoves       bool // two moves in a VOPD instruction may read the same bank
}

type bitField struct{ pos, width uint8 }

func (f bitField) max() int         { return 1<<f.width - 1 }
func (f bitField) from(v int64) int { return int(v>>f.pos) & f.max() }
func (f bitField) with(n int) int64 { return int64(n&f.max()) << f.pos }

func dialectOf(family target.Family) dialect {
	d := dialect{
		ttmpCode: 112, m0Code: 124, scalarInputs: 1, waveShifts: true, zeroFlags: true, ldsDirect: true,
		vmcnt: bitField{0, 4}, expcnt: bitField{4, 3}, lgkmcnt: bitField{8, 4},
	}
	if family >= target.GFX9 {
		d.ttmpCode, d.vmcntHigh, d.rotatingSwizzle = 108, bitField{14, 2}, true
		d.apertures, d.flatOffsets = true, true
	}
	if family >= target.GFX90A {
		d.rowShare, d.ldsDirect = "row_newbcast:", family >= target.GFX101
	}
	if family >= target.GFX101 {
		d.hasNull, d.longLiterals, d.scalarInputs, d.lgkmcnt = true, true, 2, bitField{8, 6}
		d.waveShifts, d.rowShare, d.rowXMask = false, "row_share:", true
		d.holdCount, d.setsFlatScratch = family >= target.GFX103, true
	}
	if family >= target.GFX11 {
		d.m0Code, d.byteMessages, d.setsFlatScratch = 125, true, false
		d.zeroFlags, d.ldsDirect, d.nullWaits = false, false, true
		d.vmcnt, d.vmcntHigh, d.expcnt, d.lgkmcnt = bitField{10, 6}, bitField{}, bitField{0, 3}, bitField{4, 6}
	}
	d.plainDots = family == target.GFX942 || family == target.GFX950
	d.registerSums = family == target.GFX908
	d.dualMoves = family >= target.GFX12
	return d
}

// Scalar codes that are not registers.
const (
	zeroCode         = 128
	mostPositiveCode = 192 // 64
	mostNegativeCode = 208 // -16
	firstFloatCode   = 240
	lastFloatCode    = 248
	literalCode      = 255
)

// scalarCodes maps each code to the register it names when read as one dword, or to nothing.
func (d *dialect) scalarCodes(p *target.Processor) (codes [256]Reg) {
	for code, r := range map[int]Reg{102: FlatScratch, 104: XnackMask, 106: VCC, 108: TrapBase, 110: TrapMemory, 126: Exec} {
		codes[code], codes[code+1] = S(int(r.Index), 1), S(int(r.Index)+1, 1)
	}
	for code := range p.SGPRs {
		codes[code] = S(code, 1)
	}
	for code := d.ttmpCode; code < firstTTMP+numTTMPs; code++ {
		codes[code] = TTMP(code-d.ttmpCode, 1)
	}
	codes[d.m0Code], codes[d.m0Code^1] = M0, Null
	for code, name := range specialNames {
		if name != "" {
			codes[code] = Reg{Special, uint16(code), 1}
		}
	}
	return codes
}

// widen returns the tuple that a code for r names in a wider operand, or nothing. As in the
// hardware, the low bits of a misaligned number are dropped.
func widen(r Reg, count uint16) Reg {
	misaligned := min(count-1, 3) | min(count-1, 3)>>1
	switch {
	case r == Null:
		return r
	case r.File == Special && count == 2 && r != LDSDirect:
		return Reg{Special, r.Index, 2}
	case r.File != Scalar || count == 6 || count > 16: // no scalar tuple is that wide
	case r.Index < numSGPRs:
		if first := r.Index &^ misaligned; first+count <= numSGPRs {
			return Reg{Scalar, first, count}
		}
	case r.Index >= firstTTMP && r.Index < firstTTMP+numTTMPs:
		if first := r.Index &^ misaligned; first+count <= firstTTMP+numTTMPs {
			return Reg{Scalar, first, count}
		}
	case count == 2 && r.Index%2 == 0 && r != M0:
		return Reg{Scalar, r.Index, 2}
	}
	return Reg{}
}
