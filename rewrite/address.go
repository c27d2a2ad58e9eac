package rewrite

import "github.com/wavegraft/wavegraft/isa"

// getPC leaves SCC alone.
func (b *Builder) getPC(pair isa.Reg) {
	b.Op(isa.SGetpcB64, pair)
	if b.dialect.shortPC {
		b.Op(isa.SSextI32I16, dword(pair, 1), dword(pair, 1).Operand())
		b.items[len(b.items)-1].glued = true
	}
}

// pcRelative computes an address from the PC, through SCC. kind is that of the low half.
func (b *Builder) pcRelative(pair isa.Reg, kind itemKind, ref int64) {
	low, high := dword(pair, 0), dword(pair, 1)
	b.getPC(pair)
	b.Op(isa.SAddU32, low, low.Operand(), hole)
	b.refer(kind, ref)
	b.Op(isa.SAddcU32, high, high.Operand(), hole)
	b.refer(kind+1, ref)
}

// absolute loads an address that is filled in before the code is loaded.
func (b *Builder) absolute(pair isa.Reg, kind itemKind, ref int64) {
	b.Op(isa.SMovB32, dword(pair, 0), hole)
	b.refer(kind, ref)
	b.Op(isa.SMovB32, dword(pair, 1), hole)
	b.refer(kind+1, ref)
}

// originalAddress puts into pair where an address of the original code object lies in
// memory. Moved code computes every address from that, so whatever it does with one,
// it gets what the original would have got.
func (b *Builder) originalAddress(pair isa.Reg, address uint64) {
	if !b.inPlace {
		b.absolute(pair, originLow, int64(address))
		return
	}
	outer := b.pinned
	b.pinned.Add(pair)
	b.Borrow(Need{SCC: true}, func(Temps) { b.pcRelative(pair, originLow, int64(address)) })
	b.pinned = outer
}
