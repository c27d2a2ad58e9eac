package alu

import "math/bits"

func field(x, offset, width uint64) uint64 { return x >> offset & (1<<width - 1) }

func signedField(x, offset, width uint64) int64 {
	if width == 0 {
		return 0
	}
	unused := 64 - min(width, 64)
	return int64(x) >> offset << unused >> unused
}

func init() {
	for _, t := range []Type{U16, I16, U32, I32} {
		defineIntegerArithmetic(t)
	}
	alias("v_add_u16", "v_add_nc_u16")
	alias("v_sub_u16", "v_sub_nc_u16")
	defineProducts()
	defineCarries()
	defineBitwise(U16, "_b16")
	defineBitwise(U32, "_b32")
	defineShifts(U16, I16)
	defineShifts(U32, I32)
	defineShifts(U64, I64)
	defineBitFields()
	defineCombined()
}

func defineIntegerArithmetic(t Type) {
	suffix := "_" + t.String()
	define("v_add"+suffix, t, func(_ Env, a, b, _ uint64) uint64 { return a + b }, t, t)
	define("v_sub"+suffix, t, func(_ Env, a, b, _ uint64) uint64 { return a - b }, t, t)
	define("v_subrev"+suffix, t, func(_ Env, a, b, _ uint64) uint64 { return b - a }, t, t)
	defineOrder(t, "min", "max",
		func(_ Env, a, b, _ uint64) uint64 { return uint64(min(int64(a), int64(b))) },
		func(_ Env, a, b, _ uint64) uint64 { return uint64(max(int64(a), int64(b))) })
	define3("v_med3"+suffix, t, func(a, b, c uint64) uint64 {
		return uint64(max(min(int64(a), int64(b)), min(max(int64(a), int64(b)), int64(c))))
	})
}

func defineProducts() {
	multiplyAdd := func(_ Env, a, b, c uint64) uint64 { return a*b + c }
	define2("v_mul_lo_u16", U16, func(a, b uint64) uint64 { return a * b })
	define2("v_mul_lo_u32", U32, func(a, b uint64) uint64 { return a * b })
	alias("v_mul_lo_u32", "v_mul_lo_i32")
	for _, f := range []struct {
		short, t, long Type
		cut            func(uint64) uint64
	}{
		{U16, U32, U64, func(a uint64) uint64 { return field(a, 0, 24) }},
		{I16, I32, I64, func(a uint64) uint64 { return uint64(signedField(a, 0, 24)) }},
	} {
		t, name := f.t, f.t.String()
		narrow := name + "_" + name[:1] + "24"
		define2("v_mul_hi_"+name, t, func(a, b uint64) uint64 { return a * b >> 32 })
		define2("v_mul_"+narrow, t, func(a, b uint64) uint64 { return f.cut(a) * f.cut(b) })
		define2("v_mul_hi_"+narrow, t, func(a, b uint64) uint64 { return f.cut(a) * f.cut(b) >> 32 })
		define3("v_mad_"+narrow, t, func(a, b, c uint64) uint64 { return f.cut(a)*f.cut(b) + c })
		define("v_mad_"+f.short.String(), f.short, multiplyAdd, f.short, f.short, f.short)
		alias("v_mad_"+f.short.String(), "v_mad_legacy_"+f.short.String())
		define("v_mad_"+name+"_"+f.short.String(), t, multiplyAdd, f.short, f.short, t)
		define("v_mad_"+f.long.String()+"_"+name, f.long, multiplyAdd, t, t, f.long).Flag = func(_ Env, a, b, c uint64) bool {
			_, top := bits.Add64(a*b, c, 0) // bit 64 of the exact result
			if t == I32 {
				top ^= a*b>>63 ^ c>>63
			}
			return top != 0
		}
	}
}

func defineCarries() {
	for _, c := range []struct {
		plain, carrying string
		exact           Func
	}{
		{"v_add_co_u32", "v_addc_u32", func(e Env, a, b, _ uint64) uint64 { return a + b + bit(e.Bit) }},
		{"v_sub_co_u32", "v_subb_u32", func(e Env, a, b, _ uint64) uint64 { return a - b - bit(e.Bit) }},
		{"v_subrev_co_u32", "v_subbrev_u32", func(e Env, a, b, _ uint64) uint64 { return b - a - bit(e.Bit) }},
	} {
		for _, name := range []string{c.plain, c.carrying} {
			op := define(name, U32, c.exact, U32, U32)
			op.Flag = func(e Env, a, b, _ uint64) bool { return c.exact(e, a, b, 0)>>32 != 0 }
			op.ReadsMask = name == c.carrying
		}
	}
}

