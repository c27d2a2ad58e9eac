package alu

// This file holds the operations on several small values packed in one dword.

func init() {
	defineIntegerDots()
	defineFloatDots()
	defineDifferences()
}

// integerDot multiplies elements of the given width; signs has a bit for each source that is signed.
func integerDot(a, b, sum, width uint64, signs uint8) uint64 {
	for at := uint64(0); at < 32; at += width {
		x := choose(signs&1 != 0, uint64(signedField(a, at, width)), field(a, at, width))
		y := choose(signs&2 != 0, uint64(signedField(b, at, width)), field(b, at, width))
		sum += x * y
	}
	return sum
}

func defineIntegerDots() {
	for _, d := range []struct {
		name, bits string
		width      uint64
		source     Type
	}{{"v_dot2", "16", 16, Halves}, {"v_dot4", "8", 8, U32}, {"v_dot8", "4", 4, U32}} {
		s := d.source
		define(d.name+"_u32_u"+d.bits, U32, func(_ Env, a, b, c uint64) uint64 { return integerDot(a, b, c, d.width, 0) }, s, s, U32)
		define(d.name+"_i32_i"+d.bits, I32, func(_ Env, a, b, c uint64) uint64 { return integerDot(a, b, c, d.width, 3) }, s, s, I32)
		define(d.name+"_i32_iu"+d.bits, I32, func(e Env, a, b, c uint64) uint64 { return integerDot(a, b, c, d.width, e.Imm) }, s, s, I32)
		alias(d.name+"_i32_i"+d.bits, d.name+"c_i32_i"+d.bits)
	}
}

func defineFloatDots() {
	for _, d := range [][2]Type{{F32, F16}, {F32, BF16}, {F16, F16}, {BF16, BF16}} {
		sum, t := d[0], d[1]
		suffix := "_" + sum.String() + "_" + t.String()
		define("v_dot2"+suffix, sum, func(_ Env, a, b, c uint64) uint64 {
			for _, at := range [...]uint64{0, 16} { // the guides round each product and each sum
				product := sum.result(t.Float(a>>at&0xffff)*t.Float(b>>at&0xffff), 0, 0, 0, 0)
				c = sum.result(sumToOdd(sum.Float(product), sum.Float(c)), 0, c, product, 0)
			}
			return c
		}, Halves, Halves, sum)
		alias("v_dot2"+suffix, "v_dot2c"+suffix)
	}
}

// differences adds up the distances between elements; masked skips those where b's is zero.
func differences(a, b, width uint64, masked bool) (sum uint64) {
	for at := uint64(0); at < 32; at += width {
		if x, y := field(a, at, width), field(b, at, width); y != 0 || !masked {
			sum += max(x, y) - min(x, y)
		}
	}
	return sum
}

func defineDifferences() {
	define3("v_sad_u8", U32, func(a, b, c uint64) uint64 { return differences(a, b, 8, false) + c })
	define3("v_sad_hi_u8", U32, func(a, b, c uint64) uint64 { return differences(a, b, 8, false)<<16 + c })
	define3("v_sad_u16", U32, func(a, b, c uint64) uint64 { return differences(a, b, 16, false) + c })
	define3("v_sad_u32", U32, func(a, b, c uint64) uint64 { return differences(a, b, 32, false) + c })
	define3("v_msad_u8", U32, func(a, b, c uint64) uint64 { return differences(a, b, 8, true) + c })
	for name, masked := range map[string]bool{"v_qsad_pk_u16_u8": false, "v_mqsad_pk_u16_u8": true} {
		define(name, U64, func(_ Env, a, b, c uint64) (d uint64) {
			for i := range uint64(4) {
				d |= (differences(a>>(8*i), b, 8, masked) + c>>(16*i)) & 0xffff << (16 * i)
			}
			return d
		}, U64, U32, U64)
	}
	define3("v_lerp_u8", U32, func(a, b, c uint64) (d uint64) {
		for at := uint64(0); at < 32; at += 8 {
			d |= (field(a, at, 8) + field(b, at, 8) + field(c, at, 1)) >> 1 << at
		}
		return d
	})
}
