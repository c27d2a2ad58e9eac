package test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// onGFX950 returns the command that runs a program's gfx950 build under a runtime that takes the GPU for a gfx942.
// The rewriter must see the code under its true name, so a tool is applied ahead of time.
func onGFX950(t *testing.T, tool string, build []string) []string {
	var command []string
	for _, file := range build {
		copied := filepath.Join(t.TempDir(), filepath.Base(file))
		if listing, _ := wavegraft(t, "ls", "--json", file); tool != "" && strings.Contains(listing, "gfx950") {
			wavegraft(t, "instrument", file, "--tool", tool, "-o", copied)
			file = copied
		}
		command = append(command, testkit.LabelAsGFX942(t, file, copied))
	}
	return testkit.AsGFX942(t, command...)
}

func TestProgramsPassOnGFX950(t *testing.T) {
	lacksRuntime := func(c testkit.Toolchain) bool { return !c.HasRuntime() }
	eachBuild(t, lacksRuntime, func(t *testing.T, program testkit.Program, chain testkit.Toolchain) {
		build := program.Build(t, chain)
		plain := run(t, chain.Target, "", onGFX950(t, "", build))
		maps.DeleteFunc(plain.stats, func(kernel string, _ counts) bool { return strings.HasPrefix(kernel, "__amd_rocclr_") })
		if !strings.HasSuffix(plain.stdout, "\nPASSED\n") || len(plain.stats) == 0 {
			t.Fatalf("the plain run dispatched %d kernels and printed:\n%s", len(plain.stats), plain.stdout)
		}
		for _, tool := range []string{"blocks", "memtrace", "memcheck"} {
			t.Run(tool, func(t *testing.T) {
				results := filepath.Join(t.TempDir(), "results")
				tooled := run(t, chain.Target, "", onGFX950(t, tool, build), "-o", results)
				tooled.report = readReport(t, results)
				wantSameResults(t, plain, tooled)
			})
		}
	})
}
