package alu

import (
	"math/bits"
	"strconv"
)

// ScalarFunc is a scalar operation. It takes the sources and the destination's old value, all
// zero-extended, and SCC. It returns the result, which may be too wide, and the new SCC.
type ScalarFunc func(a, b, old uint64, scc bool) (uint64, bool)

var scalars = map[string]ScalarFunc{}

// Scalar returns the named scalar operation, or nil. Those on floats share the vector definitions.
func Scalar(name string) ScalarFunc { return scalars[name] }

// nonZero defines an operation that sets SCC if its result, cut by mask, is not zero.
func nonZero(name string, mask uint64, f func(a, b uint64) uint64) {
	scalars[name] = func(a, b, _ uint64, _ bool) (uint64, bool) {
		d := f(a, b) & mask
		return d, d != 0
	}
}

// keeping defines an operation that leaves SCC alone.
func keeping(name string, f func(a, b uint64) uint64) {
	scalars[name] = func(a, b, _ uint64, scc bool) (uint64, bool) { return f(a, b), scc }
}

func carry(exact uint64) (uint64, bool)    { return exact, exact>>32 != 0 }
func overflow(exact uint64) (uint64, bool) { return exact, exact != signed(exact) }
func signed(x uint64) uint64               { return uint64(int32(x)) }

func init() {
	defineScalarArithmetic()
	defineScalarComparisons()
	for _, t := range []Type{U32, U64} {
		defineScalarLogic(t)
		defineScalarBits(t)
	}
}

func defineScalarArithmetic() {
	scalars["s_add_u32"] = func(a, b, _ uint64, _ bool) (uint64, bool) { return carry(a + b) }
	scalars["s_sub_u32"] = func(a, b, _ uint64, _ bool) (uint64, bool) { return carry(a - b) }
	scalars["s_addc_u32"] = func(a, b, _ uint64, scc bool) (uint64, bool) { return carry(a + b + bit(scc)) }
	scalars["s_subb_u32"] = func(a, b, _ uint64, scc bool) (uint64, bool) { return carry(a - b - bit(scc)) }
	scalars["s_add_i32"] = func(a, b, _ uint64, _ bool) (uint64, bool) { return overflow(signed(a) + signed(b)) }
	scalars["s_sub_i32"] = func(a, b, _ uint64, _ bool) (uint64, bool) { return overflow(signed(a) - signed(b)) }
	for n := 1; n <= 4; n++ {
		scalars["s_lshl"+strconv.Itoa(n)+"_add_u32"] = func(a, b, _ uint64, _ bool) (uint64, bool) { return carry(a<<n + b) }
	}
	for _, t := range []Type{U32, I32} {
		first := func(a, b uint64, wins bool) (uint64, bool) { return choose(wins, a, b), wins }
		scalars["s_min_"+t.String()] = func(a, b, _ uint64, _ bool) (uint64, bool) {
			return first(a, b, int64(t.extend(a)) < int64(t.extend(b)))
		}
		scalars["s_max_"+t.String()] = func(a, b, _ uint64, _ bool) (uint64, bool) {
			return first(a, b, int64(t.extend(a)) >= int64(t.extend(b)))
		}
		keeping("s_mul_hi_"+t.String(), func(a, b uint64) uint64 { return t.extend(a) * t.extend(b) >> 32 })
	}
	keeping("s_mul_i32", func(a, b uint64) uint64 { return a * b })
	keeping("s_mul_u64", func(a, b uint64) uint64 { return a * b })
	keeping("s_add_u64", func(a, b uint64) uint64 { return a + b })
	keeping("s_sub_u64", func(a, b uint64) uint64 { return a - b })
	abs := func(a uint64) uint64 { return choose(int32(a) < 0, -a, a) }
	nonZero("s_abs_i32", notFound, func(a, _ uint64) uint64 { return abs(a) })
	nonZero("s_absdiff_i32", notFound, func(a, b uint64) uint64 { return abs(a - b) })
	keeping("s_sext_i32_i8", func(a, _ uint64) uint64 { return uint64(int8(a)) })
	keeping("s_sext_i32_i16", func(a, _ uint64) uint64 { return uint64(int16(a)) })
	for i, halves := range []string{"ll", "hl", "lh", "hh"} {
		keeping("s_pack_"+halves+"_b32_b16", func(a, b uint64) uint64 { return a>>(i&1*16)&0xffff | b>>(i>>1*16)<<16 })
	}
	keeping("s_bitreplicate_b64_b32", func(a, _ uint64) (d uint64) {
		for i := range 32 {
			d |= a >> i & 1 * 3 << (2 * i)
		}
		return d
	})
}

