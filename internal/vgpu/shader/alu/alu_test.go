package alu

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/x448/float16"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

const plain = DenormalBits | IEEE | DX10Clamp

// awkward returns bits that favour the edges of a type.
func awkward(r *rand.Rand, t Type) uint64 {
	if t == None {
		return 0
	}
	x, mask := r.Uint64(), ^uint64(0)>>(64-t.Bits())
	if !t.IsFloat() {
		return []uint64{x, x, x >> (x & 63), -(x >> (x & 63)), x & 1, mask>>1 + x&1, mask - x&1, x >> 62 << 32}[r.IntN(8)] & mask
	}
	f := t.fraction()
	fraction := []uint64{x, x, 0, 1, 1<<f - 1, x >> 61 << (f - 3)}[r.IntN(6)] & (1<<f - 1)
	top, bias := 2*t.bias()+1, t.bias()
	exponent := []int{0, 1, top, top - 1, bias + r.IntN(5) - 2, bias + r.IntN(min(bias, 34)), r.IntN(top), r.IntN(top)}[r.IntN(8)]
	return x&t.sign() | uint64(exponent)<<f | fraction
}

func TestKernelsAgreeWithTheirDefinitions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, name := range VectorNames() {
		op := Vector(name)
		for round := 0; round < 120 && op.Kernel != nil; round++ {
			var src [3]simd.Pair
			for i, typ := range op.Src {
				for lane := range simd.MaxLanes {
					x := awkward(r, typ) | r.Uint64()<<typ.Bits()
					src[i][0][lane], src[i][1][lane] = uint32(x), uint32(x>>32)
				}
			}
			mode := []Mode{plain, plain &^ IEEE, plain &^ 0x30}[round%3]
			lanes := 32 << (round & 1)
			work := Work{Src: [3]*simd.Pair{&src[0], &src[1], &src[2]}, Mask: r.Uint64(), Active: 1<<lanes - 1, Lanes: lanes, Env: Env{Mode: mode}}
			var want simd.Pair
			before := src
			work.Dst = &want
			wantFlags := op.ApplyByLane(&work)
			work.Dst = &src[round/6%3] // in place
			if flags := op.Apply(&work); flags != wantFlags {
				t.Fatalf("%s: flags %#x, want %#x", name, flags, wantFlags)
			}
			for lane := 0; lane < lanes && op.Dst != None; lane++ {
				at := func(p *simd.Pair) uint64 { return uint64(p[0][lane]) | uint64(p[1][lane])<<32 }
				if op.Dst.extend(at(work.Dst)) != op.Dst.extend(at(&want)) {
					t.Fatalf("%s(%#x, %#x, %#x) in mode %#x = %#x, want %#x", name, at(&before[0]), at(&before[1]), at(&before[2]), mode, at(work.Dst), at(&want))
				}
			}
		}
	}
}

func TestHalvesConvertAsAnotherLibraryDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for h := range uint64(1 << 16) {
		if want := float64(float16.Frombits(uint16(h)).Float32()); !F16.isNaN(h) && F16.Float(h) != want {
			t.Fatalf("half %#x is %g, want %g", h, F16.Float(h), want)
		}
		x := math.Float32frombits(uint32(F32.Round(F16.Float(h), 0)) + uint32(r.IntN(4))<<11)
		if got, want := F16.Round(float64(x), 0), float16.Fromfloat32(x); got != uint64(want) {
			t.Fatalf("%g rounds to %#x, want %#x", x, got, want)
		}
	}
}

