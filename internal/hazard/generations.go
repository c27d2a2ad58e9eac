package hazard

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// generation holds the hazards of one family of processors.
type generation struct {
	distances       []distanceRule
	sequences       []sequenceRule
	wave64Sequences []sequenceRule

	staleVCCZ  bool // writing half of VCC does not update vccz
	maskWrites bool // in wave64, an SGPR that was read as a lane mask needs a wait after its next write
	sgprReads  bool // an SGPR that a VALU has read needs a wait between any later write and read
	true16     bool // the halves of a VGPR are registers of their own

	fastMatrix bool // the matrix core has a second, faster pipeline
	slowMatrix int  // extra wait states after most of that pipeline's results
	slowDGEMM  bool // the large MFMA on doubles takes 16 passes, not 8
}

var generations = map[target.Family]generation{
	target.GFX8: {distances: gcn(1, message), staleVCCZ: true},
	target.GFX9: {distances: append(gcn(1, message|indexesM0), ldsDirectSource), staleVCCZ: true},
	target.GFX908: {
		distances: slices.Concat(gcn(1, message|indexesM0), separateAGPRs, []distanceRule{ldsDirectSource}),
		staleVCCZ: true,
	},
	target.GFX90A: {
		distances: slices.Concat(gcn(1, message|indexesM0), unifiedAGPRs, []distanceRule{dgemmBeforeMemory}),
		staleVCCZ: true,
	},
	target.GFX942: {
		distances: slices.Concat(gcn(2, message|indexesM0), unifiedAGPRs, forwarding),
		staleVCCZ: true, fastMatrix: true,
	},
	target.GFX950: {
		distances: slices.Concat(gcn(2, message|indexesM0), unifiedAGPRs, forwarding, laneSwaps),
		staleVCCZ: true, fastMatrix: true, slowMatrix: 1, slowDGEMM: true,
	},
	target.GFX101: {
		distances: []distanceRule{atomicBeforeDenormMode, imageBeforeBuffer},
		sequences: []sequenceRule{scalarWriteAfterMemory, cmpxBeforePermlane, scalarWriteAfterSMEM, execWriteAfterRead, branchBetweenMemories},
	},
	target.GFX103: {distances: []distanceRule{atomicBeforeDenormMode}},
	target.GFX11: {
		sequences:       []sequenceRule{cmpxBeforePermlane, transResult, wmmaResult},
		wave64Sequences: []sequenceRule{partialForwarding},
		maskWrites:      true, true16: true,
	},
	target.GFX115: {
		sequences:       []sequenceRule{cmpxBeforePermlane, wmmaResult},
		wave64Sequences: []sequenceRule{partialForwarding},
		maskWrites:      true, true16: true,
	},
	target.GFX12: {sequences: []sequenceRule{cmpxBeforePermlane, wmmaResult}, sgprReads: true},
}

// gcn returns the rules that all generations before RDNA have.
func gcn(afterWideStore int, readsM0 kind) []distanceRule {
	const trapStatus = 3
	hardwareRegister := func(s *step) int64 { return s.Field(isa.Simm16) & 63 }
	return []distanceRule{
		{name: "VALU writes an SGPR that a vector memory instruction reads", first: scalarResult, then: vmem, reach: 5, on: scalarInput},
		{name: "VALU writes an SGPR that selects a lane", first: scalarResult, then: selectsLane, reach: 4,
			on: func(_ *step, access isa.Access) bool { return access.Role == isa.Src1 }},
		{name: "VALU writes VCC, which v_div_fmas reads", first: scalarResult, then: divFmas, reach: 4, register: isa.VCC},
		{name: "VALU writes EXEC before DPP", first: scalarResult, then: dpp, reach: 5, register: isa.Exec},
		{name: "VALU writes a VGPR that DPP reads", first: valu, then: dpp, reach: 2,
			on: func(s *step, access isa.Access) bool { return access.Role != isa.VDst && vgprSource(s, access) }},
		{name: "a VGPR is written just before DPP names it", first: valu | memory, then: dpp, reach: 2, on: vgprSource, llvmOnly: true},
		{name: "SALU writes M0 before an instruction that depends on it", first: writesM0, then: readsM0, reach: 1, register: isa.M0},
		{name: "s_setreg writes a hardware register that is used again", first: setreg, then: getreg | setreg, reach: 2,
			related: func(p pair) bool { return hardwareRegister(p.first) == hardwareRegister(p.then) }},
		{name: "s_setreg writes TRAPSTS before s_rfe", first: setreg, then: rfe, reach: 1,
			related: func(p pair) bool { return hardwareRegister(p.first) == trapStatus }},
		{name: "VALU overwrites the data of a wide store", first: wideStore, then: valu, reach: afterWideStore, on: vectorResult,
			related: func(p pair) bool { return p.first.Operand(isa.VData).Reg.Overlaps(p.Reg) }},
	}
}

// forwarding holds the rules of a vector ALU that passes results on without checking.
var forwarding = []distanceRule{
	{name: "VALU reads the result of a transcendental", first: trans, then: notTrans, reach: 1, on: vectorSource},
	{name: "VALU reads a VGPR of which a part was written", first: partResult, then: valu, reach: 1, on: vectorSource},
	{name: "VALU names a VGPR that a 16-bit result went to", first: partResult, then: valu, reach: 1, on: vectorOperand, llvmOnly: true},
	{name: "VALU names a VGPR that a packed result went to", first: packedResult, then: valu, reach: 1,
		on: vectorOperand, llvmOnly: true, outdated: true},
	{name: "VALU writes an SGPR that a VALU reads", first: scalarResult, then: valu, reach: 2,
		on: func(s *step, access isa.Access) bool {
			return scalarInput(s, access) && access.Role != isa.Implicit && (access.Role != isa.Src2 || !s.is(readsMask))
		}},
	{name: "VALU writes a carry or lane mask that a VALU reads", first: scalarResult, then: valu, reach: 2, llvmOnly: true,
		on: func(s *step, access isa.Access) bool {
			return scalarInput(s, access) && (access.Role != isa.Implicit || access.Reg.Overlaps(isa.VCC))
		},
		related: func(p pair) bool {
			return p.a.writes(p.first, p.Reg) || p.Reg.Overlaps(isa.VCC) && p.a.writes(p.first, isa.VCC)
		}},
	{name: "VALU writes a VGPR that v_readlane reads", first: valu, then: readLane, reach: 1, on: vectorSource},
	{name: "VALU writes EXEC before v_readlane or v_writelane", first: scalarResult, then: readLane | selectsLane, reach: 4, register: isa.Exec},
}

var ldsDirectSource = distanceRule{
	name: "SALU writes M0 before src_lds_direct is read", first: writesM0, then: valu, reach: 1,
	related: func(p pair) bool { return p.then.Operand(isa.Src0).Reg.Overlaps(isa.LDSDirect) },
}

var laneSwaps = []distanceRule{
	{name: "VALU writes a VGPR that v_permlane reads", first: valu, then: permlane, reach: 2, on: vgprSource},
	{name: "v_cmpx writes EXEC before v_permlane", first: cmpx, then: permlane, reach: 4, related: always},
}

var atomicBeforeDenormMode = distanceRule{
	name: "s_denorm_mode follows a floating-point atomic", first: floatAtomic, then: denormMode, reach: 3,
	related: always, ends: valu | counterWait,
}

var imageBeforeBuffer = distanceRule{
	name: "a buffer instruction follows a long image instruction", first: longImage, then: buffer, reach: 1,
	related: func(p pair) bool { return p.then.Field(isa.Offset)&6 != 0 },
}

func always(pair) bool { return true }
