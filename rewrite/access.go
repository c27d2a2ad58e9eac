package rewrite

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/isa"
)

// Space is the kind of memory that an access goes to.
type Space uint8

// The spaces.
const (
	Global   Space = iota + 1
	Shared         // LDS
	Scratch        // a lane's private memory
	Flat           // any of those three: each lane's address decides
	Constant       // global memory, read by a scalar load
)

func (s Space) String() string {
	return [...]string{"none", "global", "shared", "scratch", "flat", "constant"}[s]
}

// Kind is what an access does to memory.
type Kind uint8

// The kinds.
const (
	Load Kind = iota + 1
	Store
	Atomic
)

func (k Kind) String() string { return [...]string{"none", "load", "store", "atomic"}[k] }

// Access is what an instruction does at one address for each lane.
type Access struct {
	Space Space
	Kind  Kind
	Bytes int // for each lane
	// Approximate is set where a buffer's format, or a mask in M0, decides how many bytes move.
	// Bytes is then what the instruction's registers hold.
	Approximate bool
	// Scalar is set for an access that the wave makes once, whatever EXEC is.
	Scalar bool
	// Drops is set if the hardware may leave out active lanes, as it does with those that lie past a
	// buffer descriptor's range. Programs rely on that. Builder.Address gives such lanes the address 0.
	Drops bool

	inst   isa.Inst
	form   addressForm
	offset int64 // the constant part of the address
}

// addressForm is a way to make an address from an instruction's operands.
type addressForm uint8

const (
	fromOperands  addressForm = iota // VAddr, SAddr or both
	fromLane                         // SAddr and 4 bytes for each lane
	fromBuffer                       // a descriptor
	fromStack                        // the scratch descriptor
	fromScalars                      // SBase and SOffset
	fromM0                           // its low half alone
	fromM0AndLane                    // that and 4 bytes for each lane
	intoLDS                          // 18 bits of M0, and a slot for each lane
	src2Target                       // the two places of ds_*_src2
	src2Source
)

// AccessesOf returns the memory accesses of an instruction: none for most, and two for such as
// ds_read2 and a load into LDS. One instruction alone does not say whether its buffer is the
// stack, so every buffer access is Global here. [Plan.Accesses] tells them apart.
func AccessesOf(inst isa.Inst) []Access {
	if !inst.Is(isa.ScalarMemory|isa.VectorMemory|isa.LDS) || Opaque(inst) {
		return nil
	}
	words := strings.Split(inst.Op().String(), "_")
	a := Access{inst: inst, offset: inst.Field(isa.Offset), Kind: kindOf(words), Bytes: bytesOf(inst, words)}
	switch {
	case a.Kind == 0 || a.Bytes == 0:
		return nil
	case inst.Is(isa.LDS):
		return a.inLDS(words)
	case inst.Is(isa.ScalarMemory):
		a.Space, a.form, a.Scalar, a.Drops = Global, fromScalars, true, words[1] == "buffer"
		if a.Kind == Load {
			a.Space = Constant
		}
		return []Access{a}
	}
	return a.inVectorMemory(words)
}

// Opaque reports whether an instruction reaches memory at addresses that inserted code cannot work out:
// those for images, ray tracing, interpolation and the global data share. They have no Access.
func Opaque(inst isa.Inst) bool {
	switch {
	case inst.Is(isa.Image), inst.Op() != 0 && inst.Encoding() == isa.LDSDIR:
		return true
	case !inst.Is(isa.LDS) || inst.Is(isa.GWS):
		return false
	}
	return inst.Field(isa.GDS) != 0 || strings.HasPrefix(inst.Op().String(), "ds_bvh")
}

// kindOf reads the words of an operation's name. It returns 0 for what only moves data between lanes or manages a cache.
func kindOf(words []string) Kind {
	switch verb := words[1]; {
	case words[0] != "ds" && slices.Contains(words, "atomic"):
		return Atomic
	case slices.Contains(words, "load"), strings.HasPrefix(verb, "read"):
		return Load
	case slices.Contains(words, "store"), strings.HasPrefix(verb, "write"):
		return Store
	case words[0] != "ds", slices.Contains([]string{"permute", "bpermute", "swizzle", "nop", "gws"}, verb):
		return 0
	}
	return Atomic
}

var bytesByWord = map[string]int{
	"byte": 1, "ubyte": 1, "sbyte": 1, "b8": 1, "u8": 1, "i8": 1,
	"short": 2, "ushort": 2, "sshort": 2, "b16": 2, "u16": 2, "i16": 2,
	"dword": 4, "b32": 4, "u32": 4, "i32": 4, "f32": 4, "pk": 4, "append": 4, "consume": 4,
	"dwordx2": 8, "x2": 8, "b64": 8, "u64": 8, "i64": 8, "f64": 8,
	"dwordx3": 12, "b96": 12, "dwordx4": 16, "b128": 16, "dwordx8": 32, "dwordx16": 64, "block": 128,
}

