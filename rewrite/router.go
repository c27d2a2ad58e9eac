package rewrite

import (
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// router translates the target of indirect calls or jumps. Function pointers keep the
// values that they have in the original, and lead to the moved code only at this step.
type router struct {
	start  Label
	target isa.Reg
	jumps  bool
	origin uint64
	live   flow.RegSet // at any of the places that use it
}

var errNoRouteRegisters = errors.New("an indirect call or jump leaves neither SCC nor an SGPR pair free")

// route emits the indirect call or jump that ends a block.
func (m *mover) route(block *flow.Block, state flow.State) {
	last := block.Last()
	target, link := last.Operand(isa.Src0).Reg, last.Operand(isa.SDst).Reg
	if target.File != isa.Scalar || state.Live.Has(isa.SCC) {
		m.fail(errNoRouteRegisters)
		return
	}
	state.Live.Add(link)
	m.site = site{state: state}
	if link.Overlaps(target) {
		spare := m.deadPair()
		m.Op(isa.SMovB64, spare, target.Operand())
		target = spare
	}
	r := m.routerFor(target, block.Exit == flow.IndirectJump)
	r.live.Merge(&state.Live)
	if r.jumps {
		m.Branch(isa.SBranch, r.start)
	} else {
		m.call(link, r.start, state)
	}
}

// deadPair returns an SGPR pair that need not be restored.
func (m *mover) deadPair() isa.Reg {
	l := &loan{}
	for _, at := range [...]price{nothing, occupancy} {
		if pair, ok := m.spare(l, isa.Scalar, 2, at); ok {
			if l.waits {
				m.waitForResults()
			}
			return pair
		}
	}
	m.fail(errNoRouteRegisters)
	return isa.VCC
}

func (m *mover) routerFor(target isa.Reg, jumps bool) *router {
	for _, r := range m.routers {
		if r.target == target && r.jumps == jumps {
			return r
		}
	}
	r := &router{start: m.NewLabel(), target: target, jumps: jumps, origin: m.origin}
	m.routers = append(m.routers, r)
	return r
}

func (m *mover) emitRouter(r *router) {
	m.origin, m.site = r.origin, site{state: flow.State{Live: r.live}}
	m.pinned.Add(r.target)
	m.beginSymbol(fmt.Sprintf("wavegraft.route.%d", len(m.symbols)))
	m.Bind(r.start)
	m.waitForResults()

	outer := m.site
	offset, elsewhere, leave := m.deadPair(), m.NewLabel(), m.NewLabel()
	m.originalAddress(offset, 0)
	m.subtract(offset, r.target, offset)
	m.Op(isa.SCmpLgU32, none, dword(offset, 1).Operand(), zero)
	m.Branch(isa.SCbranchScc1, elsewhere)
	m.search(dword(offset, 0), m.plan.Graph.Indirect, elsewhere)

	m.Bind(elsewhere)
	if r.jumps { // older compilers return through any pair: to moved code, which lies in front of this
		outside := m.NewLabel()
		m.pcRelative(offset, labelLow, int64(m.starts[m.plan.Graph.Entry.Function.Blocks[0].Index]))
		m.subtract(offset, r.target, offset)
		m.Branch(isa.SCbranchScc1, outside)
		m.getPC(offset)
		m.subtract(offset, r.target, offset)
		m.Branch(isa.SCbranchScc1, leave)
		m.Bind(outside)
	}
	m.site = outer
	m.Add(m.plan.uncounted, one)
	m.Bind(leave)
	m.Op(isa.SSetpcB64, none, r.target.Operand())
}

// subtract leaves the borrow in SCC.
func (m *mover) subtract(result, a, b isa.Reg) {
	m.Op(isa.SSubU32, dword(result, 0), dword(a, 0).Operand(), dword(b, 0).Operand())
	m.Op(isa.SSubbU32, dword(result, 1), dword(a, 1).Operand(), dword(b, 1).Operand())
}

// search branches to the block whose original address is in offset, by bisection.
func (m *mover) search(offset isa.Reg, blocks []*flow.Block, missing Label) {
	const few = 3
	if len(blocks) <= few {
		for _, block := range blocks {
			m.Op(isa.SCmpEqU32, none, offset.Operand(), isa.Const(int64(block.Address())))
			m.Branch(isa.SCbranchScc1, m.arrivals[block.Index])
		}
		m.Branch(isa.SBranch, missing)
		return
	}
	half, upper := len(blocks)/2, m.NewLabel()
	m.Op(isa.SCmpGeU32, none, offset.Operand(), isa.Const(int64(blocks[half].Address())))
	m.Branch(isa.SCbranchScc1, upper)
	m.search(offset, blocks[:half], missing)
	m.Bind(upper)
	m.search(offset, blocks[half:], missing)
}
