// Package system finds out what a machine and a program have and need, and which GPU suits both.
package system

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/target"
)

// InstallRuntime is the advice for a machine without AMD's runtimes.
const InstallRuntime = "install AMD's runtimes (sudo apt install libamdhip64-dev, or ROCm), " +
	"or add the folder that holds them to LD_LIBRARY_PATH"

const runtimeLibrary = "libhsa-runtime64.so"

// ErrNoGPU means that the machine has no AMD GPU with a driver.
var ErrNoGPU = errors.New("no AMD GPU was found")

// Machine is a Linux system, seen through its files.
type Machine struct {
	Root string // where its files lie; "" for this machine
}

// GPUs returns the real GPUs that this user can run kernels on, as the runtime will order and name
// them. One that wavegraft does not know has the zero ID. The error is ErrNoGPU, or says how to get access.
func (m Machine) GPUs() ([]target.ID, error) {
	nodes, _ := filepath.Glob(m.Root + "/sys/devices/virtual/kfd/kfd/topology/nodes/*/properties")
	slices.SortStableFunc(nodes, func(a, b string) int { return len(a) - len(b) }) // node 10 comes after node 9
	var gpus []target.ID
	for _, node := range nodes {
		properties := readProperties(node)
		if properties["simd_count"] == 0 { // a CPU
			continue
		}
		gpus = append(gpus, target.ID{Processor: processorOf(properties["gfx_target_version"])})
	}
	if len(gpus) == 0 {
		return nil, ErrNoGPU
	}
	switch err := unix.Access(m.Root+"/dev/kfd", unix.R_OK|unix.W_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is an AMD GPU but no /dev/kfd: start the container with --device /dev/kfd --device /dev/dri")
	case err != nil:
		return nil, fmt.Errorf("there is an AMD GPU, but /dev/kfd: %w: run 'sudo usermod -aG render,video $USER' and log in again", err)
	}
	return gpus, nil
}

// processorOf returns what the runtime takes a GPU for, or nil. Owners of cards that ROCm's libraries
// lack code for often give them the version of a relative.
func processorOf(version int) *target.Processor {
	var major, minor, stepping int
	if _, err := fmt.Sscanf(os.Getenv("HSA_OVERRIDE_GFX_VERSION"), "%d.%d.%d", &major, &minor, &stepping); err != nil {
		major, minor, stepping = version/10000, version/100%100, version%100
	}
	processor, _ := target.ByVersion(major, minor, stepping)
	return processor
}

func readProperties(path string) map[string]int {
	text, _ := os.ReadFile(path) // a node that is not ours to read is not ours to use
	properties := make(map[string]int)
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		properties[name], _ = strconv.Atoi(value)
	}
	return properties
}

// Runtime returns the path of the HSA runtime that a program would most likely open, or "".
func (m Machine) Runtime() string { return m.Library(runtimeLibrary + ".1") }

// Library returns the path of one of ROCm's libraries, given by a pattern for its file name, or "".
func (m Machine) Library(pattern string) string {
	dirs := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	for _, variable := range []string{"ROCM_PATH", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			dirs = append(dirs, prefix+"/lib")
		}
	}
	for _, dir := range append(dirs, "/opt/rocm/lib", "/usr/local/lib", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib") {
		if found, _ := filepath.Glob(filepath.Join(m.Root+dir, pattern)); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}
