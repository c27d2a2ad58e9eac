package inflight

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// generation is how a family of processors counts.
type generation struct {
	longest         limits // the highest count that a wait can name
	drainsAtBarrier bool
	flatOutOfOrder  bool // a flat access may leave either counter early
	flatIsGlobal    bool // there are no global instructions, so flat ones are taken to stay out of LDS
	writesUnordered bool // two loads of one register may write it in either order
}

var (
	gcnLongest  = limits{load: 62, lds: 14, export: 6}
	rdnaLongest = limits{load: 62, store: 62, lds: 62, scalar: 30, export: 6, sample: 62, bvh: 6}
)

var generations = map[target.Family]generation{
	target.GFX8:   {longest: limits{load: 14, lds: 14, export: 6}, drainsAtBarrier: true, flatIsGlobal: true},
	target.GFX9:   {longest: gcnLongest, drainsAtBarrier: true, flatOutOfOrder: true},
	target.GFX908: {longest: gcnLongest, drainsAtBarrier: true, flatOutOfOrder: true},
	target.GFX90A: {longest: gcnLongest, flatOutOfOrder: true},
	target.GFX942: {longest: gcnLongest, flatOutOfOrder: true},
	target.GFX950: {longest: gcnLongest, flatOutOfOrder: true},
	target.GFX101: {longest: rdnaLongest},
	target.GFX103: {longest: rdnaLongest},
	target.GFX11:  {longest: rdnaLongest},
	target.GFX115: {longest: rdnaLongest},
	target.GFX12:  {longest: rdnaLongest, writesUnordered: true},
}

// walker takes a state through the instructions of a block.
type walker struct {
	generation
	processor *target.Processor
	code      []listing.Node
	blocks    []listing.Block

	state state
	// waits are those since the last other instruction. LLVM decides what an instruction needs
	// before it applies them, and that is sometimes more.
	waits         limits
	waiting       bool // there are some
	entering      bool // a function has yet to wait for its caller's operations
	synchronising bool // the last instruction was ds_gws_*
	needs         []Need
	accesses      []isa.Access
}

func newWalker(set *isa.Set, code []listing.Node) walker {
	p := set.Processor()
	return walker{generation: generations[p.Family], processor: p, code: code, blocks: listing.Blocks(code)}
}

func (w *walker) enter(in *state) {
	w.state.events, w.state.operations = in.events, append(w.state.operations[:0], in.operations...)
	w.state.held = in.held
	w.waits, w.waiting, w.entering, w.synchronising = noLimits, false, false, false
}

func (w *walker) await(l limits) {
	w.waits.tighten(l)
	w.waiting = true
}

func (w *walker) applyWaits() {
	if w.waiting {
		w.state.apply(w.waits)
		w.waits, w.waiting = noLimits, false
	}
}

// isArithmetic holds the encodings whose instructions start nothing and wait for nothing.
var isArithmetic = [256]bool{
	isa.SOP2: true, isa.SOPC: true, isa.VOP1: true, isa.VOP2: true, isa.VOPC: true, isa.VOP3: true, isa.VOP3P: true,
	isa.SDWA: true, isa.DPP: true, isa.DPP8: true, isa.VOP3DPP: true, isa.VOP3DPP8: true, isa.VOPD: true,
}

// allButStores is what calls and returns wait for. Where stores have no counter, they count as loads.
var allButStores = limits{store: unlimited}

func (w *walker) step(block *listing.Block, i int) {
	node := &w.code[i]
	inst := &node.Inst
	w.entering = w.entering || node.Entry == listing.FunctionEntry
	touches := len(w.state.operations) > 0 && (node.Names == listing.Sketch{} || node.Names.Meets(w.state.held))
	if !touches && !w.waiting && !w.entering && !w.synchronising && isArithmetic[inst.Encoding()] {
		return
	}
	if encoding := inst.Encoding(); encoding == isa.SOPP || encoding == isa.SOPK {
		if wait, ok := inst.Waits(); ok {
			w.await(limitsOf(wait))
			return
		}
	}
	leaves := inst.Is(isa.Call|isa.Branch) && block.Leaves(w.code, w.blocks, i)
	if w.entering {
		w.require(allButStores, Need{Before: i, Reason: Entry})
		w.entering = false
	}
	if w.synchronising {
		w.require(only(lds), Need{Before: i, Reason: Synchronise})
	}
	w.synchronising = inst.Is(isa.GWS)
	if w.state.events != [numCounters]events{} {
		w.check(i, leaves && !inst.Is(isa.Call) && !node.TailCall)
	}
	if touches {
		w.checkRegisters(i)
	}
	w.applyWaits()
	switch {
	case leaves:
		w.state.apply(allButStores)
	case !inst.Is(isa.VALU) || inst.Encoding() == isa.LDSDIR:
		w.issue(inst, operation{node: int32(i)})
	case inst.Encoding() == isa.VINTERP:
		l := noLimits
		l[export] = uint8(inst.Field(isa.WaitExp))
		w.await(l)
		w.applyWaits()
	}
}

