package tool_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/opcodes"
)

// handWritten assembles a kernel for gfx908 that stores v1. Lines end with ";", and s2 holds the group's number.
func handWritten(t testing.TB, body, outside string) launch {
	t.Helper()
	w := &writer{shape: shape{lanes: 64, sgprs: 40, vgprs: 8, group: 64}, gpu: gfx908()}
	w.line(".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:")
	w.line("s_load_dwordx2 s[0:1], s[0:1], 0\nv_lshl_add_u32 v0, s2, 6, v0\nv_mov_b32 v1, v0\nv_lshlrev_b32 v0, 2, v0\ns_waitcnt 0")
	w.line("%s\nglobal_store_dword v0, v1, s[0:1]\ns_endpgm\n.size k, .-k\n%s", body, outside)
	w.descriptor()
	image := testkit.Assemble(t, "gfx908:xnack-", strings.ReplaceAll(w.text.String(), ";", "\n"))
	return launch{object: testkit.Must(codeobj.Parse(image)), items: 4 * 64, group: 64}
}

const leaf = ".type f,@function; f: s_waitcnt 0; v_add_u32 v1, 3, v1; s_setpc_b64 s[30:31]; .size f, .-f"

// everySite counts at one site of each kind, in a kernel of a loop round a call.
type everySite struct{ got map[string]uint64 }

func (everySite) Name() string { return "sites" }

func (s everySite) Instrument(k *tool.Kernel) error {
	find := func(exit flow.Exit) *flow.Block {
		return k.Graph.Blocks[slices.IndexFunc(k.Graph.Blocks, func(b *flow.Block) bool { return b.Exit == exit })]
	}
	call, latch, callee := find(flow.Call), find(flow.Branch), find(flow.Return)
	for name, site := range map[string]rewrite.Site{
		"entry": rewrite.Entry(), "exit": rewrite.Exit(), "called": rewrite.Called(callee),
		"before call": rewrite.Before(call, len(call.Insts)-1), "after call": rewrite.After(call, len(call.Insts)-1),
		"before return": rewrite.Before(callee, 2), "after add": rewrite.After(callee, 1),
		"taken": rewrite.Taken(latch), "not taken": rewrite.Next(latch), "after branch": rewrite.After(latch, len(latch.Insts)-1),
	} {
		counter := k.Tally(name, k.Graph.Entry)
		k.Insert(site, func(b *rewrite.Builder) { b.Add(counter, isa.Const(1)) })
		s.got[name] = 0
	}
	return nil
}

func (s everySite) Report(counts *tool.Counts, _ *results.Kernel) error {
	for name := range s.got {
		s.got[name] = *counts.Tally(name, 0)
	}
	return nil
}

const callInLoop = "s_mov_b32 s4, s2; again: s_call_b64 s[30:31], f; s_sub_u32 s4, s4, 1; s_cbranch_scc0 again"

func TestEachKindOfSiteIsPassedAsOftenAsItSays(t *testing.T) {
	l, sites := handWritten(t, callInLoop, leaf), everySite{map[string]uint64{}}
	got := l.grafted(t, sites)
	wantSame(t, got, l.run(t, nil))
	wantNoFindings(t, got.image)
	// Groups 0 to 3 go round 1 to 4 times.
	want := map[string]uint64{
		"entry": 4, "exit": 4, "called": 10, "before call": 10, "after call": 10, "before return": 10, "after add": 10,
		"taken": 6, "not taken": 4, "after branch": 10,
	}
	if fmt.Sprint(sites.got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", sites.got, want)
	}
}

