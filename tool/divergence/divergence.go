// Package divergence counts the active lanes of each block, and how often a block splits a wave.
package divergence

import (
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is the tool "divergence".
type Tool struct{}

// Name implements tool.Tool.
func (Tool) Name() string { return "divergence" }

// The names of the tallies.
const (
	activeLanes = "divergence.lanes"
	splits      = "divergence.splits"
)

// Instrument implements tool.Tool.
func (Tool) Instrument(k *tool.Kernel) error {
	for _, block := range k.Graph.Blocks {
		k.Insert(rewrite.Before(block, firstVector(block)), countLanes(k.Tally(activeLanes, block)))
		wholeWave := false
		for i, inst := range block.Insts {
			if !writesExec(inst) {
				continue
			}
			// Code that switches all lanes on to save a register puts EXEC back next, which is no split.
			if narrows(inst) && !wholeWave {
				k.Around(block, i, countSplits(k.Tally(splits, block)))
			}
			wholeWave = inst.Operand(isa.Src0).Kind != isa.Register && !inst.Is(isa.VALU)
		}
	}
	return nil
}

// firstVector returns where to look at EXEC. A block in which lanes meet again starts with
// the mask of the last path taken, and switches the others on before it uses any.
func firstVector(block *flow.Block) int {
	i := slices.IndexFunc(block.Insts, func(inst flow.Inst) bool {
		op := inst.Op()
		return inst.Is(isa.VALU|isa.VectorMemory|isa.LDS) && op != isa.VReadlaneB32 && op != isa.VWritelaneB32 ||
			op == isa.SSetGprIdxOn || op == isa.SClause
	})
	if i < 0 {
		return len(block.Insts) - 1
	}
	return i
}

func writesExec(inst flow.Inst) bool {
	return slices.ContainsFunc(inst.Accesses(nil), func(a isa.Access) bool { return a.Write && a.Reg.Overlaps(isa.Exec) })
}

// narrows reports whether inst is how an if or a loop's exit switches lanes off. The forms
// with xor and andn2_saveexec only turn to the else, whose split was counted at the if.
func narrows(inst flow.Inst) bool {
	switch inst.Op() {
	case isa.SAndSaveexecB32, isa.SAndSaveexecB64, isa.SAndB32, isa.SAndB64, isa.SAndn2B32, isa.SAndn2B64, isa.SMovB32, isa.SMovB64:
		return true
	}
	return inst.Is(isa.Compare)
}

func countLanes(counter rewrite.Counter) rewrite.Probe {
	return func(b *rewrite.Builder) {
		b.Borrow(rewrite.Need{SGPRs: 1, SCC: true}, func(t rewrite.Temps) {
			b.MaskOp(isa.SBcnt1I32B64, t.SGPRs[0], b.Exec().Operand())
			b.Add(counter, t.SGPRs[0].Operand())
		})
	}
}

// countSplits counts a split when some lanes go off and others stay on.
func countSplits(counter rewrite.Counter) rewrite.Wrapper {
	return func(b *rewrite.Builder, original func()) {
		b.Borrow(rewrite.Need{Pairs: 1}, func(t rewrite.Temps) {
			mask, exec := b.Mask(t.Pairs[0]), b.Exec().Operand()
			b.MaskOp(isa.SMovB64, mask, exec)
			original()
			b.Borrow(rewrite.Need{SCC: true}, func(rewrite.Temps) {
				split := isa.S(int(mask.Index), 1)
				b.MaskOp(isa.SAndn2B64, mask, mask.Operand(), exec)
				b.MaskOp(isa.SCselectB64, mask, exec, isa.Const(0))
				b.MaskOp(isa.SBcnt1I32B64, split, mask.Operand())
				b.Op(isa.SMinU32, split, split.Operand(), isa.Const(1))
				b.Add(counter, split.Operand())
			})
		})
	}
}

// Report implements tool.Reporter.
func (Tool) Report(counts *tool.Counts, into *results.Kernel) error {
	for i := range into.Blocks {
		block := &into.Blocks[i]
		block.Lanes, block.ActiveLanes, block.Splits = counts.Set.Lanes(), counts.Tally(activeLanes, i), counts.Tally(splits, i)
	}
	return nil
}
