package isa

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// assemble returns the instructions that llvm-mc makes of the lines, for a variant such as "gfx1100/32".
func assemble(t *testing.T, variant string, lines ...string) []Inst {
	t.Helper()
	name, lanes, _ := strings.Cut(variant, "/")
	s := setFor(t, name, map[string]int{"32": 32, "64": 64}[lanes])
	var all []Inst
	for i, code := range llvmAssemble(t, s, lines) {
		if code == nil {
			t.Fatalf("llvm-mc refuses %q for %s", lines[i], variant)
		}
		all = decodeAll(t, s, code, all)
	}
	return all
}

// check compares what `describe` says of each instruction with the text after its " => ".
func check(t *testing.T, cases map[string][]string, describe func(Inst) string) {
	t.Helper()
	for variant, rows := range cases {
		lines := make([]string, len(rows))
		for i, row := range rows {
			lines[i], _, _ = strings.Cut(row, " => ")
		}
		for i, in := range assemble(t, variant, lines...) {
			if got := lines[i] + " => " + describe(in); got != rows[i] {
				t.Errorf("%s:\n got %s\nwant %s", variant, got, rows[i])
			}
		}
	}
}

func TestAccessesNameEveryRegisterReadAndWritten(t *testing.T) {
	check(t, map[string][]string{
		"gfx803": {
			"ds_read_b32 v0, v1 => v0 <- exec m0 v1",
			"v_mad_f16 v0, v1, v2, v3 => v0 <- exec mode v1 v2 v3",
			"flat_load_dword v0, v[2:3] => v0 <- exec flat_scratch v[2:3]",
			"v_movrels_b32 v0, v1 => v0 <- exec m0 v0 v1",
		},
		"gfx908": {
			"s_addc_u32 s0, s1, 5 => s0 scc <- s1 scc",
			"s_cmov_b32 s0, s1 => s0 <- s0 s1 scc",
			"s_cmovk_i32 s0, 1 => s0 <- s0 scc",
			"s_addk_i32 s0, 1 => s0 scc <- s0",
			"s_cmpk_eq_u32 s0, 1 => scc <- s0",
			"s_bitset1_b64 s[0:1], s2 => s[0:1] <- s2 s[0:1]",
			"s_and_saveexec_b64 s[0:1], vcc => exec s[0:1] scc <- exec vcc",
			"s_swappc_b64 s[30:31], s[4:5] => s[30:31] <- s[4:5]",
			"s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s1 => mode <- mode s1",
			"s_set_gpr_idx_on s1, gpr_idx(DST) => m0 mode <- m0 mode s1",
			"s_cbranch_vccz 1 =>  <- vcc",
			"s_cbranch_scc0 1 =>  <- scc",
			"s_sendmsg sendmsg(MSG_INTERRUPT) =>  <- exec m0",
			"s_mov_b32 s0, src_scc => s0 <- scc",
			"s_mov_b64 s[0:1], src_shared_base => s[0:1] <- ",
			"s_load_dwordx4 s[4:7], s[0:1], s2 => s[4:7] <- s2 s[0:1]",
			"s_atomic_add_x2 s[4:5], s[0:1], 8 =>  <- s[0:1] s[4:5]",
			"s_atomic_add s4, s[0:1], 8 glc => s4 <- s4 s[0:1]",
			"v_addc_co_u32 v0, vcc, v1, v2, vcc => v0 vcc <- exec v1 v2 vcc",
			"v_addc_co_u32 v0, s[0:1], v1, v2, s[2:3] => s[0:1] v0 <- exec s[2:3] v1 v2",
			"v_cmpx_eq_u32 vcc, v1, v2 => exec vcc <- exec v1 v2",
			"v_div_fmas_f32 v0, v1, v2, v3 => v0 <- exec mode v1 v2 v3 vcc",
			"v_fmac_f32 v0, v1, v2 => v0 <- exec mode v0 v1 v2",
			"v_add_f16 v0, v1, v2 => v0 <- exec mode v1 v2",
			"v_fma_f16 v0, v1, v2, v3 => v0 <- exec mode v0 v1 v2 v3",
			"v_fma_mixlo_f16 v0, v1, v2, v3 => v0 <- exec mode v0 v1 v2 v3",
			"v_readlane_b32 s0, v1, s2 => s0 <- s2 v1",
			"v_readfirstlane_b32 s0, v1 => s0 <- exec v1",
			"v_writelane_b32 v0, s1, 2 => v0 <- s1 v0",
			"v_swap_b32 v0, v1 => v0 v1 <- exec v0 v1",
			"v_mov_b32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE => v0 <- exec v0 v1",
			"v_mov_b32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD => v0 <- exec v1",
			"v_mov_b32_dpp v0, v1 row_shr:1 => v0 <- exec v0 v1",
			"v_mov_b32_dpp v0, v1 row_shr:1 bound_ctrl:1 => v0 <- exec v1",
			"v_mov_b32_dpp v0, v1 row_shr:1 bank_mask:3 bound_ctrl:1 => v0 <- exec v0 v1",
			"v_mfma_f32_4x4x1f32 a[0:3], v0, a9, a[4:7] => a[0:3] <- a9 a[4:7] exec mode v0",
			"ds_read_b32 v0, v1 => v0 <- exec v1",
			"ds_read_b32 v0, v1 gds => v0 <- exec m0 v1",
			"ds_append v0 => v0 <- exec m0",
			"ds_read_u16_d16_hi v0, v1 => v0 <- exec v0 v1",
			"global_load_short_d16 v0, v1, s[2:3] => v0 <- exec s[2:3] v0 v1",
			"global_atomic_add v[0:1], v2, off =>  <- exec v2 v[0:1]",
			"global_atomic_add v3, v[0:1], v2, off glc => v3 <- exec v2 v[0:1]",
			"scratch_store_dword off, v1, s2 =>  <- exec flat_scratch s2 v1",
			"buffer_atomic_add v0, off, s[4:7], 0 =>  <- exec s[4:7] v0",
			"buffer_atomic_add v0, off, s[4:7], 0 glc => v0 <- exec s[4:7] v0",
			"buffer_load_dword v1, s[4:7], s8 offen lds =>  <- exec m0 s8 s[4:7] v1",
			"image_load v[0:1], v4, s[8:15] dmask:0x5 => v[0:1] <- exec s[8:15] v4 v[5:7]",
		},
		"gfx950": {
			"scratch_load_dword v0, off, s1 => v0 <- exec s1",
			"global_load_dwordx2 a[2:3], v[0:1], off => a[2:3] <- exec v[0:1]",
			"global_load_lds_dword v[0:1], off =>  <- exec m0 v[0:1]",
			"v_permlane16_swap_b32 v0, v1 => v0 v1 <- exec v0 v1",
			"v_cvt_pk_fp8_f32 v0, v1, v2 => v0 <- exec mode v0 v1 v2",
			"v_mfma_scale_f32_16x16x128_f8f6f4 a[12:15], v[0:7], a[8:11], a[12:15], v20, v21 cbsz:1 blgp:4 => " +
				"a[12:15] <- a[12:15] a[8:11] exec mode v20 v21 v[0:7]",
		},
		"gfx1030/32": {
			"v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo => v0 vcc_lo <- exec_lo v1 v2 vcc_lo",
			"v_add_co_u32 v0, null, v1, v2 => v0 <- exec_lo v1 v2",
			"v_cmpx_eq_u32 v1, v2 => exec_lo <- exec_lo v1 v2",
			"v_div_fmas_f32 v0, v1, v2, v3 => v0 <- exec_lo mode v1 v2 v3 vcc_lo",
			"v_add_f16 v0, v1, v2 => v0 <- exec_lo mode v0 v1 v2",
			"v_cvt_f32_f16 v0, v1 => v0 <- exec_lo mode v1",
			"s_and_saveexec_b32 s0, s1 => exec_lo s0 scc <- exec_lo s1",
			"s_cbranch_execz 1 =>  <- exec_lo",
			"s_denorm_mode 3 => mode <- mode",
			"s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s1 => flat_scratch mode <- flat_scratch mode s1",
			"image_sample v0, [v4, v9], s[8:15], s[0:3] dmask:0x1 dim:SQ_RSRC_IMG_2D => v0 <- exec_lo s[0:3] s[8:15] v4 v9",
			"image_atomic_add v0, v4, s[8:15] dmask:0x1 dim:SQ_RSRC_IMG_1D =>  <- exec_lo s[8:15] v0 v4",
		},
		"gfx1030/64": {
			"v_cmp_eq_u32 s[2:3], v1, v2 => s[2:3] <- exec v1 v2",
			"v_cndmask_b32 v0, v1, v2, vcc => v0 <- exec v1 v2 vcc",
			"s_and_saveexec_b32 s0, s1 => exec_lo s0 scc <- exec_lo s1",
		},
		"gfx1100/32": {
			"v_mov_b16 v0.h, v1.l => v0 <- exec_lo v0 v1",
			"v_dual_fmac_f32 v0, v1, v2 :: v_dual_cndmask_b32 v3, s4, v7 => v0 v3 <- exec_lo mode s4 v0 v1 v2 v7 vcc_lo",
			"v_permlane16_b32 v0, v1, s2, s3 => v0 <- exec_lo s2 s3 v0 v1",
			"s_mov_b32 m0, null => m0 <- ",
		},
		"gfx1201/32": {
			"global_atomic_add_u32 v3, v0, v2, s[0:1] th:TH_ATOMIC_RETURN => v3 <- exec_lo s[0:1] v0 v2",
			"s_barrier_signal m0 =>  <- m0",
			"s_fmac_f32 s0, s1, s2 => s0 <- mode s0 s1 s2",
			"v_s_rcp_f32 s0, s1 => s0 <- exec_lo mode s1",
		},
	}, func(in Inst) string {
		var written, read []string
		for _, a := range in.Accesses(nil) {
			if a.Write {
				written = append(written, a.Reg.String())
			}
			if a.Read {
				read = append(read, a.Reg.String())
			}
		}
		join := func(names []string) string {
			return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ")
		}
		return join(written) + " <- " + join(read)
	})
}

