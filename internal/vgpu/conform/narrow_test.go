package conform

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// conversion is a call of one of clang's builtins, which says what goes where more plainly than the
// instruction's fields do. x is an array of random whole numbers from -3 to 3, which every format holds exactly.
type conversion struct {
	call     string
	from, to string // the types of the packed source, if there is one, and of the result
	count    int
	fromBit  int
	toBit    int
	order    func(i int) int // which x becomes value i; nil for x[i]
}

func conversionsOf(name string) (all []conversion) {
	for _, f := range []string{"fp8", "bf8"} {
		for i := range 4 {
			all = append(all,
				conversion{call: fmt.Sprintf("cvt_f32_%s(packed[0], %d)", f, i), from: f, to: "f32", count: 1, fromBit: 8 * i},
				conversion{call: fmt.Sprintf("cvt_sr_%s_f32(x[0], old, old, %d)", f, i), to: f, count: 1, toBit: 8 * i},
				conversion{call: fmt.Sprintf("cvt_pk_f32_%s(packed[0], %d)", f, i%2), from: f, to: "f32", count: 2, fromBit: i % 2 * 16},
				conversion{call: fmt.Sprintf("cvt_pk_%s_f32(x[0], x[1], old, %d)", f, i%2), to: f, count: 2, toBit: i % 2 * 16})
		}
	}
	if name != "gfx950" {
		return all
	}
	for i := range 4 {
		half := i % 2
		add := func(format string, selector int, c conversion) {
			c.call = fmt.Sprintf(format, selector)
			all = append(all, c)
		}
		add("cvt_scalef32_f32_bf8(packed[0], 4, %d) / 4", i, conversion{from: "bf8", to: "f32", count: 1, fromBit: 8 * i})
		add("cvt_scalef32_f16_fp8(as<halves>(old), packed[0], 1, %d, true)", i, conversion{from: "fp8", to: "f16", count: 1, fromBit: 8 * i, toBit: 16})
		add("cvt_scalef32_pk_f32_fp4(packed[0], 0.5, %d) * 2", i, conversion{from: "fp4", to: "f32", count: 2, fromBit: 8 * i})
		add("cvt_scalef32_pk_bf16_fp8(packed[0], 1, %d)", half, conversion{from: "fp8", to: "bf16", count: 2, fromBit: 16 * half})
		add("cvt_scalef32_pk_fp4_f32(old, x[0] * 8, x[1] * 8, 8, %d)", i, conversion{to: "fp4", count: 2, toBit: 8 * i})
		add("cvt_scalef32_pk_fp4_f16(old, as<halves>(packed[0]), 1, %d)", i, conversion{from: "f16", to: "fp4", count: 2, toBit: 8 * i})
		add("cvt_scalef32_sr_fp8_f16(old, _Float16(x[0] * 2), old, 2, %d)", i, conversion{to: "fp8", count: 1, toBit: 8 * i})
		add("cvt_scalef32_pk_bf8_f32(as<shorts>(old), x[0], x[1], 1, %d)", half, conversion{to: "bf8", count: 2, toBit: 16 * half})
		add("cvt_sr_f16_f32(as<halves>(old), x[0], old, %d)", half, conversion{to: "f16", count: 1, toBit: 16 * half})
	}
	return append(all,
		conversion{call: "cvt_scalef32_pk32_f32_fp6(*(words<6> *)packed, 2) / 2", from: "fp6", to: "f32", count: 32},
		conversion{call: "cvt_scalef32_sr_pk32_bf6_f32(*(floats<32> *)x, old, 1)", to: "bf6", count: 32},
		conversion{call: "cvt_scalef32_2xpk16_fp6_f32(*(floats<16> *)x, *(floats<16> *)(x + 16), 1)", to: "fp6", count: 32,
			order: func(i int) int { return i/2 + i%2*16 }})
}

const conversionPrelude = `template <int n> using floats = float __attribute__((ext_vector_type(n), aligned(4)));
template <int n> using words = unsigned __attribute__((ext_vector_type(n), aligned(4)));
using halves = _Float16 __attribute__((ext_vector_type(2)));
using shorts = short __attribute__((ext_vector_type(2)));
template <class T> __device__ T as(unsigned x) { return __builtin_bit_cast(T, x); }
#define KERNEL(name, call) extern "C" __global__ __launch_bounds__(32) void name(unsigned (*in)[64][32], unsigned (*out)[32]) { \
  unsigned lane = __builtin_amdgcn_workitem_id_x(), *packed = in[1][lane], old = in[2][lane][0]; \
  float *x = (float *)in[0][lane]; \
  auto result = __builtin_amdgcn_##call; \
  __builtin_memcpy(out[lane], &result, sizeof result); }
`

func TestNarrowConversionsPlaceTheirValuesAsClangExpects(t *testing.T) {
	t.Parallel()
	const lanes = 32
	for _, name := range []string{"gfx942", "gfx950", "gfx1201"} {
		all, family := conversionsOf(name), testkit.Must(target.Lookup(name)).Family
		var source strings.Builder
		for i, c := range all {
			fmt.Fprintf(&source, "KERNEL(convert%d, %s)\n", i, c.call)
		}
		gpu, random := load(t, testkit.CompileKernel(t, name, conversionPrelude+source.String())), rand.New(rand.NewPCG(6, 7))
		for i, c := range all {
			var in [3]registerFile
			var got, want registerFile
			to := entryTypeNamed(c.to, family)
			for lane := range lanes {
				in[2][lane][0] = random.Uint32()
				if width := c.count * to.bits; width < 32 {
					want[lane][0] = in[2][lane][0] &^ ((1<<width - 1) << c.toBit)
				}
				for j := range c.count {
					x, place := float64(random.IntN(7)-3), j
					if c.order != nil {
						place = c.order(j)
					}
					in[0].put(lane, 32*place, 32, entryTypeNamed("f32", family).encode(x))
					if c.from != "" {
						from := entryTypeNamed(c.from, family)
						in[1].put(lane, c.fromBit+j*from.bits, from.bits, from.encode(x))
					}
					want.put(lane, c.toBit+j*to.bits, to.bits, to.encode(x))
				}
			}
			err := gpu.run(fmt.Sprint("convert", i), lanes, lanes, &in, &got)
			for lane, dwords := 0, (c.count*to.bits+31)/32; lane < lanes; lane++ {
				if x, y := got[lane][:dwords], want[lane][:dwords]; err != nil || !slices.Equal(x, y) {
					t.Errorf("%s %s: lane %d has %#x, not %#x: %v", name, c.call, lane, x, y, err)
					break
				}
			}
		}
	}
}
