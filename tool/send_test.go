package tool_test

import (
	"fmt"
	"math/bits"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
)

// step is what a tracing tool sends as a wave enters a block.
type step struct {
	Number, Instructions uint32
	Parameter, Exec      uint64
	Lanes                [64]uint32 // each lane's own number
}

// tracer checks the steps of each wave as they come.
type tracer struct {
	tool.Handlers
	spill        bool
	steps        map[uint64]uint32
	instructions uint64
}

func newTracer(t *testing.T, spill bool) *tracer {
	tr := &tracer{spill: spill, steps: map[uint64]uint32{}}
	tool.OnRecord(&tr.Handlers, 1000, func(_ *tool.Dispatch, wave uint64, s step) {
		if tr.steps[wave]++; s.Number != tr.steps[wave] || s.Parameter != testParameter {
			t.Errorf("step %d of wave %d says that it is step %d, with the parameter %#x", tr.steps[wave], wave, s.Number, s.Parameter)
		}
		for on := s.Exec; on != 0; on &= on - 1 {
			if lane := bits.TrailingZeros64(on); s.Lanes[lane] != uint32(lane) {
				t.Errorf("lane %d of wave %d sent %d", lane, wave, s.Lanes[lane])
			}
		}
		tr.instructions += uint64(s.Instructions)
	})
	return tr
}

func (*tracer) Name() string { return "tracer" }

func (tr *tracer) Instrument(k *tool.Kernel) error {
	if tr.spill {
		k.ForceSpills()
	}
	context, steps := k.Context(), k.NewWaveValue(1)
	for _, block := range k.Graph.Blocks {
		k.Insert(rewrite.Within(block), func(b *rewrite.Builder) {
			b.IfObserved(func() {
				b.Borrow(rewrite.Need{SGPRs: 1, Pairs: 1, VGPRs: 1, SCC: true}, func(t rewrite.Temps) {
					number, parameter := t.SGPRs[0], t.Pairs[0]
					b.Get(steps, number)
					b.Op(isa.SAddU32, number, number.Operand(), isa.Const(1))
					b.Put(steps, number)
					b.Parameters(context, parameter, 2)
					b.Op(isa.VMbcntLoU32B32, t.VGPRs, isa.Const(-1), isa.Const(0))
					b.Op(isa.VMbcntHiU32B32, t.VGPRs, isa.Const(-1), t.VGPRs.Operand())
					b.Send(context, rewrite.Record{Tag: 1000, Size: 280}, func(p rewrite.Payload) {
						half := func(r isa.Reg, i int) isa.Operand {
							if i >= int(r.Count) {
								return isa.Const(0)
							}
							return isa.S(int(r.Index)+i, 1).Operand()
						}
						p.Scalars(0, number.Operand(), isa.Const(int64(len(block.Insts))),
							half(parameter, 0), half(parameter, 1), half(p.Exec(), 0), half(p.Exec(), 1))
						p.Lanes(24, t.VGPRs)
					})
				})
			})
		})
	}
	return nil
}

func (tr *tracer) wantAllOf(t *testing.T, plain outcome) {
	t.Helper()
	if tr.instructions != plain.stats.Instructions || uint64(len(tr.steps)) != plain.stats.Waves {
		t.Errorf("the records tell of %d instructions in %d waves; the original ran %+v", tr.instructions, len(tr.steps), plain.stats)
	}
}

// forRandomKernels gives each kind of GPU one shape of kernel, and under Full all. offset varies which.
func forRandomKernels(t *testing.T, offset int, check func(t *testing.T, l launch, plain outcome)) {
	for i, c := range shapes {
		for j, kind := range gpuKinds {
			if !testkit.Full() && (j+offset)%len(shapes) != i || c.farBranches && j%3 != 0 {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s/wave%d", c.name, kind.target, kind.lanes), func(t *testing.T) {
				t.Parallel()
				l := kind.random(t, c.shape, uint64(j))
				check(t, l, l.run(t, nil))
			})
		}
	}
}

func (kind gpuKind) flags() []string {
	if kind.lanes != testkit.Must(target.Lookup(kind.target)).Lanes {
		return []string{"-mwavefrontsize64"}
	}
	return nil
}

func TestRecordsArriveOnceAndInOrder(t *testing.T) {
	forRandomKernels(t, 0, func(t *testing.T, l launch, plain outcome) {
		for _, spill := range []bool{false, true} {
			tr := newTracer(t, spill)
			got := l.grafted(t, blocks.Tool{}, tr)
			wantSame(t, got, plain)
			tr.wantAllOf(t, plain)
			if len(got.image) < 1<<18 {
				wantNoFindings(t, got.image)
			}
		}
		tr := newTracer(t, false)
		got := l.aheadOfTime(t, tr, blocks.Tool{})
		wantSame(t, got, plain)
		tr.wantAllOf(t, plain)
		l.wantSameAlone(t, got.image, plain)
	})
}
