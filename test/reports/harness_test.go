// Package reports tests the formats of 'wavegraft report' with the programs that read them.
package reports

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

type outcome struct {
	stdout, stderr string
	state          *os.ProcessState
}

func execute(t testing.TB, program string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.TempDir(), &stdout, &stderr, 10*time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState}
}

func succeed(t testing.TB, program string, args ...string) outcome {
	t.Helper()
	o := execute(t, program, args...)
	if !o.state.Success() {
		t.Fatalf("%s %q: %v\n%s%s", program, args, o.state, o.stdout, o.stderr)
	}
	return o
}

func wavegraft(t testing.TB, args ...string) string {
	t.Helper()
	return succeed(t, testkit.Wavegraft(t), args...).stdout
}

// refused runs the command, which must fail with a message that holds each of want.
func refused(t *testing.T, args []string, want ...string) {
	t.Helper()
	o := execute(t, testkit.Wavegraft(t), args...)
	for _, text := range want {
		if o.state.Success() || !strings.Contains(o.stderr, text) || strings.Contains(o.stderr, "goroutine") {
			t.Errorf("%q: %v, with %q; want a failure that says %q", args, o.state, o.stderr, text)
		}
	}
}

var (
	recordings sync.Map // by command line, a func() (dir string, err error)
	shared     string   // the folder that holds them
)

func TestMain(m *testing.M) {
	shared = testkit.Must(os.MkdirTemp("", "reports-"))
	defer func() { _ = os.RemoveAll(shared) }()
	m.Run()
}

// recorded returns the results of a run, which tests share and must not change.
func recorded(t testing.TB, gpu, tools string, program ...string) string {
	t.Helper()
	args := []string{"run", "--gpu", gpu, "--timeout", "5m"}
	for tool := range strings.FieldsSeq(tools) {
		args = append(args, "--tool", tool)
	}
	command := testkit.Wavegraft(t)
	record, _ := recordings.LoadOrStore(fmt.Sprint(args, program), sync.OnceValues(func() (string, error) {
		dir := testkit.Must(os.MkdirTemp(shared, ""))
		if output, err := exec.Command(command, slices.Concat(args, []string{"-o", dir, "--"}, program)...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
		return dir, nil
	}))
	dir, err := record.(func() (string, error))()
	check(t, err)
	return dir
}

func transpose(t testing.TB) string {
	return recorded(t, "gfx908", "divergence opcodes memtrace", testkit.Example(t, "transpose"))
}

func program(t testing.TB, name string) []string {
	return testkit.ProgramNamed(t, name).Build(t, testkit.Plain)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.300s", err, text)
	}
	return value
}

func asJSON(t testing.TB, dirs ...string) *results.Results {
	t.Helper()
	return decode[*results.Results](t, wavegraft(t, append([]string{"report", "--format", "json"}, dirs...)...))
}

// export writes a report, and returns its path.
func export(t testing.TB, dir, format, name string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	wavegraft(t, append([]string{"report", dir, "--format", format, "-o", path}, flags...)...)
	return path
}

// query asks DuckDB, for which $ stands for path, and returns a line for each row with | between the columns.
func query(t testing.TB, path, sql string) string {
	t.Helper()
	return strings.TrimSpace(succeed(t, testkit.DuckDB(t), "-list", "-noheader", "-c", strings.ReplaceAll(sql, "$", path)).stdout)
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// store makes a results folder without a run.
func store(t testing.TB, r *results.Results, listings []kept.Listing, sources ...kept.Source) string {
	t.Helper()
	dir := t.TempDir()
	files := results.FilesFolder(dir)
	check(t, r.Write(dir))
	check(t, os.Mkdir(files, 0o777))
	check(t, kept.Listings.Write(files, listings))
	check(t, kept.Sources.Write(files, sources))
	return dir
}

// lineOf returns the number of the first line of an example that holds text.
func lineOf(t testing.TB, example, text string) int {
	source := string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(t), "examples", example+".hip"))))
	before, _, found := strings.Cut(source, text)
	if !found {
		t.Fatalf("%s has no %q", example, text)
	}
	return 1 + strings.Count(before, "\n")
}
