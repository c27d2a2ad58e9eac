package testkit

import (
	"path/filepath"
	"testing"
)

// DuckDB returns the path of DuckDB's command, which scripts/install has put in the cache.
func DuckDB(t testing.TB) string {
	t.Helper()
	const file = "bin/duckdb"
	return filepath.Join(condaPrefix(t, "duckdb", file), file)
}
