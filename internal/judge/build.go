package judge

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

//go:embed lift
var source embed.FS

// lifter returns the path of the judge's program, which is built once for each version of its source.
func lifter(t testing.TB) string {
	t.Helper()
	ar := testkit.LLVM(t, "llvm-ar")
	root := filepath.Dir(filepath.Dir(ar))
	lib := filepath.Join(root, "lib")
	tables := filepath.Join(lib, "libLLVMAMDGPUUtils.a")
	// The shared LLVM hides the opcode and operand tables, so they come from the static library,
	// without that object's constructors: they would register LLVM's options a second time.
	const member = "AMDGPUBaseInfo.cpp.o"
	commands := [][]string{
		{ar, "x", tables, member},
		{testkit.LLVM(t, "llvm-objcopy"), "--wildcard", "--remove-section=*.init_array*", member},
		{
			testkit.Tool(t, "c++"), "-O1", "-std=c++17", "-fno-exceptions", "-Wall", "-Wextra", "-Werror",
			"-isystem", filepath.Join(root, "include"), "lift/main.cpp", member, "-o", "judge",
			"-Wl,--gc-sections", "-L" + lib, "-Wl,-rpath," + lib, "-lLLVM-22",
		},
	}
	key := []string{testkit.Stamp(t, tables), fmt.Sprint(commands)}
	names, _ := fs.Glob(source, "lift/*") // only a malformed pattern fails
	for _, name := range names {
		text, err := source.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		key = append(key, string(text))
	}
	return filepath.Join(testkit.Cached(t, "judge", key, func(dir string) error {
		if err := os.CopyFS(dir, source); err != nil {
			return err
		}
		for _, args := range commands {
			command := exec.Command(args[0], args[1:]...)
			command.Dir = dir
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("building the judge: %v: %w\n%s", args, err, output)
			}
		}
		return nil
	}), "judge")
}
