package verify

import (
	"cmp"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
)

// routine is a kernel, or a function that follows the calling convention. It is checked once,
// however many kernels call it.
type routine struct {
	once    sync.Once
	usage   usage
	callees []uint64 // the routines that it calls directly
}

type routineKey struct {
	address uint64
	lanes   int
}

// checkCallTree checks a kernel and all that it calls directly, and returns what they use together.
func (c *checker) checkCallTree(g *flow.Graph, kernel string) *usage {
	if g.Entry == nil {
		return &usage{}
	}
	root := &routine{}
	c.checkRoutine(root, g, g.Entry, kernel, true)
	seen := map[uint64]bool{}
	for work := root.callees; len(work) > 0; work = work[1:] {
		i, found := slices.BinarySearchFunc(g.Blocks, work[0], func(b *flow.Block, address uint64) int {
			return cmp.Compare(b.Address(), address)
		})
		if found && !seen[work[0]] {
			seen[work[0]] = true
			callee := c.routine(g, g.Blocks[i], kernel)
			root.usage.merge(&callee.usage)
			work = append(work, callee.callees...)
		}
	}
	return &root.usage
}

// routine returns the function that starts at entry, once it has been checked.
func (c *checker) routine(g *flow.Graph, entry *flow.Block, kernel string) *routine {
	key := routineKey{entry.Address(), g.Set.Lanes()}
	c.mutex.Lock()
	r := c.routines[key]
	if r == nil {
		r = &routine{}
		c.routines[key] = r
	}
	c.mutex.Unlock()
	r.once.Do(func() { c.checkRoutine(r, g, entry, kernel, false) })
	return r
}

func (c *checker) checkRoutine(r *routine, g *flow.Graph, entry *flow.Block, name string, isKernel bool) {
	b := bodies.Get().(*body)
	defer bodies.Put(b)
	b.checker, b.set, b.name = c, g.Set, name
	r.callees = b.gather(g, entry, isKernel)
	for _, piece := range b.pieces {
		if block := piece.block; block.Address() == block.Function.Address {
			c.enter(block.Address())
		}
		b.checkExit(piece.block)
	}
	b.checkInstructions(&r.usage)
	b.checkHazards()
	b.checkWaits()
	for _, piece := range b.pieces {
		piece.block = nil // not reached, for the next user
	}
}

func opensAsCompiled(b *flow.Block) bool {
	_, compiled := b.Opening()
	return compiled
}

// body is all that a routine can execute short of a call to another: its own blocks, whatever it jumps
// to, and for each call of a subroutine that ignores the calling convention, a copy of that.
type body struct {
	*checker
	set  *isa.Set
	name string

	pieces    []*piece
	own       []piece          // the routine's own, by block index
	copies    map[place]*piece // those of subroutines
	preds     []int32
	calls     []call // of subroutines; the first stands for the routine itself
	copied    int    // instructions of subroutines
	nodes     []listing.Node
	ownNodes  int      // those before the copies of subroutines
	addresses []uint64 // of the nodes
	accesses  []isa.Access
}

var bodies = sync.Pool{New: func() any { return new(body) }}

// place is a block within one call.
type place struct {
	block *flow.Block
	call  int
}

type call struct {
	back  place
	depth int
}

type piece struct {
	place
	preds    []*piece
	entry    listing.Entry
	tailCall bool
	last     int32 // node
}

// Subroutines deeper or longer than this are taken to follow the calling convention.
const (
	deepestSubroutine = 3
	mostCopied        = 1 << 20
)

