package test

import (
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

func kernelOf(t *testing.T, program, name string) *codeobj.Kernel {
	t.Helper()
	file, err := container.Open(testkit.ProgramNamed(t, program).Build(t, testkit.Plain)[0])
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	image, err := file.Entries[0].Bytes()
	if err != nil {
		t.Fatal(err)
	}
	object, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	kernel := object.Kernel(name)
	if kernel == nil {
		t.Fatalf("%s has no kernel %s", program, name)
	}
	return kernel
}

// The kernels that are meant to be full would still pass if a compiler left them room.
func TestFullKernelsAreFull(t *testing.T) {
	for _, want := range []struct {
		program, kernel         string
		vgprs, sgprs, groupSize int
	}{
		{"register_pressure", "pressure256", 256, 0, 64},
		{"register_pressure", "pressure64", 64, 0, 1024},
		{"full_registers", "everySGPR", 0, 102, 128},
		{"full_registers", "allButOneVGPR", 255, 0, 128},
		{"full_registers", "everyVGPR", 256, 0, 128},
		{"full_registers", "everyRegister", 256, 102, 128},
		{"full_registers", "everyRegisterOf1024", 64, 0, 1024},
	} {
		got := kernelOf(t, want.program, want.kernel).Metadata
		if want.vgprs != 0 && got.VGPRs != want.vgprs || got.SGPRs < want.sgprs || got.MaxGroupSize != want.groupSize {
			t.Errorf("%d VGPRs, %d SGPRs, groups of %d; want %+v", got.VGPRs, got.SGPRs, got.MaxGroupSize, want)
		}
	}
}
