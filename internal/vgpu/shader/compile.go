package shader

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// hotRuns is how often a block is interpreted before it pays to compile it.
const hotRuns = 48

// heat is what all nodes of a block share on the way to native code.
type heat struct {
	runs atomic.Int32
	code atomic.Pointer[compiled]
}

// compiled is a block's native code, by step.
type compiled struct {
	entries []native.Entry
	windows []int // that which the step looks at, or noWindow
	floats  bool
}

const noWindow = -1

// emitter adds an instruction's native code, or reports that it cannot.
type emitter func(b *native.Builder) bool

// execute runs the steps of a block: natively where it can, and each of the others on its own.
func (w *wave) execute(n *node) {
	if w.mode&modeVSkip != 0 {
		w.skipVectors(n)
		return
	}
	code := n.compiled()
	if code == nil {
		for i, step := range n.steps {
			w.step = i
			step(w)
		}
		return
	}
	for i := 0; i < len(n.steps); i++ {
		window := noWindow
		if code.entries[i] != 0 && (w.usual || !code.floats && w.mode&modeIndexing == 0) {
			if i = native.Enter(code.entries[i], &w.s, &w.Frame); i == len(n.steps) {
				w.step = i
				return
			}
			window = code.windows[i]
		}
		w.step = i
		if n.steps[i](w); window != noWindow {
			w.worker.aim(window)
		}
	}
}

func (n *node) compiled() *compiled {
	if n.heat == nil {
		return nil
	}
	code := n.heat.code.Load()
	if code == nil && n.heat.runs.Add(1) == hotRuns {
		code = n.program.compile(&n.block)
		n.heat.code.Store(code)
	}
	return code
}

func (p *program) compile(b *block) *compiled {
	p.mu.Lock()
	defer p.mu.Unlock()
	builder, code := native.NewBuilder(p.lanes), &compiled{}
	add := func(emit emitter, window int) {
		builder.Step(func() bool { return emit != nil && emit(builder) })
		code.windows = append(code.windows, window)
	}
	for _, in := range b.insts {
		t := translator{program: p, Inst: in.Inst, next: in.pc + uint64(in.Size()), window: noWindow}
		main := t.translate()
		for range t.preludes {
			add(nil, noWindow)
		}
		if main != nil {
			add(t.emit, t.window)
		}
	}
	for len(code.windows) < len(b.steps) { // the failure to fetch more
		add(nil, noWindow)
	}
	var err error
	if code.entries, err = builder.Finish(p.arena); err != nil {
		clear(code.entries) // the system grants no executable memory, so the interpreter goes on
	}
	code.floats = builder.Floats
	return code
}

// takeWindow gives the instruction an entry in the workers' tables. Stores have the odd ones, which are writable.
func (t *translator) takeWindow(store bool) int {
	t.windowsTaken++
	t.window = (2*t.windowsTaken + int(bit(store))) % native.NumWindows
	return t.window
}

// aim points a window at the range that the last access went to.
func (wk *worker) aim(window int) {
	r := wk.lastRegion
	if r == nil || r.Data == nil || window%2 == 1 && r.Access == memory.ReadOnly {
		return
	}
	const reach = 1 << 29
	offset := wk.lastAddress - r.Address
	first := offset - min(offset, reach)
	wk.windows[window] = native.Window{Address: r.Address + first, Size: min(r.Size-first, 2*reach), Host: &r.Data[first]}
	wk.aimed = true
}

// forgetUnmapped closes the windows if any range has left the address space.
func (wk *worker) forgetUnmapped() {
	if unmaps := wk.launch.device.space.Unmaps(); unmaps != wk.unmaps {
		wk.unmaps = unmaps
		wk.closeWindows()
	}
}

func (wk *worker) closeWindows() {
	if wk.aimed {
		wk.windows, wk.aimed = [native.NumWindows]native.Window{}, false
	}
}

