package memcheck

import (
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
)

// check emits the quick test of an instruction's accesses. It leaves bad empty unless they are suppressed.
func (c *checker) check(b *rewrite.Builder, sites []site, bad isa.Reg) {
	inVCC := bad == b.Mask(isa.VCC) && !sites[0].Scalar
	needsSCC := !inVCC || len(sites) > 1 || !isLocal(sites[0])
	b.Borrow(rewrite.Need{Pairs: len(sites) - 1, SCC: needsSCC}, func(t rewrite.Temps) {
		c.test(b, sites[0], bad)
		for i, s := range sites[1:] {
			c.test(b, s, b.Mask(t.Pairs[i]))
			b.MaskOp(isa.SOrB64, bad, bad.Operand(), b.Mask(t.Pairs[i]).Operand())
		}
		branch := isa.SCbranchVccnz
		if !inVCC {
			b.Op([...]isa.Op{1: isa.SCmpLgU32, 2: isa.SCmpLgU64}[bad.Count], none, bad.Operand(), zero)
			branch = isa.SCbranchScc1
		}
		b.Rarely(branch, func() { c.callRoutine(b, sites, bad) })
	})
}

func isLocal(s site) bool { return s.Space == rewrite.Shared || s.Space == rewrite.Scratch }

func (c *checker) test(b *rewrite.Builder, s site, outside isa.Reg) {
	switch {
	case s.Scalar:
		c.testScalar(b, s, outside)
	case isLocal(s):
		c.testLocal(b, s, outside)
	default:
		c.testGlobal(b, s, outside)
	}
}

// testLocal finds the lanes whose last byte lies past the end of LDS or of their scratch.
func (c *checker) testLocal(b *rewrite.Builder, s site, outside isa.Reg) {
	limit := c.lds
	if s.Space == rewrite.Scratch {
		limit = c.stack
	}
	b.Borrow(rewrite.Need{VGPRs: 1}, func(t rewrite.Temps) {
		last := t.VGPRs
		if address, offset, plain := s.Plain(); plain && s.Space == rewrite.Shared {
			// LDS accesses are aligned, so one that ends within it does not start below it.
			b.Op(isa.VAddU32, last, number(offset+s.Bytes-1), address.Operand())
		} else {
			b.Address(s.Access, last)
			b.Emit(isa.VAddU32, isa.VDst.Is(last.Operand()), isa.Src0.Is(number(s.checked-1)), isa.Src1.Is(last.Operand()), isa.Clamp.Is(1))
		}
		b.Read(limit, func(limit isa.Reg) { b.Op(isa.VCmpLeU32, outside, limit.Operand(), last.Operand()) })
	})
}

// withSpan gives body the span that a site tries first, in registers that it may change, once address has run.
func (c *checker) withSpan(b *rewrite.Builder, s site, address func(), body func(start, end isa.Reg)) {
	b.Borrow(rewrite.Need{Quads: 1}, func(t rewrite.Temps) {
		start, end := halves(t.Quads[0])
		address()
		if s.recent != 0 {
			b.Get(c.recent[s.recent-1].start, start)
			b.Get(c.recent[s.recent-1].end, end)
		} else {
			b.Read(c.header, func(header isa.Reg) { load(b, t.Quads[0], header, s.hint) })
			waitForScalars(b)
		}
		body(start, end)
	})
}

// testGlobal finds the lanes that may lie outside the site's span.
func (c *checker) testGlobal(b *rewrite.Builder, s site, outside isa.Reg) {
	address, offset, plain := s.Plain()
	need := rewrite.Need{}
	if !plain {
		need.VGPRs, offset = 2, 0
	}
	b.Borrow(need, func(t rewrite.Temps) {
		c.withSpan(b, s, func() {
			if !plain {
				address = t.VGPRs
				b.Address(s.Access, address)
			}
		}, func(start, end isa.Reg) {
			if offset < 0 { // leaving out a positive one only sends a few good lanes to the routine
				subtract(b, start, start, offset)
			}
			subtract(b, end, end, offset+s.checked)
			other := b.Mask(start)
			b.Op(isa.VCmpGtI64, outside, start.Operand(), address.Operand())
			b.Op(isa.VCmpLtI64, other, end.Operand(), address.Operand())
			b.MaskOp(isa.SOrB64, outside, outside.Operand(), other.Operand())
			if s.Drops {
				b.Op(isa.VCmpNeU64, other, zero, address.Operand())
				b.MaskOp(isa.SAndB64, outside, outside.Operand(), other.Operand())
			}
		})
	})
}

