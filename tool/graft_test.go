package tool_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/divergence"
)

func gfx908() *target.Processor { return testkit.Must(target.Lookup("gfx908")) }

// launch is a dispatch of a kernel k that writes a dword for each work-item.
type launch struct {
	object       *codeobj.Object
	items, group int
	layers       *direct.Shape // if set, the grid; items still sizes the output
	deserted     bool          // nobody reads the ring
}

func (l launch) shape() direct.Shape {
	if l.layers != nil {
		return *l.layers
	}
	return direct.Shape{Grid: [3]uint32{uint32(l.items), 1, 1}, Group: [3]uint16{uint16(l.group), 1, 1}}
}

// outcome is what a launch did, as the GPU and as a tool saw it.
type outcome struct {
	output []byte
	stats  shader.Stats
	result results.Kernel
	image  []byte
}

// run launches the original, or with a graft does what the agent does.
func (l launch) run(t testing.TB, graft *tool.Grafted) outcome {
	t.Helper()
	return l.runOn(t, testkit.Must(direct.New(l.object.Target)), graft, func(direct.Buffer) {})
}

func (l launch) runOn(t testing.TB, gpu *direct.GPU, graft *tool.Grafted, prepare func(output direct.Buffer)) (o outcome) {
	t.Helper()
	module := testkit.Must(gpu.Load(l.object, nil))
	kernel := testkit.Must(module.Kernel("k"))
	var companion *direct.Module
	var snapshot direct.Buffer
	if graft != nil {
		snapshot = gpu.Alloc(graft.SnapshotSize())
		o.image = graft.Bind(module.Address, snapshot.Address)
		companion = testkit.Must(gpu.Load(testkit.Must(codeobj.Parse(o.image)), nil))
		kernel.ScratchSize = testkit.Must(graft.ScratchSize(kernel.ScratchSize))
		if graft.Descriptor != 0 {
			kernel.Descriptor = companion.Address + graft.Descriptor
		}
	}
	output := gpu.Alloc(4*l.items + 8)
	prepare(output)
	if graft != nil && graft.NeedsContext() {
		o.stats = l.fly(t, gpu, graft, kernel, output)
	} else {
		o.stats = testkit.Must(gpu.Launch(t.Context(), kernel, l.shape(), output))
	}
	o.output = direct.View[byte](output)
	if graft == nil {
		return o
	}
	// Collecting again with nothing new must change nothing but the number of collections.
	for collections := range uint64(3) {
		collector := direct.Kernel{Descriptor: companion.Address + graft.Collector}
		testkit.Must(gpu.Launch(t.Context(), collector, direct.Line(tool.CollectorGroup, tool.CollectorGroup)))
		if got := graft.Finished(direct.View[byte](snapshot)); got != collections+1 {
			t.Fatalf("the snapshot covers %d dispatches, want %d", got, collections+1)
		}
	}
	if err := graft.Record([][]byte{direct.View[byte](snapshot)}, &o.result); err != nil {
		t.Fatal(err)
	}
	return o
}

func (l launch) grafted(t testing.TB, tools ...tool.Tool) outcome {
	t.Helper()
	return l.run(t, testkit.Must(tool.Graft(l.object, l.object.Kernel("k"), tools...)))
}

func (l launch) aheadOfTime(t testing.TB, tools ...tool.Tool) outcome {
	t.Helper()
	image, skipped, err := tool.Instrument(l.object, func(*codeobj.Kernel) bool { return true }, tools...)
	if err != nil || len(skipped) > 0 {
		t.Fatal(err, skipped)
	}
	l.object = testkit.Must(codeobj.Parse(image))
	o := l.run(t, testkit.Must(tool.Recorded(l.object, l.object.Kernel("k"), tools...)))
	o.image = image
	return o
}

// wantSameAlone runs an instrumented file as it runs without wavegraft.
func (l launch) wantSameAlone(t testing.TB, image []byte, plain outcome) {
	t.Helper()
	if l.object = testkit.Must(codeobj.Parse(image)); !bytes.Equal(l.run(t, nil).output, plain.output) {
		t.Error("alone, the output differs from the original's")
	}
}

