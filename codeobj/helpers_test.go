package codeobj_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// source has inlining two deep, a callee, LDS, scratch, a pointer in data and an undefined symbol.
const source = `
__device__ int total;
__device__ int *pointer = &total;
extern __device__ __attribute__((weak, visibility("default"))) int outside;
__device__ inline int square(int x) { return x * x + pointer[x]; }
__device__ inline int sum(const int *p, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) s += square(p[i]);
  return s;
}
__device__ __attribute__((noinline)) int callee(int x) {
  volatile int frame[9];
  frame[x] = x;
  return frame[x / 3] + outside;
}
extern "C" __global__ void __launch_bounds__(256) first(int *p, int n, char c) {
  __shared__ volatile int shared[100];
  shared[n] = sum(p, n);
  p[__builtin_amdgcn_workgroup_id_y()] = callee(shared[c]);
}
extern "C" __global__ void second(float *p) {
  p[__builtin_amdgcn_workitem_id_x()] *= 3;
}
`

func parse(t testing.TB, image []byte) *codeobj.Object {
	t.Helper()
	o, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func compile(t testing.TB, target string, flags ...string) *codeobj.Object {
	t.Helper()
	return parse(t, testkit.CompileKernel(t, target, source, flags...))
}

func save(t testing.TB, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// run returns a program's output. Anything on its standard error, such as a warning, fails the test.
func run(t testing.TB, input, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(program, args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	out, err := command.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s %v: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

// llvm runs one of LLVM's tools on an object.
func llvm(t testing.TB, tool string, o *codeobj.Object, args ...string) string {
	t.Helper()
	return run(t, "", testkit.LLVM(t, tool), append(args, save(t, "object", o.Image()))...)
}

func objcopy(t testing.TB, o *codeobj.Object, args ...string) *codeobj.Object {
	t.Helper()
	return parse(t, []byte(run(t, string(o.Image()), testkit.LLVM(t, "llvm-objcopy"), append(args, "-", "-")...)))
}

// shipped returns the largest code object that a library has for a target.
func shipped(t testing.TB, library, target string) []byte {
	t.Helper()
	file, err := container.Open(library)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	entries := file.Select(target)
	largest := entries[0]
	for _, entry := range entries {
		if entry.Size > largest.Size {
			largest = entry
		}
	}
	image, err := largest.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return image
}

// compileOld builds the versions that LLVM 22 no longer writes, with the clang that hipcc uses.
func compileOld(t testing.TB, version string) *codeobj.Object {
	t.Helper()
	const kernel = `kernel __attribute__((reqd_work_group_size(8, 4, 2)))
void old(char c, global int *p, local int *l, int n) {
  local volatile int shared[25];
  volatile int frame[9];
  frame[n] = shared[c];
  p[0] = frame[l[0]];
}`
	return parse(t, []byte(run(t, kernel, testkit.Tool(t, "clang-15"), "-x", "cl", "-", "-o", "/dev/stdout", "-O2",
		"--target=amdgcn-amd-amdhsa", "-mcpu=gfx900:xnack+", "-nogpulib", "-mcode-object-version="+version)))
}
