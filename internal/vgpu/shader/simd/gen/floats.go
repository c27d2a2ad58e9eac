package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// The host and the GPU agree on NaNs: a result is the first source that is one, made quiet,
// and an invalid operation gives the negative quiet NaN.

const (
	unordered = U8(3)
	differs   = U8(12)
	atLeast   = U8(13)
)

func f32(x float32) vec { return table(math.Float32bits(x)) }
func f64(x float64) vec { return table(uint32(math.Float64bits(x)), uint32(math.Float64bits(x)>>32)) }

// fused returns a×b + c. If c is a register, it is overwritten.
func fused(instruction func(...Op), a, b, c vec) vec {
	sum := inRegister(c)
	instruction(b, inRegister(a), sum)
	return sum
}

// doubles defines a kernel on f64 whose sources are as many as f takes.
func doubles(name string, sources int, f func(v ...vec) vec) {
	kernel(name, func(k chunk) {
		var halves [2][]vec
		for _, m := range []Mem{k.a, k.b, k.c}[:sources] {
			w := wideAt(m)
			halves[0], halves[1] = append(halves[0], w[0]), append(halves[1], w[1])
		}
		k.put64(split(wide{f(halves[0]...), f(halves[1]...)}))
	})
}

func fromHalf(a vec) vec {
	low := low16(a)
	return op(VCVTPH2PS, inRegister(op(VPERMQ, op(VPACKUSDW, low, low), U8(0x08))).AsX())
}

func toHalf(a vec) vec {
	x := XMM()
	VCVTPS2PH(U8(0), inRegister(a), x)
	return op(VPMOVZXWD, x)
}

func floats() {
	simple("v_add_f32", func(a, b, _ vec) vec { return op(VADDPS, a, b) })
	simple("v_sub_f32", func(a, b, _ vec) vec { return op(VSUBPS, a, b) })
	simple("v_subrev_f32", func(a, b, _ vec) vec { return op(VSUBPS, b, a) })
	simple("v_mul_f32", func(a, b, _ vec) vec { return op(VMULPS, a, b) })
	simple("v_fma_f32", func(a, b, c vec) vec { return fused(VFMADD231PS, a, b, c) })
	simple("v_mad_f32", func(a, b, c vec) vec { return op(VADDPS, flushed(op(VMULPS, a, b)), c) })
	simple("v_rcp_f32", func(a, _, _ vec) vec { return op(VDIVPS, f32(1), a) })
	simple("v_sqrt_f32", func(a, _, _ vec) vec { return op(VSQRTPS, a) })
	doubles("v_add_f64", 2, func(v ...vec) vec { return op(VADDPD, v...) })
	doubles("v_mul_f64", 2, func(v ...vec) vec { return op(VMULPD, v...) })
	doubles("v_fma_f64", 3, func(v ...vec) vec { return fused(VFMADD231PD, v[0], v[1], v[2]) })
	doubles("v_rcp_f64", 1, func(v ...vec) vec { return op(VDIVPD, f64(1), v[0]) })
	doubles("v_sqrt_f64", 1, func(v ...vec) vec { return op(VSQRTPD, v...) })
	doubles("v_rsq_f64", 1, func(v ...vec) vec { return op(VDIVPD, f64(1), op(VSQRTPD, v...)) })
	for direction, name := range []string{"v_rndne", "v_floor", "v_ceil", "v_trunc"} {
		simple(name+"_f32", func(a, _, _ vec) vec { return op(VROUNDPS, a, U8(direction)) })
		doubles(name+"_f64", 1, func(v ...vec) vec { return op(VROUNDPD, v[0], U8(direction)) })
	}
	extreme("v_min_f32", func(a, b vec) vec { return or(op(VMINPS, a, b), op(VMINPS, b, a)) })
	extreme("v_max_f32", func(a, b vec) vec { return and(op(VMAXPS, a, b), op(VMAXPS, b, a)) })
	halves()
}

