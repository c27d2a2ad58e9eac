package shader_test

import (
	"context"
	_ "embed"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

//go:embed testdata/kernels.hip
var kernelSource string

// machine is a GPU with one code object loaded.
type machine struct {
	*direct.GPU
	module *direct.Module
	t      testing.TB
}

func load(t testing.TB, image []byte) machine {
	t.Helper()
	object := testkit.Must(codeobj.Parse(image))
	gpu := testkit.Must(direct.New(object.Target))
	return machine{gpu, testkit.Must(gpu.Load(object, nil)), t}
}

func (m machine) try(name string, shape direct.Shape, args ...any) (shader.Stats, error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	return m.Launch(ctx, testkit.Must(m.module.Kernel(name)), shape, args...)
}

func (m machine) run(name string, shape direct.Shape, args ...any) shader.Stats {
	m.t.Helper()
	return testkit.Must(m.try(name, shape, args...))
}

// compiled loads the test kernels for a build such as "gfx1030 -O0".
func compiled(t testing.TB, build string) machine {
	words := strings.Fields(build)
	return load(t, testkit.CompileKernel(t, words[0], kernelSource, words[1:]...))
}

var targets = []string{"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"}

func eachBuild(t *testing.T, test func(t *testing.T, m machine)) {
	builds := append([]string{
		"gfx908 -O0", "gfx1201 -O0", "gfx1100 -mwavefrontsize64", "gfx942 -mllvm -amdgpu-kernarg-preload-count=8",
	}, targets...)
	if testkit.Full() {
		builds = append(builds, "gfx90a -O0", "gfx942 -O0", "gfx950 -O0", "gfx1030 -O0", "gfx1100 -O0", "gfx900", "gfx906", "gfx1010", "gfx1151",
			"gfx1030 -mwavefrontsize64", "gfx1201 -mwavefrontsize64", "gfx908 -mcode-object-version=4", "gfx908 -Xclang -target-feature -Xclang +enable-flat-scratch")
	}
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			test(t, compiled(t, build))
		})
	}
}

func (m machine) random(words int) (direct.Buffer, []uint32) {
	buffer, r := m.Alloc(4*words), rand.New(rand.NewPCG(1, 2))
	values := direct.View[uint32](buffer)
	for i := range values {
		values[i] = r.Uint32()
	}
	return buffer, values
}

var fibonacci = [...]uint32{0, 1, 1, 2, 3, 5, 8}

// twins gives, for each kernel of the form (out, in), what work-item i writes.
var twins = map[string]func(in []uint32, i int) uint32{
	"collatz": func(in []uint32, i int) (steps uint32) {
		for x := in[i]%1000 + 1; x != 1; steps++ {
			x = [...]uint32{x / 2, 3*x + 1}[x%2]
		}
		return steps
	},
	"divide": func(in []uint32, i int) uint32 {
		a, b := in[i], in[i^1]|1
		wide := (uint64(a)<<29 | uint64(b)) / uint64(b>>(a&15)|1)
		return a/b + uint32(int32(a)%int32(b>>9|1)) + uint32(wide^wide>>32) +
			math.Float32bits(float32(a)/float32(b)) + uint32(math.Float64bits(math.Sqrt(float64(a)/float64(b))))
	},
	"narrow": func(in []uint32, i int) uint32 {
		byteAt := func(i int) int32 { return int32(int8(in[i/4] >> (i % 4 * 8))) }
		x, y, low, high := byteAt(i), byteAt(i+1)&7, int16(in[i]), int16(in[i]>>16)
		first, second := high>>3*low-int16(in[i/2]>>(i%2*16)), low>>3*high-int16(byteAt(i+2))
		return uint32((3*y+x)*1000+y-2*x) + (uint32(uint16(first)) | uint32(second)<<16) + in[i]>>8&255*(in[i]>>24)
	},
	"private_array": func(in []uint32, i int) uint32 { return in[i]*(in[i]%40) + in[i]>>(in[i]%9)&255 },
	"register_array": func(in []uint32, i int) uint32 {
		var v [32]uint32
		for k := range v {
			v[k] = in[i] * uint32(k)
		}
		v[in[0]%32] = 7
		return v[in[1]%32] + v[in[i]%32]
	},
	"calls": func(in []uint32, i int) uint32 {
		return [...]uint32{fibonacci[in[i]%7], in[i] % 7 * (in[i] % 7)}[in[i]&1]
	},
	"generic": func(in []uint32, i int) uint32 { return 1100 + 100*(in[i]%3+1) + in[i]*[...]uint32{3, 4, 2}[in[i]%3] },
	"reverse": func(in []uint32, i int) uint32 { return in[i^255] + slices.Max(in[i&^255:][:256]) },
	"across": func(in []uint32, i int) uint32 {
		shifted, odd := uint32(5), uint32(0)
		if i%16 >= 2 && i%16 < 12 {
			shifted = in[i-2]
		}
		for _, x := range in[i&^31:][:32] {
			odd += uint32(bits.OnesCount32(x & 1))
		}
		return shifted + 3*in[i&^31|(i+3)&31] + 5*in[i^4] + odd + in[i^3]
	},
}

