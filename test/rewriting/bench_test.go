package rewriting

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
)

// cost runs a command with no output, and returns its CPU time in seconds and its peak memory in MiB.
func cost(b *testing.B, args ...string) (seconds, memory float64) {
	b.Helper()
	command := exec.Command(args[0], args[1:]...)
	if err := command.Run(); err != nil {
		b.Fatal(args, err)
	}
	state := command.ProcessState
	return (state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// BenchmarkInstrumentRocSPARSE rewrites and checks all of the library's gfx908 code, and has llvm-objdump
// print the same. Ours reads and writes the whole library; llvm-objdump is handed the objects.
func BenchmarkInstrumentRocSPARSE(b *testing.B) {
	wavegraft, library, dir := testkit.Wavegraft(b), testkit.RocSPARSE(b), b.TempDir()
	cost(b, wavegraft, "extract", library, "--target", "gfx908", "-o", filepath.Join(dir, "objects"))
	objects := testkit.Must(filepath.Glob(filepath.Join(dir, "objects", "*")))
	for b.Loop() {
		ours, memory := cost(b, wavegraft, "instrument", library, "--target", "gfx908", "--tool", "blocks", "-o", filepath.Join(dir, "out"))
		checking, _ := cost(b, wavegraft, "verify", library, "--target", "gfx908")
		theirs, _ := cost(b, append([]string{testkit.LLVM(b, "llvm-objdump"), "-d"}, objects...)...)
		b.ReportMetric(ours, "cpu-s")
		b.ReportMetric(memory, "max-rss-MiB")
		b.ReportMetric(checking, "verify-cpu-s")
		b.ReportMetric(theirs, "objdump-cpu-s")
		b.ReportMetric(ours/theirs, "of-objdump")
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkGrowth reports how much more ten times the input costs: ten times as many kernels, and one
// kernel of ten times as many loops. The command is timed less its start-up. The package is timed in
// one process, where the small input finds its buffers and caches warm.
func BenchmarkGrowth(b *testing.B) {
	for name, shape := range map[string][2][2]int{"kernels": {{300, 10}, {3000, 10}}, "length": {{1, 1000}, {1, 10000}}} {
		least, small, large := synthetic(b, 1, 1), synthetic(b, shape[0][0], shape[0][1]), synthetic(b, shape[1][0], shape[1][1])
		for way, measure := range map[string]func(*testing.B, *codeobj.Object) float64{"command": timeCommand, "package": timeInstrument} {
			b.Run(name+"/"+way, func(b *testing.B) {
				var smallTimes, largeTimes float64
				for b.Loop() {
					for range 10 {
						smallTimes += measure(b, small) - measure(b, least)
					}
					largeTimes += measure(b, large) - measure(b, least)
				}
				b.ReportMetric(10*largeTimes/smallTimes, "times-the-cpu")
			})
		}
	}
}

func timeCommand(b *testing.B, obj *codeobj.Object) float64 {
	in := filepath.Join(b.TempDir(), "in")
	if err := os.WriteFile(in, obj.Image(), 0o666); err != nil {
		b.Fatal(err)
	}
	seconds, _ := cost(b, testkit.Wavegraft(b), "instrument", in, "--tool", "blocks", "-o", in+".out")
	return seconds
}

func timeInstrument(b *testing.B, obj *codeobj.Object) float64 {
	start := cpuTime(b)
	if _, skipped, err := tool.Instrument(obj, func(*codeobj.Kernel) bool { return true }, blocks.Tool{}); err != nil || len(skipped) > 0 {
		b.Fatal(skipped, err)
	}
	return (cpuTime(b) - start).Seconds()
}

// synthetic returns an object of so many kernels, each with so many loops that hold a load and a divergent branch.
func synthetic(b *testing.B, kernels, loops int) *codeobj.Object {
	const source = `.macro kernel
.text
.p2align 8
.globl k\@
.type k\@,@function
k\@:
.rept %d
1: global_load_dword v2, v[0:1], off
  s_waitcnt vmcnt(0)
  v_cmp_gt_u32 vcc, v2, v3
  s_and_saveexec_b64 s[2:3], vcc
  s_cbranch_execz 2f
  v_add_u32 v3, v3, v2
  global_store_dword v[0:1], v3, off
2: s_or_b64 exec, exec, s[2:3]
  s_add_i32 s0, s0, -1
  s_cmp_lg_u32 s0, 0
  s_cbranch_scc1 1b
.endr
s_endpgm
.size k\@, .-k\@
.rodata
.p2align 6
.amdhsa_kernel k\@
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 4
.end_amdhsa_kernel
.endm
.rept %d
kernel
.endr
`
	return testkit.Must(codeobj.Parse(testkit.Assemble(b, "gfx908:xnack-", fmt.Sprintf(source, loops, kernels))))
}

// BenchmarkOccupancy reports the share of rocSPARSE's kernels of which fewer waves fit once they count blocks.
func BenchmarkOccupancy(b *testing.B) {
	for _, target := range []string{"gfx908", "gfx90a:xnack-", "gfx1030"} {
		b.Run(target, func(b *testing.B) {
			for b.Loop() {
				kernels, lowered := 0, 0
				for _, e := range entries(b, testkit.RocSPARSE(b), target) {
					original := object(b, e)
					image, _, err := tool.Instrument(original, func(*codeobj.Kernel) bool { return true }, blocks.Tool{})
					rewritten, p := testkit.Must(codeobj.Parse(testkit.Must(image, err))), original.Target.Processor
					for _, k := range original.Kernels {
						if kernels++; p.Occupancy(rewritten.Kernel(k.Name).Usage()) < p.Occupancy(k.Usage()) {
							lowered++
						}
					}
				}
				b.ReportMetric(100*float64(lowered)/float64(kernels), "%-lowered")
			}
		})
	}
}
