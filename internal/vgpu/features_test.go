package vgpu_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

func TestHIPFeatures(t *testing.T) {
	t.Parallel()
	onPlatforms(t, func(t *testing.T, p platform) {
		output := p.start(t, vgpu.Config{GPUs: 2}).run(p.build(t, "features"),
			"copies", "rectangles", "atomics_on_registered_memory", "atomics_shared_with_host", "managed_memory",
			"streams_and_events", "graph", "scratch", "cooperative_launch", "device_printf", "device_malloc",
			"thousands_of_objects", "out_of_memory", "threads", "peers")
		wantText(t, output, "group 0 says hello\n", "group 1 says hello\n", "peers done")
	}, conda)
}

func TestCopiesWorkWithoutTheCopyEngineUnderAdversity(t *testing.T) {
	t.Parallel()
	m := debian.start(t, vgpu.Config{Seed: 1})
	m.env = append(m.env, "HSA_ENABLE_SDMA=0")
	m.run(debian.build(t, "features"), "copies", "rectangles")
}

func TestDispatchesAreReportedByName(t *testing.T) {
	t.Parallel()
	m := debian.start(t, vgpu.Config{})
	command := m.command(debian.build(t, "features"), "atomics_on_registered_memory")
	testkit.Must(command.Output())
	dispatches, _ := m.reports()
	var got []string
	for _, d := range dispatches {
		if d.Kernel != "" && d.PID == command.Process.Pid && d.Instructions > d.Waves {
			got = append(got, fmt.Sprint(d.Kernel, " ", d.Waves))
		}
	}
	if want := []string{"_Z5countPi 16", "add 16"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q, from %v", got, want, dispatches)
	}
}

func TestFaultIsReportedAndEndsTheProgram(t *testing.T) {
	t.Parallel()
	crash := func(t *testing.T, p platform, scenario string) (string, vgpu.Fault) {
		m := p.start(t, vgpu.Config{GPUs: 2})
		output, err := m.command(p.build(t, "features"), scenario).CombinedOutput()
		_, faults := m.reports()
		if fmt.Sprint(err) != "signal: aborted" && fmt.Sprint(err) != "signal: aborted (core dumped)" || len(faults) != 1 {
			t.Fatalf("%s ended with %v and faults %v:\n%s", scenario, err, faults, output)
		}
		return string(output), faults[0]
	}
	onPlatforms(t, func(t *testing.T, p platform) {
		for _, scenario := range []string{"unpinned_memory", "freed_memory", "peer_without_access"} {
			output, fault := crash(t, p, scenario)
			wantText(t, output, fmt.Sprintf("address %#x\n", fault.Address), "Memory access fault by GPU node-1")
			if fault.Kernel != "add" || fault.Kind != shader.MemoryFault {
				t.Errorf("%s: got a fault in %q: %v", scenario, fault.Kernel, fault)
			}
		}
		output, fault := crash(t, p, "device_assert")
		wantText(t, output, "value == 1", "HSA_STATUS_ERROR_EXCEPTION")
		if fault.Kernel != "insist" || fault.Kind != shader.Trap {
			t.Errorf("got a fault in %q: %v", fault.Kernel, fault)
		}
	})
}

func TestWithoutHostAtomicsOnlyThoseOnHostMemoryFault(t *testing.T) {
	t.Parallel()
	onPlatforms(t, func(t *testing.T, p platform) {
		program := p.build(t, "features")
		output := p.start(t, vgpu.Config{NoHostAtomics: true}).run(program,
			"atomics_on_device_memory", "copies", "managed_memory", "streams_and_events", "graph", "scratch")
		wantText(t, output, "scratch done")
		for seed, scenario := range []string{"atomics_on_pinned_memory", "atomics_on_registered_memory", "atomics_shared_with_host"} {
			m := p.start(t, vgpu.Config{NoHostAtomics: true, Seed: uint64(seed % 2)})
			output, err := m.command(program, scenario).CombinedOutput()
			_, faults := m.reports()
			if err == nil || len(faults) != 1 || faults[0].Kind != shader.HostAtomic || !strings.Contains(faults[0].Instruction, "_atomic_") {
				t.Errorf("%s ended with %v and faults %v:\n%s", scenario, err, faults, output)
			}
		}
	}, conda)
}

