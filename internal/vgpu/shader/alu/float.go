package alu

import "math"

func init() {
	for _, t := range []Type{F16, F32, F64} {
		defineArithmetic(t)
		defineExtremes(t)
		defineFunctions(t)
	}
	for _, t := range []Type{F16, F32} {
		suffix := "_" + t.String()
		define("v_sub"+suffix, t, t.subtract, t, t)
		define("v_subrev"+suffix, t, func(e Env, a, b, _ uint64) uint64 { return t.subtract(e, b, a, 0) }, t, t)
		define("v_mad"+suffix, t, unfused(t, t.multiply), t, t, t).Denormals = AlwaysFlushed
		alias("v_mad"+suffix, "v_mac"+suffix, "v_madak"+suffix, "v_madmk"+suffix)
		alias("v_fma"+suffix, "v_fmaak"+suffix, "v_fmamk"+suffix)
		defineTranscendentals(t)
	}
	alias("v_min_f64", "v_min_num_f64")
	alias("v_max_f64", "v_max_num_f64")
	alias("v_mad_f16", "v_mad_legacy_f16")
	alias("v_fma_f16", "v_fma_legacy_f16")
	alias("v_rcp_f32", "v_rcp_iflag_f32")
	alias("v_exp_f32", "v_exp_legacy_f32")
	alias("v_log_f32", "v_log_legacy_f32")
	defineLegacy()
	defineCube()
}

func (t Type) fma(e Env, a, b, c uint64) uint64 {
	return t.result(t.fused(t.Float(a), t.Float(b), t.Float(c), 0, e.Mode), e.Mode, a, b, c)
}

func (t Type) add(e Env, a, b, _ uint64) uint64 { return t.fma(e, a, t.one(), b) }

func (t Type) subtract(e Env, a, b, _ uint64) uint64 {
	return t.add(e, a, choose(t.isNaN(b), b, b^t.sign()), 0)
}

// multiply adds a zero of the product's own sign, which changes nothing in any rounding direction.
func (t Type) multiply(e Env, a, b, _ uint64) uint64 { return t.fma(e, a, b, (a^b)&t.sign()) }

func unfused(t Type, multiply Func) Func {
	return func(e Env, a, b, c uint64) uint64 { return t.add(e, t.flush(multiply(e, a, b, 0)), c, 0) }
}

func (t Type) ldexp(e Env, a, b, _ uint64) uint64 {
	x := t.Float(a)
	if t != F64 {
		return t.Round(math.Ldexp(x, int(min(max(int64(b), -400), 400))), e.Mode)
	}
	n := int(min(max(int64(b), -2200), 2200))
	if e.Mode.rounding(t) == nearest {
		return t.Round(math.Ldexp(x, n), e.Mode)
	}
	return t.Round(t.fused(x, 1, math.Copysign(0, x), n, e.Mode), e.Mode)
}

func defineArithmetic(t Type) {
	suffix, integer := "_"+t.String(), I32
	if t == F16 {
		integer = I16
	}
	define("v_add"+suffix, t, t.add, t, t)
	define("v_mul"+suffix, t, t.multiply, t, t)
	define("v_fma"+suffix, t, t.fma, t, t, t)
	alias("v_fma"+suffix, "v_fmac"+suffix)
	define("v_ldexp"+suffix, t, t.ldexp, t, integer)
	define1("v_frexp_exp_"+integer.String()+suffix, integer, t, func(a uint64) uint64 {
		_, exponent := math.Frexp(t.Float(a))
		return uint64(exponent)
	})
}

func defineFunction(name string, t Type, f func(float64) float64) *Op {
	return define(name+"_"+t.String(), t, func(e Env, a, _, _ uint64) uint64 {
		return t.result(f(t.Float(a)), e.Mode&^RoundingBits, a, 0, 0)
	}, t)
}

// defineApproximate defines a function that hardware computes to about 1 ULP, and for f32 without denormals.
func defineApproximate(name string, t Type, f func(float64) float64) {
	if op := defineFunction(name, t, f); t == F32 {
		op.Denormals = AlwaysFlushed
	}
}

func defineFunctions(t Type) {
	defineFunction("v_trunc", t, math.Trunc)
	defineFunction("v_ceil", t, math.Ceil)
	defineFunction("v_floor", t, math.Floor)
	defineFunction("v_rndne", t, math.RoundToEven)
	belowOne := t.Float(t.one() - 1)
	defineFunction("v_fract", t, func(x float64) float64 { return min(x-math.Floor(x), belowOne) })
	defineFunction("v_frexp_mant", t, func(x float64) float64 {
		mantissa, _ := math.Frexp(x)
		return mantissa
	})
	defineApproximate("v_rcp", t, func(x float64) float64 { return 1 / x })
	defineApproximate("v_sqrt", t, math.Sqrt)
	defineApproximate("v_rsq", t, func(x float64) float64 { return 1 / math.Sqrt(x) })
}

func defineTranscendentals(t Type) {
	defineApproximate("v_exp", t, math.Exp2)
	defineApproximate("v_log", t, math.Log2)
	defineFunction("v_sin", t, sineOfTurns)
	defineFunction("v_cos", t, func(x float64) float64 { return sineOfTurns(0.25 - math.Abs(x-math.RoundToEven(x))) })
}

