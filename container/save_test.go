package container

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func TestRopesAreSavedWithTheirGaps(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, gap := range []int64{0, 1, blockSize - 1, 3 * blockSize, uncachedSize} {
		var inner, outer rope
		want := make([]byte, 7)
		outer.padTo(7)
		for i, size := range []int{1, blockSize, writeSize + 3, 100} {
			data := make([]byte, size)
			_, _ = random.Read(data)
			inner.add(regionOf(data))
			if want = append(want, data...); i == 1 {
				inner.padTo(inner.size + gap)
				want = append(want, make([]byte, gap)...)
			}
		}
		outer.add(inner.region())
		outer.padTo(outer.size + 5)
		want = append(want, 0, 0, 0, 0, 0)

		out := testkit.Must(os.Create(filepath.Join(t.TempDir(), "out")))
		if err := outer.region().save(t.Context(), out); err != nil || out.Close() != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(testkit.Must(os.ReadFile(out.Name())), want) {
			t.Errorf("with a gap of %d, the file differs", gap)
		}
	}
}
