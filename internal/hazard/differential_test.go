package hazard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/internal/randomcode"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
)

// forTargets runs test on seeded functions of the given length, and on ten times as many in a full run.
func forTargets(t *testing.T, length int, branches bool, test func(*testing.T, *randomcode.Generator, []*randomcode.Function)) {
	count := 200
	if testkit.Full() {
		count = 2000
	}
	for _, name := range randomcode.Targets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := randomcode.Open(t, name, uint64(length))
			functions := make([]*randomcode.Function, count)
			for i := range functions {
				functions[i] = g.Function(length, branches)
			}
			test(t, g, functions)
		})
	}
}

func hazards(findings []randomcode.Finding) []randomcode.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f randomcode.Finding) bool { return f.Wait })
}

func mend(f *randomcode.Function, needs []hazard.Need) *randomcode.Function {
	for _, need := range needs {
		if need.AheadOfLabels {
			f.After[need.Before-1] = append(f.After[need.Before-1], need.Insert...)
		} else {
			f.Before[need.Before] = append(f.Before[need.Before], need.Insert...)
		}
	}
	return f.Mended()
}

func TestMendedCodeIsClean(t *testing.T) {
	forTargets(t, 24, true, func(t *testing.T, g *randomcode.Generator, functions []*randomcode.Function) {
		rules := hazard.For(g.Set, g.ID)
		for i, f := range functions {
			needs := hazard.Analyse(rules, f.Nodes)
			if i%2 == 0 { // Mend must be enough even where it wrongly expects a caller
				f.Nodes[0].Entry = hazard.FunctionEntry
				needs = hazard.Mend(rules, f.Nodes)
			}
			functions[i] = mend(f, needs)
		}
		for i, findings := range g.Judge(t, functions) {
			if found := hazards(findings); len(found) > 0 {
				t.Errorf("node %d %s\n%v", found[0].Node, found[0].Message, functions[i])
			}
			if needs := hazard.Analyse(rules, functions[i].Nodes); len(needs) > 0 {
				t.Errorf("a second round needs %+v\n%v", needs[0], functions[i])
			}
		}
	})
}

// Only the first finding is compared, because what mends it may change the others.
func TestStraightCodeNeedsJustWhatLLVMAdds(t *testing.T) {
	forTargets(t, 9, false, func(t *testing.T, g *randomcode.Generator, functions []*randomcode.Function) {
		for i, findings := range g.Judge(t, functions) {
			f, got, want := functions[i], "nothing", "nothing"
			if needs := hazard.Analyse(hazard.For(g.Set, g.ID), f.Nodes); len(needs) > 0 {
				got = describe(nextNonWait(f, needs[0].Before), needs[0].States)
			}
			if found := hazards(findings); len(found) > 0 {
				states := 0
				if strings.Contains(found[0].Message, "wait state") {
					_, _ = fmt.Sscanf(found[0].Message, "needs %d", &states) // a failure leaves 0, which differs
				}
				want = describe(nextNonWait(f, found[0].Node), states)
			}
			if got != want {
				t.Errorf("we add %s, LLVM %s: %+v %+v\n%v", got, want, hazard.Analyse(hazard.For(g.Set, g.ID), f.Nodes), hazards(findings), f)
			}
		}
	})
}

func describe(node, states int) string { return fmt.Sprintf("%d states at %d", states, node) }

func nextNonWait(f *randomcode.Function, i int) int {
	for {
		if _, waits := f.Nodes[i].Inst.Waits(); !waits && f.Nodes[i].Inst.Op() != isa.SWaitcntDepctr {
			return i
		}
		i++
	}
}

func TestCodeThatTheJudgePassesNeedsNothing(t *testing.T) {
	forTargets(t, 8, true, func(t *testing.T, g *randomcode.Generator, functions []*randomcode.Function) {
		passed := 0
		for i, findings := range g.Judge(t, functions) {
			if len(hazards(findings)) > 0 {
				continue
			}
			passed++
			for _, need := range hazard.Analyse(hazard.For(g.Set, g.ID), functions[i].Nodes) {
				if !need.Precaution {
					t.Errorf("we need %+v\n%v", need, functions[i])
				}
			}
		}
		if passed < len(functions)/10 {
			t.Errorf("the judge passed only %d of %d functions", passed, len(functions))
		}
	})
}

func TestMissingAsksForNoMoreThanAnalyse(t *testing.T) {
	forTargets(t, 30, false, func(t *testing.T, g *randomcode.Generator, functions []*randomcode.Function) {
		rules := hazard.For(g.Set, g.ID)
		for _, f := range functions {
			var before []isa.Inst
			mended := mend(f, hazard.Analyse(rules, f.Nodes))
			for i, node := range mended.Nodes {
				if states, rule := rules.Missing(before, node.Inst); states > 0 {
					t.Errorf("node %d lacks %d states: %s\n%v", i, states, rule, mended)
				}
				before = append(before, node.Inst)
			}
		}
	})
}
