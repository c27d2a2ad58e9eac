package memcheck

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// origin is where the upper half of a pointer came from. It only tells a check which range to try
// first, so a wrong guess costs time and nothing else. The exception is what lies in the runtime's
// own memory, which is not checked, and so must be certain.
type origin struct {
	source source
	which  uint16 // the argument's slot, or the load's number
}

// source is ordered by how surely a register holds a pointer, and not an index that is added to one.
type source uint8

const (
	nowhere      source = iota
	loaded              // from memory
	wideArgument        // of 64 bits, which may be a size
	structMember
	several // different ones on different paths
	pointerArgument
	ownCode
	runtimes // the dispatch packet, the queue, or somewhere among the arguments
	kernargs // their start
)

func (o origin) isArgument() bool {
	return o.source == wideArgument || o.source == structMember || o.source == pointerArgument
}

func (o origin) isRuntimes() bool { return o.source >= runtimes }

// meet joins two paths.
func (o origin) meet(other origin) origin {
	switch {
	case o == other:
		return o
	case o.isRuntimes() && other.isRuntimes():
		return origin{source: runtimes}
	case o.isRuntimes() || other.isRuntimes():
	case o.source == nowhere:
		return other
	case other.source == nowhere:
		return o
	}
	return origin{source: several}
}

const (
	scalarRegisters = 108 // with VCC
	vectorRegisters = 256
)

// origins holds one for each SGPR and VGPR.
type origins [scalarRegisters + vectorRegisters]origin

// at returns the place of one dword of a register, or nil if it has none.
func (s *origins) at(r isa.Reg, dword int) *origin {
	switch i := int(r.Index) + dword; {
	case dword < 0 || dword >= int(r.Count):
	case r.File == isa.Scalar && i < scalarRegisters:
		return &s[i]
	case r.File == isa.Vector && i < vectorRegisters:
		return &s[scalarRegisters+i]
	}
	return nil
}

func (s *origins) of(r isa.Reg, dword int) origin {
	if o := s.at(r, dword); o != nil {
		return *o
	}
	return origin{}
}

func (s *origins) set(r isa.Reg, dword int, to origin) {
	if o := s.at(r, dword); o != nil {
		*o = to
	}
}

// base returns the register that holds an instruction's pointer, in its first two dwords.
func base(inst isa.Inst) isa.Reg {
	for _, role := range [...]isa.Role{isa.SBase, isa.SRsrc, isa.SAddr, isa.VAddr} {
		if r := inst.Operand(role).Reg; r.Count >= 2 {
			return r
		}
	}
	return isa.Reg{}
}

// tracer follows pointers from a kernel's inputs to its memory instructions.
type tracer struct {
	arguments []source // for each 8 bytes of the kernel's arguments
}

// traceOrigins returns the origin of the pointer of each memory instruction, by its address.
func traceOrigins(graph *flow.Graph, kernel *codeobj.Kernel) map[uint64]origin {
	t := tracer{argumentSources(kernel)}
	found, before := map[uint64]origin{}, make([]*origins, len(graph.Blocks))
	dirty, again := make([]bool, len(graph.Blocks)), false
	arrive := func(block *flow.Block, state *origins) {
		if block == nil {
			return
		}
		merged, earlier := *state, before[block.Index]
		for i := 0; earlier != nil && i < len(merged); i++ {
			merged[i] = earlier[i].meet(merged[i])
		}
		if earlier == nil || merged != *earlier {
			before[block.Index], dirty[block.Index], again = &merged, true, true
		}
	}
	arrive(graph.Entry, t.atEntry(graph, kernel))
	for _, block := range graph.Indirect {
		arrive(block, &origins{})
	}
	for again {
		again = false
		for i, block := range graph.Blocks {
			if !dirty[i] {
				continue
			}
			dirty[i] = false
			state := *before[i]
			for _, inst := range block.Insts {
				if inst.Is(isa.ScalarMemory | isa.VectorMemory) {
					found[inst.Address] = state.of(base(inst.Inst), 1)
				}
				t.step(&state, inst)
			}
			arrive(block.Target, &state)
			if block.Exit == flow.Call || block.Exit == flow.IndirectCall {
				state.forgetAcrossCall()
			}
			arrive(block.Next, &state)
		}
	}
	return found
}

// forgetAcrossCall drops what a callee need not keep, and all certainty.
func (s *origins) forgetAcrossCall() {
	const firstKept = 32
	clear(s[:firstKept])
	clear(s[scalarRegisters:][:firstKept])
	for i := range s {
		if s[i].isRuntimes() {
			s[i] = origin{source: several}
		}
	}
}

func argumentSources(kernel *codeobj.Kernel) []source {
	sources := make([]source, slotCount(kernel))
	if len(kernel.Metadata.Args) == 0 {
		for i := range sources {
			sources[i] = wideArgument
		}
	}
	for _, arg := range kernel.Metadata.Args {
		kind := structMember
		switch {
		case arg.Kind == "global_buffer" || arg.Hidden():
			kind = pointerArgument
		case arg.Size == pointerSize:
			kind = wideArgument
		}
		for i := max(arg.Offset+pointerSize-1, 0) / pointerSize; i < len(sources) && (i+1)*pointerSize <= arg.Offset+arg.Size; i++ {
			sources[i] = kind
		}
	}
	return sources
}

