package container_test

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// fuzz starts from the given samples. Whatever can be read must have its size, and neither reading nor
// replacing may fail without naming the file.
func fuzz(f *testing.F, names ...string) {
	set := samples.Build(f)
	for _, name := range names {
		f.Add(set.Read(f, name))
	}
	out := filepath.Join(f.TempDir(), "new")
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := container.Parse("input", data)
		if err != nil {
			wantError(t, err, "input")
			return
		}
		for _, e := range file.Entries {
			if n, err := e.WriteTo(io.Discard); err == nil && n != e.Size {
				t.Fatalf("an entry of %d bytes gave %d", e.Size, n)
			}
			e.Stub("fill")
		}
		edit, err := file.Edit(out)
		if err != nil {
			return
		}
		defer edit.Close()
		if len(file.Entries) == 0 || file.Entries[0].Size < 64 || file.Entries[0].Size > 1<<20 {
			return
		}
		code := append(testkit.Must(file.Entries[0].Bytes()), make([]byte, 5000)...)
		if edit.Replace(file.Entries[0], code) == nil {
			if err := edit.Save(t.Context()); err != nil {
				wantError(t, err, "input")
			}
		}
	})
}

func FuzzCodeObject(f *testing.F) { fuzz(f, "bare-stripped.hsaco", "bare-relocatable.o") }
func FuzzBundle(f *testing.F)     { fuzz(f, "bundle-unpadded.hipfb", "rdc-bundle.bc") }
func FuzzCompressed(f *testing.F) {
	fuzz(f, "ccob-v1-zlib.hsaco", "ccob-v1-zstd.hsaco", "ccob-v2-zstd.hsaco", "section-ccob-ccob.bin")
}
func FuzzOffloadBinary(f *testing.F) { fuzz(f, "offload-binary.bin", "b.openmp") }
func FuzzHostELF(f *testing.F) {
	fuzz(f, "host-ccob.o", "lib-ccob-ccob.so", "exe-no-sections", "exe-openmp", "rdc.o", "newdriver-linked.so")
}
func FuzzWindows(f *testing.F) { fuzz(f, "b.obj", "windows.dll") }
func FuzzArchive(f *testing.F) { fuzz(f, "static.a", "static-bsd.a", "static-windows.lib", "thin.a") }
func FuzzKpack(f *testing.F)   { fuzz(f, "sample_gfx90a.kpack", "sample_gfx1100.kpack", "lib-kpack.so") }
func FuzzScan(f *testing.F)    { fuzz(f, "module.vmfb", "lib-rodata.so") }

func FuzzURI(f *testing.F) {
	base := "file://" + samples.Build(f).Path("bundle.hipfb")
	f.Add("offset=4096&size=0x2000")
	f.Fuzz(func(t *testing.T, fields string) {
		file, err := container.Open(base + "#" + fields)
		if err == nil {
			check(t, file.Close())
		} else if !strings.Contains(err.Error(), base) {
			t.Fatalf("%q does not name the URI", err)
		}
	})
}
