package codeobj_test

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// wantSymbolizersFrames compares about 3,000 addresses and returns the deepest inlining among them.
func wantSymbolizersFrames(t *testing.T, o *codeobj.Object) (depth int) {
	t.Helper()
	var addresses []uint64
	for _, f := range o.Functions {
		for at := uint64(0); at < f.Size; at += 4 {
			addresses = append(addresses, f.Address+at)
		}
	}
	var input strings.Builder
	step := len(addresses)/3000 + 1
	for i := 0; i < len(addresses); i += step {
		fmt.Fprintf(&input, "%#x\n", addresses[i])
	}
	answers := json.NewDecoder(strings.NewReader(run(t, input.String(), testkit.LLVM(t, "llvm-symbolizer"),
		"--output-style=JSON", "--no-demangle", "--obj="+save(t, "object", o.Image()))))
	for i := 0; i < len(addresses); i += step {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line, Column           int
			}
		}
		if err := answers.Decode(&answer); err != nil {
			t.Fatal(err)
		}
		var want []codeobj.Frame
		for _, s := range answer.Symbol {
			if s.FileName != "" {
				s.FileName = path.Clean(s.FileName)
			}
			want = append(want, codeobj.Frame{Function: s.FunctionName, Line: codeobj.Line{File: s.FileName, Line: s.Line, Column: s.Column}})
		}
		if f, _ := o.FunctionAt(addresses[i]); o.Relocatable { // LLVM takes a symbol of any section at that offset
			want[len(want)-1].Function = f.Name
		}
		if got := o.Frames(addresses[i]); !slices.Equal(got, want) {
			t.Fatalf("%#x: frames %v, LLVM has %v", addresses[i], got, want)
		}
		if line, ok := o.Line(addresses[i]); ok != (want[0].Line.Line != 0) || ok && line != want[0].Line {
			t.Fatalf("%#x: line %v, LLVM has %v", addresses[i], line, want[0].Line)
		}
		depth = max(depth, len(want))
	}
	return depth
}

// CMake names each source by its whole path, and compiles it in another folder.
func TestASourceOutsideTheBuildFolderKeepsItsPath(t *testing.T) {
	file := save(t, "kernel.cl", []byte("kernel void k(global int *p) {\n*p = 1;\n}\n"))
	for _, folder := range []string{"/elsewhere", path.Join(path.Dir(file), "build"), path.Dir(file)} {
		for _, debug := range []string{"-gdwarf-4", "-gdwarf-5", "-gline-tables-only"} {
			o := parse(t, []byte(run(t, "", testkit.LLVM(t, "clang"), "--target=amdgcn-amd-amdhsa", "-mcpu=gfx908", "-nogpulib", "-O2",
				debug, "-fdebug-compilation-dir="+folder, file, "-o", "-")))
			if line, _ := o.Line(o.Kernels[0].Entry); line.File != file {
				t.Errorf("with %s in %s, the kernel is in %q", debug, folder, line.File)
			}
		}
	}
}

func TestFramesEqualTheSymbolizers(t *testing.T) {
	dwarf5 := compile(t, "gfx90a", "-mcode-object-version=5", "-g")
	for name, o := range map[string]*codeobj.Object{
		"DWARF 4":          compile(t, "gfx908:xnack-", "-mcode-object-version=4", "-gdwarf-4"),
		"DWARF 5":          dwarf5,
		"line tables only": compile(t, "gfx1201", "-gline-tables-only"),
		"compressed":       objcopy(t, dwarf5, "--compress-debug-sections=zstd"),
		"unlinked":         unlinked(t),
		"rocSPARSE":        parse(t, shipped(t, testkit.RocSPARSE(t), "gfx908")),
	} {
		t.Run(name, func(t *testing.T) {
			if depth := wantSymbolizersFrames(t, o); depth < 3 {
				t.Errorf("the deepest inlining has only %d frames", depth)
			}
		})
	}
}

func TestLinesAgreeWithLine(t *testing.T) {
	o := compile(t, "gfx90a", "-mcode-object-version=5", "-g")
	for _, f := range o.Functions {
		start, end := f.Address+4, f.Address+f.Size
		rows := append(o.Lines(start, end), codeobj.LineRow{Address: end})
		if rows[0].Address != start {
			t.Fatalf("%s: the first row is at %#x", f.Name, rows[0].Address)
		}
		for i, row := range rows[:len(rows)-1] {
			for at := row.Address; at < rows[i+1].Address; at += 4 {
				if line, _ := o.Line(at); line != row.Line {
					t.Errorf("%#x: row %v, line %v", at, row.Line, line)
				}
			}
		}
	}
}

func TestWithoutDebugInformationTheSymbolIsTheFrame(t *testing.T) {
	o := compile(t, "gfx1030")
	entry := o.Kernel("second").Entry
	if _, ok := o.Line(entry); ok || fmt.Sprint(o.Frames(entry)) != "[second]" || o.Frames(0) != nil || o.Lines(entry, entry+8) != nil {
		t.Errorf("frames %v", o.Frames(entry))
	}
}

func TestUserLineLooksThroughHIPsHeaders(t *testing.T) {
	o := parse(t, testkit.CompileKernel(t, "gfx908", `
#line 70 "/opt/rocm/include/hip/atomics.h"
__device__ inline void add(int *p) { __atomic_fetch_add(p, 1, __ATOMIC_RELAXED); }
#line 5 "/src/app.hip"
extern "C" __global__ void k(int *p) { add(p + __builtin_amdgcn_workitem_id_x()); }`, "-gline-tables-only"))
	inHeader, f := 0, o.Functions[0]
	for _, row := range o.Lines(f.Address, f.Address+f.Size) {
		inHeader += bit(row.Line.Line == 70)
		if line, ok := o.UserLine(row.Address); ok != (row.Line.Line != 0) || ok && (line.File != "/src/app.hip" || line.Line != 5) {
			t.Errorf("%v is shown as %v", row.Line, line)
		}
	}
	if inHeader == 0 {
		t.Error("no code comes from the header")
	}
}

func BenchmarkFirstLine(b *testing.B) {
	image := shipped(b, testkit.RocSPARSE(b), "gfx908")
	for b.Loop() {
		o := parse(b, image)
		if entry := o.Kernels[0].Entry; len(o.Lines(entry, entry+4)) == 0 {
			b.Fatal("no line")
		}
	}
}
