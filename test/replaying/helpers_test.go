// Package replaying tests capture and replay, as users run them.
package replaying

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// shell runs wavegraft in a folder of its own.
type shell struct {
	testing.TB
	dir string
	env []string
}

func newShell(t testing.TB) shell { return shell{TB: t, dir: t.TempDir()} }

func (s shell) with(env ...string) shell { return shell{s.TB, s.dir, append(env, s.env...)} }
func (s shell) path(name string) string  { return filepath.Join(s.dir, name) }
func (s shell) read(name string) []byte  { return testkit.Must(os.ReadFile(s.path(name))) }

func (s shell) write(name string, data []byte) {
	s.Helper()
	_ = os.MkdirAll(filepath.Dir(s.path(name)), 0o755)
	if err := os.WriteFile(s.path(name), data, 0o644); err != nil {
		s.Fatal(err)
	}
}

// glob returns names within the shell's folder.
func (s shell) glob(pattern string) []string { return testkit.Must(fs.Glob(os.DirFS(s.dir), pattern)) }

// files returns all that lies below a folder.
func (s shell) files(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(s.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(s.read(filepath.Join(dir, name)))
		}
		return err
	})
	return files
}

type outcome struct {
	testing.TB
	command        string
	stdout, stderr string
	state          *os.ProcessState
}

// try takes a command line, split at spaces, and then arguments as they are.
func (s shell) try(line string, more ...string) outcome {
	path := testkit.Wavegraft(s)
	ctx, cancel := context.WithTimeout(s.Context(), 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, path, append(strings.Fields(line), more...)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = s.dir, append(os.Environ(), s.env...), &stdout, &stderr
	_ = command.Run()
	return outcome{s.TB, command.String(), stdout.String(), stderr.String(), command.ProcessState}
}

func (s shell) run(line string, more ...string) outcome {
	s.Helper()
	return s.try(line, more...).exits(0)
}

func (o outcome) exits(status int) outcome {
	o.Helper()
	if o.state.ExitCode() != status {
		o.Fatalf("%s: %v, want status %d\n%s%s", o.command, o.state, status, o.stdout, o.stderr)
	}
	return o
}

func (o outcome) has(stream string, parts []string) outcome {
	o.Helper()
	for _, part := range parts {
		if !strings.Contains(stream, part) {
			o.Errorf("%s: %q is missing from:\n%s", o.command, part, stream)
		}
	}
	return o
}

func (o outcome) prints(parts ...string)       { o.Helper(); o.has(o.stdout, parts) }
func (o outcome) says(parts ...string) outcome { o.Helper(); return o.has(o.stderr, parts) }

// result spells out what replay --json prints.
type result struct {
	Version int
	Kernel  string
	GPU     struct {
		Target  string
		Virtual bool
	}
	Addresses           string
	Waves, Instructions uint64
	Launches            int
	Median              float64 `json:"median_ms"`
	Phases              []struct {
		Name     string
		Launches int
	}
	Compare struct {
		Equal       bool
		Tolerated   int
		Differences []struct {
			Buffer       string
			Count        int
			First, Worst struct {
				Index     int
				Got, Want string
			}
		}
	}
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func (o outcome) result() result { o.Helper(); return decode[result](o, o.stdout) }

func encode(values ...any) (data []byte) {
	for _, value := range values {
		data = testkit.Must(binary.Append(data, binary.LittleEndian, value))
	}
	return data
}

func testdata(t testing.TB, name string) string {
	return filepath.Join(testkit.Root(t), "test", "replaying", "testdata", name)
}

func subject(t testing.TB) string {
	return testkit.Hipcc(t, testdata(t, "subject.hip"), "-std=c++17", "-O2", "-gline-tables-only", "-Wall", "-Wextra", "-Werror")
}
