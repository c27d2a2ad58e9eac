// Package selftest runs kernels with known results and counts, plain and under each tool, so that the
// owner of a real GPU learns whether wavegraft is right there. It builds the kernels itself, for any
// processor, and so needs no compiler for them.
package selftest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/launch"
	"github.com/wavegraft/wavegraft/target"
)

// Options say what to test.
type Options struct {
	// Executable is wavegraft. Each case is a process of its own, since a fault may end it.
	Executable string
	GPU        target.ID
	Virtual    bool
	Tools      []string
	// Dir gets a folder for each kernel, with its dump and with what each case left.
	Dir string
	// Patience is how long a case may take.
	Patience time.Duration
}

// plain heads the column of the cases with no tool.
const plain = "plain"

// ErrFailed means that the table shows a failure.
var ErrFailed = errors.New("the self-test failed")

var errHung = errors.New("it did not end in time")

// Run tests one GPU, and prints the table row by row.
func Run(ctx context.Context, w io.Writer, o Options) error {
	t := newTable(w, o)
	hung := map[string]bool{}
	for _, r := range recipesFor(o.GPU.Processor) {
		s, err := prepare(r, o)
		if err != nil {
			return err
		}
		t.begin(r)
		runs := true
		for _, tool := range t.columns {
			// A tool cannot be judged on a kernel that fails alone, and one hang is enough to wait for.
			if runs = runs && !hung[plain]; !runs || hung[tool] {
				t.skip(tool)
				continue
			}
			err := s.try(ctx, tool)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			t.add(tool, err)
			runs, hung[tool] = tool != plain || err == nil, errors.Is(err, errHung)
		}
	}
	return t.finish()
}

// subject is a kernel whose launch lies on disk as a dump.
type subject struct {
	*kernel
	Options
	want *expected
	dir  string
}

var (
	inputRegion  = dump.Region{ID: 0}
	outputRegion = dump.Region{ID: 1}
)

func prepare(r recipe, o Options) (*subject, error) {
	k, err := build(r, o.GPU.Processor)
	if err != nil {
		return nil, err
	}
	s := &subject{k, o, k.model(), filepath.Join(o.Dir, o.GPU.Processor.Name+"-"+r.name)}
	in, _ := binary.Append(nil, binary.LittleEndian, s.want.input) // words have a fixed size
	out := make([]byte, 4*k.items())
	manifest := fmt.Appendf(nil, "kernel %s\nlaunch %d 1 1 %d 1 1 0\nargs 16\nalloc 0 0x10000000 %d\nalloc 1 0x20000000 %d\npointer 0 0 0\npointer 8 1 0\n",
		k.name, k.groups, k.group, len(in), len(out))
	if err := os.MkdirAll(s.path("dump"), 0o777); err != nil {
		return nil, err
	}
	for name, data := range map[string][]byte{
		dump.ManifestFile: manifest, dump.ArgsFile: make([]byte, 16), dump.CodeFile: k.image,
		inputRegion.File(): in, outputRegion.File(): out,
	} {
		if err := os.WriteFile(filepath.Join(s.path("dump"), name), data, 0o666); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *subject) path(name string) string { return filepath.Join(s.dir, name) }

// try launches the kernel under a tool, and compares all that comes of it with the model.
func (s *subject) try(ctx context.Context, tool string) error {
	memory, results := s.path(tool+"-memory"), s.path(tool+"-results")
	args := []string{"replay", s.path("dump"), "--code", filepath.Join(s.path("dump"), dump.CodeFile), "-o", memory, "--iterations", "0", "--runtime", "--gpu", "real"}
	if s.Virtual {
		args[len(args)-1] = s.GPU.String()
	}
	if tool != plain {
		args = append(args, "--tool", tool, "--results", results)
	}
	err := s.execute(ctx, args, s.path(tool+".log"))
	exit, _ := errors.AsType[*exec.ExitError](err)
	if found := s.overrun && tool == "memcheck" && exit != nil && exit.ExitCode() == 1; err != nil && !found {
		return err
	}
	if err := s.checkOutput(filepath.Join(memory, outputRegion.File())); err != nil || tool == plain {
		return err
	}
	return s.checkResults(tool, results)
}

func (s *subject) execute(ctx context.Context, args []string, log string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, s.Executable, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"GRID_X", "GRID_Y", "PREP_GRID", "DBG_GLOBAL"}, name) // replay would obey them
	})
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = 2 * launch.Grace
	output, err := command.CombinedOutput()
	switch {
	case err != nil && ctx.Err() != nil:
		err = fmt.Errorf("%w (%v)", errHung, s.Patience)
	case err != nil:
		const most = 8
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		err = fmt.Errorf("%w\n%s", err, strings.Join(lines[:min(len(lines), most)], "\n"))
	}
	return errors.Join(err, os.WriteFile(log, fmt.Appendf(nil, "%s\n%s", command, output), 0o666))
}
