package conform

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
)

// onTargets runs test on the given targets, or in a full run on one of each generation.
func onTargets(t *testing.T, names []string, test func(t *testing.T, name string)) {
	if testkit.Full() {
		names = []string{"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

func pipe(input, program string, arguments ...string) ([]byte, error) {
	command, stderr := exec.Command(program, arguments...), new(strings.Builder)
	command.Stdin, command.Stderr = strings.NewReader(input), stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.2000s", program, err, stderr)
	}
	return output, nil
}

// cachedText returns what produce gives in a folder of its own, and keeps it for as long as the program and key stay the same.
func cachedText(t *testing.T, program string, key []string, produce func(dir string) ([]byte, error)) string {
	dir := testkit.Cached(t, "conform", append(key, testkit.Stamp(t, program)), func(dir string) error {
		text, err := produce(dir)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "output"), text, 0o600)
	})
	return string(testkit.Must(os.ReadFile(filepath.Join(dir, "output"))))
}

// filter returns what a program makes of its input.
func filter(t *testing.T, input, program string, arguments ...string) string {
	return cachedText(t, program, append([]string{input}, arguments...), func(string) ([]byte, error) {
		return pipe(input, program, arguments...)
	})
}

// onHost compiles a C++ program without optimisation, and returns what it prints.
func onHost(t *testing.T, source, input string, flags ...string) string {
	compiler := testkit.LLVM(t, "clang++")
	return cachedText(t, compiler, append([]string{source, input}, flags...), func(dir string) ([]byte, error) {
		program := filepath.Join(dir, "program")
		if _, err := pipe(source, compiler, append([]string{"-x", "c++", "-", "-o", program}, flags...)...); err != nil {
			return nil, err
		}
		return pipe(input, program)
	})
}

// loaded is a code object on a GPU of its target.
type loaded struct {
	gpu    *direct.GPU
	module *direct.Module
}

func load(t *testing.T, image []byte) loaded {
	object := testkit.Must(codeobj.Parse(image))
	gpu := testkit.Must(direct.New(object.Target))
	module, err := gpu.Load(object, nil)
	if err != nil {
		t.Fatal(err)
	}
	return loaded{gpu, module}
}

// run launches a kernel whose two arguments point to copies of in and out.
func (l loaded) run(name string, items, group int, in, out any) error {
	kernel, err := l.module.Kernel(name)
	if err != nil {
		return err
	}
	input, output := l.gpu.Alloc(binary.Size(in)), l.gpu.Alloc(binary.Size(out))
	defer l.gpu.Free(input)
	defer l.gpu.Free(output)
	testkit.Must(binary.Encode(input.Bytes, binary.LittleEndian, in))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := l.gpu.Launch(ctx, kernel, direct.Line(items, group), input, output); err != nil {
		return err
	}
	_, err = binary.Decode(output.Bytes, binary.LittleEndian, out)
	return err
}
