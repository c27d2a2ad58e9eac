package pseudocode

import (
	"math"
	"math/big"
)

// Value is a whole number, the bits of a float, an array or a function.
type Value struct {
	n        *big.Int
	width    int
	format   *format // of a float
	elements []Value
	function func(*State, []Value) Value
}

// Bits returns a value of so many dwords, the lowest first.
func Bits(dwords ...uint32) Value {
	v := Value{n: new(big.Int)}
	for _, dword := range dwords {
		v = v.withField(v.width, 32, whole(int64(dword)))
	}
	return v
}

// Array returns an array of values.
func Array(elements ...Value) Value { return Value{elements: elements} }

// Dword returns one dword of a value.
func (v Value) Dword(i int) uint32 { return uint32(v.field(32*i, 32, false).n.Uint64()) }

func whole(n int64) Value { return Value{n: big.NewInt(n), width: 32} }

func truth(holds bool) Value {
	if holds {
		return Value{n: big.NewInt(1), width: 1}
	}
	return Value{n: new(big.Int), width: 1}
}

func (v Value) holds() bool { return v.n.Sign() != 0 }
func (v Value) int() int    { return int(v.n.Int64()) }

func ones(count int) *big.Int {
	n := new(big.Int).Lsh(big.NewInt(1), uint(count))
	return n.Sub(n, big.NewInt(1))
}

func (v Value) field(low, count int, reversed bool) Value {
	n := new(big.Int).Rsh(v.n, uint(low))
	n.And(n, ones(count))
	for i := 0; reversed && i < count; i++ {
		n.SetBit(n, i, v.n.Bit(low+count-1-i))
	}
	return Value{n: n, width: count}
}

func (v Value) withField(low, count int, part Value) Value {
	n := new(big.Int).AndNot(v.n, new(big.Int).Lsh(ones(count), uint(low)))
	return Value{n: n.Or(n, new(big.Int).Lsh(part.field(0, count, false).n, uint(low))), width: max(v.width, low+count), format: v.format}
}

func (v Value) cut(width int, signed bool) Value {
	if v = v.field(0, width, false); signed && width > 0 && v.n.Bit(width-1) != 0 {
		v.n.Or(v.n, new(big.Int).Not(ones(width)))
	}
	return v
}

func (v Value) cast(kind byte, width int) Value {
	if kind != 'F' {
		return v.cut(width, kind == 'I')
	}
	to := map[int]*format{16: half, 32: single, 64: double}[width]
	if v.format == nil {
		return Value{n: v.n, width: width, format: to}
	}
	return v.convert(to)
}

// format is a binary floating-point type.
type format struct{ exponent, fraction int }

var (
	half, single, double = &format{5, 10}, &format{8, 23}, &format{11, 52}
	formats              = map[string]*format{"f16": half, "bf16": {8, 7}, "f32": single, "f64": double}
)

func (f *format) width() int { return 1 + f.exponent + f.fraction }
func (f *format) bias() int  { return 1<<(f.exponent-1) - 1 }

func (v Value) parts() (negative bool, exponent int, fraction uint64) {
	if v.format == nil {
		fail("a whole number is used as a float")
	}
	f, bits := v.format, v.n.Uint64()
	return bits>>(f.width()-1)&1 != 0, int(bits >> f.fraction & (1<<f.exponent - 1)), bits & (1<<f.fraction - 1)
}

func (f *format) join(negative bool, exponent int, fraction uint64) Value {
	bits := truth(negative).n.Uint64()<<(f.width()-1) + uint64(exponent)<<f.fraction + fraction
	return Value{n: new(big.Int).SetUint64(bits), width: f.width(), format: f}
}

func (v Value) float() float64 {
	if v.format == nil {
		x, _ := v.n.Float64()
		return x
	}
	f := v.format
	negative, exponent, fraction := v.parts()
	x := math.Ldexp(float64(fraction|uint64(min(exponent, 1))<<f.fraction), max(exponent, 1)-f.bias()-f.fraction)
	switch special := exponent == 2*f.bias()+1; {
	case special && fraction != 0:
		return math.NaN()
	case special:
		x = math.Inf(1)
	}
	if negative {
		return -x
	}
	return x
}

