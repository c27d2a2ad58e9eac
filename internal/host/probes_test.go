package host_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/target"
)

func waves(t testing.TB, words string) []string {
	return append([]string{testkit.Hipcc(t, "testdata/waves.hip", "-O2", "-gline-tables-only", "-pthread", "-DKERNEL=first", "-ldl")}, strings.Fields(words)...)
}

func probe(name string) string { return testkit.Must(filepath.Abs("testdata/probes/" + name + ".hip")) }

func exampleProbe(t testing.TB, name string) string {
	return filepath.Join(testkit.Root(t), "examples", "probes", name+".hip")
}

// strictly are the flags under which the ring must work: no PCIe atomics, and the liberties that hardware takes.
const strictly = "--no-host-atomics --seed 5 "

func (v *invocation) probeFile(name string) []byte {
	v.t.Helper()
	return readFile(v.t, filepath.Join(results.FilesFolder(filepath.Join(v.Dir, "out")), "probes", name))
}

// wantSites checks that each wave of each kernel logged each of its sites once, in order. want gives waves and sites.
func (v *invocation) wantSites(want map[string][2]int) {
	v.t.Helper()
	type wave struct {
		kernel string
		id     int
	}
	logged := map[wave]int{}
	for line := range strings.Lines(string(v.probeFile("sites.txt"))) {
		var w wave
		var site int
		if _, err := fmt.Sscan(line, &w.kernel, &w.id, &site); err != nil || site != logged[w] {
			v.t.Fatalf("the line %q follows %d of its wave (%v)", line, logged[w], err)
		}
		logged[w]++
	}
	all := map[wave]int{}
	for kernel, counts := range want {
		for id := range counts[0] {
			all[wave{kernel, id}] = counts[1]
		}
	}
	if !maps.Equal(logged, all) {
		v.t.Errorf("%d waves logged sites, want %v", len(logged), want)
	}
}

func TestSixteenThousandWavesPassThroughTheRing(t *testing.T) {
	t.Parallel()
	command, want := waves(t, "first 16384"), map[string][2]int{"first": {16384, 8}}
	run(t, "--no-host-atomics --tool "+probe("sites"), command...).exits(0).prints("right\n").wantSites(want)

	command[0] = instrumented(t, command[0], probe("sites"))
	run(t, "--no-host-atomics", command...).exits(0).prints("right\n").wantSites(want)
	// Without the agent, the copy finds no context.
	alone := run(t, "", slices.Concat([]string{"env", "-u", "HSA_TOOLS_LIB"}, command)...).exits(0).prints("right\n")
	if len(alone.results().Kernels) > 0 {
		t.Error("the copy was observed")
	}
}

func instrumented(t testing.TB, file, tool string) string {
	v := wavegraft(t, "instrument", file, "--tool", tool, "-o", "copy").exits(0)
	wavegraft(t, "verify", filepath.Join(v.Dir, "copy")).exits(0)
	return filepath.Join(v.Dir, "copy")
}

func TestSixteenWavesWriteSixteenFiles(t *testing.T) {
	t.Parallel()
	v := run(t, strictly+"--tool "+exampleProbe(t, "file_per_wave"), testkit.Example(t, "saxpy")).exits(0)
	for wave := range 16 {
		want := fmt.Sprintf("block 0, 64 lanes\nblock 1, %d lanes\nblock 2, %[1]d lanes\n", min(64, 1000-64*wave))
		if got := string(v.probeFile(fmt.Sprintf("wave-%d.txt", wave))); got != want {
			t.Errorf("wave %d wrote %q, want %q", wave, got, want)
		}
	}
}

func TestProbesReachTwoKernelsAndASharedLibrary(t *testing.T) {
	t.Parallel()
	library := testkit.Hipcc(t, "testdata/waves.hip", "-O2", "-DKERNEL=shared", "-DLIBRARY", "-shared", "-fPIC")
	command, tools := waves(t, "first 8 second 3 library "+library), strictly+"--tool blocks --tool "+probe("sites")
	all := run(t, tools, command...).exits(0).prints("right\n")
	all.wantSites(map[string][2]int{"first": {8, 8}, "second": {3, 1}, "shared": {2, 8}})

	for _, filter := range []string{" --kernel second", " --skip 1 --count 1"} {
		one := run(t, tools+filter, command...).exits(0)
		one.wantSites(map[string][2]int{"second": {3, 1}})
		if got, want := one.counts(), all.counts()["second"]; len(got) != 1 || got["second"] != want {
			t.Errorf("with%s the counts are %v, want %v", filter, got, want)
		}
	}
}