// require notes what part of wanted the waits in front of an instruction leave out, and takes it as done.
func (w *walker) require(wanted limits, need Need) {
	missing := noLimits
	for c, n := range wanted {
		if n < w.waits[c] {
			missing[c] = n
		}
	}
	if missing != noLimits {
		need.Wait = missing.wait()
		w.needs = append(w.needs, need)
		w.await(missing)
	}
}

// drain requires a wait for 0 on those counters of l that may be above 0.
func (w *walker) drain(l limits, need Need) {
	for c := range l {
		if w.state.events[c]&^invalidation == 0 {
			l[c] = unlimited
		}
	}
	w.require(l, need)
}

func (w *walker) check(i int, returns bool) {
	inst := &w.code[i].Inst
	switch op := inst.Op(); {
	case returns:
		w.drain(allButStores, Need{Before: i, Reason: Return})
	case op == isa.SBarrier && w.drainsAtBarrier:
		w.drain(limits{}, Need{Before: i, Reason: Barrier})
	case op == isa.BufferWbinvl1 || op == isa.BufferWbinvl1Vol || op == isa.BufferGl0Inv || op == isa.BufferGl1Inv:
		w.drain(only(load), Need{Before: i, Reason: Invalidate})
	}
}

func (w *walker) checkRegisters(i int) {
	inst := &w.code[i].Inst
	wanted, need := noLimits, Need{Before: i}
	w.accesses = inst.Accesses(w.accesses[:0])
	for _, access := range w.accesses {
		var names listing.Sketch
		if names.Add(access.Reg); !names.Meets(w.state.held) || access.Unstated() {
			continue
		}
		for _, op := range w.state.operations {
			if !op.reg.Overlaps(access.Reg) || !w.conflicts(inst, access, op) {
				continue
			}
			n := w.countFor(op)
			if n < w.waits[op.counter] && n < wanted[op.counter] {
				wanted[op.counter], need.Reg, need.Cause = n, op.reg, int(op.node)
			}
		}
	}
	if wanted != noLimits {
		w.require(wanted, need)
	}
}

// conflicts reports whether an access to a register that op holds must wait for it.
func (w *walker) conflicts(inst *isa.Inst, access isa.Access, op operation) bool {
	isResult := access.Role == isa.VDst || access.Role == isa.VData && !inst.Is(isa.Store)
	switch {
	case op.counter == export && w.state.events[export]&ldsDirect == 0:
		return access.Write
	case op.counter == export:
		return inst.Encoding() != isa.VINTERP || inst.Field(isa.WaitExp) > int64(w.countFor(op))
	case !inst.Is(isa.VectorMemory) || inst.Is(isa.Flat) || !isResult || w.writesUnordered:
		return true
	case op.counter == lds:
		return true
	case op.order != 0 && op.order != orderOf(inst):
		return true
	}
	// A load of half a register keeps the other half without reading it.
	return access.Read && inst.Is(isa.Atomic|isa.Image)
}

// countFor returns the count to wait for, so that op is finished.
func (w *walker) countFor(op operation) uint8 {
	flat := w.flatOutOfOrder && op.counter != export &&
		slices.ContainsFunc(w.state.operations, func(op operation) bool { return op.reg.Count == 0 })
	if flat || !w.state.inOrder(op.counter) {
		return 0
	}
	return min(op.later, w.longest[op.counter])
}

const (
	plainOrder = iota + 1
	samplerOrder
	bvhOrder
)