func (t tracer) atEntry(graph *flow.Graph, kernel *codeobj.Kernel) *origins {
	var state origins
	for _, in := range kernel.Descriptor.Inputs(graph.Set.Processor()) {
		switch r := isa.S(in.First, in.Count); in.Input {
		case codeobj.KernargPointer:
			state.set(r, 1, origin{source: kernargs})
		case codeobj.DispatchPointer, codeobj.QueuePointer:
			state.set(r, 1, origin{source: runtimes})
		case codeobj.PreloadedKernargs:
			first, _ := kernel.Descriptor.Preloaded()
			t.loadArguments(&state, r, 4*first)
		default:
		}
	}
	return &state
}

func (t tracer) loadArguments(state *origins, into isa.Reg, offset int) {
	for i := range int(into.Count) {
		at := offset + 4*i
		if slot := at / pointerSize; at%pointerSize == 4 && slot < len(t.arguments) && t.arguments[slot] != nowhere {
			state.set(into, i, origin{t.arguments[slot], uint16(slot)})
		}
	}
}

// carriers lists the sources through which an operation passes a pointer's upper half on to its result.
var carriers = map[isa.Op][]isa.Role{
	isa.SMovB32: {isa.Src0}, isa.SMovB64: {isa.Src0}, isa.VMovB32: {isa.Src0}, isa.VMovB64: {isa.Src0},
	isa.VReadfirstlaneB32: {isa.Src0}, isa.SSextI32I16: {isa.Src0}, isa.SSubbU32: {isa.Src0}, isa.VSubbU32: {isa.Src0},
	isa.SSubU64: {isa.Src0}, isa.VSubbrevU32: {isa.Src1}, isa.VMadU64U32: {isa.Src2}, isa.VMadI64I32: {isa.Src2},
	isa.SAddcU32: {isa.Src0, isa.Src1}, isa.VAddcU32: {isa.Src0, isa.Src1}, isa.SAddU64: {isa.Src0, isa.Src1},
	isa.SAndB32: {isa.Src0, isa.Src1}, isa.SOrB32: {isa.Src0, isa.Src1}, isa.VLshlAddU64: {isa.Src0, isa.Src2},
}

// compute returns the origins of the first two dwords of an arithmetic instruction's result.
func (s *origins) compute(inst isa.Inst) (result [2]origin) {
	from := func(role isa.Role, dword int) origin { return s.of(inst.Operand(role).Reg, dword) }
	switch op := inst.Op(); op {
	case isa.SGetpcB64:
		result[1].source = ownCode
	case isa.SCselectB32, isa.SCselectB64, isa.VCndmaskB32:
		result = [2]origin{from(isa.Src0, 0).meet(from(isa.Src1, 0)), from(isa.Src0, 1).meet(from(isa.Src1, 1))}
	case isa.VPkMovB32:
		halves := int(inst.Field(isa.OpSel))
		result = [2]origin{from(isa.Src0, halves&1), from(isa.Src1, halves>>1&1)}
	default:
		for dword := range result {
			for _, role := range carriers[op] {
				if o := from(role, dword); o.source > result[dword].source {
					result[dword] = o
				}
			}
			if result[dword].source == kernargs && op != isa.SMovB32 && op != isa.SMovB64 {
				result[dword].source = runtimes
			}
		}
	}
	return result
}

func destination(inst isa.Inst) isa.Reg {
	if r := inst.Operand(isa.VDst).Reg; r.Count > 0 {
		return r
	}
	return inst.Operand(isa.SDst).Reg
}

func (t tracer) step(state *origins, inst flow.Inst) {
	parts, results := [2]isa.Inst{inst.Inst}, [2][2]origin{}
	if inst.Op() == isa.VDual {
		parts[0], parts[1] = inst.Halves()
		results[1] = state.compute(parts[1])
	}
	results[0] = state.compute(parts[0])
	index := inst.Operand(isa.SOffset).Reg
	fromArguments := inst.Is(isa.ScalarMemory) && state.of(base(inst.Inst), 1).source == kernargs && (index.Count == 0 || index == isa.Null)

	var buf [24]isa.Access
	for _, access := range inst.Accesses(buf[:0]) {
		for i := 0; access.Write && i < int(access.Reg.Count); i++ {
			state.set(access.Reg, i, origin{})
		}
	}
	switch to := destination(inst.Inst); {
	case fromArguments:
		t.loadArguments(state, to, int(inst.Field(isa.Offset)))
	case inst.Is(isa.Load):
		for i := 1; i < int(to.Count); i += 2 {
			state.set(to, i, origin{loaded, uint16(inst.Address/4) + uint16(i/2)})
		}
	case inst.Is(isa.Indexed):
		if to.File == isa.Scalar {
			clear(state[:scalarRegisters])
		}
	default:
		for i, part := range parts {
			for dword := 0; part.Op() != 0 && dword < len(results[i]); dword++ {
				state.set(destination(part), dword, results[i][dword])
			}
		}
	}
}
