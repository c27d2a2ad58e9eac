package replay

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// element is a type that memory is compared as.
type element struct {
	name    string
	aliases []string
	size    int
	signed  bool
	float   func(bits uint64) float64 // nil for an integer
}

var elements = []*element{
	{name: "u8", size: 1}, {name: "u16", size: 2}, {name: "u32", size: 4}, {name: "u64", size: 8},
	{name: "i8", size: 1, signed: true}, {name: "i16", size: 2, signed: true},
	{name: "i32", aliases: []string{"int"}, size: 4, signed: true}, {name: "i64", size: 8, signed: true},
	{name: "f16", aliases: []string{"half"}, size: 2, float: func(bits uint64) float64 { return float64(float16.Frombits(uint16(bits)).Float32()) }},
	{name: "bf16", aliases: []string{"bfloat16"}, size: 2, float: func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }},
	{name: "f32", aliases: []string{"float"}, size: 4, float: func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }},
	{name: "f64", aliases: []string{"double"}, size: 8, float: math.Float64frombits},
}

// word is how memory of no stated type is shown.
var word = &element{name: "x32", size: 4}

var longNames = strings.NewReplacer("float16", "f16", "float32", "f32", "float64", "f64", "fp", "f", "uint", "u", "int8", "i8",
	"int16", "i16", "int32", "i32", "int64", "i64")

// ElementNames lists the types that memory can be compared as.
func ElementNames() string {
	var all []string
	for _, e := range elements {
		all = append(all, e.name)
	}
	return strings.Join(all, ", ")
}

func (e *element) bits(data []byte) uint64 {
	var padded [8]byte
	copy(padded[:e.size], data)
	return le.Uint64(padded[:])
}

func (e *element) integer(bits uint64) int64 {
	unused := 64 - 8*e.size
	return int64(bits<<unused) >> unused
}

func (e *element) value(bits uint64) float64 {
	switch {
	case e.float != nil:
		return e.float(bits)
	case e.signed:
		return float64(e.integer(bits))
	}
	return float64(bits)
}

// distance is 0 for two NaNs and infinite for one. It is never 0 for integers that differ.
func (e *element) distance(got, want uint64) float64 {
	switch {
	case e.signed:
		a, b := e.integer(got), e.integer(want)
		return float64(uint64(max(a, b) - min(a, b)))
	case e.float == nil:
		return float64(max(got, want) - min(got, want))
	}
	switch a, b := e.float(got), e.float(want); {
	case a == b || math.IsNaN(a) && math.IsNaN(b):
		return 0
	case math.IsNaN(a) || math.IsNaN(b):
		return math.Inf(1)
	default:
		return math.Abs(a - b)
	}
}

func (e *element) format(bits uint64) string {
	switch {
	case e == word:
		return fmt.Sprintf("0x%08x", bits)
	case e.float != nil:
		return strconv.FormatFloat(e.float(bits), 'g', -1, max(8*e.size, 32))
	case e.signed:
		return strconv.FormatInt(e.integer(bits), 10)
	}
	return strconv.FormatUint(bits, 10)
}

// Types says what to compare memory as. A *Types is a command-line flag that takes TYPE for all of
// it, or N=TYPE for one allocation.
type Types struct {
	all   *element
	byID  map[int]*element
	given []string
}

// Set adds one or more choices, separated by commas.
func (t *Types) Set(text string) error {
	for choice := range strings.SplitSeq(strings.ToLower(text), ",") {
		number, name, single := strings.Cut(choice, "=")
		if !single {
			name = choice
		}
		i := slices.IndexFunc(elements, func(e *element) bool { return e.name == longNames.Replace(name) || slices.Contains(e.aliases, name) })
		id, err := strconv.Atoi(number)
		switch {
		case i < 0:
			return fmt.Errorf("there is no type %q: choose from %s", name, ElementNames())
		case !single:
			t.all = elements[i]
		case err != nil:
			return fmt.Errorf("%q is not the number of an allocation", number)
		case t.byID == nil:
			t.byID = map[int]*element{id: elements[i]}
		default:
			t.byID[id] = elements[i]
		}
	}
	t.given = append(t.given, text)
	return nil
}

func (t *Types) String() string { return strings.Join(t.given, ",") }

// Type names the flag's value in help.
func (t *Types) Type() string { return "[N=]TYPE" }
