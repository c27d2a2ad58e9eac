package test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// The types here spell out the command's public formats, so a change to those fails these tests.

type counts struct{ Dispatches, Waves, Instructions uint64 }

func (c counts) plus(d counts) counts {
	return counts{c.Dispatches + d.Dispatches, c.Waves + d.Waves, c.Instructions + d.Instructions}
}

type block struct {
	Address, Instructions, Executions uint64
	File                              string
	Line                              int
}

type report struct {
	Version int
	GPU     struct {
		Target  string
		Virtual bool
	}
	Complete bool
	Kernels  []struct {
		Name string
		counts
		Blocks []block
	}
	Errors  []json.RawMessage
	Skipped []struct{ Kernel, Reason string }
}

// wavegraft runs the command, which must succeed, and returns what it printed.
func wavegraft(t testing.TB, args ...string) (stdout, stderr string) {
	t.Helper()
	path := testkit.Wavegraft(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	var out, errors bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &out, &errors
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &errors)
	}
	return out.String(), errors.String()
}

// An outcome is what one run of a program printed, and what the emulator and the tool counted.
type outcome struct {
	stdout string
	stats  map[string]counts
	report report // empty without a tool
}

// run runs a program on a virtual GPU, under a tool unless that is "".
func run(t testing.TB, gpu, tool string, program []string, flags ...string) outcome {
	t.Helper()
	dir := t.TempDir()
	stats, results := filepath.Join(dir, "stats.jsonl"), filepath.Join(dir, "results")
	args := []string{"run", "--gpu", gpu, "--stats", stats, "--timeout", "4m"}
	if tool != "" {
		args = append(args, "--tool", tool, "-o", results)
	}
	var o outcome
	o.stdout, _ = wavegraft(t, slices.Concat(args, flags, []string{"--"}, program)...)
	o.stats = readStats(t, stats)
	if tool != "" {
		o.report = readReport(t, results)
	}
	return o
}

func readReport(t testing.TB, results string) (r report) {
	t.Helper()
	text, _ := wavegraft(t, "report", results, "--format", "json")
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func readStats(t testing.TB, path string) map[string]counts {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]counts{}
	for line := range bytes.Lines(text) {
		var dispatch struct {
			Kernel              string
			Waves, Instructions uint64
		}
		if err := json.Unmarshal(line, &dispatch); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		sums[dispatch.Kernel] = sums[dispatch.Kernel].plus(counts{1, dispatch.Waves, dispatch.Instructions})
	}
	return sums
}
