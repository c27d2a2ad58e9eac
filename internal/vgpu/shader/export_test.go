package shader

import "testing"

// UseCores limits the dispatches of a test or benchmark to n cores.
func UseCores(t testing.TB, n int) {
	before := cores
	cores = n
	t.Cleanup(func() { cores = before })
}

// CompileAfter makes a test's blocks native from their nth run on, or for 0 never.
func CompileAfter(t testing.TB, n int32) {
	before := hotRuns
	hotRuns = n
	t.Cleanup(func() { hotRuns = before })
}
