package vgpu_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
	"github.com/wavegraft/wavegraft/target"
)

// platform is a GPU under one of the two runtimes.
type platform struct {
	target string
	rocm6  bool
}

var (
	debian = platform{"gfx908", false}
	conda  = platform{"gfx942", true}
)

func (p platform) String() string {
	if p.rocm6 {
		return "rocm6/" + p.target
	}
	return "rocm5/" + p.target
}

// onPlatforms runs test on Debian's gfx908 and on the given others, or in a full run on each
// platform whose queues or scratch differ.
func onPlatforms(t *testing.T, test func(*testing.T, platform), others ...platform) {
	platforms := append([]platform{debian}, others...)
	if testkit.Full() {
		platforms = []platform{debian, {"gfx1030", false}, conda, {"gfx1100", true}, {"gfx1201", true}}
	}
	for _, p := range platforms {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// build compiles a HIP program of testdata.
func (p platform) build(t testing.TB, name string) string {
	source := filepath.Join("testdata", name+".hip")
	if p.rocm6 {
		return testkit.Clang(t, source, p.target, "-std=c++17")
	}
	return testkit.Hipcc(t, source, "--offload-arch="+p.target, "-O2", "-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror")
}

// buildC compiles a C program of testdata.
func buildC(t *testing.T, name string, flags ...string) string {
	program := filepath.Join(t.TempDir(), name)
	arguments := slices.Concat([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", program, "testdata/" + name + ".c"}, flags)
	if output, err := exec.Command(testkit.Tool(t, "cc"), arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// machine is a virtual GPU that remembers what it reported.
type machine struct {
	*vgpu.GPU
	t   testing.TB
	env []string

	mu         sync.Mutex
	dispatches []vgpu.Dispatch
	faults     []vgpu.Fault
	killLast   context.CancelFunc
}

// start makes a machine from config, in which it fills what is missing.
func (p platform) start(t testing.TB, config vgpu.Config) *machine {
	m := &machine{t: t}
	config.Target = testkit.Must(target.Parse(p.target))
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	if config.Shim == "" {
		config.Shim = testkit.Must(cc.Library("shim", shim.Source))
	}
	config.OnDispatch = func(d vgpu.Dispatch) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dispatches = append(m.dispatches, d)
	}
	config.OnFault = func(f vgpu.Fault) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.faults = append(m.faults, f)
		// ROCm 5.2 does not always abort a program that keeps polling a stream.
		time.AfterFunc(5*time.Second, m.killLast)
	}
	m.GPU = testkit.Must(vgpu.Start(config))
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	m.env = append(os.Environ(), m.Env()...)
	if p.rocm6 {
		m.env = append(m.env, "LD_LIBRARY_PATH="+filepath.Join(testkit.ROCm6(t), "lib"))
	}
	return m
}

func (m *machine) reports() ([]vgpu.Dispatch, []vgpu.Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.dispatches), slices.Clone(m.faults)
}

func (m *machine) command(program string, arguments ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	m.t.Cleanup(cancel)
	m.mu.Lock()
	m.killLast = cancel
	m.mu.Unlock()
	command := exec.CommandContext(ctx, program, arguments...)
	command.Env, command.Dir, command.WaitDelay = m.env, m.t.TempDir(), time.Minute
	return command
}

// run runs a program that must succeed, and returns all that it printed.
func (m *machine) run(program string, arguments ...string) string {
	m.t.Helper()
	output, err := m.command(program, arguments...).CombinedOutput()
	if err != nil {
		_, faults := m.reports()
		m.t.Fatalf("%s: %v\n%s\nfaults: %v", program, err, output, faults)
	}
	return string(output)
}

// runUntil starts a program, and returns once it has printed the given line.
func (m *machine) runUntil(line, program string, arguments ...string) (*exec.Cmd, *strings.Builder) {
	m.t.Helper()
	command, stderr := m.command(program, arguments...), new(strings.Builder)
	command.Stderr = stderr
	lines := bufio.NewScanner(testkit.Must(command.StdoutPipe()))
	if err := command.Start(); err != nil {
		m.t.Fatal(err)
	}
	for lines.Scan() {
		if lines.Text() == line {
			return command, stderr
		}
	}
	m.t.Fatalf("%s ended early: %v\n%s", program, command.Wait(), stderr)
	return nil, nil
}

func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}
