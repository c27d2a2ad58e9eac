package agent

import (
	"os/exec"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

func TestTheAgentCompilesWithoutWarnings(t *testing.T) {
	sources, _ := filepath.Glob("c/*.c")
	output, err := exec.Command("cc", append([]string{"-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC",
		"-o", filepath.Join(t.TempDir(), "agent.so")}, sources...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestQueuesMadeFromRequestsAreIntercepted(t *testing.T) {
	sources, _ := filepath.Glob("c/*.c")
	program := filepath.Join(t.TempDir(), "requests")
	if output, err := exec.Command("cc", append(sources, "testdata/requests.c", "-pthread", "-o", program)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	const want = `passed on: gpu 3, 1 of engine 1
intercepted: gpu 3, 64 packets, type 1, callback 0x10, data 0x20, scratch 48, lds -1
priority 2
mask of 32 bits at 0x30
status 7, queue returned
`
	if output, err := exec.Command(program).CombinedOutput(); err != nil || string(output) != want {
		t.Errorf("%v; it printed:\n%s", err, output)
	}
}

func TestWavesEqualAWalkOverTheGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Packet
		for axis := range p.Grid {
			p.Grid[axis] = rapid.Uint32Range(0, 30).Draw(t, "grid")
			p.Group[axis] = rapid.Uint16Range(1, 10).Draw(t, "group")
		}
		lanes := rapid.SampledFrom([]uint32{32, 64}).Draw(t, "lanes")
		var walk func(axis int, items uint32) uint64
		walk = func(axis int, items uint32) (waves uint64) {
			if axis == len(p.Grid) {
				return uint64((items + lanes - 1) / lanes)
			}
			for at, size := uint32(0), uint32(p.Group[axis]); at < p.Grid[axis]; at += size {
				waves += walk(axis+1, items*min(size, p.Grid[axis]-at))
			}
			return waves
		}
		if got, want := p.Waves(int(lanes)), walk(0, 1); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	})
}