func defineBitwise(t Type, suffix string) {
	define1("v_mov"+suffix, t, t, same)
	define1("v_not"+suffix, t, t, func(a uint64) uint64 { return ^a })
	define2("v_and"+suffix, t, func(a, b uint64) uint64 { return a & b })
	define2("v_or"+suffix, t, func(a, b uint64) uint64 { return a | b })
	define2("v_xor"+suffix, t, func(a, b uint64) uint64 { return a ^ b })
	define("v_cndmask"+suffix, t, func(e Env, a, b, _ uint64) uint64 { return choose(e.Bit, b, a) }, t, t).ReadsMask = true
	define("v_bitop3"+suffix, t, func(e Env, a, b, c uint64) (d uint64) {
		for row := range 8 {
			if e.Imm>>row&1 != 0 {
				d |= choose(row&4 != 0, a, ^a) & choose(row&2 != 0, b, ^b) & choose(row&1 != 0, c, ^c)
			}
		}
		return d
	}, t, t, t)
}

func defineShifts(t, signed Type) {
	suffix, limit, amount := t.String()[1:], uint64(t.Bits()-1), min(t, U32)
	define("v_lshlrev_b"+suffix, t, func(_ Env, a, b, _ uint64) uint64 { return b << (a & limit) }, amount, t)
	define("v_lshrrev_b"+suffix, t, func(_ Env, a, b, _ uint64) uint64 { return b >> (a & limit) }, amount, t)
	define("v_ashrrev_i"+suffix, signed, func(_ Env, a, b, _ uint64) uint64 { return uint64(int64(b) >> (a & limit)) }, amount, signed)
}

const notFound = 0xffffffff

// firstFromTop returns how many zeros lead a value of the given width.
func firstFromTop(x uint64, width int) uint64 {
	return choose(x == 0, notFound, uint64(width-bits.Len64(x)))
}

// firstUnlikeSign does the same for the copies of a sign-extended value's sign.
func firstUnlikeSign(x uint64, width int) uint64 {
	return firstFromTop(x^uint64(int64(x)>>63), width)
}

func firstFromBottom(x uint64) uint64 {
	return choose(x == 0, notFound, uint64(bits.TrailingZeros64(x)))
}

func defineBitFields() {
	define1("v_bfrev_b32", U32, U32, func(a uint64) uint64 { return bits.Reverse64(a) >> 32 })
	define1("v_ffbh_u32", U32, U32, func(a uint64) uint64 { return firstFromTop(a, 32) })
	define1("v_ffbh_i32", U32, I32, func(a uint64) uint64 { return firstUnlikeSign(a, 32) })
	define1("v_ffbl_b32", U32, U32, firstFromBottom)
	define2("v_bcnt_u32_b32", U32, func(a, b uint64) uint64 { return uint64(bits.OnesCount64(a)) + b })
	define2("v_bfm_b32", U32, func(a, b uint64) uint64 { return (1<<(a&31) - 1) << (b & 31) })
	define3("v_bfe_u32", U32, func(a, b, c uint64) uint64 { return field(a, b&31, c&31) })
	define3("v_bfe_i32", I32, func(a, b, c uint64) uint64 { return uint64(signedField(a, b&31, c&31)) })
	define3("v_bfi_b32", U32, func(a, b, c uint64) uint64 { return a&b | ^a&c })
	define3("v_alignbit_b32", U32, func(a, b, c uint64) uint64 { return (a<<32 | b) >> (c & 31) })
	define3("v_alignbyte_b32", U32, func(a, b, c uint64) uint64 { return (a<<32 | b) >> (c & 3 * 8) })
	define3("v_perm_b32", U32, permuteBytes)
}

func permuteBytes(a, b, selectors uint64) (d uint64) {
	both := a<<32 | b
	for at := uint64(0); at < 32; at += 8 {
		switch s := field(selectors, at, 8); {
		case s < 8:
			d |= field(both, 8*s, 8) << at
		case s < 12:
			d |= field(both, 16*(s-8)+15, 1) * 0xff << at
		case s > 12:
			d |= 0xff << at
		}
	}
	return d
}

func defineCombined() {
	alias("v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32")
	define1("v_mov_b64", U64, U64, same)
	define1("v_prng_b32", U32, U32, func(a uint64) uint64 { return a<<1 ^ a>>31*197 })
	define2("v_xnor_b32", U32, func(a, b uint64) uint64 { return ^(a ^ b) })
	define3("v_add3_u32", U32, func(a, b, c uint64) uint64 { return a + b + c })
	define3("v_or3_b32", U32, func(a, b, c uint64) uint64 { return a | b | c })
	define3("v_xor3_b32", U32, func(a, b, c uint64) uint64 { return a ^ b ^ c })
	define3("v_xad_u32", U32, func(a, b, c uint64) uint64 { return (a ^ b) + c })
	define3("v_and_or_b32", U32, func(a, b, c uint64) uint64 { return a&b | c })
	define3("v_lshl_or_b32", U32, func(a, b, c uint64) uint64 { return a<<(b&31) | c })
	define3("v_lshl_add_u32", U32, func(a, b, c uint64) uint64 { return a<<(b&31) + c })
	define3("v_add_lshl_u32", U32, func(a, b, c uint64) uint64 { return (a + b) << (c & 31) })
	define("v_lshl_add_u64", U64, func(_ Env, a, b, c uint64) uint64 { return a<<(b&7) + c }, U64, U32, U64)
}