func TestKernelsComputeWhatTheirTwinsDo(t *testing.T) { eachBuild(t, checkTwins) }

func checkTwins(t *testing.T, m machine) {
	const items = 2048 // enough for blocks to get hot
	in, values := m.random(items)
	for name, twin := range twins {
		out := m.Alloc(4 * items)
		if _, err := m.try(name, direct.Line(items, 256), out, in); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for i, got := range direct.View[uint32](out) {
			if want := twin(values, i); got != want {
				t.Errorf("%s: item %d wrote %#x, want %#x", name, i, got, want)
				break
			}
		}
	}
}

func TestPartialGroupsCoverTheGridOnce(t *testing.T) {
	const width, height, depth = 13, 9, 10
	eachBuild(t, func(t *testing.T, m machine) {
		out := m.Alloc(4 * width * height * depth)
		m.run("coordinates", direct.Shape{Grid: [3]uint32{width, height, depth}, Group: [3]uint16{5, 4, 7}}, out, width, height)
		for i, got := range direct.View[uint32](out) {
			if want := uint32(i%width | i/width%height<<8 | i/width/height<<16); got != want {
				t.Fatalf("element %d is %#x, want %#x", i, got, want)
			}
		}
	})
}

func TestAtomicsFromAllCoresAddUp(t *testing.T) {
	const items = 1 << 13
	eachBuild(t, func(t *testing.T, m machine) {
		in, values := m.random(items)
		sums, want := m.Alloc(40), []uint64{4: uint64(math.Float32bits(items))}
		m.run("count", direct.Line(items, 128), sums, in)
		for _, x := range values {
			want[x%4] += uint64(x)
		}
		if got := direct.View[uint64](sums); !slices.Equal(got, want) {
			t.Errorf("sums are %d, want %d", got, want)
		}
	})
}

func TestWideAtomicLoadsAndStoresDoNotTear(t *testing.T) {
	m := compiled(t, "gfx908")
	cells := m.Alloc(16)
	if m.run("tear", direct.Line(512, 256), cells, 20_000); direct.View[uint64](cells)[1] != 0 {
		t.Errorf("a load saw %#x, half of one store and half of another", direct.View[uint64](cells)[1])
	}
}

func TestSpinningWavesLetLaterOnesRun(t *testing.T) {
	const waves = 160 // what four compute units hold
	m := compiled(t, "gfx908")
	token := m.Alloc(4)
	if stats := m.run("relay", direct.Line(64*waves, 256), token, waves); stats.Waves != waves || direct.View[uint32](token)[0] != waves {
		t.Errorf("%d waves took the token to %d", stats.Waves, direct.View[uint32](token)[0])
	}
}

func TestCancellingSaysWhereTheWavesStand(t *testing.T) {
	m := compiled(t, "gfx908")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := m.Launch(ctx, testkit.Must(m.module.Kernel("relay")), direct.Line(128, 128), m.Alloc(4), 3) // nobody has the first turn
	stopped, ok := errors.AsType[*shader.Stopped](err)
	if !ok || !errors.Is(err, context.DeadlineExceeded) || len(stopped.Waves) != 2 {
		t.Fatalf("got %v", err)
	}
	if f, _ := m.module.Object.FunctionAt(stopped.Waves[1].PC - m.module.Address); f.Name != "relay" {
		t.Errorf("the wave stands at %v, in %q", stopped.Waves[1], f.Name)
	}
}

func (m machine) matrices(n int) (c, a, b direct.Buffer) {
	c, a, b = m.Alloc(4*n*n), m.Alloc(4*n*n), m.Alloc(4*n*n)
	for i := range n * n {
		direct.View[float32](a)[i], direct.View[float32](b)[i] = float32(i%7), float32(i%11-5)
	}
	return c, a, b
}

func tiles(n int) direct.Shape {
	return direct.Shape{Grid: [3]uint32{uint32(n), uint32(n)}, Group: [3]uint16{16, 16}}
}

func TestTiledProductMatchesTheHosts(t *testing.T) {
	const n = 48
	eachBuild(t, func(t *testing.T, m machine) {
		c, a, b := m.matrices(n)
		m.run("product", tiles(n), c, a, b, n)
		for i, got := range direct.View[float32](c) {
			var want float32
			for k := range n {
				want += direct.View[float32](a)[i/n*n+k] * direct.View[float32](b)[k*n+i%n]
			}
			if got != want {
				t.Fatalf("element %d is %v, want %v", i, got, want)
			}
		}
	})
}
