package shader

import (
	"math"
	"regexp"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/minifloat"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// narrowName matches the conversions to and from bf16 and the formats of package minifloat. Its parts say whether
// there is a scale, whether rounding is random, how many values a lane has, and the two types.
var narrowName = regexp.MustCompile(`^v_cvt_(scalef32_)?(sr_)?(pk_|pk32_|2xpk16_)?(f32|f16|bf16|[bf][fp][468])_(f32|f16|bf16|[bf][fp][468])(_op_sel)?$`)

func init() {
	for op := range isa.Op(isa.NumOps) {
		if name := op.String(); strings.HasPrefix(name, "v_cvt_") && alu.Vector(name) == nil && narrowName.MatchString(name) {
			translateAs((*translator).narrowConversion, op)
		}
	}
}

// number is either side of such a conversion.
type number struct {
	float alu.Type
	mini  *minifloat.Format
}

func (t *translator) number(name string) number {
	return number{map[string]alu.Type{"f32": alu.F32, "f16": alu.F16, "bf16": alu.BF16}[name], minifloat.Named(name, t.device.id.Processor.Family)}
}

func (n number) bits() int {
	if n.mini != nil {
		return n.mini.Bits
	}
	return int(n.float.Bits())
}

func (n number) value(code uint32) float64 {
	if n.mini != nil {
		return n.mini.Float(uint8(code))
	}
	return n.float.Float(uint64(code))
}

// round goes to the nearest value whatever the wave's mode, or as random says if there is one.
func (n number) round(x float64, m alu.Mode, random *uint32) uint32 {
	const towardZero = alu.RoundingBits
	m &= alu.F16Saturates
	switch {
	case n.mini != nil && random != nil:
		return uint32(n.mini.RoundRandomly(x, m != 0, *random))
	case n.mini != nil:
		return uint32(n.mini.Round(x, m != 0))
	case random != nil:
		below := n.float.Round(x, towardZero)
		step := n.float.Float(below) - n.float.Float(below+1)
		if math.IsInf(step, 0) {
			step = n.float.Float(below-1) - n.float.Float(below)
		}
		if share := (n.float.Float(below) - x) / step; share+math.Ldexp(float64(*random), -32) >= 1 {
			below++
		}
		return uint32(n.float.Round(n.float.Float(below), m))
	}
	return uint32(n.float.Round(x, m))
}

// narrowConversion converts count values in each lane.
type narrowConversion struct {
	from, to      number
	count         int
	inputs        []func(*wave) []simd.Lanes // they take turns to give a value
	random, scale *source
	fromBit       int
	toBit, dst    int
	moves         *laneMoves
}

func (t *translator) narrowConversion() step {
	name := narrowName.FindStringSubmatch(t.name())
	c := &narrowConversion{
		to: t.number(name[4]), from: t.number(name[5]), dst: t.vectorIndex(isa.VDst), moves: t.dpp(),
		count: map[string]int{"": 1, "pk_": 2, "pk32_": 32, "2xpk16_": 32}[name[3]],
	}
	scaled, random, inputs := name[1] != "", name[2] != "", 1
	if c.count > 1 && c.from.float == alu.F32 && !random {
		inputs = 2
	}
	width := c.count / inputs * c.from.bits()
	for i := range inputs {
		c.inputs = append(c.inputs, t.narrowInput(i, c.from, width))
	}
	if random {
		c.random = new(t.source(inputs, alu.U32))
	}
	if scaled {
		c.scale = new(t.source(inputs+int(bit(random)), alu.U32))
	}
	opSel, byteSel := int(t.Field(isa.OpSel)), int(t.Field(isa.ByteSel))
	if width == 8 {
		c.fromBit = 8 * (byteSel | opSel&3)
	}
	switch c.count * c.to.bits() {
	case 8:
		c.toBit = 8 * (byteSel | opSel>>2&3)
	case 16:
		c.toBit = 16 * int(bit(t.Operand(isa.VDst).High || t.fieldBit(isa.OpSel, opSelResult)))
	}
	return c.run
}

func (t *translator) narrowInput(i int, from number, width int) func(*wave) []simd.Lanes {
	if width > 32 {
		return t.tuple(sourceRole(i), width/32)
	}
	s := t.source(i, map[bool]alu.Type{true: alu.U16, false: alu.U32}[width == 16])
	if from.bits() == 16 && width == 32 {
		s = t.source(i, alu.Halves)
	}
	return func(w *wave) []simd.Lanes { return s.fetch(w)[:1] }
}

func (c *narrowConversion) run(w *wave) {
	var inputs [2][]simd.Lanes
	for i, input := range c.inputs {
		inputs[i] = input(w)
	}
	var randoms, scales *simd.Pair
	if c.random != nil {
		randoms = c.random.fetch(w)
	}
	if c.scale != nil {
		scales = c.scale.fetch(w)
	}
	active := w.exec()
	if c.moves != nil {
		active = c.moves.writes(active)
	}
	for lane := range eachLane(active) {
		var values [32]float64
		for i := range c.count {
			code := laneBits(inputs[i%len(c.inputs)], lane, c.fromBit+i/len(c.inputs)*c.from.bits(), c.from.bits())
			values[i] = c.from.value(code)
		}
		factor, random := 1.0, (*uint32)(nil)
		if scales != nil {
			factor = c.factor(uint8(scales[0][lane] >> 23))
		}
		if randoms != nil {
			random = new(randoms[0][lane])
		}
		for i, x := range values[:c.count] {
			setLaneBits(w.v[c.dst:], lane, c.toBit+i*c.to.bits(), c.to.bits(), c.to.round(x*factor, w.mode, random))
			if random != nil {
				*random = *random<<1 ^ *random>>31*197 // as v_prng_b32 does
			}
		}
	}
}

// factor returns what a scale's exponent multiplies by: the small format's values are that much smaller.
func (c *narrowConversion) factor(exponent uint8) float64 {
	switch {
	case exponent == math.MaxUint8:
		return math.NaN()
	case c.to.mini != nil:
		return math.Ldexp(1, 127-int(exponent))
	}
	return math.Ldexp(1, int(exponent)-127)
}

// laneBits returns a field of a lane's dwords, which may lie across two.
func laneBits(registers []simd.Lanes, lane, first, width int) uint32 {
	both := uint64(registers[first/32][lane]) | uint64(registers[(first+width-1)/32][lane])<<32
	return uint32(both >> (first % 32) & (1<<width - 1))
}

func setLaneBits(registers []simd.Lanes, lane, first, width int, x uint32) {
	change := uint64(laneBits(registers, lane, first, width)^x) << (first % 32)
	registers[first/32][lane] ^= uint32(change)
	registers[(first+width-1)/32][lane] ^= uint32(change >> 32)
}
