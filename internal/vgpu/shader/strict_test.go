package shader_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

func kernelName(i int) string { return fmt.Sprint("k", i) }

// assembled loads kernels k0, k1 and so on, with the given bodies; ";" separates instructions. Each has 16 VGPRs,
// 16 SGPRs, 512 bytes of LDS and 16 of scratch, and starts with its argument in s[0:1] and 4 times the lane in v0.
func assembled(t *testing.T, gpu string, bodies ...string) machine {
	t.Helper()
	p := testkit.Must(target.Lookup(gpu))
	directives := ".amdhsa_system_sgpr_private_segment_wavefront_offset 1"
	if p.ArchitectedScratch {
		directives = ".amdhsa_enable_private_segment 1"
	}
	if p.UnifiedVGPRs {
		directives += "\n.amdhsa_accum_offset 16"
	}
	if p.HasWave32 {
		directives += "\n.amdhsa_wavefront_size32 1"
	}
	var source strings.Builder
	for i, body := range bodies {
		fmt.Fprintf(&source, `.text
			.globl %[1]s
			.p2align 8
			.type %[1]s,@function
			%[1]s:
			s_load_dwordx2 s[0:1], s[0:1], 0
			v_lshlrev_b32 v0, 2, v0
			s_waitcnt lgkmcnt(0)
			%[2]s
			s_endpgm
			.rodata
			.p2align 6
			.amdhsa_kernel %[1]s
			.amdhsa_user_sgpr_kernarg_segment_ptr 1
			.amdhsa_next_free_vgpr 16
			.amdhsa_next_free_sgpr 10
			.amdhsa_group_segment_fixed_size 512
			.amdhsa_private_segment_fixed_size 16
			.amdhsa_float_denorm_mode_32 3
			%[3]s
			.end_amdhsa_kernel
		`, kernelName(i), strings.ReplaceAll(body, ";", "\n"), directives)
	}
	return load(t, testkit.Assemble(t, gpu, source.String()))
}

const (
	load1     = "global_load_dword v1, v0, s[0:1];"
	load2     = "global_load_dword v2, v0, s[0:1];"
	store     = "global_store_dword v0, v0, s[0:1];"
	toGlobal  = "v_mov_b32 v4, s0; v_mov_b32 v5, s1;"
	toLDS     = "s_mov_b64 s[2:3], src_shared_base; v_mov_b32 v4, 0; v_mov_b32 v5, s3;"
	flatLoad  = "flat_load_dword v1, v[4:5];"
	useResult = "v_mov_b32 v3, v1"
)

// In each body, [a|b] is a in the faulty kernel and b in its corrected twin. The fault is at the last instruction.
var faulty = []struct {
	name, gpu string
	kind      shader.FaultKind
	body      string
}{
	{"VGPR past the grant", "gfx908", shader.RegisterPastGrant, "v_mov_b32 [v16|v15], 0"},
	{"AGPR past the grant", "gfx908", shader.RegisterPastGrant, "v_accvgpr_write_b32 [a16|a15], 0"},
	{"SGPR past the grant", "gfx908", shader.RegisterPastGrant, "s_mov_b32 [s16|s9], 0"},
	{"load read early", "gfx908", shader.MissingWait, load1 + load2 + "s_waitcnt vmcnt([2|1]);" + useResult},
	{"load overwritten early", "gfx908", shader.MissingWait, load1 + "[|s_waitcnt vmcnt(0)]; v_mov_b32 v1, 0"},
	{"loads arrive in order", "gfx908", shader.MissingWait, "[ds_read_b32 v1, v0|" + load1 + "];" + "global_load_dword v1, v0, s[0:1]"},
	{"stores count with loads", "gfx908", shader.MissingWait, load1 + "[|" + store + "] s_waitcnt vmcnt(1);" + useResult},
	{"stores count apart", "gfx1030", shader.MissingWait, load1 + "[" + store + "|" + load2 + "] s_waitcnt vmcnt(1);" + useResult},
	{"scalar loads have no order", "gfx908", shader.MissingWait, "s_load_dword s2, s[0:1], 0; s_load_dword s3, s[0:1], 0; s_waitcnt lgkmcnt([1|0]); s_mov_b32 s4, s2"},
	{"scalar loads do not push LDS", "gfx908", shader.MissingWait, "ds_read_b32 v1, v0; [s_load_dword s3, s[0:1], 0|ds_read_b32 v2, v0]; s_waitcnt lgkmcnt(1);" + useResult},
	{"flat loads have no order", "gfx908", shader.MissingWait, toGlobal + flatLoad + load2 + "s_waitcnt vmcnt([1|0]);" + useResult},
	{"flat load from LDS", "gfx908", shader.MissingWait, "[" + toLDS + "|" + toGlobal + "]" + flatLoad + "s_waitcnt vmcnt(0);" + useResult},
	{"wait on the path not taken", "gfx908", shader.MissingWait, load1 + "s_cbranch_[execnz|execz] 1; s_waitcnt vmcnt(0);" + useResult},
	{"split counters", "gfx1201", shader.MissingWait, "ds_load_b32 v1, v0; s_wait_[kmcnt|dscnt] 0;" + useResult},
	{"half of a register", "gfx1030", shader.MissingWait, "global_load_short_d16_hi v1, v0, s[0:1]; global_store_[short_d16_hi|short] v0, v1, s[0:1]"},
	{"VALU result as an address", "gfx908", shader.MissingWaitState, "v_mov_b32 v1, s0; v_readfirstlane_b32 s0, v1; s_nop [3|4]; global_load_dword v1, v0, s[0:1]"},
	{"wait state across a taken branch", "gfx908", shader.MissingWaitState, "v_mov_b32 v1, 1; [|s_nop 0;] s_branch 1; s_nop 7; v_mov_b32_dpp v2, v1 row_shr:1"},
	{"matrix result across branches", "gfx90a", shader.MissingWaitState, "s_nop 1; v_mfma_f32_16x16x1f32 v[0:15], v0, v0, 0;" + strings.Repeat("s_branch 0;", 8) + "[|s_nop 7;] v_mov_b32 v1, v2"},
	{"unmapped address", "gfx908", shader.MemoryFault, "global_store_dword v0, v0, s[0:1] offset:[-4|0]"},
	{"scalar load from nowhere", "gfx908", shader.MemoryFault, "s_load_dword s2, s[0:1], [0x1000|0xffc]"},
	{"atomic out of line", "gfx908", shader.MemoryFault, "global_atomic_add v0, v0, s[0:1] offset:[2|4]"},
	{"another wave's scratch", "gfx1100", shader.MemoryFault, "scratch_store_b32 off, v0, off offset:[16|12]"},
	{"fresh register", "gfx908", shader.MemoryFault, "[|v_mov_b32 v1, 0]; global_store_dword v1, v0, s[0:1]"},
	{"trap", "gfx908", shader.Trap, "s_trap [2|3]"},
	{"graphics instruction", "gfx908", shader.UnsupportedInstruction, "[|s_endpgm]; exp null off, off, off, off"},
	{"barrier nobody signals", "gfx1201", shader.Deadlock, "[|s_barrier_signal -1]; s_barrier_wait -1"},
}

