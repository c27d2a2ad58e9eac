package memcheck

import (
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
)

// arguments are the registers through which a site talks to the routine.
type arguments struct {
	lanes                        isa.Reg // those to check, and afterwards the bad ones
	address                      isa.Reg
	traits, instruction, counter isa.Reg
}

func argumentsIn(b *rewrite.Builder, t rewrite.Temps) arguments {
	return arguments{b.Mask(t.Pairs[0]), t.VGPRs, t.SGPRs[0], t.SGPRs[1], t.SGPRs[2]}
}

// search emits the routine that decides on an access. It takes from the lanes those that lie in one
// valid span after another, and reports the rest.
type search struct {
	*checker
	arguments
	b *rewrite.Builder

	span, first, second isa.Reg // the last two are pairs for any use
	size                isa.Reg
	allGood             rewrite.Label
}

func (c *checker) decide(b *rewrite.Builder, t rewrite.Temps) {
	s := &search{checker: c, arguments: argumentsIn(b, t), b: b, allGood: b.NewLabel()}
	done := b.NewLabel()
	s.jumpIfNoLanes(done)
	b.Borrow(rewrite.Need{Quads: 1, Pairs: 5, SGPRs: 3}, func(t rewrite.Temps) {
		s.span, s.first, s.second, s.size = t.Quads[0], t.Pairs[0], t.Pairs[1], t.SGPRs[0]
		s.trait(s.size, traitChecked)
		s.tryApertures()
		s.tryTable(t.Pairs[2:], t.SGPRs[1:])
		s.tryInputs()
		s.tryYounger(t.Pairs[2], t.Pairs[3])
		searched := b.NewLabel()
		b.Branch(isa.SBranch, searched)
		b.Bind(s.allGood)
		s.remember()
		b.Bind(searched)
	})
	s.jumpIfNoLanes(done)
	s.report()
	b.Bind(done)
}

func (s *search) jumpIfNoLanes(to rewrite.Label) {
	s.b.MaskOp(isa.SAndB64, s.lanes, s.lanes.Operand(), s.lanes.Operand())
	s.b.Branch(isa.SCbranchScc0, to)
}

// trait reads a field, and sets SCC if it is not 0.
func (s *search) trait(into isa.Reg, f field) {
	s.b.Op(isa.SBfeU32, into, s.traits.Operand(), number(f.width<<16|f.first))
}

// accept takes away the lanes whose access lies within the span.
func (s *search) accept() {
	b, inside, other := s.b, s.b.Mask(s.first), s.b.Mask(s.second)
	start, end := halves(s.span)
	b.Op(isa.SSubU32, low(s.second), low(end).Operand(), s.size.Operand())
	b.Op(isa.SSubbU32, high(s.second), high(end).Operand(), zero)
	b.Op(isa.VCmpGeI64, inside, s.second.Operand(), s.address.Operand())
	b.Op(isa.VCmpLeI64, other, start.Operand(), s.address.Operand())
	b.MaskOp(isa.SAndB64, inside, inside.Operand(), other.Operand())
	b.MaskOp(isa.SAndn2B64, s.lanes, s.lanes.Operand(), inside.Operand())
	b.Branch(isa.SCbranchScc0, s.allGood)
}

func (s *search) tryApertures() {
	b, skip := s.b, s.b.NewLabel()
	start, end := halves(s.span)
	s.trait(low(s.first), traitApertures)
	b.Branch(isa.SCbranchScc0, skip)
	for _, local := range []struct {
		space rewrite.Space
		size  int
	}{{rewrite.Scratch, parameterStack}, {rewrite.Shared, parameterLDS}} {
		readAperture(b, start, local.space)
		b.Op(isa.SMovB32, low(start), zero)
		b.Op(isa.SMovB32, high(end), high(start).Operand())
		b.Parameters(s.context, low(end), local.size)
		s.accept()
	}
	b.Bind(skip)
}

// tryTable looks one lane's address up by bisection. That settles every lane from the span found to the next.
func (s *search) tryTable(pairs, sgprs []isa.Reg) {
	b := s.b
	open, table, sought, at, step := b.Mask(pairs[0]), pairs[1], pairs[2], sgprs[0], sgprs[1]
	nextLane, halve, lane, probe := b.NewLabel(), b.NewLabel(), low(s.first), low(s.second)
	b.MaskOp(isa.SMovB64, open, s.lanes.Operand())

	b.Bind(nextLane)
	b.Read(s.header, func(header isa.Reg) {
		load(b, table, header, headerTable)
		load(b, step, header, headerStep)
	})
	b.Op(firstLane(b), lane, open.Operand())
	b.Op(byLanes(b, isa.SBitset0B32, isa.SBitset0B64), open, lane.Operand())
	b.Op(isa.VReadlaneB32, low(sought), low(s.address).Operand(), lane.Operand())
	b.Op(isa.VReadlaneB32, high(sought), high(s.address).Operand(), lane.Operand())
	b.Op(isa.SMovB32, at, zero)
	waitForScalars(b)

	b.Bind(halve)
	b.Op(isa.SAddU32, probe, at.Operand(), step.Operand())
	loadAt(b, s.first, table, probe)
	waitForScalars(b)
	difference(b, s.first, sought, s.first)
	b.Op(isa.SCselectB32, at, at.Operand(), probe.Operand())
	b.Op(isa.SLshrB32, step, step.Operand(), number(1))
	b.Op(isa.SCmpGeU32, none, step.Operand(), number(spanSize))
	b.Branch(isa.SCbranchScc1, halve)

	start, _ := halves(s.span)
	next, below, above := sought, b.Mask(s.first), b.Mask(s.second)
	b.Op(isa.SAddU32, probe, at.Operand(), number(spanSize))
	loadAt(b, s.span, table, at)
	loadAt(b, next, table, probe)
	waitForScalars(b)
	b.Op(isa.VCmpGtU64, below, start.Operand(), s.address.Operand())
	b.Op(isa.VCmpLeU64, above, next.Operand(), s.address.Operand())
	b.MaskOp(isa.SOrB64, below, below.Operand(), above.Operand())
	b.MaskOp(isa.SAndB64, open, open.Operand(), below.Operand())
	s.accept()
	b.MaskOp(isa.SAndB64, open, open.Operand(), s.lanes.Operand())
	b.Branch(isa.SCbranchScc1, nextLane)
}