func TestWithXNACKKernelsReachPageableMemory(t *testing.T) {
	t.Parallel()
	for _, p := range []platform{debian, conda} {
		program := p.build(t, "features")
		p.target += ":xnack+"
		m := p.start(t, vgpu.Config{})
		m.run(program, "pageable_memory", "copies", "managed_memory", "atomics_on_device_memory")
		output, err := m.command(program, "freed_memory").CombinedOutput()
		if _, faults := m.reports(); err == nil || len(faults) != 1 || faults[0].Kind != shader.MemoryFault {
			t.Errorf("%v: the use of freed memory ended with %v and faults %v:\n%s", p, err, faults, output)
		}
	}
}

func TestRuntimeKnowsWhetherTheLinkCarriesAtomics(t *testing.T) {
	t.Parallel()
	for want, denied := range map[string]bool{"link atomics: 1 1\n": false, "link atomics: 0 0\n": true} {
		wantText(t, debian.start(t, vgpu.Config{NoHostAtomics: denied}).run(buildC(t, "link", "-lhsa-runtime64")), want)
	}
}

func TestSystemToolsSeeTheGPUs(t *testing.T) {
	t.Parallel()
	m := debian.start(t, vgpu.Config{GPUs: 3})
	if output := m.run(testkit.Tool(t, "rocminfo")); strings.Count(output, "amdgcn-amd-amdhsa--gfx908:sramecc+:xnack-") != 3 {
		t.Errorf("rocminfo does not list three GPUs:\n%s", output)
	}
	wantText(t, m.run(testkit.Tool(t, "rocm_agent_enumerator")), "gfx908\ngfx908\ngfx908\n")
	wantText(t, m.run("cat", "/sys/module/amdgpu/initstate"), "live\n")
}

func TestFeaturesOfTheTargetReachTheRuntime(t *testing.T) {
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
	const id = "gfx90a:sramecc-:xnack+"
	wantText(t, platform{target: id}.start(t, vgpu.Config{}).run(testkit.Tool(t, "rocminfo")), "amdgcn-amd-amdhsa--"+id)
}

func TestEveryTargetOfARuntimeStartsUnderIt(t *testing.T) {
	t.Parallel()
	restart := buildC(t, "restart", "-ldl")
	for _, runtime := range []struct {
		rocm6           bool
		library         string
		newest, unknown string
	}{
		{false, "/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1", "gfx1030", "gfx1100"},
		{true, filepath.Join(testkit.ROCm6(t), "lib/libhsa-runtime64.so.1"), "gfx1201", "gfx950"},
	} {
		known := testkit.Must(vgpu.RuntimeTargets(runtime.library))
		if !slices.Contains(known, testkit.Must(target.Lookup(runtime.newest))) || slices.Contains(known, testkit.Must(target.Lookup(runtime.unknown))) {
			t.Errorf("%s is said to know %v", runtime.library, known)
		}
		for _, processor := range known {
			if processor.Name != runtime.newest && !testkit.Full() {
				continue
			}
			output := platform{processor.Name, runtime.rocm6}.start(t, vgpu.Config{}).run(restart)
			const invalidPacketFormat = "0x1009"
			if want := strings.Repeat(processor.Name+": 1 then 0\nqueue error "+invalidPacketFormat+"\n", 3); output != want {
				t.Errorf("%s: got\n%swant\n%s", runtime.library, output, want)
			}
		}
	}
}

func TestImpossibleGPUsAreRefusedByName(t *testing.T) {
	for want, config := range map[string]vgpu.Config{
		"needs a target": {},
		"gfx803":         {Target: testkit.Must(target.Parse("gfx803"))},
		"gfx11-generic":  {Target: testkit.Must(target.Parse("gfx11-generic"))},
		"not 9":          {Target: testkit.Must(target.Parse("gfx908")), GPUs: 9},
	} {
		config.Dir = t.TempDir()
		_, err := vgpu.Start(config)
		wantText(t, fmt.Sprint(err), want)
	}
}
