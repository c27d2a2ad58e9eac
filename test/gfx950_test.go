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
			if tool == "memtrace" && strings.HasSuffix(program.Name, "_full") {
				continue // their traces take long
			}
			t.Run(tool, func(t *testing.T) {
				results := filepath.Join(t.TempDir(), "results")
				tooled := run(t, chain.Target, "", onGFX950(t, tool, build), "-o", results)
				tooled.report = readReport(t, results)
				wantSameOnGFX950(t, tool, plain, tooled)
			})
		}
	})
}

// wantSameOnGFX950 cannot ask for every count: to read a kernel's, the run decodes it under the name of gfx942.
func wantSameOnGFX950(t *testing.T, tool string, plain, tooled outcome) {
	if tooled.stdout != plain.stdout || len(tooled.report.Errors)+len(tooled.report.Skipped) != 0 {
		t.Errorf("errors %s, skipped %v, and it printed:\n%s", tooled.report.Errors, tooled.report.Skipped, tooled.stdout)
	}
	steady, grown := 0, 0
	for name, before := range plain.stats {
		if waits(name) {
			continue
		}
		if steady++; tooled.stats[name].Instructions > before.Instructions {
			grown++
		}
	}
	if steady > 0 && grown == 0 {
		t.Error("no kernel ran inserted code")
	}
	for _, k := range tooled.report.Kernels {
		if want, ours := plain.stats[k.Name]; tool == "blocks" && ours && !waits(k.Name) && k.counts != want {
			t.Errorf("%s: the tool counted %+v, the emulator %+v", k.Name, k.counts, want)
		}
	}
}
