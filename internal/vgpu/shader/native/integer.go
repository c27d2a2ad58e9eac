package native

func init() {
	defineLogic()
	defineShifts()
	defineSums()
	defineProducts()
	defineIntegerComparisons()
}

func defineLogic() {
	for _, name := range []string{"v_mov_b16", "v_mov_b32", "v_mov_b64"} {
		define(name, func(_ *lanes, a, _, _ pair) pair { return a })
	}
	for _, width := range []string{"_b16", "_b32"} {
		defineBinary("v_and"+width, vand)
		defineBinary("v_or"+width, vor)
		defineBinary("v_xor"+width, vxor)
		define32("v_not"+width, func(l *lanes, a, _, _ vec) vec { return l.op(vxor, a, l.pool(0xffffffff)) })
		define32("v_cndmask"+width, func(l *lanes, a, b, _ vec) vec { return l.choose(l.incoming(), b, a) })
	}
	for name, table := range map[string]byte{
		"v_or3_b32": first | second | third, "v_xor3_b32": first ^ second ^ third,
		"v_and_or_b32": first&second | third, "v_bfi_b32": first&second | ^first&third,
	} {
		define32(name, func(l *lanes, a, b, c vec) vec { return l.logic(table, a, b, c) })
	}
	define32("v_pack_b32_f16", func(l *lanes, a, b, _ vec) vec { return l.op(vor, l.masked(a, 0xffff), l.shift(vshl, b, 16)) })
	define32("v_ffbh_u32", func(l *lanes, a, _, _ vec) vec {
		return l.choose(l.compare(k5, vtest, a, a), l.op1(vleadingZeros, a), l.pool(0xffffffff))
	})
}

// shifted shifts by the low five bits of n.
func (l *lanes) shifted(op opcode, v, n vec) vec { return l.op(op, v, l.masked(n, 31)) }

// shiftedPair shifts 64 bits from dword `from` into the other. A count that is out of range shifts everything out.
func (l *lanes) shiftedPair(v pair, n vec, from int) pair {
	with, against := vshl, vshr
	if from == 1 {
		with, against = vshr, vshl
	}
	source := l.loaded(v[from])
	crossing, beyond := l.op(against, source, l.op(vsub, l.pool(32), n)), l.op(with, source, l.op(vsub, n, l.pool(32)))
	v[1-from] = l.logic(first|second|third, l.op(with, v[1-from], n), crossing, beyond)
	v[from] = l.op(with, source, n)
	return v
}

func defineShifts() {
	for name, op := range map[string]opcode{"v_lshlrev_b": vshl, "v_lshrrev_b": vshr, "v_ashrrev_i": vsar} {
		define32(name+"32", func(l *lanes, a, b, _ vec) vec { return l.shifted(op, b, a) })
		define32(name+"16", func(l *lanes, a, b, _ vec) vec {
			return l.shift(vshr, l.op(op, l.shift(vshl, b, 16), l.masked(a, 15)), 16)
		})
	}
	define32("v_lshl_or_b32", func(l *lanes, a, b, c vec) vec { return l.op(vor, l.shifted(vshl, a, b), c) })
	define32("v_lshl_add_u32", func(l *lanes, a, b, c vec) vec { return l.op(vadd, l.shifted(vshl, a, b), c) })
	define32("v_add_lshl_u32", func(l *lanes, a, b, c vec) vec { return l.shifted(vshl, l.op(vadd, a, b), c) })
	for name, op := range map[string]opcode{"v_bfe_u32": vshr, "v_bfe_i32": vsar} {
		define32(name, func(l *lanes, a, b, c vec) vec {
			unused := l.op(vsub, l.pool(32), l.masked(c, 31))
			return l.op(op, l.op(vshl, l.shifted(op, a, b), unused), unused)
		})
	}
	define32("v_alignbit_b32", func(l *lanes, a, b, c vec) vec {
		n := l.masked(c, 31)
		return l.op(vor, l.op(vshr, b, n), l.op(vshl, a, l.op(vsub, l.pool(32), n)))
	})
	define("v_lshlrev_b64", func(l *lanes, a, b, _ pair) pair { return l.shiftedPair(b, l.masked(a[0], 63), 0) })
	define("v_lshrrev_b64", func(l *lanes, a, b, _ pair) pair { return l.shiftedPair(b, l.masked(a[0], 63), 1) })
	define("v_ashrrev_i64", func(l *lanes, a, b, _ pair) pair {
		sign := l.shift(vsar, b[1], 31)
		signs := pair{sign, sign}
		return l.both(vxor, signs, l.shiftedPair(l.both(vxor, signs, b), l.masked(a[0], 63), 1))
	})
	define("v_lshl_add_u64", func(l *lanes, a, b, c pair) pair { return l.sum(l.shiftedPair(a, l.masked(b[0], 7), 0), c) })
}

// plusOne adds one to v, a register, in the lanes of k.
func (l *lanes) plusOne(v vec, k mask, op opcode) vec {
	l.evex(op, v.reg, v.reg, l.pool(1), k)
	return v
}

func (l *lanes) sum(a, b pair) pair {
	s := l.both(vadd, a, b)
	l.plusOne(s[1], l.compare(k5, vcmp, s[0], b[0], isLess), vadd)
	return s
}

