package conform

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/pseudocode"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// guide returns the pseudocode of AMD's RDNA 3 guide by mnemonic, as tinygrad's wheel carries it.
func guide(t *testing.T) map[string]string {
	const script = `from tinygrad.runtime.autogen.amd.rdna3.str_pcode import PCODE
for op, text in PCODE.items(): print(op.name.lower().removesuffix("_e32").removesuffix("_e64"), text, end="\0")`
	texts := map[string]string{}
	for entry := range strings.SplitSeq(string(testkit.Must(exec.Command(testkit.Wheel(t, "bin/python"), "-c", script).Output())), "\x00") {
		name, text, _ := strings.Cut(entry, " ")
		texts[name] = regexp.MustCompile(`//.*`).ReplaceAllString(text, "")
	}
	return texts
}

// corrections are the places where the pseudocode, taken to the letter, is not what the guide says of the instruction.
var corrections = []struct{ instructions, from, to, why string }{
	{`rndne`, `(?s)(D0\.f\d+) = floor\((S0\.f\d+).*`, `$1 = roundToEven($2)`, "adding a half rounds by itself, and loses the sign of zero"},
	{`cvt_nearest`, `S0.f32 \+ 0.5F`, `64'F(S0.f32) + 0.5`, "adding a half rounds by itself"},
	{`fract`, `D0\.f(\d+) = .*`, `$0; if D0.f$1 == 1.0 then D0.u$1 -= 1 endif`, "a fraction stays below 1, as LLVM's pattern for it has it"},
	{`frexp_exp`, `exponent\((S0.f\d+)\) - \d+ \+ 1`, `frexpExponent($1)`, "it is C's frexp, for zero and denormals too"},
	{`ldexp`, `(S0\.f\d+) \* .*(S1\.i\d+).*`, `ldexp($1, $2)`, "it is C's ldexp, whose power of two cannot overflow by itself"},
	{`fmac_dx9`, `S2`, `D0`, "the addend is the result's register"},
	{`mullit`, `D0.f32 = S0.f32 \* S1.f32`, `D0.f32 = v_mul_dx9_zero_f32(S0.f32, S1.f32)`, "zero times anything is zero here"},
	{`cvt_pk_u8`, `f32_to_u8\(S0.f32\)`, `f32_to_u8(roundToEven(S0.f32))`, "the guide leaves the rounding open"},
	{`div_fixup_f(32|64)`, `exponent\(S1(\.f\d+\) ==)`, `exponent(S0$1`, "an infinite divisor was dealt with above: it is the quotient that has overflowed"},
	{`div_fixup_f16`, `(?m)^else$`, `elsif exponent(S0.f16) == 31 then D0.f16 = sign_out ? -INF.f16 : INF.f16 else`, "a quotient overflows as in the wider types"},
}

// notCompared are the steps of a division, whose scaling the pseudocode gives only in part, and a jump.
// Whole divisions are compared with the CPU's instead.
var notCompared = regexp.MustCompile(`div_scale|div_fmas|setpc`)

// trial is the registers of one lane. After the instruction, D and Flag hold its results.
type trial struct {
	D      [4]uint32
	S0, S1 [2]uint32
	S2     [4]uint32
	Flag   uint32 // SCC, or the lane's bit of VCC
	_      [3]uint32
}

const trials = 32 * 32

