package verify

import (
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/internal/inflight"
	"github.com/wavegraft/wavegraft/isa"
)

func (b *body) checkHazards() {
	for _, need := range hazard.Analyse(hazard.For(b.set, b.obj.Target), b.nodes) {
		if need.Precaution {
			continue
		}
		node, where := need.Before, "before"
		if need.AheadOfLabels {
			node, where = node-1, "after"
		}
		what := quote(need.Insert)
		switch {
		case need.States == 1:
			what = "1 more wait state"
		case need.States > 1:
			what = fmt.Sprintf("%d more wait states", need.States)
		}
		rule := WaitState
		if need.LLVMOnly {
			rule = Padding
		}
		b.reportAt(node, rule, "needs %s %s it: %s%s", what, where, need.Rule, b.see(need.Cause))
	}
}

func (b *body) see(node int) string {
	if node < 0 {
		return ""
	}
	return fmt.Sprintf(" (see %s at %#x)", b.nodes[node].Inst.Mnemonic(), b.addresses[node])
}

var drainReasons = map[inflight.Reason]string{
	inflight.Barrier:     "a fault during the barrier could hang the workgroup",
	inflight.Return:      "callers expect nothing to be in flight",
	inflight.Entry:       "callers may leave operations in flight",
	inflight.Invalidate:  "a load in flight could refill the cache",
	inflight.Synchronise: "a global wave sync must finish before anything else starts",
}

func (b *body) checkWaits() {
	for _, need := range inflight.Analyse(b.set, b.nodes).Needs {
		wait := quote(b.set.Wait(need.Wait))
		if need.Reason == inflight.Result {
			b.reportAt(need.Before, Wait, "needs %s before it: %v is still in flight%s", wait, need.Reg, b.see(need.Cause))
		} else {
			b.reportAt(need.Before, Drain, "needs %s before it: %s", wait, drainReasons[need.Reason])
		}
	}
}

func quote(insts []isa.Inst) string {
	texts := make([]string, len(insts))
	for i, inst := range insts {
		texts[i] = "`" + inst.String() + "`"
	}
	return strings.Join(texts, " and ")
}
