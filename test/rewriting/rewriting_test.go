// Package rewriting holds the rewriter to whole libraries and programs: it must take every kernel, and
// both the verifier and LLVM must find the result legal.
package rewriting

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/divergence"
	"github.com/wavegraft/wavegraft/verify"
)

var libraryTargets = []string{"gfx908", "gfx90a", "gfx1030"}

func entries(t testing.TB, path, target string) []*container.Entry {
	t.Helper()
	f := testkit.Must(container.Open(path))
	t.Cleanup(func() { f.Close() })
	selected := f.Select(target)
	if len(selected) == 0 {
		t.Fatalf("%s has no code for %q", path, target)
	}
	return selected
}

func object(t testing.TB, e *container.Entry) *codeobj.Object {
	t.Helper()
	return testkit.Must(codeobj.Parse(testkit.Must(e.Bytes())))
}

// A selection picks the kernels of an object that are rewritten.
type selection func(*codeobj.Object, *codeobj.Kernel) bool

func all(*codeobj.Object, *codeobj.Kernel) bool { return true }

// upTo selects the kernels of at most so many bytes, since stress makes code up to a hundred times as long.
func upTo(size uint64) selection {
	return func(obj *codeobj.Object, k *codeobj.Kernel) bool {
		f, _ := obj.FunctionAt(k.Entry)
		return f.Size <= size
	}
}

// sweep rewrites each of a file's objects for a target, in a test of its own.
func sweep(t *testing.T, name, path, target string, selected selection, with tool.Tool) {
	for i, e := range entries(t, path, target) {
		t.Run(fmt.Sprintf("%s/%s/%d", name, e.Target, i), func(t *testing.T) {
			t.Parallel()
			wantLegal(t, object(t, e), selected, with)
		})
	}
}

func wantLegal(t *testing.T, original *codeobj.Object, selected selection, with tool.Tool) {
	image, skipped, err := tool.Instrument(original, func(k *codeobj.Kernel) bool { return selected(original, k) }, with)
	if err != nil {
		t.Fatal(err)
	}
	if len(skipped) > 0 {
		t.Errorf("%d of %d kernels were skipped, the first: %+v", len(skipped), len(original.Kernels), skipped[0])
	}
	rewritten, moved := testkit.Must(codeobj.Parse(image)), 0
	for _, k := range original.Kernels {
		if rewritten.Kernel(k.Name).Entry != k.Entry {
			moved++
		} else if selected(original, k) && len(skipped) == 0 {
			t.Errorf("%s still starts where it did", k.Name)
		}
	}
	if moved == 0 {
		return
	}
	// The original code stays in the file, and what is said of it there must have been said before. At -O0,
	// clang 15's __ockl_dm_alloc has hazards, and the judge takes a tail call through spilled SGPRs for a return.
	findings := testkit.Must(verify.Object(rewritten))
	if len(findings) > 0 {
		if fresh := without(findings, testkit.Must(verify.Object(original))); len(fresh) > 0 {
			t.Errorf("verify has %d findings, the first: %v", len(fresh), fresh[0])
		}
	}
	clearStrayBits(rewritten)
	verdict := judge.CheckWithout(t, image, codeobj.OriginalSuffix)
	if objections := verdict.Findings(); len(objections) > 0 && len(without(objections, judge.Check(t, original.Image()).Findings())) == 0 {
		verdict.Hazards, verdict.Waits = verdict.Hazards+verdict.Waits-len(objections), 0
	}
	verdict.WantClean(t)
}

func without[T comparable](all, known []T) []T {
	return slices.DeleteFunc(all, func(x T) bool { return slices.Contains(known, x) })
}

// clearStrayBits changes an object's image so that LLVM 22 can read clang 15's v_permlanex16_b32,
// which it takes for no instruction in the original too.
func clearStrayBits(obj *codeobj.Object) {
	set := testkit.Must(isa.For(obj.Target.Processor, 0))
	for _, f := range obj.Functions {
		for code := obj.Code(f.Address)[:f.Size]; len(code) >= 4 && set.Has(isa.VPermlanex16B32); {
			inst, _ := set.Decode(code) // the judge reports what is no instruction
			if inst.Op() == isa.VPermlanex16B32 {
				testkit.Must(inst.With(isa.Ignored.Is(0))).Append(code[:0])
			}
			code = code[max(inst.Size(), 4):]
		}
	}
}

