package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// wide is eight 64-bit lanes: lanes 0, 1, 4 and 5, then 2, 3, 6 and 7.
type wide [2]vec

func joined(lo, hi vec) wide { return wide{op(VPUNPCKLDQ, lo, hi), op(VPUNPCKHDQ, lo, hi)} }
func wideAt(m Mem) wide      { return joined(inRegister(m), inRegister(high(m))) }
func widened(v vec) wide     { return joined(inRegister(v), table(0)) }

func split(w wide) (lo, hi vec) {
	return op(VSHUFPS, w[0], w[1], U8(0x88)), op(VSHUFPS, w[0], w[1], U8(0xdd))
}

func both(instruction func(...Op), a, b wide) wide {
	return wide{op(instruction, a[0], b[0]), op(instruction, a[1], b[1])}
}

func amount(a vec) vec     { return and(a, table(31)) }
func shifted(a, n vec) vec { return op(VPSLLVD, a, amount(n)) }
func ones(n vec) vec       { return sub(shifted(table(1), n), table(1)) }
func low16(a vec) vec      { return and(a, table(0xffff)) }

func product(instruction func(...Op), a, b vec) wide {
	return both(instruction, widened(a), widened(b))
}

func bitCount(a vec) vec {
	nibbles := func(x vec) vec {
		return op(VPSHUFB, table(0x02010100, 0x03020201, 0x03020201, 0x04030302), and(x, table(0x0f0f0f0f)))
	}
	return right(op(VPMULLD, add(nibbles(a), nibbles(right(a, 4))), table(0x01010101)), 24)
}

// carryOut has in its sign bits the carry of an addition of a and b that gave sum.
func carryOut(a, b, sum vec) vec { return or(and(a, b), without(or(a, b), sum)) }

func integers() {
	logic()
	shifts()
	sums()
	products()
}

func logic() {
	simple("v_mov_b32", func(a, _, _ vec) vec { return a })
	simple("v_mov_b16", func(a, _, _ vec) vec { return a })
	kernel("v_mov_b64", func(k chunk) { k.put64(k.a, high(k.a)) })
	simple("v_not_b32", func(a, _, _ vec) vec { return not(a) })
	simple("v_and_b32", func(a, b, _ vec) vec { return and(a, b) })
	simple("v_or_b32", func(a, b, _ vec) vec { return or(a, b) })
	simple("v_xor_b32", func(a, b, _ vec) vec { return xor(a, b) })
	simple("v_or3_b32", func(a, b, c vec) vec { return or(or(a, b), c) })
	simple("v_xor3_b32", func(a, b, c vec) vec { return xor(xor(a, b), c) })
	simple("v_and_or_b32", func(a, b, c vec) vec { return or(and(a, b), c) })
	simple("v_bfi_b32", func(a, b, c vec) vec { return or(and(a, b), without(c, a)) })
	simple("v_bcnt_u32_b32", func(a, b, _ vec) vec { return add(bitCount(a), b) })
	simple("v_pack_b32_f16", func(a, b, _ vec) vec { return or(low16(a), left(b, 16)) })
	kernel("v_cndmask_b32", func(k chunk) { k.put(choose(nextBits(k.extra), k.b, k.a)) })
}

