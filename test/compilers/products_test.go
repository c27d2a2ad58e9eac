package compilers

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// matrixTypes lists, by target, the element types for which both compilers are expected to use the matrix cores.
var matrixTypes = map[string][]string{
	"gfx908":  {"f16", "i8", "f32"},
	"gfx90a":  {"f16", "bf16", "i8", "f32"},
	"gfx942":  {"f16", "bf16", "i8", "f32", "fp8"},
	"gfx950":  {"f16", "bf16", "i8", "f32", "(fp8|f8f6f4)"},
	"gfx1100": {"f16", "bf16", "iu8"},
	"gfx1201": {"f16", "bf16", "iu8", "fp8"},
}

var tools = []string{"blocks", "memtrace", "memcheck"}

// A workload is a folder of compiled kernels, and a program that runs those of a folder and compares with NumPy.
type workload struct {
	folder, pattern string
	command         func(folder string) []string
	success         string // the end of its output
}

func (w workload) files() []string {
	return testkit.Must(filepath.Glob(filepath.Join(w.folder, w.pattern)))
}

func (w workload) run(t *testing.T, gpu, tool string) recording {
	command := w.command(w.folder)
	if gpu == "gfx950" {
		command, tool = testkit.AsGFX942(t, w.command(w.labelledAsGFX942(t, tool))...), ""
	}
	r := record(t, gpu, tool, command...)
	if !strings.HasSuffix(r.stdout, w.success) {
		t.Errorf("it printed:\n%.2000s", r.stdout)
	}
	return r
}

// labelledAsGFX942 applies the tool ahead of time, while the code still has its true name.
func (w workload) labelledAsGFX942(t *testing.T, tool string) (folder string) {
	folder = t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(w.folder)); err != nil {
		t.Fatal(err)
	}
	for _, file := range w.files() {
		file = filepath.Join(folder, filepath.Base(file))
		if tool != "" {
			wavegraft(t, "instrument", file, "--tool", tool, "-o", file)
		}
		testkit.LabelAsGFX942(t, file, file)
	}
	return folder
}

func (w workload) check(t *testing.T, gpu string) {
	var listing string
	for _, file := range w.files() {
		wavegraft(t, "verify", file)
		listing += wavegraft(t, "disasm", "--plain", file)
	}
	for _, element := range matrixTypes[gpu] {
		if !regexp.MustCompile(`v_(mfma|wmma)_\w+x\d+_?` + element).MatchString(listing) {
			t.Errorf("no matrix instruction multiplies %s", element)
		}
	}
	plain := w.run(t, gpu, "")
	// Under gfx942's name, the run cannot decode what only gfx950 has. So it reports only some kernels' counts, and can name no trace's sites.
	mislabelled := gpu == "gfx950"
	for _, tool := range tools {
		if mislabelled && tool == "memtrace" {
			continue
		}
		t.Run(tool, func(t *testing.T) {
			tooled, seen := w.run(t, gpu, tool), 0
			for _, k := range tooled.Kernels {
				if strings.HasPrefix(k.Name, "__amd_rocclr_") {
					continue
				}
				if seen++; tool == "blocks" && k.Instructions != plain.executed[k.Name] {
					t.Errorf("%s: the tool counted %d instructions, and the emulator %d", k.Name, k.Instructions, plain.executed[k.Name])
				}
				if tooled.executed[k.Name] <= plain.executed[k.Name] {
					t.Errorf("%s ran no inserted code", k.Name)
				}
			}
			if seen == 0 || seen == 1 && !mislabelled {
				t.Errorf("the report has %d of the program's kernels", seen)
			}
		})
	}
}

func onMatrixTargets(t *testing.T, prepare func(t *testing.T, gpu string) workload) {
	for gpu := range matrixTypes {
		t.Run(gpu, func(t *testing.T) {
			t.Parallel()
			prepare(t, gpu).check(t, gpu)
		})
	}
}

func ireeCompile(t *testing.T, gpu string, args ...string) []string {
	return slices.Concat([]string{testkit.Wheel(t, "bin/iree-compile"), "--iree-hal-target-device=hip", "--iree-rocm-target=" + gpu}, args)
}

func ireeRun(t *testing.T, module string, args ...string) []string {
	return slices.Concat([]string{testkit.Wheel(t, "bin/iree-run-module"), "--device=hip", "--module=" + module}, args)
}

const ireeSuccess = "[SUCCESS] all function outputs matched their expected values.\n"

func TestIREEAgreesWithNumPy(t *testing.T) {
	onMatrixTargets(t, func(t *testing.T, gpu string) workload {
		const source = "iree_products.py"
		folder := generate(t, source, []string{testkit.Wheel(t, "bin/python"), testdata(source), gpu}, ireeCompile(t, gpu, "products.mlir", "-o", "products.vmfb"))
		args := []string{"--function=products", "--expected_f32_threshold=1e-6"}
		for _, file := range testkit.Must(filepath.Glob(filepath.Join(folder, "*.npy"))) {
			if strings.HasPrefix(filepath.Base(file), "in") {
				args = append(args, "--input=@"+file)
			} else {
				args = append(args, "--expected_output=@"+file)
			}
		}
		return workload{folder, "*.vmfb", func(folder string) []string { return ireeRun(t, filepath.Join(folder, "products.vmfb"), args...) }, ireeSuccess}
	})
}

func TestTritonAgreesWithNumPy(t *testing.T) {
	onMatrixTargets(t, func(t *testing.T, gpu string) workload {
		const source = "triton_build.py"
		python := testkit.Wheel(t, "bin/python")
		folder := generate(t, source, []string{"env", "TRITON_HOME=.", python, testdata(source), gpu})
		return workload{folder, "*.hsaco", func(folder string) []string { return []string{python, testdata("triton_run.py"), folder} }, "softmax agrees with NumPy\n"}
	})
}
