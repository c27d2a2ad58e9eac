package conform

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

const casesPerOperation = 64

// irType is a type of LLVM's IR.
type irType struct {
	name, suffix   string
	bits, fraction int // of an element; fraction is 0 for integers
	count          int
}

var (
	i1, i8, i16, i32, i64 = integer(1), integer(8), integer(16), integer(32), integer(64)

	f16, f32, f64 = irType{"half", "f16", 16, 10, 1}, irType{"float", "f32", 32, 23, 1}, irType{"double", "f64", 64, 52, 1}
	bf16          = irType{"bfloat", "bf16", 16, 7, 1}
)

func integer(bits int) irType {
	name := fmt.Sprint("i", bits)
	return irType{name, name, bits, 0, 1}
}

func pairOf(t irType) irType {
	return irType{"<2 x " + t.name + ">", "v2" + t.suffix, t.bits, t.fraction, 2}
}

func (t irType) mask() uint64     { return 1<<t.bits - 1 }
func (t irType) sign() uint64     { return 1 << (t.bits - 1) }
func (t irType) infinity() uint64 { return t.sign() - 1<<t.fraction }

func (t irType) isNaN(x uint64) bool { return t.fraction > 0 && x&^t.sign() > t.infinity() }

// sample returns a value that is on an edge half of the time. NaNs are quiet, as LLVM leaves the rest open.
func (t irType) sample(random *rand.Rand) (value uint64) {
	for range t.count {
		x := random.Uint64()
		one := t.infinity() >> (t.fraction + 1) << t.fraction
		edges := []uint64{0, 1, 2, t.sign() - 1, t.sign(), uint64(t.bits) - 1, x % uint64(t.bits), x >> random.UintN(64), -(x % 70)}
		if t.fraction > 0 {
			unit := uint64(1) << t.fraction
			ordinary := one + (x>>56%24-8)*unit + x%unit
			edges = []uint64{0, 1, x % unit, unit, one, one - unit, one + unit/2, t.infinity() - 1, t.infinity(), t.infinity() + 1, ordinary &^ (unit/8 - 1)}
			if x>>55&3 != 0 {
				x = ordinary
			}
		}
		if random.IntN(2) == 0 {
			x = edges[random.IntN(len(edges))]
		}
		if t.fraction > 0 {
			x ^= random.Uint64() & t.sign()
		}
		if x &= t.mask(); t.isNaN(x) {
			x |= 1 << (t.fraction - 1)
		}
		value = value<<t.bits | x
	}
	return value
}

// operation is IR that computes %r from %a, %b and %c.
type operation struct {
	text         string
	in           [3]irType
	out          irType
	zeroSignOpen bool
}

func (o operation) agree(got, want uint64) bool {
	for i := range o.out.count {
		x, y := got>>(i*o.out.bits)&o.out.mask(), want>>(i*o.out.bits)&o.out.mask()
		same := x == y || o.out.isNaN(x) && o.out.isNaN(y) || o.zeroSignOpen && (x|y)&^o.out.sign() == 0
		if !same {
			return false
		}
	}
	return true
}

// operations expands each template, in which T is the type and @S its suffix, for each type.
func operations(types []irType, templates ...string) (all []operation) {
	for _, t := range types {
		for _, template := range templates {
			text := strings.NewReplacer("T", t.name, "@S", t.suffix).Replace(template)
			all = append(all, operation{text, [3]irType{t, t, t}, t, strings.Contains(text, "num.") || strings.Contains(text, "med3")})
		}
	}
	return all
}

func each(format, names string) (templates []string) {
	for name := range strings.FieldsSeq(names) {
		templates = append(templates, strings.ReplaceAll(format, "NAME", name))
	}
	return templates
}

