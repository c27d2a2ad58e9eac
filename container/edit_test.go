package container_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"debug/pe"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// grown returns code with bytes after it that do not compress. In ELF a moved section table covers them.
func grown(code []byte, by int) []byte {
	noise := make([]byte, by+-(len(code)+by)&7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	if !bytes.HasPrefix(code, []byte(elf.ELFMAG)) || len(code) == 64 {
		return slices.Concat(code, noise)
	}
	table := code[binary.LittleEndian.Uint64(code[40:]):][:64*int(binary.LittleEndian.Uint16(code[60:]))]
	return samples.Poke(slices.Concat(code, noise, table), 40, uint64(len(code)+len(noise)))
}

// shrunk returns the least that still counts as code of its kind.
func shrunk(code []byte) []byte {
	header := samples.Poke(samples.Poke(code[:64], 40, 0), 56, 64<<16)
	if bytes.HasPrefix(code, []byte(elf.ELFMAG)) {
		return header
	}
	return code[:64]
}

type change func(index int, code []byte) []byte

func only(wanted int, resize func([]byte) []byte) change {
	return func(index int, code []byte) []byte {
		if wanted < 0 || index == wanted {
			return resize(code)
		}
		return nil
	}
}

func larger(code []byte) []byte { return grown(code, 20001) }

var changes = map[string]change{
	"first larger": only(0, larger), "all larger": only(-1, larger), "first smaller": only(0, shrunk), "all smaller": only(-1, shrunk),
	"a little larger": only(0, func(code []byte) []byte { return grown(code, 1) }),
}

// replace writes a changed copy, and returns what it should hold.
func replace(t testing.TB, in, out string, change change) (wanted []string, err error) {
	t.Helper()
	f := open(t, in)
	edit := testkit.Must(f.Edit(out))
	defer edit.Close()
	for i, e := range f.Entries {
		code := testkit.Must(e.Bytes())
		if changed := change(i, code); changed != nil {
			if code = changed; err == nil {
				err = edit.Replace(e, code)
			}
		}
		wanted = append(wanted, summary(e.Target, string(e.Kind), int64(len(code)), sha256.Sum256(code)))
	}
	if err != nil {
		return nil, err
	}
	return wanted, edit.Save(t.Context())
}

func TestEveryContainerTakesLargerAndSmallerCode(t *testing.T) {
	set := samples.Build(t)
	for _, sample := range set.Samples {
		for name, change := range changes {
			if len(sample.Objects) == 0 {
				continue
			}
			t.Run(sample.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				out := filepath.Join(t.TempDir(), sample.Name)
				wanted, err := replace(t, set.Path(sample.Name), out, change)
				switch {
				case sample.Name == "lib-kpack.so":
					wantError(t, err, "sample_gfx1100.kpack: replace it there")
				case strings.Contains(name, "larger") && (sample.Name == "lib-rodata.so" || sample.Name == "module.vmfb"):
					wantError(t, err, sample.Name, "cannot grow")
				default:
					check(t, err)
					want(t, summaries(open(t, out).Entries), wanted)
					return
				}
				if left := testkit.Must(os.ReadDir(filepath.Dir(out))); len(left) > 0 {
					t.Errorf("a failure left %v", left)
				}
			})
		}
	}
}

// registered runs a program on the stand-in runtime, and returns the code that it pointed at.
func registered(t *testing.T, program string) []string {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, "env REGISTERED=%s %s", dir, program)
	return slices.Compact(slices.Sorted(slices.Values(summaries(open(t, dir).Entries))))
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func TestChangedFilesLinkAndRunAndRegisterTheNewCode(t *testing.T) {
	set := samples.Build(t)
	const link, wholeArchive = "clang -o app RUNTIME ./FILE -fuse-ld=", "clang -o app ./FILE -Wl,-u,fill,-u,_Z3addIiEvPT_PKS0_ "
	for name, command := range map[string]string{
		"exe-stripped": "", "exe-gnu-ld": "", "exe-no-pie": "", "exe-relr": "", "exe-no-sections": "", "exe-openmp": "", "exe-openmp-no-pie": "",
		"host.o": link + "bfd", "host-ccob.o": link + "lld", "host-merged.o": link + "lld", "openmp-wrapped.o": link + "lld",
		"lib-plain-ccob.so": link + "bfd -Wl,--no-as-needed,-rpath,$ORIGIN", "lib-ccob-ccob-plain.so": link + "lld",
		"rdc-linked.so": link + "lld", "newdriver-linked.so": link + "lld",
		"static.a": wholeArchive + "-fuse-ld=bfd", "static-bsd.a": wholeArchive + "-fuse-ld=lld", "thin.a": wholeArchive + "RUNTIME -fuse-ld=bfd",
	} {
		for _, how := range []string{"first larger", "first smaller"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				out := filepath.Join(dir, name)
				wanted := testkit.Must(replace(t, set.Path(name), out, changes[how]))
				if command == "" {
					want(t, registered(t, out), sorted(wanted))
					return
				}
				run(t, dir, "%s", strings.NewReplacer("RUNTIME", set.Path("runtime.o"), "./FILE", out).Replace(command))
				want(t, registered(t, dir+"/app"), sorted(wanted))
			})
		}
	}
}