func TestOpcodesGiveTheMixOfTheSource(t *testing.T) {
	got := map[string]uint64{}
	for _, o := range handWritten(t, callInLoop, leaf).grafted(t, opcodes.Tool{}).result.Opcodes {
		got[o.Unit+" "+o.Mnemonic] = o.Executions
	}
	want := map[string]uint64{
		"smem s_load_dwordx2": 4, "valu v_lshl_add_u32": 4, "valu v_mov_b32": 4, "valu v_lshlrev_b32": 4, "control s_waitcnt": 14,
		"salu s_mov_b32": 4, "branch s_call_b64": 10, "valu v_add_u32": 10, "branch s_setpc_b64": 10, "salu s_sub_u32": 10,
		"branch s_cbranch_scc0": 10, "vmem global_store_dword": 4, "control s_endpgm": 4,
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestHandWrittenCodeKeepsWorking(t *testing.T) {
	for name, body := range map[string]string{
		"data in the code": `s_getpc_b64 s[4:5]; s_branch past; .long 0xffffffff, 41, 42, 43, 44; past: s_lshl_b32 s6, s2, 2;
			s_load_dword s6, s[4:5], s6 offset:8; s_waitcnt 0; v_add_u32 v1, s6, v1`,
		"a table of branches": `s_lshl_b32 s6, s2, 2; s_getpc_b64 s[4:5]; s_add_u32 s6, s6, 16; s_add_u32 s4, s4, s6; s_addc_u32 s5, s5, 0;
			s_setpc_b64 s[4:5]; s_branch a; s_branch b; s_branch c; s_branch a;
			a: v_add_u32 v1, 1, v1; b: v_add_u32 v1, 2, v1; c: v_add_u32 v1, 4, v1`,
		"SCC across s_getpc": "s_bitcmp1_b32 s2, 0; s_getpc_b64 s[4:5]; s_cselect_b32 s6, 5, 9; v_add_u32 v1, s6, v1",
		"indexed registers": `v_mov_b32 v4, 1; v_mov_b32 v5, 2; v_mov_b32 v6, 3; v_mov_b32 v7, 4; s_set_gpr_idx_on s2, gpr_idx(SRC0);
			v_mov_b32 v1, v4; s_set_gpr_idx_off; s_mov_b32 s12, 7; s_mov_b32 s13, 8; s_and_b32 m0, s2, 1; s_nop 0; s_movrels_b32 s6, s12; v_add_u32 v1, s6, v1`,
		"flat instructions with no scratch": `v_mov_b32 v3, s1; v_add_co_u32 v2, vcc, s0, v0; v_addc_co_u32 v3, vcc, 0, v3, vcc;
			flat_load_dword v4, v[2:3]; s_waitcnt 0; v_add_u32 v1, v4, v1`,
		"a load that nobody reads": "s_load_dwordx4 s[4:7], s[0:1], 0; global_load_dword v2, v0, s[0:1]; s_nop 0; v_add_u32 v1, 1, v1",
	} {
		t.Run(name, func(t *testing.T) {
			l := handWritten(t, body, "")
			plain := l.run(t, nil)
			for _, with := range []tool.Tool{blocks.Tool{}, stress.Tool{}, stress.Tool{Spill: true}} {
				wantSame(t, l.grafted(t, with), plain)
				wantSame(t, l.aheadOfTime(t, with), plain)
			}
		})
	}
}

func TestAKernelThatSynchronisesItsGridKeepsItsOccupancy(t *testing.T) {
	// 24 VGPRs are the most at full occupancy, and the probes want more.
	s := shape{target: "gfx908", lanes: 64, sgprs: 40, vgprs: 24, group: 64, statements: 4}
	source := randomKernel(s, gfx908(), 1)
	for _, cooperative := range []bool{false, true} {
		if cooperative {
			source = strings.Replace(source, "global}]", "global}, {.size: 8, .offset: 8, .value_kind: hidden_multigrid_sync_arg}]", 1)
			source = strings.NewReplacer("kernarg_size 8", "kernarg_size 16", "segment_size: 8", "segment_size: 16").Replace(source)
		}
		l := launch{object: testkit.Must(codeobj.Parse(testkit.Assemble(t, s.target, source))), items: 128, group: s.group}
		got := l.grafted(t, stress.Tool{})
		wantSame(t, got, l.run(t, nil))
		if occupancy := got.result.Cost.Occupancy; (occupancy.After == occupancy.Before) != cooperative {
			t.Errorf("cooperative %v: occupancy %+v", cooperative, occupancy)
		}
	}
}

func TestCallsIntoAnotherObjectRunAndAreReported(t *testing.T) {
	caller := handWritten(t, "s_load_dwordx2 s[4:5], s[0:1], 0x400; s_waitcnt 0; s_swappc_b64 s[30:31], s[4:5]", "").object
	library := handWritten(t, "", leaf).object
	graft := testkit.Must(tool.Graft(caller, caller.Kernel("k"), blocks.Tool{}))
	gpu := testkit.Must(direct.New(caller.Target))
	l := launch{object: caller, items: 256, group: 64}
	got := l.runOn(t, gpu, graft, func(output direct.Buffer) {
		direct.View[uint64](output)[0x400/8] = testkit.Must(gpu.Load(library, nil)).Address + library.Functions[1].Address
	})
	if got.result.UncountedCalls != 4 || got.output[0] != 3 {
		t.Errorf("%d calls were reported, and lane 0 got %d", got.result.UncountedCalls, got.output[0])
	}
}

const pointerSource = `
#define FUNCTION static __device__ __attribute__((noinline)) unsigned
FUNCTION twice(unsigned x) { return 2 * x; }
FUNCTION descend(unsigned x) { return x < 2 ? x : descend(x / 2) * 3 + descend(x / 5); }
static __device__ unsigned (*volatile chosen)(unsigned) = twice;
extern "C" __global__ void other(unsigned *) { chosen = descend; }
extern "C" __global__ void k(unsigned *out) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  out[i] = chosen(i) + descend(i) + (chosen == twice);
}`

func TestCompiledKernelsKeepWorking(t *testing.T) {
	for name, c := range map[string]struct {
		target string
		flags  []string
	}{
		"stripped":            {"gfx908", []string{"-Xoffload-linker", "--strip-all"}},
		"version 4":           {"gfx90a", []string{"-mcode-object-version=4"}},
		"version 5":           {"gfx1100", []string{"-mcode-object-version=5"}},
		"unoptimised":         {"gfx1201", []string{"-O0"}},
		"preloaded arguments": {"gfx942", []string{"-mllvm", "-amdgpu-kernarg-preload-count=2"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, c.target, pointerSource, c.flags...))), items: 100, group: 128}
			_, preloaded := l.object.Kernel("k").Descriptor.Preloaded()
			if (len(l.object.Functions) == 2) != (name == "stripped") || (preloaded > 0) != (name == "preloaded arguments") {
				t.Fatalf("the compiler gave %d functions and preloads %d dwords", len(l.object.Functions), preloaded)
			}
			plain := l.run(t, nil)
			for _, with := range []tool.Tool{blocks.Tool{}, stress.Tool{Spill: true}} {
				got := l.grafted(t, with)
				wantSame(t, got, plain)
				judge.WantClean(t, got.image)
			}
			wantSame(t, l.aheadOfTime(t, blocks.Tool{}), plain)
		})
	}
}

