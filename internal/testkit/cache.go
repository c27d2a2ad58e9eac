package testkit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

var userCache, userCacheError = os.UserCacheDir()

// Cached returns a folder that build has filled. build runs only if no process has finished it before for
// the same name and key, so the key must hold everything that the result depends on. Callers must not
// change the folder.
func Cached(t testing.TB, name string, key []string, build func(dir string) error) string {
	t.Helper()
	dir, unlock, err := lockEntry(name, key...)
	check(t, err)
	defer unlock()
	finished := filepath.Join(dir, ".finished")
	if _, err := os.Stat(finished); err == nil {
		return dir
	}
	// The build happens in place, so that paths in debug information stay true.
	check(t, os.RemoveAll(dir))
	check(t, os.Mkdir(dir, 0o755))
	check(t, build(dir))
	check(t, os.WriteFile(finished, nil, 0o644))
	return dir
}

func lockEntry(name string, key ...string) (dir string, unlock func(), err error) {
	if userCacheError != nil {
		return "", nil, userCacheError
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", key))
	dir = filepath.Join(userCache, "wavegraft-test", fmt.Sprintf("%s-%x", name, sum[:8]))
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", nil, err
	}
	unlock, err = lockedfile.MutexAt(dir + ".lock").Lock()
	return dir, unlock, err
}

// Stamp identifies the version of a file, such as a compiler, for use in a key of Cached.
func Stamp(t testing.TB, path string) string {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return fmt.Sprint(path, " ", info.Size(), " ", info.ModTime().UnixNano())
}
