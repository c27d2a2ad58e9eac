package alu

import (
	"math"
	"math/big"
)

// Mode is the wave's MODE register.
type Mode uint32

// The fields of Mode.
const (
	RoundingBits Mode = 0x0f // 2 bits for f32, then 2 for f16 and f64
	DenormalBits Mode = 0xf0 // likewise; a set bit keeps denormals
	DX10Clamp    Mode = 1 << 8
	IEEE         Mode = 1 << 9
	F16Saturates Mode = 1 << 23

	denormalsIn  Mode = 1
	denormalsOut Mode = 2
)

// The rounding directions.
const (
	nearest Mode = iota
	upward
	downward
	towardZero
)

// Plain reports whether floats round to nearest and keep denormals, as the host's do.
func (m Mode) Plain() bool { return m&(RoundingBits|DenormalBits|F16Saturates) == DenormalBits }

// Vectorizable reports whether m is plain, or only flushes f32 denormals.
func (m Mode) Vectorizable() bool { return (m | denormalsIn<<4 | denormalsOut<<4).Plain() }

func (m Mode) rounding(t Type) Mode {
	if t == F32 {
		return m & 3
	}
	return m >> 2 & 3
}

func (m Mode) denormals(t Type) Mode { return (m >> 4).rounding(t) }

// always returns the mode that rounds every type in one direction.
func always(direction Mode) Mode { return direction | direction<<2 }

func (t Type) fraction() uint   { return types[t].fraction }
func (t Type) sign() uint64     { return 1 << (t.Bits() - 1) }
func (t Type) infinity() uint64 { return t.sign() - 1<<t.fraction() }
func (t Type) bias() int        { return int(t.infinity() >> t.fraction() >> 1) }
func (t Type) abs(x uint64) uint64 {
	return x & (t.sign() - 1)
}
func (t Type) exponent(x uint64) int      { return int(t.abs(x) >> t.fraction()) }
func (t Type) isNaN(x uint64) bool        { return t.abs(x) > t.infinity() }
func (t Type) isInf(x uint64) bool        { return t.abs(x) == t.infinity() }
func (t Type) quiet(x uint64) uint64      { return x | 1<<(t.fraction()-1) }
func (t Type) isSignalling(x uint64) bool { return t.isNaN(x) && t.quiet(x) != x }
func (t Type) one() uint64                { return uint64(t.bias()) << t.fraction() }

// invalid is the NaN that an invalid operation makes.
func (t Type) invalid() uint64 { return t.quiet(t.sign() | t.infinity()) }

func (t Type) flush(x uint64) uint64 { return choose(t.exponent(x) == 0, x&t.sign(), x) }

func (t Type) clamp(x uint64, m Mode) uint64 {
	if t.isNaN(x) {
		return choose(m&DX10Clamp != 0, 0, x)
	}
	return choose(x&t.sign() != 0, 0, min(x, t.one()))
}

// Float returns the value of a floating type's bits. A NaN keeps its sign and payload.
func (t Type) Float(x uint64) float64 {
	switch t {
	case F32:
		return float64(math.Float32frombits(uint32(x)))
	case F64:
		return math.Float64frombits(x)
	}
	sign, magnitude := x&t.sign()<<(64-t.Bits()), t.abs(x)<<(52-t.fraction())
	switch {
	case t.abs(x) >= t.infinity():
		return math.Float64frombits(sign | F64.infinity() | magnitude)
	case t.exponent(x) == 0:
		return math.Float64frombits(sign | math.Float64bits(math.Ldexp(float64(t.abs(x)), 1-t.bias()-int(t.fraction()))))
	}
	return math.Float64frombits(sign | (magnitude + uint64(F64.bias()-t.bias())<<52))
}

// Round returns x in a floating type, rounded as m says. A NaN becomes quiet.
func (t Type) Round(x float64, m Mode) uint64 {
	wide, direction := math.Float64bits(x), m.rounding(t)
	sign := wide >> 63 << (t.Bits() - 1)
	switch {
	case F64.abs(wide) >= F64.infinity():
		special := sign | t.infinity() | wide&(1<<52-1)>>(52-t.fraction())
		return choose(math.IsNaN(x), t.quiet(special), special)
	case t == F64:
		return wide
	case t == F32 && direction == nearest:
		return uint64(math.Float32bits(float32(x)))
	case x == 0:
		return sign
	}
	exponent := F64.exponent(wide) - F64.bias() + t.bias()
	dropped := min(52-t.fraction()+uint(max(1-exponent, 0)), 63)
	significand := wide&(1<<52-1) | 1<<52
	kept, rest, half := significand>>dropped, significand&(1<<dropped-1), uint64(1)<<(dropped-1)
	outward := direction == upward && sign == 0 || direction == downward && sign != 0
	kept += bit(direction == nearest && rest+kept&1 > half || outward && rest != 0)
	magnitude := uint64(max(exponent-1, 0))<<t.fraction() + kept
	if magnitude >= t.infinity() {
		finite := direction != nearest && !outward || t == F16 && m&F16Saturates != 0
		magnitude = t.infinity() - bit(finite)
	}
	return sign | magnitude
}

// result rounds x, the outcome of an operation on a, b and c. A NaN is the first one among those.
func (t Type) result(x float64, m Mode, a, b, c uint64) uint64 {
	if !math.IsNaN(x) {
		return t.Round(x, m)
	}
	for _, source := range [...]uint64{a, b, c} {
		if t.isNaN(source) {
			return t.quiet(source)
		}
	}
	return t.invalid()
}

// fused returns (x×y + z) × 2^scale, such that Round makes it the exact value rounded once.
func (t Type) fused(x, y, z float64, scale int, m Mode) float64 {
	direction := m.rounding(t)
	var sum float64
	switch {
	case t != F64:
		sum = sumToOdd(x*y, z) // the product is exact
		if scale != 0 {
			sum = math.Ldexp(sum, scale)
		}
	case direction == nearest && scale == 0 || !finite(x) || !finite(y) || !finite(z):
		return math.FMA(x, y, z)
	default:
		sum = fusedBig(x, y, z, scale, direction)
	}
	if sum == 0 && direction == downward && (math.Signbit(x) != math.Signbit(y) || math.Signbit(z)) && -z == x*y {
		return math.Copysign(0, -1)
	}
	return sum
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// sumToOdd adds, and sets the last bit of an inexact sum, so that a second rounding does no harm.
func sumToOdd(x, y float64) float64 {
	sum := x + y
	part := sum - x
	lost := (x - (sum - part)) + (y - part)
	if b := math.Float64bits(sum); lost != 0 && b&1 == 0 && finite(sum) {
		return math.Float64frombits(choose((lost > 0) == (sum > 0), b+1, b-1))
	}
	return sum
}

// fusedBig serves the rare f64 cases that the host's arithmetic cannot: directed rounding, and a scaled result.
func fusedBig(x, y, z float64, scale int, direction Mode) float64 {
	const exactBits = 4400 // from the largest product down to the smallest
	exact := new(big.Float).SetPrec(exactBits).Mul(big.NewFloat(x), big.NewFloat(y))
	exact.Add(exact, big.NewFloat(z)).SetMantExp(exact, scale)
	near, accuracy := exact.Float64()
	down := direction == downward || direction == towardZero && !exact.Signbit()
	switch {
	case direction == nearest:
	case down && accuracy == big.Above:
		return math.Nextafter(near, math.Inf(-1))
	case !down && accuracy == big.Below:
		return math.Nextafter(near, math.Inf(1))
	}
	return near
}