func TestProbesRunUnderROCm6OnEachTarget(t *testing.T) {
	t.Parallel()
	targets := []string{"gfx1201"}
	if testkit.Full() {
		targets = []string{"gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"}
	}
	for _, gpu := range targets {
		t.Run(gpu, func(t *testing.T) {
			program := testkit.Clang(t, "testdata/waves.hip", gpu, "-DKERNEL=first")
			run(t, strictly+"--ring-slots 4 --gpu "+gpu+" --tool "+probe("sites"), program, "first", "12").
				exits(0).prints("right\n").wantSites(map[string][2]int{"first": {12 * 64 / testkit.Must(target.Lookup(gpu)).Lanes, 8}})
		})
	}
}

func TestProbesReadAndWriteOnlyWhereTheyMay(t *testing.T) {
	t.Parallel()
	outside := testkit.Cached(t, "probe-input", nil, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "input"), []byte(strings.Repeat("0123456789abcdefghi", 300)), 0o666)
	})
	source := filepath.Join(testkit.Cached(t, "probe-files", []string{outside, probe("files")}, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "a probe, $with; odd.hip"), fmt.Appendf(nil, "\ufeff#define OUTSIDE %q\r\n#include %q\r\n", outside, probe("files")), 0o666)
	}), "a probe, $with; odd.hip")
	start := func(flags ...string) *invocation {
		return wavegraft(t, slices.Concat([]string{"run", "--gpu", "gfx908", "-o", "out", "--tool", source}, strings.Fields(strictly), flags, waves(t, "first 4"))...).exits(0)
	}
	start().says("opened 0 0 0", "--allow-files")
	v := start("--ring-slots", "2", "--allow-files", outside).says("opened 1 0 0", `cannot open "../escaped"`, `cannot open "/escaped"`)
	var blocks []string
	for wave := range 4 {
		if !bytes.Equal(v.probeFile(fmt.Sprint("copy/", wave)), readFile(t, filepath.Join(outside, "input"))) {
			t.Errorf("wave %d's copy differs", wave)
		}
		blocks = append(blocks, strings.Repeat(string(rune('a'+wave)), 2000))
	}
	shared := string(v.probeFile("shared"))
	if len(shared) != 8000 || slices.ContainsFunc(blocks, func(block string) bool { return !strings.Contains(shared, block) }) {
		t.Errorf("the long writes are not whole: %d bytes", len(shared))
	}
}

func TestTheExampleProbes(t *testing.T) {
	t.Parallel()
	saxpy := testkit.Example(t, "saxpy")
	example := func(name string, command ...string) *invocation {
		return run(t, "-q --tool "+exampleProbe(t, name), command...)
	}
	hello := example("hello", saxpy).exits(0)
	for wave := range 16 {
		hello.says(fmt.Sprintf("wave %d done\n", wave))
	}
	example("arguments", saxpy).exits(0).says("saxpy(int, float, float const*, float*)<<<4, 256>>>\n", "0, 4 bytes: 0x3e8\n", "1, 4 bytes: 0x40000000\n", "3, 8 bytes")
	example("inject_fault", saxpy).exits(1).prints("999 of 1000 values are right\n").says(fmt.Sprint("flipping the sign of ", 3*(3*64+5)))

	before, _, _ := strings.Cut(string(readFile(t, "testdata/waves.hip")), "// NaN here")
	example("nan_finder", waves(t, "divide 7")...).exits(0).says(fmt.Sprintf("waves.hip:%d: NaN in lane 7 of wave 0 of divide\n", 1+strings.Count(before, "\n")))
	if v := example("nan_finder", waves(t, "divide 9")...).exits(0); strings.Contains(v.stderr.String(), "NaN in") {
		t.Errorf("a division by zero is no NaN:\n%s", &v.stderr)
	}
}

func probeSource(t testing.TB, text string) string {
	return filepath.Join(testkit.Cached(t, "probe", []string{text}, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "p.hip"), []byte("#include <wavegraft.h>\n"+text), 0o666)
	}), "p.hip")
}

