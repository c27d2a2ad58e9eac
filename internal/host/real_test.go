package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
)

// Here the virtual GPU plays the machine's hardware: the run takes the path for real GPUs and has no hold on it.
func TestTheRealPathNeedsNothingOfTheEmulator(t *testing.T) {
	command := script(t, "launch work 3 wait")
	want := run(t, "--stats stats", command...).exits(0).stats()["work"]

	id, _ := target.Parse("gfx908")
	library, err := cc.Library("shim", shim.Source)
	if err != nil {
		t.Fatal(err)
	}
	gpu, err := vgpu.Start(vgpu.Config{Target: id, Dir: t.TempDir(), Shim: library})
	if err != nil {
		t.Fatal(err)
	}
	defer gpu.Close()
	for _, variable := range gpu.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	root := t.TempDir()
	node := filepath.Join(root, "sys/devices/virtual/kfd/kfd/topology/nodes/1")
	if err := errors.Join(os.MkdirAll(node, 0o755), os.Mkdir(root+"/dev", 0o755)); err != nil {
		t.Fatal(err)
	}
	writeFile(t, node+"/properties", []byte("simd_count 480\ngfx_target_version 90008\n"))
	writeFile(t, root+"/dev/kfd", nil)

	outcome, err := host.Run(host.Options{
		Command: command, Machine: system.Machine{Root: root}, Tools: []tool.Tool{blocks.Tool{}}, Output: t.TempDir(), Log: t.Output(),
	})
	if err != nil || outcome.Exit.Status != 0 || len(outcome.Results.Kernels) != 1 {
		t.Fatalf("got %+v, %v", outcome, err)
	}
	r, k := outcome.Results, outcome.Results.Kernels[0]
	if r.GPU != (results.GPU{Target: "gfx908"}) || (counts{k.Dispatches, k.Waves, k.Instructions}) != want {
		t.Errorf("got %+v and %+v, want %v", r.GPU, k, want)
	}
}
