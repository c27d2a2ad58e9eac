package host_test

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/opcodes"
)

func TestCodeInstrumentedAheadOfTimeRecordsWithNoTool(t *testing.T) {
	t.Parallel()
	object, err := codeobj.Parse(readFile(t, module(t)))
	if err != nil {
		t.Fatal(err)
	}
	image, skipped, err := tool.Instrument(object, func(*codeobj.Kernel) bool { return true }, opcodes.Tool{})
	if err != nil || len(skipped) > 0 {
		t.Fatal(err, skipped)
	}
	instrumented := writeFile(t, filepath.Join(t.TempDir(), "instrumented.co"), image)
	using := func(module string) []string {
		return []string{client(t), "load", module, "launch", "work", "2", "wait", "queue", "launch", "work", "1", "launch", "step", "1", "wait"}
	}
	want := run(t, "--stats stats", using(module(t))...).exits(0).stats()
	for _, flags := range []string{"", "--tool opcodes"} {
		if got := run(t, flags, using(instrumented)...).exits(0).says("mix: ").counts(); !maps.Equal(got, want) {
			t.Errorf("with %q: got %v, want %v", flags, got, want)
		}
	}
	run(t, "--tool divergence", using(instrumented)...).exits(0).says("skipped", "lacks the tool divergence")
	run(t, "--skip 1", using(instrumented)...).exits(0).says("skipped", "leave out --skip")
}
