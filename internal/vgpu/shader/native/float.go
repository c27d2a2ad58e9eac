package native

import (
	"math"
	"strconv"
	"unsafe"
)

// The host and the GPU agree on NaNs: a result is the first source that is one, made quiet,
// and an invalid operation gives the negative quiet NaN.

const (
	signBit = 1 << 31

	unordered, ordered, atLeast = 3, 7, 13 // predicates of fcmp
	rangeMin, rangeMax          = 4, 5
)

// format is what the definitions need to know of f32 or of the top dword of f64.
type format struct {
	suffix        string
	top           int // the dword
	one, infinity uint32
	ordinary      uint32 // how far from one a division's operands may be with no scaling
}

var formats = [...]format{{"_f32", 0, 0x3f800000, 0x7f800000, 40 << 23}, {"_f64", 1, 0x3ff00000, 0x7ff00000, 300 << 20}}

// apply runs emit on f32 lanes, or twice on f64 ones with the instruction's f64 form.
func (f format) apply(l *lanes, op opcode, emit func(op opcode, v []vec) vec, sources ...pair) pair {
	var halves [2][]vec
	for _, s := range sources {
		if f.top == 1 {
			s = l.join(s)
		}
		halves[0], halves[1] = append(halves[0], s[0]), append(halves[1], s[1])
	}
	if f.top == 0 {
		return pair{emit(op, halves[0])}
	}
	return l.split(pair{emit(double(op), halves[0]), emit(double(op), halves[1])})
}

func (f format) unary(l *lanes, op opcode, a pair, immediate ...byte) pair {
	return f.apply(l, op, func(op opcode, v []vec) vec { return l.op1(op, v[0], immediate...) }, a)
}

func (f format) binary(l *lanes, op opcode, a, b pair, immediate ...byte) pair {
	return f.apply(l, op, func(op opcode, v []vec) vec { return l.op(op, v[0], v[1], immediate...) }, a, b)
}

func (f format) fma(l *lanes, a, b, c pair) pair {
	return f.apply(l, fma231, func(op opcode, v []vec) vec { return l.op3(op, v[2], v[0], v[1]) }, a, b, c)
}

// compare leaves in k the active lanes for which a predicate of fcmp holds.
func (f format) compare(l *lanes, k mask, a, b pair, predicate byte) mask {
	if f.top == 0 {
		return l.compare(k, fcmp, a[0], b[0], predicate)
	}
	holds := f.apply(l, fcmp, func(op opcode, v []vec) vec {
		l.evex(op, int(k), v[0].reg, v[1], 0, predicate)
		return l.op1(vfromMask|w1, register(k))
	}, a, b)
	return l.compare(k, vtest, holds[0], holds[0])
}

func init() {
	for _, f := range formats {
		f.defineArithmetic()
		f.defineDivision()
		for name, predicate := range map[string]byte{
			"eq": 0, "lt": 1, "le": 2, "u": 3, "neq": 4, "nlt": 5, "nle": 6, "o": 7, "nlg": 8, "nge": 9, "ngt": 10, "lg": 12, "ge": 13, "gt": 14,
		} {
			define("v_cmp_"+name+f.suffix, func(l *lanes, a, b, _ pair) pair {
				f.compare(l, k5, a, b, predicate)
				return pair{}
			})
		}
	}
	defineSingles()
	defineConversions()
}

func (f format) defineArithmetic() {
	define("v_add"+f.suffix, func(l *lanes, a, b, _ pair) pair { return f.binary(l, fadd, a, b) })
	define("v_mul"+f.suffix, func(l *lanes, a, b, _ pair) pair { return f.binary(l, fmul, a, b) })
	define("v_fma"+f.suffix, f.fma)
	for direction, name := range []string{"v_rndne", "v_floor", "v_ceil", "v_trunc"} {
		define(name+f.suffix, func(l *lanes, a, _, _ pair) pair { return f.unary(l, fround, a, byte(direction)) })
	}
	for name, which := range map[string]byte{"v_min": rangeMin, "v_max": rangeMax} {
		definitions[name+f.suffix] = definition{
			// The host's rules are those of IEEE mode. Otherwise NaNs are left to the interpreter.
			guard: func(l *lanes, a, b, _ pair) {
				nonIEEE := l.loaded(inFrame(unsafe.Offsetof(frame.NotIEEE)).everywhere())
				l.exitIf(vtest, l.op1(vfromMask, register(f.compare(l, k6, a, b, unordered))), nonIEEE)
			},
			body: func(l *lanes, a, b, _ pair) pair { return f.binary(l, frange, a, b, which) },
		}
	}
	if f.top == 1 {
		one := func(l *lanes) pair { return pair{l.pool(0), l.pool(f.one)} }
		define("v_rcp_f64", func(l *lanes, a, _, _ pair) pair { return f.binary(l, fdiv, one(l), a) })
		define("v_sqrt_f64", func(l *lanes, a, _, _ pair) pair { return f.unary(l, fsqrt, a) })
		define("v_rsq_f64", func(l *lanes, a, _, _ pair) pair { return f.binary(l, fdiv, one(l), f.unary(l, fsqrt, a)) })
		define("v_ldexp_f64", func(l *lanes, a, b, _ pair) pair { return f.binary(l, fscale, a, l.signedToDouble(b[0])) })
	}
}

