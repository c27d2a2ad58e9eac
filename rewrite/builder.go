package rewrite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Builder collects the instructions of a probe. The first mistake fails the whole
// rewrite, so its methods return no errors. Wait states are added afterwards.
type Builder struct {
	set      *isa.Set
	dialect  *dialect
	items    []item
	labels   Label
	detours  []detour
	routines []*routineCopy
	buffers  *buffers
	origin   uint64 // of the original instruction that the next item belongs to
	err      error

	site
	pool      *pool
	counters  *counters
	kept      *kept
	homes     []valueHome // of the plan's wave values
	workItems *keptVector
	inPlace   bool // the code will lie in the original object, and not in one of its own
}

// site is what the code being emitted must leave alone.
type site struct {
	state    flow.State
	pinned   flow.RegSet // in use by inserted code, so not to be spilled either
	spilled  int         // VGPRs that are saved
	holdsSCC bool
	observed bool // the dispatch is known to have a context
}

// Label names a place in the code. The zero Label is none.
type Label int32

// item is an instruction or a label.
type item struct {
	inst   isa.Inst
	origin uint64
	ref    int64 // what kind says the instruction refers to
	kind   itemKind
	moved  bool // an original instruction, unchanged
	glued  bool // nothing may come between this and the item before
}

type itemKind uint8

const (
	plain         itemKind = iota
	label                  // ref is defined here
	branch                 // to label ref
	call                   // to label ref
	longableCall           // a call at which SCC is dead
	labelLow               // the literal is the distance from the last s_getpc_b64 to label ref
	labelHigh              //
	counterOffset          // likewise to byte ref of the counters
	originLow              // the literal is address ref of the original: absolute, or in place a distance
	originHigh             //
	snapshotLow            // the literal is the snapshot's address
	snapshotHigh           //
	prefetch               // of original instructions
)

// ErrIndexing means that a probe needs vector instructions where GPR indexing displaces them.
var ErrIndexing = errors.New("vector instructions cannot be inserted while GPR indexing is on")

func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = fmt.Errorf("at %#x: %w", b.origin, err)
	}
}

// Set returns the instruction set that the probe is emitted in.
func (b *Builder) Set() *isa.Set { return b.set }

// Emit adds an instruction, as isa.Set.Build makes it.
func (b *Builder) Emit(op isa.Op, args ...isa.Arg) { b.addBuilt(b.set.Build(op, args...)) }

func (b *Builder) addBuilt(inst isa.Inst, err error) {
	if err != nil {
		b.fail(err)
	} else if b.state.Indexing && inst.Is(isa.VALU) {
		b.fail(ErrIndexing)
	}
	b.add(inst)
}

func (b *Builder) add(inst isa.Inst) {
	if len(b.items) == cap(b.items) { // append grows large slices by too little
		b.items = slices.Grow(b.items, len(b.items))
	}
	b.items = append(b.items, item{inst: inst, origin: b.origin})
}

// refer says what the last instruction refers to.
func (b *Builder) refer(kind itemKind, ref int64) {
	last := &b.items[len(b.items)-1]
	last.kind, last.ref = kind, ref
	last.glued = kind >= labelLow
}

var sources = [...]isa.Role{isa.Src0, isa.Src1, isa.Src2}

// Op adds an arithmetic instruction. One with no result, such as a scalar compare, takes the zero Reg.
func (b *Builder) Op(op isa.Op, result isa.Reg, operands ...isa.Operand) {
	request := opRequest{set: b.set, op: op, result: result}
	copy(request.operands[:len(operands)], operands)
	b.addBuilt(b.buffers.built.get(&request))
}

// Mask returns the part of a register pair that holds a lane mask.
func (b *Builder) Mask(pair isa.Reg) isa.Reg { return isa.S(int(pair.Index), b.set.Lanes()/32) }

// Exec returns the part of EXEC that the wave uses.
func (b *Builder) Exec() isa.Reg { return b.Mask(isa.Exec) }

