package capture

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/tool"
)

func TestPointersAreFoundWhereverChunksEnd(t *testing.T) {
	const a, b = 0x7f00_0000_1000, 0x7f01_0000_0000
	data := make([]byte, 202)
	for offset, address := range map[int]uint64{0: a, 12: a + 99, 60: b + 16, 100: a - 1, 120: a + 101, 192: b} {
		le.PutUint64(data[offset:], address)
	}
	for size := 4; size <= 204; size += 4 {
		blocks := []*block{{Allocation: tool.Allocation{ID: 1, Address: a, Size: 100}}, {Allocation: tool.Allocation{ID: 2, Address: b, Size: 16}}}
		var reached []uint64
		s := scanner{space: &space{blocks: blocks, last: blocks[0], readable: func(*block) bool { return true }}, reach: func(b *block) { reached = append(reached, b.ID) }}
		for chunk := range slices.Chunk(data, size) {
			s.add(chunk)
		}
		var want []byte
		for _, offset := range []uint64{0, 12, 60, 192} {
			want = le.AppendUint64(want, offset)
		}
		if !bytes.Equal(s.links, want) || !slices.Equal(reached, []uint64{1, 1, 2, 2}) {
			t.Fatalf("chunks of %d bytes gave the links %v, to %v", size, s.links, reached)
		}
	}
}

func TestOnlyEqualFilesAreLinked(t *testing.T) {
	var s store
	dir, saved := t.TempDir(), map[string]os.FileInfo{}
	for i, text := range []string{"aabbcc", "aabbdd", "aabbcc", "aa\x00\x00\x00\x00", "aabb", "bbaacc", "aabbdd", "aa\x00\x00\x00\x00", "gone", "gone"} {
		path := filepath.Join(dir, string(rune('a'+i)))
		file := s.create(path, uint64(len(text)))
		for chunk := range slices.Chunk([]byte(text), 2) {
			if err := file.add(chunk); err != nil {
				t.Fatal(err)
			}
		}
		testkit.Must(file.finish(nil))
		if got := testkit.Must(os.ReadFile(path)); string(got) != text {
			t.Errorf("%q was stored as %q", text, got)
		}
		info := testkit.Must(os.Stat(path))
		switch {
		case text == "gone":
			_ = os.Remove(path)
		case saved[text] != nil && !os.SameFile(saved[text], info):
			t.Errorf("%q was stored twice", text)
		default:
			saved[text] = info
		}
	}
}

func TestAKernelsNeedsAreReadFromItsCode(t *testing.T) {
	object := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", `__device__ int counter;
		extern "C" __global__ void plain(int *p) { *p = 1; }
		extern "C" __global__ void counts() { counter++; }
		extern "C" __global__ void samples() { asm volatile("image_load v0, v0, s[0:7] dmask:0x1 unorm" ::: "v0"); }`)))
	for name, want := range map[string]needs{"plain": {}, "counts": {addresses: true}, "samples": {textures: true}} {
		if got := new(Recorder).needsOf(object, object.Kernel(name)); got != want {
			t.Errorf("%s needs %+v", name, got)
		}
	}
	if _, err := dump.Parse("", (&dump.Dump{Textures: true}).Manifest()); !errors.Is(err, dump.ErrTexture) {
		t.Errorf("a dump with textures gave %v", err)
	}
}

func TestFolderNamesAreHarmless(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZN7rocprim6detail11scan_kernelIiEEvPT_": "scan_kernel",
		"_ZN12_GLOBAL__N_14fillEPi":               "fill",
		"../../$(x);\n":                           "________x___",
	} {
		if got := folderName(symbol); got != want {
			t.Errorf("%q became %q", symbol, got)
		}
	}
}