func bytesOf(inst isa.Inst, words []string) int {
	if components := len(words[len(words)-1]); slices.Contains(words, "d16") && slices.Contains(words, "format") {
		return 2 * components
	} else if slices.Contains(words, "format") {
		return 4 * components
	}
	for _, word := range words { // a later size, as in ds_read_b64_tr_b16, is that of an element
		if size := bytesByWord[word]; size != 0 {
			return size
		}
	}
	if inst.Is(isa.Atomic) || slices.Contains(words, "atomic") {
		return 4
	}
	return 0
}

func (a Access) inLDS(words []string) []Access {
	a.Space = Shared
	switch verb := words[1]; {
	case a.inst.HasField(isa.Offset1):
		unit := int64(a.Bytes)
		if strings.HasSuffix(verb, "st64") {
			unit *= 64
		}
		second := a
		a.offset, second.offset = unit*a.inst.Field(isa.Offset0), unit*a.inst.Field(isa.Offset1)
		return []Access{a, second}
	case slices.Contains(words, "src2"):
		source := a
		source.Kind, source.form, a.form = Load, src2Source, src2Target
		return []Access{source, a}
	case slices.Contains(words, "addtid"):
		a.form = fromM0AndLane
	case verb == "append" || verb == "consume":
		a.form = fromM0
	}
	return []Access{a}
}

func (a Access) inVectorMemory(words []string) []Access {
	a.Space, a.Approximate = Global, slices.Contains(words, "format") || slices.Contains(words, "block")
	switch a.inst.Encoding() {
	case isa.FLAT:
		a.Space = Flat
	case isa.SCRATCH:
		a.Space = Scratch
	case isa.MUBUF, isa.MTBUF:
		a.form, a.Drops = fromBuffer, true
	default:
		if slices.Contains(words, "addtid") {
			a.form = fromLane
		}
		a.Drops = slices.Contains(words, "tr") && a.inst.Set().Lanes() > transposingLanes
	}
	lds := Access{Space: Shared, Kind: Store, Bytes: max(a.Bytes, 4), inst: a.inst, form: intoLDS, offset: a.offset}
	switch {
	case a.inst.Op() == isa.BufferStoreLdsDword:
		lds.Kind, lds.form = Load, fromM0AndLane
		return []Access{lds, a}
	case a.inst.Is(isa.ToLDS):
		return []Access{a, lds}
	}
	return []Access{a}
}

// transposingLanes is how many lanes of a global_load_tr read memory, whatever the wave's size.
const transposingLanes = 32

// Operands returns the registers that the address is made from.
func (a Access) Operands() []isa.Reg {
	if a.form == fromM0 || a.form == fromM0AndLane || a.form == intoLDS {
		return []isa.Reg{isa.M0}
	}
	var regs []isa.Reg
	for _, role := range [...]isa.Role{isa.VAddr, isa.SAddr, isa.SRsrc, isa.SBase, isa.SOffset} {
		if o := a.operand(role); o.Kind == isa.Register && o.Reg.File != isa.Special {
			regs = append(regs, o.Reg)
		}
	}
	return regs
}

// operand returns an operand without its type, or none if it is off, null or 0.
func (a Access) operand(role isa.Role) isa.Operand {
	switch o := a.inst.Operand(role); {
	case o.Kind == isa.Register && o.Reg != isa.Null:
		return o.Reg.Operand()
	case o.Value != 0:
		return isa.Const(int64(int32(o.Value)))
	}
	return isa.Operand{}
}

// Plain returns the register and the constant whose sum is the address, if it is that simple.
// The register is a pair for a 64-bit address, and scalar for a Scalar access.
func (a Access) Plain() (address isa.Reg, offset int, ok bool) {
	operands := a.Operands()
	if len(operands) != 1 || a.Drops || a.operand(isa.SOffset).Kind != isa.None {
		return none, 0, false
	}
	short := a.Space == Shared || a.Space == Scratch
	ok = a.form == fromOperands && operands[0].File == isa.Vector && (short || operands[0].Count == 2) || a.form == fromScalars
	return operands[0], int(a.offset), ok
}

// LastDword returns the last four bytes of an access as one of their own, which the hardware may drop alone.
func (a Access) LastDword() Access {
	a.offset, a.Bytes = a.offset+int64(a.Bytes-4), 4
	return a
}

// Fixed returns the address of a Shared or Scratch access that no register has a part in.
func (a Access) Fixed() (address int, ok bool) {
	return int(a.offset), len(a.Operands()) == 0 && a.operand(isa.SOffset).Kind == isa.None
}
