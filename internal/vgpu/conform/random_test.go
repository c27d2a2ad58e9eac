package conform

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

var (
	integerTypes = []string{"u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"}
	floatTypes   = []string{"f32", "f64"}
	allTypes     = append(integerTypes[:8:8], floatTypes...)
)

// writer makes random C++ functions, each with one variable of each type and a private array.
type writer struct {
	*rand.Rand
	strings.Builder
	callees []string
}

func (w *writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *writer) expression(t string, depth int) string {
	isFloat := t[0] == 'f'
	next := func(t string) string { return w.expression(t, depth-1) }
	switch choice := w.IntN(12); {
	case depth <= 0 && choice < 2:
		return fmt.Sprintf("%s(%d)", t, w.Int64()>>w.UintN(64)-3)
	case depth <= 0 && choice < 3:
		return t + "(group)" // uniform, and so work for the scalar unit
	case depth <= 0:
		return "v" + t
	case choice < 3:
		if from := w.pick(allTypes...); from[0] != 'f' || isFloat {
			return fmt.Sprintf("%s(%s)", t, next(from))
		}
		return fmt.Sprintf("%s(whole(%s))", t, next(w.pick(floatTypes...)))
	case choice < 4:
		return fmt.Sprintf("(%s ? %s : %s)", w.condition(depth-1), next(t), next(t))
	case choice < 5:
		return fmt.Sprintf("%s(table[%s %% 13])", t, next("u32"))
	case choice < 8 && isFloat:
		return fmt.Sprintf("%s<%s>(%s, %s)", w.pick("least", "most", "fused", "root"), t, next(t), next(t))
	case choice < 8:
		return fmt.Sprintf("%s<%s>(%s, %s)", w.pick("divide", "modulo", "left", "right", "times", "least", "most", "high", "ones"), t, next(t), next(t))
	case isFloat:
		return fmt.Sprintf("(%s %s %s)", next(t), w.pick("+", "-", "*", "/"), next(t))
	}
	return fmt.Sprintf("%s(%s %s %s)", t, next(t), w.pick("+", "-", "&", "|", "^", "+ ~"), next(t))
}

func (w *writer) condition(depth int) string {
	t := w.pick(allTypes...)
	return fmt.Sprintf("%s %s %s", w.expression(t, depth), w.pick("<", "<=", ">", ">=", "!="), w.expression(t, depth))
}

func (w *writer) statements(count, depth int, inLoop bool) {
	block := func(head string, inLoop bool) {
		w.WriteString(head + " {\n")
		w.statements(1+w.IntN(3), depth-1, inLoop)
		w.WriteString("}\n")
	}
	for range count {
		switch choice := w.IntN(12); {
		case choice < 2 && depth > 0:
			block("if ("+w.condition(1)+")", inLoop)
			block("else", inLoop)
		case choice < 4 && depth > 0:
			block(fmt.Sprintf("for (int i = %s %% 5; i > 0; i--)", w.expression("u8", 1)), true)
		case choice < 5 && inLoop:
			fmt.Fprintf(w, "if (%s) %s;\n", w.condition(1), w.pick("break", "continue", "return hash"))
		case choice < 6:
			fmt.Fprintf(w, "table[%s %% 13] = %s;\n", w.expression("u8", 0), w.expression("i16", 2))
		case choice < 7 && len(w.callees) > 0:
			fmt.Fprintf(w, "vu64 ^= (%s ? %s : %s)(hash, group);\n", w.condition(0), w.pick(w.callees...), w.pick(w.callees...))
		default:
			t := w.pick(allTypes...)
			digest := map[bool]string{true: "bits"}[t[0] == 'f']
			fmt.Fprintf(w, "v%s = %s; hash = mix(hash, %s(v%[1]s));\n", t, w.expression(t, 3), digest)
		}
	}
}

func (w *writer) function(name string, statements int) {
	fmt.Fprintf(w, "__device__ __attribute__((noinline)) u64 %s(u64 hash, u32 group) {\ni16 table[13] = {1, 2, 3};\n", name)
	for _, t := range allTypes {
		fmt.Fprintf(w, "%s v%[1]s = i64(hash = mix(hash, 1)) >> %d;\n", t, w.IntN(56))
	}
	w.statements(statements, 3, false)
	w.WriteString("return mix(hash, vu64 + table[hash % 13]);\n}\n")
}

const randomItems, randomGroup = 140, 70

// randomPrograms returns the source of kernels named program0 and so on, and of a main function that prints their results.
func randomPrograms(count int) (source, main string) {
	source = string(testkit.Must(os.ReadFile("testdata/random.h")))
	for seed := range count {
		w := &writer{Rand: rand.New(rand.NewPCG(uint64(seed), 9))}
		callees := []string{fmt.Sprint("first", seed), fmt.Sprint("second", seed)}
		for _, name := range callees {
			w.function(name, 3)
		}
		w.callees = callees
		w.function(fmt.Sprint("body", seed), 12)
		source += w.String() + fmt.Sprintf(`#ifdef __HIP__
extern "C" __global__ void program%d(u64 *in, u64 *out) {
u32 group = __builtin_amdgcn_workgroup_id_x(), id = group * %d + __builtin_amdgcn_workitem_id_x();
[[clang::always_inline]] out[id] = body%[1]d(*in + id, group);
}
#endif
`, seed, randomGroup)
		main += fmt.Sprintf("for (u32 id = 0; id < %d; id++) __builtin_printf(\"%%lu \", body%d(id, id / %d));\n", randomItems, seed, randomGroup)
	}
	return source, "int main() {\n" + main + "}\n"
}

func TestRandomProgramsAgreeWithTheHost(t *testing.T) {
	t.Parallel()
	count := 4
	if testkit.Full() {
		count = 16
	}
	source, main := randomPrograms(count)
	flags := []string{"-w", "-fwrapv", "-ffp-contract=off"}
	want := strings.Fields(onHost(t, "#define __device__\n"+source+main, "", flags...))
	onTargets(t, []string{"gfx908", "gfx1100"}, func(t *testing.T, name string) {
		for _, level := range []string{"-O0", "-O3"} {
			gpu := load(t, testkit.CompileKernel(t, name, source, append(flags[:3:3], level)...))
			for seed := range count {
				got := make([]uint64, randomItems)
				if err := gpu.run(fmt.Sprint("program", seed), randomItems, randomGroup, uint64(0), got); err != nil {
					t.Errorf("%s program %d: %v", level, seed, err)
					continue
				}
				for id, x := range got {
					if y := want[seed*randomItems+id]; fmt.Sprint(x) != y {
						t.Errorf("%s program %d, work-item %d: got %d, and the host %s", level, seed, id, x, y)
						break
					}
				}
			}
		}
	})
}
