package compilers

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// multiply runs a build of multiply.mlir under memtrace, and checks its result and its table.
func multiply(t *testing.T, gpu, module string) recording {
	r := record(t, gpu, "memtrace", ireeRun(t, module, "--function=simple_mul", "--input=64x64xi16=3", "--input=64x64xi16=-7", "--expected_output=64x64xi16=-21")...)
	if !strings.HasSuffix(r.stdout, ireeSuccess) {
		t.Errorf("it printed:\n%.2000s", r.stdout)
	}
	const row = `\d+ +simple_mul_dispatch_0\w+ +\S+ +GLOBAL +`
	if table := wavegraft(t, "report", r.folder, "--format", "locations"); !regexp.MustCompile(`(?m)^` + row + "LOAD\n" + row + "LOAD\n" + row + "STORE\n").MatchString(table) {
		t.Errorf("the table is not two loads and a store:\n%s", table)
	}
	return r
}

// IREE reaches its buffers through pointers that hold a descriptor, which HIP cannot spell.
const fatPointers = `target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @copy(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %item = call i32 @llvm.amdgcn.workitem.id.x()
  %buffer = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1(ptr addrspace(1) %in, i16 0, i64 480, i32 159744)
  %from = getelementptr i64, ptr addrspace(7) %buffer, i32 %item
  %to = getelementptr i64, ptr addrspace(1) %out, i32 %item
  %value = load i64, ptr addrspace(7) %from
  store i64 %value, ptr addrspace(1) %to
  ret void
}`

func TestOptTracesFatPointersWithinTheirRange(t *testing.T) {
	t.Parallel()
	const gpu, loaded, stored = "gfx90a", 2 * 480, 2 * 800
	plain, launch := write(t, "plain.ll", fatPointers), launcher(t)
	traced := filepath.Join(t.TempDir(), "traced.bc")
	succeed(t, "", testkit.LLVM(t, "opt"), "-load-pass-plugin="+plugin(t), "-passes=memtrace", plain, "-o", traced)
	run := func(ir string) recording {
		succeed(t, "", testkit.LLVM(t, "clang"), "--target=amdgcn-amd-amdhsa", "-mcpu="+gpu, "-nogpulib", "-O3", ir, "-o", ir+".hsaco")
		return record(t, gpu, "memtrace", launch, ir+".hsaco", "copy")
	}
	wantSameBytes(t, run(plain), run(traced), loaded+stored)
}

func TestIREESampleShowsTwoLoadsAndAStoreByBothRoutes(t *testing.T) {
	const source, gpu = "multiply.mlir", "gfx90a"
	folder := generate(t, source, ireeCompile(t, gpu, testdata(source), "-o", "plain.vmfb"),
		ireeCompile(t, gpu, testdata(source), "-o", "unused.vmfb", "--iree-hal-dump-executable-intermediates-to=.", "--iree-rocdl-enable-buffer-instructions=false"))
	binary := multiply(t, gpu, filepath.Join(folder, "plain.vmfb"))

	// These are the steps of docs/compilers.md.
	dir, dumped := t.TempDir(), testkit.Must(filepath.Glob(filepath.Join(folder, "*.optimized.ll")))[0]
	succeed(t, dir, testkit.LLVM(t, "opt"), "-mtriple=amdgcn-amd-amdhsa", "-mcpu="+gpu, "-load-pass-plugin="+plugin(t), "-passes=memtrace", dumped, "-o", "traced.bc")
	succeed(t, dir, testkit.LLVM(t, "clang"), "--target=amdgcn-amd-amdhsa", "-mcpu="+gpu, "-nogpulib", "-O3", "traced.bc", "-o", "traced.hsaco")
	succeed(t, dir, ireeCompile(t, gpu, testdata(source), "-o", "traced.vmfb", "--iree-hal-substitute-executable-object=simple_mul_dispatch_0=traced.hsaco",
		"--iree-hal-executable-object-search-path=.")...)
	compiled := multiply(t, gpu, filepath.Join(dir, "traced.vmfb"))
	wantSameBytes(t, binary, compiled, 3*64*64*2)
	if mnemonic := compiled.Kernels[0].Accesses[0].Mnemonic; mnemonic != "load" {
		t.Errorf("the first access is %q, which is not the IR's", mnemonic)
	}
}
