package host_test

import (
	"encoding/binary"
	"path/filepath"
	"testing"
)

// The client's 100 work-items fill only part of their group of 128, which HIP's launches never do.
func TestRanksCapturePartialGroupsIntoOneFolder(t *testing.T) {
	t.Parallel()
	dumps := t.TempDir()
	for _, rank := range []string{"0", "1"} {
		wavegraft(t, append([]string{"capture", "--gpu", "gfx908", "--kernel", "work", "-o", dumps}, script(t, "launch work 1 wait")...)...).
			with("OMPI_COMM_WORLD_RANK="+rank, "OMPI_COMM_WORLD_SIZE=2").exits(0)
		v := wavegraft(t, "replay", filepath.Join(dumps, "rank"+rank+"-00000-work"), "--compare", "-o", "out").exits(0)
		words := readFile(t, filepath.Join(v.Dir, "out", "alloc-0.bin"))[4*8:]
		if last, next := binary.LittleEndian.Uint32(words[4*99:]), binary.LittleEndian.Uint32(words[4*100:]); last != 4 || next != 0 {
			t.Errorf("work-items 99 and 100 left %d and %d", last, next)
		}
	}
}
