package selftest

import (
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/verify"
)

// eachKernel runs test on every kernel for one processor of each family that can be rewritten.
func eachKernel(t *testing.T, test func(t *testing.T, k *kernel, object *codeobj.Object)) {
	t.Parallel()
	for _, name := range []string{"gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"} {
		gpu := testkit.Must(target.Lookup(name))
		for _, r := range recipesFor(gpu) {
			t.Run(name+"/"+r.name, func(t *testing.T) {
				r.groups = min(r.groups, 3)
				k, err := build(r, gpu)
				if err != nil {
					t.Fatal(err)
				}
				test(t, k, testkit.Must(codeobj.Parse(k.image)))
			})
		}
	}
}

// A failure on hardware must not be the fault of the test kernels.
func TestKernelsAreLegal(t *testing.T) {
	eachKernel(t, func(t *testing.T, k *kernel, object *codeobj.Object) {
		for _, finding := range testkit.Must(verify.Object(object)) {
			t.Error(finding)
		}
		judge.WantClean(t, k.image)
	})
}

func TestModelAgreesWithTheEmulator(t *testing.T) {
	eachKernel(t, func(t *testing.T, k *kernel, object *codeobj.Object) {
		want, gpu := k.model(), testkit.Must(direct.New(object.Target))
		in, out := gpu.Alloc(4*len(want.input)), gpu.Alloc(4*len(want.output))
		copy(direct.View[uint32](in), want.input)
		launchable := testkit.Must(testkit.Must(gpu.Load(object, nil)).Kernel(k.name))
		stats, err := gpu.Launch(t.Context(), launchable, direct.Line(k.items(), k.group), in, out)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(direct.View[uint32](out), want.output) {
			t.Error("the output differs")
		}
		if stats.Waves != want.waves || stats.Instructions != want.instructions {
			t.Errorf("the emulator counts %+v, the model %d waves and %d instructions", stats, want.waves, want.instructions)
		}
	})
}
