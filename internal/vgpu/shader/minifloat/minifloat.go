// Package minifloat converts the floating-point formats of eight bits and fewer.
package minifloat

import (
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/target"
)

// Format is a small floating-point type. Its values are called codes.
type Format struct {
	Bits     int
	fraction int
	values   [256]float64
	finite   []float64 // the magnitudes, by code, and then the one that would come next
	overflow uint8     // the code, without its sign, of what is too large
	nan      uint8     // 0 if there is none
}

// The formats of the Open Compute Project, and those of gfx942, which have no infinity or negative zero.
var (
	E4M3     = define(4, 3, 7, 0x7f, 0x7f)
	E5M2     = define(5, 2, 15, 0x7c, 0x7e)
	E4M3FNUZ = define(4, 3, 8, 0x80, 0x80)
	E5M2FNUZ = define(5, 2, 16, 0x80, 0x80)
	E2M3     = define(2, 3, 1, 0x20, 0)
	E3M2     = define(3, 2, 3, 0x20, 0)
	E2M1     = define(2, 1, 1, 0x08, 0)
)

var (
	named    = map[string]*Format{"fp8": E4M3, "bf8": E5M2, "fp6": E2M3, "bf6": E3M2, "fp4": E2M1}
	dialects = map[target.Family]map[string]*Format{target.GFX942: {"fp8": E4M3FNUZ, "bf8": E5M2FNUZ}}
)

// Named returns the format that a family means by a name in its instructions, such as "bf8", or nil.
func Named(name string, family target.Family) *Format {
	if f := dialects[family][name]; f != nil {
		return f
	}
	return named[name]
}

// define makes a format whose first count codes are finite.
func define(exponent, fraction, bias, count int, nan uint8) *Format {
	f := &Format{Bits: 1 + exponent + fraction, fraction: fraction, overflow: uint8(count), nan: nan}
	for code := range count + 1 {
		significand := code & (1<<fraction - 1)
		if code>>fraction != 0 {
			significand |= 1 << fraction
		}
		f.finite = append(f.finite, math.Ldexp(float64(significand), max(code>>fraction, 1)-bias-fraction))
	}
	for code := range int(f.sign()) {
		value := math.NaN()
		if code < count {
			value = f.finite[code]
		} else if code == count && int(nan) != count {
			value = math.Inf(1)
		}
		f.values[code], f.values[code+int(f.sign())] = value, math.Copysign(value, -1)
	}
	if nan == 0 {
		f.overflow--
	} else {
		f.values[nan] = math.NaN()
	}
	return f
}

func (f *Format) sign() uint8 { return 1 << (f.Bits - 1) }

// Float returns the value of a code.
func (f *Format) Float(code uint8) float64 { return f.values[code] }

// Round returns the code nearest to x, or the even one of two. A finite x that is too large gives
// the largest finite code if saturate is set, and otherwise infinity or NaN where the format has them.
func (f *Format) Round(x float64, saturate bool) uint8 {
	return f.encode(x, saturate, func(below int, share float64) bool { return share > 0.5 || share == 0.5 && below&1 != 0 })
}

// RoundRandomly is like Round, but goes away from zero as often, over all values of random, as x is near that side.
func (f *Format) RoundRandomly(x float64, saturate bool, random uint32) uint8 {
	// The hardware adds as many high bits of random as an f32 has below the format's last.
	kept := random &^ (1<<(9+f.fraction) - 1)
	return f.encode(x, saturate, func(_ int, share float64) bool { return share+math.Ldexp(float64(kept), -32) >= 1 })
}

// encode asks outward whether to leave the code below x, given how much of the way to the next x lies.
func (f *Format) encode(x float64, saturate bool, outward func(below int, share float64) bool) uint8 {
	size, count := math.Abs(x), len(f.finite)-1
	index, exact := slices.BinarySearch(f.finite, size)
	if !exact && index > 0 && index <= count {
		below := f.finite[index-1]
		if !outward(index-1, (size-below)/(f.finite[index]-below)) {
			index--
		}
	}
	code := uint8(index)
	switch {
	case math.IsNaN(x):
		code = max(f.nan, f.overflow)
	case index >= count && saturate && !math.IsInf(x, 0):
		code = uint8(count - 1)
	case index >= count:
		code = f.overflow
	}
	if unsignedZero := f.nan == f.sign(); math.Signbit(x) && (code != 0 || !unsignedZero) {
		code |= f.sign()
	}
	return code
}
