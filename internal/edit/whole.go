package edit

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/target"
)

var (
	targetDirective = regexp.MustCompile(`(?m)^\s*\.amdgcn_target\s+"([^"]+)"`)
	wave64Directive = regexp.MustCompile(`(?m)^\s*\.amdhsa_wavefront_size32\s+0`)
)

// Target returns the GPU that the source states, or the zero ID.
func (s Source) Target() (id target.ID) {
	if match := targetDirective.FindSubmatch(s.Text); match != nil {
		id, _ = target.Parse(string(match[1])) // the assembler will name a wrong one
	}
	return id
}

// Whole reports whether the source has metadata, as a compiler's output does and an edited kernel does not.
func (s Source) Whole() bool { return bytes.Contains(s.Text, []byte(".amdgpu_metadata")) }

// Link makes a code object of the source alone.
func (s Source) Link(ctx context.Context, id target.ID) (result *Result, err error) {
	if s.Clang == "" {
		if s.Clang, err = findClang(); err != nil {
			return nil, err
		}
	}
	lanes := id.Processor.Lanes
	if wave64Directive.Match(s.Text) {
		lanes = 64
	}
	assembled, warnings, err := s.assemble(ctx, &codeobj.Object{Target: id}, lanes)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "wavegraft-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	input, output := filepath.Join(dir, "kernel.o"), filepath.Join(dir, "kernel.hsaco")
	if err := os.WriteFile(input, assembled.Image(), 0o600); err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, s.Clang, "--target=amdgcn-amd-amdhsa", "-mcpu="+id.String(), "-nogpulib", input, "-o", output)
	if said, err := command.CombinedOutput(); err != nil {
		return nil, &AssemblerError{Clang: s.Clang, Output: strings.ReplaceAll(string(said), input, s.Path), Err: err}
	}
	image, err := os.ReadFile(output)
	return &Result{Image: image, Warnings: warnings}, err
}
