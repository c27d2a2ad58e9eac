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

	ordinary // a VALU that is none of the next five
	dot      // a dot product
	mfma     // SMFMAC too
	accRead  // v_accvgpr_read
	accWrite // v_accvgpr_write
	wmma     // SWMMAC too
	dgemm    // an MFMA on doubles
	trans    // a transcendental
	notTrans // any other VALU
	dpp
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
	writesM0  // an SALU
	halfVCC   // a write of vcc_lo or vcc_hi alone
	counterWait

	wideStore // of more than two dwords, which go on being read after it issues
	floatAtomic
	buffer
	longImage // an image instruction of four dwords or more
	toLDS
	misread       // LLVM's view of its registers is not quite that of the hardware
	indexedResult // s_movreld, whose destination is only a base
	varies        // the operation and encoding do not tell all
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
		writesM0:   {isa.SSetGprIdxOn, isa.SSetGprIdxIdx, isa.SSetGprIdxMode},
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
	case has("s_movreld"):
		return misread | indexedResult
	case has("s_movrels"), has("v_movrels_"):
		return misread
	case has("s_cmov") || has("_load_format") || has("v_cmp_class"):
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

// An operation's encodings fall into these classes, within which it has the same fixed kinds.
const (
	plainForm = iota
	longForm
	sdwaForm
	dppForm
	numForms
)

var formOf = [256]uint8{
	isa.VOP3: longForm, isa.SDWA: sdwaForm, isa.DPP: dppForm, isa.DPP8: dppForm, isa.VOP3DPP: dppForm, isa.VOP3DPP8: dppForm,
}

func (r *Rules) classify(inst *isa.Inst) kind {
	known := &r.fixedKinds[inst.Op()][formOf[inst.Encoding()]]
	k := kind(known.Load())
	if k == 0 {
		k = r.fixedKind(inst)
		known.Store(uint64(k))
	}
	if k&varies != 0 {
		k |= r.variableKind(inst, k)
	}
	return k
}

// fixedKind returns what follows from an instruction's operation and form alone.
func (r *Rules) fixedKind(inst *isa.Inst) kind {
	k := anything | opKinds()[inst.Op()]
	switch encoding := inst.Encoding(); {
	case encoding == isa.MUBUF || encoding == isa.MTBUF:
		return k | vmem | buffer | varies
	case inst.Is(isa.VectorMemory):
		if inst.Is(isa.ToLDS|isa.Image) || inst.Operand(isa.VData).Reg.Count > 2 {
			k |= varies
		}
		return k | vmem
	case inst.Is(isa.VALU) || encoding == isa.LDSDIR:
		k = r.fixedVALUKind(inst, k|valu)
	case inst.Is(isa.LDS):
		return k | lds | varies
	case encoding == isa.EXP:
		return k | export
	case encoding == isa.SMEM:
		k |= smem
	case inst.Is(isa.Branch):
		k |= salu | branch
	default:
		k |= salu
	}
	// An atomic may come with a result or without.
	if result := inst.Operand(isa.SDst); r.staleVCCZ && (result.Reg.Count == 1 || inst.Is(isa.Atomic)) && k&indexedResult == 0 {
		k |= varies
	}
	return k
}

func (r *Rules) fixedVALUKind(inst *isa.Inst, k kind) kind {
	encoding := inst.Encoding()
	form := formOf[encoding]
	if inst.Is(isa.Dot) && form != dppForm { // compilers leave no room after those with DPP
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
	if inst.Operand(isa.SDst).Kind != isa.None || k&cmpx != 0 {
		k |= scalarResult
	}
	if form == dppForm {
		k |= dpp
	}
	if encoding == isa.VINTRP {
		k |= indexesM0
	}
	if inst.Is(isa.Compare) && form != plainForm && r.mentioned&cmpx != 0 ||
		r.mentioned&partResult != 0 && (form == longForm || form == sdwaForm || encoding == isa.VOP3P) {
		k |= varies
	}
	return k
}

// variableKind returns what follows from an instruction's operands and fields.
func (r *Rules) variableKind(inst *isa.Inst, fixed kind) (k kind) {
	switch {
	case fixed&vmem != 0:
		return memoryKind(inst)
	case fixed&lds != 0:
		if inst.Is(isa.GWS) || inst.Field(isa.GDS) != 0 {
			return message
		}
		return 0
	case fixed&valu != 0 && r.mentioned&partResult != 0:
		k = resultKind(inst, fixed)
	}
	switch result := inst.Operand(isa.SDst).Reg; {
	case inst.Is(isa.Compare) && result.Overlaps(isa.Exec):
		k |= cmpx
	case result == isa.VCCLo || result == isa.VCCHi:
		k |= halfVCC
	case result == isa.M0 && fixed&salu != 0:
		k |= writesM0
	}
	return k
}

func memoryKind(inst *isa.Inst) kind {
	switch {
	case inst.Is(isa.Image):
		if inst.Size() >= 16 {
			return longImage
		}
	case inst.Is(isa.ToLDS):
		return toLDS | indexesM0 | valu | notTrans | ordinary
	case inst.Is(isa.Store) && inst.Operand(isa.VData).Reg.Count > 2 && inst.Operand(isa.SOffset).Kind != isa.Register:
		return wideStore
	}
	return 0
}

func resultKind(inst *isa.Inst, k kind) kind {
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