func TestChangedProgramsSurviveStripAndFurtherChanges(t *testing.T) {
	set := samples.Build(t)
	for _, name := range []string{"exe-gnu-ld", "exe-no-pie", "exe-relr", "exe-no-sections"} {
		dir := t.TempDir()
		out := filepath.Join(dir, name)
		wanted := testkit.Must(replace(t, set.Path(name), out, changes["first larger"]))
		if name != "exe-no-sections" {
			for _, strip := range []string{"strip", "llvm-strip"} {
				run(t, dir, "%s %s -o stripped", strip, out)
				want(t, registered(t, dir+"/stripped"), sorted(wanted))
			}
		}
		size := testkit.Must(os.Stat(out)).Size()
		wanted = testkit.Must(replace(t, out, out, changes["first larger"]))
		want(t, registered(t, out), sorted(wanted))
		if growth := testkit.Must(os.Stat(out)).Size() - size; growth > 20001+2*4096 {
			t.Errorf("%s grew by %d bytes the second time", name, growth)
		}
	}
}

func TestProgramWithoutNotesGetsALongerHeaderTable(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	write(t, dir+"/script", []byte("SECTIONS { /DISCARD/ : { *(.note*) } } INSERT AFTER .text;"))
	for _, mode := range []string{"-pie", "-no-pie"} {
		run(t, dir, "clang -fuse-ld=lld %s -Wl,--build-id=none,-T,script -o app %s %s", mode, set.Path("runtime.o"), set.Path("host-merged.o"))
		wanted := testkit.Must(replace(t, dir+"/app", dir+"/new", changes["first larger"]))
		want(t, registered(t, dir+"/new"), sorted(wanted))
		before, after := testkit.Must(elf.Open(dir+"/app")), testkit.Must(elf.Open(dir+"/new"))
		if table, lowest := after.Progs[0], after.Progs[2]; len(after.Progs) != len(before.Progs)+1 || table.Vaddr-table.Off != lowest.Vaddr-lowest.Off {
			t.Errorf("%s: %d program headers at %+v", mode, len(after.Progs), table.ProgHeader)
		}
	}
}

func TestLLVMReadsChangedBundles(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	code := larger(set.Read(t, "a.90a"))
	for _, name := range []string{"bundle.hipfb", "bundle-unpadded.hipfb", "ccob-v2-zlib.hsaco", "ccob-v2-zstd.hsaco", "ccob-v3-zstd.hsaco"} {
		testkit.Must(replace(t, set.Path(name), dir+"/new", only(0, func([]byte) []byte { return code })))
		run(t, dir, "clang-offload-bundler -type=bc -unbundle -input=new -targets=hipv4-amdgcn-amd-amdhsa--gfx90a -output=code")
		if !bytes.Equal(testkit.Must(os.ReadFile(dir+"/code")), code) || !bytes.HasPrefix(testkit.Must(os.ReadFile(dir+"/new")), set.Read(t, name)[:8]) {
			t.Errorf("%s: LLVM finds other code, or the version changed", name)
		}
	}
}

func TestChangedBitcodeIsWhatGetsLinked(t *testing.T) {
	set := samples.Build(t)
	other := testkit.CompileKernel(t, "gfx1100", `extern "C" __global__ void newcomer(int *p) { *p = 1; }`)
	dir := t.TempDir()
	write(t, dir+"/other.hip", []byte(`extern "C" __attribute__((global)) void newcomer(int *p) { *p = 1; }`))
	run(t, dir, "clang -x hip -nogpuinc -nogpulib -fgpu-rdc --offload-arch=gfx1100 --offload-device-only --no-gpu-bundle-output -emit-llvm -c other.hip -o other.bc")
	for name, driver := range map[string]string{"rdc.o": "--no-offload-new-driver", "newdriver-merged.o": "--offload-new-driver"} {
		testkit.Must(replace(t, set.Path(name), dir+"/new.o", only(0, func([]byte) []byte { return testkit.Must(os.ReadFile(dir + "/other.bc")) })))
		run(t, dir, "%s %s new.o -o linked.so", samples.DeviceLink, driver)
		if code := testkit.Must(open(t, dir+"/linked.so").Select("gfx1100")[0].Bytes()); !bytes.Contains(code, []byte("newcomer.kd")) || bytes.Contains(code, []byte("fill.kd")) {
			t.Errorf("%s: the old code was linked: %q", name, regexp.MustCompile(`\w+\.kd`).FindAll(code, -1))
		}
		_, err := replace(t, set.Path(name), dir+"/new.o", only(0, func([]byte) []byte { return other }))
		wantError(t, err, "of kind bitcode, and the new code of kind elf")
	}
}

