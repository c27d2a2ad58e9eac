package verify_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/verify"
)

func parse(t testing.TB, image []byte) *codeobj.Object {
	t.Helper()
	obj, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func check(t testing.TB, image []byte) []verify.Finding {
	t.Helper()
	findings, err := verify.Object(parse(t, image))
	if err != nil {
		t.Fatal(err)
	}
	return findings
}

func wantFinding(t *testing.T, findings []verify.Finding, pattern string) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f verify.Finding) bool { return regexp.MustCompile(pattern).MatchString(f.String()) }) {
		t.Errorf("want /%s/, got %v", pattern, findings)
	}
}

func TestTheJudgesFaultsAreFoundAtTheSamePlace(t *testing.T) {
	for i, c := range judge.Cases {
		targets := strings.Fields(c.Targets)
		if !testkit.Full() {
			targets = targets[i%len(targets):][:1]
		}
		if strings.HasPrefix(c.Finding, "not judged") {
			continue // bytes that nothing reaches may be data
		}
		for _, target := range targets {
			t.Run(c.Name+"/"+target, func(t *testing.T) {
				t.Parallel()
				faulty := judge.Kernel(t, target, c.Faulty())
				findings, theirs := check(t, faulty), judge.Check(t, faulty).Findings()[0]
				// Of a branch that goes astray, one names the branch and the other where it leads.
				astray := strings.Contains(c.Finding, "instruction") || strings.Contains(c.Finding, "inside another")
				if !slices.ContainsFunc(findings, func(f verify.Finding) bool {
					return astray || f.Address == theirs.Address || strings.Contains(f.Message, "after it") && f.Address+4 == theirs.Address
				}) {
					t.Errorf("got %v, the judge has %+v", findings, theirs)
				}
				if findings := check(t, judge.Kernel(t, target, c.Corrected())); len(findings) > 0 {
					t.Errorf("corrected: %v", findings)
				}
			})
		}
	}
}

const soundKernel = `.text
.globl k
.protected k
.p2align 8
.type k,@function
k:
  s_load_dwordx2 s[2:3], s[0:1], 0
  s_getpc_b64 s[4:5]
  s_add_u32 s4, s4, callee@rel32@lo+4
  s_addc_u32 s5, s5, callee@rel32@hi+12
  s_swappc_b64 s[6:7], s[4:5]
  s_endpgm
.size k, .-k
.globl callee
.protected callee
.type callee,@function
callee:
  s_waitcnt 0
  v_mov_b32 v5, 0
  v_lshlrev_b64 v[0:1], v3, v[0:1]
  s_setpc_b64 s[6:7]
.size callee, .-callee
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_kernarg_size 8
.amdhsa_group_segment_fixed_size 64
.amdhsa_next_free_vgpr 8
.amdhsa_next_free_sgpr 8
.amdhsa_accum_offset 8
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 64,
     .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 8, .vgpr_count: 8, .max_flat_workgroup_size: 1024,
     .args: [{.offset: 0, .size: 8, .value_kind: by_value}]}
.end_amdgpu_metadata
`

