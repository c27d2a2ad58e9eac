//go:build linux

// Package llvmplugin builds the LLVM pass plugin that compiles memtrace's probes into a program.
package llvmplugin

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/hostcall"
)

//go:embed source
var files embed.FS

// The release of LLVM that the plugin is written for, and the program that says where it lies.
const (
	Release       = "22"
	DefaultConfig = "llvm-config-" + Release
)

const installHint = "sudo apt install clang-" + Release + " llvm-" + Release + "-dev"

// Build returns the path of the plugin for the LLVM that an llvm-config describes. It is built once, with that LLVM's clang.
func Build(llvmConfig string) (string, error) {
	answer, err := exec.Command(llvmConfig, "--version", "--bindir", "--includedir", "--has-rtti").Output()
	if err != nil {
		return "", fmt.Errorf("the plugin needs LLVM %s (%s): %s: %w", Release, installHint, llvmConfig, err)
	}
	lines := strings.Split(strings.TrimSpace(string(answer)), "\n")
	if len(lines) != 4 || !strings.HasPrefix(lines[0], Release+".") {
		return "", fmt.Errorf("the plugin needs LLVM %s, and %s gives the version %q", Release, llvmConfig, lines[0])
	}
	clang, headers, rtti := filepath.Join(lines[1], "clang++"), lines[2], "-fno-rtti"
	if lines[3] == "YES" {
		rtti = "-frtti"
	}
	commands := [][]string{
		{
			"--target=amdgcn-amd-amdhsa", "-nogpulib", "-Xclang", "-mcode-object-version=none", "-fconvergent-functions", "-fno-exceptions",
			"-std=c++17", "-O2", "-I.", "-emit-llvm", "-c", "-x", "c++", "trace.hip", "-o", "trace.bc",
		},
		{"-std=c++17", rtti, "-shared", "-fPIC", "-isystem", headers, "plugin.cpp", "bitcode.s", "-o", cc.Output},
	}
	source, err := fs.Sub(files, "source")
	if err != nil {
		return "", err
	}
	return cc.Cached("llvm-plugin", source, fmt.Sprint(lines, commands, hostcall.Header), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "wavegraft.h"), []byte(hostcall.Header), 0o600); err != nil {
			return err
		}
		for _, args := range commands {
			command := exec.Command(clang, args...)
			command.Dir = dir
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w (%s)\n%s", clang, err, installHint, output)
			}
		}
		return nil
	})
}
