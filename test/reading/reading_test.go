// Package reading tests the commands ls, extract and replace as users run them.
package reading

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

type result struct{ stdout, stderr string }

func run(t testing.TB, status int, program string, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want status %d\n%s%s", command, err, status, &stdout, &stderr)
	}
	return result{stdout.String(), stderr.String()}
}

func wavegraft(t testing.TB, status int, args ...string) result {
	t.Helper()
	return run(t, status, testkit.Wavegraft(t), args...)
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

type object struct {
	File, Target, Kind string
	Size               int64
	Kernels            []struct {
		Name                                  string
		VGPRs, SGPRs, LDS, Scratch, Occupancy int
		Args                                  []struct{ Size int }
	}
}

func (r result) objects(t testing.TB) (objects []object) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &objects); err != nil || objects == nil {
		t.Fatalf("%v in\n%s", err, r.stdout)
	}
	return objects
}

func TestEverySampleIsListedAndExtracted(t *testing.T) {
	set := samples.Build(t)
	for _, sample := range set.Samples {
		t.Run(sample.Name, func(t *testing.T) {
			path, dir := set.Path(sample.Name), t.TempDir()
			switch {
			case sample.Damaged:
				wantText(t, wavegraft(t, 1, "ls", path).stderr, path, "offset")
				wantText(t, wavegraft(t, 1, "extract", path, "-o", dir).stderr, path, "offset")
				return
			case len(sample.Objects) == 0:
				listing := wavegraft(t, 0, "ls", "--json", path)
				wantText(t, listing.stdout+listing.stderr, "[]\n", path+": no GPU code")
				wantText(t, wavegraft(t, 1, "extract", path, "-o", dir).stderr, "no GPU code")
				return
			}
			listed := wavegraft(t, 0, "ls", "--json", "--kernels", path).objects(t)
			wavegraft(t, 0, "extract", path, "-o", dir)
			files := testkit.Must(filepath.Glob(dir + "/*"))
			if len(listed) != len(sample.Objects) || len(files) != len(sample.Objects) {
				t.Fatalf("listed %+v and wrote %q, want %+v", listed, files, sample.Objects)
			}
			for i, o := range listed {
				got := samples.Object{Target: o.Target, Kind: o.Kind, Size: o.Size, SHA256: sha256.Sum256(testkit.Must(os.ReadFile(files[i])))}
				for _, k := range o.Kernels {
					got.Kernels = append(got.Kernels, k.Name)
				}
				if slices.Sort(got.Kernels); o.File != path || fmt.Sprint(got) != fmt.Sprint(sample.Objects[i]) {
					t.Errorf("object %d is %+v in %s, want %+v", i, got, o.File, sample.Objects[i])
				}
			}
		})
	}
}

func TestKernelResourcesAreTheCompilers(t *testing.T) {
	dir := t.TempDir()
	source := write(t, dir+"/k.hip", []byte(`
		__attribute__((global)) void busy(float *out, int n, char c) {
			__attribute__((shared)) float tile[6000];
			volatile float private_[40];
			tile[n] = private_[n] = out[c];
			__builtin_amdgcn_s_barrier();
			out[n] = tile[c] + private_[c];
		}`))
	for _, target := range []string{"gfx908", "gfx1100"} {
		remarks := run(t, 0, testkit.LLVM(t, "clang"), "-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "--offload-device-only", "--offload-arch="+target,
			"-Rpass-analysis=kernel-resource-usage", "-c", source, "-o", dir+"/k.hsaco").stderr
		k := wavegraft(t, 0, "ls", "--json", "--kernels", dir+"/k.hsaco").objects(t)[0].Kernels[0]
		wantText(t, remarks, fmt.Sprintf(" VGPRs: %d ", k.VGPRs), fmt.Sprintf("TotalSGPRs: %d ", k.SGPRs), fmt.Sprintf("[bytes/lane]: %d ", k.Scratch),
			fmt.Sprintf("[waves/SIMD]: %d ", k.Occupancy), fmt.Sprintf("[bytes/block]: %d ", k.LDS))
		wantText(t, fmt.Sprint(k.Args), "[{8} {4} {1}]")
	}
	text := wavegraft(t, 0, "ls", "--kernel", `^scale\(`, samples.Build(t).Path("exe-gnu-ld")).stdout
	if wantText(t, text, " scale(float*, float, int)\n", "__device_stub__scale(float*, float, int)"); strings.Contains(text, "fill") {
		t.Errorf("--kernel let another through:\n%s", text)
	}
}