func TestKernelsThatContradictThemselves(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"", "", ""},
		{"v5, 0", "v8, 0", `callee at .*v_mov_b32.*uses v8, but the descriptor of k leaves it 8 .*\[registers\]`},
		{"v_mov_b32 v5, 0", "v_accvgpr_write_b32 a0, 0", `uses a0, .*\[registers\]`},
		{"v_mov_b32 v5, 0", "s_mov_b32 s16, 0", `uses s16, .*\[registers\]`},
		{"s_endpgm", "scratch_store_dword off, v0, s2\ns_endpgm", `uses scratch.*\[descriptor\]`},
		{"v_mov_b32 v5, 0", ".long 0xffffffff", `callee at .*\.long 0xffffffff.*\[decode\]`},
		{"v_mov_b32 v5, 0", ".long 0x7e000402", `v_readfirstlane_b32 s0, s2.*must be a VGPR \[operand\]`},
		{"v_mov_b32 v5, 0", ".long 0x00000202", `v_cndmask_b32_e32 v0, s2, v1, vcc: reads 2 .*carries 1 \[operand\]`},
		{"v_mov_b32 v5, 0", ".long 0x000002ff, 1000", `v_cndmask_b32_e32 v0, 0x3e8, v1, vcc: reads 2 .*\[operand\]`},
		{"v5, 0", "v5, 0\nv_mov_b32_dpp v4, v5 row_shr:1", `2 more wait states .*see v_mov_b32 .*\[wait-state\]`},
		{"v5, 0", "v5, 0\nv_mov_b32_dpp v5, v4 row_shr:1", `2 more wait states .*\[padding\]`},
		{"v3, v[0:1]", "v7, v[0:1]", `64-bit shift.*\[operand\]`},
		{"  s_waitcnt 0\n  v_mov_b32 v5, 0", "v_mov_b32 v5, s2", `callee at .*s\[2:3\] is still in flight \(see s_load_dwordx2 .*\[wait\]`},
		{"s_endpgm", "s_cbranch_scc0 20\ns_endpgm", `\[branch\]`},
		{".p2align 8", ".p2align 8\ns_nop 0", `k at .*entry is not aligned.*\[alignment\]`},
		{".vgpr_count: 8", ".vgpr_count: 5", `counts 5 vector registers, but the code uses 6 \[metadata\]`},
		{".sgpr_count: 8", ".sgpr_count: 7", `counts 7 SGPRs, but the code uses 8 \[metadata\]`},
		{"fixed_size: 64", "fixed_size: 32", `group segment is 32 in the metadata and 64 in the descriptor`},
		{"fixed_size: 0", "fixed_size: 4", `private segment is 4 in the metadata and 0`},
		{"wavefront_size: 64", "wavefront_size: 32", `wave size is 32`},
		{"kernarg_size 8", "kernarg_size 16", `arguments is 8 in the metadata and 16`},
		{".offset: 0", ".offset: 4", `argument 0 takes bytes 4 to 11`},
		{".symbol: k.kd", ".symbol: gone.kd", `gone.kd.*does not define it`},
		{"free_vgpr 8", "free_vgpr 129", `workgroup of 1024 fits with 128 .* asks for 136 \[group-size\]`},
		{"fixed_size 64", "fixed_size 65540", `65540 bytes of LDS.*\[descriptor\]`},
		{".amdhsa_kernarg_size 8", ".amdhsa_private_segment_fixed_size 4", `does not enable scratch`},
	} {
		for _, flags := range [][]string{nil, {"-c"}} {
			t.Run(fmt.Sprint(c.new, flags), func(t *testing.T) {
				t.Parallel()
				image := testkit.Assemble(t, "gfx90a", strings.Replace(soundKernel, c.old, c.new, 1), flags...)
				if findings := check(t, image); c.want != "" {
					wantFinding(t, findings, c.want)
				} else if len(findings) > 0 {
					t.Error(findings)
				}
			})
		}
	}
}

func TestKernelWithoutEnd(t *testing.T) {
	for _, padding := range []string{"", ".fill 16, 4, 0xbf800000"} {
		source := ".text\n.p2align 8\n.type k,@function\nk: v_mov_b32 v0, 0\n.size k,.-k\n" + padding + "\n.rodata\n.p2align 6\n" +
			".amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.end_amdhsa_kernel\n"
		wantFinding(t, check(t, testkit.Assemble(t, "gfx908", source)), `\[branch\]`)
	}
}

// The kernels have 16 VGPRs.
func TestRareOperandsAreCleanAsForTheJudge(t *testing.T) {
	const fetch = " s[8:15] dmask:1"
	for name, c := range map[string]struct{ target, body string }{
		"an image address in the last VGPR":        {"gfx908", "image_load v0, v15," + fetch},
		"an image address beside a pending result": {"gfx908:xnack+", "image_load v3, v0," + fetch + "\nimage_load v5, v2," + fetch},
		"an image address where tuples are even":   {"gfx90a", "image_load v0, v2," + fetch},
		"a read of LDS beside a scalar":            {"gfx908", "v_add_f32_e64 v0, src_lds_direct, s0"},
	} {
		t.Run(name, func(t *testing.T) {
			image := judge.Kernel(t, c.target, c.body)
			judge.WantClean(t, image)
			if findings := check(t, image); len(findings) > 0 {
				t.Error(findings)
			}
		})
	}
}

func TestTheOddTupleThatTheAssemblerTakesIsClean(t *testing.T) {
	if findings := check(t, judge.Kernel(t, "gfx950", "ds_read_b96_tr_b6 v[3:5], v0")); len(findings) > 0 {
		t.Error(findings)
	}
}

func TestKernelLeavesOtherFunctionsAlone(t *testing.T) {
	const stray = ".text\n.type stray,@function\nstray: v_readlane_b32 s0, v0, 0\nv_readlane_b32 s0, v0, s0\ns_endpgm\n.size stray,.-stray\n"
	image := testkit.Assemble(t, "gfx90a", soundKernel+stray)
	wantFinding(t, check(t, image), `^stray at .*4 more wait states`)
	obj := parse(t, image)
	if findings, err := verify.Kernel(obj, obj.Kernel("k")); err != nil || len(findings) > 0 {
		t.Error(findings, err)
	}
}