func TestOperandsAreTheSameInEveryEncoding(t *testing.T) {
	check(t, map[string][]string{
		"gfx803": {"v_add_u32 v0, vcc, -1, v2 => v_add_co_u32 vdst:v0 sdst:vcc src0:ffffffff src1:v2"},
		"gfx908": {
			"v_madmk_f32 v0, v1, 0x41200000, v2 => v_madmk_f32 vdst:v0 src0:v1 src1:41200000 src2:v2",
			"v_madak_f32 v0, v1, v2, 0x41200000 => v_madak_f32 vdst:v0 src0:v1 src1:v2 src2:41200000",
			"v_mac_f32 v0, 1.0, v2 => v_mac_f32 vdst:v0 src0:3f800000 src1:v2 src2:v0",
			"v_add_f16 v0, 1.0, v2 => v_add_f16 vdst:v0 src0:3c00 src1:v2",
			"v_rcp_f64 v[0:1], 1.0 => v_rcp_f64 vdst:v[0:1] src0:3ff0000000000000",
			"v_rcp_f64 v[0:1], 10.0 => v_rcp_f64 vdst:v[0:1] src0:4024000000000000",
			"s_mov_b64 s[0:1], -2 => s_mov_b64 sdst:s[0:1] src0:fffffffffffffffe",
			"s_mov_b64 s[0:1], 0x80000000 => s_mov_b64 sdst:s[0:1] src0:80000000",
			"v_cmp_lt_i64 vcc, -100, v[0:1] => v_cmp_lt_i64 sdst:vcc src0:ffffffffffffff9c src1:v[0:1]",
			"s_branch -3 => s_branch simm16=-3",
			"s_cmpk_lt_u32 s1, 0xffff => s_cmpk_lt_u32 src0:s1 simm16=65535",
			"global_load_dword v0, v1, s[2:3] offset:-8 => global_load_dword vdst:v0 vaddr:v1 saddr:s[2:3] offset=-8",
			"buffer_atomic_add v0, v1, s[4:7], 0 offen glc => buffer_atomic_add vdst:v0 vaddr:v1 vdata:v0 srsrc:s[4:7] soffset:0 glc=1 offen=1",
			"v_pk_add_f16 v0, v1, v2 op_sel:[0,1] => v_pk_add_f16 vdst:v0 src0:v1 src1:v2 op_sel=2 op_sel_hi=3",
			"v_add_i16 v0, v1, v2 op_sel:[0,0,1] => v_add_i16 vdst:v0 src0:v1 src1:v2 op_sel=8",
		},
		"gfx1030": {"s_load_dword s0, s[2:3], 0x10 => s_load_dword sdst:s0 sbase:s[2:3] offset=16"},
		"gfx1201": {"global_store_b32 v0, v1, s[2:3] scope:SCOPE_SYS => global_store_dword vaddr:v0 saddr:s[2:3] vdata:v1 scope=3"},
	}, func(in Inst) string {
		text := in.Op().String()
		for role := range NumRoles {
			if o := in.Operand(role); o.Kind == Register {
				text += fmt.Sprintf(" %v:%v", role, o.Reg)
			} else if o.Kind != None {
				text += fmt.Sprintf(" %v:%x", role, o.Value)
			}
		}
		for field := range NumFields {
			if in.Field(field) != 0 {
				text += fmt.Sprintf(" %v=%d", field, in.Field(field))
			}
		}
		return text
	})
}

