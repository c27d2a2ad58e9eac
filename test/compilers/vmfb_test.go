package compilers

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// twoKernels returns a module that multiplies squares by a table, which is a segment beside its executables.
func twoKernels(t testing.TB, flags ...string) string {
	threes := strings.Repeat("3.0, ", 2047) + "4.0"
	source := fmt.Sprintf(`func.func @main(%%x: tensor<2048xf32>) -> tensor<1xf32> {
  %%table = arith.constant dense<[%s]> : tensor<2048xf32>
  %%square = arith.mulf %%x, %%x : tensor<2048xf32>
  %%kept = util.optimization_barrier %%square : tensor<2048xf32>
  %%product = arith.mulf %%kept, %%table : tensor<2048xf32>
  %%all = util.optimization_barrier %%product : tensor<2048xf32>
  %%last = tensor.extract_slice %%all[2047][1][1] : tensor<2048xf32> to tensor<1xf32>
  return %%last : tensor<1xf32>
}`, threes)
	command := slices.Concat([]string{testkit.Wheel(t, "bin/iree-compile"), "--iree-hal-target-device=hip", "--iree-rocm-target=gfx90a", "in.mlir", "-o", "out.vmfb"}, flags)
	return filepath.Join(testkit.Cached(t, "vmfb", append([]string{testkit.Wheels(t), source}, command...), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "in.mlir"), []byte(source), 0o644); err != nil {
			return err
		}
		_, err := execute(dir, command...)
		return err
	}), "out.vmfb")
}

const unlinked = "--iree-hal-link-executables=false"

func TestIREEModulesAreInstrumentedAheadOfTime(t *testing.T) {
	for name, flags := range map[string][]string{"usual": nil, "several executables": {unlinked}, "no archive": {unlinked, "--iree-vm-emit-polyglot-zip=false"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := filepath.Join(t.TempDir(), "counted.vmfb")
			wavegraft(t, "instrument", twoKernels(t, flags...), "--tool", "blocks", "-o", out)
			wavegraft(t, "verify", out)
			r := record(t, "gfx90a", "", ireeRun(t, out, "--function=main", "--input=2048xf32=5")...)
			if !strings.Contains(r.stdout, "1xf32=100\n") {
				t.Errorf("it printed:\n%s", r.stdout)
			}
			counted := 0
			for _, k := range r.Kernels {
				if strings.HasPrefix(k.Name, "main_dispatch") && k.Instructions > 0 && k.Instructions < r.executed[k.Name] {
					counted++
				}
			}
			if counted != 2 {
				t.Errorf("%d kernels counted: %+v", counted, r.Kernels)
			}
			if name != "no archive" {
				wantSoundZIP(t, out)
			}
		})
	}
}

func wantSoundZIP(t *testing.T, path string) {
	archive := testkit.Must(zip.OpenReader(path))
	defer archive.Close()
	for _, member := range archive.File {
		if _, err := io.Copy(io.Discard, testkit.Must(member.Open())); err != nil {
			t.Errorf("%s: %v", member.Name, err)
		}
	}
}

func FuzzIREEModuleGrows(f *testing.F) {
	f.Add(testkit.Must(os.ReadFile(twoKernels(f, unlinked))))
	larger := filepath.Join(f.TempDir(), "counted.vmfb")
	if _, err := execute("", testkit.Wavegraft(f), "instrument", twoKernels(f), "--tool", "blocks", "-o", larger); err != nil {
		f.Fatal(err)
	}
	code := testkit.Must(testkit.Must(container.Parse("", testkit.Must(os.ReadFile(larger)))).Entries[0].Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := container.Parse("module", data)
		if err != nil || len(file.Entries) == 0 || len(file.Damage) > 0 {
			return
		}
		out := filepath.Join(t.TempDir(), "out")
		edit := testkit.Must(file.Edit(out))
		defer edit.Close()
		if edit.Replace(file.Entries[0], code) != nil || edit.Save(t.Context()) != nil {
			return
		}
		if again, err := container.Parse("out", testkit.Must(os.ReadFile(out))); err != nil || len(again.Entries) != len(file.Entries) {
			t.Errorf("the copy has other entries: %v", err)
		}
	})
}
