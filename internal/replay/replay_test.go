package replay

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// A pointer at a multiple of 4 bytes can lie in two chunks.
func TestAPointerAcrossChunksIsRelocatedThereAndBack(t *testing.T) {
	const base, at = 0x7f00_0000_0000, chunkSize - 4
	before := make([]byte, chunkSize+64)
	le.PutUint64(before[at:], base+8)
	after := bytes.Clone(before)
	le.PutUint64(after[at:], base+12)
	after[8] = 42

	region := &dump.Region{Address: base, Size: uint64(len(before)), Links: 1, Outcome: dump.Changed}
	d := dump.Dump{Dir: t.TempDir(), Kernel: "k", Args: le.AppendUint64(nil, base+at), Regions: []*dump.Region{region}, Finished: true,
		Pointers: []dump.Pointer{{Region: region, Delta: at}}, CodeBase: base - 1<<20,
		Launch: dump.Launch{Groups: [3]uint32{1, 1, 1}, Group: [3]uint32{1, 1, 1}, Dimensions: 1}}
	code := testkit.CompileKernel(t, "gfx908", `extern "C" __global__ void k(int **p) { *(*p)++ = 42; }`)
	for name, data := range map[string][]byte{dump.ManifestFile: d.Manifest(), dump.ArgsFile: d.Args, dump.CodeFile: code,
		region.File(): before, region.AfterFile(): after, region.LinksFile(): le.AppendUint64(nil, at)} {
		_ = os.MkdirAll(filepath.Dir(d.Path(name)), 0o755)
		if err := os.WriteFile(d.Path(name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	options := Options{Dump: d.Dir, Output: t.TempDir(), Relocate: true, Compare: true, Log: io.Discard}
	_ = options.GPU.Set("gfx908")
	result := testkit.Must(Run(t.Context(), &options))
	if !result.Comparison.Equal || result.Addresses != "relocated" || !bytes.Equal(testkit.Must(os.ReadFile(options.Output+"/alloc-0.bin")), after) {
		t.Errorf("got %+v and %+v", result, result.Comparison)
	}
	if !bytes.Equal(testkit.Must(os.ReadFile(d.Path(region.File()))), before) {
		t.Error("the dump was changed")
	}
}

func TestSettingsAddAxesToACapturedPartialGrid(t *testing.T) {
	object := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", `extern "C" { __device__ unsigned d4r_block_z = 3; __global__ void k() {} }`)))
	captured := dump.Launch{Groups: [3]uint32{2, 1, 1}, Group: [3]uint32{64, 1, 1}, Items: [3]uint32{100, 1, 1}, Dimensions: 1}
	options := Options{GridY: Override{"GRID_Y", "5"}}
	main := testkit.Must(options.plan(captured, object, object.Kernels[0], false))[0]
	if shape := testkit.Must(main.shape(object.Target.Processor)); shape.Grid != [3]uint32{100, 5, 3} || shape.Dimensions != 3 {
		t.Errorf("got %+v", shape)
	}
}

func TestTolerance(t *testing.T) {
	f64 := math.Float64bits
	loose := Tolerance{Relative: 0.5, Absolute: 1}
	for _, c := range []struct {
		name      string
		got, want uint64
		Tolerance
		passes bool
	}{
		{"f64", f64(math.Copysign(0, -1)), 0, Tolerance{}, false},
		{"f64", f64(math.Copysign(0, -1)), 0, loose, true},
		{"f64", f64(16), f64(10), loose, true},
		{"f64", f64(16.5), f64(10), loose, false},
		{"f64", f64(math.NaN()), f64(1), loose, false},
		{"f64", f64(1), f64(math.Inf(1)), loose, false},
		{"f64", f64(math.NaN()), f64(math.NaN()) + 1, loose, true},
		{"float16", 0x3c01, 0x3c00, Tolerance{Absolute: 1.0 / 1024}, true},
		{"half", 0x3c02, 0x3c00, Tolerance{Absolute: 1.0 / 1024}, false},
		{"bfloat16", 0x3f81, 0x3f80, Tolerance{Absolute: 1.0 / 128}, true},
		{"int8", 0xff, 0, Tolerance{Absolute: 1}, true},
		{"uint8", 0xff, 0, Tolerance{Absolute: 1}, false},
		{"u64", 1<<63 + 2, 1 << 63, Tolerance{Absolute: 1}, false},
		{"i64", 1 << 63, 1<<63 - 1, loose, false},
	} {
		var types Types
		if err := types.Set(c.name); err != nil {
			t.Fatal(err)
		}
		tally, size := tally{Tolerance: c.Tolerance, element: types.all}, types.all.size
		if tally.add(0, le.AppendUint64(nil, c.got)[:size], le.AppendUint64(nil, c.want)[:size]); (tally.count == 0) != c.passes {
			t.Errorf("%+v: %d values differ", c, tally.count)
		}
	}
}