// rightlyRounded reports whether got is the neighbour of exact that the direction asks for.
func rightlyRounded(t Type, got uint64, exact *big.Rat, direction Mode) bool {
	value := func(magnitude uint64) *big.Rat { // infinity counts as the next power of two
		if magnitude == t.infinity() {
			return new(big.Rat).SetInt(new(big.Int).Lsh(big.NewInt(1), uint(t.bias()+1)))
		}
		return new(big.Rat).SetFloat64(t.Float(magnitude))
	}
	size, g, negative := new(big.Rat).Abs(exact), t.abs(got), exact.Sign() < 0
	if negative != (got&t.sign() != 0) || t.isNaN(got) {
		return false
	}
	side := size.Cmp(value(g))
	if side == 0 && !t.isInf(got) {
		return true
	}
	outward := direction == upward && !negative || direction == downward && negative
	if t.isInf(got) && side >= 0 {
		return direction == nearest || outward
	}
	other := g + uint64(side)
	between := size.Cmp(value(other)) == -side
	if direction != nearest {
		return outward == (side < 0) && (between || t.isInf(other))
	}
	middle := new(big.Rat).Add(value(g), value(other))
	toMiddle := new(big.Rat).Add(size, size).Cmp(middle)
	return toMiddle == -side || toMiddle == 0 && g&1 == 0
}

func TestArithmeticRoundsOnceInEveryDirection(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, typ := range []Type{F16, F32, F64} {
		for i := range 6000 {
			a, b, c, direction := awkward(r, typ), awkward(r, typ), awkward(r, typ), Mode(i&3)
			if max(typ.abs(a), typ.abs(b), typ.abs(c)) >= typ.infinity() {
				continue
			}
			rat := func(x uint64) *big.Rat { return new(big.Rat).SetFloat64(typ.Float(x)) }
			product := new(big.Rat).Mul(rat(a), rat(b))
			for name, exact := range map[string]*big.Rat{
				"v_add_": new(big.Rat).Add(rat(a), rat(b)), "v_mul_": product, "v_fma_": new(big.Rat).Add(product, rat(c)),
			} {
				got := Vector(name+typ.String()).Value(Env{Mode: plain | always(direction)}, a, b, c)
				if exact.Sign() != 0 && !rightlyRounded(typ, got, exact, direction) {
					t.Fatalf("%s%v(%#x, %#x, %#x) in direction %d = %#x", name, typ, a, b, c, direction, got)
				}
			}
		}
	}
}

// divide is the sequence that LLVM emits for a correctly rounded division.
func divide(t Type, num, den uint64) uint64 {
	e := Env{Mode: plain}
	run := func(name string, a, b, c uint64) uint64 {
		op := Vector(name + "_" + t.String())
		return op.finish(e.Mode, Output{}, op.Value(e, a, b, c), false)
	}
	d, n := run("v_div_scale", den, den, num), run("v_div_scale", num, den, num)
	minusD, r := d^t.sign(), run("v_rcp", d, 0, 0)
	for range t.Bits() / 32 {
		r = run("v_fma", run("v_fma", minusD, r, t.one()), r, r)
	}
	q := run("v_mul", n, r, 0)
	if t == F32 {
		q = run("v_fma", run("v_fma", minusD, q, n), r, q)
	}
	e.Bit = Vector("v_div_scale_"+t.String()).Flag(e, num, den, num)
	return run("v_div_fixup", run("v_div_fmas", run("v_fma", minusD, q, n), r, q), den, num)
}

func TestDivisionSequenceGivesTheHostsQuotient(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for _, typ := range []Type{F32, F64} {
		for range 100_000 {
			num, den := awkward(r, typ), awkward(r, typ)
			got, want := divide(typ, num, den), typ.Round(typ.Float(num)/typ.Float(den), 0)
			if got != want && (!typ.isNaN(got) || !typ.isNaN(want)) {
				t.Fatalf("%v: %#x / %#x = %#x, want %#x", typ, num, den, got, want)
			}
		}
	}
}

func TestTrigPreopSpellsTwoOverPi(t *testing.T) {
	// The first words of 2/π, as fdlibm publishes them.
	if words := twoOverPi(); words[0] != 0xa2f9836e4e441529 || words[1] != 0xfc2757d1f534ddc0 {
		t.Errorf("2/π begins %x", words[:2])
	}
	if got := F64.Float(trigPreop(Env{}, F64.one(), 0, 0)) + F64.Float(trigPreop(Env{}, F64.one(), 1, 0)); got != 2/math.Pi {
		t.Errorf("two segments add up to %v", got)
	}
}