// The sign bit of these functions of two operands and their result is the carry, or the borrow.
const (
	carry  = first&second | (first|second)&^third
	borrow = ^first&second | (^first|second)&third
)

func defineSums() {
	for _, t := range []string{"_u16", "_i16", "_u32", "_i32"} {
		defineBinary("v_add"+t, vadd)
		defineBinary("v_sub"+t, vsub)
	}
	define32("v_subrev_u32", func(l *lanes, a, b, _ vec) vec { return l.op(vsub, b, a) })
	define32("v_add3_u32", func(l *lanes, a, b, c vec) vec { return l.op(vadd, l.op(vadd, a, b), c) })
	define32("v_xad_u32", func(l *lanes, a, b, c vec) vec { return l.op(vadd, l.op(vxor, a, b), c) })
	for t, ops := range map[string][2]opcode{"_u32": {vmin, vmax}, "_i32": {vminSigned, vmaxSigned}} {
		for i, name := range []string{"v_min", "v_max"} {
			defineBinary(name+t, ops[i])
			define32(name+"3"+t, func(l *lanes, a, b, c vec) vec { return l.op(ops[i], l.op(ops[i], a, b), c) })
		}
	}
	for i, name := range []string{"v_add_co_u32", "v_sub_co_u32", "v_subrev_co_u32", "v_addc_u32", "v_subb_u32", "v_subbrev_u32"} {
		define32(name, func(l *lanes, a, b, _ vec) vec {
			op, table := vsub, borrow
			switch i % 3 {
			case 0:
				op, table = vadd, carry
			case 2:
				a, b = b, a
			}
			a = l.loaded(a)
			result := l.op(op, a, b)
			if i >= 3 {
				l.plusOne(result, l.incoming(), op)
			}
			l.negative(l.logic(table, a, b, result))
			return result
		})
	}
}

// product multiplies the even lanes and the odd ones, and interleaves the results.
func (l *lanes) product(op opcode, a, b vec) pair {
	const vshuffleDwords, oddToEven = op66 | 0x70, 0xf5
	a, b = l.loaded(a), l.loaded(b)
	even, odd := l.op(op, a, b), l.op(op, l.op1(vshuffleDwords, a, oddToEven), l.op1(vshuffleDwords, b, oddToEven))
	var p pair
	for half := range uint32(2) {
		p[half] = l.op3(vpermi2d, l.table(func(lane uint32) uint32 { return lane&^1 + half + lane&1*chunkLanes }), even, odd)
	}
	return p
}

func defineProducts() {
	defineBinary("v_mul_lo_u32", vmul)
	defineBinary("v_mul_lo_u16", vmul)
	define32("v_mad_u16", func(l *lanes, a, b, c vec) vec { return l.op(vadd, l.op(vmul, a, b), c) })
	for sign, ops := range map[string][2]opcode{"u": {vmulWide, vshr}, "i": {vmulWideSigned, vsar}} {
		t := "_" + sign + "32"
		narrow := func(l *lanes, a, b vec) vec {
			return l.op(vmul, l.shift(ops[1], l.shift(vshl, a, 8), 8), l.shift(ops[1], l.shift(vshl, b, 8), 8))
		}
		define32("v_mul"+t+"_"+sign+"24", func(l *lanes, a, b, _ vec) vec { return narrow(l, a, b) })
		define32("v_mad"+t+"_"+sign+"24", func(l *lanes, a, b, c vec) vec { return l.op(vadd, narrow(l, a, b), c) })
		define32("v_mul_hi"+t, func(l *lanes, a, b, _ vec) vec { return l.product(ops[0], a, b)[1] })
		define("v_mad_"+sign+"64"+t, func(l *lanes, a, b, c pair) pair {
			p, top := l.product(ops[0], a[0], b[0]), carry
			if sign == "i" {
				top ^= first ^ second
			}
			s := l.sum(p, c)
			l.negative(l.logic(top, p[1], c[1], s[1]))
			return s
		})
	}
}

func defineIntegerComparisons() {
	for sign, op := range map[string]opcode{"_u": vcmp, "_i": vcmpSigned} {
		for name, predicate := range map[string]byte{"eq": isEqual, "lt": isLess, "le": isAtMost, "ne": isNotEqual, "ge": isAtLeast, "gt": isGreater} {
			name = "v_cmp_" + name + sign
			for width, unused := range map[string]uint32{"16": 16, "32": 0} {
				define(name+width, func(l *lanes, a, b, _ pair) pair {
					l.compare(k5, op, l.shift(vshl, a[0], unused), l.shift(vshl, b[0], unused), predicate)
					return pair{}
				})
			}
			define(name+"64", func(l *lanes, a, b, _ pair) pair { // the high dwords decide, unless they are equal
				tied, sign := l.compare(k6, vcmp, a[1], b[1], isEqual), l.pool(uint32(flag(op == vcmpSigned))<<31)
				l.compare(k5, op, l.choose(tied, l.op(vxor, a[0], sign), a[1]), l.choose(tied, l.op(vxor, b[0], sign), b[1]), predicate)
				return pair{}
			})
		}
	}
}
