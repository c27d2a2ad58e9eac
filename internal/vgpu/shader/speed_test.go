package shader_test

import (
	"fmt"
	"maps"
	"os/exec"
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

// measure reports wave instructions per CPU-second, and returns the best time of a dispatch.
func measure(b *testing.B, dispatch func() shader.Stats) time.Duration {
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
	return best
}

// BenchmarkTiledProduct sets the best time of the 512³ product against that of the loop that hipcc -O2 makes for one core.
func BenchmarkTiledProduct(b *testing.B) {
	const n = 512
	var peer float64
	if _, err := fmt.Sscan(string(testkit.Must(exec.CommandContext(b.Context(), testkit.Hipcc(b, "testdata/product.cpp", "-O2")).Output())), &peer); err != nil {
		b.Fatal(err)
	}
	for _, gpu := range []string{"gfx908", "gfx1100"} {
		var oneCore time.Duration
		for _, cores := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/cores=%d", gpu, cores), func(b *testing.B) {
				shader.UseCores(b, cores)
				m := compiled(b, gpu)
				c, left, right := m.matrices(n)
				best := measure(b, func() shader.Stats { return m.run("product", tiles(n), c, left, right, n) })
				b.ReportMetric(peer*1e3, "host-ms")
				b.ReportMetric(best.Seconds()/peer, "x-host")
				if cores == 1 {
					oneCore = best
				} else if oneCore != 0 {
					b.ReportMetric(oneCore.Seconds()/best.Seconds(), "x-one-core")
				}
			})
		}
		// Two products that share nothing show what the machine's second core can give at best.
		b.Run(gpu+"/independent", func(b *testing.B) {
			shader.UseCores(b, 1)
			var products [2]func() shader.Stats
			for i := range products {
				m := compiled(b, gpu)
				c, left, right := m.matrices(n)
				products[i] = func() shader.Stats { return m.run("product", tiles(n), c, left, right, n) }
			}
			best := measure(b, func() shader.Stats {
				other := make(chan shader.Stats)
				go func() { other <- products[1]() }()
				return shader.Stats{Instructions: products[0]().Instructions + (<-other).Instructions}
			})
			b.ReportMetric(2*oneCore.Seconds()/best.Seconds(), "x-one-core")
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
