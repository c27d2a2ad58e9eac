package alu

import "cmp"

// A comparison is the set of outcomes for which it holds, and that set is its index here.
var (
	floatComparisons   = []string{"f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"}
	integerComparisons = []string{"f", "lt", "eq", "le", "gt", "ne", "ge", "t"}
)

const unordered = 3

func init() {
	for _, t := range []Type{U16, I16, U32, I32, U64, I64, F16, F32, F64} {
		names := integerComparisons
		if t.IsFloat() {
			names = floatComparisons
			class := defineComparison("class", t, func(_ Env, a, b, _ uint64) bool { return b>>t.class(a)&1 != 0 })
			class.Src[1], class.Denormals = U32, NeverFlushed
			if t == F16 {
				class.Src[1] = U16
			}
		}
		for outcomes, name := range names {
			defineComparison(name, t, func(_ Env, a, b, _ uint64) bool { return outcomes>>t.outcome(a, b)&1 != 0 })
		}
	}
}

func defineComparison(name string, t Type, holds func(e Env, a, b, c uint64) bool) *Op {
	name += "_" + t.String()
	op := define("v_cmp_"+name, None, nil, t, t)
	op.Flag = holds
	alias("v_cmp_"+name, "v_cmpx_"+name)
	return op
}

// outcome returns 0 for less, 1 for equal, 2 for greater, or unordered.
func (t Type) outcome(a, b uint64) int {
	switch {
	case types[t].signed:
		return 1 + cmp.Compare(int64(a), int64(b))
	case !t.IsFloat():
		return 1 + cmp.Compare(a, b)
	case t.isNaN(a) || t.isNaN(b):
		return unordered
	}
	return 1 + cmp.Compare(t.Float(a), t.Float(b))
}

// class numbers the kinds of value: signalling NaN, quiet NaN, then from -∞ up to +∞.
func (t Type) class(x uint64) uint64 {
	if t.isNaN(x) {
		return bit(!t.isSignalling(x))
	}
	size := bit(t.abs(x) != 0) + bit(t.exponent(x) != 0) + bit(t.isInf(x))
	return choose(x&t.sign() != 0, 5-size, 6+size)
}
