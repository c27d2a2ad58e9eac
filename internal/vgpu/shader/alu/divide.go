package alu

import (
	"math"
	"math/big"
	"sync"
)

// A division is scaled away from the ends of the exponent range, refined by fused multiply-adds,
// scaled back by the last of them, and patched for special values.
type division struct {
	t             Type
	scale         int // the power of two by which operands move
	largeQuotient int // an exponent difference that comes too near overflow
	tinyNumerator int // a biased exponent at which the remainder could be denormal
}

func init() {
	for _, d := range []division{{F32, 64, 96, 23}, {F64, 128, 768, 53}} {
		t := d.t
		scale := define("v_div_scale_"+t.String(), t, d.scaled, t, t, t)
		scale.Flag = func(_ Env, _, denominator, numerator uint64) bool {
			down, up := d.shifts(denominator, numerator)
			return down != up
		}
		scale.Denormals = NeverFlushed
		define("v_div_fmas_"+t.String(), t, d.finish, t, t, t).ReadsMask = true
	}
	for _, t := range []Type{F16, F32, F64} {
		define("v_div_fixup_"+t.String(), t, t.fixQuotient, t, t, t)
	}
	alias("v_div_fixup_f16", "v_div_fixup_legacy_f16")
	define("v_trig_preop_f64", F64, trigPreop, F64, U32)
}

// shifts returns the powers of two to apply to the denominator and the numerator.
func (d division) shifts(denominator, numerator uint64) (int, int) {
	t := d.t
	smallest := t.Float(1 << t.fraction())
	den, num := t.Float(t.abs(denominator)), t.Float(t.abs(numerator))
	hugeDenominator, tinyQuotient := den*smallest > 1, num/den < smallest
	switch {
	case num == 0 || den == 0:
		return 0, 0
	case t.exponent(numerator)-t.exponent(denominator) >= d.largeQuotient:
		return d.scale, 0
	case den < smallest:
		return d.scale, d.scale
	case hugeDenominator && tinyQuotient:
		return -d.scale, 0
	case hugeDenominator:
		return -d.scale, -d.scale
	case tinyQuotient:
		return 0, d.scale
	case t.exponent(numerator) <= d.tinyNumerator:
		return d.scale, d.scale
	}
	return 0, 0
}

func (d division) scaled(e Env, x, denominator, numerator uint64) uint64 {
	if d.t.abs(denominator) == 0 || d.t.abs(numerator) == 0 {
		return d.t.invalid()
	}
	shift, numeratorShift := d.shifts(denominator, numerator)
	if x != denominator {
		shift = numeratorShift
	}
	if shift == 0 {
		return x
	}
	return d.t.ldexp(e, x, uint64(shift), 0)
}

// finish undoes the scaling. Its direction shows in the estimate c: large quotients stay above one.
func (d division) finish(e Env, a, b, c uint64) uint64 {
	t, scale := d.t, 0
	if e.Bit {
		if scale = -d.scale; t.exponent(c) > t.bias() {
			scale = d.scale
		}
	}
	return t.result(t.fused(t.Float(a), t.Float(b), t.Float(c), scale, e.Mode), e.Mode, a, b, c)
}

func (t Type) fixQuotient(_ Env, quotient, den, num uint64) uint64 {
	sign := (den ^ num) & t.sign()
	switch {
	case t.isNaN(num):
		return t.quiet(num)
	case t.isNaN(den):
		return t.quiet(den)
	case t.abs(den) == t.abs(num) && (t.abs(den) == 0 || t.isInf(den)):
		return t.invalid()
	case t.abs(den) == 0 || t.isInf(num):
		return sign | t.infinity()
	case t.abs(num) == 0 || t.isInf(den), t != F16 && t.exponent(num)-t.exponent(den) < -t.bias()-int(t.fraction())-1:
		return sign
	}
	return sign | min(t.abs(quotient), t.infinity()) // a NaN here comes from an overflow on the way
}

const twoOverPiWords = 20

// twoOverPi holds the first bits after the point of 2/π, from Machin's formula.
var twoOverPi = sync.OnceValue(func() (words [twoOverPiWords]uint64) {
	const precision = 64*twoOverPiWords + 64
	arctanInverse := func(n int64) *big.Int {
		sum, power := new(big.Int), new(big.Int).Lsh(big.NewInt(1), precision)
		power.Quo(power, big.NewInt(n))
		for k := int64(1); power.Sign() != 0; k += 2 {
			sum.Add(sum, new(big.Int).Quo(power, big.NewInt(k)))
			power.Quo(power, big.NewInt(-n*n))
		}
		return sum
	}
	quarterPi := new(big.Int).Sub(new(big.Int).Lsh(arctanInverse(5), 2), arctanInverse(239))
	ratio := new(big.Int).Quo(new(big.Int).Lsh(big.NewInt(1), precision+64*twoOverPiWords-1), quarterPi)
	for i := range words {
		word := new(big.Int).Rsh(ratio, uint(64*(twoOverPiWords-1-i)))
		words[i] = word.And(word, new(big.Int).SetUint64(math.MaxUint64)).Uint64()
	}
	return words
})

// trigPreop returns the chosen 53-bit segment of 2/π among those that matter in reducing the angle a.
func trigPreop(_ Env, a, segment, _ uint64) uint64 {
	shift := int(segment&31)*53 + max(F64.exponent(a)-1077, 0)
	words := twoOverPi()
	if shift/64+1 >= len(words) {
		return 0
	}
	part := (words[shift/64]<<(shift%64) | words[shift/64+1]>>(64-shift%64)) >> 11
	scale := -53 - shift
	if F64.exponent(a) >= 1968 {
		scale += 128
	}
	if lost := -1074 - scale; lost > 0 { // a denormal result is cut, not rounded
		part, scale = part>>lost, -1074
	}
	return math.Float64bits(math.Ldexp(float64(part), scale))
}
