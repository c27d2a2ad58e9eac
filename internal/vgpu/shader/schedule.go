package shader

import (
	"cmp"
	"context"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// A worker normally takes one group from start to end, which is kind to the caches. But a wave may be
// spinning on anything, so waves and groups take turns, and a worker that sees no group end takes on more.
const (
	waveTurn     = 4 << 10         // instructions
	groupTurn    = 64 << 10        // likewise
	pollingCost  = 64              // what an instruction that may be part of a spin counts for in a turn
	spinCost     = 8 * pollingCost // the most that one look at a flag takes
	patience     = time.Millisecond
	shortWait    = 100 * time.Microsecond // for which waves that only sleep keep their core, unless another thread wants it
	nap          = 50 * time.Microsecond
	wavesToShare = 4 // a dispatch of no more starts on one core
)

// cores is read once, as the driver raises GOMAXPROCS for its own threads.
var cores = runtime.GOMAXPROCS(0)

// worker runs groups of one dispatch on one core.
type worker struct {
	launch    *launch
	resident  []*group
	vacant    []*group // with a slot of this dispatch
	unused    []*group // kept for their memory
	current   *wave
	adversary *adversary // or nil
	witness   *witness   // or nil
	stats     Stats

	temps      *[numTemps]simd.Pair
	work       alu.Work
	displaced  vectorOp
	regions    [8]*memory.Region
	nextRegion int
	staging    [simd.MaxLanes * maxAccess]byte

	windows     [native.NumWindows]native.Window
	aimed       bool   // any of them
	unmaps      uint64 // of the space, when they were last closed
	lastRegion  *memory.Region
	lastAddress uint64
}

var workers = sync.Pool{New: func() any { return &worker{temps: new([numTemps]simd.Pair)} }}

func (l *launch) run(ctx context.Context) (Stats, error) {
	if err := ctx.Err(); err != nil {
		return Stats{}, &Stopped{Cause: err}
	}
	defer context.AfterFunc(ctx, func() { l.stop.Store(true) })()
	n := int(min(uint64(min(cores, l.maxResident)), l.totalGroups))
	if l.totalGroups <= uint64(wavesToShare/l.wavesPerGroup) {
		n = 1
	}
	l.nextSlot.Store(int64(n))
	var others sync.WaitGroup
	for slot := 1; slot < n; slot++ {
		others.Go(func() { l.work(slot) })
	}
	l.work(0)
	others.Wait()
	switch {
	case l.fault != nil:
		return l.stats, l.fault
	case len(l.stopped) > 0 || l.nextGroup.Load() < l.totalGroups:
		slices.SortFunc(l.stopped, func(a, b Position) int {
			return cmp.Or(cmp.Compare(a.Group[2], b.Group[2]), cmp.Compare(a.Group[1], b.Group[1]), cmp.Compare(a.Group[0], b.Group[0]), a.Wave-b.Wave)
		})
		return l.stats, &Stopped{ctx.Err(), l.stopped}
	}
	return l.stats, nil
}

func (l *launch) work(slot int) {
	wk, _ := workers.Get().(*worker)
	wk.launch, wk.stats, wk.regions = l, Stats{}, [len(wk.regions)]*memory.Region{}
	wk.lastRegion, wk.adversary, wk.witness = nil, nil, nil
	if l.OnAccess != nil {
		wk.witness = new(witness)
	}
	if d := l.device; d.seed != 0 {
		wk.adversary = newAdversary(d.seed, d.runs.Add(1))
	}
	wk.closeWindows()
	wk.addSlot(slot)
	defer func() {
		wk.report(recover())
		wk.unused = append(append(wk.unused, wk.resident...), wk.vacant...)
		wk.launch, wk.resident, wk.vacant = nil, wk.resident[:0], wk.vacant[:0]
		workers.Put(wk)
	}()
	wk.run()
}

func (wk *worker) run() {
	var lastEnd, lastWork time.Time // zero if in the last pass
	for !wk.launch.stop.Load() && (len(wk.resident) > 0 || wk.admit()) {
		for wk.adversary != nil && wk.adversary.IntN(len(wk.resident)+1) == 0 && wk.admit() {
			wk.adversary.Shuffle(len(wk.resident), reflect.Swapper(wk.resident))
		}
		finished, busy := wk.pass()
		if finished {
			lastEnd, lastWork = time.Time{}, time.Time{}
			continue
		}
		now := time.Now()
		if busy || lastWork.IsZero() {
			lastWork = now
		}
		if lastEnd.IsZero() || now.Sub(lastEnd) >= patience && wk.admit() {
			lastEnd = now
		}
		switch {
		case busy:
			runtime.Gosched()
		case now.Sub(lastWork) < shortWait:
			yieldCore()
		default:
			sleep(nap)
		}
	}
}

func (wk *worker) addSlot(slot int) {
	if len(wk.unused) == 0 {
		wk.unused = append(wk.unused, new(group))
	}
	g := pop(&wk.unused)
	g.slot, g.size = slot, [3]uint32{}
	wk.vacant = append(wk.vacant, g)
}

func pop(groups *[]*group) *group {
	last := len(*groups) - 1
	g := (*groups)[last]
	*groups = (*groups)[:last]
	return g
}

// admit starts the next group in launch order, if there is one and room for it.
func (wk *worker) admit() bool {
	l := wk.launch
	if len(wk.vacant) == 0 {
		slot := int(l.nextSlot.Add(1) - 1)
		if slot >= l.maxResident {
			return false
		}
		wk.addSlot(slot)
	}
	number := l.nextGroup.Add(1) - 1
	if number >= l.totalGroups {
		return false
	}
	g := pop(&wk.vacant)
	g.start(wk, number)
	wk.resident = append(wk.resident, g)
	wk.stats.Waves += uint64(len(g.waves))
	return true
}

// pass gives each resident group a turn. It reports whether any finished, and whether any did more than sleep.
func (wk *worker) pass() (finished, busy bool) {
	for i := 0; i < len(wk.resident); i++ {
		g := wk.resident[i]
		busy = wk.turn(g) || busy
		if g.live == 0 {
			wk.resident, wk.vacant = slices.Delete(wk.resident, i, i+1), append(wk.vacant, g)
			finished, i = true, i-1
		}
	}
	return finished, busy
}

func (wk *worker) turn(g *group) (busy bool) {
	left := groupTurn
	if wk.adversary != nil {
		left = len(g.waves) * wk.adversary.turn()
	}
	for awake := true; awake && left > 0 && g.live > 0; busy = busy || awake {
		var spent int
		spent, awake = wk.round(g)
		if left -= spent; spent == 0 && g.stuck() {
			wk.current = &g.waves[slices.IndexFunc(g.waves, func(w wave) bool { return w.status != ended })]
			fail(Deadlock, "every wave of the group waits for a barrier that not all have signalled")
		}
	}
	if len(g.held) > 0 && (g.live == 0 || wk.adversary.IntN(4) == 0) { // no store is held for ever
		g.waves[0].releaseAll()
	}
	return busy
}

// round gives each wave that can run a turn, and reports whether any did more than sleep.
func (wk *worker) round(g *group) (spent int, awake bool) {
	next, stride, turn := 0, 1, waveTurn
	if wk.adversary != nil {
		next, stride = wk.adversary.order(len(g.waves))
	}
	for range g.waves {
		w := &g.waves[next]
		if next += stride; next >= len(g.waves) {
			next %= len(g.waves)
		}
		if !w.resume() {
			continue
		}
		if wk.current = w; wk.adversary != nil {
			turn = wk.adversary.turn()
		}
		cost := w.run(turn)
		spent, awake = spent+cost, !w.spins(cost) || awake
	}
	return spent, awake
}

// spins reports whether the wave, after a turn of this cost, has done no more than come back to the same s_sleep.
func (w *wave) spins(cost int) bool {
	if w.status != sleeping {
		return false
	}
	again := w.sleptAt == w.PC
	w.sleptAt = w.PC
	return again && cost <= spinCost
}

// stuck reports whether no wave waits for anything but the barrier. It is asked when none could run.
func (g *group) stuck() bool {
	for i := range g.waves {
		if g.waves[i].status == blocked {
			return false
		}
	}
	return true
}

// run executes whole blocks until the wave stops or has spent its turn, and returns what it spent.
func (w *wave) run(turn int) (spent int) {
	wk := w.worker
	wk.forgetUnmapped()
	for w.status == running && spent < turn {
		n := wk.launch.entry
		if w.node != nil {
			n = w.node.successor(w.PC, inflight.Route(w.Route))
		}
		w.node, w.PC, w.Route = n, n.end, 0
		spent += n.cost
		wk.stats.Instructions += uint64(len(n.insts))
		w.execute(n)
	}
	return spent
}

// soil fills fresh registers or LDS with what no kernel may rely on.
func (wk *worker) soil(registers []simd.Lanes) {
	if wk.adversary != nil || len(registers) == 0 {
		wk.adversary.soil(registers)
		return
	}
	simd.Fill(&registers[0], poison, simd.MaxLanes)
	for done := 1; done < len(registers); done *= 2 {
		copy(registers[done:], registers[:done])
	}
}

func (w *wave) position() Position {
	p := Position{Group: w.group.id, Wave: w.index, PC: w.worker.launch.entry.pc}
	if w.node != nil {
		p.PC, p.Instruction = w.node.locate(w.step)
	}
	return p
}

// report hands in the worker's counts, and the fault that it recovered if that is the first.
func (wk *worker) report(recovered any) {
	fault, isFault := recovered.(*Fault)
	if recovered != nil && !isFault {
		panic(recovered)
	}
	l := wk.launch
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Waves += wk.stats.Waves
	l.stats.Instructions += wk.stats.Instructions
	if isFault && l.fault == nil {
		at := wk.current.position()
		fault.PC, fault.Instruction, fault.Group, fault.Wave = at.PC, at.Instruction, at.Group, at.Wave
		l.fault = fault
		l.stop.Store(true)
	}
	for _, g := range wk.resident {
		for i := range g.waves {
			if w := &g.waves[i]; w.status != ended {
				l.stopped = append(l.stopped, w.position())
			}
		}
	}
}
