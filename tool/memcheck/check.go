package memcheck

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// checker instruments one kernel. In front of each access it compares the lanes' addresses with one
// span: the allocation that the pointer most likely lies in. Only if a lane falls outside does the
// wave call the routine in search.go, which decides.
type checker struct {
	*tool.Kernel
	context  rewrite.Context
	routine  *rewrite.Routine
	counters rewrite.Counter

	header, lds, stack rewrite.WaveValue
	// recent holds the spans that the routine found last, for pointers that come from no argument.
	recent   []heldSpan
	recentOf map[any]int
	// The runtime keeps the dispatch packet and the queue where the host cannot see them.
	inputs []input

	liveness *flow.Liveness // once asked for
	statesOf *flow.Block
	states   []flow.State
}

type heldSpan struct{ start, end rewrite.WaveValue }

type input struct {
	value rewrite.WaveValue
	from  isa.Reg
	size  int
}

// site is one access of an instruction.
type site struct {
	rewrite.Access
	inst    flow.Inst
	checked int // how many of its bytes must be valid
	counter int
	hint    int // where in the header its span lies, or 0
	recent  int // otherwise which of the recent spans it has, from 1
}

const maxRecent = 3

var (
	none = isa.Reg{}
	zero = isa.Const(0)
)

func number(n int) isa.Operand { return isa.Const(int64(n)) }

// part returns n registers of a tuple, from position at.
func part(r isa.Reg, at, n int) isa.Reg {
	return isa.Reg{File: r.File, Index: r.Index + uint16(at), Count: uint16(n)}
}

func low(pair isa.Reg) isa.Reg  { return part(pair, 0, 1) }
func high(pair isa.Reg) isa.Reg { return part(pair, 1, 1) }

// halves returns the start and the end of a span.
func halves(span isa.Reg) (start, end isa.Reg) { return part(span, 0, 2), part(span, 2, 2) }

func instrument(k *tool.Kernel) {
	c := &checker{Kernel: k, recentOf: map[any]int{}}
	origins, count := traceOrigins(k.Graph, k.Kernel), 0
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			var sites []site
			for _, access := range k.Accesses(inst) {
				if s := (site{Access: access, inst: inst, counter: count}); c.prepare(&s, origins[inst.Address]) {
					s.checked = c.checkedBytes(access, block, i)
					sites, count = append(sites, s), count+1
				}
			}
			if len(sites) > 0 {
				k.Around(block, i, func(b *rewrite.Builder, original func()) {
					b.Guard(inst.Inst, original, func(bad isa.Reg) { c.check(b, sites, bad) })
				})
			}
		}
	}
	if count == 0 {
		return
	}
	c.need(&c.header, 2)
	c.context, c.counters = k.Context(), k.Totals(badLanes, count)
	c.routine = &rewrite.Routine{Name: "memcheck", Registers: rewrite.Need{Pairs: 1, SGPRs: 3, VGPRs: 2}, Body: c.decide}
	sizes := map[codeobj.Input]int{codeobj.DispatchPointer: 64, codeobj.QueuePointer: 256}
	for _, in := range k.Kernel.Descriptor.Inputs(k.Graph.Set.Processor()) {
		if size := sizes[in.Input]; size > 0 {
			c.inputs = append(c.inputs, input{k.NewWaveValue(2), isa.S(in.First, 2), size})
		}
	}
	k.Insert(rewrite.Entry(), c.begin)
}

func (c *checker) need(value *rewrite.WaveValue, dwords int) {
	if *value == (rewrite.WaveValue{}) {
		*value = c.NewWaveValue(dwords)
	}
}

// prepare chooses what an access is compared with, and reports whether it needs a check.
func (c *checker) prepare(s *site, from origin) bool {
	pointer := base(s.inst.Inst)
	switch {
	case s.Space == rewrite.Shared:
		c.need(&c.lds, 1)
		return true
	case s.Space == rewrite.Scratch:
		if offset, fixed := s.Fixed(); fixed && offset >= 0 && offset+s.Bytes <= c.Kernel.Kernel.Metadata.Scratch {
			return false
		}
		c.need(&c.stack, 1)
		return true
	case from.isRuntimes() && pointer.File == isa.Scalar:
		return false
	}
	c.need(&c.header, 2)
	switch {
	case from.isArgument():
		s.hint = headerSlots + spanSize*int(from.which)
	case from.source == ownCode:
		s.hint = headerOwnCode
	case from.source == loaded:
		s.recent = c.recentFor(from)
	default:
		s.recent = c.recentFor(pointer)
	}
	return true
}

// recentFor shares the recent spans out among pointers.
func (c *checker) recentFor(pointer any) int {
	if c.recentOf[pointer] == 0 {
		if len(c.recent) < maxRecent {
			c.recent = append(c.recent, heldSpan{c.NewWaveValue(2), c.NewWaveValue(2)})
		}
		c.recentOf[pointer] = len(c.recentOf)%maxRecent + 1
	}
	return c.recentOf[pointer]
}

