package tool_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/hip"
)

// prober links a library, and keeps the records.
type prober struct {
	library *hip.Library
	place   func(k *tool.Kernel, functions *hip.Functions) error
	records []tool.Record
}

func probes(source string) *hip.Library {
	return hip.Source("test.hip", "#include <wavegraft.h>\nusing namespace wavegraft;\n"+source)
}

func (*prober) Name() string { return "prober" }

func (p *prober) Instrument(k *tool.Kernel) error {
	functions, err := p.library.Link(k)
	if err != nil || p.place == nil {
		return err
	}
	return p.place(k, functions)
}

func (p *prober) Receive(_ *tool.Dispatch, r tool.Record) {
	r.Data = bytes.Clone(r.Data)
	p.records = append(p.records, r)
}

func recordsOf[T any](t *testing.T, p *prober, tag uint32) (all []T) {
	t.Helper()
	for _, r := range p.records {
		if r.Tag == tag {
			var value T
			if n, err := binary.Decode(r.Data, binary.LittleEndian, &value); err != nil || n != len(r.Data) {
				t.Fatalf("a record of %d bytes is no %T: %v", len(r.Data), value, err)
			}
			all = append(all, value)
		}
	}
	return all
}

var stressLibrary = hip.File("testdata/stress.hip")

// callEverywhere calls a function for each instruction that a wave executes.
func callEverywhere(spill bool) *prober {
	return &prober{library: stressLibrary, place: func(k *tool.Kernel, functions *hip.Functions) (err error) {
		if spill {
			k.ForceSpills()
		}
		for _, block := range k.Graph.Blocks {
			for i, inst := range block.Insts {
				switch site := rewrite.Before(block, i); {
				case err != nil:
				case inst.Op() == isa.SEndpgm: // behind the probe that sends the total
				case i%7 == 3:
					err = functions.Call(site, "climb", rewrite.Number(uint64(i)))
				default:
					err = functions.Call(site, "scramble")
				}
			}
		}
		return err
	}}
}

func TestCallsLeaveKernelsAsTheyWere(t *testing.T) {
	forRandomKernels(t, 5, func(t *testing.T, l launch, plain outcome) {
		if len(l.object.Image()) > 1<<16 {
			return // the far branches: with calls, every kernel has those
		}
		check := func(p *prober, got outcome) {
			t.Helper()
			wantSame(t, got, plain)
			total := plain.stats.Waves
			for _, calls := range recordsOf[uint32](t, p, 0) {
				total += uint64(calls)
			}
			if total != plain.stats.Instructions {
				t.Errorf("the probes counted %d instructions, and the original ran %d", total, plain.stats.Instructions)
			}
		}
		for _, spill := range []bool{false, true} {
			p := callEverywhere(spill)
			check(p, l.grafted(t, p, blocks.Tool{}))
		}
		p := callEverywhere(false)
		got := l.aheadOfTime(t, blocks.Tool{}, p)
		check(p, got)
		l.wantSameAlone(t, got.image, plain)
	})
}

func TestTheJudgeFindsNoFaultInCalls(t *testing.T) {
	forRandomKernels(t, 2, func(t *testing.T, l launch, _ outcome) {
		for _, spill := range []bool{false, true} {
			p := &prober{library: stressLibrary, place: func(k *tool.Kernel, functions *hip.Functions) (err error) {
				if spill {
					k.ForceSpills()
				}
				for i := 0; i < len(k.Graph.Blocks) && err == nil; i += 1 + len(k.Graph.Blocks)/12 {
					block := k.Graph.Blocks[i]
					err = functions.Call(rewrite.Before(block, len(block.Insts)/2), "climb", rewrite.Register(isa.V(1, 1)))
				}
				return err
			}}
			wantNoFindings(t, testkit.Must(tool.Graft(l.object, l.object.Kernel("k"), p)).Bind(0, 0))
		}
	})
}

