package tool

import (
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/conserve"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
)

// network is a kernel's control flow with the blocks as edges, in which waves are neither
// made nor lost. Node 0 is the outside: waves and calls come from it, and ends and
// returns lead back. The first edges are the blocks, in order, and the next is the entry.
type network struct {
	nodes int
	edges []conserve.Edge
	sites []rewrite.Site
	costs []float64 // instructions that a wave is expected to spend on a counter there
}

const outside = 0

func startOf(block *flow.Block) int {
	if block == nil {
		return outside
	}
	return 1 + block.Index
}

func newNetwork(g *flow.Graph) *network {
	most := 3*len(g.Blocks) + 1
	n := &network{1 + len(g.Blocks), make([]conserve.Edge, 0, most), make([]rewrite.Site, 0, most), make([]float64, 0, most)}
	often := frequencies(g)
	// A call comes back as often as it was made, unless a callee can end the wave.
	callsReturn := !slices.ContainsFunc(g.Blocks, func(b *flow.Block) bool { return b.InCallee && b.Exit == flow.End })
	isCall := func(block *flow.Block) bool { return block.Exit == flow.Call || block.Exit == flow.IndirectCall }
	for _, block := range g.Blocks {
		end := outside
		switch {
		case block.Exit == flow.Branch:
			end = n.nodes
			n.nodes++
		case block.Exit == flow.Jump:
			end = startOf(block.Target)
		case block.Exit == flow.FallThrough, isCall(block) && callsReturn:
			end = startOf(block.Next)
		}
		n.add(startOf(block), end, rewrite.Within(block), often[block.Index], 0)
	}
	n.add(outside, startOf(g.Entry), rewrite.Entry(), 0, 0)
	n.costs[len(g.Blocks)] = -1 // always counted, since it is free and gives the waves

	// On a tie a block is the better place, because the counter can choose its spot there.
	const tie, detour = 0.01, 1
	for _, block := range g.Blocks {
		end, weight := n.edges[block.Index].To, often[block.Index]
		if block.Exit == flow.Branch {
			taken := takenShare(block)
			n.add(end, startOf(block.Target), rewrite.Taken(block), weight*taken, detour)
			n.add(end, startOf(block.Next), rewrite.Next(block), weight*(1-taken), tie)
		}
		if isCall(block) && !callsReturn && block.Next != nil {
			n.add(outside, startOf(block.Next), rewrite.Next(block), weight, tie)
		}
		if block.Called {
			n.add(outside, startOf(block), rewrite.Called(block), weight, detour)
		}
	}
	return n
}

func (n *network) add(from, to int, site rewrite.Site, often, extra float64) {
	instructions := float64(1+min(site.Depth(), 1)) + extra
	n.edges = append(n.edges, conserve.Edge{From: from, To: to})
	n.sites, n.costs = append(n.sites, site), append(n.costs, often*instructions)
}

// count places the counters, and returns that of each edge, or 0 where it can be derived.
func (n *network) count(plan *rewrite.Plan) []rewrite.Counter {
	counters := make([]rewrite.Counter, len(n.edges))
	for i, counted := range conserve.Choose(n.nodes, n.edges, n.costs) {
		if counted {
			counters[i] = plan.Count(n.sites[i])
		}
	}
	return counters
}

// trips is how often a loop is guessed to go round.
const trips = 8

// takenShare guesses how often a branch is taken.
func takenShare(block *flow.Block) float64 {
	if block.Target == nil {
		return 0
	}
	if block.Next == nil {
		return 1
	}
	switch taken, next := flow.SharedDepth(block, block.Target), flow.SharedDepth(block, block.Next); {
	case taken > next:
		return 1 - 1.0/trips
	case taken < next:
		return 1.0 / trips
	}
	switch block.Last().Op() {
	case isa.SCbranchExecz: // some lane of a wave usually wants to go in
		return 0.25
	case isa.SCbranchExecnz:
		return 0.75
	}
	return 0.5
}

// frequencies guesses how often a wave runs each block.
func frequencies(g *flow.Graph) []float64 {
	often, seen := make([]float64, len(g.Blocks)), make([]bool, len(g.Blocks))
	var order []*flow.Block
	var visit func(*flow.Block)
	visit = func(block *flow.Block) {
		if block != nil && !seen[block.Index] {
			seen[block.Index] = true
			if block.Exit != flow.Call {
				visit(block.Target)
			}
			visit(block.Next)
			order = append(order, block)
		}
	}
	for _, block := range g.Blocks {
		if block == g.Entry || block.Called {
			often[block.Index] = math.Pow(trips, float64(rewrite.Within(block).Depth()))
			visit(block)
		}
	}
	// In reverse postorder only the edges that close a loop lead to a block that is done.
	for _, block := range slices.Backward(order) {
		seen[block.Index] = false
		pass := func(to *flow.Block, share float64) {
			if to != nil && seen[to.Index] {
				entered := flow.SharedDepth(to, to) - flow.SharedDepth(block, to)
				often[to.Index] += often[block.Index] * share * math.Pow(trips, float64(entered))
			}
		}
		switch block.Exit {
		case flow.Branch:
			pass(block.Target, takenShare(block))
			pass(block.Next, 1-takenShare(block))
		case flow.Jump:
			pass(block.Target, 1)
		default:
			pass(block.Next, 1)
		}
	}
	return often
}
