package rewrite

import (
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Routine is inserted code that many sites share, for work that is long and seldom needed. It is
// emitted once for each choice of registers that its callers make, which is mostly one.
type Routine struct {
	Name string
	// Registers are those through which a caller and the routine talk. SCC is implied.
	Registers Need
	// Body is like a Probe that has borrowed Registers. No load is in flight when it starts.
	Body func(b *Builder, t Temps)
}

// routineCopy is a routine for the callers that have the same registers for it, and as many saved.
type routineCopy struct {
	*Routine
	temps  Temps // the first pair holds the return address
	start  Label
	origin uint64
	site   site
}

func (t Temps) registers() []isa.Reg {
	return slices.Concat(t.Quads, t.Pairs, t.SGPRs, []isa.Reg{t.VGPRs})
}

func withoutLink(t Temps) Temps {
	t.Pairs = t.Pairs[1:]
	return t
}

// CallRoutine borrows the routine's registers, has pass fill them, calls it, and has take read them.
func (b *Builder) CallRoutine(r *Routine, pass, take func(Temps)) {
	need := r.Registers
	need.Pairs++
	b.Borrow(Need{SCC: true}, func(Temps) {
		// With nothing dead to choose from, different sites get the same registers.
		caller := b.site
		b.state.Live.Add(isa.S(0, int(isa.VCC.Index+isa.VCC.Count)))
		b.state.Live.Add(isa.V(0, maxVGPRs))
		b.Borrow(need, func(t Temps) {
			b.state.Live = caller.state.Live
			pass(withoutLink(t))
			b.Emit(isa.SCallB64, isa.SDst.Is(t.Pairs[0].Operand()), isa.Simm16.Is(0))
			b.refer(longableCall, int64(b.copyOf(r, t)))
			take(withoutLink(t))
		})
		b.site = caller
	})
}

// copyOf returns the start of a copy that keeps all that the present site needs.
func (b *Builder) copyOf(r *Routine, t Temps) Label {
	i := slices.IndexFunc(b.routines, func(c *routineCopy) bool {
		// Together the callers may need every SGPR. A dead M0 is then the only way to scratch, so the rare caller that needs it stays apart.
		return c.Routine == r && c.site.spilled == b.spilled && c.site.observed == b.observed &&
			c.site.state.Live.Has(isa.M0) == b.state.Live.Has(isa.M0) && slices.Equal(c.temps.registers(), t.registers())
	})
	if i < 0 {
		i = len(b.routines)
		b.routines = append(b.routines, &routineCopy{r, t, b.NewLabel(), b.origin, site{spilled: b.spilled, observed: b.observed, holdsSCC: true}})
	}
	// What callers have pinned of the kernel's registers may still be saved and used.
	kept, borrowed := &b.routines[i].site, b.pinned
	borrowed.Subtract(&b.pool.kernel)
	kept.pinned.Merge(&borrowed)
	kept.state.Live.Merge(&b.state.Live)
	kept.state.Live.Merge(&b.pinned)
	return b.routines[i].start
}

func (m *mover) emitRoutines() {
	for i := 0; i < len(m.routines); i++ { // a routine may call others
		c := m.routines[i]
		m.origin, m.site = c.origin, c.site
		m.state.InFlight = flow.RegSet{}
		m.state.Live.Remove(isa.SCC)
		for _, r := range c.temps.registers() {
			m.pinned.Add(r)
		}
		m.beginSymbol(fmt.Sprintf("wavegraft.%s.%d", c.Name, len(m.symbols)))
		m.Bind(c.start)
		m.waitForResults()
		m.outlastHazards()
		c.Body(&m.Builder, withoutLink(c.temps))
		m.outlastHazards()
		m.waitForResults()
		m.Op(isa.SSetpcB64, none, c.temps.Pairs[0].Operand())
		m.emitDetours()
	}
}

// outlastHazards adds the wait states that the mending of hazards cannot, since it does not look across a call.
func (b *Builder) outlastHazards() {
	const longestNop = 8
	for left := b.dialect.longestHazard; left > 0; left -= longestNop {
		b.Emit(isa.SNop, isa.Simm16.Is(int64(min(left, longestNop)-1)))
	}
}