func shifts() {
	simple("v_lshlrev_b32", func(a, b, _ vec) vec { return shifted(b, a) })
	simple("v_lshrrev_b32", func(a, b, _ vec) vec { return op(VPSRLVD, b, amount(a)) })
	simple("v_ashrrev_i32", func(a, b, _ vec) vec { return op(VPSRAVD, b, amount(a)) })
	simple("v_lshlrev_b16", func(a, b, _ vec) vec { return op(VPSLLVD, b, and(a, table(15))) })
	simple("v_lshrrev_b16", func(a, b, _ vec) vec { return op(VPSRLVD, low16(b), and(a, table(15))) })
	simple("v_lshl_or_b32", func(a, b, c vec) vec { return or(shifted(a, b), c) })
	simple("v_lshl_add_u32", func(a, b, c vec) vec { return add(shifted(a, b), c) })
	simple("v_add_lshl_u32", func(a, b, c vec) vec { return shifted(add(a, b), c) })
	simple("v_bfe_u32", func(a, b, c vec) vec { return and(op(VPSRLVD, a, amount(b)), ones(c)) })
	simple("v_bfe_i32", func(a, b, c vec) vec {
		unused := sub(table(32), amount(c))
		return op(VPSRAVD, op(VPSLLVD, op(VPSRAVD, a, amount(b)), unused), unused)
	})
	simple("v_alignbit_b32", func(a, b, c vec) vec {
		return or(op(VPSRLVD, b, amount(c)), op(VPSLLVD, a, sub(table(32), amount(c))))
	})
	by := func(k chunk) wide { return widened(and(k.a, table(63))) }
	kernel("v_lshlrev_b64", func(k chunk) { k.put64(split(both(VPSLLVQ, wideAt(k.b), by(k)))) })
	kernel("v_lshrrev_b64", func(k chunk) { k.put64(split(both(VPSRLVQ, wideAt(k.b), by(k)))) })
	kernel("v_ashrrev_i64", func(k chunk) {
		sign := rightSign(high(k.b), 31)
		lo, hi := split(both(VPSRLVQ, joined(xor(sign, k.b), xor(sign, high(k.b))), by(k)))
		k.put64(xor(lo, sign), xor(hi, sign))
	})
	kernel("v_lshl_add_u64", func(k chunk) {
		k.put64(split(both(VPADDQ, both(VPSLLVQ, wideAt(k.a), widened(and(k.b, table(7)))), wideAt(k.c))))
	})
}

func sums() {
	for _, t := range []string{"_u32", "_i32", "_u16"} {
		simple("v_add"+t, func(a, b, _ vec) vec { return add(a, b) })
		simple("v_sub"+t, func(a, b, _ vec) vec { return sub(a, b) })
	}
	simple("v_subrev_u32", func(a, b, _ vec) vec { return sub(b, a) })
	simple("v_add3_u32", func(a, b, c vec) vec { return add(add(a, b), c) })
	simple("v_xad_u32", func(a, b, c vec) vec { return add(xor(a, b), c) })
	for _, extreme := range []struct {
		name, t string
		emit    func(...Op)
	}{{"v_min", "_i32", VPMINSD}, {"v_max", "_i32", VPMAXSD}, {"v_min", "_u32", VPMINUD}, {"v_max", "_u32", VPMAXUD}} {
		simple(extreme.name+extreme.t, func(a, b, _ vec) vec { return op(extreme.emit, a, b) })
		simple(extreme.name+"3"+extreme.t, func(a, b, c vec) vec { return op(extreme.emit, op(extreme.emit, a, b), c) })
	}
	for i, name := range []string{"v_add_co_u32", "v_sub_co_u32", "v_subrev_co_u32", "v_addc_u32", "v_subb_u32", "v_subbrev_u32"} {
		kernel(name, func(k chunk) {
			var a, b vec = inRegister(k.a), inRegister(k.b)
			if i%3 == 2 {
				a, b = b, a
			}
			subtracts := i%3 != 0
			if subtracts { // a - b is the complement of ^a + b, with the same carry
				a = not(a)
			}
			sum := add(a, b)
			if i >= 3 {
				sum = add(sum, right(nextBits(k.extra), 31))
			}
			k.flag(carryOut(a, b, sum))
			if subtracts {
				sum = not(sum)
			}
			k.put(sum)
		})
	}
}

