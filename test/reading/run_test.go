package reading

import (
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func TestHIPRunsTheReplacedCode(t *testing.T) {
	dir := t.TempDir()
	program := testkit.Hipcc(t, "testdata/answer.hip")
	larger := testkit.CompileKernel(t, "gfx908", `
		__device__ int table[30000] = {1, 2, 42};
		extern "C" __global__ void answer(int *out) { *out = table[*out]; }`, "-mcode-object-version=4")
	smaller := testkit.CompileKernel(t, "gfx908", `extern "C" __global__ void answer(int *out) { *out = 7; }`, "-mcode-object-version=4")
	for want, code := range map[string][]byte{"42": larger, "7": smaller} {
		wavegraft(t, 0, "replace", program, "--target", "gfx908", "--with", write(t, dir+"/new.hsaco", code), "-o", dir+"/app")
		if got := wavegraft(t, 0, "run", "--gpu", "gfx908", "-o", t.TempDir()+"/results", "--", dir+"/app").stdout; strings.TrimSpace(got) != want {
			t.Errorf("the program printed %q, want %s", got, want)
		}
	}
}