// instanceOf builds an operation on the registers of a trial, which start at the fourth.
func instanceOf(set *isa.Set, op isa.Op) (isa.Inst, bool) {
	file, results := isa.Vector, [][]isa.Arg{{isa.SDst.Is(set.VCC().Operand())}}
	if strings.HasPrefix(op.String(), "s_") {
		file, results = isa.Scalar, nil
	}
	register := func(role isa.Role, index, count int) isa.Arg {
		return role.Is(isa.Reg{File: file, Index: uint16(index), Count: uint16(count)}.Operand())
	}
	sources := [][]isa.Arg{{register(isa.Src0, 8, 1)}, {register(isa.Src0, 8, 2)}}
	for _, first := range sources[:2] {
		for _, count := range []int{1, 2} {
			two := append(slices.Clone(first), register(isa.Src1, 10, count))
			sources = append(sources, two)
			for _, third := range []isa.Arg{register(isa.Src2, 12, 1), register(isa.Src2, 12, 2), register(isa.Src2, 12, 4), isa.Src2.Is(set.VCC().Operand())} {
				sources = append(sources, append(slices.Clone(two), third))
			}
		}
	}
	for _, count := range []int{1, 2, 4} {
		if file == isa.Scalar {
			results = append(results, []isa.Arg{register(isa.SDst, 4, count)})
		} else {
			results = append(results, []isa.Arg{register(isa.VDst, 4, count)}, []isa.Arg{register(isa.VDst, 4, count), results[0][0]})
		}
	}
	for _, result := range append(results, nil) {
		for _, source := range sources {
			if inst, err := set.Build(op, slices.Concat(result, source)...); err == nil {
				return inst, true
			}
		}
	}
	return isa.Inst{}, false
}

// trialKernel runs an instruction on a trial for each work-item. A scalar one takes the lanes in turn.
func trialKernel(name string, inst isa.Inst) string {
	body, code := "", inst.Append(nil)
	for word := range slices.Chunk(code, 4) {
		body += fmt.Sprintf(".long %#x\n", binary.LittleEndian.Uint32(word))
	}
	each := func(format string, registers ...int) (text string) {
		for _, r := range registers {
			text += fmt.Sprintf(format+"\n", r, 4*(r-4), r+3)
		}
		return text
	}
	if strings.Contains(name, "cmpx") {
		body += "s_mov_b32 vcc_lo, exec_lo\ns_mov_b32 exec_lo, -1\n"
	}
	if name[0] == 'v' {
		body = "v_cmp_ne_u32 vcc_lo, 0, v16\n" + body + "v_cndmask_b32 v16, 0, 1, vcc_lo\n"
	} else {
		body = "s_mov_b32 m0, 0\n1:\n" + each("v_readlane_b32 s%[1]d, v%[1]d, m0", 4, 5, 8, 9, 10, 11, 16) + "s_cmp_lg_u32 s16, 0\n" + body +
			"s_cselect_b32 s16, 1, 0\n" + each("v_writelane_b32 v%[1]d, s%[1]d, m0", 4, 5, 16) + "s_add_u32 m0, m0, 1\ns_cmp_lt_u32 m0, 32\ns_cbranch_scc1 1b\n"
	}
	return fmt.Sprintf(`.text
		.globl try_%[1]s
		.p2align 8
		.type try_%[1]s,@function
		try_%[1]s:
		s_load_b128 s[0:3], s[0:1], 0
		v_lshlrev_b32 v0, 6, v0
		s_waitcnt lgkmcnt(0)
		%[2]s
		s_waitcnt vmcnt(0)
		%[3]s
		%[4]s
		s_endpgm
		.rodata
		.p2align 6
		.amdhsa_kernel try_%[1]s
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_next_free_vgpr 20
		.amdhsa_next_free_sgpr 20
		.amdhsa_wavefront_size32 1
		.amdhsa_float_denorm_mode_32 3
		.end_amdhsa_kernel
		`, name, each("global_load_b128 v[%[1]d:%[3]d], v0, s[0:1] offset:%[2]d", 4, 8, 12, 16), body,
		each("global_store_b128 v0, v[%[1]d:%[3]d], s[2:3] offset:%[2]d", 4, 8, 12, 16))
}

// typeBits gives the bits of a type, and those of a float's fraction.
var typeBits = map[string][2]int{"f16": {16, 10}, "bf16": {16, 7}, "f32": {32, 23}, "f64": {64, 52}, "i16": {16}, "u16": {16}, "i64": {64}, "u64": {64}, "b64": {64}}

