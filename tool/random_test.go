package tool_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// shape says what kind of random kernel to write.
type shape struct {
	target       string
	lanes        int
	sgprs, vgprs int // how many hold values from start to end; 0 SGPRs means all
	group        int // work-items
	statements   int
	calls        bool
	farBranches  bool
}

// writer makes a kernel of nested ifs, loops and calls over registers that all feed its result.
// The kernel's one argument points to a dword for each work-item.
//
//	s0-s1 argument  s2 group  s4-s5 callee  s8-s15 saved EXEC  s16-s19 loop counts
//	s28-s31 return addresses  s32 up data  v0 offset  v1 load  v2 up data
type writer struct {
	shape
	gpu    *target.Processor
	random *rand.Rand
	text   strings.Builder
	labels int
	callee int // 0 in the kernel
}

const (
	firstSGPR = 32
	firstVGPR = 2
	maxDepth  = 3
	functions = 5
)

func (w *writer) line(format string, args ...any) { fmt.Fprintf(&w.text, format+"\n", args...) }

func (w *writer) label() string {
	w.labels++
	return fmt.Sprintf(".L%d", w.labels)
}

func (w *writer) s() string { return fmt.Sprintf("s%d", firstSGPR+w.random.IntN(w.sgprs-firstSGPR)) }
func (w *writer) v() string { return fmt.Sprintf("v%d", firstVGPR+w.random.IntN(w.vgprs-firstVGPR)) }

// mask spells an instruction on lane masks for the wave size.
func (w *writer) mask(text string, saved int) {
	names := []string{"BITS", "b64", "EXEC", "exec", "VCC", "vcc", "SAVED", fmt.Sprintf("s[%d:%d]", saved, saved+1)}
	if w.lanes == 32 {
		names = []string{"BITS", "b32", "EXEC", "exec_lo", "VCC", "vcc_lo", "SAVED", fmt.Sprintf("s%d", saved)}
	}
	w.line("%s", strings.NewReplacer(names...).Replace(text))
}

func (w *writer) wait() {
	if w.gpu.SplitCounters {
		w.line("s_wait_loadcnt_dscnt 0\ns_wait_expcnt 0\ns_wait_samplecnt 0\ns_wait_bvhcnt 0\ns_wait_kmcnt 0")
	} else {
		w.line("s_waitcnt 0")
	}
}

func (w *writer) address(label string) {
	w.line("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, %[1]s@rel32@lo+4\ns_addc_u32 s5, s5, %[1]s@rel32@hi+12", label)
}

func (w *writer) sequence(n, depth int) {
	for range n {
		w.statement(depth)
	}
}

func (w *writer) statement(depth int) {
	kind := w.random.IntN(12)
	if depth >= maxDepth {
		kind %= 5
	}
	inner := func() { w.sequence(1+w.random.IntN(3), depth+1) }
	switch a, b := w.label(), w.label(); kind {
	case 0:
		w.line("s_add_u32 %s, %s, %s\ns_addc_u32 %s, %s, 77", w.s(), w.s(), w.s(), w.s(), w.s())
	case 1:
		w.line("v_mad_u32_u24 %s, %s, %s, %s", w.v(), w.v(), w.s(), w.v())
	case 2: // SCC lives across a join
		w.line("s_bitcmp1_b32 %s, 3\ns_cbranch_scc1 %s\ns_mul_i32 %s, %s, 5\n%[2]s:\ns_cselect_b32 %[5]s, %s, %s", w.s(), a, w.s(), w.s(), w.s(), w.s(), w.s())
	case 3: // a load is in flight across a branch
		w.line("global_load_dword v1, v0, s[0:1]\ns_bitcmp1_b32 %s, 1\ns_cbranch_scc1 %s\nv_not_b32 %s, %s\n%[2]s:", w.s(), a, w.v(), w.v())
		w.wait()
		w.line("v_xor_b32 %[1]s, v1, %[1]s", w.v())
	case 4: // data is reached from the PC
		w.address("table")
		w.line("s_load_dword s6, s[4:5], %d", 4*w.random.IntN(2))
		w.wait()
		w.line("s_xor_b32 %[1]s, %[1]s, s6", w.s())
	case 5, 6:
		w.line("s_bitcmp1_b32 %s, %d\ns_cbranch_scc0 %s", w.s(), w.random.IntN(8), a)
		inner()
		w.line("s_branch %s\n%s:", b, a)
		inner()
		w.line("%s:", b)
	case 7, 8:
		saved := 8 + 2*depth
		w.mask(fmt.Sprintf("v_cmp_lt_u32 VCC, %s, %s\ns_and_saveexec_BITS SAVED, VCC\ns_cbranch_execz %s", w.v(), w.v(), a), saved)
		inner()
		w.mask(a+":\ns_or_BITS EXEC, EXEC, SAVED", saved)
	case 9, 10:
		count := 16 + depth
		w.line("s_and_b32 s%d, %s, 3\n%s:", count, w.s(), a)
		inner()
		if kind == 10 {
			w.line("s_bitcmp1_b32 %s, 2\ns_cbranch_scc1 %s", w.s(), b)
		}
		w.line("s_sub_u32 s%[1]d, s%[1]d, 1\ns_cbranch_scc0 %s\n%s:", count, a, b)
	default:
		w.call(a)
	}
}