func wantSame(t *testing.T, got, plain outcome) {
	t.Helper()
	if !bytes.Equal(got.output, plain.output) {
		t.Error("the output differs from the original's")
	}
	if r := got.result; r.Instructions != plain.stats.Instructions || r.Waves != plain.stats.Waves || r.UncountedCalls != 0 {
		t.Errorf("counted %d instructions in %d waves and missed %d calls; the original ran %+v", r.Instructions, r.Waves, r.UncountedCalls, plain.stats)
	}
}

// wantNoFindings passes over the original code that Extend keeps: it is random, and has no wait states.
func wantNoFindings(t *testing.T, image []byte, kept ...codeobj.Function) {
	t.Helper()
	for line := range strings.Lines(judge.Check(t, image).Output) {
		var kind, function string
		var address uint64
		if n, _ := fmt.Sscanf(line, "%s %s %v", &kind, &function, &address); kind != "hazard" && kind != "wait" && kind != "not" ||
			n == 3 && slices.ContainsFunc(kept, func(f codeobj.Function) bool { return address-f.Address < f.Size }) {
			continue
		}
		t.Fatalf("the judge says: %s", line)
	}
}

type gpuKind struct {
	target string
	lanes  int
}

var gpuKinds = []gpuKind{
	{"gfx908", 64}, {"gfx90a", 64}, {"gfx942", 64}, {"gfx950", 64},
	{"gfx1030", 32}, {"gfx1030", 64}, {"gfx1100", 32}, {"gfx1100", 64}, {"gfx1201", 32}, {"gfx1201", 64},
}

var shapes = []struct {
	name string
	shape
}{
	{"roomy", shape{sgprs: 40, vgprs: 8, group: 128, statements: 12}},
	{"calls", shape{sgprs: 48, vgprs: 12, group: 96, statements: 20, calls: true}},
	{"many loops", shape{sgprs: 60, vgprs: 20, group: 64, statements: 60}},
	{"every SGPR", shape{vgprs: 16, group: 128, statements: 12, calls: true}},
	{"every VGPR", shape{sgprs: 96, vgprs: 256, group: 256, statements: 20}},
	{"both", shape{vgprs: 256, group: 256, statements: 8, calls: true}},
	{"big group", shape{vgprs: 64, group: 1024, statements: 6}},
	{"far", shape{sgprs: 40, vgprs: 8, group: 64, statements: 10, calls: true, farBranches: true}},
}

func TestRandomKernelsComputeAndCountTheSame(t *testing.T) {
	for i, c := range shapes {
		for j, kind := range gpuKinds {
			// The quick run gives each kind of GPU one shape.
			if !testkit.Full() && (j+3)%len(shapes) != i {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s/wave%d", c.name, kind.target, kind.lanes), func(t *testing.T) {
				t.Parallel()
				checkRandomKernel(t, c.shape, kind.random(t, c.shape, uint64(j)))
			})
		}
	}
}

// random returns a launch of a random kernel, whose last workgroup is partial.
func (kind gpuKind) random(t *testing.T, s shape, seed uint64) launch {
	s.target, s.lanes = kind.target, kind.lanes
	source := randomKernel(s, testkit.Must(target.Lookup(s.target)), seed)
	return launch{object: testkit.Must(codeobj.Parse(testkit.Assemble(t, s.target, source, kind.flags()...))), items: 3*s.group - 7, group: s.group}
}

func checkRandomKernel(t *testing.T, s shape, l launch) {
	plain := l.run(t, nil)
	if bytes.Count(plain.output, []byte{0}) == len(plain.output) {
		t.Fatal("the original wrote nothing")
	}
	for _, tools := range [][]tool.Tool{{blocks.Tool{}}, {divergence.Tool{}}, {stress.Tool{}}, {stress.Tool{Spill: true}, divergence.Tool{}}} {
		if _, stresses := tools[0].(stress.Tool); stresses && s.farBranches {
			continue // the spills of the other shapes reach far enough
		}
		t.Run(tools[0].Name(), func(t *testing.T) {
			got := l.grafted(t, tools...)
			wantSame(t, got, plain)
			if len(got.image) < 1<<18 {
				wantNoFindings(t, got.image)
			}
		})
	}
	t.Run("ahead of time", func(t *testing.T) {
		got := l.aheadOfTime(t, blocks.Tool{})
		wantSame(t, got, plain)
		wantNoFindings(t, got.image, l.object.Functions...)
	})
}

