package queue

import (
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

// loadKernel returns the loaded image of a kernel named first, and where its descriptor is.
func loadKernel(t testing.TB, flags ...string) ([]byte, uint64) {
	object, err := codeobj.Parse(testkit.CompileKernel(t, "gfx908", `extern "C" __global__ void first() {}`, flags...))
	if err != nil {
		t.Fatal(err)
	}
	gpu, err := direct.New(object.Target)
	if err != nil {
		t.Fatal(err)
	}
	module, err := gpu.Load(object, nil)
	if err != nil {
		t.Fatal(err)
	}
	return module.Bytes, object.Kernel("first").DescriptorAddress
}

func TestKernelIsNamedInsideASharedAllocation(t *testing.T) {
	const address, offset = 1 << 40, 3 * 4096
	for _, style := range []string{"gnu", "sysv"} {
		image, descriptor := loadKernel(t, "-Xoffload-linker", "--hash-style="+style)
		region := &memory.Region{Address: address, Data: append(make([]byte, offset), image...)}
		if got := kernelName(region, address+offset+descriptor); got != "first" {
			t.Errorf("with a %s hash table the name is %q", style, got)
		}
		if got := kernelName(region, address+offset+descriptor+64); got != "" {
			t.Errorf("a descriptor with no symbol is named %q", got)
		}
	}
}

func FuzzKernelName(f *testing.F) {
	image, descriptor := loadKernel(f)
	f.Add(image, descriptor)
	f.Fuzz(func(t *testing.T, image []byte, descriptor uint64) {
		if descriptor < uint64(len(image)) && len(kernelName(&memory.Region{Data: image}, descriptor)) > len(image) {
			t.Error("the name is not from the image")
		}
	})
}
