package shader

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// SetAdversity makes the device take the liberties that hardware may take, as a seed other than 0 decides:
// waves run in changing order and short turns, fresh registers and LDS hold noise, loads into LDS arrive
// at their wait, stores stay within their workgroup until a wave of it waits for them, and the host sees
// none to coarse-grained memory before a dispatch ends. Call it before the first Run.
func (d *Device) SetAdversity(seed uint64) { d.seed = seed }

// adversary makes one worker's choices.
type adversary struct {
	*rand.Rand
	noise    [256]simd.Lanes
	overtook int // stores that went ahead of held ones
}

func newAdversary(seed, stream uint64) *adversary {
	a := &adversary{Rand: rand.New(rand.NewPCG(seed, stream))}
	for i := range a.noise {
		for lane := range a.noise[i] {
			a.noise[i][lane] = a.Uint32()
		}
	}
	return a
}

func (a *adversary) soil(registers []simd.Lanes) {
	for i := range registers {
		registers[i] = a.noise[a.IntN(len(a.noise))]
	}
}

// order returns a permutation of n waves, as a first one and a stride.
func (a *adversary) order(n int) (first, stride int) {
	primes := [...]int{1, 37, 41, 43, 47, 53, 59, 61} // above the most waves of a group
	return a.IntN(n), primes[a.IntN(len(primes))]
}

func (a *adversary) turn() int { return 1 << a.IntN(10) }

// heldStore is adjacent bytes that have not left the workgroup. Its waves share a cache, so they see them.
type heldStore struct {
	address uint64
	data    []byte
}

const maxHeld = 256

// release lets out the held stores, from the oldest, up to the last that overlaps the given bytes.
func (w *wave) release(address, size uint64) {
	g, count := w.group, 0
	for i, s := range g.held {
		if s.address-address < size || address-s.address < uint64(len(s.data)) {
			count = i + 1
		}
	}
	for _, s := range g.held[:count] {
		w.publish(s)
	}
	g.held = slices.Delete(g.held, 0, count)
}

func (w *wave) releaseAll() { w.release(0, ^uint64(0)) }

func (w *wave) publish(s heldStore) {
	if to := w.worker.bytes(s.address, uint64(len(s.data)), true); to != nil {
		copy(to, s.data)
	} else {
		w.transfer(s.address, s.data, true, NoLane, len(s.data))
	}
}

// withhold prepares a global access under adversity, and reports whether it has taken care of it.
func (w *wave) withhold(a *access, base uint64, offsets *simd.Lanes, active uint64) bool {
	wk, g := w.worker, w.group
	least, greatest := simd.Span(offsets, active, w.lanes)
	first, size := base+uint64(least), uint64(greatest-least)+uint64(a.size)
	if len(g.held) > maxHeld {
		w.releaseAll()
	}
	private := first-w.scratch < wk.launch.scratchBytes
	if !a.writes() || a.atomic != nil || private || wk.bytes(first, size, true) == nil || wk.adversary.IntN(2) == 0 {
		w.release(first, size)
		w.overtakes = a.writes() && !private && len(g.held) > 0 && bits.OnesCount64(active) == 1
		return false
	}
	for lane := range eachLane(active) {
		address, data := base+uint64(offsets[lane]), wk.staging[:a.size]
		a.perform(w, data, offsets, offsets[lane], 1<<lane, false)
		if n := len(g.held) - 1; n >= 0 && g.held[n].address+uint64(len(g.held[n].data)) == address {
			g.held[n].data = append(g.held[n].data, data...)
		} else {
			g.held = append(g.held, heldStore{address, slices.Clone(data)})
		}
	}
	return true
}

// linger gives the host time to see what may be a flag that went ahead of its data, ever more rarely.
func (w *wave) linger() {
	const often = 32
	a := w.worker.adversary
	if a.overtook++; a.IntN(a.overtook) < often {
		time.Sleep(nap)
	}
	w.overtakes = false
}

// lateLoad is a load into LDS that has not arrived. One into registers need not be late: using it early is a fault.
type lateLoad struct {
	number  int // among the wave's vector memory instructions
	deliver func()
}

// maxInFlight is as far as the counter of loads goes.
const maxInFlight = 63

// postpone takes the place of a store from the spare registers to LDS.
func (w *wave) postpone(store *access, places *simd.Lanes, start uint32, active uint64) {
	if x := w.worker.witness; x != nil {
		x.within("shared", 0, store, places, start, active)
	}
	data := slices.Clone(w.v[w.spare():])
	w.late = append(w.late, lateLoad{w.issued, func() {
		copy(w.v[w.spare():], data)
		w.local(store, places, start, active)
	}})
}

// awaitLoads delivers the late loads that are not among the wave's last so many vector memory instructions.
func (w *wave) awaitLoads(pending int) {
	for ; len(w.late) > 0 && w.issued-w.late[0].number >= pending; w.late = w.late[1:] {
		w.late[0].deliver()
	}
}

// adverse adds to an instruction's step what adversity needs.
func (t *translator) adverse(s step) step {
	wait, isWait := t.Waits()
	switch {
	case isWait:
		return func(w *wave) {
			if w.awaitLoads(wait.Load); wait.Store != isa.NoWait {
				w.releaseAll()
			}
		}
	case s == nil:
	case t.Is(isa.EndProgram):
		return func(w *wave) {
			w.awaitLoads(0)
			s(w)
		}
	case t.Is(isa.VectorMemory):
		return func(w *wave) {
			w.issued++
			w.awaitLoads(maxInFlight)
			if s(w); w.overtakes {
				w.linger()
			}
		}
	case t.Is(isa.ScalarMemory | isa.GWS):
		return func(w *wave) {
			w.releaseAll()
			s(w)
		}
	}
	return s
}
