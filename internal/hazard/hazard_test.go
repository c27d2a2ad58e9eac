package hazard_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/hazard"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
)

// decode returns the rules for an object's target, and each of its functions as straight code.
func decode(t testing.TB, image []byte) (rules *hazard.Rules, functions [][]isa.Inst) {
	t.Helper()
	obj, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	set, err := isa.For(obj.Target.Processor, obj.Kernels[0].Descriptor.Lanes())
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range obj.Functions {
		var insts []isa.Inst
		for code := obj.Code(f.Address)[:f.Size]; len(code) > 0; code = code[insts[len(insts)-1].Size():] {
			inst, err := set.Decode(code)
			if err != nil {
				t.Fatalf("%#x: %v", binary.LittleEndian.Uint32(code), err)
			}
			insts = append(insts, inst)
		}
		functions = append(functions, insts)
	}
	return hazard.For(set, obj.Target), functions
}

// The numbers are those of the tables of required wait states in AMD's manuals.
func TestMissingCountsWaitStates(t *testing.T) {
	for _, c := range []struct {
		target, code string
		want         int
	}{
		{"gfx908", "v_readlane_b32 s0, v0, 0; global_load_dword v1, v0, s[0:1]", 5},
		{"gfx908", "v_readlane_b32 s0, v0, 0; s_nop 2; s_mov_b32 s4, 0; global_load_dword v1, v0, s[0:1]", 1},
		{"gfx908", "v_readlane_b32 s2, v0, 0; global_load_dword v1, v0, s[0:1]", 0},
		{"gfx908", "v_mov_b32 v1, 0; v_mov_b32_dpp v2, v1 row_shr:1", 2},
		{"gfx908", "v_mov_b32 v2, 0; v_mov_b32_dpp v2, v1 row_shr:1", 0}, // only LLVM wants 2
		{"gfx908", "v_mfma_f32_16x16x4f32 a[0:3], v0, v1, a[0:3]; v_accvgpr_read_b32 v0, a1", 10},
		{"gfx908", "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0", 0},
		{"gfx908:xnack+", "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0", 1},
		{"gfx90a", "v_mfma_f32_32x32x2f32 v[0:15], v0, v1, v[0:15]; v_mov_b32 v0, v1", 19},
		{"gfx90a", "v_rcp_f32 v1, v0; v_mov_b32 v2, v1", 0},
		{"gfx942", "v_rcp_f32 v1, v0; v_mov_b32 v2, v1", 1},
		{"gfx942", "v_pk_add_f16 v1, v0, v0; v_mov_b32 v2, v1", 0},                           // only LLVM wants 1
		{"gfx942", "v_add_co_u32 v2, vcc, v0, v1; v_addc_co_u32_e64 v3, vcc, v3, 0, vcc", 0}, // only LLVM wants 2
		{"gfx942", "v_cmp_eq_u32 vcc, v0, v1; v_mov_b32 v3, vcc_lo", 2},
		{"gfx1030", "v_readlane_b32 s0, v0, 0; global_load_dword v1, v0, s[0:1]", 0},
	} {
		rules, functions := decode(t, judge.Kernel(t, c.target, strings.ReplaceAll(c.code, ";", "\n")))
		last := strings.Count(c.code, ";")
		if got, rule := rules.Missing(functions[0][:last], functions[0][last]); got != c.want || (rule != "") != (got > 0) {
			t.Errorf("%s: %s: %d states (%s), want %d", c.target, c.code, got, rule, c.want)
		}
	}
}

func rocRAND(t testing.TB, target string) (*hazard.Rules, [][]isa.Inst) {
	t.Helper()
	f, err := container.Open(testkit.RocRAND(t))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	image, err := f.Select(target)[0].Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return decode(t, image)
}

func TestMissingPassesShippedCode(t *testing.T) {
	for _, target := range []string{"gfx908", "gfx90a:xnack+", "gfx1030"} {
		rules, functions := rocRAND(t, target)
		for _, insts := range functions {
			first := 0
			for i, inst := range insts {
				if states, rule := rules.Missing(insts[first:i], inst); states > 0 {
					t.Fatalf("%s: %v lacks %d states: %s", target, inst, states, rule)
				}
				if inst.Is(isa.Branch|isa.EndProgram) && !inst.Is(isa.Conditional) {
					first = i + 1
				}
			}
		}
	}
}

func BenchmarkAnalyse(b *testing.B) {
	for _, target := range []string{"gfx908", "gfx90a:xnack+", "gfx1030"} {
		b.Run(target, func(b *testing.B) {
			rules, functions := rocRAND(b, target)
			graphs, instructions := make([][]hazard.Node, len(functions)), 0
			for i, insts := range functions {
				for _, inst := range insts {
					graphs[i] = append(graphs[i], hazard.Node{Inst: inst})
				}
				instructions += len(insts)
			}
			for b.Loop() {
				for _, nodes := range graphs {
					hazard.Analyse(rules, nodes)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*instructions), "ns/instruction")
		})
	}
}
