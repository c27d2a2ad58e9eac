package conform

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/minifloat"
	"github.com/wavegraft/wavegraft/target"
)

// placement is a field of layouts.txt: for the block, the row and the column, what each of its bits adds to a position.
type placement [3][]int

func (p placement) size(axis int) int { return 1 << len(p[axis]) }

func (p placement) position(coordinates ...int) (lane, bit int) {
	position := 0
	for axis, c := range coordinates {
		for ; c != 0; c &= c - 1 {
			position += p[axis][bits.TrailingZeros(uint(c))]
		}
	}
	return position / 1024, position % 1024
}

// each visits the entries.
func (p placement) each(visit func(block, row, column int)) {
	for i := range p.size(0) * p.size(1) * p.size(2) {
		visit(i/p.size(2)/p.size(1), i/p.size(2)%p.size(1), i%p.size(2))
	}
}

func (p placement) registers(entryBits int) int {
	_, bit := p.position(p.size(0)-1, p.size(1)-1, p.size(2)-1)
	return (bit + entryBits + 31) / 32
}

// registerFile holds up to 32 registers of each lane.
type registerFile [64][32]uint32

func (r *registerFile) put(lane, bit, width int, code uint64) {
	for i := range width {
		r[lane][(bit+i)/32] |= uint32(code>>i&1) << ((bit + i) % 32)
	}
}

func (r *registerFile) get(lane, bit, width int) (code uint64) {
	for i := range width {
		code |= uint64(r[lane][(bit+i)/32]>>((bit+i)%32)&1) << i
	}
	return code
}

// entryType encodes the small whole numbers of which the test's matrices are made, so that every sum is exact.
type entryType struct {
	bits   int
	encode func(float64) uint64
}

func entryTypeNamed(name string, family target.Family) entryType {
	if f := minifloat.Named(name, family); f != nil {
		return entryType{f.Bits, func(x float64) uint64 { return uint64(f.Round(x, false)) }}
	}
	if t, ok := map[string]alu.Type{"f16": alu.F16, "bf16": alu.BF16, "f32": alu.F32, "xf32": alu.F32, "f64": alu.F64}[name]; ok {
		return entryType{int(t.Bits()), func(x float64) uint64 { return t.Round(x, 0) }}
	}
	width := testkit.Must(strconv.Atoi(strings.TrimLeft(name, "iu")))
	return entryType{width, func(x float64) uint64 { return uint64(int64(x)) & (1<<width - 1) }}
}

// product is a matrix instruction with its modifiers, and what they are published to do.
type product struct {
	name, modifiers string
	lanes           int
	places          map[string]placement
	types           map[string]entryType
	blockOfA        func(block int) int
	laneOfB         func(lane int) int
	sign            [2]float64 // of the products, and of C
	shift           map[string]int
	scaled          bool
}

var productName = regexp.MustCompile(`^v_\w+?_([a-z]+\d\d)_\d+x\d+x\d+_?(?:\d+b_)?([a-z][a-z0-9]*)(?:_([bf][fp]\d))?(?:_1k)?$`)

func parseProduct(fields []string) product {
	p := product{name: fields[2], lanes: testkit.Must(strconv.Atoi(fields[1])), places: map[string]placement{}, sign: [2]float64{1, 1},
		blockOfA: func(b int) int { return b }, laneOfB: func(l int) int { return l }}
	for _, field := range fields[3:] {
		matrix, axes, _ := strings.Cut(field, "=")
		var place placement
		for axis, list := range strings.Split(axes, "/") {
			for number := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
				place[axis] = append(place[axis], testkit.Must(strconv.Atoi(number)))
			}
		}
		p.places[matrix] = place
	}
	parts, family := productName.FindStringSubmatch(p.name), testkit.Must(target.Lookup(fields[0])).Family
	a, b := parts[2], parts[2]
	if parts[3] != "" {
		b = parts[3]
	}
	p.types = map[string]entryType{"A": entryTypeNamed(a, family), "B": entryTypeNamed(b, family), "D": entryTypeNamed(parts[1], family)}
	if strings.HasPrefix(a, "iu") {
		p.modifiers = "neg_lo:[1,1,0]" // signed
	}
	if strings.Contains(p.name, "scale") {
		formats := []string{"fp8", "bf8", "fp6", "bf6", "fp4"}
		p.name, p.scaled = strings.TrimSuffix(p.name, a+"_"+b)+"f8f6f4", true
		p.modifiers = fmt.Sprintf("op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:%d blgp:%d", slices.Index(formats, a), slices.Index(formats, b))
	}
	return p
}

