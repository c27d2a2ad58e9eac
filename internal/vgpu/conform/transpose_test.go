package conform

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// A transposing load of a row-major matrix must give each lane what a matrix instruction wants of
// it: a run of one column. Each case says which row and first column a lane addresses, and from which row its run starts.
func TestTransposingLoadsGiveColumns(t *testing.T) {
	t.Parallel()
	const global, local = "1", "3"
	for _, c := range []struct {
		target, space, builtin, result string
		lanes, bits, count             int
		row, column, firstRow          string
	}{
		{"gfx950", local, "ds_read_tr16_b64_v4i16", "short 4", 64, 16, 4, "lane / 4", "lane % 4 * 4", "lane / 16 * 4"},
		{"gfx950", local, "ds_read_tr8_b64_v2i32", "int 2", 64, 8, 8, "lane / 2", "lane % 2 * 8", "lane / 16 * 8"},
		{"gfx1201", global, "global_load_tr_b128_v8i16", "short 8", 32, 16, 8, "lane % 8 + lane / 16 * 8", "lane & 8", "lane / 16 * 8"},
		{"gfx1201", global, "global_load_tr_b64_v2i32", "int 2", 32, 8, 8, "lane % 8 + lane / 16 * 8", "lane & 8", "lane / 16 * 8"},
		{"gfx1201", global, "global_load_tr_b128_v4i16", "short 4", 64, 16, 4, "lane % 8 + lane / 16 * 8", "lane & 8", "lane / 16 % 2 * 8 + lane / 32 * 4"},
	} {
		var element string
		var length int
		testkit.Must(fmt.Sscan(c.result, &element, &length))
		source := fmt.Sprintf(`using vector = %s __attribute__((ext_vector_type(%d)));
using entry = unsigned _BitInt(%d);
__shared__ entry copy[32][16];
extern "C" __global__ __launch_bounds__(64) void check(entry (*in)[16], int *matches) {
int lane = __builtin_amdgcn_workitem_id_x();
__builtin_memcpy(copy[lane %% 32], in[lane %% 32], sizeof *copy);
__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
vector got = __builtin_amdgcn_%s((__attribute__((address_space(%s))) vector *)&(%[5]s == 3 ? copy : in)[%s][%s]);
entry entries[%d];
__builtin_memcpy(entries, &got, sizeof got);
for (int i = 0; i < %[8]d; i++) matches[lane] += entries[i] == in[%s + i][lane %% 16];
}`, element, length, c.bits, c.builtin, c.space, c.row, c.column, c.count, c.firstRow)
		flag := map[int]string{32: "-mno-wavefrontsize64", 64: "-mwavefrontsize64"}[c.lanes]
		in, matches := make([]byte, 1024), make([]int32, c.lanes)
		for i := range in {
			in[i] = byte(i*7 + i>>8)
		}
		err := load(t, testkit.CompileKernel(t, c.target, source, flag)).run("check", c.lanes, c.lanes, in, matches)
		for lane, n := range matches {
			if err != nil || int(n) != c.count {
				t.Errorf("%s: lane %d has %d of %d entries: %v", c.builtin, lane, n, c.count, err)
				break
			}
		}
	}
}

// With entries of 4 or 6 bits, each of 16 lanes reads a whole row, which is how AMD's rocRoller addresses them.
func TestTransposingLoadsOfSmallEntriesGiveColumns(t *testing.T) {
	t.Parallel()
	for bits, builtin := range map[int]string{4: "ds_read_tr4_b64_v2i32", 6: "ds_read_tr6_b96_v3i32"} {
		source := fmt.Sprintf(`using vector = int __attribute__((ext_vector_type(%d)));
__shared__ vector rows[64];
extern "C" __global__ __launch_bounds__(64) void turn(int (*in)[32], int (*out)[32]) {
int lane = __builtin_amdgcn_workitem_id_x();
rows[lane] = *(vector *)in[lane];
__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
*(vector *)out[lane] = __builtin_amdgcn_%s((__attribute__((address_space(3))) vector *)&rows[lane]);
}`, bits/2, builtin)
		var in, got registerFile
		random := rand.New(rand.NewPCG(8, 9))
		for i := range 64 * 16 {
			in.put(i/16, i%16*bits, bits, random.Uint64())
		}
		err := load(t, testkit.CompileKernel(t, "gfx950", source)).run("turn", 64, 64, &in, &got)
		for i := range 64 * 16 {
			lane, entry := i/16, i%16
			if x, want := got.get(lane, entry*bits, bits), in.get(lane&^15+entry, lane%16*bits, bits); err != nil || x != want {
				t.Fatalf("%s: entry %d of lane %d is %d, want %d: %v", builtin, entry, lane, x, want, err)
			}
		}
	}
}

func TestDotProductOfSmallFloats(t *testing.T) {
	t.Parallel()
	gpu := load(t, testkit.CompileKernel(t, "gfx1201", `extern "C" __global__ void dot(unsigned *in, float *out) {
*out = __builtin_amdgcn_dot4_f32_fp8_bf8(in[0], in[1], 0.25f); }`))
	// In E4M3 these are 1, 2, -3 and 0.5, and in E5M2 1, 2, 4 and -1.
	var got float32
	if err := gpu.run("dot", 1, 1, [8]byte{0x38, 0x40, 0xc4, 0x30, 0x3c, 0x40, 0x44, 0xbc}, &got); err != nil || got != 1+4-12-0.5+0.25 {
		t.Errorf("got %v: %v", got, err)
	}
}
