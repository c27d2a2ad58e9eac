package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// Wheel returns the path of a file in the Python environment that holds IREE, Triton, tinygrad and NumPy,
// such as "bin/python". Only `make test-full` installs those, so any other run leaves the test out.
func Wheel(t testing.TB, name string) string {
	t.Helper()
	if !Full() {
		t.Skip("part of make test-full")
	}
	check(t, userCacheError)
	path := filepath.Join(userCache, "wavegraft-test", "wheels", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; `scripts/install full` installs it", err)
	}
	return path
}

// Wheels identifies the versions in that environment, for use in a key of Cached.
func Wheels(t testing.TB) string {
	t.Helper()
	return string(Must(os.ReadFile(Wheel(t, "installed.txt"))))
}
