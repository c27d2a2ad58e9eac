package flow_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/isa"
)

// build assembles a kernel. What follows a line "outside:" lies behind its symbol.
func build(t *testing.T, body string) (*flow.Graph, error) {
	t.Helper()
	obj, err := codeobj.Parse(judge.Kernel(t, "gfx908", strings.NewReplacer("; ", "\n", ";", "\n").Replace(body)))
	if err != nil {
		t.Fatal(err)
	}
	return flow.Build(obj, obj.Kernels[0])
}

func mustBuild(t *testing.T, body string) *flow.Graph {
	t.Helper()
	g, err := build(t, body)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// outline gives each block as "instructions exit next target depth".
func outline(g *flow.Graph) string {
	exits := map[flow.Exit]string{
		flow.FallThrough: "fall", flow.Jump: "jump", flow.Branch: "branch", flow.Call: "call",
		flow.IndirectCall: "icall", flow.IndirectJump: "ijump", flow.Return: "return", flow.End: "end",
	}
	index := func(b *flow.Block) string {
		if b == nil {
			return "-"
		}
		return fmt.Sprint(b.Index)
	}
	var rows []string
	for _, b := range g.Blocks {
		rows = append(rows, fmt.Sprintf("%d %s %s %s %d", len(b.Insts), exits[b.Exit], index(b.Next), index(b.Target), flow.SharedDepth(b, b)))
	}
	return strings.Join(rows, "; ")
}

func address(pair int, label string) string {
	return fmt.Sprintf("s_getpc_b64 s[%[1]d:%[2]d]; s_add_u32 s%[1]d, s%[1]d, %[3]s@rel32@lo+4; s_addc_u32 s%[2]d, s%[2]d, %[3]s@rel32@hi+12;", pair, pair+1, label)
}

func function(name, body string) string {
	return fmt.Sprintf(".type %[1]s,@function; %[1]s: s_waitcnt 0; %[2]s; .size %[1]s, .-%[1]s;", name, body)
}

const leaf = "s_setpc_b64 s[30:31]"

func TestBlocksFollowTheCode(t *testing.T) {
	for _, c := range []struct{ name, body, want string }{
		{"nested loops", "s_nop 1; a: s_nop 1; b: s_nop 1; s_cbranch_scc0 b; s_cbranch_vccz a",
			"1 fall 1 - 0; 1 fall 2 - 1; 2 branch 3 2 2; 1 branch 4 1 1; 1 end - - 0"},
		{"a loop with two entries", "s_cbranch_scc0 b; a: s_nop 1; b: s_cbranch_vccz a",
			"1 branch 1 2 0; 1 fall 2 - 1; 1 branch 3 1 1; 1 end - - 0"},
		{"data between blocks", "s_branch a; .long 0xffffffff; a:", "1 jump - 1 0; 1 end - - 0"},
		{"a long branch", address(4, "a") + "s_setpc_b64 s[4:5]; .long 0xffffffff; a:", "4 jump - 1 0; 1 end - - 0"},
		{"a callee's address made ahead of a loop", address(40, "f") + "a: s_swappc_b64 s[30:31], s[40:41]; s_cbranch_scc0 a; outside:;" + function("f", leaf),
			"3 fall 1 - 0; 1 call 2 4 1; 1 branch 3 1 1; 1 end - - 0; 2 return - - 0"},
		{"a tail call", address(4, "f") + "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", address(4, "g")+"s_setpc_b64 s[4:5]") + function("g", leaf),
			"4 call 1 2 0; 1 end - - 0; 5 jump - 3 0; 2 return - - 0"},
		{"a callee that differs by path", address(4, "f") + "s_cbranch_scc0 a;" + address(4, "g") + "a: s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", leaf) + function("g", leaf),
			"4 branch 1 2 0; 3 fall 2 - 0; 1 icall 3 - 0; 1 end - - 0; 2 return - - 0; 2 return - - 0"},
		{"a function too large for the kernel is no target", "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", "v_mov_b32 v200, 0;"+leaf) + function("g", leaf) + ".data; .quad f, g; .text",
			"1 icall 1 - 0; 1 end - - 0; 2 return - - 0"},
		{"a function that other code calls, and stores on one path", "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", leaf) +
			function("other", address(4, "f")+"s_cbranch_scc0 a; s_mov_b64 s[4:5], 0; a: v_mov_b32 v0, s5;"+address(4, "f")+"s_setpc_b64 s[4:5]"),
			"1 icall 1 - 0; 1 end - - 0; 2 return - - 0"},
		{"a function that other code only calls is no target", "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", "s_nop 1;"+leaf) + function("g", leaf) +
			function("other", address(4, "f")+"s_swappc_b64 s[30:31], s[4:5];"+address(4, "g")+"s_swappc_b64 s[30:31], s[4:5]; v_mov_b32 v0, s5;"+leaf),
			"1 icall 1 - 0; 1 end - - 0; 2 return - - 0"},
		{"an address of a lesser wait is no function", "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", "inner: s_waitcnt lgkmcnt(0);"+leaf) +
			function("other", address(4, "inner")+"v_mov_b32 v0, s5;"+leaf), "1 icall 1 - 0; 1 end - - 0"},
		{"a trap at a function's end", address(4, "f") + "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", "s_trap 2") + function("g", leaf),
			"4 call 1 2 0; 1 end - - 0; 2 fall - - 0"},
		{"a trap in front of padding", address(4, "f") + "s_swappc_b64 s[30:31], s[4:5]; outside:;" + function("f", "s_trap 2") + "s_nop 0;" + function("g", leaf),
			"4 call 1 2 0; 1 end - - 0; 2 fall - - 0"},
		{"a path that the compiler left open", "s_cbranch_scc0 a; outside:; a: s_nop 1", "1 branch 1 2 0; 1 end - - 0; 1 fall - - 0"},
		{"a branch to the end of the code", "s_cbranch_scc0 a; outside:; a:", "1 branch 1 - 0; 1 end - - 0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := outline(mustBuild(t, c.body)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestCodeThatCannotBeFollowedIsNamed(t *testing.T) {
	for body, want := range map[string]error{
		"s_nop 1; .long 0xffffffff":                    isa.ErrUnknown,
		"s_cbranch_scc0 1; s_mov_b32 s0, 0xbf800001":   flow.ErrOverlap,
		"s_branch 30000":                               flow.ErrNoCode,
		"s_cbranch_g_fork s[0:1], s[2:3]":              flow.ErrUnsupported,
		"s_cbranch_scc0 a; s_endpgm; a: .long -1;":     isa.ErrUnknown,
		"s_mov_b32 s0, 0xbf800001; s_cbranch_scc0 -2;": flow.ErrOverlap,
	} {
		_, err := build(t, body)
		if _, located := errors.AsType[*flow.Error](err); !located || !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", body, err, want)
		}
	}
}