func (w *writer) call(label string) {
	if !w.calls || w.callee != 0 {
		return
	}
	w.address(fmt.Sprintf("f%d", 1+w.random.IntN(functions)))
	switch w.random.IntN(3) {
	case 0:
		w.line("s_bitcmp1_b32 %s, 0\ns_cbranch_scc1 %s", w.s(), label)
		w.address(fmt.Sprintf("f%d", 1+w.random.IntN(functions)))
		w.line("%s:", label)
	case 1:
		w.address("pointer")
		w.line("s_load_dwordx2 s[4:5], s[4:5], 0")
		w.wait()
	}
	w.line("s_swappc_b64 s[30:31], s[4:5]")
}

// farLoop writes a loop and an if round code that any insertion pushes out of their branches' reach.
func (w *writer) farLoop() {
	w.line("s_mov_b32 s19, 1\n.Lfar:\ns_bitcmp1_b32 s2, 0\ns_cbranch_scc1 .Lpast")
	w.line(".rept 16381\nv_xor_b32 v3, 0x12345, v3\n.endr")
	w.line(".Lpast:\ns_sub_u32 s19, s19, 1\ns_cbranch_scc0 .Lfar")
}

func (w *writer) kernel() {
	w.line(".text\n.globl k\n.protected k\n.p2align 8\n.type k,@function\nk:")
	if w.gpu.GroupIDsInTTMP {
		w.line("s_mov_b32 s2, ttmp9")
	}
	w.line("s_load_dwordx2 s[0:1], s[0:1], 0\ns_movk_i32 s3, %d\nv_mov_b32 v1, s2\nv_mad_u32_u24 v0, v1, s3, v0", w.group)
	for i := firstSGPR; i < w.sgprs; i++ {
		w.line("s_mul_i32 s%[1]d, s2, %d\ns_xor_b32 s%[1]d, s%[1]d, %[3]d", i, w.random.Int32(), w.random.Int32())
	}
	for i := firstVGPR; i < w.vgprs; i++ {
		w.line("v_mul_u32_u24 v%[1]d, %d, v0\nv_and_b32 v%[1]d, 0xfff, v%[1]d", i, w.random.IntN(1<<24))
	}
	w.line("v_lshlrev_b32 v0, 2, v0")
	w.wait()
	for i := 3; i < firstSGPR; i++ { // named, so that no counter can have them
		w.line("s_mov_b32 s%d, 0", i)
	}
	if w.farBranches {
		w.farLoop()
	}
	w.sequence(w.statements, 0)
	for i := firstSGPR; i < w.sgprs; i++ {
		w.line("v_alignbit_b32 v2, v2, v2, 7\nv_xor_b32 v2, s%d, v2", i)
	}
	for i := firstVGPR + 1; i < w.vgprs; i++ {
		w.line("v_alignbit_b32 v2, v2, v2, 7\nv_xor_b32 v2, v%d, v2", i)
	}
	w.line("global_store_dword v0, v2, s[0:1]\ns_endpgm\n.size k, .-k")
}

func (w *writer) function() {
	w.line(".type f%[1]d,@function\nf%[1]d:", w.callee)
	w.wait()
	w.sequence(3, maxDepth)
	switch w.callee {
	case 1: // a tail call
		w.address("f2")
		w.line("s_setpc_b64 s[4:5]")
	case 3: // the return of older compilers
		w.line("s_mov_b64 s[28:29], s[30:31]\ns_setpc_b64 s[28:29]")
	case 4: // a callee that may end the wave
		w.line("s_and_b32 s6, %s, 15\ns_cbranch_scc1 .Lback\ns_endpgm\n.Lback:\ns_setpc_b64 s[30:31]", w.s())
	default:
		w.line("s_setpc_b64 s[30:31]")
	}
	w.line(".size f%[1]d, .-f%[1]d", w.callee)
}

func (w *writer) descriptor() {
	w.line(".rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 8")
	w.line(".amdhsa_next_free_vgpr %d\n.amdhsa_next_free_sgpr %d", w.vgprs, w.sgprs)
	if w.gpu.UnifiedVGPRs {
		w.line(".amdhsa_accum_offset %d", (w.vgprs+3)&^3)
	}
	if w.gpu.HasWave32 {
		w.line(".amdhsa_wavefront_size32 %d", 2-w.lanes/32)
	}
	w.line(".end_amdhsa_kernel\ntable: .long 0x1234567, 0x7654321")
	if w.calls {
		w.line(".data\n.p2align 3\npointer: .quad f%d", functions)
	}
	w.line(`.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
     .private_segment_fixed_size: 0, .wavefront_size: %d, .sgpr_count: %d, .vgpr_count: %d, .max_flat_workgroup_size: %d,
     .args: [{.size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global}]}
.end_amdgpu_metadata`, w.lanes, w.sgprs+2, w.vgprs, w.group)
}

// randomKernel returns the source of a kernel k.
func randomKernel(s shape, gpu *target.Processor, seed uint64) string {
	w := &writer{shape: s, gpu: gpu, random: rand.New(rand.NewPCG(seed, 1))}
	if w.sgprs == 0 {
		w.sgprs = gpu.SGPRs
	}
	w.kernel()
	for w.callee = 1; w.calls && w.callee <= functions; w.callee++ {
		w.function()
	}
	w.descriptor()
	return w.text.String()
}
