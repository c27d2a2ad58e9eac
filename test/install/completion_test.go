package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// pressTab has bash complete a command line with the script that wavegraft prints.
const pressTab = `
source /usr/share/bash-completion/bash_completion
source <(wavegraft completion bash)
compopt() { :; }
COMP_LINE=$1 COMP_POINT=${#1}
read -ra COMP_WORDS <<<"$1"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_TYPE=37
__start_wavegraft
printf '%s\n' "${COMPREPLY[@]}"
`

func TestBashCompletes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	code := testkit.CompileKernel(t, "gfx90a", `
namespace blas { template <class T> __global__ void scale(T *x) { *x *= 2; } template __global__ void scale(int *); }
extern "C" __global__ void shift() {}
__global__ void odd() __asm__("s$(date)");
__global__ void odd() {}`)
	if err := os.WriteFile(filepath.Join(dir, "code.co"), code, 0o644); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"dis":                       "disasm",
		"run --tool b":              "blocks",
		"instrument x --tool op":    "opcodes",
		"run --gpu gfx95":           "gfx950",
		"run --gpu r":               "real",
		"report --format j":         "json",
		"ls --target gfx120":        "gfx1200 gfx1201",
		"ls --runs-on gfx95":        "gfx950",
		"disasm code.co --target ":  "gfx90a",
		"disasm code.co --kernel s": "scale shift",
		"verify --ignore dr":        "drain",
		"run --count ":              "",
	} {
		bash := exec.Command("bash", "-c", pressTab, "bash", "wavegraft "+line)
		bash.Dir, bash.Env = dir, []string{"PATH=" + filepath.Dir(testkit.Wavegraft(t)) + ":/usr/bin:/bin"}
		output, err := bash.CombinedOutput()
		if got := strings.Join(slices.Sorted(strings.FieldsSeq(string(output))), " "); err != nil || got != want {
			t.Errorf("wavegraft %s<Tab> offers %q (%v), want %q", line, got, err, want)
		}
	}
}