func TestStatesKeepWhatMayStillMatter(t *testing.T) {
	// The state is taken in front of s_nop 7.
	for _, c := range []struct {
		name, body     string
		reg            isa.Reg
		live, inFlight bool
	}{
		{"an SGPR that is overwritten", "s_nop 7; s_mov_b32 s4, 0; s_mov_b32 s5, s4", isa.S(4, 1), false, false},
		{"an SGPR that is overwritten on one path", "s_nop 7; s_cbranch_scc0 a; s_mov_b32 s4, 0; a: s_mov_b32 s5, s4", isa.S(4, 1), true, false},
		{"an SGPR that may be kept", "s_nop 7; s_cmov_b32 s4, 0; s_mov_b32 s5, s4", isa.S(4, 1), true, false},
		{"an SGPR read next time round", "a: s_mov_b32 s5, s4; s_nop 7; s_cbranch_scc0 a", isa.S(4, 1), true, false},
		{"a VGPR whose other lanes survive a write", "s_nop 7; v_mov_b32 v1, 0; v_mov_b32 v2, v1", isa.V(1, 1), true, false},
		{"VCC read through vccz", "s_nop 7; s_mov_b32 s4, src_vccz", isa.VCC, true, false},
		{"a register reached through M0", "s_nop 7; s_movrels_b32 s4, s6", isa.S(20, 1), true, false},
		{"an SGPR that a callee reads", "s_nop 7; s_call_b64 s[30:31], f; outside:;" + function("f", "s_mov_b32 s5, s4;"+leaf), isa.S(4, 1), true, false},
		{"an SGPR kept across a call", "s_call_b64 s[30:31], f; s_mov_b32 s5, s40; outside:;" + function("f", "s_nop 7;"+leaf), isa.S(40, 1), true, false},
		{"a load that nobody reads", "s_load_dword s4, s[0:1], 0; s_waitcnt vmcnt(0); s_nop 7", isa.S(4, 1), false, true},
		{"a load that was waited for", "s_load_dword s4, s[0:1], 0; s_waitcnt lgkmcnt(0); s_nop 7", isa.S(4, 1), false, false},
		{"a flat load with one of its two waits", "flat_load_dword v4, v[0:1]; s_waitcnt vmcnt(0); s_nop 7", isa.V(4, 1), false, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := mustBuild(t, c.body)
			live, found := g.Liveness(), false
			for _, block := range g.Blocks {
				states := live.States(block, nil)
				for i, inst := range block.Insts {
					if inst.String() != "s_nop 7" {
						continue
					}
					found = true
					if s := states[i]; s.Live.Has(c.reg) != c.live || s.InFlight.Has(c.reg) != c.inFlight {
						t.Errorf("%v: live %v, in flight %v", c.reg, s.Live.Has(c.reg), s.InFlight.Has(c.reg))
					}
				}
			}
			if !found {
				t.Fatal("the marked instruction is not in the graph")
			}
		})
	}
}
