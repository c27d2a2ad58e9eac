package hipcc

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func rocm() string { return cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm") }

func firstInstalled(names ...string) (string, bool) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// NewestClang returns the path of the newest clang that is installed.
func NewestClang() (string, bool) {
	const newest, oldest, likeROCms = 40, 14, 19
	var names []string
	for version := newest; version >= oldest; version-- {
		if version == likeROCms {
			names = append(names, "amdclang", filepath.Join(rocm(), "llvm", "bin", "clang"))
		}
		names = append(names, fmt.Sprint("clang-", version))
	}
	return firstInstalled(append(names, "clang")...)
}

// compiler is the path of hipcc, or of a clang, which is given none of ROCm's headers and libraries.
type compiler string

func (c compiler) isHipcc() bool { return strings.Contains(filepath.Base(string(c)), "hipcc") }

// compilers returns the one that the user names, or else those that are installed, best first.
func compilers() ([]compiler, error) {
	if name := os.Getenv("WAVEGRAFT_HIPCC"); name != "" {
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("WAVEGRAFT_HIPCC: %w", err)
		}
		return []compiler{compiler(path)}, nil
	}
	hipcc, _ := firstInstalled("hipcc", filepath.Join(rocm(), "bin", "hipcc"))
	clang, _ := NewestClang()
	return slices.DeleteFunc([]compiler{compiler(hipcc), compiler(clang)}, func(c compiler) bool { return c == "" }), nil
}
