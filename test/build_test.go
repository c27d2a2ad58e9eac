// Package test runs the programs in test/programs through the built wavegraft command.
package test

import (
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// eachBuild runs test, in parallel, on every program as each of its toolchains builds it.
func eachBuild(t *testing.T, test func(t *testing.T, program testkit.Program, chain testkit.Toolchain)) {
	for _, program := range testkit.Programs(t) {
		for _, chain := range program.Toolchains() {
			t.Run(program.Name+"/"+chain.String(), func(t *testing.T) {
				t.Parallel()
				test(t, program, chain)
			})
		}
	}
}

func TestProgramsBuildWithoutWarnings(t *testing.T) {
	eachBuild(t, func(t *testing.T, program testkit.Program, chain testkit.Toolchain) {
		t.Log(program.Build(t, chain))
	})
}
