package shader

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/isa"
)

// past is what the strict checks need to know of the path that led to an instruction.
type past struct {
	inFlight inflight.State
	recent   []located // as far back as a wait state can be owed
}

// node is a block as reached with one past. Loads in flight and wait states follow from the path
// alone, so they are checked once, when a wave first takes an edge, and the edge is remembered.
type node struct {
	block   // a copy, whose steps end in a fault if a check failed
	program *program
	after   past // without the last instruction, if the block is routed
	edges   atomic.Pointer[edge]
}

type edge struct {
	pc    uint64
	route inflight.Route
	to    *node
	next  *edge
}

// maxNodes bounds the memory for code with very many paths. Beyond it the nodes are forgotten and made anew.
const maxNodes = 1 << 17

func (n *node) successor(pc uint64, route inflight.Route) *node {
	for e := n.edges.Load(); e != nil; e = e.next {
		if e.pc == pc && e.route == route {
			return e.to
		}
	}
	return n.link(pc, route)
}

func (n *node) link(pc uint64, route inflight.Route) *node {
	p := n.program
	p.mu.Lock()
	defer p.mu.Unlock()
	before := past{n.after.inFlight.Clone(), n.after.recent}
	if n.routed {
		last := n.insts[len(n.insts)-1]
		before.inFlight.Issue(p.counters, last.Inst, last.pc, route)
	}
	to := p.nodeAt(pc, before)
	n.edges.Store(&edge{pc, route, to, n.edges.Load()})
	return to
}

func (p *program) entryAt(pc uint64) *node {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[pc] == nil {
		n := p.nodeAt(pc, past{})
		p.entries[pc] = n
	}
	return p.entries[pc]
}

func (p *program) nodeAt(pc uint64, before past) *node {
	key := binary.AppendUvarint(binary.AppendUvarint(make([]byte, 0, 128), pc), uint64(len(before.recent)))
	for _, in := range before.recent {
		key = binary.AppendVarint(key, int64(in.pc-pc))
	}
	key = before.inFlight.AppendKey(key)
	if n := p.nodes[string(key)]; n != nil {
		return n
	}
	if len(p.nodes) >= maxNodes {
		for _, n := range p.nodes {
			n.edges.Store(nil)
		}
		clear(p.nodes)
		clear(p.entries)
	}
	n := &node{block: *p.blockAt(pc), program: p, after: before}
	n.check()
	p.nodes[string(key)] = n
	return n
}

// check walks n.after through the block.
func (n *node) check() {
	p, inFlight, window := n.program, &n.after.inFlight, n.program.hazards.Window()
	executed := make([]isa.Inst, 0, len(n.after.recent)+len(n.insts))
	for _, in := range n.after.recent {
		executed = append(executed, in.Inst)
	}
	for i, in := range n.insts {
		if err := inFlight.Check(p.counters, in.Inst); err != nil {
			n.failAt(i, failing(MissingWait, "%v", err))
			return
		}
		if !n.spaced || i < window {
			if states, rule := p.hazards.Missing(executed, in.Inst); states > 0 {
				n.failAt(i, failing(MissingWaitState, "%d more needed: %s", states, rule))
				return
			}
		}
		executed = append(executed, in.Inst)
		if !n.routed || i < len(n.insts)-1 {
			inFlight.Issue(p.counters, in.Inst, in.pc, 0)
		}
	}
	p.blocks[n.pc].spaced = true
	n.after.recent = recentOf(slices.Concat(n.after.recent, n.insts), window)
}

// recentOf keeps the instructions that can still be owed wait states. Only matrix instructions are owed many, so
// forgetting the rest early makes for far fewer nodes. Compilers count none across calls and returns.
func recentOf(executed []located, window int) []located {
	const shortWindow = 6
	if len(executed) == 0 || executed[len(executed)-1].Is(isa.Indirect|isa.Call) {
		return nil
	}
	executed = executed[max(len(executed)-window, 0):]
	for len(executed) > shortWindow && !executed[0].Is(isa.Matrix) {
		executed = executed[1:]
	}
	return slices.Clone(executed)
}

// failAt puts a failure in the place of instruction i and those after it.
func (n *node) failAt(i int, failure step) {
	n.heat = nil
	kept, _ := slices.BinarySearch(n.origins, i)
	n.steps, n.origins = append(n.steps[:kept:kept], failure), append(n.origins[:kept:kept], i)
}

// locate returns the address and text of the instruction that a step belongs to.
func (n *node) locate(step int) (uint64, string) {
	i := len(n.insts) - 1
	if step < len(n.origins) {
		i = n.origins[step]
	}
	if i >= len(n.insts) {
		return n.end, ""
	}
	return n.insts[i].pc, n.insts[i].String()
}
