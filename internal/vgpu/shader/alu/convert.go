package alu

import (
	"math"
	"strconv"
)

func init() {
	for _, pair := range [][2]Type{{F16, F32}, {F32, F64}, {F16, I16}, {F16, U16}, {F32, I32}, {F32, U32}, {F64, I32}, {F64, U32}} {
		for _, c := range [][2]Type{pair, {pair[1], pair[0]}} {
			define("v_cvt_"+c[0].String()+"_"+c[1].String(), c[0], conversion(c[0], c[1]), c[1])
		}
	}
	define1("v_cvt_i32_i16", I32, I16, same)
	define1("v_cvt_u32_u16", U32, U16, same)
	define1("v_cvt_flr_i32_f32", I32, F32, func(a uint64) uint64 { return I32.truncate(math.Floor(F32.Float(a))) })
	define1("v_cvt_rpi_i32_f32", I32, F32, func(a uint64) uint64 { return I32.truncate(math.Floor(F32.Float(a) + 0.5)) })
	define1("v_cvt_off_f32_i4", F32, U32, func(a uint64) uint64 { return F32.Round(float64(signedField(a, 0, 4))/16, 0) })
	for i := range uint64(4) {
		define1("v_cvt_f32_ubyte"+strconv.FormatUint(i, 10), F32, U32, func(a uint64) uint64 { return F32.Round(float64(field(a, 8*i, 8)), 0) })
	}
	definePacking()
}

func same(a uint64) uint64 { return a }

func conversion(to, from Type) Func {
	switch {
	case !to.IsFloat():
		return func(_ Env, a, _, _ uint64) uint64 { return to.truncate(from.Float(a)) }
	case !from.IsFloat():
		return func(e Env, a, _, _ uint64) uint64 { return to.Round(float64(int64(a)), e.Mode) }
	}
	return func(e Env, a, _, _ uint64) uint64 { return to.Round(from.Float(a), e.Mode) }
}

// truncate converts to an integer type: towards zero, saturating, and NaN as 0.
func (t Type) truncate(x float64) uint64 {
	if math.IsNaN(x) {
		return 0
	}
	return t.saturate(int64(min(max(x, -1<<40), 1<<40)))
}

// normalized maps [0, 1] onto U16, or [-1, 1] onto I16.
func normalized(to, from Type) Func {
	largest := float64(to.saturate(math.MaxInt64))
	return func(_ Env, a, _, _ uint64) uint64 {
		return to.truncate(math.RoundToEven(max(from.Float(a), -1) * largest))
	}
}

// definePair defines an operation that converts two sources to 16 bits each and packs them.
func definePair(name string, from Type, convert Func) {
	define(name, U32, func(e Env, a, b, _ uint64) uint64 {
		return convert(e, a, 0, 0)&0xffff | convert(e, b, 0, 0)&0xffff<<16
	}, from, from)
}

func definePacking() {
	for to, wide := range map[Type]Type{I16: I32, U16: U32} {
		name := to.String()
		define("v_cvt_norm_"+name+"_f16", to, normalized(to, F16), F16)
		definePair("v_cvt_pknorm_"+name+"_f16", F16, normalized(to, F16))
		definePair("v_cvt_pknorm_"+name+"_f32", F32, normalized(to, F32))
		definePair("v_cvt_pk_"+name+"_f32", F32, conversion(to, F32))
		definePair("v_cvt_pk_"+name+"_"+wide.String(), wide, func(_ Env, a, _, _ uint64) uint64 { return to.saturate(int64(a)) })
	}
	half := func(a uint64, rounding, m Mode) uint64 {
		h := F16.Round(F32.Float(a), rounding)
		return choose(m.denormals(F16)&denormalsOut == 0, F16.flush(h), h)
	}
	definePair("v_cvt_pkrtz_f16_f32", F32, func(e Env, a, _, _ uint64) uint64 { return half(a, always(towardZero), e.Mode) })
	definePair("v_cvt_pk_f16_f32", F32, func(e Env, a, _, _ uint64) uint64 { return half(a, e.Mode, e.Mode) })
	definePair("v_pack_b32_f16", F16, func(_ Env, a, _, _ uint64) uint64 { return a })
	define("v_cvt_pk_u8_f32", U32, func(_ Env, a, b, c uint64) uint64 {
		return c&^(0xff<<(b&3*8)) | min(U16.truncate(math.RoundToEven(F32.Float(a))), 0xff)<<(b&3*8)
	}, F32, U32, U32)
	alias("v_cvt_pk_u8_f32", "v_cvt_pkaccum_u8_f32")
	bytes := func(low, high, least, most int64) uint64 {
		return uint64(min(max(low, least), most)&0xff | min(max(high, least), most)&0xff<<8)
	}
	define1("v_sat_pk_u8_i16", U16, U32, func(a uint64) uint64 { return bytes(signedField(a, 0, 16), signedField(a, 16, 16), 0, 255) })
	for name, least := range map[string]int64{"v_ashr_pk_i8_i32": -128, "v_ashr_pk_u8_i32": 0} {
		define(name, U16, func(_ Env, a, b, c uint64) uint64 {
			return bytes(int64(a)>>(c&31), int64(b)>>(c&31), least, least+255)
		}, I32, I32, U32)
	}
}
