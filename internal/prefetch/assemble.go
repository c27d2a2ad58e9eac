package prefetch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// assemble returns the code object that llvm-mc makes of the assembly.
func (r *run) assemble(ctx context.Context, s *source) ([]byte, error) {
	id, err := r.targetOf(s)
	if err != nil {
		return nil, err
	}
	if id.Processor == nil {
		return nil, s.errorf(1, "it has no .amdgcn_target: name its GPU with --objdump-mcpu")
	}
	assembler, ok := findAssembler(r.Objdump)
	if !ok {
		return nil, fmt.Errorf("%s: its addresses must come from --object or from llvm-mc, which was not found: put it on PATH, or name the llvm-objdump beside it with --objdump-path", s.path)
	}
	var image, messages bytes.Buffer
	command := exec.CommandContext(ctx, assembler, "-triple=amdgcn-amd-amdhsa", "-mcpu="+id.Processor.Name, "-filetype=obj", "-I", filepath.Dir(s.path), "-o", "-")
	if strings.Contains(s.text, ".amdhsa_wavefront_size32 0") {
		command.Args = append(command.Args, "-mattr=+wavefrontsize64")
	}
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(strings.TrimPrefix(s.text, byteOrderMark)), &image, &messages
	if err := command.Run(); err != nil {
		text := strings.ReplaceAll(messages.String()[:min(messages.Len(), 2000)], "<stdin>", s.path)
		return nil, fmt.Errorf("%s: %s failed: %w\n%s", s.path, assembler, err, strings.TrimSpace(text))
	}
	return image.Bytes(), nil
}

// findAssembler looks beside objdump if that is given. Otherwise it takes ROCm's, then the newest
// of Debian's, then any on PATH: an old LLVM does not know gfx12.
func findAssembler(objdump string) (string, bool) {
	candidates, _ := filepath.Glob("/usr/lib/llvm-[0-9][0-9]/bin/llvm-mc")
	slices.Reverse(candidates)
	candidates = slices.Concat([]string{cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm") + "/llvm/bin/llvm-mc"}, candidates, []string{"llvm-mc"})
	if dir, name := filepath.Split(objdump); objdump != "" {
		candidates = []string{dir + "llvm-mc" + strings.TrimPrefix(name, "llvm-objdump"), dir + "llvm-mc"}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, true
		}
	}
	return "", false
}
