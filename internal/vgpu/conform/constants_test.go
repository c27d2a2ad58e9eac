package conform

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// constantBits are, by width, values that LLVM encodes within an instruction, or nearly can:
// small whole numbers, floats such as 1, -4 and 1/2π, and those that a literal of 32 bits may or may not reach.
var constantBits = map[int][]uint64{
	16: {2, 0xfff0, 0x3c00, 0xc400, 0x3118, 0x4000, 0x3f80, 0x4200},
	32: {2, 0xfffffff0, 0x3f800000, 0xc0800000, 0x3e22f983, 0x40400000},
	64: {2, 1<<64 - 16, 0x4000000000000000, 0x3fc45f306dc9c882, 0x4008000000000000, 0x7fffffff, 0x80000000, 1<<64 - 1<<31},
}

func (t irType) constants() (all []uint64) {
	for _, x := range constantBits[t.bits] {
		if t.isNaN(x) {
			continue
		}
		if all = append(all, x); t.count == 2 {
			all = append(all, x<<t.bits, x<<t.bits|x)
		}
	}
	return all
}

func operationsOnConstants() []operation {
	halves, shorts := pairOf(f16), pairOf(i16)
	return slices.Concat(
		operations([]irType{i16, i64, shorts}, "%r = add T %a, %b", "%r = mul T %a, %b", "%r = xor T %a, %b", "%r = call T @llvm.smin.@S(T %a, T %b)"),
		operations([]irType{i16, i64}, "%p = icmp slt T %a, %b\n%r = select i1 %p, T %b, T %c", "%p = icmp ult T %a, %b\n%r = select i1 %p, T %c, T %b"),
		operations([]irType{f16, bf16, f64, halves, pairOf(f32)}, "%r = fadd T %a, %b", "%r = call T @llvm.fma.@S(T %a, T %b, T %c)", "%r = call T @llvm.fma.@S(T %a, T %c, T %b)"),
		[]operation{
			{text: "%p = fpext half %a to float\n%r = call float @llvm.fma.f32(float %p, float %b, float %c)", in: [3]irType{f16, f32, f32}, out: f32},
			{text: "%r = call float @llvm.amdgcn.fdot2(<2 x half> %a, <2 x half> %b, float %c, i1 false)", in: [3]irType{halves, halves, f32}, out: f32},
			{text: "%r = call i32 @llvm.amdgcn.udot4(i32 %a, i32 %b, i32 %c, i1 false)", in: [3]irType{i32, i32, i32}, out: i32},
		})
}

// How an encoded constant fills an operand depends on the type, the encoding and the generation. LLVM knows, so
// its code for a constant must give what its code for the same value from memory gives, which the folder has judged.
func TestConstantsMeanWhatLLVMTakesThemFor(t *testing.T) {
	t.Parallel()
	all, ids := operationsOnConstants(), map[string]int{"workitem": casesPerOperation, "workgroup": 1}
	var module strings.Builder
	for i, o := range all {
		module.WriteString(o.kernel(fmt.Sprint("loaded", i), "workitem", "%v1"))
		for j, x := range o.in[1].constants() {
			for _, id := range []string{"workitem", "workgroup"} {
				module.WriteString(o.kernel(fmt.Sprintf("%s%d_%d", id, i, j), id, fmt.Sprint(int64(x))))
			}
		}
	}
	onTargets(t, []string{"gfx908"}, func(t *testing.T, name string) {
		gpu, random := loadKernels(t, name, module.String()), rand.New(rand.NewPCG(2, 3))
		for i, o := range all {
			for j, x := range o.in[1].constants() {
				cases, want, got := make([][3]uint64, casesPerOperation), make([]uint64, casesPerOperation), make([]uint64, casesPerOperation)
				for k := range cases {
					cases[k] = [3]uint64{o.in[0].sample(random), x, o.in[2].sample(random)}
				}
				if err := gpu.run(fmt.Sprint("loaded", i), casesPerOperation, casesPerOperation, cases, want); err != nil {
					t.Fatalf("%q: %v", o.text, err)
				}
				for id, group := range ids {
					kernel := fmt.Sprintf("%s%d_%d", id, i, j)
					if err := gpu.run(kernel, casesPerOperation, group, cases, got); err != nil || !slices.EqualFunc(got, want, o.agree) {
						t.Errorf("%s: %q with the constant %#x gives %#x, not %#x: %v", kernel, o.text, x, got[:4], want[:4], err)
					}
				}
			}
		}
	})
}
