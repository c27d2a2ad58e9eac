package vgpu_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu"
)

func TestProcessesShareOneGPU(t *testing.T) {
	t.Parallel()
	onPlatforms(t, func(t *testing.T, p platform) {
		m, program := p.start(t, vgpu.Config{}), p.build(t, "processes")
		wantText(t, m.run(program, "fork_first", "fork_later", "reuse_descriptors"), "reuse_descriptors done")
		wantText(t, m.run(program, "share_memory", "signals"), "signals done")
		wantText(t, m.run("sh", "-c", `"$0" daemonise & wait`, program), "daemonise done")
		wantText(t, m.run(program, "exec_while_busy"), "hog done")
	})
}

func TestKilledProcessFreesTheGPU(t *testing.T) {
	t.Parallel()
	m, program := debian.start(t, vgpu.Config{}), debian.build(t, "processes")
	hog, _ := m.runUntil("spinning", program, "hog", "wait_for_ever")
	if m.command(program, "hog").Run() == nil {
		t.Error("two processes each have most of the GPU's memory")
	}
	if hog.Process.Kill() != nil || hog.Wait() == nil {
		t.Fatal("the program was not killed")
	}
	m.run(program, "hog", "work")
	if _, faults := m.reports(); len(faults) > 0 {
		t.Errorf("got faults %v", faults)
	}
}

func TestProgramEndsWhenTheGPUGoes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var stopped []vgpu.Stopped
	m := debian.start(t, vgpu.Config{Dir: dir, OnStopped: func(s vgpu.Stopped) { stopped = append(stopped, s) }})
	program, stderr := m.runUntil("spinning", debian.build(t, "processes"), "wait_for_ever")
	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
	if err := program.Wait(); program.ProcessState.ExitCode() != 125 {
		t.Errorf("the program ended with %v", err)
	}
	wantText(t, stderr.String(), "the virtual GPU has gone")
	if len(stopped) != 1 || stopped[0].Kernel != "spin" || len(stopped[0].Waves) != 1 {
		t.Errorf("the stopped kernels are %v", stopped)
	}
	if left := testkit.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func TestEveryWayOfOpeningReachesTheDriver(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("far too long for a socket: ", 8))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	m := debian.start(t, vgpu.Config{Dir: dir})
	m.env = append(m.env, "ASAN_OPTIONS=detect_leaks=0")
	for _, flags := range [][]string{{"-D_FORTIFY_SOURCE=2"}, {"-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"}, {"-fsanitize=address", "-static-libasan"}} {
		m.run(buildC(t, "paths", flags...))
	}
}

func TestUsersOwnPreloadStays(t *testing.T) {
	t.Setenv("LD_PRELOAD", "libm.so.6")
	wantText(t, debian.start(t, vgpu.Config{}).run("cat", "/proc/self/maps", "/proc/modules"), "/libm.so.6", "amdgpu")
}
