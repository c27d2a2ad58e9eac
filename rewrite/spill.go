package rewrite

import "github.com/wavegraft/wavegraft/isa"

// transfer stores all lanes of some VGPRs in scratch, or loads them back. It keeps every
// other register, and needs only one scalar register or M0 to be dead.
func (b *Builder) transfer(op isa.Op, vgprs []isa.Reg) {
	if len(vgprs) == 0 {
		return
	}
	b.pool.spillDwords = max(b.pool.spillDwords, b.spilled+len(vgprs))
	address, parked := b.addressRegister()
	if parked {
		b.Op(isa.SMovB32, isa.M0, address.Operand())
	}
	b.Op(isa.SMovB32, address, number(b.pool.spillBase+4*b.spilled))
	role := isa.VData
	if op == isa.ScratchLoadDword {
		role = isa.VDst
	}
	// With nowhere to keep EXEC, it is turned over twice.
	b.keepingSCC(func() {
		for range 2 {
			for i, r := range vgprs {
				b.Emit(op, role.Is(r.Operand()), isa.SAddr.Is(address.Operand()), isa.Offset.Is(int64(4*i)))
			}
			if role == isa.VDst {
				b.waitForLoads()
			}
			b.MaskOp(isa.SNotB64, b.Exec(), b.Exec().Operand())
		}
	})
	if parked {
		b.Op(isa.SMovB32, address, isa.M0.Operand())
	}
}

// addressRegister finds an SGPR for a scratch address: a dead one, or one that can wait in M0.
func (b *Builder) addressRegister() (r isa.Reg, parked bool) {
	outer, l := b.pinned, &loan{}
	canPark, ok := !b.state.Live.Has(isa.M0), false
	if !canPark || !b.pool.forceSpills {
		r, ok = b.spare(l, isa.Scalar, 1, occupancy)
	}
	if !ok {
		if !canPark {
			b.fail(ErrFull)
		}
		r = b.victim(l, isa.Scalar, 1)
	}
	b.pinned = outer
	if l.waits {
		b.waitForResults()
	}
	return r, !ok
}

// keepingSCC keeps SCC across body with no register, by emitting body once for each value.
func (b *Builder) keepingSCC(body func()) {
	if !b.state.Live.Has(isa.SCC) {
		body()
		return
	}
	wasClear, done := b.NewLabel(), b.NewLabel()
	b.Branch(isa.SCbranchScc0, wasClear)
	body()
	b.Op(isa.SCmpEqU32, none, zero, zero)
	b.Branch(isa.SBranch, done)
	b.Bind(wasClear)
	body()
	b.Op(isa.SCmpLgU32, none, zero, zero)
	b.Bind(done)
}
