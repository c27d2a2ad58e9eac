package shader_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// measure reports wave instructions per CPU-second, and returns them and the best time of a dispatch.
func measure(b *testing.B, dispatch func() shader.Stats) (float64, time.Duration) {
	var instructions uint64
	best, before := time.Hour, cpuSeconds(b)
	for b.Loop() {
		start := time.Now()
		instructions += dispatch().Instructions
		best = min(best, time.Since(start))
	}
	used := cpuSeconds(b) - before
	b.ReportMetric(float64(instructions)/used/1e6, "Minst/cpu-s")
	b.ReportMetric(used*1e3/float64(b.N), "cpu-ms/op")
	return float64(instructions) / used, best
}

// BenchmarkTiledProduct sets the best time of the 512³ product against that of the loop that hipcc -O2 makes for one core.
func BenchmarkTiledProduct(b *testing.B) {
	const n = 512
	var peer float64
	if _, err := fmt.Sscan(string(must(exec.CommandContext(b.Context(), testkit.Hipcc(b, "testdata/product.cpp", "-O2")).Output())(b)), &peer); err != nil {
		b.Fatal(err)
	}
	for _, gpu := range []string{"gfx908", "gfx1100"} {
		var oneCore time.Duration
		for _, cores := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/cores=%d", gpu, cores), func(b *testing.B) {
				shader.UseCores(b, cores)
				m := compiled(b, gpu)
				c, left, right := m.matrices(n)
				_, best := measure(b, func() shader.Stats { return m.run("product", tiles(n), c, left, right, n) })
				b.ReportMetric(peer*1e3, "host-ms")
				b.ReportMetric(best.Seconds()/peer, "x-host")
				if cores == 1 {
					oneCore = best
				} else if oneCore != 0 {
					b.ReportMetric(oneCore.Seconds()/best.Seconds(), "x-one-core")
				}
			})
		}
	}
}

// algorithms run, at the same sizes, what package peer runs on MGPUSim.
var algorithms = map[string]func(m machine) func() shader.Stats{
	"fir": func(m machine) func() shader.Stats {
		const length, taps = 1 << 16, 64
		out, in, weights := m.matrices(256)
		return func() shader.Stats { return m.run("fir", direct.Line(length, 256), out, weights, in, weights, taps) }
	},
	"floyd": func(m machine) func() shader.Stats {
		const n = 128
		_, weights := m.random(n * n)
		distances, via := m.Alloc(4*n*n), m.Alloc(4*n*n)
		return func() (sum shader.Stats) {
			for i, weight := range weights {
				direct.View[uint32](distances)[i] = weight % 200
			}
			for k := range n {
				sum.Instructions += m.run("floyd", direct.Shape{Grid: [3]uint32{n, n}, Group: [3]uint16{8, 8}}, distances, via, n, k).Instructions
			}
			return sum
		}
	},
	"atax": func(m machine) func() shader.Stats {
		const n = 1024
		y, a, x := m.matrices(n)
		ax := m.Alloc(4 * n)
		return func() shader.Stats {
			first, second := m.run("matrix_vector", direct.Line(n, 256), ax, a, x, n, n, 1), m.run("matrix_vector", direct.Line(n, 256), y, a, ax, n, 1, n)
			return shader.Stats{Instructions: first.Instructions + second.Instructions}
		}
	},
}

// BenchmarkAgainstMGPUSim compares wave instructions per CPU-second. Each emulator runs its own build of an algorithm.
func BenchmarkAgainstMGPUSim(b *testing.B) {
	dir := b.TempDir()
	build := exec.CommandContext(b.Context(), "go", "build", "-C", "peer", "-o", dir)
	build.Stderr, build.Env = os.Stderr, append(os.Environ(), "CGO_CFLAGS=-O0") // its only C is SQLite, which is slow to optimise and idle here
	if err := build.Run(); err != nil {
		b.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(algorithms)) {
		b.Run(name, func(b *testing.B) {
			peer := exec.CommandContext(b.Context(), filepath.Join(dir, "peer"), name)
			peer.Dir = dir
			var instructions, seconds float64
			if _, err := fmt.Sscan(string(must(peer.Output())(b)), &instructions, &seconds); err != nil {
				b.Fatal(err)
			}
			rate, _ := measure(b, algorithms[name](compiled(b, "gfx908")))
			b.ReportMetric(instructions/seconds/1e6, "peer-Minst/cpu-s")
			b.ReportMetric(seconds*1e3, "peer-cpu-ms")
			b.ReportMetric(rate*seconds/instructions, "x-peer")
		})
	}
}

func BenchmarkKernels(b *testing.B) {
	const items = 1 << 16
	for _, build := range []string{"gfx908", "gfx908 -O0", "gfx1100"} {
		m := compiled(b, build)
		in, _ := m.random(items + 1)
		out := m.Alloc(4 * items)
		for _, name := range append(slices.Sorted(maps.Keys(twins)), "count") {
			b.Run(build+"/"+name, func(b *testing.B) {
				measure(b, func() shader.Stats { return m.run(name, direct.Line(items, 256), out, in) })
			})
		}
		b.Run(build+"/saxpy", func(b *testing.B) {
			x := m.Alloc(4 * items)
			measure(b, func() shader.Stats { return m.run("saxpy", direct.Line(items, 256), out, x, float32(2), items) })
		})
	}
}

func BenchmarkEmptyDispatch(b *testing.B) {
	m := compiled(b, "gfx908")
	for b.Loop() {
		m.run("empty", direct.Line(64, 64))
	}
}
