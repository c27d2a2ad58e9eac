package conserve

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

// walk sends tokens round a random network until each is back at node 0, and counts every edge.
func walk(random *rand.Rand, nodes int) (edges []Edge, counts []uint64) {
	out := make([][]int, nodes)
	for from := range nodes {
		for _, to := range []int{(from + 1) % nodes, random.IntN(nodes), 0}[:1+random.IntN(3)] {
			out[from] = append(out[from], len(edges))
			edges = append(edges, Edge{from, to})
		}
	}
	counts = make([]uint64, len(edges))
	for node, tokens := 0, 20; tokens > 0; {
		i := out[node][random.IntN(len(out[node]))]
		counts[i]++
		if node = edges[i].To; node == 0 {
			tokens--
		}
	}
	return edges, counts
}

func TestSolveRecoversEveryEdge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		nodes := 1 + random.IntN(20)
		edges, want := walk(random, nodes)
		costs := make([]float64, len(edges))
		for i := range costs {
			costs[i] = random.Float64()
		}
		counted := Choose(nodes, edges, costs)
		got, counters := make([]uint64, len(edges)), 0
		for i := range edges {
			if counted[i] {
				got[i] = want[i]
				counters++
			}
		}
		if least := len(edges) - nodes + 1; counters != least {
			t.Fatalf("%v: %d counters, want %d", edges, counters, least)
		}
		if err := Solve(nodes, edges, counted, got); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%v: got %v (%v), want %v", edges, got, err, want)
		}
	}
}

func TestChooseLeavesCostlyEdgesAlone(t *testing.T) {
	ring := []Edge{{0, 1}, {1, 2}, {2, 0}}
	if got := Choose(3, ring, []float64{9, 1, 5}); !slices.Equal(got, []bool{false, true, false}) {
		t.Errorf("counted %v", got)
	}
}

func TestSolveRefusesMoreLeavingThanEntering(t *testing.T) {
	fork := []Edge{{0, 1}, {1, 0}, {1, 0}}
	if err := Solve(2, fork, []bool{true, true, false}, []uint64{1, 2, 0}); !errors.Is(err, ErrInconsistent) {
		t.Errorf("got %v", err)
	}
}
