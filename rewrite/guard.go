package rewrite

import (
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// Guard is for a Wrapper that may suppress its memory instruction. It emits check and then the original.
//
// check gets a lane mask, or one SGPR for a scalar instruction, and must either leave 0 there or
// pass it to Suppress. It runs within IfObserved, and not at all while GPR indexing is on.
func (b *Builder) Guard(inst isa.Inst, original func(), check func(bad isa.Reg)) {
	guard := func(bad isa.Reg) {
		if b.inPlace && !b.observed {
			b.Op(scalarMoves[bad.Count], bad, zero)
		}
		b.IfObserved(func() { check(bad) })
		if inst.Is(isa.ScalarMemory) {
			b.unless(bad, original)
			return
		}
		original()
		b.Borrow(Need{SCC: true}, func(Temps) { b.MaskOp(isa.SOrB64, b.Exec(), b.Exec().Operand(), bad.Operand()) })
	}
	switch busy := b.busy(); {
	case b.state.Indexing:
		original()
	case inst.Is(isa.ScalarMemory):
		b.Borrow(Need{SGPRs: 1}, func(t Temps) { guard(t.SGPRs[0]) })
	case b.pool.kernel.Has(isa.VCC) && !busy.Has(isa.VCC) && !b.state.InFlight.Has(isa.VCC) && !b.pool.forceSpills:
		outer := b.pinned // a branch tests VCC with no compare
		b.pinned.Add(isa.VCC)
		guard(b.Mask(isa.VCC))
		b.pinned = outer
	default:
		b.Borrow(Need{Pairs: 1}, func(t Temps) { guard(b.Mask(t.Pairs[0])) })
	}
}

// unless skips body if an SGPR is not 0. It keeps SCC for body and for what follows.
func (b *Builder) unless(flag isa.Reg, body func()) {
	keeps := b.state.Live.Has(isa.SCC)
	b.Borrow(Need{SGPRs: count(keeps)}, func(t Temps) {
		skip := b.NewLabel()
		restore := func() {
			if keeps {
				b.Op(isa.SCmpLgU32, none, t.SGPRs[0].Operand(), zero)
			}
		}
		if keeps {
			b.Op(isa.SCselectB32, t.SGPRs[0], one, zero)
		}
		b.Op(isa.SCmpEqU32, none, flag.Operand(), zero)
		b.Branch(isa.SCbranchScc0, skip)
		restore()
		body()
		b.Bind(skip)
		restore()
	})
}

// Suppress makes the guarded instruction leave out the lanes in bad, or a scalar one do nothing if bad
// is not 0. What it would have loaded is 0. Nothing that reads its operands may follow in the check.
func (b *Builder) Suppress(inst isa.Inst, bad isa.Reg) {
	var results []isa.Reg
	for _, access := range inst.Accesses(nil) {
		keepsHalf := access.Read && !inst.Is(isa.Atomic)
		if access.Write && !keepsHalf && slices.Contains([]isa.Role{isa.VDst, isa.SDst, isa.VData, isa.SData}, access.Role) {
			results = append(results, access.Reg)
		}
	}
	clearResults := func() {
		b.waitForResults()
		for _, r := range results {
			op := [...]isa.Op{isa.Scalar: isa.SMovB32, isa.Vector: isa.VMovB32, isa.Accumulator: isa.VAccvgprWriteB32}[r.File]
			for i := range int(r.Count) {
				b.Op(op, dword(r, i), zero)
			}
		}
	}
	b.Borrow(Need{SCC: true}, func(Temps) {
		done, exec := b.NewLabel(), b.Exec()
		b.Op([...]isa.Op{1: isa.SCmpEqU32, 2: isa.SCmpEqU64}[bad.Count], none, bad.Operand(), zero)
		b.Branch(isa.SCbranchScc1, done)
		if inst.Is(isa.ScalarMemory) {
			clearResults()
		} else {
			// Three exclusive ors swap the good lanes and the bad between EXEC and the mask.
			swap := func() {
				b.MaskOp(isa.SXorB64, exec, exec.Operand(), bad.Operand())
				b.MaskOp(isa.SXorB64, bad, exec.Operand(), bad.Operand())
				b.MaskOp(isa.SXorB64, exec, exec.Operand(), bad.Operand())
			}
			b.MaskOp(isa.SAndn2B64, exec, exec.Operand(), bad.Operand())
			if len(results) > 0 {
				swap()
				clearResults()
				swap()
			}
		}
		b.Bind(done)
	})
}
