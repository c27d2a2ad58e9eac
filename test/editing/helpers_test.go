// Package editing tests the commands that change kernels in a file, as users run them.
package editing

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// shell runs wavegraft in a folder of its own, where programs look for libraries first.
type shell struct {
	testing.TB
	dir string
}

func newShell(t testing.TB) shell { return shell{t, t.TempDir()} }

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }
func (s shell) read(name string) []byte { return testkit.Must(os.ReadFile(s.path(name))) }

func (s shell) write(name string, data []byte) {
	s.Helper()
	if err := os.WriteFile(s.path(name), data, 0o755); err != nil {
		s.Fatal(err)
	}
}

func (s shell) try(args ...string) (stdout, stderr string, status int) {
	var out, messages bytes.Buffer
	command := exec.CommandContext(s.Context(), testkit.Wavegraft(s), args...)
	command.Dir, command.Env = s.dir, append(os.Environ(), "LD_LIBRARY_PATH="+s.dir)
	command.Stdout, command.Stderr = &out, &messages
	_ = command.Run()
	return out.String(), messages.String(), command.ProcessState.ExitCode()
}

func (s shell) wavegraft(args ...string) string {
	s.Helper()
	stdout, stderr, status := s.try(args...)
	if status != 0 || strings.Contains(stderr, "warning") {
		s.Fatalf("wavegraft %v: status %d\n%s%s", args, status, stdout, stderr)
	}
	return stdout
}

// fails wants a status and a message, and no change to the folder's list of files.
func (s shell) fails(status int, message string, args ...string) {
	s.Helper()
	before := len(testkit.Must(os.ReadDir(s.dir)))
	if _, stderr, got := s.try(args...); got != status || !strings.Contains(stderr, message) {
		s.Errorf("wavegraft %v: status %d, want %d and %q\n%s", args, got, status, message, stderr)
	}
	if after := testkit.Must(os.ReadDir(s.dir)); len(after) != before {
		s.Errorf("wavegraft %v left %v", args, after)
	}
}

// counted returns the instructions of each kernel in the results that a run left.
func (s shell) counted(folder string) map[string]uint64 {
	counts := map[string]uint64{}
	for _, k := range testkit.Must(results.Read(s.path(folder))).Kernels {
		if len(k.Blocks) > 0 {
			counts[k.Name] += k.Instructions
		}
	}
	return counts
}

// emulated returns the emulator's own count of each kernel's instructions, without the runtime's kernels.
func (s shell) emulated(stats string) map[string]uint64 {
	counts := map[string]uint64{}
	for line := range bytes.Lines(s.read(stats)) {
		var d struct {
			Kernel       string
			Instructions uint64
		}
		if err := json.Unmarshal(line, &d); err != nil {
			s.Fatal(err)
		}
		if !strings.HasPrefix(d.Kernel, "__amd_rocclr_") {
			counts[d.Kernel] += d.Instructions
		}
	}
	return counts
}

// objects returns the loadable code that a file has for a target.
func objects(path, selector string) (objects []*codeobj.Object) {
	f := testkit.Must(container.Open(path))
	defer f.Close()
	for _, entry := range f.Select(selector) {
		if entry.Kind == container.Loadable {
			objects = append(objects, testkit.Must(codeobj.Parse(testkit.Must(entry.Bytes()))))
		}
	}
	return objects
}

// rocRANDProgram returns a program that checks what it draws from the prebuilt rocRAND.
func rocRANDProgram(t *testing.T) string {
	if testkit.Full() {
		return testkit.ProgramNamed(t, "rocrand_generators").Build(t, testkit.Plain)[0]
	}
	return testkit.Hipcc(t, "testdata/philox.hip", "-lrocrand")
}