// sineOfTurns folds the angle into a quarter turn first, so that the zeros are exact.
func sineOfTurns(x float64) float64 {
	if x == 0 {
		return x
	}
	x -= math.RoundToEven(x)
	if math.Abs(x) > 0.25 {
		x = math.Copysign(0.5, x) - x
	}
	return math.Sin(2 * math.Pi * x)
}

// extreme returns the smaller or larger of two values; +0 is larger than -0, and a NaN loses to a number.
func (t Type) extreme(larger bool) Func {
	return func(e Env, a, b, _ uint64) uint64 {
		switch {
		case !t.isNaN(a) && !t.isNaN(b):
			return choose(t.rank(a) > t.rank(b) == larger, a, b)
		case e.Mode&IEEE != 0 && t.isSignalling(a):
			return t.quiet(a)
		case e.Mode&IEEE != 0 && t.isSignalling(b):
			return t.quiet(b)
		case t.isNaN(a) && t.isNaN(b):
			return t.quiet(a)
		}
		return choose(t.isNaN(a), b, a)
	}
}

func (t Type) rank(x uint64) int64 { return int64(choose(x&t.sign() != 0, ^t.abs(x), x)) }

// propagating makes an extreme return any NaN, as IEEE 754's minimum and maximum do.
func (t Type) propagating(extreme Func) Func {
	return func(e Env, a, b, _ uint64) uint64 {
		if t.isNaN(a) || t.isNaN(b) {
			return t.quiet(choose(t.isSignalling(a) || t.isNaN(a) && !t.isSignalling(b), a, b))
		}
		return extreme(e, a, b, 0)
	}
}

// then applies first to a and b, and second to that and c.
func then(first, second Func) Func {
	return func(e Env, a, b, c uint64) uint64 { return second(e, first(e, a, b, 0), c, 0) }
}

// defineOrder defines a pair of extremes and their combinations over three sources.
func defineOrder(t Type, minName, maxName string, smaller, larger Func) {
	suffix := "_" + t.String()
	define("v_"+minName+suffix, t, smaller, t, t)
	define("v_"+maxName+suffix, t, larger, t, t)
	define("v_"+minName+"3"+suffix, t, then(smaller, smaller), t, t, t)
	define("v_"+maxName+"3"+suffix, t, then(larger, larger), t, t, t)
	define("v_"+minName+maxName+suffix, t, then(smaller, larger), t, t, t)
	define("v_"+maxName+minName+suffix, t, then(larger, smaller), t, t, t)
}

func defineExtremes(t Type) {
	smaller, larger := t.extreme(false), t.extreme(true)
	defineOrder(t, "min", "max", smaller, larger)
	defineOrder(t, "minimum", "maximum", t.propagating(smaller), t.propagating(larger))
	define("v_med3_"+t.String(), t, func(e Env, a, b, c uint64) uint64 {
		if t.isNaN(a) || t.isNaN(b) || t.isNaN(c) {
			return smaller(e, smaller(e, a, b, 0), c, 0)
		}
		switch t.Float(larger(e, larger(e, a, b, 0), c, 0)) {
		case t.Float(a):
			return larger(e, b, c, 0)
		case t.Float(b):
			return larger(e, a, c, 0)
		}
		return larger(e, a, b, 0)
	}, t, t, t)
}

// defineLegacy defines the products for which zero times anything is zero.
func defineLegacy() {
	const t = F32
	hasZero := func(a, b uint64) bool { return t.abs(a) == 0 || t.abs(b) == 0 }
	multiply := func(e Env, a, b, _ uint64) uint64 { return choose(hasZero(a, b), 0, t.multiply(e, a, b, 0)) }
	define("v_mul_legacy_f32", t, multiply, t, t)
	define("v_mad_legacy_f32", t, unfused(t, multiply), t, t, t).Denormals = AlwaysFlushed
	alias("v_mad_legacy_f32", "v_mac_legacy_f32")
	define("v_fma_legacy_f32", t, func(e Env, a, b, c uint64) uint64 { return choose(hasZero(a, b), c, t.fma(e, a, b, c)) }, t, t, t)
	alias("v_fma_legacy_f32", "v_fmac_legacy_f32")
	define("v_mullit_f32", t, func(e Env, a, b, c uint64) uint64 {
		lit := t.Float(b) > -math.MaxFloat32 && t.Float(c) > 0
		return choose(lit, multiply(e, a, b, 0), t.sign()|(t.infinity()-1))
	}, t, t, t)
}

// cube returns the face of a cube map that a direction points at, the coordinates on it, and twice the major axis.
func cube(x, y, z float64) [4]float64 {
	face := func(id, major float64) (float64, float64) {
		if major < 0 {
			return id + 1, -1
		}
		return id, 1
	}
	switch {
	case math.Abs(z) >= math.Abs(x) && math.Abs(z) >= math.Abs(y):
		id, sign := face(4, z)
		return [4]float64{id, sign * x, -y, 2 * z}
	case math.Abs(y) >= math.Abs(x):
		id, sign := face(2, y)
		return [4]float64{id, x, sign * z, 2 * y}
	}
	id, sign := face(0, x)
	return [4]float64{id, -sign * z, -y, 2 * x}
}

func defineCube() {
	for i, name := range []string{"v_cubeid_f32", "v_cubesc_f32", "v_cubetc_f32", "v_cubema_f32"} {
		define(name, F32, func(e Env, a, b, c uint64) uint64 {
			return F32.Round(cube(F32.Float(a), F32.Float(b), F32.Float(c))[i], e.Mode)
		}, F32, F32, F32)
	}
}
