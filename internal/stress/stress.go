// Package stress is a tool that tests the rewriter. Before every instruction it borrows
// registers and scrambles them, so any register wrongly thought free changes the result.
package stress

import (
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is the tool "stress", or with Spill "stress-spill". It counts blocks too.
type Tool struct {
	// Spill makes every probe save and restore registers, even where some are free.
	Spill bool
}

// Name implements tool.Tool.
func (t Tool) Name() string {
	if t.Spill {
		return "stress-spill"
	}
	return "stress"
}

// Instrument implements tool.Tool.
func (t Tool) Instrument(k *tool.Kernel) error {
	if t.Spill {
		k.ForceSpills()
	}
	k.CountBlocks()
	live := k.Graph.Liveness()
	var states []flow.State
	for _, block := range k.Graph.Blocks {
		states = live.States(block, states[:0])
		for i, inst := range block.Insts {
			if !states[i].Indexing { // where no vector instruction may be inserted
				k.Insert(rewrite.Before(block, i), scramble(int(inst.Address/4)))
			}
		}
	}
	return nil
}

// scramble returns a probe that overwrites all that it is given. Its needs vary with seed.
func scramble(seed int) rewrite.Probe {
	need := rewrite.Need{SGPRs: seed % 3, Pairs: 1 + seed%2, VGPRs: 1 + seed%3, OneLane: seed%5 == 0, SCC: true}
	junk := isa.Const(int64(int32(uint32(seed) * 0x9e3779b9)))
	return func(b *rewrite.Builder) {
		b.Borrow(need, func(t rewrite.Temps) {
			lanes := isa.Const(-1)
			if need.OneLane {
				lanes = isa.Const(1)
			}
			exec := b.Mask(t.Pairs[0])
			b.MaskOp(isa.SMovB64, exec, b.Exec().Operand())
			b.MaskOp(isa.SMovB64, b.Exec(), lanes)
			for i := range need.VGPRs {
				b.Op(isa.VMovB32, isa.V(int(t.VGPRs.Index)+i, 1), junk)
			}
			b.MaskOp(isa.SMovB64, b.Exec(), exec.Operand())
			for _, pair := range t.Pairs {
				b.Op(isa.SMovB64, pair, isa.Const(int64(seed%64-16)))
			}
			for _, r := range t.SGPRs {
				b.Op(isa.SMovB32, r, junk)
			}
			b.Op(isa.SCmpEqU32, isa.Reg{}, isa.Const(int64(seed/7%2)), isa.Const(0))
		})
	}
}
