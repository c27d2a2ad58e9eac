package copier

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/verify"
)

// load returns a GPU that holds the kernel, and a function that copies with it.
func load(t testing.TB, target string) (*direct.GPU, func(to, from direct.Buffer, pages int)) {
	like := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, target, `extern "C" __global__ void k() {}`)))
	image, descriptor, err := build(like, "copy")
	if err != nil {
		t.Fatal(err)
	}
	object := testkit.Must(codeobj.Parse(image))
	if findings := testkit.Must(verify.Object(object)); len(findings) > 0 || len(object.Kernels) != 1 {
		t.Errorf("verify finds %v in %d kernels", findings, len(object.Kernels))
	}
	gpu := testkit.Must(direct.New(like.Target))
	kernel := direct.Kernel{Descriptor: testkit.Must(gpu.Load(object, nil)).Address + descriptor}
	return gpu, func(to, from direct.Buffer, pages int) {
		arguments, groups := Arguments(to.Address, from.Address, pages)
		testkit.Must(gpu.Launch(t.Context(), kernel, direct.Line(groups*Group, Group), arguments))
	}
}

func TestItIsLegalAndCopiesExactlyThePagesAskedFor(t *testing.T) {
	for _, target := range []string{"gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"} {
		t.Run(target, func(t *testing.T) {
			gpu, copyPages := load(t, target)
			for _, pages := range []int{1, maxGroups, 2*maxGroups + 3} {
				from, to := gpu.Alloc(pages*Page), gpu.Alloc(pages*Page) // a page more would fault
				_, _ = rand.NewChaCha8([32]byte{}).Read(from.Bytes)
				if copyPages(to, from, pages); !bytes.Equal(to.Bytes, from.Bytes) {
					t.Errorf("a copy of %d pages differs", pages)
				}
			}
		})
	}
}

func BenchmarkEmulatedCopy(b *testing.B) {
	const size = 8 << 20
	gpu, copyPages := load(b, "gfx908")
	from, to := gpu.Alloc(size), gpu.Alloc(size)
	b.SetBytes(size)
	for b.Loop() {
		copyPages(to, from, size/Page)
	}
}
