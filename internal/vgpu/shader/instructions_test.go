package shader_test

import (
	"math"
	"testing"

	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
)

type laneFunc func(lane uint32) uint32

func all(x uint32) laneFunc { return func(uint32) uint32 { return x } }

func below(limit uint32, yes, no laneFunc) laneFunc {
	return func(lane uint32) uint32 {
		if lane < limit {
			return yes(lane)
		}
		return no(lane)
	}
}

// word is what lane's dword of the buffer holds at the start.
func word(lane uint32) uint32 { return 0x8000_0100 + lane }

const (
	wait     = "; s_waitcnt vmcnt(0) lgkmcnt(0);"
	laneInV2 = "v_lshrrev_b32 v2, 2, v0; s_nop 4;"
	// rawBuffer describes the first 40 bytes of the argument in s[4:7].
	rawBuffer = "s_mov_b32 s4, s0; s_mov_b32 s5, s1; s_mov_b32 s6, 40; s_mov_b32 s7, 0x31027000;"
)

// Each snippet leaves its result in v1, which starts as 0x11112222. The values follow from AMD's instruction set guides.
var snippets = map[string][]struct {
	body string
	want laneFunc
}{
	"gfx908": {
		{"v_mov_b32 v2, 2.0; v_add_f32_e64 v1, -|v2|, 0.5", all(math.Float32bits(-1.5))},
		{"v_mov_b32 v2, 2.0; v_mul_f32_e64 v1, v2, v2 clamp", all(math.Float32bits(1))},
		{"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), 0; v_mov_b32 v2, 2.0; v_mul_f32_e64 v1, v2, v2 mul:4", all(math.Float32bits(16))},
		{"v_mov_b32 v2, 1; v_add_f32 v1, v2, v2", all(2)},
		{"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_mov_b32 v2, 1; v_add_f32 v1, v2, v2", all(0)},
		{"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1; v_mov_b32 v2, 1; v_add_f32 v1, 1.0, v2", all(0x3f800001)},
		{"v_sub_u32_e64 v1, 8, v0 clamp", below(2, func(l uint32) uint32 { return 8 - 4*l }, all(0))},
		{"v_add_u16 v1, 1, v1", all(0x2223)},
		{"v_mad_u16 v1, v1, 2, 1 op_sel:[1,0,0,1]", all(0x22232222)},
		{"v_mov_b32 v2, 0x8000; v_mov_b32_sdwa v1, sext(v2) dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1", all(0xff802222)},
		{"v_not_b32_sdwa v1, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:WORD_1", all(0xffffee00)},
		{"v_pk_sub_i16 v1, v1, v1 op_sel:[0,1] op_sel_hi:[1,0]", all(0xeeef1111)},
		{"v_mov_b32 v2, 0x42004000; v_fma_mixhi_f16 v1, -v2, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]", all(0xc5002222)},
		{"v_mov_b32 v2, 1.0; v_fma_mix_f32 v1, v2, 0.15915494, 0", all(math.Float32bits(1 / (2 * math.Pi)))},
		{"v_mov_b32 v2, 0x42004000; v_dot2_f32_f16 v1, v2, v2, 1.0", all(math.Float32bits(14))},
		{"v_mov_b32 v2, 0xff020304; v_dot4_i32_i8 v1, v2, v2, 1", all(31)},
		{laneInV2 + "v_mov_b32_dpp v1, v2 wave_shr:1", below(1, all(0x11112222), func(l uint32) uint32 { return l - 1 })},
		{laneInV2 + "v_mov_b32_dpp v1, v2 row_bcast:31 row_mask:0xc", below(32, all(0x11112222), all(31))},
		{laneInV2 + "v_mov_b32_dpp v1, v2 row_bcast:15 bound_ctrl:0", below(16, all(0), func(l uint32) uint32 { return l&^15 - 1 })},
		{laneInV2 + "v_mov_b32_dpp v1, v2 row_ror:3", func(l uint32) uint32 { return l&^15 | (l-3)&15 }},
		{"ds_permute_b32 v1, v0, v0 offset:4", func(l uint32) uint32 { return (l - 1) % 64 * 4 }},
		{"ds_write_b32 v0, v1 offset:500; ds_read_b32 v1, v0 offset:500", below(3, all(0x11112222), all(0))},
		{"ds_write_b32 v0, v0; v_subrev_u32 v2, 64, v0; ds_read_b32 v1, v2 offset:64", func(l uint32) uint32 { return 4 * l }},
		{"v_mov_b32 v2, 0; ds_write_b32 v2, v2; v_mov_b32 v3, 9; ds_inc_rtn_u32 v1, v2, v3", func(l uint32) uint32 { return l % 10 }},
		{"ds_write_b32 v0, v0; v_mov_b32 v2, 0; ds_cmpst_b32 v0, v2, v1; ds_read_b32 v1, v0", below(1, all(0x11112222), func(l uint32) uint32 { return 4 * l })},
		{"ds_write2st64_b32 v0, v0, v1 offset1:1; v_mov_b32 v2, v0; ds_read2_b32 v[2:3], v2 offset0:0 offset1:64" + wait + "v_add_u32 v1, v2, v3", func(l uint32) uint32 { return 0x11112222 + 4*l }},
		{rawBuffer + "buffer_load_dwordx2 v[1:2], v0, s[4:7], 0 offen offset:4", below(9, func(l uint32) uint32 { return word(l + 1) }, all(0))},
		{rawBuffer + "s_or_b32 s5, s5, 0x80000; s_mov_b32 s6, 5;" + laneInV2 + "buffer_load_dword v1, v2, s[4:7], 4 idxen", below(5, func(l uint32) uint32 { return word(2*l + 1) }, all(0))},
		{rawBuffer + "s_mov_b32 m0, 16; s_nop 0; buffer_load_dword v0, s[4:7], 0 offen lds" + wait + "ds_read_b32 v1, v0 offset:16", below(10, word, all(0))},
		{rawBuffer + "s_buffer_load_dwordx2 s[2:3], s[4:7], 36" + wait + "s_add_u32 s2, s2, s3; v_mov_b32 v1, s2", all(word(9))},
		{rawBuffer + "s_mov_b32 s7, 0x50fac; buffer_load_format_xy v[1:2], off, s[4:7], 0; s_waitcnt vmcnt(0); v_mov_b32 v1, v2", all(math.Float32bits(1.0 / 255))},
		{rawBuffer + "v_mov_b32 v2, -1.0; v_mov_b32 v3, 0.5; tbuffer_store_format_xy v[2:3], off, s[4:7], 0 format:[BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_SNORM]; buffer_load_dword v1, off, s[4:7], 0", all(0x40008001)},
		{"s_setvskip 1, 0; v_mov_b32 v1, 0; s_setvskip 0, 0", all(0x11112222)},
		{"s_mov_b64 s[8:9], s[0:1]; s_mov_b64 s[4:5], 7; s_cbranch_i_fork s[4:5], 2; v_mov_b32 v1, 1; s_branch 1; v_mov_b32 v1, 2; s_mov_b32 s6, 0; s_cbranch_join s6; s_mov_b64 exec, -1; s_mov_b64 s[0:1], s[8:9]", below(3, all(2), all(1))},
		{"global_load_sbyte_d16_hi v1, v0, s[0:1] offset:3", all(0xff802222)},
		{"s_mov_b32 s2, 5; s_atomic_add s2, s[0:1], 4; s_waitcnt lgkmcnt(0); s_atomic_swap s2, s[0:1], 4 glc" + wait + "v_mov_b32 v1, s2", all(word(1) + 5)},
		{"v_mov_b32 v5, 7; s_mov_b32 s2, 3; s_set_gpr_idx_on s2, gpr_idx(SRC0); v_mov_b32 v1, v2; s_set_gpr_idx_off", all(7)},
		{"s_mov_b32 s7, 9; s_mov_b32 m0, 3; s_nop 0; s_movrels_b32 s2, s4; v_mov_b32 v1, s2", all(9)},
		{"v_cmpx_gt_u32 vcc, 12, v0; v_mov_b32 v1, 1; s_mov_b64 exec, -1", below(3, all(1), all(0x11112222))},
		{"s_mov_b64 vcc, 0; s_nop 4; v_mov_b32 v1, src_vccz", all(1)},
		{"s_mov_b32 s2, 0x7fffffff; s_addk_i32 s2, 1; s_cselect_b32 s3, 4, 5; s_bfe_i32 s2, s2, 0x4001c; s_mul_i32 s2, s2, s3; v_mov_b32 v1, s2", all(0xffffffe0)},
	},
	"gfx90a": {
		{"v_mov_b32 v2, 2.0; v_mov_b32 v3, 4.0; v_pk_fma_f32 v[2:3], v[2:3], v[2:3], 1.0 op_sel:[1,0,0] op_sel_hi:[0,0,0] neg_hi:[1,0,0]; v_mul_f32 v1, v2, v3", all(math.Float32bits(-27))},
		{"v_mov_b32 v2, 5; v_mov_b32 v3, 7; v_pk_mov_b32 v[2:3], v[2:3], v[2:3] op_sel:[1,0]; v_sub_u32 v1, v2, v3", all(2)},
	},
	"gfx1030": {
		{"v_add_nc_u16 v1, v1, 1", all(0x11112223)},
		{laneInV2 + "v_mov_b32_dpp v1, v2 dpp8:[7,6,5,4,3,2,1,0]", func(l uint32) uint32 { return l ^ 7 }},
		{laneInV2 + "s_mov_b32 s2, 0x76543210; v_permlanex16_b32 v1, v2, s2, s2", func(l uint32) uint32 { return l&^15 ^ 16 | l&7 }},
		{"s_mov_b32 m0, 1; v_movreld_b32 v0, 9", all(9)},
		{rawBuffer + "buffer_load_dword v1, v0, s[4:7], 0 offen", below(10, word, all(0))},
	},
	"gfx1100": {
		{"v_mov_b32 v2, 5; v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2; v_add_nc_u32 v1, v1, v2", all(0x11112227)},
		{"v_mov_b16 v1.h, v1.l", all(0x22222222)},
		{"scratch_store_b64 off, v[0:1], off; scratch_load_b32 v1, off, off offset:2", all(0x22220000)},
		{"v_mov_b32 v2, 0xff; v_dot4_i32_iu8 v1, v2, v2, 0 neg_lo:[1,0,0]", all(0xffffff01)},
	},
	"gfx1201": {
		{"s_cvt_f32_i32 s2, -3; s_mov_b32 s3, 1.0; s_fmac_f32 s3, s2, s2; s_cmp_gt_f32 s3, 4.0; s_cselect_b32 s2, s3, 0; v_s_rcp_f32 s2, s2; v_mov_b32 v1, s2", all(math.Float32bits(0.1))},
		{"s_mov_b32 m0, 2; v_mov_b32 v2, v0; global_load_block v[0:31], v2, s[0:1]; s_wait_loadcnt 0", func(l uint32) uint32 { return word(l + 1) }},
		{rawBuffer + "tbuffer_load_format_xy v[1:2], off, s[4:7], null format:[BUF_FMT_16_16_SINT]; s_wait_loadcnt 0; v_add_nc_u32 v1, v1, v2", all(0xffff8100)},
		// The high halves, which LLVM 22 assembles only on request.
		{"v_mov_b32 v2, 2.0; .long 0x7f021502", all(0x40002222)},                 // v_cvt_f16_f32 v1.h, v2
		{"v_mov_b32 v2, 0x70005; .long 0x7e023982", all(0x11110007)},             // v_mov_b16 v1.l, v2.h
		{"v_mov_b32 v2, 0x70005; .long 0xd7634801, 0x00020302", all(0x22272222)}, // v_or_b16 v1.h, v2.h, v1.l
		{"s_load_i8 s2, s[0:1], 3" + wait + "v_mov_b32 v1, s2", all(0xffffff80)},
	},
}

func TestInstructionsDoWhatTheGuidesSay(t *testing.T) {
	for gpu, cases := range snippets {
		t.Run(gpu, func(t *testing.T) {
			t.Parallel()
			var bodies []string
			for _, c := range cases {
				bodies = append(bodies, "v_mov_b32 v1, 0x11112222; s_nop 4;"+c.body+wait+"s_nop 4; global_store_dword v0, v1, s[0:1] offset:1024")
			}
			m := assembled(t, gpu, bodies...)
			lanes := m.module.Object.Target.Processor.Lanes
			for i, c := range cases {
				buffer := m.Alloc(2048)
				words := direct.View[uint32](buffer)
				for lane := range uint32(256) {
					words[lane] = word(lane)
				}
				if _, err := m.try(kernelName(i), direct.Line(lanes, lanes), buffer); err != nil {
					t.Errorf("%s: %v", c.body, err)
					continue
				}
				for lane, got := range words[256:][:lanes] {
					if want := c.want(uint32(lane)); got != want {
						t.Errorf("%s: lane %d has %#x, want %#x", c.body, lane, got, want)
						break
					}
				}
			}
		})
	}
}