func allOperations() (all []operation) {
	add := func(types []irType, format, names string) {
		all = append(all, operations(types, each(format, names)...)...)
	}
	const (
		binary = "%r = NAME T %a, %b"
		call1  = "%r = call T @llvm.NAME.@S(T %a)"
		call2  = "%r = call T @llvm.NAME.@S(T %a, T %b)"
		call3  = "%r = call T @llvm.NAME.@S(T %a, T %b, T %c)"
	)
	scalars, floats := []irType{i8, i16, i32, i64}, []irType{f16, f32, f64}
	integers, allFloats := []irType{i8, i16, i32, i64, pairOf(i16)}, []irType{f16, f32, f64, bf16, pairOf(f16), pairOf(f32)}
	add(integers, binary, "add sub mul and or xor")
	add(scalars, binary, "udiv sdiv urem srem shl lshr ashr")
	add(integers[4:], "%p = and T %b, splat (i16 15)\n%r = NAME T %a, %p", "shl lshr ashr")
	add(integers, call1, "ctpop bitreverse")
	add(integers[1:], call1, "bswap")
	add(integers, "%r = call T @llvm.NAME.@S(T %a, i1 false)", "ctlz cttz abs")
	add(integers, call2, "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat")
	add(integers, call3, "fshl fshr")
	add(integers, "%p = NAME T %a, %b\n%r = add T %p, %c", "mul add xor")
	add(scalars, "%p = shl T %a, %b\n%r = NAME T %p, %c", "add or")
	add(integers, "%p = call T @llvm.NAME.@S(T %a, T %b)\n%r = call T @llvm.NAME.@S(T %p, T %c)", "smin smax umin umax")
	add(scalars, "%p = icmp NAME T %a, %b\n%r = select i1 %p, T %c, T 5", "eq ne slt sle sgt sge ult ule ugt uge")
	add(scalars, "%p = call {T, i1} @llvm.NAME.with.overflow.@S(T %a, T %b)\n%q = extractvalue {T, i1} %p, 1\n%r = zext i1 %q to T",
		"sadd uadd ssub usub smul umul")
	add(allFloats, binary, "fadd fsub fmul fdiv")
	add(append(floats[:3:3], pairOf(f16)), call1, "floor ceil trunc rint round fabs sqrt")
	add(allFloats, call2, "minnum maxnum minimum maximum copysign")
	add(append(floats[:3:3], pairOf(f16), pairOf(f32)), call3, "fma")
	add(floats, "%p = call T @llvm.NAME.@S(T %a, T %b)\n%r = call T @llvm.NAME.@S(T %p, T %c)", "minnum maxnum minimum maximum")
	add(floats, "%p = fcmp NAME T %a, %b\n%r = select i1 %p, T %c, T 5.0", "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno")
	add(floats, call1, "amdgcn.fract amdgcn.frexp.mant")
	add([]irType{f32}, "%r = call T @llvm.amdgcn.NAME(T %a, T %b, T %c)", "cubeid cubema cubesc cubetc")
	add([]irType{f32}, "%r = call T @llvm.amdgcn.NAME(T %a, T %b)", "fmul.legacy")
	add([]irType{i32}, "%r = call T @llvm.amdgcn.NAME(T %a, T %b, T %c)", "perm")
	return append(all, mixedOperations(scalars, floats)...)
}

func mixedOperations(integers, floats []irType) (all []operation) {
	add := func(out, a, b irType, format string, arguments ...any) {
		all = append(all, operation{text: "%r = " + fmt.Sprintf(format, arguments...), in: [3]irType{a, b, b}, out: out})
	}
	for _, f := range floats {
		for _, n := range integers {
			for _, sign := range []string{"s", "u"} {
				add(f, n, n, "%sitofp %s %%a to %s", sign, n.name, f.name)
				add(n, f, f, "fpto%si %s %%a to %s", sign, f.name, n.name)
				add(n, f, f, "call %s @llvm.fpto%si.sat.%[1]s.%[3]s(%[4]s %%a)", n.name, sign, f.suffix, f.name)
			}
		}
		for _, narrow := range []irType{f16, bf16, f32} {
			if narrow.bits < f.bits {
				add(narrow, f, f, "fptrunc %s %%a to %s", f.name, narrow.name)
				add(f, narrow, f, "fpext %s %%a to %s", narrow.name, f.name)
			}
		}
		add(f, f, i32, "call %s @llvm.ldexp.%s.i32(%[1]s %%a, i32 %%b)", f.name, f.suffix)
		for _, classes := range []int{0x3, 0x204, 0x90, 0x108, 0x20} {
			add(i1, f, f, "call i1 @llvm.is.fpclass.%s(%s %%a, i32 %d)", f.suffix, f.name, classes)
		}
	}
	add(pairOf(f16), f32, f32, "call <2 x half> @llvm.amdgcn.cvt.pkrtz(float %%a, float %%b)")
	return all
}

// body turns three i64 values into the operation's types, and its result into the i64 %result.
func (o operation) body(values [3]string) string {
	var text strings.Builder
	resize := func(verb string, bits int) string {
		if bits == 64 {
			return "bitcast"
		}
		return verb
	}
	for i, t := range o.in {
		bits := t.bits * t.count
		fmt.Fprintf(&text, "%%n%d = %s i64 %s to i%d\n%%%c = bitcast i%[4]d %%n%[1]d to %[6]s\n", i, resize("trunc", bits), values[i], bits, 'a'+i, t.name)
	}
	bits := o.out.bits * o.out.count
	fmt.Fprintf(&text, "%s\n%%bits = bitcast %s %%r to i%d\n%%result = %s i%[3]d %%bits to i64\n", o.text, o.out.name, bits, resize("zext", bits))
	return text.String()
}

