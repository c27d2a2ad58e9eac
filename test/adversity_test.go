package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// In these, waves meet each other or the host.
var alwaysAdverse = []string{"lds", "atomics", "printf", "handshake"}

func TestProgramsPassUnderAdversity(t *testing.T) {
	tools := []string{"", "blocks"}
	if testkit.Full() {
		tools = append(tools, "memtrace", "memcheck")
	}
	for _, program := range testkit.Programs(t) {
		// Adversity interprets, which would take minutes for rocRAND's seeding.
		long := strings.HasSuffix(program.Name, "_full") || program.Library == "rocrand"
		if long || !testkit.Full() && !slices.Contains(alwaysAdverse, program.Name) {
			continue
		}
		for _, tool := range tools {
			t.Run(program.Name+"/"+tool, func(t *testing.T) {
				t.Parallel()
				o := run(t, testkit.Plain.Target, tool, program.Build(t, testkit.Plain), "--seed", "7")
				if !strings.HasSuffix(o.stdout, "\nPASSED\n") {
					t.Errorf("it printed:\n%s", o.stdout)
				}
				if r := o.report; tool != "" && (!r.Complete || len(r.Kernels) == 0 || len(r.Skipped)+len(r.Errors) != 0) {
					t.Errorf("complete %v, %d kernels, skipped %+v, errors %s", r.Complete, len(r.Kernels), r.Skipped, r.Errors)
				}
			})
		}
	}
}