// gather fills the body in, and returns the routines that it calls.
func (b *body) gather(g *flow.Graph, entry *flow.Block, isKernel bool) (callees []uint64) {
	b.pieces, b.calls, b.copied = b.pieces[:0], append(b.calls[:0], call{}), 0
	b.own, b.copies = slices.Grow(b.own[:0], len(g.Blocks))[:len(g.Blocks)], map[place]*piece{}
	root := b.reach(nil, place{entry, 0})
	if root.entry = listing.FunctionEntry; isKernel {
		root.entry = listing.KernelEntry
	}
	for i := 0; i < len(b.pieces); i++ {
		p := b.pieces[i]
		block, within := p.block, b.calls[p.call]
		next, target := place{block.Next, p.call}, place{block.Target, p.call}
		isRoutine := block.Exit != flow.Branch && block.Target != nil && opensAsCompiled(block.Target)
		switch {
		case block.Exit == flow.Call && !isRoutine && block.Target != nil && within.depth < deepestSubroutine && b.copied < mostCopied:
			b.calls = append(b.calls, call{next, within.depth + 1})
			b.reach(p, place{block.Target, len(b.calls) - 1})
		case block.Exit == flow.Call:
			if block.Target != nil {
				callees = append(callees, block.Target.Address())
			}
			b.reach(p, next)
		case block.Exit == flow.Jump && isRoutine && block.Target.Address() == block.Target.Function.Address && block.Target.Function != block.Function:
			p.tailCall, callees = true, append(callees, block.Target.Address())
		case block.Exit == flow.Return && p.call > 0:
			b.reach(p, within.back)
		case block.Exit == flow.IndirectJump:
			p.tailCall = true
			for _, to := range g.Indirect { // in a kernel, it may pick from a table of branches
				if isKernel && block.Function == entry.Function && to.Function == block.Function && to.Address() != to.Function.Address {
					b.reach(p, place{to, p.call})
				}
			}
		default:
			b.reach(p, target)
			b.reach(p, next)
		}
	}
	b.layOut()
	return callees
}

func (b *body) reach(from *piece, to place) *piece {
	if to.block == nil {
		return nil
	}
	p := &b.own[to.block.Index]
	if to.call > 0 {
		if p = b.copies[to]; p == nil {
			p = new(piece)
			b.copies[to], b.copied = p, b.copied+len(to.block.Insts)
		}
	}
	if p.block == nil {
		*p = piece{place: to, preds: p.preds[:0]}
		b.pieces = append(b.pieces, p)
	}
	if from != nil && (len(p.preds) == 0 || p.preds[len(p.preds)-1] != from) {
		p.preds = append(p.preds, from)
	}
	return p
}

// layOut turns the pieces into nodes.
func (b *body) layOut() {
	slices.SortFunc(b.pieces, func(x, y *piece) int {
		return cmp.Or(cmp.Compare(x.call, y.call), cmp.Compare(x.block.Index, y.block.Index))
	})
	count := 0
	for _, p := range b.pieces {
		count += len(p.block.Insts)
	}
	b.nodes, b.addresses = slices.Grow(b.nodes[:0], count), slices.Grow(b.addresses[:0], count)
	edges := 0
	for _, p := range b.pieces {
		first, insts := len(b.nodes), p.block.Insts
		b.nodes = append(b.nodes, make([]listing.Node, len(insts))...)
		for i := range insts {
			b.nodes[first+i].Inst, b.addresses = insts[i].Inst, append(b.addresses, insts[i].Address)
		}
		if p.call == 0 {
			b.ownNodes = len(b.nodes)
		}
		p.last, edges = int32(len(b.nodes)-1), edges+len(p.preds)
		b.nodes[p.last].TailCall = p.tailCall
	}
	b.preds = slices.Grow(b.preds[:0], edges+1)
	preds := b.preds
	for _, p := range b.pieces {
		for _, from := range p.preds {
			preds = append(preds, from.last)
		}
		first := &b.nodes[int(p.last)+1-len(p.block.Insts)]
		first.Preds, first.Entry = preds[:len(preds):len(preds)], p.entry
		preds = preds[len(preds):]
	}
}

func (b *body) inst(node int) flow.Inst {
	return flow.Inst{Inst: b.nodes[node].Inst, Address: b.addresses[node]}
}

func (b *body) reportAt(node int, rule Rule, format string, args ...any) {
	b.report(b.name, b.inst(node), rule, format, args...)
}