// edge returns the i-th of a type's 32 edge values, a few of which are random.
func edge(random *rand.Rand, typ string, i int) uint64 {
	width, fraction := typeBits[typ][0], typeBits[typ][1]
	if width == 0 {
		width = 32
	}
	sign := uint64(1) << (width - 1)
	values := []uint64{0, 1, 2, 7, 15, 16, 31, 32, 63, 64, 0x80, 0xff, 0x7fff, 0x8000, 0xffff, 0x800000, 0xffffff, 0x80008, 0x200004, 0x0c0b0908,
		0xffffffff, sign - 1, sign, sign + 1, math.MaxUint64, math.MaxUint64 - 1, math.MaxUint64 - 130}
	if fraction != 0 {
		unit := uint64(1) << fraction
		infinity := sign - unit
		one := infinity >> 1 &^ (unit - 1)
		values = []uint64{0, 1, unit - 1, unit, one - unit - 1, one - unit, one, one + unit/2, one + unit + unit/4, min(one+31*unit, infinity-unit), infinity - 1, infinity}
		for _, x := range values {
			values = append(values, sign|x)
		}
		values = append(values, infinity+1, infinity+unit/2, one+1, one+uint64(fraction)*unit+1, one+8*unit+random.Uint64N(unit))
	}
	if i < len(values) {
		return values[i] & (sign<<1 - 1)
	}
	return random.Uint64() >> (64 - width)
}

