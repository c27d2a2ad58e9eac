package minifloat_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/minifloat"
)

// In the order of testdata/apfloat.cpp.
var formats = []*minifloat.Format{
	minifloat.E4M3, minifloat.E5M2, minifloat.E4M3FNUZ, minifloat.E5M2FNUZ, minifloat.E2M3, minifloat.E3M2, minifloat.E2M1,
}

func apfloat(t *testing.T) string {
	source, config := "testdata/apfloat.cpp", testkit.LLVM(t, "llvm-config")
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(testkit.Cached(t, "apfloat", []string{string(text), testkit.Stamp(t, config)}, func(dir string) error {
		flags, err := exec.Command(config, "--cxxflags", "--ldflags", "--libs").Output()
		if err != nil {
			return err
		}
		arguments := append([]string{"-w", source, "-o", filepath.Join(dir, "apfloat")}, strings.Fields(string(flags))...)
		if output, err := exec.Command(testkit.LLVM(t, "clang++"), arguments...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}), "apfloat")
}

func TestConversionsAgreeWithLLVM(t *testing.T) {
	output, err := exec.Command(apfloat(t)).Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	if len(lines) < 10000 {
		t.Fatalf("only %d cases", len(lines))
	}
	for _, line := range lines {
		var index int
		var code uint8
		var given, rounded uint64
		if _, err := fmt.Sscan(line, &index, &given, &code, &rounded); err != nil {
			t.Fatal(err)
		}
		f, x, want := formats[index], math.Float64frombits(given), math.Float64frombits(rounded)
		got := f.Round(x, false)
		if value := f.Float(got); !(math.IsNaN(value) && math.IsNaN(want)) && (got != code || math.Float64bits(value) != rounded) {
			t.Errorf("format %d: %v gives %#x, which is %v; LLVM has %#x, which is %v", index, x, got, value, code, want)
		}
	}
}

func TestSaturationGivesThePublishedLargestValue(t *testing.T) {
	for i, largest := range []float64{448, 57344, 240, 57344, 7.5, 28, 6} {
		if f := formats[i]; f.Float(f.Round(-1e9, true)) != -largest {
			t.Errorf("format %d saturates at %v", i, f.Float(f.Round(-1e9, true)))
		}
	}
}

func TestRandomRoundingIsUnbiased(t *testing.T) {
	const x, trials = 1.1, 100_000
	random := rand.New(rand.NewPCG(1, 2))
	for i, f := range formats {
		var sum float64
		for range trials {
			sum += f.Float(f.RoundRandomly(x, false, random.Uint32()))
		}
		if mean := sum / trials; math.Abs(mean-x) > 0.003 {
			t.Errorf("format %d: the mean is %v", i, mean)
		}
	}
}