// forEachGPU compiles a kernel k for each kind of GPU, and under the quick run for every third from first.
func forEachGPU(t *testing.T, first int, source string, flags []string, check func(t *testing.T, object *codeobj.Object)) {
	for i, kind := range gpuKinds {
		if testkit.Full() || i%3 == first {
			t.Run(fmt.Sprintf("%s/wave%d", kind.target, kind.lanes), func(t *testing.T) {
				t.Parallel()
				check(t, testkit.Must(codeobj.Parse(testkit.CompileKernel(t, kind.target, source, append(kind.flags(), flags...)...))))
			})
		}
	}
}

var placeProbes = probes(`
struct place { u32 group[3], item[3], size[3], lanes; u64 id, argument; };
__device__ __attribute__((noinline)) void tell(u32 tag) {
  send(tag, place{{blockIdx.x, blockIdx.y, blockIdx.z}, {threadIdx.x, threadIdx.y, threadIdx.z}, {gridDim.x, gridDim.y, gridDim.z},
                  u32(__builtin_popcountll(ballot())), wave_id(), parameter(1)});
}
WAVEGRAFT_PROBE(kernel_entry, in) { tell(0); }
WAVEGRAFT_PROBE(kernel_exit, out) { tell(1); }`)

type place struct {
	Group, Item, Groups [3]uint32
	Lanes               uint32
	ID, Parameter       uint64
}

// placesOf numbers the waves of a grid as the HSA specification fills them.
func placesOf(shape direct.Shape, lanes uint32) (places []place) {
	var groups, whole [3]uint32
	for axis := range groups {
		whole[axis] = uint32(shape.Group[axis])
		groups[axis] = (shape.Grid[axis] + whole[axis] - 1) / whole[axis]
	}
	split := func(n uint32, by [3]uint32) [3]uint32 {
		return [3]uint32{n % by[0], n / by[0] % by[1], n / by[0] / by[1]}
	}
	volume := func(size [3]uint32) uint32 { return size[0] * size[1] * size[2] }
	for n := range volume(groups) {
		group, size := split(n, groups), whole
		for axis := range size {
			size[axis] = min(whole[axis], shape.Grid[axis]-group[axis]*whole[axis])
		}
		for first := uint32(0); first < volume(size); first += lanes {
			id := uint64(n*((volume(whole)+lanes-1)/lanes) + first/lanes)
			places = append(places, place{group, split(first, size), groups, min(lanes, volume(size)-first), id, testParameter})
		}
	}
	return places
}

func TestWavesKnowTheirPlaceWhateverTheKernelAskedFor(t *testing.T) {
	// It asks for x and y alone, so any other id that reached it would show. Most of its lanes leave early.
	const source = `
extern "C" __global__ void k(unsigned *out) {
  unsigned x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workgroup_id_y();
  if (x < 3) __atomic_fetch_add(&out[(x + 4 * y) % 64], x + y * y, __ATOMIC_RELAXED);
}`
	check := func(t *testing.T, object *codeobj.Object) {
		for _, shape := range []direct.Shape{
			{Grid: [3]uint32{768, 1, 1}, Group: [3]uint16{192, 1, 1}},
			{Grid: [3]uint32{48, 20, 1}, Group: [3]uint16{16, 10, 1}},
			{Grid: [3]uint32{21, 13, 11}, Group: [3]uint16{8, 5, 4}},
		} {
			l := launch{object: object, items: 64, layers: &shape}
			plain, want := l.run(t, nil), placesOf(shape, uint32(object.Kernel("k").Descriptor.Lanes()))
			p, tr := &prober{library: placeProbes}, newTracer(t, false)
			got := l.grafted(t, tr, p, blocks.Tool{})
			wantSame(t, got, plain)
			wantNoFindings(t, got.image)
			for tag := range uint32(2) {
				places := recordsOf[place](t, p, tag)
				slices.SortFunc(places, func(a, b place) int { return int(a.ID) - int(b.ID) })
				if !slices.Equal(places, want) {
					t.Errorf("in %+v the waves say\n%v, want\n%v", shape, places, want)
				}
			}
			if slices.ContainsFunc(want, func(p place) bool { return tr.steps[p.ID] == 0 }) {
				t.Errorf("in %+v, emitted code numbers the waves %v", shape, tr.steps)
			}
		}
	}
	forEachGPU(t, 0, source, nil, check)
	t.Run("preloaded arguments", func(t *testing.T) {
		object := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx942", source, "-mllvm", "-amdgpu-kernarg-preload-count=16")))
		if !object.Kernel("k").Descriptor.Has(codeobj.PreloadedKernargs) {
			t.Fatal("nothing is preloaded")
		}
		check(t, object)
	})
}