func TestTargetsSelectAndMistakesAreExplained(t *testing.T) {
	set := samples.Build(t)
	bundle := set.Path("bundle-xnack.hipfb")
	for selector, count := range map[string]int{"gfx90a": 2, "gfx90a:xnack-": 1, "gfx942": 1, "gfx908": 0} {
		if got := wavegraft(t, 0, "ls", "--json", "--target", selector, bundle).objects(t); len(got) != count {
			t.Errorf("%s selects %+v", selector, got)
		}
	}
	wantText(t, wavegraft(t, 1, "extract", "--target", "gfx908", "-o", t.TempDir(), bundle).stderr, "no GPU code for gfx908; it has gfx90a:xnack+")
	wantText(t, wavegraft(t, 2, "ls", "--target", "mi300", bundle).stderr, `unknown GPU "mi300"`)
	wantText(t, wavegraft(t, 2, "ls").stderr, "name a file")
	wantText(t, wavegraft(t, 2, "extract", bundle).stderr, "output")
	mixed := wavegraft(t, 1, "ls", "--json", set.Path("missing"), bundle, set.Path("bad-cut-elf.hsaco"))
	if wantText(t, mixed.stderr, "missing: no such file", "bad-cut-elf.hsaco"); len(mixed.objects(t)) != 3 {
		t.Errorf("bad files hid a good one: %s", mixed.stdout)
	}
}

func TestRunsOnNamesTheLibraryThatLacksTheGPU(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	library := write(t, dir+"/libpartial.so", set.Read(t, "lib-decoy-plain.so"))
	run(t, 0, testkit.LLVM(t, "clang"), "-o", dir+"/app", set.Path("runtime.o"), set.Path("b.z.o"), "-L"+dir, "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lpartial")
	wantText(t, wavegraft(t, 0, "ls", "--runs-on", "gfx90a", dir+"/app").stdout, "app: runs on gfx90a", "libpartial.so: runs on gfx90a")
	wantText(t, wavegraft(t, 1, "ls", "--runs-on", "gfx1100", dir+"/app").stdout, "app: runs on gfx1100", "libpartial.so: lacks gfx1100 in 1 of 2 bundles")
	wantText(t, wavegraft(t, 1, "ls", "--runs-on", "gfx1101", dir+"/app").stdout, "app: lacks gfx1101; it has gfx1100, gfx90a")
	picked := wavegraft(t, 0, "ls", "--json", "--runs-on", "gfx1101", set.Path("bundle-generic.hipfb")).objects(t)
	wantText(t, fmt.Sprint(len(picked), picked[0].Target), "1gfx11-generic")
	if err := os.Remove(library); err != nil {
		t.Fatal(err)
	}
	wantText(t, wavegraft(t, 1, "ls", "--runs-on", "gfx90a", dir+"/app").stderr, "needs libpartial.so, which was not found")
}

const dlopener = `#include <dlfcn.h>
#include <stdio.h>
int __wrap_main(int argc, char **argv) {
  puts("started"), fflush(stdout), getchar();
  puts(dlopen(argv[1], RTLD_NOW) ? "loaded" : dlerror()), fflush(stdout), getchar();
  return 0;
}`

func TestPIDShowsALibraryOnceItIsLoaded(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	library := write(t, dir+"/lib with space.so", set.Read(t, "lib-plain-ccob.so"))
	run(t, 0, testkit.LLVM(t, "clang"), "-rdynamic", "-Wl,--wrap=main", "-o", dir+"/app", write(t, dir+"/app.c", []byte(dlopener)), set.Path("runtime.o"), set.Path("d.z.o"))
	program := exec.CommandContext(t.Context(), dir+"/app", library)
	input, output := testkit.Must(program.StdinPipe()), bufio.NewScanner(testkit.Must(program.StdoutPipe()))
	if err := program.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { input.Close(); _ = program.Wait() }()
	wantFiles := func(after string, want ...string) {
		t.Helper()
		for after != "" && output.Scan() && output.Text() != after {
			t.Log(output.Text())
		}
		var files []string
		for _, o := range wavegraft(t, 0, "ls", "--json", "--kernels", "--pid", fmt.Sprint(program.Process.Pid)).objects(t) {
			files = append(files, o.File)
		}
		if !slices.Equal(files, want) {
			t.Errorf("listed %q, want %q", files, want)
		}
	}
	wantFiles("started", dir+"/app")
	fmt.Fprintln(input)
	wantFiles("loaded", dir+"/app", library, library, library, library)

	maps := string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", program.Process.Pid))))
	base := regexp.MustCompile(`(?m)^(\w+)-\w+ r--p 00000000 .*space.so$`).FindStringSubmatch(maps)[1]
	var address int
	testkit.Must(fmt.Sscanf(base, "%x", &address))
	code := set.Read(t, "a.90a")
	uri := fmt.Sprintf("memory://%d#offset=%#x&size=%d", program.Process.Pid, address+bytes.Index(set.Read(t, "lib-plain-ccob.so"), code), len(code))
	if path := wavegraft(t, 0, "extract", uri, "-o", dir+"/out").stdout; !bytes.Equal(testkit.Must(os.ReadFile(strings.TrimSpace(path))), code) {
		t.Errorf("%s holds other bytes", uri)
	}

	if err := os.Remove(library); err != nil {
		t.Fatal(err)
	}
	gone := library + " (deleted)"
	wantFiles("", dir+"/app", gone, gone, gone, gone)
	wantText(t, wavegraft(t, 1, "ls", "--pid", "2147483647").stderr, "no process 2147483647")
}

