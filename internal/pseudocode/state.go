package pseudocode

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// State is what a program works on.
type State struct {
	// Variables holds the operands by their names in the guide, and afterwards the results.
	Variables map[string]Value
	// Instructions are those that a program may call, by their names in lower case.
	Instructions map[string]Program

	result Value
}

// Run runs the program. It fails if that uses something which is not known.
func (p Program) Run(s *State) (err error) {
	defer catch(&err)
	p.body(s)
	return nil
}

var constants = map[string]Value{
	"INF": floatOf(math.Inf(1), double), "NAN": floatOf(math.NaN(), double), "MAX_FLOAT_F32": floatOf(math.MaxFloat32, single),
	"UNDERFLOW_F32": floatOf(0, single), "UNDERFLOW_F64": floatOf(0, double),
	"OVERFLOW_F32": floatOf(math.Inf(1), single), "OVERFLOW_F64": floatOf(math.Inf(1), double),
	"IEEE": truth(true), "ROUND_MODE": truth(false), "ROUND_TOWARD_ZERO": truth(true),
	"tmp": Bits(0), // it is often filled part by part without being declared
}

func (s *State) lookUp(name string) Value {
	v, known := s.Variables[name]
	if !known {
		if v, known = constants[name]; !known {
			fail("%s is not known", name)
		}
	}
	return v
}

func (s *State) call(name string, args []Value) Value {
	if f := s.Variables[name].function; f != nil {
		return f(s, args)
	}
	if f := functions[name]; f != nil {
		return f(args[0], args[len(args)/2], args[len(args)-1])
	}
	if parts := conversion.FindStringSubmatch(name); parts != nil {
		return s.convert(args[0], parts[1]+parts[2])
	}
	program, known := s.Instructions[name]
	if !known {
		fail("%s is not known", name)
	}
	inner := State{Variables: map[string]Value{"D0": Bits(0, 0)}, Instructions: s.Instructions}
	for i, arg := range args {
		inner.Variables[fmt.Sprint("S", i)] = Value{n: arg.n, width: arg.width}
	}
	program.body(&inner)
	return typed(expression{get: func(*State) Value { return inner.Variables["D0"] }}, strings.Replace(name[strings.LastIndexByte(name, '_')+1:], "u8", "u32", 1)).get(s)
}

var conversion = regexp.MustCompile(`^(?:\w+_to_(\w+)|v_cvt_([iu]16)_f32)$`)

// convert does what the guide's prose says: whole numbers are cut towards zero and saturate, and NaN gives 0.
func (s *State) convert(v Value, to string) Value {
	x, round := v.float(), math.RoundToEven
	if s.lookUp("ROUND_MODE").holds() {
		round = math.Trunc
	}
	switch {
	case formats[to] != nil:
		return rounded(x, formats[to], round)
	case math.IsNaN(x):
		return whole(0)
	case to == "snorm":
		return whole(int64(round(max(-1, min(x, 1)) * math.MaxInt16)))
	case to == "unorm":
		return whole(int64(round(max(0, min(x, 1)) * math.MaxUint16)))
	}
	width, _ := strconv.Atoi(to[1:]) // 0 for what is no type, which leaves no range
	least, count := 0.0, math.Ldexp(1, width)
	if to[0] == 'i' {
		least = -count / 2
	}
	return whole(int64(max(least, min(x, least+count-1))))
}

func onFloat(f func(float64) float64) func(v, _, _ Value) Value {
	return func(v, _, _ Value) Value { return floatOf(f(v.float()), v.format) }
}

func isNaN(v Value) bool   { return math.IsNaN(v.float()) }
func isQuiet(v Value) bool { return v.n.Bit(v.format.fraction-1) != 0 }

// functions get their first, middle and last argument.
var functions = map[string]func(a, b, c Value) Value{
	"trunc": onFloat(math.Trunc), "floor": onFloat(math.Floor), "roundToEven": onFloat(math.RoundToEven),
	"fract":    onFloat(func(x float64) float64 { return x - math.Floor(x) }),
	"mantissa": onFloat(func(x float64) float64 { x, _ = math.Frexp(x); return x }),

	"abs":              func(v, _, _ Value) Value { return v.withField(v.width-1, 1, whole(0)) },
	"sign":             func(v, _, _ Value) Value { negative, _, _ := v.parts(); return truth(negative) },
	"exponent":         func(v, _, _ Value) Value { _, exponent, _ := v.parts(); return whole(int64(exponent)) },
	"frexpExponent":    func(v, _, _ Value) Value { _, exponent := math.Frexp(v.float()); return whole(int64(exponent)) },
	"isEven":           func(v, _, _ Value) Value { return truth(math.Mod(v.float(), 2) == 0) },
	"isNAN":            func(v, _, _ Value) Value { return truth(isNaN(v)) },
	"isQuietNAN":       func(v, _, _ Value) Value { return truth(isNaN(v) && isQuiet(v)) },
	"isSignalNAN":      func(v, _, _ Value) Value { return truth(isNaN(v) && !isQuiet(v)) },
	"cvtToQuietNAN":    func(v, _, _ Value) Value { return v.withField(v.format.fraction-1, 1, whole(1)) },
	"signext":          func(v, _, _ Value) Value { return v },
	"signext_from_bit": func(v, _, width Value) Value { return v.cut(width.int(), true) },
	"ldexp": func(v, _, power Value) Value {
		const beyondAnyRange = 5000
		return floatOf(math.Ldexp(v.float(), max(-beyondAnyRange, min(power.int(), beyondAnyRange))), v.format)
	},
	"fma": fma,
}

// fma rounds a narrow format's sum to odd in f64, so that the second rounding gives what a single one would.
func fma(a, b, c Value) Value {
	sum := math.FMA(a.float(), b.float(), c.float())
	if a.format != double && !math.IsInf(sum, 0) && math.Float64bits(sum)&1 == 0 {
		product := a.float() * b.float()
		part := sum - product
		if lost := product - (sum - part) + (c.float() - part); lost != 0 {
			sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
		}
	}
	return floatOf(sum, a.format)
}