func TestProbesSeeTheAddressesThatTheGPUUses(t *testing.T) {
	const source = `
extern "C" __global__ void k(unsigned *out) {
  __shared__ unsigned tile[128];
  unsigned array[9];
  auto own = (volatile __attribute__((address_space(5))) unsigned *)array;
  unsigned i = __builtin_amdgcn_workitem_id_x();
  tile[i * 5 % 128] = own[i % 9] = i;
  __builtin_amdgcn_s_barrier();
  if (i % 3) ((volatile __attribute__((address_space(1))) unsigned short *)out)[2 * i] = tile[i * 5 % 128] + own[i % 9];
}`
	library := probes(`
struct seen { u64 address; u32 bytes, space, stores, lane; };
WAVEGRAFT_PROBE(memory, each, size bytes, address at, wavegraft::access how) {
  for (u64 lanes = ballot(); lanes; lanes &= lanes - 1)
    if (lane_id() == __builtin_ctzll(lanes)) send(0, seen{at, bytes, u32(how.space()), how.stores(), lane_id()});
}`)
	type seen struct {
		Address                    uint64
		Bytes, Space, Stores, Lane uint32
	}
	forEachGPU(t, 1, source, nil, func(t *testing.T, object *codeobj.Object) {
		l, want := launch{object: object, items: 32, group: 32}, []seen{}
		var output uint64
		note := func(b direct.Buffer) { output = b.Address }
		gpu := testkit.Must(direct.New(object.Target))
		gpu.OnAccess = func(a *shader.Access) {
			space := slices.Index([]string{"global", "shared", "scratch"}, a.Space)
			for on := a.Active; on != 0 && space >= 0; on &= on - 1 {
				lane := bits.TrailingZeros64(on)
				s := seen{a.Addresses[lane], uint32(a.Bytes), uint32(space), uint32(strings.Count(a.Kind, "store")), uint32(lane)}
				if space == 0 {
					s.Address -= output
				}
				want = append(want, s)
			}
		}
		l.runOn(t, gpu, nil, note)
		p := &prober{library: library}
		l.runOn(t, testkit.Must(direct.New(object.Target)), testkit.Must(tool.Graft(object, object.Kernel("k"), p)), note)
		got := recordsOf[seen](t, p, 0)
		for i := range got {
			if got[i].Space == 0 {
				got[i].Address -= output
			}
		}
		if len(want) < 100 || !slices.Equal(got, want) {
			t.Errorf("the probe saw\n%v, and the GPU made\n%v", got, want)
		}
	})
}

