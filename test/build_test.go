// Package test runs the programs in test/programs through the built wavegraft command.
package test

import (
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// eachBuild runs test, in parallel, on every program as each of its toolchains that is wanted builds it.
func eachBuild(t *testing.T, wanted func(testkit.Toolchain) bool, test func(*testing.T, testkit.Program, testkit.Toolchain)) {
	for _, program := range testkit.Programs(t) {
		for _, chain := range program.Toolchains() {
			if wanted(chain) {
				t.Run(program.Name+"/"+chain.String(), func(t *testing.T) {
					t.Parallel()
					test(t, program, chain)
				})
			}
		}
	}
}

func TestProgramsBuildWithoutWarnings(t *testing.T) {
	all := func(testkit.Toolchain) bool { return true }
	eachBuild(t, all, func(t *testing.T, program testkit.Program, chain testkit.Toolchain) {
		t.Log(program.Build(t, chain))
	})
}
