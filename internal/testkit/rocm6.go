package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ROCm6 returns the folder in which scripts/install has put ROCm 6.3.3. A program runs under that version
// when the folder's lib is in LD_LIBRARY_PATH.
func ROCm6(t testing.TB) string {
	t.Helper()
	return condaPrefix(t, "rocm-6.3.3", "lib/libamdhip64.so.6")
}

// HCC returns the path of libhip_hcc.so from HIP 2.7.2, which holds GPU code in the way of the HCC compiler.
func HCC(t testing.TB) string {
	t.Helper()
	const file = "lib/libhip_hcc.so"
	return filepath.Join(condaPrefix(t, "hip-2.7.2", file), file)
}

func condaPrefix(t testing.TB, name, witness string) string {
	t.Helper()
	check(t, userCacheError)
	prefix := filepath.Join(userCache, "wavegraft-test", name)
	if _, err := os.Stat(filepath.Join(prefix, witness)); err != nil {
		t.Fatalf("%v; %s", err, installHint)
	}
	return prefix
}

// Clang is like Hipcc, but builds with clang 22, at -O3 unless flags say otherwise, for any target that
// it knows. The result is linked against ROCm 6.3.3 and finds it without LD_LIBRARY_PATH.
func Clang(t testing.TB, source, target string, flags ...string) string {
	t.Helper()
	lib, clang := filepath.Join(ROCm6(t), "lib"), LLVM(t, "clang++")
	name, output := filepath.Base(source), stem(source)
	common := []string{clang, "-x", "hip", "-O3", "-fPIC", "--rocm-path=/usr", "-Wno-unused-command-line-argument"}
	// The link is a step of its own because clang would add Debian's runtime to it.
	link := []string{clang, "-fuse-ld=lld", "host.o", "-o", output, "-L" + lib, "-Wl,-rpath," + lib, "-lamdhip64"}
	for _, flag := range flags {
		if flag == "-shared" || strings.HasPrefix(flag, "-l") {
			link = append(link, flag)
		} else if flag != "--genco" {
			common = append(common, flag)
		}
	}
	device := withHeaders(t, slices.Concat(common, []string{"--offload-device-only", "--offload-arch=" + target,
		"--rocm-device-lib-path=" + filepath.Join(lib, "amdgcn", "bitcode")}))
	if slices.Contains(flags, "--genco") {
		return filepath.Join(compile(t, source, append(device, "-c", name, "-o", output)), output)
	}
	host := withHeaders(t, slices.Concat(common, []string{"--offload-host-only", "-nogpulib"}))
	return filepath.Join(compile(t, source,
		append(device, "-c", name, "-o", "device.hipfb"),
		append(host, "-Xclang", "-fcuda-include-gpubinary", "-Xclang", "device.hipfb", "-c", name, "-o", "host.o"),
		link), output)
}

// withHeaders precompiles HIP's headers for a compiler's command line, which makes it four times as fast,
// and returns the command line that uses them.
func withHeaders(t testing.TB, compiler []string) []string {
	t.Helper()
	dir := compile(t, filepath.Join(Root(t), "internal", "testkit", "testdata", "rocm6.h"), slices.Concat(compiler, []string{
		"-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates", "rocm6.h", "-o", "rocm6.pch"}))
	return slices.Concat(compiler, []string{"-include-pch", filepath.Join(dir, "rocm6.pch")})
}