// begin fills the wave's values.
func (c *checker) begin(b *rewrite.Builder) {
	for _, in := range c.inputs {
		b.Put(in.value, in.from)
	}
	b.IfObserved(func() {
		b.Borrow(rewrite.Need{Quads: 1}, func(t rewrite.Temps) {
			b.Parameters(c.context, t.Quads[0], 0)
			b.Put(c.header, part(t.Quads[0], parameterHeader, 2))
			if c.lds != (rewrite.WaveValue{}) {
				b.Put(c.lds, part(t.Quads[0], parameterLDS, 1))
			}
			if c.stack != (rewrite.WaveValue{}) {
				b.Put(c.stack, part(t.Quads[0], parameterStack, 1))
			}
		})
	})
}

// check emits the quick test of an instruction's accesses. It leaves bad empty unless they are suppressed.
func (c *checker) check(b *rewrite.Builder, sites []site, bad isa.Reg) {
	first, decide := sites[0], func() { c.callRoutine(b, sites, bad) }
	switch {
	case first.Scalar:
		b.Borrow(rewrite.Need{SCC: true}, func(rewrite.Temps) {
			c.testScalar(b, first, bad)
			b.Rarely(isa.SCbranchScc1, decide)
		})
	case len(sites) == 1 && isLocal(first) && bad.Overlaps(isa.VCC):
		c.testLocal(b, first, bad)
		b.Rarely(isa.SCbranchVccnz, decide)
	default:
		b.Borrow(rewrite.Need{Pairs: len(sites) - 1, SCC: true}, func(t rewrite.Temps) {
			c.testVector(b, first, bad)
			for i, s := range sites[1:] {
				c.testVector(b, s, b.Mask(t.Pairs[i]))
				b.MaskOp(isa.SOrB64, bad, bad.Operand(), b.Mask(t.Pairs[i]).Operand())
			}
			if len(sites) == 1 && isLocal(first) {
				b.MaskOp(isa.SOrB64, bad, bad.Operand(), zero)
			}
			b.Rarely(isa.SCbranchScc1, decide)
		})
	}
}

func isLocal(s site) bool { return s.Space == rewrite.Shared || s.Space == rewrite.Scratch }

func (c *checker) testVector(b *rewrite.Builder, s site, outside isa.Reg) {
	if isLocal(s) {
		c.testLocal(b, s, outside)
	} else {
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

// testGlobal finds the lanes that may lie outside the site's span, and sets SCC if there are any.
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

// testScalar sets outside and SCC if the access may lie outside the site's span.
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

// checkedBytes returns how many bytes of an access of a block's instruction i must be valid.
func (c *checker) checkedBytes(a rewrite.Access, block *flow.Block, i int) int {
	switch {
	case a.Approximate:
		return 1
	case a.Scalar && a.Kind == rewrite.Load && a.Bytes >= 4:
		// Compilers widen scalar loads: to a dword, and from three dwords to four. The bytes that they
		// add are never used, so only the first byte of the last dword that is used must exist.
		result, last := destination(block.Insts[i].Inst), a.Bytes/4-1
		for last > 0 && !c.liveAfter(block, i).Has(part(result, last, 1)) {
			last--
		}
		return 4*last + 1
	case a.Drops && a.Kind != rewrite.Atomic: // a descriptor's range cuts off single dwords
		return min(a.Bytes, 4)
	}
	return a.Bytes
}

func (c *checker) liveAfter(block *flow.Block, i int) *flow.RegSet {
	if c.liveness == nil {
		c.liveness = c.Graph.Liveness()
	}
	if c.statesOf != block {
		c.statesOf, c.states = block, c.liveness.States(block, c.states[:0])
	}
	return &c.states[i+1].Live
}

// callRoutine has the routine decide on each access, and suppresses the instruction in the bad lanes.
func (c *checker) callRoutine(b *rewrite.Builder, sites []site, bad isa.Reg) {
	for i, s := range sites {
		b.CallRoutine(c.routine, func(t rewrite.Temps) { c.passSite(b, s, t) }, func(t rewrite.Temps) {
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

func (c *checker) passSite(b *rewrite.Builder, s site, t rewrite.Temps) {
	args := argumentsIn(b, t)
	traits := traitChecked.is(s.checked) | traitBytes.is(s.Bytes) | traitKind.is(int(s.Kind)) |
		traitSpace.is(int(s.Space)) | traitRecent.is(s.recent)
	if isLocal(s) || s.Space == rewrite.Flat {
		traits |= traitApertures.is(1)
	}
	if isLocal(s) { // as a flat address
		b.Address(s.Access, low(args.address))
		readAperture(b, t.Pairs[0], s.Space)
		b.Op(isa.VMovB32, high(args.address), high(t.Pairs[0]).Operand())
	} else {
		b.Address(s.Access, args.address)
	}
	if s.Drops {
		b.Op(isa.VCmpNeU64, args.lanes, zero, args.address.Operand())
	} else {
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