// defineDivision covers the operands that need no scaling and no patching.
func (f format) defineDivision() {
	ordinary := func(l *lanes, operands ...pair) {
		for _, x := range operands {
			l.exitIf(vcmp, l.op(vsub, l.masked(x[f.top], signBit-1), l.pool(f.one-f.ordinary)), l.pool(2*f.ordinary), isAtLeast)
		}
	}
	definitions["v_div_scale"+f.suffix] = definition{
		func(l *lanes, _, b, c pair) { ordinary(l, b, c) },
		func(l *lanes, a, _, _ pair) pair {
			l.compare(k5, vtest, a[0], l.pool(0))
			return a
		},
	}
	definitions["v_div_fmas"+f.suffix] = definition{
		func(l *lanes, _, _, _ pair) { l.exitIf(vtest, l.op1(vfromMask, register(l.incoming())), l.pool(1)) },
		f.fma,
	}
	definitions["v_div_fixup"+f.suffix] = definition{
		func(l *lanes, a, b, c pair) {
			ordinary(l, b, c)
			l.exitIf(vcmp, l.masked(a[f.top], signBit-1), l.pool(f.infinity), isAtLeast)
		},
		func(l *lanes, a, b, c pair) pair {
			a[f.top] = l.logic(first&^third|second&third, a[f.top], l.op(vxor, b[f.top], c[f.top]), l.pool(signBit))
			return a
		},
	}
}

func (l *lanes) flushed(x vec) vec {
	x = l.loaded(x)
	return l.choose(l.compare(k5, vtest, x, l.pool(0x7f800000)), x, l.masked(x, signBit))
}

func (l *lanes) fromHalf(x vec) vec {
	words := l.fresh()
	l.evex(vnarrow, l.loaded(x).reg, 0, words, 0)
	return l.op1(fromHalf, words)
}

func (l *lanes) toHalf(x vec) vec {
	words := l.fresh()
	l.evex(toHalf, l.loaded(x).reg, 0, words, 0, 0)
	return l.op1(vwiden, words)
}

func defineSingles() {
	defineBinary("v_sub_f32", fsub)
	define32("v_subrev_f32", func(l *lanes, a, b, _ vec) vec { return l.op(fsub, b, a) })
	define32("v_ldexp_f32", func(l *lanes, a, b, _ vec) vec { return l.op(fscale, a, l.op1(fromSigned, b)) })
	define32("v_rcp_f32", func(l *lanes, a, _, _ vec) vec { return l.flushed(l.op(fdiv, l.pool(formats[0].one), l.flushed(a))) })
	define32("v_sqrt_f32", func(l *lanes, a, _, _ vec) vec { return l.op1(fsqrt, l.flushed(a)) })
	define32("v_mad_f32", func(l *lanes, a, b, c vec) vec {
		return l.flushed(l.op(fadd, l.flushed(l.op(fmul, l.flushed(a), l.flushed(b))), l.flushed(c)))
	})
	for name, op := range map[string]opcode{"v_add_f16": fadd, "v_sub_f16": fsub, "v_mul_f16": fmul} {
		define32(name, func(l *lanes, a, b, _ vec) vec { return l.toHalf(l.op(op, l.fromHalf(a), l.fromHalf(b))) })
	}
}

// unsignedToDouble puts x under the exponent of 2^52, and takes that, plus an offset, away again.
func (l *lanes) unsignedToDouble(x vec, offset uint32) pair {
	const twoTo52 = 0x43300000
	return formats[1].binary(l, fsub, pair{x, l.pool(twoTo52)}, pair{l.pool(offset), l.pool(twoTo52)})
}

func (l *lanes) signedToDouble(x vec) pair {
	return l.unsignedToDouble(l.op(vxor, x, l.pool(signBit)), signBit)
}

func defineConversions() {
	define32("v_cvt_f32_f16", func(l *lanes, a, _, _ vec) vec { return l.fromHalf(a) })
	define32("v_cvt_f16_f32", func(l *lanes, a, _, _ vec) vec { return l.toHalf(a) })
	define32("v_cvt_f32_i32", func(l *lanes, a, _, _ vec) vec { return l.op1(fromSigned, a) })
	define32("v_cvt_f32_u32", func(l *lanes, a, _, _ vec) vec { return l.op1(fromUnsigned, a) })
	define("v_cvt_f64_i32", func(l *lanes, a, _, _ pair) pair { return l.signedToDouble(a[0]) })
	define("v_cvt_f64_u32", func(l *lanes, a, _, _ pair) pair { return l.unsignedToDouble(a[0], 0) })
	for i := range 4 {
		define32("v_cvt_f32_ubyte"+strconv.Itoa(i), func(l *lanes, a, _, _ vec) vec {
			return l.op1(fromSigned, l.masked(l.shift(vshr, a, 8*uint32(i)), 0xff))
		})
	}
	define32("v_cvt_u32_f32", func(l *lanes, a, _, _ vec) vec {
		return l.choose(l.compare(k5, fcmp, a, l.pool(0), atLeast), l.op1(toUnsigned, a), l.pool(0))
	})
	define32("v_cvt_i32_f32", func(l *lanes, a, _, _ vec) vec {
		x := l.choose(l.compare(k5, fcmp, a, a, ordered), l.op1(toSigned, a), l.pool(0))
		return l.choose(l.compare(k5, fcmp, a, l.pool(math.Float32bits(1<<31)), atLeast), l.pool(math.MaxInt32), x)
	})
}
