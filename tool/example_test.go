package tool_test

import (
	"log"
	"os"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// storingLanes counts the lanes that store to memory.
type storingLanes struct{ total *uint64 }

func (storingLanes) Name() string { return "storing-lanes" }

func (storingLanes) Instrument(k *tool.Kernel) error {
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			if !inst.Is(isa.VectorMemory) || !inst.Is(isa.Store) {
				continue
			}
			lanes := k.Tally("lanes", block)
			k.Insert(rewrite.Before(block, i), func(b *rewrite.Builder) {
				b.Borrow(rewrite.Need{SGPRs: 1, SCC: true}, func(t rewrite.Temps) {
					b.MaskOp(isa.SBcnt1I32B64, t.SGPRs[0], b.Exec().Operand())
					b.Add(lanes, t.SGPRs[0].Operand())
				})
			})
		}
	}
	return nil
}

func (s storingLanes) Report(counts *tool.Counts, into *results.Kernel) error {
	for i := range into.Blocks {
		if lanes := counts.Tally("lanes", i); lanes != nil {
			*s.total += *lanes
		}
	}
	return nil
}

func Example() {
	image, err := os.ReadFile("kernels.hsaco")
	if err != nil {
		log.Fatal(err)
	}
	obj, err := codeobj.Parse(image)
	if err != nil {
		log.Fatal(err)
	}
	image, skipped, err := tool.Instrument(obj, func(*codeobj.Kernel) bool { return true }, storingLanes{})
	if err != nil || len(skipped) > 0 {
		log.Fatal(err, skipped)
	}
	if err := os.WriteFile("counting.hsaco", image, 0o600); err != nil {
		log.Fatal(err)
	}
}