// MaskOp is Op for lane masks: it takes a 64-bit operation, and uses the 32-bit one in wave32.
func (b *Builder) MaskOp(op isa.Op, result isa.Reg, operands ...isa.Operand) {
	if short, ok := narrow[op]; ok && b.set.Lanes() == 32 {
		op = short
	}
	b.Op(op, result, operands...)
}

// Wait adds this generation's instructions for a wait.
func (b *Builder) Wait(wait isa.Wait) {
	for _, inst := range b.set.Wait(wait) {
		b.add(inst)
	}
}

// NewLabel returns a label, which must be bound once.
func (b *Builder) NewLabel() Label {
	b.labels++
	return b.labels
}

// Bind makes a label name the next instruction.
func (b *Builder) Bind(l Label) {
	b.items = append(b.items, item{origin: b.origin, kind: label, ref: int64(l)})
}

// Branch adds s_branch or a conditional branch. A probe must not leave a Borrow by a branch.
func (b *Builder) Branch(op isa.Op, to Label) {
	b.Emit(op, isa.Simm16.Is(0))
	b.refer(branch, int64(to))
}

// detour is code that is emitted further on, so that the usual way needs no jump.
type detour struct {
	start  Label
	origin uint64
	site   site
	emit   func()
}

// detourFor returns the label of a detour, in the present state. emit must end it with a jump.
func (b *Builder) detourFor(emit func()) Label {
	start := b.NewLabel()
	b.detours = append(b.detours, detour{start, b.origin, b.site, emit})
	return start
}

// Rarely runs body if a conditional branch is taken. body lies out of line, so the usual way has no jump.
// It is emitted later, with the registers that are borrowed now.
func (b *Builder) Rarely(op isa.Op, body func()) {
	back := b.NewLabel()
	b.Branch(op, b.detourFor(func() {
		body()
		b.Branch(isa.SBranch, back)
	}))
	b.Bind(back)
}

func (b *Builder) emitDetours() {
	for i := 0; i < len(b.detours); i++ { // a detour may add others
		d := b.detours[i]
		b.origin, b.site = d.origin, d.site
		b.Bind(d.start)
		d.emit()
	}
	b.detours = b.detours[:0]
}

var (
	none = isa.Reg{}
	zero = isa.Const(0)
	one  = isa.Const(1)
	ones = isa.Const(-1)
	hole = isa.Lit(0) // filled in when addresses are known
)

func number(n int) isa.Operand { return isa.Const(int64(n)) }

// dword returns the register at position i of a tuple.
func dword(r isa.Reg, i int) isa.Reg {
	return isa.Reg{File: r.File, Index: r.Index + uint16(i), Count: 1}
}

// waitForLoads and waitForStores leave LDS and scalar operations in flight.
func (b *Builder) waitForLoads() {
	wait := isa.NoWaits
	wait.Load = 0
	b.Wait(wait)
}

func (b *Builder) waitForStores() {
	wait := isa.NoWaits
	wait.Store = 0
	b.Wait(wait)
}

// waitForResults waits as compiled functions do at their head: for all that writes a register.
func (b *Builder) waitForResults() { b.Wait(isa.Wait{Store: isa.NoWait}) }

// add64 adds two halves to a vector register pair, through a carry that is a lane mask.
func (b *Builder) add64(sum isa.Reg, low, high isa.Operand, carry isa.Reg) {
	lo, hi, flag := dword(sum, 0).Operand(), dword(sum, 1).Operand(), carry.Operand()
	b.Emit(isa.VAddCoU32, isa.VDst.Is(lo), isa.SDst.Is(flag), isa.Src0.Is(low), isa.Src1.Is(lo))
	b.Emit(isa.VAddcU32, isa.VDst.Is(hi), isa.SDst.Is(flag), isa.Src0.Is(high), isa.Src1.Is(hi), isa.Src2.Is(flag))
}

// global adds a global memory instruction at base + offset. Its data goes in args.
func (b *Builder) global(op isa.Op, base, offset isa.Reg, policy []isa.Arg, args ...isa.Arg) {
	args = append(args, isa.SAddr.Is(base.Operand()), isa.VAddr.Is(offset.Operand()))
	b.Emit(op, append(args, policy...)...)
}
