package vgpu_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/vgpu"
)

// reportFigures runs a scenario of speed.hip, which times itself, and reports its figures.
func reportFigures(b *testing.B, scenario string) {
	m, program := debian.start(b, vgpu.Config{}), debian.build(b, "speed")
	sums := map[string]float64{}
	for b.Loop() {
		for line := range strings.Lines(m.run(program, scenario)) {
			var figure float64
			var unit string
			if _, err := fmt.Sscan(line, &figure, &unit); err == nil {
				sums[unit] += figure
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, sum := range sums {
		b.ReportMetric(sum/float64(b.N), unit)
	}
}

func BenchmarkEmptyDispatch(b *testing.B) { reportFigures(b, "dispatch") }

func BenchmarkCopy256MiB(b *testing.B) { reportFigures(b, "copy") }

func BenchmarkIdle(b *testing.B) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	program, _ := debian.start(b, vgpu.Config{}).runUntil("idle", debian.build(b, "speed"), "idle")
	before := cpu()
	for b.Loop() {
		time.Sleep(3 * time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(cpu()-before).Seconds()/b.Elapsed().Seconds(), "%-of-a-core")
	if program.Process.Kill() != nil || program.Wait() == nil {
		b.Error("the program did not stay idle")
	}
}
