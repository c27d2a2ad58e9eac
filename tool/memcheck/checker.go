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

func instrument(k *tool.Kernel) {
	c := &checker{Kernel: k, recentOf: map[any]int{}}
	origins, count := traceOrigins(k.Graph, k.Kernel), 0
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			var sites []site
			for _, access := range k.Accesses(inst) {
				if s := (site{Access: access, inst: inst, counter: count}); c.prepare(&s, origins[inst.Address]) {
					s.checked = c.usedBytes(access, block, i)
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
	k.Annotate([]byte{layoutVersion})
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

// usedBytes returns how many bytes of an access of a block's instruction i must be valid.
func (c *checker) usedBytes(a rewrite.Access, block *flow.Block, i int) int {
	switch {
	case a.Approximate, a.Scalar && a.Drops:
		return 1
	case a.Scalar && a.Kind == rewrite.Load && a.Bytes >= 4:
		// Compilers widen scalar loads: to a dword, and from three dwords to four. The bytes that they
		// add are never used, so only the first byte of the last dword that is used must exist.
		result, last := destination(block.Insts[i].Inst), a.Bytes/4-1
		for last > 0 && !c.liveAfter(block, i).Has(part(result, last, 1)) {
			last--
		}
		return 4*last + 1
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
