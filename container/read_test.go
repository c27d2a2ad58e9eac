package container_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open fails on damage too.
func open(t testing.TB, name string) *container.File {
	t.Helper()
	f, err := container.Open(name)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	check(t, errors.Join(f.Damage...))
	return f
}

// run runs a command in dir, split at spaces, and returns its output. LLVM's programs are those of version 22.
func run(t testing.TB, dir, format string, args ...any) string {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	if name := words[0]; strings.HasPrefix(name, "clang") || strings.HasPrefix(name, "llvm") || strings.HasPrefix(name, "lld") {
		words[0] = testkit.LLVM(t, name)
	}
	command := exec.Command(words[0], words[1:]...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o755))
	return path
}

func summary(target, kind string, size int64, sum [sha256.Size]byte) string {
	return fmt.Sprintf("%s %s %d %x", target, kind, size, sum[:8])
}

func summaries(entries []*container.Entry) []string {
	var all []string
	for _, e := range entries {
		all = append(all, summary(e.Target, string(e.Kind), e.Size, sha256.Sum256(testkit.Must(e.Bytes()))))
	}
	return all
}

func want(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %q, want one with %q", fmt.Sprint(err), part)
		}
	}
}

func TestEverySampleGivesTheCodeThatWentIn(t *testing.T) {
	set := samples.Build(t)
	for _, sample := range set.Samples {
		t.Run(sample.Name, func(t *testing.T) {
			path := set.Path(sample.Name)
			if sample.Damaged {
				_, err := container.Open(path)
				wantError(t, err, path, "at offset 0x")
				return
			}
			var objects, targets []string
			for _, o := range sample.Objects {
				if objects = append(objects, summary(o.Target, o.Kind, o.Size, o.SHA256)); !slices.Contains(targets, o.Target) {
					targets = append(targets, o.Target)
				}
			}
			f := open(t, path)
			want(t, summaries(f.Entries), objects)
			want(t, testkit.Must(container.Targets(path)), targets)
			for i, e := range f.Entries {
				if uri := e.URI(); uri != "" && (e.Kind == container.Loadable || e.Kind == container.Relocatable) {
					want(t, summaries(open(t, uri).Entries), objects[i:i+1])
				}
			}
		})
	}
}

func TestCompressedEntriesAreReadInAnyOrderAndAtOnce(t *testing.T) {
	f := open(t, samples.Build(t).Path("lib-ccob-ccob.so"))
	inOrder := summaries(f.Entries)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range slices.Backward(f.Entries) {
				if got := summaries(f.Entries[i : i+1])[0]; got != inOrder[i] {
					t.Errorf("entry %d is %s, and was %s", i, got, inOrder[i])
				}
			}
		})
	}
	group.Wait()
}

func TestURIs(t *testing.T) {
	set := samples.Build(t)
	code := set.Read(t, "a.90a")
	path := write(t, filepath.Join(t.TempDir(), "a b#c+d.so"), slices.Concat(make([]byte, 64), code, code))
	base := "file://" + filepath.Dir(path) + "/a%20b%23c%2Bd.so"
	for suffix, count := range map[string]int{
		"": 2, "#offset=64": 1,
		fmt.Sprintf("#offset=64&size=%d", len(code)):     1,
		fmt.Sprintf("?offset=0x40&size=%#x", len(code)):  1,
		fmt.Sprintf("#size=%d&offset=0100", 2*len(code)): 2,
	} {
		if entries := open(t, base+suffix).Entries; len(entries) != count || !bytes.Equal(testkit.Must(entries[0].Bytes()), code) {
			t.Errorf("%q gave %v", suffix, summaries(entries))
		}
	}
	want(t, []string{open(t, path).Entries[0].URI()}, []string{fmt.Sprintf("%s#offset=64&size=%d", base, len(code))})
	for suffix, cause := range map[string]string{
		"#offset=64&size=99999": "needs 99999 bytes", "#offset=x": "not a number", "#start=1": "neither", "#offset=65": "expected a bundle", "%zz": "%zz",
	} {
		_, err := container.Open(base + suffix)
		wantError(t, err, base, cause)
	}
}

