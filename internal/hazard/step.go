package hazard

import (
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/isa"
)

// kind is a set of the properties by which rules select instructions.
type kind uint64

const (
	anything kind = 1 << iota
	salu
	valu // loads to LDS too, which pass through the vector ALU
	smem
	vmem
	lds
	export
	branch

	ordinary     // a VALU that is none of the next five
	dot          // a dot product
	mfma         // SMFMAC too
	accRead      // v_accvgpr_read
	accWrite     // v_accvgpr_write
	wmma         // SWMMAC too
	dgemm        // an MFMA on doubles
	trans        // a transcendental
	notTrans     // any other VALU
	dpp          //
	scalarResult // a VALU that writes a scalar register
	cmpx
	partResult   // a VALU that shifts its result within a VGPR
	packedResult // packed arithmetic, which LLVM takes for the same
	readLane     // v_readlane and v_readfirstlane
	selectsLane  // v_readlane and v_writelane
	permlane
	divFmas
	fma64
	readsMask // takes a lane mask as a source
	fp8Result
	fp4Result

	setreg
	getreg
	rfe
	denormMode
	message   // reads M0 for a message or for GDS
	indexesM0 // reads M0 as an index or an LDS address
	halfVCC   // a write of vcc_lo or vcc_hi alone
	counterWait

	wideStore // of more than two dwords, which go on being read after it issues
	floatAtomic
	buffer
	longImage // an image instruction of four dwords or more
	toLDS
	ldsDirect
	misread // LLVM's view of its registers is not quite that of the hardware
)

const (
	notMFMA = ordinary | dot | accRead | accWrite
	memory  = vmem | lds
)

var opKinds = sync.OnceValue(func() *[isa.NumOps]kind {
	kinds := new([isa.NumOps]kind)
	for k, ops := range map[kind][]isa.Op{
		accRead:     {isa.VAccvgprReadB32},
		accWrite:    {isa.VAccvgprWriteB32},
		readLane:    {isa.VReadlaneB32, isa.VReadfirstlaneB32},
		selectsLane: {isa.VReadlaneB32, isa.VWritelaneB32},
		divFmas:     {isa.VDivFmasF32, isa.VDivFmasF64},
		fma64:       {isa.VFmaF64, isa.VFmacF64},
		readsMask: {isa.VCndmaskB32, isa.VCndmaskB16, isa.VAddcU32, isa.VSubbU32, isa.VSubbrevU32,
			isa.VDivFmasF32, isa.VDivFmasF64},
		fp8Result: {isa.VCvtSrBf8F32, isa.VCvtSrFp8F32, isa.VCvtScalef32PkFp4Bf16, isa.VCvtScalef32PkFp4F16,
			isa.VCvtScalef32PkFp4F32},
		setreg:     {isa.SSetregB32, isa.SSetregImm32B32},
		getreg:     {isa.SGetregB32},
		rfe:        {isa.SRfeB64},
		denormMode: {isa.SDenormMode},
		message:    {isa.SSendmsg, isa.SSendmsghalt, isa.STtracedata},
		indexesM0: {isa.SMovrelsB32, isa.SMovrelsB64, isa.SMovreldB32, isa.SMovreldB64, isa.DsWriteAddtidB32,
			isa.DsReadAddtidB32, isa.BufferStoreLdsDword},
		counterWait: {isa.SWaitcnt, isa.SWaitcntVmcnt, isa.SWaitcntVscnt, isa.SWaitcntLgkmcnt, isa.SWaitcntExpcnt,
			isa.SWaitIdle},
	} {
		for _, op := range ops {
			kinds[op] |= k
		}
	}
	for op := isa.Op(1); op < isa.NumOps; op++ {
		kinds[op] |= kindByName(op.String())
	}
	return kinds
})