func TestWaitsSayWhatIsLeft(t *testing.T) {
	check(t, map[string][]string{
		"gfx803": {"s_waitcnt vmcnt(14) => {14 14 - - - 14 14}"},
		"gfx908": {"s_waitcnt vmcnt(40) lgkmcnt(2) => {40 40 2 2 - 40 40}", "s_nop 0 => no wait"},
		"gfx1100": {
			"s_waitcnt vmcnt(3) expcnt(1) lgkmcnt(40) => {3 - 40 40 1 3 3}",
			"s_waitcnt_vscnt null, 2 => {- 2 - - - - -}",
		},
		"gfx1030": {"s_waitcnt_vscnt s0, 0 => {- - - - - - -}"},
		"gfx1201": {"s_wait_kmcnt 0 => {- - - 0 - - -}", "s_wait_loadcnt_dscnt 0x102 => {1 - 2 - - - -}"},
	}, func(in Inst) string {
		if w, ok := in.Waits(); ok {
			return strings.ReplaceAll(fmt.Sprint(w), fmt.Sprint(NoWait), "-")
		}
		return "no wait"
	})
}

func TestWaitUsesEachGenerationsCounters(t *testing.T) {
	w := NoWaits
	w.Store, w.Scalar, w.Load = 1, 0, 100
	for name, want := range map[string]string{
		"gfx908":  "[s_waitcnt vmcnt(1) lgkmcnt(0)]",
		"gfx1030": "[s_waitcnt vmcnt(62) lgkmcnt(0) s_waitcnt_vscnt null, 0x1]",
		"gfx1201": "[s_wait_loadcnt 0x3e s_wait_storecnt 0x1 s_wait_kmcnt 0x0]",
	} {
		s := setFor(t, name, 0)
		if got := fmt.Sprint(s.Wait(w)); got != want || s.Wait(NoWaits) != nil {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAFullWaitOpensAsCompiledFunctionsDo(t *testing.T) {
	if got, want := setFor(t, "gfx1201", 0).Wait(Wait{})[0], assemble(t, "gfx1201", "s_wait_loadcnt_dscnt 0")[0]; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBuildChoosesTheShortestEncodingOrSaysWhyNot(t *testing.T) {
	v, s := func(i int) Operand { return V(i, 1).Operand() }, func(i, n int) Operand { return S(i, n).Operand() }
	add := func(src0, src1 Operand, more ...Arg) []Arg {
		return append(more, VDst.Is(v(0)), Src0.Is(src0), Src1.Is(src1))
	}
	for _, c := range []struct {
		processor string
		op        Op
		args      []Arg
		want      string
	}{
		{"gfx908", VAddF32, add(Const(0x3f800000), v(2), Clamp.Is(0)), "v_add_f32_e32 v0, 1.0, v2"},
		{"gfx908", VAddU32, add(Const(65), v(2)), "v_add_u32_e32 v0, 0x41, v2"},
		{"gfx908", VAddU32, add(Lit(0), v(2)), "v_add_u32_e32 v0, lit(0x0), v2"},
		{"gfx908", VAddU32, add(v(1), s(2, 1)), "v_add_u32_e64 v0, v1, s2"},
		{"gfx908", VAddU32, add(v(1), v(2), VOP3), "v_add_u32_e64 v0, v1, v2"},
		{"gfx908", VAddU32, add(v(1), v(2), DPPCtrl.Is(0x111)), "v_add_u32_dpp v0, v1, v2 row_shr:1 row_mask:0xf bank_mask:0xf"},
		{"gfx908", VAddCoU32, add(v(1), v(2), SDst.Is(s(4, 2))), "v_add_co_u32_e64 v0, s[4:5], v1, v2"},
		{"gfx908", VPkAddF16, add(v(1), v(2)), "v_pk_add_f16 v0, v1, v2"},
		{"gfx908", VAddU32, add(s(1, 1), s(2, 1)), "too many scalar"},
		{"gfx1030", VAddU32, add(s(1, 1), s(2, 1)), "v_add_nc_u32_e64 v0, s1, s2"},
		{"gfx908", VAddU32, add(v(1), Const(65)), "src1 cannot be that constant"},
		{"gfx1030", VAddU32, add(Const(66), Const(65)), "needs a second literal"},
		{"gfx908", VAddU32, add(v(1), Operand{}), "src1 is missing"},
		{"gfx908", SMovB64, []Arg{SDst.Is(s(1, 2)), Src0.Is(Const(0))}, "sdst has the wrong width or alignment"},
		{"gfx908", SMovB64, []Arg{SDst.Is(s(2, 2)), Src0.Is(Const(-100))}, "does not fit"},
		{"gfx908", SMovB32, []Arg{SDst.Is(s(102, 1)), Src0.Is(Const(0))}, "sdst cannot be that register"},
		{"gfx908", SBranch, []Arg{Simm16.Is(40000)}, "simm16 is out of range"},
		{"gfx908", VAccvgprWriteB32, []Arg{VDst.Is(A(0, 1).Operand()), Src0.Is(s(0, 1))}, "src0 cannot be that register"},
		{"gfx90a", GlobalLoadDword, []Arg{VDst.Is(v(0)), VAddr.Is(V(1, 2).Operand())}, "even register"},
		{"gfx1030", GlobalLoadDword, []Arg{VDst.Is(v(0)), VAddr.Is(V(2, 2).Operand()), Offset.Is(2048)}, "offset is out of range"},
		{"gfx1201", GlobalAtomicAdd, []Arg{VDst.Is(v(0)), VAddr.Is(V(2, 2).Operand()), VData.Is(v(4))}, "v0, v[2:3], v4, off th:TH_ATOMIC_RETURN"},
		{"gfx1100", SAtomicAdd, nil, "gfx1100 has no s_atomic_add"},
	} {
		in, err := setFor(t, c.processor, 0).Build(c.op, c.args...)
		if got := fmt.Sprint(in, err); !strings.Contains(got, c.want) {
			t.Errorf("%s %v: got %s, want %s", c.processor, c.op, got, c.want)
		}
	}
}

func TestWithChangesOnlyWhatItIsTold(t *testing.T) {
	for _, c := range []struct {
		variant, before, after string
		change                 Arg
	}{
		{"gfx908", "s_add_u32 s0, s0, 0x1234", "s_add_u32 s0, s0, 4", Src1.Is(Const(4))},
		{"gfx908", "v_fmac_f32 v0, v1, v2", "v_fmac_f32 v9, v1, v2", VDst.Is(V(9, 1).Operand())},
		{"gfx908", "v_cndmask_b32 v0, v1, v2, vcc", "v_cndmask_b32_e64 v0, v1, v2, vcc", VOP3},
		{"gfx908", "global_atomic_add v[0:1], v2, off slc", "global_atomic_add v3, v[0:1], v2, off glc slc", VDst.Is(V(3, 1).Operand())},
		{"gfx1100", "v_add_f16_e64 v0.h, v1.h, -v2.l", "v_add_f16_e64 v0.h, v7.l, -v2.l", Src0.Is(V(7, 1).Operand())},
		{"gfx1030", "s_load_dword s0, s[2:3], null", "s_load_dword s0, s[2:3], 8", Offset.Is(8)},
	} {
		both := assemble(t, c.variant, c.before, c.after)
		if got, err := both[0].With(c.change); got != both[1] {
			t.Errorf("%s: got %v, %v, want %s", c.before, got, err, c.after)
		}
	}
}

func TestIgnoredBitsSurvive(t *testing.T) {
	code := assemble(t, "gfx1030", "v_cmpx_eq_u32_e64 s0, v1")[0].Append(nil)
	code[0] = 0 // as clang 15 writes it
	in := decodeAll(t, setFor(t, "gfx1030", 0), code, nil)[0]
	if changed, err := in.With(Src0.Is(S(0, 1).Operand())); changed != in || in.Field(Ignored) != 0x7e {
		t.Errorf("got %x, %v, want %x", changed.Append(nil), err, code)
	}
}

func TestPermlaneFromClang15Decodes(t *testing.T) {
	in := assemble(t, "gfx1030", "v_permlanex16_b32 v6, v5, -1, -1 op_sel:[0,1]")[0]
	code := in.Append(nil)
	code[1], code[7] = code[1]|2, code[7]|0x40 // abs and neg of src1
	if got := decodeAll(t, in.Set(), code, nil)[0]; got.String() != in.String() {
		t.Errorf("got %v, want %v", got, in)
	}
}

func TestDecodeTellsUnknownFromCutShort(t *testing.T) {
	s := setFor(t, "gfx1100", 0)
	for _, in := range assemble(t, "gfx1100", "s_nop 0", "s_mov_b32 s0, 0x1234", "v_fma_f32 v0, v1, v2, 0x1234",
		"global_load_b32 v0, v[2:3], off", "v_mov_b32_dpp v0, v1 row_shr:1", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, 0x1234") {
		for size := range in.Size() {
			if _, err := s.Decode(in.Append(nil)[:size]); !errors.Is(err, ErrTruncated) {
				t.Errorf("%d bytes of %v: %v", size, in, err)
			}
		}
	}
	if _, err := s.Decode([]byte{0xff, 0xff, 0xff, 0xff}); !errors.Is(err, ErrUnknown) {
		t.Errorf("all ones: %v", err)
	}
}

func TestEveryProcessorHasASetOrAReason(t *testing.T) {
	for _, p := range target.Processors() {
		s, err := For(p, 0)
		if supported := p.Family >= target.GFX8 && p.Family <= target.GFX12; supported != (err == nil) {
			t.Errorf("%v: %v", p, err)
		} else if !supported && !strings.Contains(err.Error(), p.Name) || supported && len(s.Wait(Wait{})) == 0 {
			t.Errorf("%v: no name in %v, or no wait", p, err)
		}
		if _, err := For(p, 32); (err == nil) != (s != nil && p.HasWave32) {
			t.Errorf("%v in wave32: %v", p, err)
		}
	}
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	s, code := functionCode(t, entries(t, testkit.RocRAND(t), "gfx908")[0])
	all, accesses := decodeAll(t, s, code, nil), make([]Access, 0, maxAccesses)
	if n := testing.AllocsPerRun(1, func() {
		for _, in := range decodeAll(t, s, code, all[:0]) {
			in.Accesses(accesses)
		}
		_, _ = s.Build(SMovB32, SDst.Is(M0.Operand()), Src0.Is(Const(100)))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestGeneratedTablesAreFresh(t *testing.T) {
	if !testkit.Full() {
		t.Skip("takes half a minute; set WAVEGRAFT_FULL=1")
	}
	dir := t.TempDir()
	if out, err := exec.Command("go", "run", "./internal/gen", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{"ops_gen.go", "rows_gen.go", "forms_gen.go", "variants_gen.go"} {
		fresh, err := os.ReadFile(filepath.Join(dir, name))
		if committed, _ := os.ReadFile(name); err != nil || !bytes.Equal(fresh, committed) {
			t.Errorf("%s is stale: run go generate ./isa", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(uint8(0), []byte{0xff, 0x02, 0x00, 0x7e, 1, 2, 3, 4})
	f.Add(uint8(len(variants)-1), []byte{0x01, 0x05, 0x10, 0xca, 0x04, 0x01, 0x02, 0x00})
	f.Add(uint8(40), []byte{0x0a, 0x01, 0x80, 0xf0, 4, 0, 2, 0, 9, 0, 0, 0})
	f.Fuzz(func(t *testing.T, which uint8, code []byte) {
		v := variants[int(which)%len(variants)]
		s := setFor(t, v.processor, v.lanes)
		in, err := s.Decode(code)
		if err != nil {
			return
		}
		if again, err := s.Decode(code[:in.Size()]); err != nil || again != in || !bytes.HasPrefix(code, in.Append(nil)) {
			t.Fatalf("%v does not give back its bytes", in)
		}
		in.Waits()
		if len(in.Accesses(nil)) > maxAccesses {
			t.Fatalf("%v has too many accesses", in)
		}
		if same, err := in.With(); err == nil && same.String() != in.String() {
			t.Fatalf("%v became %v", in, same)
		}
	})
}