// wrapped returns the code at which a DLL's wrappers point, once Windows has mapped it.
func wrapped(t *testing.T, path string) (code []string) {
	dll := testkit.Must(pe.Open(path))
	defer dll.Close()
	header := dll.OptionalHeader.(*pe.OptionalHeader64)
	image, next := make([]byte, header.SizeOfImage), dll.Sections[0].VirtualAddress
	for _, s := range dll.Sections {
		if s.VirtualAddress != next {
			t.Errorf("section %s leaves a gap", s.Name)
		}
		copy(image[s.VirtualAddress:][:s.VirtualSize], testkit.Must(s.Data()))
		next += (s.VirtualSize + header.SectionAlignment - 1) &^ (header.SectionAlignment - 1)
	}
	wrappers := dll.Section(".hipFatB")
	for row := range slices.Chunk(image[wrappers.VirtualAddress:][:wrappers.VirtualSize], 24) {
		f := testkit.Must(container.Parse(path, image[binary.LittleEndian.Uint64(row[8:])-header.ImageBase:]))
		code = append(code, summaries(f.Entries[:2])...)
	}
	return code
}

func TestChangedWindowsFilesPointAtTheNewCode(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	for _, change := range changes {
		wanted := testkit.Must(replace(t, set.Path("windows.dll"), dir+"/new.dll", change))
		want(t, wrapped(t, dir+"/new.dll"), wanted)
		wanted = testkit.Must(replace(t, dir+"/new.dll", dir+"/new.dll", changes["all larger"]))
		want(t, wrapped(t, dir+"/new.dll"), wanted)
		wanted = testkit.Must(replace(t, set.Path("windows.obj"), dir+"/new.obj", change))
		run(t, dir, "%s /out:linked.dll new.obj", samples.WindowsLink)
		want(t, wrapped(t, dir+"/linked.dll"), wanted)
	}
}

func TestTheSameCodeGivesTheSameFile(t *testing.T) {
	set, out := samples.Build(t), filepath.Join(t.TempDir(), "new")
	for _, name := range []string{"bundle.hipfb", "bundle-unpadded.hipfb", "host.o", "lib-plain-plain.so", "lib-hcc.so", "rdc.o", "newdriver.o", "exe-openmp", "windows.obj"} {
		testkit.Must(replace(t, set.Path(name), out, only(-1, slices.Clone)))
		if !bytes.Equal(testkit.Must(os.ReadFile(out)), set.Read(t, name)) {
			t.Errorf("%s changed", name)
		}
	}
}

func TestUnsuitableCodeAndPlacesAreRefused(t *testing.T) {
	set, dir := samples.Build(t), t.TempDir()
	for name, cause := range map[string]string{
		"a.1100": "the new code is for gfx1100", "a.on": "the new code is for gfx90a:xnack+", "a.rel": "kind elf-rel",
		"a.hip": "no AMD GPU code object", "bad-cut-elf.hsaco": "cut short",
	} {
		_, err := replace(t, set.Path("lib-one.so"), dir+"/new", only(0, func([]byte) []byte { return set.Read(t, name) }))
		wantError(t, err, "lib-one.so", cause)
	}
	testkit.Must(replace(t, set.Path("bundle-xnack.hipfb"), dir+"/any", only(0, func([]byte) []byte { return set.Read(t, "a.90a") })))
	testkit.Must(replace(t, set.Path("bundle.hipfb"), dir+"/generic", only(1, func([]byte) []byte { return set.Read(t, "a.gen") })))

	library := open(t, set.Path("lib-one.so"))
	cut := testkit.Must(container.Parse("cut", set.Read(t, "bundle.hipfb")[:13000]))
	for cause, f := range map[string]*container.File{"damaged": cut, "one whole file": open(t, dir), "whole file": open(t, library.Entries[0].URI())} {
		_, err := f.Edit(dir + "/new")
		wantError(t, err, cause)
	}
	for out, cause := range map[string]string{dir: "regular file", dir + "/no/new": "no such file"} {
		_, err := library.Edit(out)
		wantError(t, err, out, cause)
	}
}

func TestAnInterruptedSaveLeavesTheOldFile(t *testing.T) {
	set := samples.Build(t)
	path := write(t, filepath.Join(t.TempDir(), "lib.so"), set.Read(t, "lib-one.so"))
	f := open(t, path)
	edit := testkit.Must(f.Edit(path))
	check(t, edit.Replace(f.Entries[0], set.Read(t, "b.90a")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, edit.Save(ctx), "canceled")
	check(t, edit.Close())
	if left := testkit.Must(os.ReadDir(filepath.Dir(path))); len(left) != 1 || !bytes.Equal(testkit.Must(os.ReadFile(path)), set.Read(t, "lib-one.so")) {
		t.Errorf("left %v", fmt.Sprint(left))
	}
}
