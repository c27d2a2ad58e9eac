package shader

import "testing"

// UseCores limits the dispatches of a test or benchmark to n cores.
func UseCores(t testing.TB, n int) {
	before := cores
	cores = n
	t.Cleanup(func() { cores = before })
}