// extreme adds the rules for NaNs, which depend on bit 9 of MODE, to a minimum or maximum of numbers.
func extreme(name string, ofNumbers func(a, b vec) vec) {
	kernel(name, func(k chunk) {
		a, b, ieee := inRegister(k.a), inRegister(k.b), left(broadcast(k.extra.As32()), 31-9)
		aNaN, bNaN := op(VCMPPS, a, a, unordered), op(VCMPPS, b, b, unordered)
		signals := func(x, isNaN vec) vec { return without(and(isNaN, ieee), left(x, 9)) }
		result := choose(bNaN, a, choose(aNaN, b, ofNumbers(a, b)))
		result = choose(signals(a, aNaN), a, choose(signals(b, bNaN), b, result))
		k.put(or(result, and(op(VCMPPS, result, result, unordered), table(1<<22))))
	})
}

// halves computes in f32, which has enough bits that rounding twice is harmless, except in a fused sum.
func halves() {
	simple("v_add_f16", func(a, b, _ vec) vec { return toHalf(op(VADDPS, fromHalf(a), fromHalf(b))) })
	simple("v_sub_f16", func(a, b, _ vec) vec { return toHalf(op(VSUBPS, fromHalf(a), fromHalf(b))) })
	simple("v_mul_f16", func(a, b, _ vec) vec { return toHalf(op(VMULPS, fromHalf(a), fromHalf(b))) })
	simple("v_fma_f16", func(a, b, c vec) vec {
		x, y, z := fromHalf(a), fromHalf(b), fromHalf(c)
		exact, sum := op(VMULPS, x, y), fused(VFMADD231PS, x, y, or(z, z))
		part := op(VSUBPS, sum, exact)
		lost := op(VADDPS, op(VSUBPS, exact, op(VSUBPS, sum, part)), op(VSUBPS, z, part))
		odd := or(sub(sum, right(xor(sum, lost), 31)), table(1))
		return toHalf(choose(op(VCMPPS, lost, table(0), differs), odd, sum))
	})
}

func conversions() {
	simple("v_cvt_f32_f16", func(a, _, _ vec) vec { return fromHalf(a) })
	simple("v_cvt_f16_f32", func(a, _, _ vec) vec { return toHalf(a) })
	simple("v_cvt_f32_i32", func(a, _, _ vec) vec { return op(VCVTDQ2PS, a) })
	simple("v_cvt_f32_u32", func(a, _, _ vec) vec {
		return fused(VFMADD231PS, op(VCVTDQ2PS, right(a, 16)), f32(1<<16), op(VCVTDQ2PS, low16(a)))
	})
	for i := range uint8(4) {
		simple(fmt.Sprint("v_cvt_f32_ubyte", i), func(a, _, _ vec) vec { return op(VCVTDQ2PS, and(right(a, 8*i), table(0xff))) })
	}
	simple("v_cvt_i32_f32", func(a, _, _ vec) vec {
		return without(xor(op(VCVTTPS2DQ, a), op(VCMPPS, a, f32(1<<31), atLeast)), op(VCMPPS, a, a, unordered))
	})
	simple("v_cvt_u32_f32", func(a, _, _ vec) vec {
		x := op(VMAXPS, a, table(0))
		small, large := op(VCVTTPS2DQ, x), op(VCVTTPS2DQ, op(VSUBPS, x, f32(1<<31)))
		return or(or(small, and(large, rightSign(small, 31))), op(VCMPPS, x, f32(1<<32), atLeast))
	})
	widening("v_cvt_f64_f32", func(x vec) vec { return op(VCVTPS2PD, x) })
	widening("v_cvt_f64_i32", func(x vec) vec { return op(VCVTDQ2PD, x) })
	kernel("v_cvt_f64_u32", func(k chunk) {
		k.put64(split(both(VSUBPD, joined(inRegister(k.a), table(0x43300000)), wide{f64(1 << 52), f64(1 << 52)})))
	})
	kernel("v_cvt_f32_f64", func(k chunk) {
		w, lo, hi := wideAt(k.a), YMM(), XMM()
		VCVTPD2PSY(w[0], lo.AsX())
		VCVTPD2PSY(w[1], hi)
		k.put(op(VPERMQ, op(VINSERTI128, lo, hi, U8(1)), U8(0xd8)))
	})
}

// widening defines a conversion to f64 by an instruction that takes four lanes.
func widening(name string, convert func(vec) vec) {
	kernel(name, func(k chunk) {
		lo, hi := split(wide{convert(k.a), convert(k.a.Offset(16))})
		k.put64(op(VPERMQ, lo, U8(0xd8)), op(VPERMQ, hi, U8(0xd8)))
	})
}
