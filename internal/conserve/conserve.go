// Package conserve counts a flow network with few counters. What enters a node leaves
// it, so the edges of a spanning tree follow from all the others.
package conserve

import (
	"errors"
	"math"
	"slices"
)

// Edge joins two nodes, numbered from 0.
type Edge struct{ From, To int }

// Choose reports which edges need a counter, such that the sum of their costs is least.
func Choose(nodes int, edges []Edge, costs []float64) (counted []bool) {
	// Plain numbers sort fastest: the highest cost first, then the index.
	order := make([]uint64, len(edges))
	for i, cost := range costs {
		rank := math.Float32bits(float32(cost))
		if cost >= 0 {
			rank = math.MaxInt32 &^ rank
		}
		order[i] = uint64(rank)<<32 | uint64(i)
	}
	slices.Sort(order)
	parent := make([]int, nodes)
	for i := range parent {
		parent[i] = i
	}
	root := func(node int) int {
		for parent[node] != node {
			parent[node] = parent[parent[node]]
			node = parent[node]
		}
		return node
	}
	counted = make([]bool, len(edges))
	for _, key := range order {
		i := uint32(key)
		from, to := root(edges[i].From), root(edges[i].To)
		counted[i], parent[from] = from == to, to
	}
	return counted
}

// ErrInconsistent means that no flow through the network gives the counts.
var ErrInconsistent = errors.New("the counts contradict each other")

// Solve fills in counts for the edges that are not counted.
func Solve(nodes int, edges []Edge, counted []bool, counts []uint64) error {
	surplus := make([]uint64, nodes) // known inflow less known outflow
	open := make([]int, nodes)       // edges still unknown
	last := make([]int, nodes)       // their indexes, xored: the index itself once one is left
	for i, edge := range edges {
		if counted[i] {
			surplus[edge.To] += counts[i]
			surplus[edge.From] -= counts[i]
			continue
		}
		for _, node := range [...]int{edge.From, edge.To} {
			open[node]++
			last[node] ^= i
		}
	}
	for leaf := range nodes {
		for open[leaf] == 1 {
			i := last[leaf]
			other := edges[i].To
			if counts[i] = surplus[leaf]; other == leaf {
				other, counts[i] = edges[i].From, -surplus[leaf]
			}
			if counts[i] > math.MaxInt64 {
				return ErrInconsistent
			}
			surplus[other] += surplus[leaf]
			open[leaf], open[other], last[other] = 0, open[other]-1, last[other]^i
			leaf = other
		}
	}
	if slices.ContainsFunc(open, func(edges int) bool { return edges > 0 }) {
		return ErrInconsistent
	}
	return nil
}
