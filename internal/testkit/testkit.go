// Package testkit builds what tests need: the wavegraft command, code objects and HIP programs.
//
// Builds are kept in the user's cache folder under a hash of their inputs and are safe to request from
// several processes at once. A missing tool fails the test; it never skips it.
package testkit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const installHint = "`make deps` installs what the tests need"

// Full reports whether the long sweeps should run, as they do under `make test-full`.
func Full() bool { return os.Getenv("WAVEGRAFT_FULL") == "1" }

// The folder is noted at start-up because a test may leave it.
var startFolder, startError = os.Getwd()

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	check(t, startError)
	for dir := startFolder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no go.mod above %s", startFolder)
	return ""
}

var command struct {
	once sync.Once
	path string
	err  error
}

// Wavegraft returns the path of the command, built from this working tree.
func Wavegraft(t testing.TB) string {
	t.Helper()
	root := Root(t)
	command.once.Do(func() { command.path, command.err = buildCommand(root) })
	check(t, command.err)
	return command.path
}

func buildCommand(root string) (string, error) {
	if err := statSources(root); err != nil {
		return "", err
	}
	dir, unlock, err := lockEntry("wavegraft", root)
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "wavegraft")
	return path, run(root, "go", "build", "-buildvcs=false", "-o", path, "./cmd/wavegraft")
}

// statSources looks at every file of the tree. go test forgets a cached result when a file that the test
// looked at changes, and knows nothing of what a child process read.
func statSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == ".git" || path == filepath.Join(root, "build")) {
			return filepath.SkipDir
		}
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// LLVM returns the path of one of LLVM 22's programs, such as "llvm-mc" or "clang++".
func LLVM(t testing.TB, name string) string {
	t.Helper()
	return Tool(t, filepath.Join("/usr/lib/llvm-22/bin", name))
}

// Tool returns the path of an installed program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; %s", err, installHint)
	}
	return path
}

// RocRAND returns the path of Debian's prebuilt rocRAND.
func RocRAND(t testing.TB) string {
	t.Helper()
	return library(t, "librocrand.so")
}

// RocSPARSE returns the path of Debian's prebuilt rocSPARSE.
func RocSPARSE(t testing.TB) string {
	t.Helper()
	return library(t, "librocsparse.so")
}

func library(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(filepath.Join("/usr/lib/x86_64-linux-gnu", name))
	if err != nil {
		t.Fatalf("%v; %s", err, installHint)
	}
	return path
}

// run runs a program in dir. Its error holds the command line and all that the program printed.
func run(dir string, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(startEnvironment, []string{"PWD=" + dir})
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}

// A build must not see what one test did to HOME or PATH.
var startEnvironment = os.Environ()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
