// Package cc builds the small pieces of C that must live in another process than wavegraft's.
package cc

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// ErrNoCompiler means that the system has no C compiler.
var ErrNoCompiler = errors.New("no C compiler")

var (
	// The HSA runtime closes the agent from HIP's destructor. If that unloaded anything, it would also unload
	// a HIP that the program has closed but its threads kept in memory, beneath the destructor's feet.
	linkFlags    = []string{"-ldl", "-Wl,-z,nodelete"}
	compileFlags = []string{"-fPIC", "-O2", "-std=gnu11", "-Wall", "-Wextra", "-pthread"}
)

// Library compiles every .c file in source, at any depth, into one shared library and returns its
// path. The result is cached by content, and any number of processes may ask at once. The path
// holds no space or colon, so it is safe in LD_PRELOAD and HSA_TOOLS_LIB.
func Library(name string, source fs.FS) (string, error) {
	return cached(name, source, libraryName, "", compileAs("-shared"))
}

// Program is Library for an executable.
func Program(name string, source fs.FS) (string, error) {
	return cached(name, source, "wavegraft-%s-%s-%x", "", compileAs("-pie"))
}

// Output is the file that a build must leave in its folder.
const Output = "out"

// Cached is Library for a build of the caller's, which runs in a copy of source. key names all else that the result depends on.
func Cached(name string, source fs.FS, key string, build func(dir string) error) (string, error) {
	return cached(name, source, libraryName, key, func(dir string, _ []string) error { return build(dir) })
}

const libraryName = "libwavegraft-%s-%s-%x.so"

func cached(name string, source fs.FS, fileName, key string, build func(dir string, units []string) error) (string, error) {
	units, digest, err := scan(source, key)
	if err != nil {
		return "", fmt.Errorf("reading the source of the %s: %w", name, err)
	}
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	library := filepath.Join(dir, fmt.Sprintf(fileName, name, runtime.GOARCH, digest[:10]))
	if info, err := os.Stat(library); err == nil && info.Size() > 0 {
		return library, nil
	}
	if err := buildInCopy(library, source, func(dir string) error { return build(dir, units) }); err != nil {
		return "", fmt.Errorf("building the %s: %w", name, err)
	}
	return library, nil
}

// Compiler returns the path of the C compiler: $WAVEGRAFT_CC, or cc.
func Compiler() (string, error) {
	name := cmp.Or(os.Getenv("WAVEGRAFT_CC"), "cc")
	found, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: %q was not found; install one (sudo apt install gcc libc6-dev) or name one in WAVEGRAFT_CC",
			ErrNoCompiler, name)
	}
	return found, nil
}

func scan(source fs.FS, key string) (units []string, digest []byte, err error) {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, compileFlags, linkFlags, key)
	err = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if path.Ext(name) == ".c" {
			units = append(units, name)
		}
		text, err := fs.ReadFile(source, name)
		_, _ = fmt.Fprintf(hash, "%s %d\n%s", name, len(text), text)
		return err
	})
	return units, hash.Sum(nil), err
}

func buildInCopy(library string, source fs.FS, build func(dir string) error) error {
	work, err := os.MkdirTemp(filepath.Dir(library), "build-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.CopyFS(work, source); err != nil {
		return err
	}
	if err := build(work); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, Output), library)
}

// compileAs returns the build of C into the kind of file that a flag names.
func compileAs(kind string) func(dir string, units []string) error {
	return func(dir string, units []string) error {
		compiler, err := Compiler()
		if err != nil {
			return err
		}
		command := exec.Command(compiler, slices.Concat(compileFlags, []string{kind, "-o", Output}, units, linkFlags)...)
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w (are the C library's headers installed? sudo apt install libc6-dev)\n%s", compiler, err, output)
		}
		return nil
	}
}

// cacheDir returns the user's cache folder or, where that cannot serve (containers and batch jobs
// often have no writable home), a private folder among the temporary files.
func cacheDir() (string, error) {
	if base, err := os.UserCacheDir(); err == nil {
		if dir := filepath.Join(base, "wavegraft"); prepare(dir) == nil {
			return dir, nil
		}
	}
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), fmt.Sprintf(".cache-wavegraft-%d", os.Getuid())))
	if err == nil {
		err = prepare(dir)
	}
	if err != nil {
		return "", fmt.Errorf("no folder to keep built libraries in: %w; set XDG_CACHE_HOME to a writable one", err)
	}
	return dir, nil
}

// prepare makes sure that dir is ours alone, because what lies in it is loaded as code.
func prepare(dir string) error {
	if strings.ContainsAny(dir, " :\"\\") {
		return fmt.Errorf("the dynamic loader cannot take the path %q", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() || info.Mode()&0o002 != 0 {
		return fmt.Errorf("another user can write to %s", dir)
	}
	const writable = 2
	if err := syscall.Access(dir, writable); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}
