package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// These use the most kinds of memory, or leave the fewest registers. Under make test-full every program is
// checked as hipcc builds it, and these in each optimised build and one unoptimised one for each compiler.
var alwaysChecked = []string{"memory", "printf", "globals", "calls", "full_registers", "rocsparse_spmv"}

// realBugs gives the file of each error that docs/memcheck.md explains.
var realBugs = map[string]string{"rocprim_algorithms_full": "device_merge.hpp"}

// runChecked fails only if the program finds its own results wrong.
func runChecked(t testing.TB, gpu string, program []string) outcome {
	t.Helper()
	return run(t, gpu, "memcheck", program, "--error-exitcode", "0")
}

func TestMemcheckFindsNothingInCorrectPrograms(t *testing.T) {
	for _, program := range testkit.Programs(t) {
		always := slices.Contains(alwaysChecked, program.Name)
		for _, chain := range program.Toolchains() {
			sampled := chain.Level != "O0" || chain.Target == "gfx1100" || chain.Compiler == "hipcc"
			if !chain.HasRuntime() || !(always && sampled || testkit.Full() && chain == testkit.Plain) {
				continue
			}
			t.Run(program.Name+"/"+chain.String(), func(t *testing.T) {
				t.Parallel()
				r := runChecked(t, chain.Target, program.Build(t, chain)).report
				bug, buggy := realBugs[program.Name]
				if !r.Complete || len(r.Kernels) == 0 || len(r.Skipped) != 0 ||
					!buggy && len(r.Errors) != 0 || buggy && (len(r.Errors) != 1 || !strings.Contains(string(r.Errors[0]), bug)) {
					t.Errorf("complete %v, %d kernels, skipped %+v, errors %s", r.Complete, len(r.Kernels), r.Skipped, r.Errors)
				}
			})
		}
	}
}

// BenchmarkMemcheckOverhead reports the instructions executed under memcheck for each one executed plain, by
// the emulator's count: for each library program, and summed over them.
func BenchmarkMemcheckOverhead(b *testing.B) {
	var allPlain, allChecked float64
	report := func(b *testing.B, plain, checked float64) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(plain, "plain-instructions")
		b.ReportMetric(checked/plain, "x-plain")
	}
	for _, program := range testkit.Programs(b) {
		if program.Library == "" {
			continue
		}
		b.Run(program.Name, func(b *testing.B) {
			command := program.Build(b, testkit.Plain)
			var plain, checked float64
			for b.Loop() {
				plain = executed(run(b, testkit.Plain.Target, "", command))
				checked = executed(runChecked(b, testkit.Plain.Target, command))
			}
			report(b, plain, checked)
			allPlain, allChecked = allPlain+plain, allChecked+checked
		})
	}
	b.Run("sum", func(b *testing.B) { report(b, allPlain, allChecked) })
}