func (w *wave) setFrame(l *launch) {
	descriptor := l.Scratch.Descriptor
	w.Vectors, w.Windows = &w.v[0], &w.worker.windows
	w.LDS = native.Window{Size: uint64(len(w.group.lds)), Host: unsafe.SliceData(w.group.lds)}
	w.Scratch, w.ScratchFormat = native.Window{}, [2]uint32{descriptor[1] >> 16, descriptor[3]}
	if b := decodeBuffer(descriptor, l.device.traits, false); !b.interleaves(w.lanes) {
		w.ScratchFormat[0] = math.MaxUint32 // which no descriptor matches
	}
	if l.scratchBytes != 0 {
		slot := w.worker.bytes(w.scratch, l.scratchBytes, true)
		w.Scratch = native.Window{Address: w.scratch, Size: uint64(len(slot)), Host: unsafe.SliceData(slot)}
	}
}

func (s *scalarSource) native() native.Operand {
	if s.mask == 0 || s.index == sNull {
		return native.Operand{Value: s.constant, Wide: s.constant>>32 != 0, Shape: simd.Unchanged}
	}
	return native.Operand{Kind: native.Scalar, Index: int(s.index), Wide: s.mask>>32 != 0, Shape: simd.Unchanged}
}

func (r scalarResult) native() native.Result {
	if r == discard {
		return native.Result{}
	}
	return native.Result{Index: int(r.low), Dwords: 1 + int(bit(r.high != sDiscard))}
}

func (s *source) native() (o native.Operand, ok bool) {
	switch {
	case s.scalar != nil:
		o = s.scalar.native()
	case s.constant != nil:
		o.Value = uint64(s.constant[0][0]) | uint64(s.constant[1][0])<<32
	default:
		o = native.Operand{Kind: native.Vector, Index: s.reg}
	}
	narrowed := o.Kind == native.Scalar && s.top == 1 && !o.Wide
	if o.Wide, o.Shape = s.top == 1, simd.Unchanged; s.shaped {
		o.Shape = s.shape
	}
	return o, s.moves == nil && s.convert == nil && !narrowed
}

// together emits operations that all read before any writes.
func together(ops ...*vectorOp) emitter {
	return func(b *native.Builder) bool {
		list := make([]native.VectorOp, len(ops))
		for i, v := range ops {
			if v == nil || v.output != (alu.Output{}) {
				return false
			}
			list[i] = native.VectorOp{
				Name: v.op.Name, Floats: v.op.HasFloats(), MaskIn: v.maskIn.native(), MaskOut: [2]native.Result{v.maskOut.native(), v.execOut.native()},
				Dst: v.dst.reg, Dwords: v.dst.dwords, Shape: simd.Unchanged, Keep: v.dst.keep,
			}
			if v.dst.partial {
				list[i].Shape = v.dst.shape
			}
			for k := range v.src {
				var ok bool
				if list[i].Src[k], ok = v.src[k].native(); !ok {
					return false
				}
			}
		}
		return b.Vector(list...)
	}
}

// native describes a plain load or store of whole dwords, or a load of less.
func (a *access) native(offset int64) (native.Access, bool) {
	n := native.Access{Store: a.writes(), Reg: max(a.data, a.result), Dwords: divideUp(a.size, 4), Offset: int32(offset), Shape: simd.Unchanged}
	if a.size < 4 {
		unused := 32 - 8*uint32(a.size)
		n.Shape.Left, n.Keep = unused, a.keep
		n.Shape.Right, n.Shape.SignedRight = bit(!a.signed)*(unused-a.shift), bit(a.signed)*(unused-a.shift)
	}
	return n, a.atomic == nil && (a.size >= 4 || !a.writes())
}

// nativeVector returns a vector register operand, or zero if the instruction has none in that role.
func (t *translator) nativeVector(role isa.Role) native.Operand {
	if !t.has(role) {
		return native.Operand{Shape: simd.Unchanged}
	}
	return native.Operand{Kind: native.Vector, Index: t.vectorIndex(role), Wide: t.Operand(role).Reg.Count == 2, Shape: simd.Unchanged}
}
