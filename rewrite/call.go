package rewrite

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/isa"
)

// Call is a call of a compiled function from a site.
//
// The function runs in the lanes that are on. Compiled code needs one at least, so where EXEC is 0
// it runs in lane 0, and at Exit it runs in all that the wave started with.
type Call struct {
	Function *Function
	Args     []Arg
	Result   Result
	// SkipIdle leaves the call out where EXEC is 0. A Result in vector registers implies it.
	SkipIdle bool
}

// Call inserts a call for the nth tool. Around it, the registers are saved that are live and that the function changes.
func (p *Plan) Call(site Site, n int, call Call) {
	f := call.Function
	err := call.Result.check(f)
	switch set := p.Graph.Set; {
	case len(call.Args) != len(f.Params):
		err = fmt.Errorf("it has %d parameters and is given %d arguments", len(f.Params), len(call.Args))
	case f.Library.Target.Processor != set.Processor() || f.lanes != set.Lanes():
		err = fmt.Errorf("it is built for %v with %d lanes, and the kernel for %v with %d", f.Library.Target, f.lanes, p.Object.Target, set.Lanes())
	}
	if err != nil {
		p.refuse(fmt.Errorf("%s: %w", f.Name, err))
		return
	}
	p.keepFor(f)
	if site.kind == exit {
		p.keep(&p.kept.lanes, p.Graph.Set.Lanes()/32)
	}
	call.SkipIdle = call.SkipIdle || call.Result.reg != none && call.Result.reg.File != isa.Scalar
	p.Insert(site, func(b *Builder) {
		frame := frame{Builder: b, Call: call, at: site, context: Context{n * hostcall.ContextSize}}
		frame.switchesMode = f.usesFloats && (f.floatMode != floatMode(p.Kernel.Descriptor) || p.changesMode())
		b.withoutIndexing(site, frame.emit)
	})
}

// withoutIndexing turns GPR indexing off for body, if the site's block has turned it on.
func (b *Builder) withoutIndexing(site Site, body func()) {
	if b.state.Indexing && site.block != nil {
		for _, on := range slices.Backward(site.block.Insts[:site.index+1]) {
			if on.Op() == isa.SSetGprIdxOn {
				b.Emit(isa.SSetGprIdxOff)
				b.state.Indexing = false
				b.state.Live.Add(isa.M0)
				body()
				b.Emit(isa.SSetGprIdxOn, isa.Src0.Is(isa.M0.Operand()), isa.Imm.Is(on.Field(isa.Imm)))
				b.state.Indexing = true
				return
			}
		}
	}
	body()
}

func (f *frame) emit() {
	outer := f.site
	f.survey()
	f.IfObserved(func() {
		skip := f.NewLabel()
		if f.SkipIdle {
			f.Branch(isa.SCbranchExecz, skip)
		}
		f.saving(func() {
			f.passArguments()
			f.passInputs()
			f.jump()
			f.takeResult()
		})
		f.Bind(skip)
	})
	f.site = outer
}

func (f *frame) passArguments() {
	for i, arg := range f.Args {
		arg.emit(f, f.places[i].staged)
	}
	for _, place := range f.places {
		for i := 0; place.staged != place.final && i < int(place.final.Count); i++ {
			f.Op(isa.VMovB32, dword(place.final, i), dword(place.staged, i).Operand())
		}
	}
}

// inputs returns the registers, other than arguments, that the call sets for the function.
func (f *frame) inputs() []isa.Reg {
	fn, regs := f.Function, []isa.Reg{packetPointer, returnAddress}
	for _, r := range []isa.Reg{queuePointer, hiddenPointer, dispatchID, groupIDs, workItemIDs} {
		if fn.inputs.Has(r) && (r != groupIDs || f.kept.groups.number != 0) {
			regs = append(regs, r)
		}
	}
	if fn.stack > 0 {
		regs = append(regs, stackPointer)
	}
	if fn.stack > 0 && fn.bufferStack {
		regs = append(regs, stackBuffer)
	}
	return regs
}

func (f *frame) passInputs() {
	k, inputs := f.kept, f.inputs()
	for _, r := range inputs {
		f.pinned.Add(r)
	}
	offsetPacket := func(into isa.Reg, by int) {
		f.Op(isa.SAddU32, dword(into, 0), dword(packetPointer, 0).Operand(), number(by))
		f.Op(isa.SAddcU32, dword(into, 1), dword(packetPointer, 1).Operand(), zero)
	}
	for _, r := range inputs {
		switch r {
		case packetPointer:
			if f.Get(k.context, r); f.context.offset != 0 {
				offsetPacket(r, f.context.offset)
			}
		case hiddenPointer:
			offsetPacket(r, int(unsafe.Offsetof(layout.Hidden)))
		case queuePointer:
			f.Get(k.inputs[codeobj.QueuePointer], r)
		case dispatchID:
			f.Get(k.inputs[codeobj.DispatchID], r)
		case stackBuffer:
			f.Get(k.inputs[codeobj.ScratchBuffer], r)
		case groupIDs:
			f.Get(k.groups, r)
		case workItemIDs:
			f.withVector(f.workItems, use{reads: true}, func(ids isa.Reg) { f.Op(isa.VMovB32, r, ids.Operand()) })
		case stackPointer:
			f.Op(isa.SMovB32, r, number(f.placeStack()))
		}
	}
}

// placeStack puts the function's stack above the registers that are saved now, and returns its pointer.
func (f *frame) placeStack() int {
	const alignment = 16
	pool := f.pool
	bottom := pool.spillBase + 4*pool.keptDwords
	start := (bottom + 4*f.spilled + alignment - 1) &^ (alignment - 1)
	pool.spillDwords = max(pool.spillDwords, (start+f.Function.stack-bottom+3)/4)
	if f.Function.bufferStack {
		return start * f.set.Lanes()
	}
	return start
}

func (f *frame) jump() {
	low, high := dword(returnAddress, 0), dword(returnAddress, 1)
	f.loadScalars(returnAddress, packetPointer, int(unsafe.Offsetof(layout.Library)))
	f.waitForScalars()
	f.Op(isa.SAddU32, low, low.Operand(), number(int(f.Function.address)))
	f.Op(isa.SAddcU32, high, high.Operand(), zero)
	f.Op(isa.SSwappcB64, returnAddress, returnAddress.Operand())
}

func (f *frame) takeResult() {
	into := f.Result.reg
	if v := f.Result.value; v.number != 0 {
		into = part(f.temp, 0, v.dwords)
		defer f.Put(v, into)
	} else if into.File != isa.Accumulator && !f.pool.kernel.Has(into) {
		return // the kernel would never see it, and something of ours may lie there
	}
	op := [...]isa.Op{isa.Scalar: isa.VReadfirstlaneB32, isa.Vector: isa.VMovB32, isa.Accumulator: isa.VAccvgprWriteB32}[into.File]
	for i := int(into.Count) - 1; i >= 0; i-- { // from the top, in case it overlaps the result
		f.Op(op, dword(into, i), isa.V(i, 1).Operand())
	}
}
