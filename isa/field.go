package isa

// Field is a part of an instruction that is not an operand.
type Field uint8

// The fields. Where a field has one bit for each source, bit 0 is that of Src0.
const (
	Simm16 Field = iota + 1 // of SOPK and SOPP. Signed for branches and s_*k_i32, otherwise unsigned.
	Imm32                   // of s_setreg_imm32_b32
	Imm                     // any other number among the operands, such as the mode of s_set_gpr_idx_on

	Offset // in bytes. For ds_swizzle, the pattern.
	Offset0
	Offset1
	GLC // on an atomic: return the old value
	SLC
	DLC
	SCCBit
	TH // gfx12. On an atomic, bit 0 returns the old value.
	Scope
	NV
	ScaleOffset
	GDS
	LDSBit
	OffEn
	IdxEn
	TFE
	Format

	Clamp
	OMod    // 1 doubles, 2 quadruples, 3 halves
	OpSel   // in VOP3, bit 3 is the destination's
	OpSelHi // unless given to Build: all ones for packed arithmetic, 0 for v_*_mix*
	NegLo
	NegHi
	ByteSel
	BitOp3

	DPPCtrl
	RowMask
	BankMask
	BoundCtrl
	FI
	DPP8Sel

	DstSel // 0 to 3 a byte, 4 and 5 a word, 6 the dword
	DstUnused
	Src0Sel
	Src1Sel

	CBSZ
	ABID
	BLGP
	IndexKey

	DMask
	Dim
	Unorm
	DA
	R128
	A16
	LWE
	D16

	ExportTarget
	Enable
	Compr
	Done
	VM
	RowEn

	Attr
	AttrChan
	HighBit
	WaitExp
	WaitVDst
	WaitVSrc

	// Ignored holds those bits of the first two dwords that mean nothing, and that differ from what
	// LLVM 22 writes. Older compilers left some, such as the destination of v_cmpx on gfx10.
	Ignored

	// NumFields is one more than the highest field.
	NumFields
)

// The names that gfx942 and gfx950 give the cache bits.
const (
	SC0 = GLC
	SC1 = SCCBit
	NT  = SLC
)

var fieldNames = [NumFields]string{
	"none", "simm16", "imm32", "imm", "offset", "offset0", "offset1", "glc", "slc", "dlc", "scc", "th", "scope", "nv",
	"scale_offset", "gds", "lds", "offen", "idxen", "tfe", "format", "clamp", "omod", "op_sel", "op_sel_hi", "neg_lo", "neg_hi",
	"byte_sel", "bitop3", "dpp_ctrl", "row_mask", "bank_mask", "bound_ctrl", "fi", "dpp8", "dst_sel", "dst_unused",
	"src0_sel", "src1_sel", "cbsz", "abid", "blgp", "index_key", "dmask", "dim", "unorm", "da", "r128", "a16", "lwe",
	"d16", "target", "en", "compr", "done", "vm", "row_en", "attr", "attr_chan", "high", "wait_exp", "wait_vdst",
	"wait_vm_vsrc", "ignored",
}

func (f Field) String() string { return nameOf(fieldNames[:], f) }

// Encoding is the layout of an instruction's bits.
type Encoding uint8

// The encodings.
const (
	SOP1 Encoding = iota + 1
	SOP2
	SOPC
	SOPK
	SOPP
	SMEM
	VOP1
	VOP2
	VOPC
	VOP3
	VOP3P // matrix instructions and v_accvgpr_read and _write too
	SDWA
	DPP
	DPP8
	VOP3DPP // VOP3 or VOP3P with DPP
	VOP3DPP8
	VOPD
	DS
	FLAT
	GLOBAL
	SCRATCH
	MUBUF
	MTBUF
	MIMG // gfx12's VIMAGE and VSAMPLE too
	EXP
	VINTRP
	VINTERP
	LDSDIR
)

var encodingNames = [...]string{
	"none", "SOP1", "SOP2", "SOPC", "SOPK", "SOPP", "SMEM", "VOP1", "VOP2", "VOPC", "VOP3", "VOP3P", "SDWA", "DPP",
	"DPP8", "VOP3DPP", "VOP3DPP8", "VOPD", "DS", "FLAT", "GLOBAL", "SCRATCH", "MUBUF", "MTBUF", "MIMG", "EXP",
	"VINTRP", "VINTERP", "LDSDIR",
}

func (e Encoding) String() string { return nameOf(encodingNames[:], e) }

// Class is a set of properties of an instruction.
type Class uint32

// The properties.
const (
	SALU         Class = 1 << iota // SOP1, SOP2, SOPC, SOPK and SOPP
	VALU                           // matrix instructions too
	ScalarMemory                   // SMEM
	VectorMemory                   // buffer, image, flat, global and scratch
	LDS                            // DS, the permutes and swizzles too
	Flat                           // takes a generic address, which may lie in LDS
	Load                           // reads memory. An atomic is Load, Store and Atomic.
	Store                          // writes memory
	Atomic
	Returning   // an atomic that returns the old value
	ToLDS       // a vector memory load whose result goes to LDS
	Branch      // s_branch, s_cbranch_* and s_setpc_b64; not calls
	Conditional // a Branch that may fall through
	Call        // s_call_b64 and s_swappc_b64
	Indirect    // a Branch or Call whose target is in a register; the others' is in Simm16
	EndProgram
	Matrix // MFMA, SMFMAC, WMMA and SWMMAC
	Dot
	Transcendental
	Compare // v_cmp and v_cmpx
	Packed  // works on two halves at once
	Indexed // s_movrel*, v_movrel* and v_swaprel: M0 is added to a register's number
	Image
	Export
	GWS
)
