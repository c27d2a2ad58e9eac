package native

// This file holds the operations that take floats apart or change their width.

func init() {
	for _, f := range formats {
		f.defineParts()
	}
	const widen, narrow, truncate, truncateUnsigned = map0F | 0x5a, w1 | op66 | 0x5a, w1 | op66 | 0xe6, w1 | map0F | 0x78
	define("v_cvt_f64_f32", func(l *lanes, a, _, _ pair) pair {
		const lowDwords = pF3 | map0F38 | 0x35
		halves := l.join(a)
		for i, half := range halves {
			l.evex(lowDwords, half.reg, 0, half, 0)
			halves[i] = l.op1(widen, half)
		}
		return l.split(halves)
	})
	define("v_cvt_f32_f64", fromDouble(narrow))
	definitions["v_cvt_i32_f64"] = definition{
		func(l *lanes, a, _, _ pair) {
			l.exitIf(vcmp, l.masked(a[1], signBit-1), l.pool(formats[1].power(31)), isAtLeast)
		},
		fromDouble(truncate),
	}
	definitions["v_cvt_u32_f64"] = definition{
		func(l *lanes, a, _, _ pair) { l.exitIf(vcmp, a[1], l.pool(formats[1].power(32)), isAtLeast) },
		fromDouble(truncateUnsigned),
	}
}

// fromDouble defines a conversion by an instruction that makes eight dwords of eight doubles.
func fromDouble(op opcode) func(l *lanes, a, _, _ pair) pair {
	const spread = op6638 | 0x35
	return func(l *lanes, a, _, _ pair) pair {
		halves := l.join(a)
		return l.split(pair{l.op1(spread, l.op1(op, halves[0])), l.op1(spread, l.op1(op, halves[1]))})
	}
}

// leastNormal is also the lowest bit of the exponent.
func (f format) leastNormal() uint32 { return f.infinity & -f.infinity }

// power returns the top dword of 2^n.
func (f format) power(n int32) uint32 { return f.one + uint32(n)*f.leastNormal() }

func (f format) defineParts() {
	normal := func(l *lanes, a, _, _ pair) {
		l.exitIf(vcmp, l.op(vsub, l.masked(a[f.top], f.infinity), l.pool(f.leastNormal())), l.pool(f.infinity-f.leastNormal()), isAtLeast)
	}
	definitions["v_frexp_mant"+f.suffix] = definition{normal, func(l *lanes, a, _, _ pair) pair {
		a[f.top] = l.op(vor, l.masked(a[f.top], ^f.infinity), l.pool(f.power(-1)))
		return a
	}}
	definitions["v_frexp_exp_i32"+f.suffix] = definition{normal, func(l *lanes, a, _, _ pair) pair {
		return pair{l.shift(vsar, l.op(vsub, l.masked(a[f.top], f.infinity), l.pool(f.power(-1))), 23-3*uint32(f.top))}
	}}
	define("v_cmp_class"+f.suffix, func(l *lanes, a, b, _ pair) pair {
		size := l.masked(a[f.top], signBit-1)
		if f.top == 1 { // a last bit stands for the whole low dword
			size = l.op(vor, size, l.op(vmin, a[0], l.pool(1)))
		}
		class := l.copied(l.pool(6)) // +0, and so on up to +∞; the negative ones mirror them
		for _, least := range []uint32{1, f.leastNormal(), f.infinity} {
			l.plusOne(class, l.compare(k5, vcmp, size, l.pool(least), isAtLeast), vadd)
		}
		class = l.choose(l.compare(k5, vtest, a[f.top], l.pool(signBit)), l.op(vsub, l.pool(11), class), class)
		quiet := l.op(vmin, l.masked(size, f.leastNormal()/2), l.pool(1))
		class = l.choose(l.compare(k5, vcmp, size, l.pool(f.infinity), isGreater), quiet, class)
		l.compare(k5, vtest, l.op(vshr, b[0], class), l.pool(1))
		return pair{}
	})
}
