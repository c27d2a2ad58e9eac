// Package samples builds, for tests, one small file of each kind that carries AMD GPU code.
//
// LLVM 22 writes every layout that it can, and this package the rest. What a sample holds is noted
// before it is packed, never read back out of a container.
package samples

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

//go:embed *.go testdata
var sources embed.FS

// Object is one piece of GPU code, as it was before it was packed.
type Object struct {
	Target, Kind string
	Size         int64
	SHA256       [sha256.Size]byte
	Kernels      []string // sorted
}

// Sample is a file and the code in it, in file order.
type Sample struct {
	Name    string
	Objects []Object
	Damaged bool
}

// Set is a folder of samples, beside the files that they were made from. It must not be changed.
type Set struct {
	Dir     string
	Samples []Sample
}

// Path returns where a sample, or a file that went into one, lies.
func (s *Set) Path(name string) string { return filepath.Join(s.Dir, name) }

// Read returns the bytes of a sample, or of a file that went into one.
func (s *Set) Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(s.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Build returns the samples, which are built once and then cached.
func Build(t testing.TB) *Set {
	t.Helper()
	key := []string{testkit.Stamp(t, testkit.LLVM(t, "clang"))}
	_ = fs.WalkDir(sources, ".", func(path string, _ fs.DirEntry, _ error) error {
		text, _ := sources.ReadFile(path)
		key = append(key, string(text))
		return nil
	})
	set := &Set{}
	set.Dir = testkit.Cached(t, "samples", key, func(dir string) error {
		b := &builder{TB: t, Set: Set{Dir: dir}, holds: make(map[string][]Object)}
		inputs, err := fs.Sub(sources, "testdata")
		b.check(err)
		b.check(os.CopyFS(dir, inputs))
		b.buildAll()
		index, err := json.Marshal(b.Samples)
		b.write("index.json", index)
		return err
	})
	if err := json.Unmarshal(set.Read(t, "index.json"), &set.Samples); err != nil {
		t.Fatal(err)
	}
	return set
}

// builder makes files in one folder, and tracks the code that each holds.
type builder struct {
	testing.TB
	Set
	holds map[string][]Object
}

func (b *builder) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// run runs one of LLVM's programs. The command is split at spaces, and may start with a variable.
func (b *builder) run(format string, args ...any) {
	b.Helper()
	words, env := strings.Fields(fmt.Sprintf(format, args...)), os.Environ()
	if strings.Contains(words[0], "=") {
		words, env = words[1:], append(env, words[0])
	}
	command := exec.Command(testkit.LLVM(b, words[0]), words[1:]...)
	command.Dir, command.Env = b.Dir, env
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func (b *builder) read(name string) []byte { return b.Read(b, name) }

func (b *builder) write(name string, data []byte) {
	b.check(os.MkdirAll(filepath.Dir(b.Path(name)), 0o755))
	b.check(os.WriteFile(b.Path(name), data, 0o644))
}

// describe notes that a file is itself one piece of code, from the given translation units.
func (b *builder) describe(name, target, kind, units string) string {
	data := b.read(name)
	object := Object{Target: target, Kind: kind, Size: int64(len(data)), SHA256: sha256.Sum256(data)}
	for _, unit := range units {
		object.Kernels = append(object.Kernels, unitKernels[unit]...)
	}
	slices.Sort(object.Kernels)
	b.holds[name] = []Object{object}
	return name
}

// contains notes that a file holds the code of some others.
func (b *builder) contains(name string, parts ...string) string {
	var objects []Object
	for _, part := range parts {
		objects = append(objects, b.holds[part]...)
	}
	b.holds[name] = objects
	return name
}

func (b *builder) publish(names ...string) {
	for _, name := range names {
		b.Samples = append(b.Samples, Sample{Name: name, Objects: b.holds[name]})
	}
}

func (b *builder) publishAs(name, source string) {
	b.write(name, b.read(source))
	b.publish(b.contains(name, source))
}