func TestEveryKernelOfRocRAND(t *testing.T) {
	for _, target := range libraryTargets {
		sweep(t, "blocks", testkit.RocRAND(t), target, all, blocks.Tool{})
		if testkit.Full() {
			sweep(t, "divergence", testkit.RocRAND(t), target, all, divergence.Tool{})
		}
	}
}

func TestRocRANDUnderStress(t *testing.T) {
	small := upTo(600)
	if testkit.Full() {
		small = upTo(1200)
	}
	for _, target := range []string{"gfx908", "gfx90a:xnack+", "gfx1030"} {
		sweep(t, "stress", testkit.RocRAND(t), target, small, stress.Tool{})
		sweep(t, "spill", testkit.RocRAND(t), target, small, stress.Tool{Spill: true})
	}
}

func TestEveryKernelOfRocSPARSE(t *testing.T) {
	for _, target := range libraryTargets {
		objects := entries(t, testkit.RocSPARSE(t), target)
		for i, e := range objects {
			const sample = 37 // without a full run, one object in so many, if it is small
			if testkit.Full() || i%sample == 1 && e.Size < 1<<20 {
				t.Run(fmt.Sprintf("%s/%d", e.Target, i), func(t *testing.T) {
					t.Parallel()
					wantLegal(t, object(t, e), all, blocks.Tool{})
				})
			}
		}
	}
}

// eachBuild runs test in parallel, since a build may have to be made first.
func eachBuild(t *testing.T, p testkit.Program, test func(t *testing.T, chain testkit.Toolchain)) {
	for _, chain := range p.Toolchains() {
		t.Run(p.Name+"/"+chain.String(), func(t *testing.T) {
			t.Parallel()
			test(t, chain)
		})
	}
}

// Here moved code can reach the originals through pointers, and these end in tail calls with loads in flight.
func TestUnoptimisedCalls(t *testing.T) {
	path := testkit.ProgramNamed(t, "calls").Build(t, testkit.Toolchain{Compiler: "clang22", Target: "gfx1030", Level: "O0"})[0]
	sweep(t, "blocks", path, "", all, blocks.Tool{})
}

func TestEveryKernelOfThePrograms(t *testing.T) {
	for _, p := range testkit.Programs(t) {
		if p.Prebuilt() || !testkit.Full() && p.Library != "" {
			continue
		}
		eachBuild(t, p, func(t *testing.T, chain testkit.Toolchain) {
			for _, path := range p.Build(t, chain) {
				if len(testkit.Must(container.Targets(path))) > 0 {
					sweep(t, "blocks", path, "", all, blocks.Tool{})
				}
			}
		})
	}
}

// Calls, full register files and matrix cores are where the seams of inserted code are hardest.
func TestHardProgramsUnderStress(t *testing.T) {
	names := []string{"calls"}
	if testkit.Full() {
		names = append(names, "function_pointers", "full_registers", "shuffles", "half_precision", "matrix_cores_full", "lds")
	}
	for _, name := range names {
		p := testkit.ProgramNamed(t, name)
		eachBuild(t, p, func(t *testing.T, chain testkit.Toolchain) {
			if chain.Level != "O0" {
				path := p.Build(t, chain)[0]
				sweep(t, "stress", path, "", upTo(4000), stress.Tool{})
				sweep(t, "spill", path, "", upTo(1000), stress.Tool{Spill: true})
			}
		})
	}
}

func TestInstrumentingGivesTheSameBytesEachTime(t *testing.T) {
	original := object(t, entries(t, testkit.ProgramNamed(t, "function_pointers").Build(t, testkit.Plain)[0], "")[0])
	var images [2][]byte
	for i := range images {
		var err error
		if images[i], _, err = tool.Instrument(original, func(*codeobj.Kernel) bool { return true }, blocks.Tool{}); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(images[0], images[1]) {
		t.Error("two runs differ")
	}
}