func TestEntryNamesSteerNeitherExtractNorTheTerminal(t *testing.T) {
	code, dir := samples.Build(t).Read(t, "a.90a"), t.TempDir()
	var payloads []samples.Payload
	for _, name := range []string{"../../escaped", "/tmp/escaped", "..", "a\x00b\x1b[2J\n", strings.Repeat("x", 900), "same", "same"} {
		payloads = append(payloads, samples.Payload{ID: "hipv4-amdgcn-amd-amdhsa--" + name, Data: code})
	}
	bundle, out := write(t, dir+"/names", samples.Bundle(payloads...)), dir+"/deep/out"
	paths := strings.Fields(wavegraft(t, 0, "extract", bundle, "-o", out).stdout)
	if files := testkit.Must(filepath.Glob(out + "/*")); !slices.Equal(files, paths) || len(files) != len(payloads) || len(testkit.Must(os.ReadDir(dir))) != 2 {
		t.Errorf("wrote %q, and said %q", files, paths)
	}
	// A link in the way is replaced, not followed.
	victim := write(t, dir+"/victim", []byte("kept"))
	run(t, 0, "ln", "-sf", victim, paths[0])
	wavegraft(t, 0, "extract", bundle, "-o", out)
	wantText(t, string(testkit.Must(os.ReadFile(victim))), "kept")
	for _, args := range [][]string{{"ls"}, {"ls", "--target", "gfx908"}, {"ls", "--json"}} {
		if text := wavegraft(t, 0, append(args, bundle)...); strings.ContainsAny(text.stdout+text.stderr, "\x00\x1b") {
			t.Errorf("%s printed %q", args, text)
		}
	}
}

func TestDamageIsReportedBesideTheGoodEntriesUnderAMemoryCap(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	cut := write(t, dir+"/cut", set.Read(t, "bundle.hipfb")[:13000])
	capped := func(args ...string) result {
		return run(t, 1, "prlimit", append([]string{"--data=1073741824", testkit.Wavegraft(t)}, args...)...)
	}
	listing := capped("ls", "--json", "--kernels", cut)
	wantText(t, fmt.Sprint(len(listing.objects(t)), listing.stderr), "1wavegraft: "+cut+": at offset 0x0", "gfx1100")
	wantText(t, capped("extract", cut, "-o", dir+"/out").stdout, "cut.0.gfx90a.hsaco")
	for _, sample := range set.Samples {
		if sample.Damaged {
			wantText(t, capped("ls", "--kernels", set.Path(sample.Name)).stderr, "at offset")
		}
	}
}

func TestReplace(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	program, out := set.Path("exe-gnu-ld"), dir+"/app"
	replace := func(status int, args ...string) string {
		return wavegraft(t, status, append([]string{"replace", program, "-o", out}, args...)...).stderr
	}
	wantText(t, replace(1, "--target", "gfx90a", "--with", set.Path("d.90a")), "2 code objects match", "--index")
	wantText(t, replace(1, "--target", "gfx90a", "--index", "2", "--with", set.Path("d.90a")), "the last is 1")
	wantText(t, replace(1, "--target", "gfx1100", "--index", "0", "--with", set.Path("d.90a")), "the new code is for gfx90a")
	wantText(t, replace(1, "--target", "gfx90a", "--index", "0", "--with", set.Path("a.hip")), "a.hip: no GPU code")
	if left := testkit.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("failures left %v", left)
	}
	for with, kernels := range map[string]string{"d.90a": "fill fill decoy _Z3add", "a.z": "fill fill fill _Z3add"} {
		replace(0, "--target", "gfx90a", "--index", "1", "--with", set.Path(with))
		var first []string
		for _, o := range wavegraft(t, 0, "ls", "--json", "--kernels", out).objects(t) {
			first = append(first, o.Kernels[0].Name)
		}
		wantText(t, strings.Join(first, " "), kernels)
		wantText(t, run(t, 0, out).stdout, "kernel fill")
	}
}

func TestHCCLibraryIsRead(t *testing.T) {
	if !testkit.Full() {
		t.Skip("runs under make test-full")
	}
	library, dir := testkit.HCC(t), t.TempDir()
	objects := wavegraft(t, 0, "ls", "--json", "--kernels", library).objects(t)
	files := strings.Fields(wavegraft(t, 0, "extract", library, "-o", dir).stdout)
	ids := regexp.MustCompile(`hcc-amdgcn-amd-amdhsa--(gfx\d{3})`).FindAllSubmatch(testkit.Must(os.ReadFile(library)), -1)
	if len(objects) == 0 || len(objects) != len(ids) {
		t.Fatalf("listed %d code objects for %d ids", len(objects), len(ids))
	}
	for i, o := range objects {
		wantText(t, o.Target, string(ids[i][1]))
		symbols := run(t, 0, testkit.LLVM(t, "llvm-readelf"), "--dyn-symbols", "--wide", files[i]).stdout
		if count := strings.Count(symbols, "AMDGPU_HSA_KERNEL") + strings.Count(symbols, ".kd\n"); count != len(o.Kernels) {
			t.Errorf("%s has %d kernels, and %d are listed", files[i], count, len(o.Kernels))
		}
		for _, k := range o.Kernels {
			wantText(t, symbols, " "+k.Name)
		}
	}
}