func floatOf(x float64, f *format) Value { return rounded(x, f, math.RoundToEven) }

func rounded(x float64, f *format, round func(float64) float64) Value {
	top := 2*f.bias() + 1
	if math.IsNaN(x) {
		return f.join(false, top, 1<<(f.fraction-1))
	}
	_, exponent := math.Frexp(x)
	if exponent += f.bias() - 1; x == 0 || exponent < 1 {
		exponent = 1
	}
	switch overflows := exponent >= top; {
	case math.IsInf(x, 0) || overflows && round(0.75) == 1:
		return f.join(x < 0, top, 0)
	case overflows:
		return f.join(x < 0, top-1, 1<<f.fraction-1)
	}
	// The leading bit, and a carry out of it, add to the exponent.
	return f.join(math.Signbit(x), exponent-1, uint64(round(math.Ldexp(math.Abs(x), f.bias()+f.fraction-exponent))))
}

// convert keeps a NaN as it is, as far as it fits, so that a signalling one stays so.
func (v Value) convert(to *format) Value {
	if x := v.float(); !math.IsNaN(x) {
		return floatOf(x, to)
	}
	negative, _, fraction := v.parts()
	return to.join(negative, 2*to.bias()+1, max(fraction<<(52-v.format.fraction)>>(52-to.fraction), 1))
}

func negate(op string, v Value) Value {
	switch {
	case op == "!":
		return truth(!v.holds())
	case op == "~":
		v.n = new(big.Int).Not(v.n)
	case op == "-" && v.format != nil:
		negative, exponent, fraction := v.parts()
		return v.format.join(!negative, exponent, fraction)
	case op == "-":
		v.n = new(big.Int).Neg(v.n)
	}
	return v
}

var wholeOperations = map[string]func(z, a, b *big.Int) *big.Int{
	"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "&": (*big.Int).And, "|": (*big.Int).Or, "^": (*big.Int).Xor,
	"<<": func(z, a, b *big.Int) *big.Int { return z.Lsh(a, uint(b.Uint64())) },
	">>": func(z, a, b *big.Int) *big.Int { return z.Rsh(a, uint(b.Uint64())) },
}

func operate(op string, a, b Value) Value {
	if a.format != nil || b.format != nil {
		return operateOnFloats(op, a, b)
	}
	if do := wholeOperations[op]; do != nil {
		return Value{n: do(new(big.Int), a.n, b.n), width: max(a.width, b.width)}
	}
	if op == "&&" || op == "||" {
		return truth(a.holds() && b.holds() || op == "||" && (a.holds() || b.holds()))
	}
	return compare(op, float64(a.n.Cmp(b.n)), 0)
}

// operateOnFloats works in f64, which has so many more bits than the narrower formats that rounding twice does no harm.
func operateOnFloats(op string, a, b Value) Value {
	x, y, f := a.float(), b.float(), a.format
	if f == nil || b.format != nil && b.format.width() > f.width() {
		f = b.format
	}
	switch op {
	case "+":
		return floatOf(x+y, f)
	case "-":
		return floatOf(x-y, f)
	case "*":
		return floatOf(x*y, f)
	case "/":
		return floatOf(x/y, f)
	case "**":
		return floatOf(math.Pow(x, y), f)
	}
	return compare(op, x, y)
}

func compare(op string, x, y float64) Value {
	switch op {
	case "==":
		return truth(x == y)
	case "!=":
		return truth(x != y)
	case "<>":
		return truth(x < y || x > y)
	case "<":
		return truth(x < y)
	case "<=":
		return truth(x <= y)
	case ">":
		return truth(x > y)
	case ">=":
		return truth(x >= y)
	}
	fail("%s is not known for these operands", op)
	return Value{}
}