// variant resolves the [a|b] in a body.
func variant(body string, choice int) string {
	bar := strings.IndexByte(body, '|')
	if bar < 0 {
		return body
	}
	start, end := bar, bar
	for depth := 1; depth > 0; depth += strings.Count(body[start:start+1], "]") - strings.Count(body[start:start+1], "[") {
		start--
	}
	for depth := 1; depth > 0; depth += strings.Count(body[end:end+1], "[") - strings.Count(body[end:end+1], "]") {
		end++
	}
	return body[:start] + []string{body[start+1 : bar], body[bar+1 : end]}[choice] + body[end+1:]
}

func TestEachCheckStopsAFaultyKernelAndNotItsTwin(t *testing.T) {
	for _, c := range faulty {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := assembled(t, c.gpu, variant(c.body, 0), variant(c.body, 1))
			shape := direct.Line(m.module.Object.Target.Processor.Lanes, 64)
			m.run("k1", shape, m.Alloc(4096))
			_, err := m.try("k0", shape, m.Alloc(4096))
			fault, ok := errors.AsType[*shader.Fault](err)
			if !ok || fault.Kind != c.kind {
				t.Fatalf("got %v, want a %v", err, c.kind)
			}
			body := variant(c.body, 0)
			if last := strings.Fields(body[strings.LastIndexByte(body, ';')+1:])[0]; !strings.HasPrefix(fault.Instruction, last) {
				t.Errorf("%v: the fault should be at %s", err, last)
			}
		})
	}
}

func TestMemoryFaultNamesGroupWaveLaneAndAddress(t *testing.T) {
	m := compiled(t, "gfx908")
	const y, writable = 0x10000, 256 + 64 + 5
	if err := errors.Join(m.Space.Map(y, make([]byte, 4*writable), memory.ReadWrite), m.Space.Map(y+4*writable, make([]byte, 4096), memory.ReadOnly)); err != nil {
		t.Fatal(err)
	}
	m.run("saxpy", direct.Line(512, 256), uint64(y), m.Alloc(4096), float32(1), writable)
	_, err := m.try("saxpy", direct.Line(512, 256), uint64(y), m.Alloc(4096), float32(1), 512)
	f, ok := errors.AsType[*shader.Fault](err)
	if !ok || f.Group[0] != 1 || f.Wave != 1 || f.Lane != 5 || f.Address != y+4*writable || !f.Write || !strings.Contains(f.Detail, "read-only") {
		t.Errorf("got %#v", err)
	}
}

func TestEveryExecutedInstructionCountsOnce(t *testing.T) {
	m := assembled(t, "gfx908", "s_mov_b64 exec, 0; s_movk_i32 s2, 1000; s_nop 7; v_mov_b32 v1, 0; s_barrier; s_sleep 1; s_sub_u32 s2, s2, 1; s_cbranch_scc0 -6")
	const perWave = 3 + 2 + 1001*6 + 1
	if got := m.run("k0", direct.Line(640, 128), m.Alloc(4)); got != (shader.Stats{Waves: 10, Instructions: 10 * perWave}) {
		t.Errorf("got %+v, want 10 waves of %d", got, perWave)
	}
}
