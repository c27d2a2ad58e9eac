package isa

// Role is the part that an operand plays. It is the same in every encoding of an operation.
type Role uint8

// The roles.
const (
	Implicit Role = iota // in an [Access]: no operand names the register

	VDst // a vector result, also of a load or a returning atomic
	SDst // a scalar result: also of a scalar load, a compare, a carry, v_readlane
	Src0 // also the register that s_cmpk, s_addk and s_setreg read
	Src1
	Src2
	Src3 // exp only

	VAddr   // vector address or offset, in LDS instructions too
	SAddr   // scalar base of global and scratch instructions
	VData   // what a vector store or atomic sends
	SRsrc   // buffer or image descriptor
	SOffset // scalar offset of buffer and scalar memory instructions
	SBase   // scalar memory base
	SData   // what a scalar store or atomic sends
	Data0   // what an LDS instruction sends
	Data1

	SSamp  // sampler descriptor
	Scale0 // scales of v_mfma_scale
	Scale1
	VAddr1 // the second address of an image instruction that lists them; the next is VAddr1 + 1

	// NumRoles is one more than the highest role.
	NumRoles = VAddr1 + 12
)

var roleNames = [NumRoles]string{
	"implicit", "vdst", "sdst", "src0", "src1", "src2", "src3", "vaddr", "saddr", "vdata", "srsrc", "soffset",
	"sbase", "sdata", "data0", "data1", "ssamp", "scale0", "scale1", "vaddr1", "vaddr2", "vaddr3", "vaddr4",
	"vaddr5", "vaddr6", "vaddr7", "vaddr8", "vaddr9", "vaddr10", "vaddr11", "vaddr12",
}

func (r Role) String() string { return nameOf(roleNames[:], r) }

// OperandKind says what an operand is.
type OperandKind uint8

// The kinds of operand.
const (
	None     OperandKind = iota // absent, or "off"
	Register                    // see Operand.Reg
	Inline                      // a constant that is part of the operand's field
	Literal                     // a constant in the dword after the instruction
)

// Type is how an instruction takes an operand. Sources have the type that decides how constants
// expand. Results, addresses and data have only a width: B16, B32, B64 or Wide.
type Type uint8

// The types.
const (
	B32 Type = iota + 1
	F32
	B64
	F64
	B16
	F16
	BF16
	PackedB16 // two halves in a dword
	PackedF16
	PackedBF16
	PackedB32 // two dwords
	PackedF32
	LaneMask // one bit a lane: one dword in wave32, two in wave64
	Wide     // more than two dwords
)

// Operand is a register or a constant, with the modifiers that the instruction puts on it.
type Operand struct {
	Kind OperandKind
	Type Type
	Reg  Reg

	Neg, Abs, Sext bool
	High           bool // the .h half of a 16-bit register

	// Value holds a constant's bits as the hardware presents them, before modifiers: 64 for B64, F64
	// and a wave64 LaneMask, otherwise 32, also for 16-bit types. A constant for a tuple stands for
	// each element.
	Value uint64
}

// Const returns the constant with these bits, sign-extended or not. [Set.Build] makes it inline where
// the operand's type allows, floating-point bit patterns included, and a literal elsewhere.
func Const(v int64) Operand { return Operand{Kind: Inline, Value: uint64(v)} }

// Lit returns a constant that is always encoded as the literal dword v, so that it can be patched.
func Lit(v uint32) Operand { return Operand{Kind: Literal, Value: uint64(v)} }

// Access is one use of a register by an instruction.
type Access struct {
	Reg  Reg
	Role Role
	// A destination that keeps part of its old value is both read and written. Lanes that EXEC
	// switches off always keep theirs, and that alone does not count as a read.
	Read, Write bool
}

// Unstated reports whether the access is one that only may happen. Before gfx10 an image instruction
// names its first address register, and its descriptor decides how many follow.
func (a Access) Unstated() bool { return a.Role == Implicit && a.Reg.File == Vector }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return "unknown"
	}
	return names[value]
}