func orderOf(inst *isa.Inst) uint8 {
	switch {
	case inst.Is(isa.Flat):
		return 0
	case !inst.Is(isa.Image):
		return plainOrder
	case strings.HasPrefix(inst.Op().String(), "image_bvh"):
		return bvhOrder
	case inst.Operand(isa.SSamp).Kind != isa.None || strings.Contains(inst.Op().String(), "msaa"):
		return samplerOrder
	}
	return plainOrder
}

// issue counts the operations that inst starts.
func (w *walker) issue(inst *isa.Inst, op operation) {
	on := func(c counter, e events, regs ...isa.Reg) {
		if op.counter = c; c == scalar && !w.processor.SplitCounters {
			op.counter = lds
		}
		w.state.issue(e, op, regs...)
	}
	reg := func(role isa.Role) isa.Reg { return inst.Operand(role).Reg }
	switch code := inst.Op(); {
	case inst.Is(isa.VectorMemory):
		w.issueVectorMemory(inst, op)
	case inst.Is(isa.ScalarMemory) || code == isa.SGetBarrierState:
		on(scalar, scalarAccess, reg(isa.SDst))
	case inst.Encoding() == isa.LDSDIR:
		on(export, ldsDirect, reg(isa.VDst))
	case inst.Is(isa.LDS) && (inst.Is(isa.GWS) || inst.Field(isa.GDS) != 0):
		on(lds, gdsAccess, reg(isa.VDst))
		on(export, gdsData, reg(isa.VAddr), reg(isa.Data0), reg(isa.Data1), isa.Exec)
	case inst.Is(isa.LDS) && strings.HasPrefix(code.String(), "ds_bvh_stack"): // it also moves its stack pointer
		on(lds, ldsAccess, reg(isa.VDst), reg(isa.VAddr))
	case inst.Is(isa.LDS):
		on(lds, ldsAccess, reg(isa.VDst))
	case inst.Is(isa.Export):
		on(export, exportData, reg(isa.Src0), reg(isa.Src1), reg(isa.Src2), reg(isa.Src3), isa.Exec)
	case code == isa.SSendmsg || code == isa.SSendmsghalt || code == isa.SSendmsgRtnB32 || code == isa.SSendmsgRtnB64:
		on(scalar, message, reg(isa.SDst))
	case code == isa.SBarrierSignalIsfirst || code == isa.SBarrierLeave:
		on(scalar, barrierState, isa.SCC)
	case code == isa.SBarrierWait && !slices.ContainsFunc(w.state.operations, w.leavesBarrier):
		w.state.events[scalar] &^= barrierState
		w.state.operations = slices.DeleteFunc(w.state.operations, func(op operation) bool { return op.reg == isa.SCC })
	}
}

// leavesBarrier reports whether op is one whose SCC the wait for a barrier does not bring in.
func (w *walker) leavesBarrier(op operation) bool {
	return op.reg == isa.SCC && w.code[op.node].Inst.Op() == isa.SBarrierLeave
}

func (w *walker) issueVectorMemory(inst *isa.Inst, op operation) {
	result := inst.Operand(isa.VDst).Reg
	event := vectorAccess
	op.order = orderOf(inst)
	switch code := inst.Op(); {
	case code == isa.GlobalInv:
		event = invalidation
	case code == isa.GlobalWb || code == isa.GlobalWbinv:
		op.counter = store
	case code == isa.BufferWbinvl1 || code == isa.BufferWbinvl1Vol || code == isa.BufferGl0Inv || code == isa.BufferGl1Inv ||
		code == isa.BufferInv || code == isa.BufferInvl2 || code == isa.BufferWbl2:
		return
	case w.processor.StoreCounter && inst.Is(isa.Store) && !inst.Is(isa.Returning|isa.ToLDS):
		op.counter = store
	case w.processor.SplitCounters && op.order == samplerOrder:
		op.counter = sample
	case w.processor.SplitCounters && op.order == bvhOrder:
		op.counter = bvh
	}
	w.state.issue(event, op, result)
	if inst.Is(isa.Flat) && !w.flatIsGlobal {
		op.counter = lds
		w.state.issue(ldsAccess, op, result)
		if w.flatOutOfOrder {
			w.state.add(operation{counter: load})
			w.state.add(operation{counter: lds})
		}
	}
}
