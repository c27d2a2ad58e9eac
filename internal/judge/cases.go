package judge

const (
	cdna = "gfx908 gfx90a gfx942 gfx950"
	rdna = "gfx1030 gfx1100 gfx1201"
)

// Cases prove that the judge can fail, and hold other checkers to the same faults.
var Cases = []Case{
	// Wait states.
	{"VALU writes an SGPR that a load reads", cdna, `hazard k .*global_load.* 1 more wait state before`, `
v_readfirstlane_b32 s0, v0
-s_nop 3
+s_nop 4
global_load_dword v1, v0, s[0:1]`},
	{"VALU writes a lane select", cdna, `hazard k .*v_readlane.* 4 more`, `
v_readfirstlane_b32 s0, v0
+s_nop 3
v_readlane_b32 s1, v1, s0`},
	{"restore before DPP", cdna, `hazard k .*_dpp.* 2 more`, `
v_mov_b32 v1, v7
+s_nop 1
v_mov_b32_dpp v2, v1 row_shr:1`},
	{"VCC before v_div_fmas, over a branch", cdna, `hazard k .*v_div_fmas.* 3 more`, `
v_cmp_eq_u32 vcc, v0, v1
s_cbranch_scc0 .Ljoin
s_nop 7
.Ljoin:
+s_nop 2
v_div_fmas_f32 v0, v1, v2, v3`},
	{"M0 before s_movrels", cdna, `hazard k .*s_movrels`, `
s_mov_b32 m0, s4
+s_nop 0
s_movrels_b32 s0, s8`},
	{"data of a wide store overwritten", cdna, `hazard k .*v_mov`, `
global_store_dwordx4 v[0:1], v[4:7], off
+s_nop 1
v_mov_b32 v5, 0`},
	{"MFMA result read early", cdna, `hazard k .*v_accvgpr_read`, `
v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]
+s_nop 4
v_accvgpr_read_b32 v2, a0`},
	{"transcendental result forwarded", "gfx942 gfx950", `hazard k .*v_add_f32`, `
v_rcp_f32 v1, v0
+s_nop 0
v_add_f32 v2, v1, v1`},
	{"VALU writes an SGPR that a VALU reads", "gfx942 gfx950", `hazard k .*v_add_u32.* 2 more`, `
v_readlane_b32 s0, v7, 0
+s_nop 1
v_add_u32 v2, s0, v1`},
	{"replayed clause overwrites its address", "gfx908:xnack+ gfx90a:xnack+ gfx942:xnack+", `hazard k .*s_load`, `
s_load_dword s4, s[0:1], 0
+s_nop 0
s_load_dword s0, s[2:3], 0`},
	{"VCC restored by halves", "gfx908 gfx90a gfx942", `hazard k .*s_cbranch_vccz.*whole of vcc`, `
s_mov_b32 vcc_lo, s4
s_mov_b32 vcc_hi, s5
+s_mov_b64 vcc, vcc
s_cbranch_vccz .Lend
s_nop 0
.Lend:`},
	{"transcendental result used", "gfx1100", `hazard k .*va_vdst\(0\)`, `
v_rcp_f32 v1, v0
+s_waitcnt_depctr 0xfff
v_add_f32 v2, v1, v1`},
	{"v_cmpx before v_permlane", "gfx1010", `hazard k .*v_permlane`, `
v_cmpx_eq_u32 v0, v1
+v_mov_b32 v2, v2
v_permlane16_b32 v1, v2, s0, s1`},
	{"lane mask rewritten", "gfx1100/64", `hazard k .*sa_sdst\(0\)`, `
v_cndmask_b32 v0, v1, v2, s[2:3]
s_mov_b64 s[2:3], 0
+s_waitcnt_depctr 0xfffe
s_mov_b64 s[4:5], s[2:3]`},
	{"SGPR read by a VALU, rewritten, read", "gfx1201 gfx1201/64", `hazard k .*sa_sdst\(0\)`, `
v_mov_b32 v0, s2
s_mov_b32 s2, 5
+s_wait_alu 0xfffe
v_mov_b32 v1, s2`},
	// Wait counters.
	{"scalar load", cdna + " gfx1030 gfx1100", `wait k .*v_mov.*lgkmcnt\(0\)`, `
s_load_dword s4, s[0:1], 0
+s_waitcnt lgkmcnt(0)
v_mov_b32 v0, s4`},
	{"scalar loads return in any order", cdna + " gfx1030 gfx1100", `wait k .*lgkmcnt\(0\)`, `
ds_read_b32 v1, v0
s_load_dword s4, s[0:1], 0
-s_waitcnt lgkmcnt(1)
+s_waitcnt lgkmcnt(0)
v_mov_b32 v2, v1`},
	{"vector loads return in order", cdna + " gfx1030 gfx1100", `wait k .*vmcnt\(1\)`, `
global_load_dword v2, v[0:1], off
global_load_dword v3, v[0:1], off
-s_waitcnt vmcnt(2)
+s_waitcnt vmcnt(1)
v_mov_b32 v4, v2`},
	{"register borrowed under a load, round a loop", cdna + " gfx1030 gfx1100", `wait k .*v_mov.*vmcnt\(0\)`, `
.Lloop:
+s_waitcnt vmcnt(0)
v_mov_b32 v2, 0
global_load_dword v2, v[0:1], off
s_cbranch_scc1 .Lloop`},
	{"split counters", "gfx1201", `wait k .*kmcnt\(0\)`, `
s_load_b32 s4, s[0:1], 0
-s_wait_dscnt 0
+s_wait_kmcnt 0
v_mov_b32 v0, s4`},
	{"vector load", "gfx1201", `wait k .*loadcnt\(0\)`, `
global_load_b32 v2, v[0:1], off
+s_wait_loadcnt 0
v_mov_b32 v3, v2`},
	// Through trampolines and stubs.
	{"trampoline", cdna, `hazard k .*global_load`, `
s_branch outside
.Lback: global_load_dword v1, v0, s[0:1]
outside: v_readlane_b32 s0, v7, 0
+s_nop 3
s_branch .Lback`},
	{"long branch", cdna + " gfx1030 gfx1100", `wait k .*v_mov.*lgkmcnt`, `
s_load_dword s4, s[0:1], 0
s_getpc_b64 s[8:9]
.Lpc: s_add_u32 s8, s8, outside-.Lpc
s_addc_u32 s9, s9, 0
s_setpc_b64 s[8:9]
outside:
+s_waitcnt lgkmcnt(0)
v_mov_b32 v0, s4
s_endpgm`},
	{"stub", cdna + " gfx1030 gfx1100", `wait k .*v_mov.*vmcnt`, `
s_call_b64 s[8:9], outside
+s_waitcnt vmcnt(0)
v_mov_b32 v3, v2
outside: global_load_dword v2, v[0:1], off
s_setpc_b64 s[8:9]`},
	{"function returns under a load", cdna + " gfx1030 gfx1100", `wait outside .*s_setpc`, `
outside:
.type outside,@function
s_waitcnt 0
global_load_dword v0, v[0:1], off
+s_waitcnt vmcnt(0)
s_setpc_b64 s[30:31]
.size outside, .-outside`},
	// Other faults.
	{"code without a symbol", cdna + " " + rdna, `not judged 0x`, `
outside:
-v_mov_b32 v0, 0`},
	{"branch out of the code", cdna + " " + rdna, `hazard k .*not an instruction`, `
-s_cbranch_scc0 1000
+s_cbranch_scc0 0`},
	{"branch into an instruction", cdna + " " + rdna, `hazard k .*inside another`, `
-s_cbranch_scc0 1
+s_cbranch_scc0 2
s_mov_b32 s0, 0xbf800001`},
	{"too many VGPRs", "gfx908 " + rdna, `hazard k .*uses v16`, `
-v_mov_b32 v16, 0
+v_mov_b32 v15, 0`},
	{"VGPR past accum_offset", "gfx90a gfx942 gfx950", `hazard k .*uses v8`, `
-v_mov_b32 v8, 0
+v_mov_b32 v7, 0`},
	{"too many SGPRs", cdna, `hazard k .*uses s39`, `
s_mov_b64 vcc, 0
-s_mov_b32 s39, 0
+s_mov_b32 s31, 0`},
	{"two scalar sources", cdna, `hazard k .*constant bus`, `
-.long 0xd1010000, 0x00000200
+v_add_f32_e64 v0, s0, s0`},
	{"odd register pair", "gfx90a gfx942 gfx950", `hazard k .*(illegal|not an instruction)`, `
s_nop 0
-.long 0xdc508000, 0x047f0001
+global_load_dword v4, v[2:3], off`},
	{"scalar store left in the cache", cdna, `hazard k .*s_dcache_wb`, `
s_store_dword s4, s[0:1], 0
+s_dcache_wb`},
	{"code after the VGPRs are freed", "gfx1100 gfx1201", `hazard k .*frees the VGPRs`, `
s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
-v_mov_b32 v0, 0`},
	{"code inserted into a clause", rdna, `hazard k .*breaks the clause`, `
s_clause 1
global_load_dword v2, v[0:1], off
-s_mov_b32 s0, 0
global_load_dword v3, v[0:1], off`},
}