func (s *search) tryInputs() {
	start, end := halves(s.span)
	for _, in := range s.inputs {
		s.b.Get(in.value, start)
		subtract(s.b, end, start, -in.size)
		s.accept()
	}
}

// tryYounger walks the allocations that were made since the dispatch was queued. The host adds to
// them while the kernel runs, as it does for malloc on the device.
func (s *search) tryYounger(node, oldest isa.Reg) {
	b := s.b
	again, done := b.NewLabel(), b.NewLabel()
	b.Read(s.header, func(header isa.Reg) {
		load(b, s.first, header, headerYoungest)
		load(b, oldest, header, headerOldest)
	})
	waitForScalars(b)
	b.LoadFresh(node, s.first, 0)
	waitForScalars(b)

	b.Bind(again)
	b.Op(isa.SCmpEqU64, none, node.Operand(), oldest.Operand())
	b.Branch(isa.SCbranchScc1, done)
	b.LoadFresh(s.span, node, 0)
	b.LoadFresh(s.first, node, nodeNext)
	waitForScalars(b)
	b.Op(isa.SMovB64, node, s.first.Operand())
	s.accept()
	b.Branch(isa.SBranch, again)
	b.Bind(done)
}

// remember keeps the span for the site's next access.
func (s *search) remember() {
	b := s.b
	start, end := halves(s.span)
	if len(s.recent) > 0 {
		s.trait(s.size, traitRecent)
	}
	for i, recent := range s.recent {
		other := b.NewLabel()
		b.Op(isa.SCmpEqU32, none, s.size.Operand(), number(i+1))
		b.Branch(isa.SCbranchScc0, other)
		b.Put(recent.start, start)
		b.Put(recent.end, end)
		b.Bind(other)
	}
}

// sentInFull is for how many bad lanes of one access, in one dispatch, every record is sent. After
// that a record goes only when their number has doubled; the counter keeps the exact sum.
const sentInFull = 1024

func (s *search) report() {
	b := s.b
	b.Borrow(rewrite.Need{SGPRs: 2}, func(t rewrite.Temps) {
		before, after, send, done := t.SGPRs[0], t.SGPRs[1], b.NewLabel(), b.NewLabel()
		b.MaskOp(isa.SBcnt1I32B64, after, s.lanes.Operand())
		b.AddIndexed(s.counters, s.counter, after, before)
		b.Op(isa.SCmpLtU32, none, before.Operand(), number(sentInFull))
		b.Branch(isa.SCbranchScc1, send)
		b.Op(isa.SAddU32, after, after.Operand(), before.Operand())
		b.Op(isa.SXorB32, after, after.Operand(), before.Operand())
		b.Op(isa.SCmpGtU32, none, after.Operand(), before.Operand())
		b.Branch(isa.SCbranchScc0, done)

		b.Bind(send)
		lds, scratch := t.SGPRs[0], t.SGPRs[1]
		b.Borrow(rewrite.Need{Pairs: 1}, func(t rewrite.Temps) {
			readAperture(b, t.Pairs[0], rewrite.Shared)
			b.Op(isa.SMovB32, lds, high(t.Pairs[0]).Operand())
			readAperture(b, t.Pairs[0], rewrite.Scratch)
			b.Op(isa.SMovB32, scratch, high(t.Pairs[0]).Operand())
		})
		upperLanes := zero
		if s.lanes.Count > 1 {
			upperLanes = high(s.lanes).Operand()
		}
		b.Send(s.context, rewrite.Record{Size: recordAddresses + pointerSize*b.Set().Lanes()}, func(p rewrite.Payload) {
			p.Scalars(recordInstruction, s.instruction.Operand(), s.counter.Operand(), s.traits.Operand(),
				lds.Operand(), scratch.Operand(), low(s.lanes).Operand(), upperLanes)
			p.Lanes(recordAddresses, s.address)
		})
		b.Bind(done)
	})
}