func products() {
	simple("v_mul_lo_u32", func(a, b, _ vec) vec { return op(VPMULLD, a, b) })
	simple("v_mul_lo_u16", func(a, b, _ vec) vec { return op(VPMULLW, a, b) })
	simple("v_mad_u16", func(a, b, c vec) vec { return add(op(VPMULLW, a, b), c) })
	for _, f := range []struct {
		sign     string
		multiply func(...Op)
		extend   func(vec, uint8) vec
	}{{"u", VPMULUDQ, right}, {"i", VPMULDQ, rightSign}} {
		t := "_" + f.sign + "32"
		narrow := func(a, b vec) vec { return op(VPMULLD, f.extend(left(a, 8), 8), f.extend(left(b, 8), 8)) }
		simple("v_mul"+t+"_"+f.sign+"24", func(a, b, _ vec) vec { return narrow(a, b) })
		simple("v_mad"+t+"_"+f.sign+"24", func(a, b, c vec) vec { return add(narrow(a, b), c) })
		simple("v_mul_hi"+t, func(a, b, _ vec) vec {
			_, hi := split(product(f.multiply, a, b))
			return hi
		})
		kernel("v_mad_"+f.sign+"64"+t, func(k chunk) {
			p := product(f.multiply, k.a, k.b)
			_, productHi := split(p)
			lo, hi := split(both(VPADDQ, p, wideAt(k.c)))
			top := carryOut(productHi, high(k.c), hi)
			if f.sign == "i" {
				top = xor(xor(top, productHi), high(k.c))
			}
			k.flag(top)
			k.put64(lo, hi)
		})
	}
}

func comparisons() {
	for _, t := range []string{"i16", "u16", "i32", "u32", "i64", "u64"} {
		exceeds := map[byte]func(a, b vec) vec{'i': greater, 'u': above}[t[0]]
		eq := func(a, b Mem) vec { return equal(a, b) }
		gt := func(a, b Mem) vec { return exceeds(a, b) }
		switch t[1:] {
		case "16":
			eq = func(a, b Mem) vec { return equal(left(a, 16), left(b, 16)) }
			gt = func(a, b Mem) vec { return exceeds(left(a, 16), left(b, 16)) }
		case "64":
			eq = func(a, b Mem) vec { return and(equal(a, b), equal(high(a), high(b))) }
			gt = func(a, b Mem) vec { return or(exceeds(high(a), high(b)), and(equal(high(a), high(b)), above(a, b))) }
		}
		kernel("v_cmp_eq_"+t, func(k chunk) { k.flag(eq(k.a, k.b)) })
		kernel("v_cmp_ne_"+t, func(k chunk) { k.flag(not(eq(k.a, k.b))) })
		kernel("v_cmp_gt_"+t, func(k chunk) { k.flag(gt(k.a, k.b)) })
		kernel("v_cmp_le_"+t, func(k chunk) { k.flag(not(gt(k.a, k.b))) })
		kernel("v_cmp_lt_"+t, func(k chunk) { k.flag(gt(k.b, k.a)) })
		kernel("v_cmp_ge_"+t, func(k chunk) { k.flag(not(gt(k.b, k.a))) })
	}
	for _, c := range []struct {
		name      string
		predicate U8
	}{
		{"eq", 0}, {"lt", 1}, {"le", 2}, {"u", 3}, {"neq", 4}, {"nlt", 5}, {"nle", 6},
		{"o", 7}, {"nlg", 8}, {"nge", 9}, {"ngt", 10}, {"lg", 12}, {"ge", 13}, {"gt", 14},
	} {
		kernel("v_cmp_"+c.name+"_f32", func(k chunk) { k.flag(op(VCMPPS, k.a, k.b, c.predicate)) })
		kernel("v_cmp_"+c.name+"_f64", func(k chunk) {
			a, b := wideAt(k.a), wideAt(k.b)
			k.flag(op(VSHUFPS, op(VCMPPD, a[0], b[0], c.predicate), op(VCMPPD, a[1], b[1], c.predicate), U8(0x88)))
		})
	}
}