func TestFolderListsEachFileOnceAndGoesPastABadOne(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	write(t, filepath.Join(dir, "1/add.hsaco"), set.Read(t, "a.90a"))
	write(t, filepath.Join(dir, "1/add.json"), []byte("{}"))
	write(t, filepath.Join(dir, "2/add.hsaco"), set.Read(t, "bad-cut-elf.hsaco"))
	write(t, filepath.Join(dir, "3/add.hsaco"), set.Read(t, "b.z"))
	write(t, filepath.Join(dir, "3/empty"), nil)
	check(t, errors.Join(os.Symlink("add.hsaco", dir+"/1/same"), os.Symlink("..", dir+"/1/loop"), os.Symlink("gone", dir+"/dangling")))
	run(t, dir, "mkfifo pipe")
	f := testkit.Must(container.Open(dir))
	defer f.Close()
	want(t, summaries(f.Entries), summaries(slices.Concat(open(t, set.Path("a.90a")).Entries, open(t, set.Path("b.z")).Entries)))
	want(t, []string{f.Entries[1].File, fmt.Sprint(len(f.Damage))}, []string{filepath.Join(dir, "3/add.hsaco"), "1"})
	wantError(t, f.Damage[0], "2/add.hsaco")
	_, err := container.Open(dir + "/pipe")
	wantError(t, err, "not a regular file")
}

func TestKpackSearchPaths(t *testing.T) {
	set := samples.Build(t)
	library := write(t, filepath.Join(t.TempDir(), "lib-kpack.so"), set.Read(t, "lib-kpack.so"))
	_, err := container.Open(library)
	wantError(t, err, library, "sample_@GFXARCH@.kpack", "ROCM_KPACK_PATH")
	t.Setenv("ROCM_KPACK_PATH_PREFIX", set.Path("sample_gfx90a.kpack"))
	want(t, open(t, library).Targets(), []string{"gfx90a"})
	if f := open(t, set.Path("lib-kpack.so")); len(f.Entries) != 4 {
		t.Errorf("an archive that is found twice gave %v", summaries(f.Entries))
	}
	t.Setenv("ROCM_KPACK_PATH", set.Path("sample_gfx1100.kpack"))
	want(t, open(t, set.Path("lib-kpack.so")).Targets(), []string{"gfx1100"})
}

func TestTargetsComeFromIDsOfEveryAge(t *testing.T) {
	set := samples.Build(t)
	code := set.Read(t, "a.v4")
	// Version 3 has one bit for each feature, and its ids have none.
	v3 := slices.Clone(code)
	v3[8], v3[49] = 1, 1
	f := testkit.Must(container.Parse("old", samples.Bundle(
		samples.Payload{ID: "host-x86_64-unknown-linux-gnu-", Data: []byte("host code")},
		samples.Payload{ID: "openmp-nvptx64-nvidia-cuda--sm_80", Data: []byte("other code")},
		samples.Payload{ID: "hip-amdgcn-amd-amdhsa-gfx906", Data: v3},
		samples.Payload{ID: "hipv4-amdgcn-amd-amdhsa-unknown-gfx906:xnack-:sramecc+", Data: code},
		samples.Payload{ID: "openmp-amdgcn-amd-amdhsa", Data: code},
		samples.Payload{ID: "hipv4-amdgcn-amd-amdhsa--gfx9999:new+", Data: code},
	)))
	want(t, f.Targets(), []string{"gfx906:sramecc-:xnack+", "gfx906:sramecc+:xnack-", "gfx906", "gfx9999:new+"})
	for selector, count := range map[string]int{"": 4, "GFX906": 3, "gfx906:xnack-": 1, "gfx9999": 1, "gfx908": 0} {
		if got := len(f.Select(selector)); got != count {
			t.Errorf("%q selects %d entries, want %d", selector, got, count)
		}
	}
}

func TestPickPrefersExactThenGenericThenSPIRV(t *testing.T) {
	set := samples.Build(t)
	for _, c := range []struct{ sample, gpu, picked string }{
		{"bundle-generic.hipfb", "gfx1100", "gfx1100"},
		{"bundle-generic.hipfb", "gfx1151", "gfx11-generic"},
		{"bundle-generic.hipfb", "gfx1201", "none"},
		{"bundle-spirv.hipfb", "gfx90a", "gfx90a"},
		{"bundle-spirv.hipfb", "gfx1201", "amdgcnspirv"},
		{"bundle-xnack.hipfb", "gfx90a:sramecc+:xnack-", "gfx90a:xnack-"},
		{"bundle-xnack.hipfb", "gfx942:xnack+", "none"},
		{"lib-decoy-plain.so", "gfx1100", "none gfx1100"},
		{"lib-kpack.so", "gfx90a", "gfx90a gfx90a"},
		{"rdc.o", "gfx1100", "gfx1100"},
	} {
		var picked []string
		for _, choice := range open(t, set.Path(c.sample)).Pick(testkit.Must(target.Parse(c.gpu))) {
			if picked = append(picked, "none"); choice.Picked != nil {
				picked[len(picked)-1] = choice.Picked.Target
			}
		}
		want(t, picked, strings.Fields(c.picked))
	}
}

