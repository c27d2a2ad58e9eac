package testkit

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestCompilersMakeLinkedCodeObjects(t *testing.T) {
	for name, image := range map[string][]byte{
		"assembled": Assemble(t, "gfx90a:xnack-", ".text\n.globl k\n.type k,@function\nk: s_endpgm\n"),
		"compiled": CompileKernel(t, "gfx1100", `extern "C" __global__ __launch_bounds__(64) void k(int *p) {
			p[__builtin_amdgcn_workitem_id_x()] = 1; }`),
	} {
		file, err := elf.NewFile(bytes.NewReader(image))
		check(t, err)
		symbols, err := file.DynamicSymbols()
		check(t, err)
		found := slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "k" })
		if file.Machine != elf.EM_AMDGPU || file.Type != elf.ET_DYN || !found {
			t.Errorf("%s: machine %v, type %v, symbols %v", name, file.Machine, file.Type, symbols)
		}
	}
}

func TestChangedHeaderCausesRebuild(t *testing.T) {
	dir := t.TempDir()
	source := filepath.Join(dir, "main.c")
	check(t, os.WriteFile(source, []byte(`#include "value.h"`), 0o644))
	build := func(header string) string {
		check(t, os.WriteFile(filepath.Join(dir, "value.h"), []byte(header), 0o644))
		return compile(t, source, []string{"cp", "value.h", "out"})
	}
	first, second, again := build("1"), build("2"), build("1")
	if first == second || first != again {
		t.Errorf("headers 1, 2, 1 were built in %s, %s, %s", first, second, again)
	}
}