// variants returns the product with each modifier that changes where its entries come from.
func (p product) variants(name string) []product {
	all := []product{p}
	add := func(modifiers string, change func(*product)) {
		variant := p
		variant.modifiers = modifiers + " " + p.modifiers
		change(&variant)
		all = append(all, variant)
	}
	switch _, sparse := p.places["K"]; {
	case p.name == "v_mfma_f32_16x16x1f32" || p.name == "v_mfma_i32_4x4x4_16b_i8":
		add("cbsz:1 abid:1", func(v *product) { v.blockOfA = func(b int) int { return b | 1 } })
		add("cbsz:2 abid:2", func(v *product) { v.blockOfA = func(b int) int { return b&^3 + 2 } })
		for blgp, lane := range []func(int) int{
			func(l int) int { return l % 32 }, func(l int) int { return l | 32 }, func(l int) int { return (l + 16) % 64 },
			func(l int) int { return l % 16 }, func(l int) int { return l%16 + 16 }, func(l int) int { return l%16 + 32 }, func(l int) int { return l | 48 },
		} {
			add(fmt.Sprint("blgp:", blgp+1), func(v *product) { v.laneOfB = lane })
		}
	case p.name == "v_mfma_f64_16x16x4_f64":
		add("neg:[0,1,0]", func(v *product) { v.sign[0] = -1 })
		add("neg:[1,1,1]", func(v *product) { v.sign[1] = -1 })
	case p.name == "v_wmma_f32_16x16x16_f16":
		add("neg_lo:[1,0,1] neg_hi:[1,0,0]", func(v *product) { v.sign = [2]float64{-1, -1} })
	case p.name == "v_wmma_f16_16x16x16_f16" && name == "gfx1100":
		add("op_sel:[0,0,1]", func(v *product) { v.shift = map[string]int{"D": 16} })
	case sparse:
		_, last := p.places["K"].position(0, 0, p.places["K"].size(2)-1)
		if field := map[bool]string{true: "abid:1", false: "index_key:1"}[p.name[3] == 'm']; last+2 < 32 && (p.lanes == 32 || !strings.HasSuffix(p.name, "32_iu4")) {
			add(field, func(v *product) { v.shift = map[string]int{"K": last + 2} })
		}
	}
	return all
}

// kernel loads the registers of A, B, C and the index or scales, and stores those of D. It
// waits long enough for any instruction, as the compiler cannot see into the assembly.
func (p product) kernel(name string, accumulators bool) string {
	declare := func(variable, matrix string, file int) string {
		count := 1
		if variable != "k" {
			count = p.places[matrix].registers(p.types[matrix].bits)
		}
		if count == 1 {
			return fmt.Sprintf("auto %s = in[%d][lane][0];\n", variable, file)
		}
		return fmt.Sprintf("auto %s = *(registers<%d> *)in[%d][lane];\n", variable, count, file)
	}
	operands := "%0, %1, %2, %0"
	if _, sparse := p.places["K"]; sparse {
		operands = "%0, %1, %2, %3"
	} else if p.scaled {
		operands += ", %3, %3"
	}
	wait := strings.Repeat(`s_nop 7\n`, 4)
	return fmt.Sprintf(`extern "C" __global__ __launch_bounds__(64) void %s(unsigned (*in)[64][32], unsigned (*out)[32]) {
int lane = __builtin_amdgcn_workitem_id_x();
%s%s%s%sasm volatile("%s%s %s %s\n%[6]s" : "+&%[10]s"(d) : "v"(a), "v"(b), "v"(k));
*(decltype(d) *)out[lane] = d;
}
`, name, declare("a", "A", 0), declare("b", "B", 1), declare("d", "D", 2), declare("k", "K", 3), wait, p.name, operands, p.modifiers,
		map[bool]string{true: "a", false: "v"}[accumulators])
}