func TestProbesReadAndWriteRegisters(t *testing.T) {
	l := handWritten(t, `s_mov_b32 s4, 44; s_mov_b32 s31, 311; s_mov_b32 m0, 77; v_accvgpr_write_b32 a0, 9; v_cmp_gt_u32 vcc, 5, v1
		s_mov_b64 s[8:9], exec; s_mov_b64 exec, 0; s_cmp_eq_u32 s4, 44; s_sleep 1; s_mov_b64 exec, s[8:9]
		v_xor_b32 v2, 6, v1; s_mul_i32 s5, s4, 2; v_add_u32 v1, s5, v2; v_subrev_u32 v1, s31, v1`, "")
	l.items = 64
	library := probes(`
struct state { u32 s4, s31, m0, scc, a0, v0, lanes, constant; u64 vcc, exec; };
WAVEGRAFT_PROBE("s_sleep", look, sgpr<4> a, sgpr<31> b, m0 m, scc c, agpr<0> acc, vgpr<0> v, constant<12> n, vcc mask, exec_mask on) {
  send(0, state{a, b, m, c, acc, v, u32(ballot()), n, mask, on});
}
WAVEGRAFT_PROBE_RETURNING(u64, before("v_xor_b32"), first, operand<1> x, operand<0> constant) { return (u64(constant) << 32) + x + 1000; }
WAVEGRAFT_PROBE_RETURNING(result<>, after("v_xor_b32"), triple, result<> x, WAVEGRAFT_RETURNED(first) kept) {
  return {3 * x + u32(kept) + u32(kept >> 32)};
}
WAVEGRAFT_PROBE_RETURNING(result<>, after("s_mul_i32"), raise, result<> x) { return {x + 10000}; }
WAVEGRAFT_PROBE_RETURNING(sgpr<31>, before("v_subrev_u32"), negate, sgpr<31> x) { return {-x}; }`)
	type state struct {
		S4, S31, M0, SCC, A0, V0, Lanes, Constant uint32
		VCC, Exec                                 uint64
	}
	for _, spill := range []bool{false, true} {
		p := &prober{library: library, place: func(k *tool.Kernel, _ *hip.Functions) error {
			if spill {
				k.ForceSpills()
			}
			return nil
		}}
		got := l.grafted(t, p)
		wantNoFindings(t, got.image)
		if states, want := recordsOf[state](t, p, 0), (state{44, 311, 77, 1, 9, 0, 1, 12, 0x1f, 0}); len(states) != 1 || states[0] != want {
			t.Errorf("the probe saw %+v, want %+v", states, want)
		}
		for lane := range uint32(64) {
			if value, want := binary.LittleEndian.Uint32(got.output[4*lane:]), 3*(lane^6)+1006+10088+311; value != want {
				t.Fatalf("lane %d stored %d, want %d", lane, value, want)
			}
		}
	}
}

func TestProbesHaveTheirOwnFloatModeAndNoIndexing(t *testing.T) {
	// The kernel rounds towards zero, and stores v[3+1] by indexing.
	l := handWritten(t, `s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3; v_mov_b32 v2, 0xffffffff; v_mov_b32 v3, 0; s_mov_b32 s4, 1; s_sleep 1
		v_cvt_f32_u32 v4, v2; s_set_gpr_idx_on s4, gpr_idx(SRC0); s_sleep 1; v_mov_b32 v1, v3; s_set_gpr_idx_off`, "")
	p := &prober{library: probes(`WAVEGRAFT_PROBE("s_sleep", convert, vgpr<2> x) { send(0, float(x.value)); }`)}
	plain, got := l.run(t, nil), l.grafted(t, p, blocks.Tool{})
	wantSame(t, got, plain)
	wantNoFindings(t, got.image)
	if stored := math.Float32frombits(binary.LittleEndian.Uint32(got.output)); stored != 1<<32-256 {
		t.Errorf("the kernel stored %v", stored)
	}
	if values := recordsOf[float32](t, p, 0); len(values) != 8 || slices.Min(values) != 1<<32 {
		t.Errorf("the probe computed %v, want 2^32 eight times", values)
	}
}

// leafCall is a call of a function that does nothing but change registers.
type leafCall struct {
	name string
	row  string // in docs/probes.md
	// vgprs is how many it changes, from v0 on.
	vgprs                                int
	changesPair, takesDword, spill, idle bool
}

var leafCalls = []leafCall{
	{name: "empty-leaf", row: "changes no register"},
	{name: "leaf-changing-8-VGPRs", row: "changes eight VGPRs, of which three are live", vgprs: 8},
	{name: "leaf-spilling-8-VGPRs", row: "changes those eight where every register is live and none is spare", vgprs: 8, spill: true},
	{name: "leaf-changing-an-SGPR-pair", row: "changes a live pair of SGPRs", changesPair: true},
	{name: "leaf-with-a-parameter", row: "takes a 32-bit parameter, whose register is live", takesDword: true},
	{name: "leaf-that-runs-idle", row: "also runs where EXEC is 0", idle: true},
}