func defineScalarComparisons() {
	for _, t := range []Type{U32, I32, U64} {
		for outcomes, name := range floatComparisons[:7] {
			scalars["s_cmp_"+name+"_"+t.String()] = func(a, b, _ uint64, _ bool) (uint64, bool) {
				return 0, outcomes>>t.outcome(t.extend(a), t.extend(b))&1 != 0
			}
		}
	}
}

func defineScalarLogic(t Type) {
	width, mask := t.String()[1:], t.extend(^uint64(0))
	for name, f := range map[string]func(a, b uint64) uint64{
		"and":   func(a, b uint64) uint64 { return a & b },
		"or":    func(a, b uint64) uint64 { return a | b },
		"xor":   func(a, b uint64) uint64 { return a ^ b },
		"andn1": func(a, b uint64) uint64 { return ^a & b },
		"andn2": func(a, b uint64) uint64 { return a &^ b },
		"orn1":  func(a, b uint64) uint64 { return ^a | b },
		"orn2":  func(a, b uint64) uint64 { return a | ^b },
		"nand":  func(a, b uint64) uint64 { return ^(a & b) },
		"nor":   func(a, b uint64) uint64 { return ^(a | b) },
		"xnor":  func(a, b uint64) uint64 { return ^(a ^ b) },
		"not":   func(a, _ uint64) uint64 { return ^a },
		"wqm":   func(a, _ uint64) uint64 { return anyOfQuads(a) * 15 },
		"quadmask": func(a, _ uint64) (d uint64) {
			for i := range 16 {
				d |= anyOfQuads(a) >> (4 * i) & 1 << i
			}
			return d
		},
	} {
		nonZero("s_"+name+"_b"+width, mask, f)
	}
	scalars["s_mov_b"+width] = func(a, _, _ uint64, scc bool) (uint64, bool) { return a, scc }
	scalars["s_cmov_b"+width] = func(a, _, old uint64, scc bool) (uint64, bool) { return choose(scc, a, old), scc }
	scalars["s_cselect_b"+width] = func(a, b, _ uint64, scc bool) (uint64, bool) { return choose(scc, a, b), scc }
}

// anyOfQuads sets the lowest bit of each group of four in which any is set.
func anyOfQuads(a uint64) uint64 { return (a | a>>1 | a>>2 | a>>3) & 0x1111111111111111 }

func defineScalarBits(t Type) {
	width, mask, size := t.String()[1:], t.extend(^uint64(0)), int(t.Bits())
	limit, withSign := uint64(size-1), (t + 1).extend // each signed type follows its unsigned one
	nonZero("s_lshl_b"+width, mask, func(a, b uint64) uint64 { return a << (b & limit) })
	nonZero("s_lshr_b"+width, mask, func(a, b uint64) uint64 { return a >> (b & limit) })
	nonZero("s_ashr_i"+width, mask, func(a, b uint64) uint64 { return uint64(int64(withSign(a)) >> (b & limit)) })
	nonZero("s_bfe_u"+width, mask, func(a, b uint64) uint64 { return field(a, b&limit, b>>16&127) })
	nonZero("s_bfe_i"+width, mask, func(a, b uint64) uint64 { return uint64(signedField(withSign(a), b&limit, b>>16&127)) })
	nonZero("s_bcnt0_i32_b"+width, mask, func(a, _ uint64) uint64 { return uint64(size - bits.OnesCount64(a)) })
	nonZero("s_bcnt1_i32_b"+width, mask, func(a, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) })
	keeping("s_bfm_b"+width, func(a, b uint64) uint64 { return (1<<(a&limit) - 1) << (b & limit) })
	keeping("s_brev_b"+width, func(a, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - size) })
	keeping("s_ff0_i32_b"+width, func(a, _ uint64) uint64 { return firstFromBottom(^a & mask) })
	keeping("s_ff1_i32_b"+width, func(a, _ uint64) uint64 { return firstFromBottom(a) })
	keeping("s_flbit_i32_b"+width, func(a, _ uint64) uint64 { return firstFromTop(a, size) })
	keeping(map[Type]string{U32: "s_flbit_i32", U64: "s_flbit_i32_i64"}[t], func(a, _ uint64) uint64 { return firstUnlikeSign(withSign(a), size) })
	for value := range uint64(2) {
		suffix := strconv.FormatUint(value, 10) + "_b" + width
		scalars["s_bitset"+suffix] = func(a, _, old uint64, scc bool) (uint64, bool) {
			return old&^(1<<(a&limit)) | value<<(a&limit), scc
		}
		scalars["s_bitcmp"+suffix] = func(a, b, _ uint64, _ bool) (uint64, bool) { return 0, a>>(b&limit)&1 == value }
	}
}