// testScalar sets outside to 1 if the access may lie outside the site's span.
func (c *checker) testScalar(b *rewrite.Builder, s site, outside isa.Reg) {
	address, offset, plain := s.Plain()
	need := rewrite.Need{}
	if plain = plain && offset >= 0; !plain {
		need.Pairs, offset = 1, 0
	}
	b.Borrow(need, func(t rewrite.Temps) {
		c.withSpan(b, s, func() {
			if !plain {
				address = t.Pairs[0]
				b.ScalarAddress(s.Access, address)
			}
		}, func(start, end isa.Reg) {
			difference(b, start, address, start)
			difference(b, end, end, address)
			subtract(b, end, end, offset+s.checked)
			b.Op(isa.SOrB32, outside, high(start).Operand(), high(end).Operand())
			b.Op(isa.SLshrB32, outside, outside.Operand(), number(31))
		})
	})
}

// callRoutine has the routine decide on each access, and suppresses the instruction in the bad lanes.
func (c *checker) callRoutine(b *rewrite.Builder, sites []site, bad isa.Reg) {
	if first := sites[0]; mayBeCutShort(first) { // the lanes that it is cut short in get a turn of their own
		first.checked = dwordSize
		sites = append(sites[:len(sites):len(sites)], first)
	}
	for i, s := range sites {
		b.CallRoutine(c.routine, func(t rewrite.Temps) {
			c.passSite(b, s, t)
			if lanes := b.Mask(t.Pairs[0]); i > 0 { // a lane goes wrong once
				b.MaskOp(isa.SAndn2B64, lanes, lanes.Operand(), bad.Operand())
			}
		}, func(t rewrite.Temps) {
			lanes := b.Mask(t.Pairs[0])
			switch {
			case s.Scalar:
				b.MaskOp(isa.SBcnt1I32B64, bad, lanes.Operand())
			case i == 0:
				b.MaskOp(isa.SMovB64, bad, lanes.Operand())
			default:
				b.MaskOp(isa.SOrB64, bad, bad.Operand(), lanes.Operand())
			}
		})
	}
	b.Suppress(sites[0].inst.Inst, bad)
}

// mayBeCutShort reports whether a descriptor's range may drop the last dwords of an access and keep the first.
func mayBeCutShort(s site) bool { return s.Drops && s.Kind != rewrite.Atomic && s.checked > dwordSize }

func (c *checker) passSite(b *rewrite.Builder, s site, t rewrite.Temps) {
	args := argumentsIn(b, t)
	traits := traitChecked.is(s.checked) | traitBytes.is(s.Bytes) | traitKind.is(int(s.Kind)) |
		traitSpace.is(int(s.Space)) | traitRecent.is(s.recent)
	if isLocal(s) || s.Space == rewrite.Flat {
		traits |= traitApertures.is(1)
	}
	switch {
	case isLocal(s): // as a flat address
		b.Address(s.Access, low(args.address))
		readAperture(b, t.Pairs[0], s.Space)
		b.Op(isa.VMovB32, high(args.address), high(t.Pairs[0]).Operand())
		b.MaskOp(isa.SMovB64, args.lanes, b.Exec().Operand())
	case s.Drops:
		b.MaskOp(isa.SMovB64, args.lanes, b.Exec().Operand())
		if mayBeCutShort(s) {
			keepUndropped(b, s.LastDword(), args)
		}
		keepUndropped(b, s.Access, args)
	default:
		b.Address(s.Access, args.address)
		b.MaskOp(isa.SMovB64, args.lanes, b.Exec().Operand())
	}
	if s.Scalar { // the first lane stands for the wave; with none on, nothing uses the result
		b.Op(firstLane(b), args.traits, b.Exec().Operand())
		b.Borrow(rewrite.Need{Pairs: 1}, func(t rewrite.Temps) {
			b.MaskOp(isa.SBfmB64, b.Mask(t.Pairs[0]), number(1), args.traits.Operand())
			b.MaskOp(isa.SAndB64, args.lanes, args.lanes.Operand(), b.Mask(t.Pairs[0]).Operand())
		})
	}
	b.Op(isa.SMovB32, args.traits, number(int(traits)))
	b.Op(isa.SMovB32, args.instruction, number(int(s.inst.Address)))
	b.Op(isa.SMovB32, args.counter, number(s.counter))
}

// keepUndropped passes the address of an access, and takes away the lanes in which the hardware drops it.
func keepUndropped(b *rewrite.Builder, a rewrite.Access, args arguments) {
	b.Address(a, args.address)
	b.Borrow(rewrite.Need{Pairs: 1}, func(t rewrite.Temps) {
		b.Op(isa.VCmpNeU64, b.Mask(t.Pairs[0]), zero, args.address.Operand())
		b.MaskOp(isa.SAndB64, args.lanes, args.lanes.Operand(), b.Mask(t.Pairs[0]).Operand())
	})
}
