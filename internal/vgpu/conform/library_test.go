package conform

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// The error bounds of OpenCL, for which ROCm's library is made, in units of the last place of f32 and f64 alike.
var libraryFunctions = []struct {
	name      string
	arguments int
	bound     float64
}{
	{"acos", 1, 4}, {"acosh", 1, 4}, {"asin", 1, 4}, {"asinh", 1, 4}, {"atan", 1, 5}, {"atan2", 2, 6}, {"atanh", 1, 5},
	{"cbrt", 1, 2}, {"cos", 1, 4}, {"cosh", 1, 4}, {"erf", 1, 16}, {"erfc", 1, 16}, {"exp", 1, 3}, {"exp2", 1, 3},
	{"exp10", 1, 3}, {"expm1", 1, 3}, {"fmod", 2, 0}, {"hypot", 2, 4}, {"log", 1, 3}, {"log10", 1, 3}, {"log1p", 1, 2},
	{"log2", 1, 3}, {"logb", 1, 0}, {"pow", 2, 16}, {"remainder", 2, 0}, {"sin", 1, 4}, {"sinh", 1, 4}, {"sqrt", 1, 0.5},
	{"tan", 1, 5}, {"tanh", 1, 5}, {"tgamma", 1, 16},
}

const libraryCases = 1024

func (t irType) float(bits uint64) float64 {
	if t == f32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// lastPlaces returns how far x is from the exact value, which is near + rest.
func (t irType) lastPlaces(x, near, rest float64) float64 {
	rounded := near
	if t == f32 {
		rounded = float64(float32(near))
	}
	if x == rounded || math.IsNaN(x) && math.IsNaN(near) {
		return 0
	}
	unit := max(math.Ldexp(1, math.Ilogb(max(math.Abs(near), math.SmallestNonzeroFloat64))-t.fraction), t.float(1))
	return math.Abs(x-near-rest) / unit
}

// deviceLibrary returns the flags that link ROCm's math library into a kernel.
func deviceLibrary(t *testing.T, p *target.Processor) (flags []string) {
	wide := map[int]string{32: "off", 64: "on"}[p.Lanes]
	for _, name := range []string{"ocml", "oclc_unsafe_math_off", "oclc_finite_only_off", "oclc_daz_opt_off",
		"oclc_correctly_rounded_sqrt_on", "oclc_wavefrontsize64_" + wide, "oclc_isa_version_" + strings.TrimPrefix(p.Name, "gfx")} {
		flags = append(flags, "-Xclang", "-mlink-builtin-bitcode", "-Xclang", filepath.Join(testkit.ROCm6(t), "lib/amdgcn/bitcode", name+".bc"))
	}
	return flags
}

func TestMathLibraryStaysWithinItsBounds(t *testing.T) {
	t.Parallel()
	types := []irType{f32, f64}
	cases := map[irType][][2]float64{}
	var source, input, calls strings.Builder
	for _, typ := range types {
		random := rand.New(rand.NewPCG(3, 4))
		for range libraryCases {
			c := [2]float64{typ.float(typ.sample(random)), typ.float(typ.sample(random))}
			cases[typ] = append(cases[typ], c)
			fmt.Fprintf(&input, "%x %x\n", c[0], c[1])
		}
	}
	for _, f := range libraryFunctions {
		arguments := []string{"a", "a, b"}[f.arguments-1]
		fmt.Fprintf(&calls, "put(%sl(%s));\n", f.name, arguments)
		for _, typ := range types {
			source.WriteString(strings.NewReplacer("T", typ.name, "F", f.name+"_"+typ.suffix, "A", arguments, "P", strings.Repeat(", "+typ.name, f.arguments)[2:]).Replace(
				`extern "C" __device__ T __ocml_F(P);
extern "C" __global__ void F(double *in, double *out) {
int id = __builtin_amdgcn_workitem_id_x(); T a = in[2 * id], b = in[2 * id + 1]; out[id] = __ocml_F(A);
}
`))
		}
	}
	// The host's long double has eleven bits more than f64.
	exact := strings.Fields(onHost(t, `#include <math.h>
#include <stdio.h>
void put(long double x) { printf("%a %a\n", isnan(x) ? NAN : double(x), isfinite(double(x)) ? double(x - double(x)) : 0); }
int main() { for (long double a, b; scanf("%La %La", &a, &b) == 2;) {`+calls.String()+"} }", input.String()))

	onTargets(t, []string{"gfx908"}, func(t *testing.T, name string) {
		gpu := load(t, testkit.CompileKernel(t, name, source.String(), deviceLibrary(t, testkit.Must(target.Lookup(name)))...))
		for column, f := range libraryFunctions {
			for block, typ := range types {
				got := make([]float64, libraryCases)
				if err := gpu.run(f.name+"_"+typ.suffix, libraryCases, libraryCases, cases[typ], got); err != nil {
					t.Errorf("%s of %s: %v", f.name, typ.name, err)
					continue
				}
				for i, x := range got {
					want := exact[2*((block*libraryCases+i)*len(libraryFunctions)+column):]
					near, rest := testkit.Must(strconv.ParseFloat(want[0], 64)), testkit.Must(strconv.ParseFloat(want[1], 64))
					if f.name == "tgamma" && cases[typ][i][0] < -12 {
						continue // the library itself is further off: it rounds |x|+3, and its denominator overflows
					}
					if off := typ.lastPlaces(x, near, rest); math.IsNaN(off) || off > f.bound {
						t.Errorf("%s of %s %v is %v, %.1f places from %v", f.name, typ.name, cases[typ][i][:f.arguments], x, off, near)
						break
					}
				}
			}
		}
	})
}
