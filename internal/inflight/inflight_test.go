package inflight_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/inflight"
	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/internal/randomcode"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
)

func waits(findings []randomcode.Finding) []randomcode.Finding {
	return slices.DeleteFunc(findings, func(f randomcode.Finding) bool { return !f.Wait })
}

// Each random function goes to the judge as it is, with our waits, and with those waits one weaker.
func TestWaitsAgreeWithLLVM(t *testing.T) {
	count := 100
	if testkit.Full() {
		count = 1000
	}
	for _, name := range randomcode.Targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := randomcode.Open(t, name, 1)
			var functions []*randomcode.Function
			for n := range count {
				f := g.Function(6+n%16, n%2 == 0)
				needs := inflight.Analyse(g.Set, f.Nodes).Needs
				functions = append(functions, f, mend(g.Set, f, needs))
				if len(needs) > 0 {
					w := &needs[n%len(needs)].Wait
					w.Load, w.LDS, w.Scalar = min(w.Load+1, isa.NoWait), min(w.LDS+1, isa.NoWait), min(w.Scalar+1, isa.NoWait)
				}
				functions = append(functions, mend(g.Set, f, needs))
			}
			for i, findings := range g.Judge(t, functions) {
				ours, theirs := inflight.Analyse(g.Set, functions[i].Nodes).Needs, waits(findings)
				disagree := (len(ours) > 0) != (len(theirs) > 0) && (len(ours) == 0 || !loadsScratchToLDS(functions[i]))
				if disagree || i%3 == 1 && len(ours) > 0 {
					t.Errorf("we need %+v, LLVM %+v\n%v", ours, theirs, functions[i])
				}
			}
		})
	}
}

// loadsScratchToLDS reports whether LLVM may ask for less than we do. It counts such a load on lgkmcnt
// too, unlike one from global memory, and so takes a wait to cover the LDS reads before it.
func loadsScratchToLDS(f *randomcode.Function) bool {
	for _, node := range f.Nodes {
		if node.Inst.Is(isa.ToLDS) && node.Inst.Encoding() == isa.SCRATCH {
			return true
		}
	}
	return false
}

func mend(set *isa.Set, f *randomcode.Function, needs []inflight.Need) *randomcode.Function {
	clear(f.Before)
	for _, need := range needs {
		f.Before[need.Before] = append(f.Before[need.Before], set.Wait(need.Wait)...)
	}
	return f.Mended()
}

func TestPendingNamesWhatNoWaitHasCovered(t *testing.T) {
	set := randomcode.Open(t, "gfx908", 0).Set
	build := func(op isa.Op, args ...isa.Arg) listing.Node {
		inst, err := set.Build(op, args...)
		if err != nil {
			t.Fatal(err)
		}
		return listing.Node{Inst: inst}
	}
	load := func(v int) listing.Node {
		return build(isa.GlobalLoadDword, isa.VDst.Is(isa.V(v, 1).Operand()), isa.VAddr.Is(isa.V(0, 2).Operand()))
	}
	oneLeft := isa.NoWaits
	oneLeft.Load = 1
	code := []listing.Node{
		build(isa.SLoadDword, isa.SDst.Is(isa.S(4, 1).Operand()), isa.SBase.Is(isa.S(0, 2).Operand())),
		load(2), load(3), {Inst: set.Wait(oneLeft)[0]}, build(isa.SNop), build(isa.SCbranchScc0), build(isa.SEndpgm),
	}
	code[4].Preds = []int32{3, 5}
	want := strings.Split("[] [s4] [s4,v2] [s4,v2,v3] [s4,v3] [s4,v3] [s4,v3]", " ")
	a := inflight.Analyse(set, code)
	for _, i := range []int{0, 1, 2, 3, 4, 5, 6, 2, 5, 0} {
		if got := strings.ReplaceAll(fmt.Sprint(a.Pending(i)), " ", ","); got != want[i] {
			t.Errorf("before node %d: got %s, want %s", i, got, want[i])
		}
	}
}