func TestMistakesInProbesAreNamed(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"WAVEGRAFT_PROBE(block, p) { nonsense(); }":                                       `p.hip:2:\d+: error: use of undeclared identifier 'nonsense'`,
		"__device__ void missing(int); WAVEGRAFT_PROBE(block, p) { missing(1); }":         `missing\(int\)`,
		"WAVEGRAFT_PROBE(block, p, wavegraft::line, int n) {}":                            `probe p: parameter 2 has a type that does not say`,
		"WAVEGRAFT_PROBE(block, p, wavegraft::address) {}":                                `probe p: parameter 1 is a wavegraft::address, and block is no memory access`,
		"struct big { char c[99]; }; WAVEGRAFT_PROBE(block, p, big) {}":                   `parameters and result are numbers`,
		"WAVEGRAFT_PROBE(blocks, p) {}":                                                   `probe p: there is no site blocks: choose from kernel_entry`,
		`WAVEGRAFT_PROBE("v_(", p) {}`:                                                    `probe p: .*missing closing \)`,
		"WAVEGRAFT_PROBE(block, p) { __syncthreads(); }":                                  `probe p: it has a barrier`,
		"WAVEGRAFT_PROBE(block, p) { __shared__ volatile int s[4]; s[threadIdx.x] = 1; }": `probe p: it uses __shared__`,
		"__device__ void nothing() {}":                                                    `p.hip: it defines no probe`,
	} {
		v := run(t, "--tool "+probeSource(t, text), "echo", "started").with("WAVEGRAFT_HIPCC=" + testkit.LLVM(t, "clang")).exits(125).prints("")
		if !regexp.MustCompile(want).Match(v.stderr.Bytes()) {
			t.Errorf("for %s\nthe message lacks %s:\n%s", text, want, &v.stderr)
		}
	}
	run(t, "--tool absent.hip", "true").exits(2).says(`no tool or file "absent.hip"`)
}

func TestPrebuiltProbesRunOnTheirOwnTarget(t *testing.T) {
	t.Parallel()
	header := testkit.Cached(t, "probe-header", []string{hostcall.Header}, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "wavegraft.h"), wavegraft(t, "header").exits(0).stdout.Bytes(), 0o666)
	})
	built := testkit.Hipcc(t, probe("sites"), "--genco", "-std=c++17", "-I"+header, "-Wall", "-Wextra", "-Werror")
	run(t, "--tool "+built, waves(t, "first 4")...).exits(0).wantSites(map[string][2]int{"first": {4, 8}})
	run(t, "--gpu gfx90a --tool "+built, "true").exits(125).says("built for another GPU (gfx908)", "gfx90a")
}

func TestAnEditedHeaderIsCompiledAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source := writeFile(t, filepath.Join(dir, "p.hip"), []byte(`#include <wavegraft.h>
#include "my number.h"
WAVEGRAFT_PROBE(kernel_exit, p) { if (!wavegraft::wave_id()) wavegraft::send(7, NUMBER); }`))
	for _, number := range []int{1, 2} {
		writeFile(t, filepath.Join(dir, "my number.h"), fmt.Append(nil, "#define NUMBER ", number))
		v := run(t, "--tool "+source, script(t, "launch step 1 wait")...).with("WAVEGRAFT_HIPCC="+testkit.LLVM(t, "clang"), "XDG_CACHE_HOME="+dir).exits(0)
		got := string(readFile(t, filepath.Join(results.FilesFolder(filepath.Join(v.Dir, "out")), "p.records.csv")))
		if want := fmt.Sprintf("dispatch,wave,tag,bytes\n0,0,7,0x0%d000000\n", number); got != want {
			t.Errorf("the records are %q, want %q", got, want)
		}
	}
}

func TestAFullDiskStopsTheRun(t *testing.T) {
	t.Parallel()
	source := probeSource(t, `WAVEGRAFT_PROBE(kernel_entry, p) {
  auto full = wavegraft::open(wavegraft::mode::append, "/dev/full");
  for (int i = 0; i < 100000000; i++) wavegraft::write(full, i);
}`)
	run(t, "--allow-files /dev --tool "+source, waves(t, "first 64")...).exits(125).says("/dev/full", "no space left").recorded("first", 0, false)
}

func TestAFaultInAProbeNamesItsLine(t *testing.T) {
	t.Parallel()
	source := probeSource(t, "WAVEGRAFT_PROBE(kernel_entry, p) {\n *(volatile int *)64 = 1; }")
	run(t, "--tool "+source, waves(t, "first 1")...).exits(134).says("p.hip:3")
}
