package isa

// NoWait in a [Wait] leaves a counter unconstrained. It is larger than any count.
const NoWait = 1 << 16

// Wait says how many operations of each kind may still be in flight. Its zero value waits for
// everything; start from [NoWaits] to wait for less.
//
// Where a generation counts several kinds together, [Inst.Waits] gives them all the same number and
// [Set.Wait] takes the smallest. Before gfx12, vmcnt is Load, Sample and BVH (and Store where there is
// no vscnt), and lgkmcnt is LDS and Scalar.
type Wait struct {
	Load, Store, LDS, Scalar, Export, Sample, BVH int
}

// NoWaits constrains nothing.
var NoWaits = Wait{NoWait, NoWait, NoWait, NoWait, NoWait, NoWait, NoWait}

// counter is a count that an instruction with a plain number waits for.
type counter struct {
	op   Op
	most int
	of   func(*Wait) *int
}

var splitCounters = [...]counter{
	{SWaitLoadcnt, 63, func(w *Wait) *int { return &w.Load }},
	{SWaitStorecnt, 63, func(w *Wait) *int { return &w.Store }},
	{SWaitDscnt, 63, func(w *Wait) *int { return &w.LDS }},
	{SWaitKmcnt, 31, func(w *Wait) *int { return &w.Scalar }},
	{SWaitExpcnt, 7, func(w *Wait) *int { return &w.Export }},
	{SWaitSamplecnt, 63, func(w *Wait) *int { return &w.Sample }},
	{SWaitBvhcnt, 7, func(w *Wait) *int { return &w.BVH }},
}

const mostStores = 63

func (d *dialect) mostVM() int { return 1<<(d.vmcnt.width+d.vmcntHigh.width) - 1 }

// counts splits the operand of s_waitcnt.
func (d *dialect) counts(simm16 int64) (vm, exp, lgkm int) {
	return d.vmcnt.from(simm16) | d.vmcntHigh.from(simm16)<<d.vmcnt.width, d.expcnt.from(simm16), d.lgkmcnt.from(simm16)
}

// limit turns a counter's highest value, which waits for nothing, into NoWait.
func limit(count, most int) int {
	if count >= most {
		return NoWait
	}
	return count
}

func (s *Set) mergedWait(vm, exp, lgkm int) Wait {
	vm, lgkm = limit(vm, s.mostVM()), limit(lgkm, s.lgkmcnt.max())
	w := Wait{Load: vm, Store: vm, Sample: vm, BVH: vm, LDS: lgkm, Scalar: lgkm, Export: limit(exp, s.expcnt.max())}
	if s.processor.StoreCounter {
		w.Store = NoWait
	}
	return w
}

// Waits returns what holds once the instruction has passed, if it waits for memory counters.
// One that adds a register to its count guarantees nothing.
func (in Inst) Waits() (Wait, bool) {
	if in.entry.encoding != SOPP && in.entry.encoding != SOPK {
		return NoWaits, false
	}
	s, w, n := in.entry.set, NoWaits, int(in.field(Simm16))
	switch op := in.entry.op; op {
	case SWaitcnt:
		if s.processor.SplitCounters {
			return Wait{}, true // gfx12 ignores the operand and waits for everything
		}
		return s.mergedWait(s.counts(int64(n))), true
	case SWaitIdle:
		return Wait{}, true
	case SWaitcntVmcnt, SWaitcntExpcnt, SWaitcntLgkmcnt, SWaitcntVscnt:
		if in.Operand(Src0).Reg == Null {
			w = s.singleWait(op, n)
		}
		return w, true
	case SWaitLoadcntDscnt:
		w.Load, w.LDS = limit(n>>8&63, 63), limit(n&63, 63)
		return w, true
	case SWaitStorecntDscnt:
		w.Store, w.LDS = limit(n>>8&63, 63), limit(n&63, 63)
		return w, true
	}
	for _, c := range &splitCounters {
		if c.op == in.entry.op {
			return waitFor(c, n), true
		}
	}
	return w, false
}

func waitFor(c counter, n int) Wait {
	w := NoWaits
	*c.of(&w) = limit(n, c.most)
	return w
}

func (s *Set) singleWait(op Op, n int) Wait {
	switch op {
	case SWaitcntVmcnt:
		return s.mergedWait(n, NoWait, NoWait)
	case SWaitcntExpcnt:
		return s.mergedWait(NoWait, n, NoWait)
	case SWaitcntLgkmcnt:
		return s.mergedWait(NoWait, NoWait, n)
	default:
		w := NoWaits
		w.Store = limit(n, mostStores)
		return w
	}
}

// Wait returns the instructions that wait for w, none if it constrains nothing. A count too large
// for its counter is lowered to the largest that waits.
func (s *Set) Wait(w Wait) []Inst {
	var waits []Inst
	add := func(op Op, simm16 int64, args ...Arg) {
		in, err := s.Build(op, append(args, Simm16.Is(simm16))...)
		if err != nil {
			panic(err) // the tables lack what the processor is said to have
		}
		waits = append(waits, in)
	}
	if s.processor.SplitCounters {
		if w.Load < NoWait && w.LDS < NoWait { // together and first, which is how compiled functions open
			add(SWaitLoadcntDscnt, int64(fit(w.Load, 63)<<8|fit(w.LDS, 63)))
			w.Load, w.LDS = NoWait, NoWait
		}
		for _, c := range &splitCounters {
			if n := *c.of(&w); n < NoWait {
				add(c.op, int64(fit(n, c.most)))
			}
		}
		return waits
	}
	vm, lgkm := min(w.Load, w.Sample, w.BVH), min(w.LDS, w.Scalar)
	if !s.processor.StoreCounter {
		vm = min(vm, w.Store)
	}
	if min(vm, lgkm, w.Export) < NoWait {
		vm = fit(vm, s.mostVM())
		add(SWaitcnt, s.vmcnt.with(vm)|s.vmcntHigh.with(vm>>s.vmcnt.width)|
			s.expcnt.with(fit(w.Export, s.expcnt.max()))|s.lgkmcnt.with(fit(lgkm, s.lgkmcnt.max())))
	}
	if s.processor.StoreCounter && w.Store < NoWait {
		add(SWaitcntVscnt, int64(fit(w.Store, mostStores)), Src0.Is(Null.Operand()))
	}
	return waits
}

// fit is the inverse of limit.
func fit(count, most int) int {
	if count >= NoWait {
		return most
	}
	return min(max(count, 0), most-1)
}
