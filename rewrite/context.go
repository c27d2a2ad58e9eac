package rewrite

import (
	"errors"
	"unsafe"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/isa"
)

// Context is where a tool's code finds what the launcher has set for one dispatch.
type Context struct{ offset int }

// Context returns the context of the nth tool, and makes each wave keep what Builder.Send needs.
func (p *Plan) Context(n int) Context {
	p.keep(&p.kept.context, 2)
	p.keep(&p.kept.wave, 2)
	return Context{n * hostcall.ContextSize}
}

// kept is what a wave notes as it starts, for inserted code. A zero value is not wanted.
type kept struct {
	context, wave WaveValue
	lanes         WaveValue // EXEC
	groups        WaveValue // x, y and z
	inputs        [codeobj.GroupX]WaveValue
	workItems     bool // the three ids, packed in a vector
	groupsInTTMP  bool
}

func (p *Plan) keep(v *WaveValue, dwords int) {
	if v.number == 0 {
		*v = p.NewWaveValue(dwords)
	}
}

// layout names the fields of a context, for their offsets.
var layout hostcall.Context

// IfObserved skips body when a file that was instrumented ahead of time runs without wavegraft,
// and so has no context. In other code it adds nothing.
func (b *Builder) IfObserved(body func()) {
	if !b.inPlace || b.observed {
		body()
		return
	}
	observed, done := b.NewLabel(), b.NewLabel()
	l := b.open(Need{Pairs: 1, SCC: true})
	b.Get(b.kept.context, l.Pairs[0])
	b.Op(isa.SCmpLgU64, none, l.Pairs[0].Operand(), zero)
	b.Branch(isa.SCbranchScc1, observed)
	b.close(l)
	b.Branch(isa.SBranch, done)
	b.Bind(observed)
	b.close(l)
	b.observed = true
	body()
	b.observed = false
	b.Bind(done)
}

// Parameters loads dwords of the tool's parameters for this dispatch into borrowed SGPRs, from the
// dword first on, and waits for them. It belongs within IfObserved.
func (b *Builder) Parameters(c Context, into isa.Reg, first int) {
	if first < 0 || 4*(first+int(into.Count)) > int(unsafe.Sizeof(layout.Parameters)) {
		b.fail(errors.New("a tool has 24 dwords of parameters"))
	}
	b.Read(b.kept.context, func(base isa.Reg) {
		b.loadScalars(into, base, c.offset+int(unsafe.Offsetof(layout.Parameters))+4*first)
		b.waitForScalars()
	})
}

// WaveID puts the wave's number within its dispatch into a borrowed pair. It belongs within IfObserved.
func (b *Builder) WaveID(_ Context, into isa.Reg) { b.Get(b.kept.wave, into) }

func (b *Builder) loadScalars(into, base isa.Reg, offset int) {
	byPairs(into, into, func(at, n int) {
		b.Emit([...]isa.Op{1: isa.SLoadDword, 2: isa.SLoadDwordx2}[n], isa.SDst.Is(part(into, at, n).Operand()),
			isa.SBase.Is(base.Operand()), isa.Offset.Is(int64(offset+4*at)))
	})
}

// LoadFresh loads one, two or four SGPRs from host memory past the GPU's caches, and does not wait.
func (b *Builder) LoadFresh(into, base isa.Reg, offset int) {
	op, ok := map[uint16]isa.Op{1: isa.SLoadDword, 2: isa.SLoadDwordx2, 4: isa.SLoadDwordx4}[into.Count]
	if !ok {
		b.fail(errors.New("a scalar load takes one, two or four SGPRs"))
	}
	b.Emit(op, append([]isa.Arg{isa.SDst.Is(into.Operand()), isa.SBase.Is(base.Operand()), isa.Offset.Is(int64(offset))}, b.dialect.freshScalar...)...)
}

func (b *Builder) waitForScalars() {
	wait := isa.NoWaits
	wait.Scalar = 0
	b.Wait(wait)
}

// findContext takes the context's address from the dispatch packet, or 0 if it holds none.
func (b *Builder) findContext(into, packet isa.Reg) {
	high := dword(into, 1)
	b.loadScalars(into, packet, hostcall.PacketContext)
	b.waitForScalars()
	b.Op(isa.SXorB32, high, high.Operand(), number(hostcall.ContextTag<<(hostcall.TagShift-32)))
	b.Op(isa.SCmpLtU32, none, high.Operand(), number(1<<(hostcall.TagShift-32)))
	b.Op(isa.SCselectB64, into, into.Operand(), zero)
}

// numberWave works out what wave_id() does in wavegraft.h. groups holds the workgroup's three ids,
// and workItems those of the wave's first lane, packed.
func (b *Builder) numberWave(context, groups, workItems isa.Reg) {
	b.Borrow(Need{Pairs: 5, SGPRs: 2}, func(t Temps) {
		id, item, temp := t.Pairs[4], t.SGPRs[0], t.SGPRs[1]
		low, high := dword(id, 0), dword(id, 1)
		mulAdd := func(sum, factor, addend isa.Reg) {
			b.Op(isa.SMulI32, sum, sum.Operand(), factor.Operand())
			b.Op(isa.SAddU32, sum, sum.Operand(), addend.Operand())
		}
		var count, size [2]isa.Reg
		shape := int(unsafe.Offsetof(layout.Shape))
		for axis := range count {
			at := shape + axis*int(unsafe.Sizeof(layout.Shape.X))
			b.loadScalars(t.Pairs[2*axis], context, at)
			b.loadScalars(dword(t.Pairs[2*axis+1], 0), context, at+int(unsafe.Offsetof(layout.Shape.X.LastSize)))
			count[axis], size[axis] = dword(t.Pairs[2*axis], 0), dword(t.Pairs[2*axis], 1)
		}
		perGroup := dword(t.Pairs[1], 1)
		b.loadScalars(perGroup, context, shape+int(unsafe.Offsetof(layout.Shape.WavesPerGroup)))
		b.waitForScalars()

		field := func(into isa.Reg, axis int) {
			b.Op(isa.SBfeU32, into, workItems.Operand(), number(workItemBits<<16|axis*workItemBits))
		}
		field(item, 2)
		for axis := 1; axis >= 0; axis-- {
			b.Op(isa.SAddU32, temp, dword(groups, axis).Operand(), one)
			b.Op(isa.SCmpEqU32, none, temp.Operand(), count[axis].Operand())
			b.Op(isa.SCselectB32, size[axis], dword(t.Pairs[2*axis+1], 0).Operand(), size[axis].Operand())
			field(temp, axis)
			mulAdd(item, size[axis], temp)
		}
		b.Op(isa.SLshrB32, item, item.Operand(), number(4+b.set.Lanes()/32))

		b.Op(isa.SMovB32, low, dword(groups, 2).Operand())
		b.Op(isa.SMovB32, high, zero)
		for _, step := range [][2]isa.Reg{{count[1], dword(groups, 1)}, {count[0], dword(groups, 0)}, {perGroup, item}} {
			b.Op(isa.SMulHiU32, temp, low.Operand(), step[0].Operand())
			mulAdd(high, step[0], temp)
			mulAdd(low, step[0], step[1])
			b.Op(isa.SAddcU32, high, high.Operand(), zero)
		}
		b.Put(b.kept.wave, id)
	})
}
