package flow

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// builder finds code by following it, since data may lie between functions.
type builder struct {
	obj   *codeobj.Object
	set   *isa.Set
	entry uint64
	name  string
	grant *codeobj.Registers // nil if calls are not followed

	runs     []run           // by address
	leaders  map[uint64]bool // addresses at which blocks start
	queue    []uint64
	computed bool            // some instruction takes its target from registers
	indirect map[uint64]bool // nil until a target turns out to be unknown
	blocks   []*Block
	room     []Inst // empty; its capacity is for the next run
}

// run is decoded code up to an instruction that never falls through, or up to the next run.
type run struct {
	start, end uint64
	insts      []Inst
	broken     error
}

func (b *builder) build() (*Graph, error) {
	b.leaders = map[uint64]bool{}
	if function, ok := b.obj.FunctionAt(b.entry); ok {
		const meanSize = 5 // few functions have shorter instructions
		b.room = make([]Inst, 0, min(function.Size, uint64(len(b.obj.Code(b.entry))))/meanSize)
	}
	b.visit(b.entry)
	for len(b.queue) > 0 {
		for len(b.queue) > 0 {
			address := b.queue[0]
			b.queue = b.queue[1:]
			b.decodeRun(address)
		}
		b.cut()
		if b.computed {
			b.resolve()
		}
	}
	return b.finish()
}

// visit makes sure that a block starts at address.
func (b *builder) visit(address uint64) {
	if !b.leaders[address] {
		b.leaders[address] = true
		b.queue = append(b.queue, address)
	}
}

func (b *builder) decodeRun(start uint64) {
	at := sort.Search(len(b.runs), func(i int) bool { return b.runs[i].start > start })
	if at > 0 && (b.runs[at-1].start == start || start < b.runs[at-1].end) {
		return
	}
	limit := ^uint64(0)
	if at < len(b.runs) {
		limit = b.runs[at].start
	}
	r := run{start: start, end: start, insts: b.room}
	code := b.obj.Code(start)
	if start%4 != 0 {
		code = nil
	}
	for goesOn := start == b.entry || b.isKernel(start) || !b.endsHere(start); goesOn && r.end < limit; {
		decoded, err := b.decode(code[r.end-start:])
		if err != nil {
			if len(r.insts) == 0 || !mayNotReturn(r.insts[len(r.insts)-1]) && !b.endsHere(r.end) {
				r.broken = &Error{r.end, err}
			}
			break
		}
		inst := Inst{decoded, r.end}
		r.insts, r.end = append(r.insts, inst), inst.End()
		goesOn = !inst.Is(isa.SALU) || b.follow(inst)
	}
	if r.end > limit {
		r.broken = &Error{r.insts[len(r.insts)-1].Address, ErrOverlap}
		r.end = limit
	}
	b.room = r.insts[len(r.insts):]
	b.runs = slices.Insert(b.runs, at, r)
}

func (b *builder) decode(code []byte) (isa.Inst, error) {
	if len(code) == 0 {
		return isa.Inst{}, ErrNoCode
	}
	inst, err := b.set.Decode(code)
	if err == nil && unsupported(inst.Op()) {
		err = fmt.Errorf("%s: %w", inst.Mnemonic(), ErrUnsupported)
	}
	return inst, err
}

// follow queues what inst leads to, and reports whether the next instruction can run too.
func (b *builder) follow(inst Inst) bool {
	exit := exitOf(inst)
	switch exit {
	case FallThrough:
		return !mayNotReturn(inst) || b.resumes(inst.End())
	case Jump, Branch:
		b.visit(relativeTarget(inst))
	case Call:
		if b.grant != nil {
			b.visit(relativeTarget(inst))
		}
	case IndirectCall, IndirectJump:
		b.computed = true
	}
	if exit == Branch && !b.endsHere(inst.End()) || (exit == Call || exit == IndirectCall) && b.resumes(inst.End()) {
		b.leaders[inst.End()] = true
		return true
	}
	return false
}

// resumes reports whether a call or a trap has code to come back to at address.
func (b *builder) resumes(address uint64) bool {
	for at := address; ; at += 4 {
		if next, named := b.obj.FunctionAt(at); named {
			return next.Address != at && !b.endsHere(address)
		}
		if code := b.obj.Code(at); len(code) < 4 || !isPadding(binary.LittleEndian.Uint32(code)) {
			return !b.endsHere(address)
		}
	}
}

const (
	wordNop     = 0xbf800000
	wordCodeEnd = 0xbf9f0000
)

func isPadding(word uint32) bool { return word == wordNop || word == 0 }

// endsHere reports whether only padding lies between address and the next kernel or the
// section's end. Compilers leave paths that lead there, where the source cannot go on.
func (b *builder) endsHere(address uint64) bool {
	code := b.obj.Code(address)
	if code == nil {
		return b.obj.Code(address-1) != nil
	}
	for ; len(code) >= 4; code, address = code[4:], address+4 {
		word := binary.LittleEndian.Uint32(code)
		if word == wordCodeEnd || address%256 == 0 && b.isKernel(address) {
			return true
		}
		if !isPadding(word) {
			return false
		}
	}
	return true
}

func (b *builder) isKernel(address uint64) bool {
	function, ok := b.obj.FunctionAt(address)
	return ok && function.Address == address && b.obj.Kernel(function.Name) != nil
}

// exitOf tells how a block that ends with inst is left, before targets in registers are known.
func exitOf(inst Inst) Exit {
	if encoding := inst.Encoding(); encoding != isa.SOPP && encoding != isa.SOP1 && encoding != isa.SOPK {
		return FallThrough
	}
	switch op := inst.Op(); {
	case op == isa.SSetpcB64:
		return IndirectJump
	case op == isa.SSwappcB64:
		return IndirectCall
	case op == isa.SCallB64:
		return Call
	case op == isa.SBranch:
		return Jump
	case inst.Is(isa.EndProgram):
		return End
	case inst.Is(isa.Branch):
		return Branch
	}
	return FallThrough
}

func mayNotReturn(inst Inst) bool {
	op := inst.Op()
	return op == isa.STrap || op == isa.SSethalt || op == isa.SSwappcB64 || op == isa.SCallB64
}

// unsupported reports whether op takes its target from a place that cannot be followed.
func unsupported(op isa.Op) bool {
	switch op {
	case isa.SCbranchGFork, isa.SCbranchIFork, isa.SCbranchJoin, isa.SRfeB64, isa.SRfeRestoreB64,
		isa.SSubvectorLoopBegin, isa.SSubvectorLoopEnd, isa.SSetvskip, isa.SCodeEnd:
		return true
	}
	return false
}

func relativeTarget(inst Inst) uint64 {
	return inst.End() + uint64(4*int64(int16(inst.Field(isa.Simm16))))
}