func TestLLVMFindsTheSourceOfMovedCode(t *testing.T) {
	l := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", divergentSource, "-g"))), items: 64, group: 64}
	image := l.aheadOfTime(t, stress.Tool{}).image
	moved := testkit.Must(codeobj.Parse(image))
	path := filepath.Join(t.TempDir(), "moved.co")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	found := 0
	for _, block := range testkit.Must(flow.Build(moved, moved.Kernel("k"))).Blocks {
		for _, inst := range block.Insts {
			line, ok := map[isa.Op]int{isa.VNotB32: 6, isa.GlobalStoreDword: 8}[inst.Op()]
			if !ok {
				continue
			}
			found++
			out := testkit.Must(exec.Command(testkit.LLVM(t, "llvm-symbolizer"), "--obj", path, fmt.Sprint(inst.Address)).Output())
			if text := string(out); !strings.HasPrefix(text, "k\n") || !strings.Contains(text, fmt.Sprintf("kernel.hip:%d:", line)) {
				t.Errorf("%v is at %q, want line %d of k", inst, text, line)
			}
		}
	}
	if found < 2 {
		t.Errorf("found %d of the instructions", found)
	}
}

func TestTheExampleCountsEachStoringLane(t *testing.T) {
	l, example := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", divergentSource))), items: 100, group: 128}, storingLanes{new(uint64)}
	if l.aheadOfTime(t, example); *example.total != 100 {
		t.Errorf("100 work-items stored, and %d were counted", *example.total)
	}
}
