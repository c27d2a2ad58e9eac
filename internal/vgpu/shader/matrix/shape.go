package matrix

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/minifloat"
	"github.com/wavegraft/wavegraft/target"
)

// element is the type of a matrix's entries.
type element struct {
	bits  int
	float alu.Type // or None
	value func(code uint64) float64
}

func floatElement(t alu.Type) element { return element{int(t.Bits()), t, t.Float} }

func integerElement(bits int, signed bool) element {
	return element{bits: bits, value: func(code uint64) float64 {
		if signed {
			return float64(int64(code<<(64-bits)) >> (64 - bits))
		}
		return float64(code)
	}}
}

var fixedElements = map[string]element{
	"f16": floatElement(alu.F16), "bf16": floatElement(alu.BF16), "f32": floatElement(alu.F32), "f64": floatElement(alu.F64),
	"i8": integerElement(8, true), "i32": integerElement(32, true),
	// An f32 of which only ten bits of fraction count.
	"xf32": {bits: 32, value: func(code uint64) float64 { return alu.F32.Float(code &^ (1<<13 - 1)) }},
}

// chosenFormats are those that the CBSZ and BLGP fields of an f8f6f4 instruction select.
var chosenFormats = [8]string{"fp8", "bf8", "fp6", "bf6", "fp4"}

func elementNamed(name string, family target.Family, signed bool) (element, error) {
	if e, ok := fixedElements[name]; ok {
		return e, nil
	}
	if bits, ok := map[string]int{"iu8": 8, "iu4": 4}[name]; ok {
		return integerElement(bits, signed), nil
	}
	if f := minifloat.Named(name, family); f != nil {
		return element{bits: f.Bits, value: func(code uint64) float64 { return f.Float(uint8(code)) }}, nil
	}
	return element{}, fmt.Errorf("matrix elements of type %q are not supported", name)
}

// shape is what an instruction's name says: blocks products of an m×k and a k×n matrix.
type shape struct {
	blocks, m, n, k int
	a, b, out       element
	sparse          bool // A holds two of every four entries, and an index says which
	chosen          bool // CBSZ and BLGP choose the types, and do nothing else
	scaled          bool
}

var namePattern = regexp.MustCompile(`^v_(mfma|mfma_scale|smfmac|wmma|swmmac)_([a-z]+\d+)_(\d+)x(\d+)x(\d+)_?([a-z][a-z0-9]*)(?:_([bf][fp]8))?(_1k)?$`)

// Names reports whether name is that of a matrix product.
func Names(name string) bool { return strings.Contains(name, "ma") && namePattern.MatchString(name) }

func parseShape(name string, family target.Family, m Modifiers) (s shape, err error) {
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return s, fmt.Errorf("%s is not a matrix product", name)
	}
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // the pattern admits only digits
		return n
	}
	s = shape{m: number(parts[3]), n: number(parts[4]), k: number(parts[5]), out: fixedElements[parts[2]],
		sparse: parts[1][0] == 's', scaled: strings.HasSuffix(parts[1], "scale"), chosen: parts[6] == "f8f6f4"}
	a, b := parts[6], parts[6]
	if s.chosen {
		a, b = chosenFormats[m.CBSZ&7], chosenFormats[m.BLGP&7]
	} else if parts[7] != "" {
		b = parts[7]
	}
	if s.a, err = elementNamed(a, family, m.NegLo&1 != 0); err != nil {
		return s, err
	}
	if s.b, err = elementNamed(b, family, m.NegLo&2 != 0); err != nil {
		return s, err
	}
	// An MFMA too small to fill its sources does several products. The fewest entries that a lane holds:
	perLane := map[string]int{"f32": 1, "f64": 1, "bf16": 2, "bf16_1k": 4, "f16": 4, "i8": 4}[a+parts[8]]
	s.blocks = max(1, 64*perLane/(s.m*s.k))
	return s, nil
}

// storedK is how many entries of a row of A are in registers.
func (s *shape) storedK() int {
	if s.sparse {
		return s.k / 2
	}
	return s.k
}
