package system

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// machineWith returns a machine that has only the given files.
func machineWith(t *testing.T, files map[string]string) Machine {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return Machine{Root: root}
}

const (
	cpuNode = "sys/devices/virtual/kfd/kfd/topology/nodes/0/properties"
	gpuNode = "sys/devices/virtual/kfd/kfd/topology/nodes/1/properties"
	anMI200 = "simd_count 440\ngfx_target_version 90010\n"
)

func builtFor(targets ...string) Code { return Code{"file", targets} }

func TestAutoTakesTheRealGPUWhereItCan(t *testing.T) {
	choice, err := machineWith(t, map[string]string{cpuNode: "simd_count 0\n", gpuNode: anMI200, "dev/kfd": ""}).Choose(Request{}, &Program{})
	if err != nil || choice.Virtual || choice.Target.String() != "gfx90a" || len(choice.Remarks) > 0 {
		t.Errorf("got %+v, %v", choice, err)
	}
	container := machineWith(t, map[string]string{gpuNode: anMI200})
	choice, err = container.Choose(Request{}, &Program{})
	if err != nil || !choice.Virtual || !strings.Contains(choice.Remarks[0], "--device /dev/kfd") {
		t.Errorf("got %+v, %v", choice, err)
	}
	if _, err := machineWith(t, map[string]string{cpuNode: "simd_count 0\n"}).Choose(Request{Real: true}, &Program{}); !errors.Is(err, ErrNoGPU) {
		t.Errorf("--gpu real without one: %v", err)
	}
}

func TestGPUsAreThoseThatTheRuntimeWillSee(t *testing.T) {
	machine := machineWith(t, map[string]string{
		"sys/devices/virtual/kfd/kfd/topology/nodes/2/properties":  "simd_count 80\ngfx_target_version 100301\n",
		"sys/devices/virtual/kfd/kfd/topology/nodes/10/properties": anMI200,
		"dev/kfd": "",
	})
	for override, want := range map[string]string{"": "[gfx1031 gfx90a]", "10.3.0": "[gfx1030 gfx1030]"} {
		t.Setenv("HSA_OVERRIDE_GFX_VERSION", override)
		if got := fmt.Sprint(testkit.Must(machine.GPUs())); got != want {
			t.Errorf("with the override %q: got %s, want %s", override, got, want)
		}
	}
}

func TestAutoSuitsTheProgramItsLibrariesAndItsRuntime(t *testing.T) {
	rocm5 := Machine{}.Runtime()
	for want, program := range map[string]*Program{
		"gfx908":  {},
		"gfx90a":  {Own: new(builtFor("gfx908", "gfx90a")), Libraries: []Code{builtFor("gfx90a:xnack-", "gfx1030")}},
		"gfx1030": {Own: new(builtFor("gfx1100", "gfx1030")), Runtime: rocm5},
		"gfx1100": {Own: new(builtFor("gfx1100")), Runtime: filepath.Join(testkit.ROCm6(t), "lib/libhsa-runtime64.so.1")},
	} {
		choice, err := machineWith(t, nil).Choose(Request{}, program)
		if err != nil || choice.Target.Processor.Name != want || len(choice.Remarks) != 1 {
			t.Errorf("want %s; got %+v, %v", want, choice, err)
		}
	}
}

func TestCodeThatNoGPUSuitsGetsAWayOut(t *testing.T) {
	for built, want := range map[string]string{"gfx803": "--offload-arch=gfx908", "gfx1100": "newer ROCm"} {
		_, err := machineWith(t, nil).Choose(Request{}, &Program{Own: new(builtFor(built)), Runtime: Machine{}.Runtime()})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", built, err, want)
		}
	}
}

func TestInspectFindsTheCodeInLibraries(t *testing.T) {
	executable := testkit.ProgramNamed(t, "rocrand_generators").Build(t, testkit.Plain)[0]
	program := Inspect("/usr/bin/env", []string{"A=1", executable})
	if len(program.Libraries) != 1 || !strings.Contains(program.Libraries[0].File, "librocrand") || program.Runtime == "" || program.Own != nil {
		t.Errorf("got %+v", program)
	}
}