// typeOf finds the type by which pseudocode reads or writes the variables that match a pattern.
func typeOf(text, pattern string) string {
	if found := regexp.MustCompile(`(?:` + pattern + `)(?:\[[^\]]*\])*\.(\w+)`).FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

// trialsFor pairs each edge value of the first source with each of the second.
func trialsFor(text string) []trial {
	all, random := make([]trial, trials), rand.New(rand.NewPCG(3, 4))
	types := [...]string{typeOf(text, `S0|S\[i\]`), typeOf(text, `S1|S\[i\]`), typeOf(text, `S2|S\[i\]`), typeOf(text, "D0")}
	for i := range all {
		c := &all[i]
		for j, dwords := range [...][]uint32{c.S0[:], c.S1[:], c.S2[:], c.D[:]} {
			x := edge(random, types[j], [...]int{i % 32, i / 32, random.IntN(32), random.IntN(32)}[j])
			if typeBits[types[j]][0] == 16 {
				x |= edge(random, types[j], random.IntN(32)) << 16
			}
			dwords[0], dwords[1] = uint32(x), uint32(x>>32)
		}
		c.Flag = random.Uint32N(2)
	}
	return all
}

// expect returns a trial as the pseudocode leaves it.
func expect(programs map[string]pseudocode.Program, inst isa.Inst, c trial, lane int) (trial, error) {
	bits := pseudocode.Bits
	s0, s1, s2, zero := bits(c.S0[:]...), bits(c.S1[:]...), bits(c.S2[:]...), bits(0)
	v := map[string]pseudocode.Value{
		"D0": bits(c.D[:]...), "S0": s0, "S1": s1, "S2": s2, "S": pseudocode.Array(s0, s1, s2), "laneId": bits(uint32(lane)),
		"SCC": bits(c.Flag), "VCC": bits(c.Flag<<lane, 0), "NEG": zero, "OPSEL": zero, "OPSEL_HI": bits(uint32(inst.Field(isa.OpSelHi))),
	}
	name, flag := inst.Mnemonic(), "VCC"
	switch {
	case name[0] == 's':
		flag = "SCC"
	case strings.HasPrefix(name, "v_cmpx"):
		flag, v["EXEC"] = "EXEC", zero
	case strings.HasPrefix(name, "v_cmp"):
		flag, v["D0"] = "D0", zero
	case strings.HasPrefix(name, "v_mad_") && strings.Contains(name, "64"):
		flag, v["D1"] = "D1", zero
	}
	if err := programs[name].Run(&pseudocode.State{Variables: v, Instructions: programs}); err != nil {
		return c, err
	}
	c.Flag = min(v[flag].Dword(0), 1)
	for i := 0; flag != "D0" && i < int(max(inst.Operand(isa.VDst).Reg.Count, inst.Operand(isa.SDst).Reg.Count)); i++ {
		c.D[i] = v["D0"].Dword(i)
	}
	return c, nil
}

// sameBits compares results. Which NaN an operation gives is not in the pseudocode.
func sameBits(typ string, a, b [4]uint32) bool {
	width, fraction := typeBits[typ][0], typeBits[typ][1]
	x, y := uint64(a[0])|uint64(a[1])<<32, uint64(b[0])|uint64(b[1])<<32
	for at := 0; fraction != 0 && at < 64; at += width {
		magnitude := uint64(1)<<(width-1) - 1
		if infinity := magnitude &^ (1<<fraction - 1); x>>at&magnitude > infinity && y>>at&magnitude > infinity {
			x, y = x|(2*magnitude+1)<<at, y|(2*magnitude+1)<<at
		}
	}
	return x == y && a[2] == b[2] && a[3] == b[3]
}

func TestInstructionsFollowTheGuidesPseudocode(t *testing.T) {
	texts, programs := guide(t), map[string]pseudocode.Program{}
	for _, c := range corrections {
		from, applied := regexp.MustCompile(c.from), false
		for name, text := range texts {
			if regexp.MustCompile(c.instructions).MatchString(name) && from.MatchString(text) {
				texts[name], applied = from.ReplaceAllString(text, c.to), true
			}
		}
		if !applied {
			t.Errorf("nothing is corrected for the reason that %s", c.why)
		}
	}
	for name, text := range texts {
		if program, err := pseudocode.Parse(text); err == nil {
			programs[name] = program
		}
	}
	// What reads other lanes, memory or the wave's state, or is an approximation, uses names that are not known.
	set, instances, source := testkit.Must(isa.For(testkit.Must(target.Lookup("gfx1100")), 32)), map[string]isa.Inst{}, new(strings.Builder)
	var left []string
	for _, op := range set.Ops() {
		inst, ok := instanceOf(set, op)
		if !ok || !inst.Is(isa.VALU|isa.SALU) {
			continue
		}
		name := inst.Mnemonic()
		if _, ok = programs[name]; ok {
			_, err := expect(programs, inst, trial{}, 0)
			ok = err == nil && !inst.Is(isa.Transcendental) && !notCompared.MatchString(name)
		}
		if !ok {
			left = append(left, name)
			continue
		}
		instances[name] = inst
		source.WriteString(trialKernel(name, inst))
	}
	if t.Logf("%d instructions are compared, and not these: %v", len(instances), left); len(instances) < 500 {
		t.Error("that is too few")
	}
	gpu := load(t, testkit.Assemble(t, "gfx1100", source.String()))
	for _, name := range slices.Sorted(maps.Keys(instances)) {
		in, out, resultType := trialsFor(texts[name]), make([]trial, trials), typeOf(texts[name], `D0|\btmp`)
		if err := gpu.run("try_"+name, trials, trials, in, out); err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		wrong := 0
		for i, c := range in {
			want, err := expect(programs, instances[name], c, i%32)
			if got := out[i]; err != nil || got.Flag != want.Flag || !sameBits(resultType, got.D, want.D) {
				if wrong++; wrong <= 3 {
					t.Errorf("%s on %x %x %x, %x and flag %d gives %x and %d, want %x and %d (%v)", name, c.S0, c.S1, c.S2[:2], c.D[:2], c.Flag, got.D[:2], got.Flag, want.D[:2], want.Flag, err)
				}
			}
		}
	}
}