func TestStubsAreThoseOfTheSymbolTableEvenWhenItIsStripped(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	stubs := map[string]string{"fill": "__device_stub__fill", "_Z5scalePffi": "_Z20__device_stub__scalePffi", "_Z3addIiEvPT_PKS0_": "_Z18__device_stub__addIiEvPT_PKS0_"}
	run(t, dir, "%s --offload-new-driver -Wl,--version-script=%s %s %s -o hidden.so",
		samples.DeviceLink, write(t, dir+"/hide", []byte("{local: *;};")), set.Path("a.new.o"), set.Path("b.new.o"))
	for _, path := range []string{
		set.Path("exe-gnu-ld"), set.Path("exe-no-pie"), set.Path("exe-relr"), set.Path("exe-unoptimized"),
		set.Path("lib-plain-ccob.so"), set.Path("rdc-linked.so"), dir + "/hidden.so",
	} {
		symbols := run(t, dir, "llvm-nm %s", path)
		run(t, dir, "llvm-strip %s -o stripped", path)
		for _, name := range []string{path, dir + "/stripped"} {
			entries := open(t, name).Entries
			for kernel, symbol := range stubs {
				e := entries[0]
				if strings.Contains(kernel, "add") {
					e = entries[len(entries)-1]
				}
				stub, ok := e.Stub(kernel)
				line := regexp.MustCompile(fmt.Sprintf("%016x . %s\n", stub.Address, symbol))
				if !ok || !line.MatchString(symbols) || name == path && stub.Name != symbol {
					t.Errorf("%s, from %s: the stub of %s is %+v, %v", name, path, kernel, stub, ok)
				}
			}
		}
	}
}

func TestLibrariesAreThoseOfTheDynamicLinker(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	write(t, dir+"/lib/libone.so", set.Read(t, "lib-one.so"))
	run(t, dir, "clang -shared -o lib/libmiddle.so -Llib -Wl,--no-as-needed -lone -lm")
	// Only the old kind of search path also serves the needs of libraries.
	for _, tags := range []string{"--disable-new-dtags", "--enable-new-dtags"} {
		run(t, dir, "clang -fuse-ld=lld -o app %s -Llib -lmiddle -Wl,-rpath,$ORIGIN/lib,%s", set.Path("runtime.o"), tags)
		listing := run(t, dir, "ldd ./app")
		libraries := container.Libraries(dir + "/app")
		for _, l := range libraries {
			line := l.Name + " => " + l.Path + " "
			if l.Path == "" {
				line = l.Name + " => not found"
			}
			if !strings.Contains(strings.ReplaceAll(listing, "/./", "/"), line) && !strings.HasPrefix(l.Name, "ld-") {
				t.Errorf("%s: found %+v, but ldd says\n%s", tags, l, listing)
			}
		}
		if len(libraries) != strings.Count(listing, "=>")+1 {
			t.Errorf("%s: found %+v, but ldd says\n%s", tags, libraries, listing)
		}
	}
}

func TestRocRANDGivesWhatLLVMExtracts(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink(testkit.RocRAND(t), dir+"/lib"))
	run(t, dir, "llvm-objdump --offloading lib")
	f := open(t, dir+"/lib")
	files := testkit.Must(filepath.Glob(dir + "/lib*amdgcn*"))
	if len(files) != len(f.Entries) {
		t.Fatalf("found %v, and LLVM %v", f.Targets(), files)
	}
	for _, e := range f.Entries {
		i := slices.IndexFunc(files, func(name string) bool { return strings.HasSuffix(name, "--"+e.Target) })
		if i < 0 || !bytes.Equal(testkit.Must(e.Bytes()), testkit.Must(os.ReadFile(files[i]))) {
			t.Errorf("the code for %s differs", e.Target)
		}
	}
}

func TestRocSPARSEHasSevenTargetsInEachBundle(t *testing.T) {
	f := open(t, testkit.RocSPARSE(t))
	if len(f.Entries) != 777 || len(f.Targets()) != 7 || f.Entries[776].Bundle != 111 {
		t.Errorf("found %d entries for %v", len(f.Entries), f.Targets())
	}
}
