package host_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/results"
)

// The client's packets have a completion signal of their own, which HIP's seldom do. There are more
// of them than a queue holds.
func TestDispatchesAreTimedInOrder(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--tool blocks"} {
		dir := filepath.Join(t.TempDir(), "timed")
		last := time.Now().UnixNano()
		run(t, flags+" -o "+dir, script(t, "launch step 700 wait")...).exits(0)
		dispatches := 0
		err := kept.Timeline.Read(results.Part{Dir: dir, Complete: true}, func(d *kept.Dispatch) error {
			if d.Kernel != "step" || d.Start < last || d.End <= d.Start || d.End > time.Now().UnixNano() || d.Instrumented != (flags != "") {
				t.Fatalf("with %q, dispatch %d is %+v, and the one before ended at %d", flags, dispatches, d, last)
			}
			dispatches, last = dispatches+1, d.End
			return nil
		})
		if err != nil || dispatches != 700 {
			t.Errorf("with %q: %d dispatches, %v", flags, dispatches, err)
		}
	}
}
