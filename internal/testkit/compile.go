package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Assemble assembles and links source with LLVM 22 and returns the code object. target is a processor or a
// full id such as "gfx90a:xnack-"; flags go to clang, as in "-mcode-object-version=4" or "-mwavefrontsize64".
func Assemble(t testing.TB, target, source string, flags ...string) []byte {
	t.Helper()
	return codeObject(t, "kernel.s", source, slices.Concat(
		[]string{"--target=amdgcn-amd-amdhsa", "-mcpu=" + target, "-nogpulib", "-Wno-unused-command-line-argument"}, flags))
}

// CompileKernel compiles HIP for the device alone with clang 22, at -O2 unless flags say otherwise, and
// returns the code object. There are no headers and no device libraries: source uses clang's builtins, and
// __global__, __device__, __shared__, __constant__ and __launch_bounds__(n). Its file name is kernel.hip.
func CompileKernel(t testing.TB, target, source string, flags ...string) []byte {
	t.Helper()
	return codeObject(t, "kernel.hip", source, slices.Concat([]string{
		"-x", "hip", "--offload-arch=" + target, "--offload-device-only", "--no-gpu-bundle-output",
		"-nogpulib", "-nogpuinc", "-O2",
		"-D__global__=__attribute__((global))",
		"-D__device__=__attribute__((device))",
		"-D__shared__=__attribute__((shared))",
		"-D__constant__=__attribute__((constant))",
		"-D__launch_bounds__(n)=__attribute__((amdgpu_flat_work_group_size(1, n)))",
	}, flags))
}

func codeObject(t testing.TB, name, source string, flags []string) []byte {
	t.Helper()
	const output = "kernel.co"
	clang := LLVM(t, "clang")
	dir := Cached(t, name, slices.Concat([]string{Stamp(t, clang), source}, flags), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o644); err != nil {
			return err
		}
		return run(dir, slices.Concat([]string{clang}, flags, []string{name, "-o", output})...)
	})
	image, err := os.ReadFile(filepath.Join(dir, output))
	check(t, err)
	return image
}

// Hipcc builds a source file with Debian's hipcc and returns the path of the result: an executable, unless
// flags hold "-shared" or "--genco". It builds for gfx908 unless flags hold an --offload-arch.
//
// What is compiled is a copy of the file, under the same base name beside the result, and of the headers
// that it includes in quotes, which must lie beside or below it. Paths in flags must be absolute.
func Hipcc(t testing.TB, source string, flags ...string) string {
	t.Helper()
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--offload-arch=") }) {
		flags = slices.Concat([]string{"--offload-arch=gfx908"}, flags)
	}
	output := stem(source)
	return filepath.Join(compile(t, source, slices.Concat(
		[]string{Tool(t, "hipcc"), filepath.Base(source), "-o", output}, flags)), output)
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// compile runs commands in a cached folder that holds a copy of source and its headers.
func compile(t testing.TB, source string, commands ...[]string) string {
	t.Helper()
	files := map[string][]byte{}
	check(t, readWithHeaders(filepath.Dir(source), filepath.Base(source), files))
	key := []string{fmt.Sprintf("%q", files)}
	for _, arg := range slices.Concat(commands...) {
		if info, err := os.Stat(arg); filepath.IsAbs(arg) && err == nil && info.Mode().IsRegular() {
			arg = Stamp(t, arg)
		}
		key = append(key, arg)
	}
	return Cached(t, stem(source), key, func(dir string) error {
		for name, text := range files {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(path, text, 0o644); err != nil {
				return err
			}
		}
		for _, args := range commands {
			if err := run(dir, args...); err != nil {
				return err
			}
		}
		return nil
	})
}

var quotedInclude = regexp.MustCompile(`(?m)^\s*#\s*include\s*"([^"]+)"`)

func readWithHeaders(dir, name string, files map[string][]byte) error {
	if _, seen := files[name]; seen {
		return nil
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("header %s lies outside %s", name, dir)
	}
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	files[name] = text
	for _, match := range quotedInclude.FindAllSubmatch(text, -1) {
		if err := readWithHeaders(dir, filepath.Join(filepath.Dir(name), string(match[1])), files); err != nil {
			return err
		}
	}
	return nil
}