const divergentSource = `
extern "C" __global__ void k(unsigned *out) {
  unsigned i = __builtin_amdgcn_workitem_id_x(), x = i;
  if (i < 80) {
    #pragma nounroll
    for (unsigned n = 0; n <= i % 4; n++) { asm volatile("v_not_b32 %0, %0" : "+v"(x)); }
  }
  out[i] = x;
}`

func TestDivergenceMatchesTheSource(t *testing.T) {
	for _, kind := range []gpuKind{{"gfx908", 64}, {"gfx1100", 32}} {
		t.Run(kind.target, func(t *testing.T) {
			l := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, kind.target, divergentSource))), items: 256, group: 256}
			result := l.grafted(t, divergence.Tool{}).result
			loop := slices.MaxFunc(result.Blocks, func(a, b results.Block) int { return int(*a.ActiveLanes%256) - int(*b.ActiveLanes%256) })
			// Waves that hold one of the 80 lanes go round 4 times, and lose lanes after the first 3.
			// The lanes go round 1 to 4 times. Only the wave that holds lanes 79 and 80 splits at the if.
			waves := uint64((80 + kind.lanes - 1) / kind.lanes)
			var splits uint64
			for _, block := range result.Blocks {
				if block.Splits != nil {
					splits += *block.Splits
				}
			}
			if loop.Executions != 4*waves || *loop.ActiveLanes != 20*(1+2+3+4) || splits != 3*waves+1 {
				t.Errorf("the loop ran %d times with %d lanes, and waves split %d times", loop.Executions, *loop.ActiveLanes, splits)
			}
		})
	}
}

func TestInstrumentingTwiceIsRefused(t *testing.T) {
	l := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", divergentSource))), items: 64, group: 64}
	once := testkit.Must(codeobj.Parse(l.aheadOfTime(t, blocks.Tool{}).image))
	if _, _, err := tool.Instrument(once, func(*codeobj.Kernel) bool { return true }, blocks.Tool{}); !errors.Is(err, tool.ErrInstrumented) {
		t.Errorf("Instrument: %v", err)
	}
	if _, err := tool.Graft(once, once.Kernel("k"), blocks.Tool{}); !errors.Is(err, tool.ErrInstrumented) {
		t.Errorf("Graft: %v", err)
	}
}

// bigSteps adds a large amount to a tally at the head of every block.
type bigSteps struct{}

const bigStep = 0xfffffff1

func (bigSteps) Name() string { return "big steps" }

func (bigSteps) Instrument(k *tool.Kernel) error {
	for _, block := range k.Graph.Blocks {
		counter := k.Tally("sum", block)
		k.Insert(rewrite.Within(block), func(b *rewrite.Builder) { b.Add(counter, isa.Const(bigStep)) })
	}
	return nil
}

func (bigSteps) Report(counts *tool.Counts, into *results.Kernel) error {
	for i, block := range into.Blocks {
		if got := *counts.Tally("sum", i); got != block.Executions*bigStep {
			return fmt.Errorf("block %#x ran %d times and summed %#x", block.Address, block.Executions, got)
		}
	}
	return nil
}

func TestCountersCarryPast32BitsInEveryHome(t *testing.T) {
	gpu := gfx908()
	// 24 VGPRs are the most at full occupancy, and 256 the most of all.
	for name, c := range map[string]struct {
		sgprs, vgprs, statements int
		growsVGPRs               bool
	}{
		"pairs":  {34, 24, 1, false},
		"words":  {34, 24, 3, false},
		"lanes":  {0, 8, 20, true},
		"memory": {0, 256, 7, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := shape{target: gpu.Name, lanes: 64, sgprs: c.sgprs, vgprs: c.vgprs, group: 128, statements: c.statements}
			l := launch{object: testkit.Must(codeobj.Parse(testkit.Assemble(t, gpu.Name, randomKernel(s, gpu, 3)))), items: 640, group: s.group}
			got := l.grafted(t, bigSteps{})
			wantSame(t, got, l.run(t, nil))
			wantNoFindings(t, got.image)
			if cost := got.result.Cost; cost.Occupancy.After != cost.Occupancy.Before || cost.Scratch.After != 0 || (cost.VGPRs.After > cost.VGPRs.Before) != c.growsVGPRs {
				t.Errorf("the counters cost %+v", *cost)
			}
		})
	}
}