// fill returns random registers, and what the published layouts say that D must then hold.
func (p product) fill(random *rand.Rand, replicated bool) (in *[4]registerFile, want *registerFile) {
	in, want = new([4]registerFile), new(registerFile)
	var values [3]map[[2]int]float64 // by lane and bit
	for file, matrix := range []string{"A", "B", "D"} {
		values[file] = map[[2]int]float64{}
		p.places[matrix].each(func(block, row, column int) {
			lane, bit := p.places[matrix].position(block, row, column)
			x := float64(random.IntN(7) - 3)
			values[file][[2]int{lane, bit}] = x
			for ; lane < p.lanes; lane += 16 {
				in[file].put(lane, bit+p.shift[matrix], p.types[matrix].bits, p.types[matrix].encode(x))
				if !replicated || matrix == "D" {
					break
				}
			}
		})
	}
	for lane := range in[3] {
		if in[3][lane][0] = random.Uint32(); p.scaled {
			in[3][lane][0] = in[3][lane][0]&0x03030303 + 0x7e7e7e7e
		}
	}
	p.places["D"].each(func(block, i, j int) {
		lane, bit := p.places["D"].position(block, i, j)
		sum := p.sign[1] * values[2][[2]int{lane, bit}]
		for stored := range p.places["A"].size(2) {
			k, factor := stored, p.sign[0]
			if index, sparse := p.places["K"]; sparse {
				lane, bit := index.position(block, i, stored)
				k = stored/2*4 + int(in[3].get(lane, bit+p.shift["K"], 2))
			}
			if first := k / 32 * p.places["D"].size(1); p.scaled {
				factor = math.Ldexp(1, int(in[3].get(first+i, 8, 8)+in[3].get(first+j, 16, 8))-2*127)
			}
			aLane, aBit := p.places["A"].position(p.blockOfA(block), i, stored)
			bLane, bBit := p.places["B"].position(block, k, j)
			sum += factor * values[0][[2]int{aLane, aBit}] * values[1][[2]int{p.laneOfB(bLane), bBit}]
		}
		want.put(lane, bit+p.shift["D"], p.types["D"].bits, p.types["D"].encode(sum))
	})
	return in, want
}

func TestMatrixInstructionsFollowThePublishedLayouts(t *testing.T) {
	t.Parallel()
	products := map[string][]product{}
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("testdata/layouts.txt")))) {
		if fields := strings.Fields(line); line[0] != '#' {
			key := fields[0] + " " + fields[1]
			products[key] = append(products[key], parseProduct(fields).variants(fields[0])...)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(products)) {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			name, lanes, _ := strings.Cut(key, " ")
			source := "template <int n> using registers = unsigned __attribute__((ext_vector_type(n), aligned(4)));\n"
			for i, p := range products[key] {
				source += p.kernel(fmt.Sprint("product", i), name == "gfx908" || strings.HasPrefix(name, "gfx9") && i%2 == 0)
			}
			flag := map[string]string{"32": "-mno-wavefrontsize64", "64": "-mwavefrontsize64"}[lanes]
			gpu := load(t, testkit.CompileKernel(t, name, source, flag))
			for i, p := range products[key] {
				in, want := p.fill(rand.New(rand.NewPCG(5, uint64(i))), name == "gfx1100")
				got := new(registerFile)
				if err := gpu.run(fmt.Sprint("product", i), p.lanes, p.lanes, in, got); err != nil {
					t.Errorf("%s %s: %v", p.name, p.modifiers, err)
					continue
				}
				p.compare(t, got, want)
			}
		})
	}
}

// compare leaves the sign of a floating zero open.
func (p product) compare(t *testing.T, got, want *registerFile) {
	width, wrong := p.types["D"].bits, 0
	p.places["D"].each(func(block, i, j int) {
		lane, bit := p.places["D"].position(block, i, j)
		x, y := got.get(lane, bit+p.shift["D"], width), want.get(lane, bit+p.shift["D"], width)
		if x != y && (x|y != 1<<(width-1) || strings.Contains(p.name, "_i32_")) {
			if wrong++; wrong == 1 {
				t.Errorf("%s %s: D[%d][%d] of block %d is %#x, not %#x", p.name, p.modifiers, i, j, block, x, y)
			}
		}
	})
}