// A callee that ends in a trap, as that of assert does, may lie just in front of the kernel.
func TestATrapDoesNotRunOnIntoTheKernel(t *testing.T) {
	for _, symbol := range []string{"", ".type fail,@function\n.size fail,8\n"} {
		source := ".text\n.p2align 8\nfail: s_wait_loadcnt_dscnt 0\ns_trap 2\n" + symbol + ".p2align 8\n.type k,@function\n" +
			"k: s_mov_b32 s0, 1\nv_mov_b32 v0, s0\ns_mov_b32 s2, 1\ns_cbranch_scc0 fail\ns_endpgm\n.size k,.-k\n.rodata\n.p2align 6\n" +
			".amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 4\n.end_amdhsa_kernel\n"
		if findings := check(t, testkit.Assemble(t, "gfx1201", source)); len(findings) > 0 {
			t.Error(findings)
		}
	}
}

func TestCommand(t *testing.T) {
	dir := t.TempDir()
	for name, image := range map[string][]byte{
		"good.co": testkit.Assemble(t, "gfx90a", soundKernel),
		"bad.co":  testkit.Assemble(t, "gfx90a", strings.Replace(soundKernel, "  s_getpc", "  v_mov_b32 v0, s2\n  s_getpc", 1), "-g"),
		"text":    []byte("no code"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), image, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args   string
		status int
		output string
	}{
		{"good.co", 0, `^0 findings in 1 kernel of 1 code object\n$`},
		{"good.co --json", 0, `^\[\]\n`},
		{"bad.co", 1, "^bad.co: gfx90a: k at 0x\\w+ \\(.*kernel.s:8.*\\): v_mov_b32_e32 v0, s2: needs `s_waitcnt lgkmcnt\\(0\\)` .*\\[wait\\]\n1 finding "},
		{"bad.co --json", 1, `(?s)"file": "bad.co".*"target": "gfx90a".*"function": "k".*"address": \d+.*"line": 8.*"rule": "wait"`},
		{"bad.co --ignore wait", 0, `^0 findings`},
		{"bad.co --ignore weight", 2, `no rule "weight"`},
		{"good.co --target gfx908", 1, `no GPU code for gfx908; it has gfx90a`},
		{"text good.co", 1, `(?s)1 kernel.*text: no GPU code`},
		{"absent", 1, `absent`},
		{"", 2, `--help`},
	} {
		command := exec.Command(testkit.Wavegraft(t), strings.Fields("verify "+c.args)...)
		command.Dir = dir
		output, _ := command.CombinedOutput() // the status is checked
		if command.ProcessState.ExitCode() != c.status || !regexp.MustCompile(c.output).Match(output) {
			t.Errorf("verify %s: status %d and\n%s\nwant %d and /%s/", c.args, command.ProcessState.ExitCode(), output, c.status, c.output)
		}
	}
}

func FuzzObject(f *testing.F) {
	f.Add(testkit.Assemble(f, "gfx90a", soundKernel))
	f.Add(testkit.Assemble(f, "gfx90a", soundKernel, "-c"))
	f.Fuzz(func(_ *testing.T, image []byte) {
		if obj, err := codeobj.Parse(image); err == nil {
			_, _ = verify.Object(obj) // it must only not panic or hang
		}
	})
}

// FuzzCode keeps the file sound, so that every input reaches the analyses.
func FuzzCode(f *testing.F) {
	targets := []string{"gfx908:xnack+", "gfx950", "gfx1010", "gfx1100/64", "gfx1201"}
	var images [][]byte
	for _, target := range targets {
		images = append(images, judge.Kernel(f, target, ".fill 64, 4, 0xbf800000"))
	}
	for _, c := range judge.Cases {
		if i := slices.IndexFunc(targets, func(target string) bool { return strings.Contains(c.Targets, target) }); i >= 0 && len(c.Name)%3 == 0 {
			obj := parse(f, judge.Kernel(f, targets[i], c.Faulty()))
			f.Add(uint8(i), obj.Code(obj.Kernels[0].Entry))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, code []byte) {
		obj := parse(t, slices.Clone(images[int(which)%len(images)]))
		copy(obj.Code(obj.Kernels[0].Entry)[:256], code)
		if _, err := verify.Object(obj); err != nil {
			t.Error(err)
		}
	})
}