// library returns the function, and the number of its instructions.
func (c leafCall) library() (*hip.Library, uint64) {
	const waitAndReturn = 2
	var body []string
	for i := range c.vgprs {
		body = append(body, fmt.Sprintf(`asm volatile("v_mov_b32 v%d, 0" ::: "v%[1]d");`, i))
	}
	if c.changesPair {
		body = append(body, `asm volatile("s_mov_b64 s[8:9], 0" ::: "s8", "s9");`)
	}
	head := "WAVEGRAFT_FUNCTION(void, leaf)"
	if c.takesDword {
		head = "WAVEGRAFT_FUNCTION(void, leaf, unsigned)"
	}
	return probes(head + " {" + strings.Join(body, "") + "}"), uint64(len(body) + waitAndReturn)
}

// cost returns the instructions that a wave executes for one more call, less the function's own.
func (c leafCall) cost(t testing.TB) uint64 {
	// At the second s_nop, v0, v1, v2, s[0:1] and s[8:9] are live, and v3 to v7 are dead.
	l := handWritten(t, "v_mov_b32 v2, 1; v_mov_b32 v7, 1; s_mov_b64 s[8:9], 5; s_nop 0; s_nop 0; v_cndmask_b32 v1, v2, v1, s[8:9]", "")
	library, own := c.library()
	executed := func(calls int) uint64 {
		p := &prober{library: library, place: func(k *tool.Kernel, functions *hip.Functions) (err error) {
			call := rewrite.Call{SkipIdle: !c.idle}
			if c.takesDword {
				call.Args = []rewrite.Arg{rewrite.Number(1)}
			}
			if c.spill {
				k.ForceSpills()
			}
			call.Function, err = functions.Function("leaf")
			for i := 0; i < calls && err == nil; i++ {
				k.Call(rewrite.Before(k.Graph.Entry, len(k.Graph.Entry.Insts)-4), call)
			}
			return err
		}}
		stats := l.grafted(t, p).stats
		return stats.Instructions / stats.Waves
	}
	return executed(2) - executed(1) - own
}

func TestALeafCostsOnlyTheLiveRegistersThatItChanges(t *testing.T) {
	base := leafCall{}.cost(t)
	if base > 8 {
		t.Errorf("a call of an empty leaf takes %d instructions", base)
	}
	for vgprs, saved := range map[int]uint64{2: 2, 8: 3} {
		if got, want := (leafCall{vgprs: vgprs}).cost(t), base+2*saved; got != want {
			t.Errorf("a leaf that changes %d VGPRs costs %d instructions, want %d", vgprs, got, want)
		}
	}
}

func TestCallsCostWhatTheManualSays(t *testing.T) {
	page := string(testkit.Must(os.ReadFile("../docs/probes.md")))
	for _, c := range leafCalls {
		if row := fmt.Sprintf("| %s | %d |", c.row, c.cost(t)); !strings.Contains(page, row) {
			t.Errorf("docs/probes.md lacks the row %s", row)
		}
	}
}

// BenchmarkCall counts the instructions around each kind of call.
func BenchmarkCall(b *testing.B) {
	for b.Loop() {
		for _, c := range leafCalls {
			b.ReportMetric(float64(c.cost(b)), "instructions/"+c.name)
		}
	}
}

func TestWavesGiveUpOnARingThatNobodyReads(t *testing.T) {
	l := handWritten(t, "s_mov_b32 s4, 100; again: s_sleep 1; s_sub_u32 s4, s4, 1; s_cbranch_scc0 again", "")
	plain := l.run(t, nil)
	l.deserted = true
	p := &prober{library: probes(`WAVEGRAFT_PROBE_RETURNING(vgpr<1>, "s_sleep", both, vgpr<1> x) { send(0, 1); return {x + ask<u32>(0, 1)}; }`)}
	wantSame(t, l.grafted(t, p, newTracer(t, false), blocks.Tool{}), plain)
}