// kernel applies the operation to the case that an id selects: the work-item's, which makes
// vector instructions, or the workgroup's, which makes scalar ones where there are any.
// second is "%v1", or a number that takes the place of the case's second value.
func (o operation) kernel(name, id, second string) string {
	text := fmt.Sprintf("define amdgpu_kernel void @%s(ptr addrspace(1) noalias %%in, ptr addrspace(1) noalias %%out) #0 {\n"+
		"%%id = call i32 @llvm.amdgcn.%s.id.x()\n", name, id)
	for i := range 3 {
		text += fmt.Sprintf("%%at%d = getelementptr [3 x i64], ptr addrspace(1) %%in, i32 %%id, i32 %[1]d\n%%v%[1]d = load i64, ptr addrspace(1) %%at%[1]d\n", i)
	}
	return text + o.body([3]string{"%v0", second, "%v2"}) +
		"%to = getelementptr i64, ptr addrspace(1) %out, i32 %id\nstore i64 %result, ptr addrspace(1) %to\nret void\n}\n"
}

// loadKernels compiles what operation.kernel wrote.
func loadKernels(t *testing.T, gpu, kernels string) loaded {
	const attributes = `attributes #0 = { "amdgpu-no-implicitarg-ptr" "amdgpu-no-dispatch-ptr" "amdgpu-no-queue-ptr" }` + "\n"
	return load(t, testkit.Assemble(t, gpu, filter(t, attributes+kernels, testkit.LLVM(t, "llc"), "-mtriple=amdgcn-amd-amdhsa", "-mcpu="+gpu)))
}

// fold returns the cases of each operation, and LLVM's result for those that have one.
func fold(t *testing.T, all []operation) (cases [][][3]uint64, results map[[2]int]uint64) {
	var module strings.Builder
	for i, o := range all {
		random := rand.New(rand.NewPCG(1, uint64(i)))
		cases = append(cases, make([][3]uint64, casesPerOperation))
		for j := range cases[i] {
			var values [3]string
			for k, in := range o.in {
				cases[i][j][k] = in.sample(random)
				values[k] = fmt.Sprint(int64(cases[i][j][k]))
			}
			fmt.Fprintf(&module, "define i64 @case.%d.%d() {\n%sret i64 %%result\n}\n", i, j, o.body(values))
		}
	}
	folded := filter(t, module.String(), testkit.LLVM(t, "opt"), "-S", "-mtriple=amdgcn-amd-amdhsa", "-passes=instcombine<no-verify-fixpoint>")
	results = map[[2]int]uint64{}
	for _, match := range regexp.MustCompile(`@case\.(\d+)\.(\d+)\(\) \{\n  ret i64 (-?\d+)\n`).FindAllStringSubmatch(folded, -1) {
		results[[2]int{testkit.Must(strconv.Atoi(match[1])), testkit.Must(strconv.Atoi(match[2]))}] = uint64(testkit.Must(strconv.ParseInt(match[3], 10, 64)))
	}
	return cases, results
}

func TestOperationsAgreeWithLLVMsConstantFolder(t *testing.T) {
	t.Parallel()
	all := allOperations()
	cases, want := fold(t, all)
	var module strings.Builder
	for i, o := range all {
		module.WriteString(o.kernel(fmt.Sprint("vector", i), "workitem", "%v1") + o.kernel(fmt.Sprint("scalar", i), "workgroup", "%v1"))
	}
	onTargets(t, []string{"gfx908"}, func(t *testing.T, name string) {
		gpu := loadKernels(t, name, module.String())
		for i, o := range all {
			for unit, group := range map[string]int{"vector": casesPerOperation, "scalar": 1} {
				got := make([]uint64, casesPerOperation)
				if err := gpu.run(fmt.Sprint(unit, i), casesPerOperation, group, cases[i], got); err != nil {
					t.Errorf("%s %q: %v", unit, o.text, err)
					continue
				}
				compared := 0
				for j, x := range got {
					y, defined := want[[2]int{i, j}]
					if defined && !o.agree(x, y) {
						t.Errorf("%s%d %q of %#x is %#x; LLVM has %#x", unit, i, o.text, cases[i][j], x, y)
						compared = math.MaxInt
						break
					} else if defined {
						compared++
					}
				}
				if compared < 3 {
					t.Errorf("LLVM folded only %d cases of %q", compared, o.text)
				}
			}
		}
	})
}
