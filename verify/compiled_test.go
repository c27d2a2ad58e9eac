package verify_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/verify"
)

func eachImage(t testing.TB, path, target string, do func(e *container.Entry, image []byte)) {
	t.Helper()
	f, err := container.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	entries := f.Select(target)
	if len(entries) == 0 {
		t.Fatalf("%s has no code for %q", path, target)
	}
	for _, e := range entries {
		image, err := e.Bytes()
		if err != nil {
			t.Fatal(err)
		}
		do(e, image)
	}
}

func wantClean(t *testing.T, path, target string) {
	t.Helper()
	eachImage(t, path, target, func(e *container.Entry, image []byte) {
		// A compiler's own code can break a rule, as clang 15's __ockl_dm_alloc does at -O0. LLVM 22 must then say so too.
		if findings := check(t, image); len(findings) > 0 && len(findings) != len(judge.Check(t, image).Findings()) {
			t.Errorf("%s: %s: %d findings, the first: %v", path, e.Target, len(findings), findings[0])
		}
	})
}

func TestShippedLibrariesAreClean(t *testing.T) {
	wantClean(t, testkit.RocRAND(t), "")
	if testkit.Full() {
		for _, target := range []string{"gfx908", "gfx90a", "gfx1030"} {
			wantClean(t, testkit.RocSPARSE(t), target)
		}
	}
}

func TestCompiledProgramsAreClean(t *testing.T) {
	for _, p := range testkit.Programs(t) {
		if p.Prebuilt() || !testkit.Full() && p.Name != "calls" && p.Name != "function_pointers" {
			continue
		}
		for _, toolchain := range p.Toolchains() {
			t.Run(p.Name+"/"+toolchain.String(), func(t *testing.T) {
				t.Parallel()
				files := p.Build(t, toolchain)
				if targets, err := container.Targets(files[0]); err == nil && len(targets) == 0 && len(files) > 1 {
					files = files[1:] // all its kernels are in the module that it loads
				}
				for _, file := range files {
					wantClean(t, file, "")
				}
			})
		}
	}
}

var variants = []string{
	"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201",
	"gfx1100 -mwavefrontsize64 -DWAVE64", "gfx1201 -mwavefrontsize64",
}

// Each mutant is a function with one s_nop or wait removed.
// All functions of the object are changed at once, so that the judge sees many at a time.
func TestMutantsDrawTheSameVerdictAsFromTheJudge(t *testing.T) {
	source, err := os.ReadFile("testdata/mixture.hip")
	if err != nil {
		t.Fatal(err)
	}
	rounds := 6
	if testkit.Full() {
		rounds = 60
	}
	for _, variant := range variants {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(variant)
			original := testkit.CompileKernel(t, words[0], string(source), words[1:]...)
			judge.WantClean(t, original)
			if findings := check(t, original); len(findings) > 0 {
				t.Fatal(findings)
			}
			random := rand.New(rand.NewPCG(1, 2))
			mutants, caught := 0, 0
			for round := range rounds {
				image, changed := mutate(t, original, random, round%2 == 0)
				ours, theirs := map[string]bool{}, map[string]bool{}
				findings, verdict := check(t, image), judge.Check(t, image)
				for _, f := range findings {
					ours[f.Function] = true
				}
				for _, f := range verdict.Findings() {
					theirs[f.Function] = true
				}
				for name, what := range changed {
					if ours[name] != theirs[name] {
						t.Errorf("%s without %s: we find %v, the judge\n%s", name, what, findings, verdict.Output)
					}
				}
				mutants, caught = mutants+len(changed), caught+len(theirs)
			}
			if t.Logf("%d of %d mutants are faulty", caught, mutants); caught < mutants/2 {
				t.Error("too few")
			}
		})
	}
}

// mutate takes the effect out of one wait in each function. With padding, it prefers those that mend hazards.
func mutate(t *testing.T, original []byte, random *rand.Rand, padding bool) (image []byte, changed map[string]string) {
	image, changed = slices.Clone(original), map[string]string{}
	obj := parse(t, image)
	set, err := isa.For(obj.Target.Processor, obj.Kernels[0].Descriptor.Lanes())
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range obj.Functions {
		var pads, waits []int
		code := obj.Code(f.Address)[:f.Size]
		var previous isa.Inst
		for at := 0; at < len(code); {
			inst, err := set.Decode(code[at:])
			if err != nil {
				t.Fatal(err)
			}
			// LLVM 22 pads after packed arithmetic. Later releases do not, so verify does not ask for it.
			outdated := inst.Op() == isa.SNop && previous.Is(isa.VALU) && !previous.Is(isa.Matrix) && previous.Encoding() == isa.VOP3P
			if _, ok := inst.Waits(); ok && at > 0 {
				waits = append(waits, at)
			} else if op := inst.Op(); op == isa.SNop && !outdated || op == isa.VNop || op == isa.SWaitcntDepctr {
				pads = append(pads, at)
			}
			at, previous = at+inst.Size(), inst
		}
		if padding && len(pads) > 0 {
			waits = pads
		}
		if len(waits) > 0 {
			at := waits[random.IntN(len(waits))]
			changed[f.Name] = remove(set, code, at)
		}
	}
	return image, changed
}

// remove takes the one-word instruction at an offset out of a function, and mends the branches across it.
func remove(set *isa.Set, code []byte, at int) string {
	removed, _ := set.Decode(code[at:])
	hasAddresses := false
	moved := slices.Clone(code[:0])
	for from := 0; from < len(code); {
		inst, _ := set.Decode(code[from:]) // the caller has decoded it
		hasAddresses = hasAddresses || inst.Op() == isa.SGetpcB64
		if to := from + 4 + 4*int(inst.Field(isa.Simm16)); inst.Is(isa.Branch) && !inst.Is(isa.Indirect) && (from > at) != (to > at) {
			shorter := inst.Field(isa.Simm16) - 1
			if from > at {
				shorter += 2
			}
			inst = testkit.Must(inst.With(isa.Simm16.Is(shorter)))
		}
		if from != at {
			moved = inst.Append(moved)
		}
		from += inst.Size()
	}
	if hasAddresses { // they would go stale, so the instruction gives way to one that only takes up room
		copy(code[at:], testkit.Must(set.Build(isa.SSetprio)).Append(nil))
	} else {
		copy(code, testkit.Must(set.Build(isa.SNop)).Append(moved))
	}
	return removed.String()
}

// BenchmarkObject reports the time for each instruction of rocRAND. Run it with -cpu 1 for CPU time.
func BenchmarkObject(b *testing.B) {
	for _, target := range []string{"gfx908", "gfx1030"} {
		b.Run(target, func(b *testing.B) {
			eachImage(b, testkit.RocRAND(b), target, func(_ *container.Entry, image []byte) {
				obj, instructions := parse(b, image), judge.Check(b, image).Instructions
				b.ReportAllocs()
				for b.Loop() {
					if _, err := verify.Object(obj); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*instructions), "ns/instruction")
			})
		})
	}
}
