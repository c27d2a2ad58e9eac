// Package compilers runs what IREE, Triton and the LLVM plugin make through the built wavegraft command.
package compilers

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
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// execute runs a command in dir and returns its standard output. Its error holds all that was printed.
func execute(dir string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%.2000s\n%.4000s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func succeed(t *testing.T, dir string, command ...string) string {
	t.Helper()
	stdout, err := execute(dir, command...)
	if err != nil {
		t.Fatal(err)
	}
	return stdout
}

func wavegraft(t *testing.T, args ...string) string {
	t.Helper()
	return succeed(t, "", append([]string{testkit.Wavegraft(t)}, args...)...)
}

func testdata(name string) string { return testkit.Must(filepath.Abs(filepath.Join("testdata", name))) }

// generate returns a folder in which commands that use the wheels, and read one source, have run.
func generate(t *testing.T, source string, commands ...[]string) string {
	key := strings.ReplaceAll(fmt.Sprint(commands), testdata(source), source)
	return testkit.Cached(t, source, []string{testkit.Wheels(t), key, string(testkit.Must(os.ReadFile(testdata(source))))}, func(dir string) error {
		for _, command := range commands {
			if _, err := execute(dir, command...); err != nil {
				return err
			}
		}
		return nil
	})
}

// A recording is one run under wavegraft.
type recording struct {
	results.Results
	stdout, folder string
	executed       map[string]uint64 // instructions by kernel, as the emulator counted them
}

// record runs a command under ROCm 6.3.3 and a tool, unless that is "". Nothing may go wrong or be left out.
func record(t *testing.T, gpu, tool string, command ...string) recording {
	t.Helper()
	dir := t.TempDir()
	r := recording{folder: filepath.Join(dir, "results"), executed: map[string]uint64{}}
	args := []string{"env", "LD_LIBRARY_PATH=" + filepath.Join(testkit.ROCm6(t), "lib"),
		testkit.Wavegraft(t), "run", "--gpu", gpu, "--timeout", "5m", "--stats", "stats", "-o", r.folder}
	if tool != "" {
		args = append(args, "--tool", tool)
	}
	r.stdout = succeed(t, dir, slices.Concat(args, []string{"--"}, command)...)
	for line := range bytes.Lines(testkit.Must(os.ReadFile(filepath.Join(dir, "stats")))) {
		var dispatch struct {
			Kernel       string
			Instructions uint64
		}
		if err := json.Unmarshal(line, &dispatch); err != nil {
			t.Fatal(err)
		}
		r.executed[dispatch.Kernel] += dispatch.Instructions
	}
	if err := json.Unmarshal([]byte(wavegraft(t, "report", r.folder, "--format", "json")), &r.Results); err != nil {
		t.Fatal(err)
	}
	// Counts are read by decoding the kernel, which on gfx950 bears the name of gfx942.
	if !r.Complete && gpu != "gfx950" || len(r.Skipped)+len(r.Errors) != 0 {
		t.Errorf("complete %v, skipped %+v, errors %+v", r.Complete, r.Skipped, r.Errors)
	}
	return r
}
