package flow

import (
	"encoding/binary"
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

	arena *Arena

	// Its runs and blocks lie by address, and starts has that of each block. Blocks start at
	// the leaders, of which the first are sorted, and queue holds those still to be decoded.
	*workspace
	sorted   int
	computed bool            // some instruction takes its target from registers
	indirect map[uint64]bool // nil until a target turns out to be unknown
	room     []Inst          // empty; its capacity is for the next run
}

// run is decoded code up to an instruction that never falls through, or up to the next run.
type run struct {
	start, end uint64
	insts      []Inst
	broken     error
}

func (b *builder) build() (*Graph, error) {
	b.workspace = workspaces.Get().(*workspace)
	defer workspaces.Put(b.workspace)
	b.runs, b.leaders, b.queue = b.runs[:0], b.leaders[:0], b.queue[:0]
	b.decoder.use(b.set)
	const meanSize = 5 // few functions have shorter instructions
	function, _ := b.obj.FunctionAt(b.entry)
	b.room = emptied(&b.arena.insts, min(int(function.Size), len(b.obj.Code(b.entry)))/meanSize)
	b.visit(b.entry)
	for len(b.queue) > 0 {
		for i := 0; i < len(b.queue); i++ {
			b.decodeRun(b.queue[i])
		}
		b.queue = b.queue[:0]
		b.cut()
		if b.computed {
			b.resolve()
		}
	}
	return b.finish()
}

// visit makes sure that a block starts at address.
func (b *builder) visit(address uint64) {
	if _, known := slices.BinarySearch(b.leaders[:b.sorted], address); !known {
		b.leaders, b.queue = append(b.leaders, address), append(b.queue, address)
	}
}

// minRoom is the fewest instructions that room is made for at a time.
const minRoom = 256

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
		n := len(r.insts)
		if n == cap(r.insts) { // append grows large slices by too little
			r.insts = slices.Grow(r.insts, max(n, minRoom))
		}
		inst := &r.insts[:n+1][n]
		if err := b.decoder.decode(code[r.end-start:], &inst.Inst); err != nil {
			if n == 0 || !mayNotReturn(&r.insts[n-1]) && !b.endsHere(r.end) {
				r.broken = &Error{r.end, err}
			}
			break
		}
		inst.Address = r.end
		r.insts, r.end = r.insts[:n+1], r.end+uint64(inst.Size())
		goesOn = !inst.Is(isa.SALU) || b.follow(inst, code[r.end-start:])
	}
	if r.end > limit {
		r.broken = &Error{r.insts[len(r.insts)-1].Address, ErrOverlap}
		r.end = limit
	}
	b.room = r.insts[len(r.insts):]
	b.runs = slices.Insert(b.runs, at, r)
}

// follow queues what inst leads to, and reports whether the next instruction can run too. rest is the code behind it.
func (b *builder) follow(inst *Inst, rest []byte) bool {
	exit := exitOf(inst)
	switch exit {
	case FallThrough:
		return !mayNotReturn(inst) || b.resumes(inst.End())
	case Jump, Branch:
		b.visit(inst.Target())
	case Call:
		if b.grant != nil {
			b.visit(inst.Target())
		}
	case IndirectCall, IndirectJump:
		b.computed = true
	}
	if exit == Branch && !b.endsAt(inst.End(), rest) || (exit == Call || exit == IndirectCall) && b.resumes(inst.End()) {
		b.leaders = append(b.leaders, inst.End())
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
	return b.endsAt(address, code)
}

// endsAt is endsHere, given the code at address.
func (b *builder) endsAt(address uint64, code []byte) bool {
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
func exitOf(inst *Inst) Exit {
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

func mayNotReturn(inst *Inst) bool {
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