func kindByName(name string) kind {
	has := func(part string) bool { return strings.Contains(name, part) }
	switch {
	case has("v_mfma_f64"):
		return mfma | dgemm
	case has("s_movreld") || has("_load_format") || has("v_cmp_class"):
		return misread
	case has("mfma") && !has("ld_scale"):
		return mfma
	case has("wmma"):
		return wmma
	case has("v_permlane"):
		return permlane
	case has("v_cmpx_class"):
		return cmpx | misread
	case has("v_cmpx"):
		return cmpx
	case has("scalef32_sr_pk_fp4"):
		return fp4Result
	case has("scalef32_sr_fp8") || has("scalef32_sr_bf8"):
		return fp8Result
	case has("_atomic_") && (has("_f") || has("_bf16")):
		return floatAtomic
	}
	return 0
}

func (r *Rules) classify(inst *isa.Inst) kind {
	k := anything | opKinds()[inst.Op()]
	switch encoding := inst.Encoding(); {
	case inst.Is(isa.VectorMemory):
		return k | classifyVectorMemory(inst)
	case encoding == isa.LDSDIR:
		return k | ldsDirect | valu
	case inst.Is(isa.VALU):
		return r.classifyVALU(inst, k|valu)
	case inst.Is(isa.LDS):
		if inst.Is(isa.GWS) || inst.Field(isa.GDS) != 0 {
			k |= message
		}
		return k | lds
	case encoding == isa.EXP:
		return k | export
	case encoding == isa.SMEM:
		k |= smem
	case inst.Is(isa.Branch):
		return k | salu | branch
	default:
		k |= salu
	}
	if r.staleVCCZ && k&misread == 0 && isHalfVCC(inst.Operand(isa.SDst).Reg) {
		k |= halfVCC
	}
	return k
}

func isHalfVCC(reg isa.Reg) bool { return reg == isa.VCCLo || reg == isa.VCCHi }

func classifyVectorMemory(inst *isa.Inst) kind {
	k, encoding := vmem, inst.Encoding()
	switch {
	case encoding == isa.MUBUF || encoding == isa.MTBUF:
		k |= buffer
	case encoding == isa.MIMG && inst.Size() >= 16:
		return k | longImage
	case encoding == isa.MIMG:
		return k
	}
	switch {
	case inst.Is(isa.ToLDS):
		k |= toLDS | indexesM0 | valu | notTrans | ordinary
	case inst.Is(isa.Store) && inst.Operand(isa.VData).Reg.Count > 2 && inst.Operand(isa.SOffset).Kind != isa.Register:
		k |= wideStore
	}
	return k
}

func (r *Rules) classifyVALU(inst *isa.Inst, k kind) kind {
	if inst.Is(isa.Dot) && inst.Encoding() != isa.DPP { // compilers leave no room after those
		k |= dot
	}
	if k&(dot|mfma|accRead|accWrite|wmma) == 0 {
		k |= ordinary
	}
	if inst.Is(isa.Transcendental) {
		k |= trans
	} else {
		k |= notTrans
	}
	if result := inst.Operand(isa.SDst); result.Kind != isa.None || k&cmpx != 0 {
		k |= scalarResult
		if isHalfVCC(result.Reg) {
			k |= halfVCC
		}
		if result.Reg.Overlaps(isa.Exec) && inst.Is(isa.Compare) {
			k |= cmpx
		}
	}
	switch inst.Encoding() {
	case isa.DPP, isa.DPP8, isa.VOP3DPP, isa.VOP3DPP8:
		k |= dpp
	case isa.VINTRP:
		k |= indexesM0
	case isa.VOP1, isa.VOP2, isa.VOPC:
	default:
		if r.forwardsParts {
			k |= classifyResult(inst, k)
		}
	}
	if r.ldsDirectSource && inst.Operand(isa.Src0).Reg.Overlaps(isa.LDSDirect) {
		k |= indexesM0
	}
	return k
}

func classifyResult(inst *isa.Inst, k kind) kind {
	const wholeDword, destination, byteSelect = 6, 8, 4
	switch opSel := inst.Field(isa.OpSel); {
	case inst.Encoding() == isa.SDWA:
		if inst.HasField(isa.DstSel) && inst.Field(isa.DstSel) != wholeDword {
			return partResult
		}
	case inst.Encoding() == isa.VOP3P:
		if inst.Field(isa.OpSelHi)&1 != 0 && k&(mfma|accRead|accWrite) == 0 {
			return packedResult
		}
	case opSel&destination != 0, k&fp8Result != 0 && opSel&byteSelect != 0, k&fp4Result != 0:
		return partResult
	}
	return 0
}

