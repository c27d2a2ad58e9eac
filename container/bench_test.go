package container_test

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// BenchmarkOpenRocSPARSE allocates all that it needs, so B/op bounds its heap.
func BenchmarkOpenRocSPARSE(b *testing.B) {
	path := testkit.RocSPARSE(b)
	b.ReportAllocs()
	for b.Loop() {
		check(b, testkit.Must(container.Open(path)).Close())
	}
}

// BenchmarkReplaceRocSPARSE doubles each of the 111 code objects for one GPU.
func BenchmarkReplaceRocSPARSE(b *testing.B) {
	f := open(b, testkit.RocSPARSE(b))
	for b.Loop() {
		edit := testkit.Must(f.Edit(filepath.Join(b.TempDir(), "librocsparse.so")))
		for _, e := range f.Select("gfx908") {
			check(b, edit.Replace(e, append(testkit.Must(e.Bytes()), make([]byte, e.Size)...)))
		}
		check(b, edit.Save(b.Context()))
		check(b, edit.Close())
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapSys)/(1<<20), "peak-heap-MiB")
}
