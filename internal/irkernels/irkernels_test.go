package irkernels

import (
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/internal/samples"
)

const bitcodeSample = "b-hip-amdgcn-amd-amdhsa-gfx1100.bc"

func TestDeviceFunctionsAreNoKernels(t *testing.T) {
	got, err := Bitcode(samples.Build(t).Read(t, bitcodeSample))
	if err != nil || !slices.Equal(got, []string{"_Z3addIiEvPT_PKS0_"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCutBitcodeIsAnError(t *testing.T) {
	module := samples.Build(t).Read(t, bitcodeSample)
	for size := 0; size < len(module)-8; size += 37 {
		if got, err := Bitcode(module[:size]); err == nil {
			t.Fatalf("%d of %d bytes gave %q", size, len(module), got)
		}
	}
}

func fuzz(f *testing.F, sample string, read func([]byte) ([]string, error)) {
	f.Add(samples.Build(f).Read(f, sample))
	f.Fuzz(func(t *testing.T, module []byte) {
		if names, err := read(module); err != nil && names != nil || len(names) > len(module) {
			t.Fatalf("%d names and the error %v", len(names), err)
		}
	})
}

func FuzzBitcode(f *testing.F) { fuzz(f, bitcodeSample, Bitcode) }
func FuzzSPIRV(f *testing.F)   { fuzz(f, "a.spv", SPIRV) }