// step is an instruction as the rules see it.
type step struct {
	*isa.Inst
	kind     kind
	added    *step        // the latest instruction that was inserted in front of this one
	accesses []isa.Access // filled when first asked for
	stamp    uint32       // of the last walk that came here by a branch,
	distance uint8        // and how far it had come
	states   uint8        // the wait states that it supplies
}

func (r *Rules) newStep(inst *isa.Inst) step {
	s := step{Inst: inst, kind: r.classify(inst), states: 1}
	if inst.Op() == isa.SNop {
		s.states += uint8(inst.Field(isa.Simm16) & 15)
	}
	return s
}

func (s *step) is(k kind) bool { return s.kind&k != 0 }

// uses returns the registers that s reads and writes.
func (a *analysis) uses(s *step) []isa.Access {
	if s.accesses == nil {
		const most = 32
		if cap(a.accesses)-len(a.accesses) < most {
			a.accesses = make([]isa.Access, 0, max(16*most, 2*cap(a.accesses)))
		}
		end := len(a.accesses)
		s.accesses = s.Accesses(a.accesses[end:end])
		if s.is(misread) {
			a.seeAsLLVM(s)
		}
		a.accesses = a.accesses[:end+min(len(s.accesses), most)]
	}
	return s.accesses
}

func (a *analysis) seeAsLLVM(s *step) {
	for i := range s.accesses {
		switch access := &s.accesses[i]; {
		case s.is(salu) && access.Role == isa.SDst: // s_movreld's is only a base
			access.Read, access.Write = true, false
		case s.is(vmem) && (access.Role == isa.VDst || access.Role == isa.VData):
			access.Read = false
		}
	}
	if s.Encoding() == isa.SDWA && !a.hardware { // v_cmp_class, whatever its destination
		s.accesses = append(s.accesses, isa.Access{Reg: isa.VCC, Write: true})
	}
}

func (a *analysis) writes(s *step, reg isa.Reg) bool {
	for _, access := range a.uses(s) {
		if access.Write && access.Reg.Overlaps(reg) {
			return true
		}
	}
	return false
}

func (a *analysis) reads(s *step, reg isa.Reg) bool {
	for _, access := range a.uses(s) {
		if access.Read && access.Reg.Overlaps(reg) {
			return true
		}
	}
	return false
}

// A selector picks the accesses of the later instruction that a rule is about.
type selector func(*step, isa.Access) bool

func isVector(reg isa.Reg) bool { return reg.File == isa.Vector || reg.File == isa.Accumulator }

// source picks the operands that are read. A destination is among them only where its old value
// is an input, and not just kept in part.
func source(s *step, access isa.Access) bool {
	if access.Role != isa.VDst {
		return access.Read && access.Role != isa.Implicit
	}
	if s.is(dpp | mfma) {
		return s.is(dpp)
	}
	return access.Read && s.Encoding() != isa.SDWA && (s.is(memory) || s.Encoding() == isa.VOP3P || !is16Bit(s.Operand(isa.VDst).Type))
}

func is16Bit(t isa.Type) bool { return t == isa.B16 || t == isa.F16 || t == isa.BF16 }

func vectorSource(s *step, access isa.Access) bool { return isVector(access.Reg) && source(s, access) }
func vgprSource(s *step, access isa.Access) bool {
	return access.Reg.File == isa.Vector && source(s, access)
}
func vectorResult(_ *step, access isa.Access) bool  { return isVector(access.Reg) && access.Write }
func vectorOperand(_ *step, access isa.Access) bool { return isVector(access.Reg) }
func scalarInput(_ *step, access isa.Access) bool {
	return access.Read && access.Reg.File == isa.Scalar
}
