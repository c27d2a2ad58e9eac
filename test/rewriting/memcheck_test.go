package rewriting

import (
	"fmt"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/tool/memcheck"
)

func TestLibrariesAreLegalUnderMemcheck(t *testing.T) {
	if !testkit.Full() {
		sweep(t, "rocrand", testkit.RocRAND(t), "gfx90a:xnack+", upTo(1200), &memcheck.Tool{})
		return
	}
	const every = 12
	for n, target := range libraryTargets {
		sweep(t, "rocrand", testkit.RocRAND(t), target, all, &memcheck.Tool{})
		for i, e := range entries(t, testkit.RocSPARSE(t), target) {
			if i%every == n {
				t.Run(fmt.Sprintf("rocsparse/%s/%d", e.Target, i), func(t *testing.T) {
					t.Parallel()
					wantLegal(t, object(t, e), upTo(3000), &memcheck.Tool{})
				})
			}
		}
	}
}
