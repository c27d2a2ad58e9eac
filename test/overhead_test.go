package test

import (
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func BenchmarkBlocksOverhead(b *testing.B) {
	measureOverhead(b, "blocks", "loops", "branches", "private_arrays", "lds")
}

func BenchmarkMemcheckOverhead(b *testing.B) { measureOverhead(b, "memcheck") }

// measureOverhead reports the instructions executed under a tool for each one executed plain, by the emulator's
// count: for the library programs and those named, and summed over them. Kernels that wait for others are
// left out, because their counts vary.
func measureOverhead(b *testing.B, tool string, others ...string) {
	var allPlain, allCounted float64
	report := func(b *testing.B, plain, counted float64) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(plain, "plain-instructions")
		b.ReportMetric(counted/plain, "x-plain")
	}
	for _, program := range testkit.Programs(b) {
		if program.Library == "" && !slices.Contains(others, program.Name) {
			continue
		}
		b.Run(program.Name, func(b *testing.B) {
			command := program.Build(b, testkit.Plain)
			var plain, counted float64
			for b.Loop() {
				plain = executed(run(b, testkit.Plain.Target, "", command))
				counted = executed(run(b, testkit.Plain.Target, tool, command, "--error-exitcode", "0"))
			}
			report(b, plain, counted)
			allPlain, allCounted = allPlain+plain, allCounted+counted
		})
	}
	b.Run("sum", func(b *testing.B) { report(b, allPlain, allCounted) })
}

func executed(o outcome) (instructions float64) {
	for name, c := range o.stats {
		if !waits(name) {
			instructions += float64(c.Instructions)
		}
	}
	return instructions
}
