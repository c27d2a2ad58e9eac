package host_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

const patience = 2 * time.Minute

// The client launches each of these with (words, number).
const kernels = `
#define LANE __builtin_amdgcn_workitem_id_x()
extern "C" __global__ void step(unsigned *words, unsigned number) {
  if (LANE == 0) words[0] = words[0] * 31 + number;
}
extern "C" __global__ void work(volatile unsigned *words, unsigned number) {
  for (unsigned i = 0; i < ROUNDS + LANE % 3; i++) words[8 + LANE] = i;
}
extern "C" __global__ void spin(volatile unsigned *words, unsigned number) {
  while (!words[1]) __builtin_amdgcn_s_sleep(100);
}`

func writeFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	// A child that another test forks meanwhile would hold the file open, and it could not be executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, data, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func compileModule(t testing.TB, target, source string, flags ...string) string {
	t.Helper()
	image := testkit.CompileKernel(t, target, source, append([]string{"-mcode-object-version=4", "-gline-tables-only"}, flags...)...)
	return writeFile(t, filepath.Join(t.TempDir(), "module.co"), image)
}

func module(t testing.TB) string { return compileModule(t, "gfx908", kernels, "-DROUNDS=5") }

// compileC builds C source with the system's compiler.
func compileC(t testing.TB, name, source string, flags ...string) string {
	t.Helper()
	return filepath.Join(testkit.Cached(t, name, append([]string{source}, flags...), func(dir string) error {
		command := exec.Command("cc", append([]string{"-Wall", "-Wextra", "-Werror", "-xc", "-", "-xnone", "-o", name}, flags...)...)
		command.Dir, command.Stdin = dir, strings.NewReader(source)
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}), name)
}

func client(t testing.TB) string {
	return compileC(t, "client", string(readFile(t, "testdata/client.c")), "-ldl")
}

func scenes(t testing.TB, flags ...string) string {
	return testkit.Hipcc(t, "testdata/scenes.hip", append([]string{"-O2", "-gline-tables-only", "-pthread"}, flags...)...)
}

// script returns the command line on which the client loads the usual module and acts out words.
func script(t testing.TB, words string) []string {
	return append([]string{client(t), "load", module(t)}, strings.Fields(words)...)
}

// invocation is one call of wavegraft, in a folder of its own and with temporary files of its own.
type invocation struct {
	t testing.TB
	*exec.Cmd
	temporary      string
	stdout, stderr bytes.Buffer
}

func wavegraft(t testing.TB, args ...string) *invocation {
	t.Helper()
	program := testkit.Wavegraft(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	v := &invocation{t: t, Cmd: exec.CommandContext(ctx, program, args...), temporary: t.TempDir()}
	v.Dir, v.Env = t.TempDir(), append(os.Environ(), "TMPDIR="+v.temporary)
	v.Stdout, v.Stderr = &v.stdout, &v.stderr
	v.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	v.WaitDelay = 10 * time.Second
	return v
}

// run prepares `wavegraft run` on a virtual gfx908, with results in out.
func run(t testing.TB, flags string, command ...string) *invocation {
	t.Helper()
	return wavegraft(t, slices.Concat([]string{"run", "--gpu", "gfx908", "-o", "out"}, strings.Fields(flags), []string{"--"}, command)...)
}

func (v *invocation) with(env ...string) *invocation {
	v.Env = append(v.Env, env...)
	return v
}

// start returns the program's standard input and output.
func (v *invocation) start() (io.WriteCloser, *bufio.Reader) {
	v.t.Helper()
	v.Stdout = nil
	input, _ := v.StdinPipe()
	output, _ := v.StdoutPipe()
	if err := v.Start(); err != nil {
		v.t.Fatal(err)
	}
	return input, bufio.NewReader(output)
}

// exits waits, and checks the status as a shell would give it and that no temporary file is left.
func (v *invocation) exits(want int) *invocation {
	v.t.Helper()
	if v.Process == nil {
		if err := v.Start(); err != nil {
			v.t.Fatal(err)
		}
	}
	_ = v.Wait()
	got := v.ProcessState.ExitCode()
	if status := v.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		got = 128 + int(status.Signal())
	}
	if got != want {
		v.t.Fatalf("%q: status %d, want %d\n%s%s", v.Args, got, want, &v.stdout, &v.stderr)
	}
	if left, _ := os.ReadDir(v.temporary); len(left) > 0 {
		v.t.Errorf("temporary files are left: %v", left)
	}
	return v
}

func (v *invocation) says(parts ...string) *invocation {
	v.t.Helper()
	for _, part := range parts {
		if !strings.Contains(v.stderr.String(), part) {
			v.t.Errorf("standard error lacks %q:\n%s", part, &v.stderr)
		}
	}
	return v
}

func (v *invocation) prints(want string) *invocation {
	v.t.Helper()
	if got := v.stdout.String(); got != want {
		v.t.Errorf("standard output is %q, want %q", got, want)
	}
	return v
}

func (v *invocation) results() *results.Results {
	v.t.Helper()
	r, err := results.Read(filepath.Join(v.Dir, "out"))
	if err != nil {
		v.t.Fatal(err)
	}
	return r
}

// counts are a kernel's dispatches, waves and instructions.
type counts [3]uint64

func (v *invocation) counts() map[string]counts {
	v.t.Helper()
	all := make(map[string]counts)
	for _, k := range v.results().Kernels {
		all[k.Name] = counts{k.Dispatches, k.Waves, k.Instructions}
	}
	return all
}

// stats sums what the emulator wrote for `--stats stats`.
func (v *invocation) stats() map[string]counts {
	v.t.Helper()
	all := make(map[string]counts)
	for line := range bytes.Lines(readFile(v.t, filepath.Join(v.Dir, "stats"))) {
		var d struct {
			Kernel              string
			Waves, Instructions uint64
			Seconds             float64
		}
		if err := json.Unmarshal(line, &d); err != nil || d.Seconds <= 0 {
			v.t.Fatalf("--stats line %q: %v", line, err)
		}
		sum := all[d.Kernel]
		all[d.Kernel] = counts{sum[0] + 1, sum[1] + d.Waves, sum[2] + d.Instructions}
	}
	return all
}

// recorded checks a kernel's dispatches and whether the results are complete.
func (v *invocation) recorded(kernel string, dispatches uint64, complete bool) *invocation {
	v.t.Helper()
	if got := v.counts()[kernel][0]; got != dispatches || v.results().Complete != complete {
		v.t.Errorf("want %d dispatches of %s and complete=%v; got:\n%s", dispatches, kernel, complete, &v.stderr)
	}
	return v
}

// awaitWord reads a line that the client's "say" printed, and returns the client's process id.
func awaitWord(t testing.TB, output *bufio.Reader, word string) (pid int) {
	t.Helper()
	line, err := output.ReadString('\n')
	if !strings.HasPrefix(line, word) {
		t.Fatalf("read %q (%v), want %q", line, err, word)
	}
	_, _ = fmt.Sscan(strings.TrimPrefix(line, word), &pid)
	return pid
}

// The fields of /proc/PID/stat that follow the name.
const (
	stateField = iota
	parentField
	groupField
)

func status(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
}

// state returns the letter that ps shows for a process. One that is gone counts as a zombie, 'Z'.
func state(pid int) byte { return append(status(pid), "Z")[stateField][0] }

// processesWhere returns the living processes that have a value in a field.
func processesWhere(field, value int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if fields := status(pid); len(fields) > field && fields[stateField] != "Z" && fields[field] == strconv.Itoa(value) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func awaitTrue(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 4); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
