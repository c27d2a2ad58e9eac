package alu

// Atomic gives the value that an atomic operation leaves in memory.
// second is the value to compare with, or the other operand of the few that take two.
type Atomic func(m Mode, old, data, second uint64) uint64

// AtomicNamed returns an operation on 4 or 8 bytes, or nil. The names are those of the
// global instructions without prefix and width, such as "add", "umin", "fmax" and "cmpswap".
func AtomicNamed(name string, size int) Atomic {
	integer, float := I32, F32
	if size == 8 {
		integer, float = I64, F64
	}
	if f := floatAtomic(name, float); f != nil {
		return f
	}
	less := func(a, b uint64) bool { return int64(integer.extend(a)) < int64(integer.extend(b)) }
	return map[string]Atomic{
		"swap":     func(_ Mode, _, data, _ uint64) uint64 { return data },
		"cmpswap":  func(_ Mode, old, data, second uint64) uint64 { return choose(old == second, data, old) },
		"add":      func(_ Mode, old, data, _ uint64) uint64 { return old + data },
		"sub":      func(_ Mode, old, data, _ uint64) uint64 { return old - data },
		"rsub":     func(_ Mode, old, data, _ uint64) uint64 { return data - old },
		"csub":     func(_ Mode, old, data, _ uint64) uint64 { return old - min(old, data) },
		"cond_sub": func(_ Mode, old, data, _ uint64) uint64 { return choose(old >= data, old-data, old) },
		"smin":     func(_ Mode, old, data, _ uint64) uint64 { return choose(less(data, old), data, old) },
		"smax":     func(_ Mode, old, data, _ uint64) uint64 { return choose(less(old, data), data, old) },
		"umin":     func(_ Mode, old, data, _ uint64) uint64 { return min(old, data) },
		"umax":     func(_ Mode, old, data, _ uint64) uint64 { return max(old, data) },
		"and":      func(_ Mode, old, data, _ uint64) uint64 { return old & data },
		"or":       func(_ Mode, old, data, _ uint64) uint64 { return old | data },
		"xor":      func(_ Mode, old, data, _ uint64) uint64 { return old ^ data },
		"inc":      func(_ Mode, old, data, _ uint64) uint64 { return choose(old >= data, 0, old+1) },
		"dec":      func(_ Mode, old, data, _ uint64) uint64 { return choose(old == 0 || old > data, data, old-1) },
		"mskor":    func(_ Mode, old, data, second uint64) uint64 { return old&^data | second },
		"wrap":     func(_ Mode, old, data, second uint64) uint64 { return choose(old >= data, old-data, old+second) },
		"condxchg32": func(_ Mode, old, data, _ uint64) uint64 {
			const marks = 1<<63 | 1<<31
			replaced := data & marks >> 31 * 0xffffffff
			return old&^replaced | data&replaced&^marks
		},
	}[name]
}

// floatAtomic rounds to nearest, whatever the mode says.
func floatAtomic(name string, t Type) Atomic {
	switch name {
	case "fadd":
		return func(m Mode, old, data, _ uint64) uint64 {
			if m.denormals(t) == 0 {
				return t.flush(t.add(Env{}, t.flush(old), t.flush(data), 0))
			}
			return t.add(Env{}, old, data, 0)
		}
	case "fmin", "fmax":
		extreme := t.extreme(name == "fmax")
		return func(_ Mode, old, data, _ uint64) uint64 { return extreme(Env{}, old, data, 0) }
	case "fcmpswap":
		return func(_ Mode, old, data, second uint64) uint64 {
			return choose(t.Float(old) == t.Float(second), data, old)
		}
	case "pk_add_f16", "pk_add_bf16":
		half := map[string]Type{"pk_add_f16": F16, "pk_add_bf16": BF16}[name]
		return func(_ Mode, old, data, _ uint64) uint64 {
			return half.add(Env{}, old&0xffff, data&0xffff, 0) | half.add(Env{}, old>>16, data>>16, 0)<<16
		}
	}
	return nil
}
