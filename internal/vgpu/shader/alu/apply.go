package alu

import (
	"math/bits"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// Output holds an instruction's output modifiers.
type Output struct {
	Clamp bool
	Scale uint8 // the omod field: 1, 2 and 3 multiply by 2, 4 and 0.5
}

// Work is one operation on a whole wave. A 32-bit operand's second register is never touched.
type Work struct {
	Dst    *simd.Pair // may be a source; lanes outside Active may be overwritten
	Src    [3]*simd.Pair
	Mask   uint64 // for an operation that reads one
	Active uint64
	Lanes  int
	Env    Env
	Output Output

	flushed [3]simd.Pair
}

// Apply computes the active lanes and returns their flags.
func (o *Op) Apply(w *Work) uint64 {
	if o.Kernel == nil || w.Output != (Output{}) || !w.Env.Mode.Vectorizable() && o.HasFloats() {
		return o.ApplyByLane(w)
	}
	src := w.Src
	for i, t := range o.Src {
		if t == F32 && o.flushes(w.Env.Mode, t, denormalsIn) {
			simd.Flush(&w.flushed[i][0], &src[i][0], w.Lanes)
			src[i] = &w.flushed[i]
		}
	}
	extra := uint64(w.Env.Mode)
	if o.ReadsMask {
		extra = w.Mask
	}
	flags := o.Kernel(w.Dst, src[0], src[1], src[2], extra, w.Lanes)
	if o.Dst == F32 && o.flushes(w.Env.Mode, F32, denormalsOut) {
		simd.Flush(&w.Dst[0], &w.Dst[0], w.Lanes)
	}
	return flags & w.Active
}

// HasFloats reports whether the operation can depend on the floating-point mode.
func (o *Op) HasFloats() bool {
	return o.Dst.IsFloat() || o.Src[0].IsFloat() || o.Src[1].IsFloat() || o.Src[2].IsFloat()
}

// ApplyByLane is Apply in plain Go. It is the definition with which kernels must agree.
func (o *Op) ApplyByLane(w *Work) (flags uint64) {
	var in [3][simd.MaxLanes]uint64
	for i, t := range o.Src {
		if t != None {
			o.read(&in[i], w.Src[i], t, w)
		}
	}
	e, finish := w.Env, w.Output != (Output{}) || o.flushes(w.Env.Mode, o.Dst, denormalsOut)
	wide := o.Dst.Bits() == 64
	for left := w.Active; left != 0; left &= left - 1 {
		lane := bits.TrailingZeros64(left) & 63
		a, b, c := in[0][lane], in[1][lane], in[2][lane]
		e.Bit = o.ReadsMask && w.Mask>>lane&1 != 0
		flag := o.Flag != nil && o.Flag(e, a, b, c)
		flags |= bit(flag) << lane
		if o.Value == nil {
			continue
		}
		d := o.Value(e, a, b, c)
		if finish {
			d = o.finish(e.Mode, w.Output, d, flag)
		}
		w.Dst[0][lane] = uint32(d)
		if wide {
			w.Dst[1][lane] = uint32(d >> 32)
		}
	}
	return flags
}

func (o *Op) read(to *[simd.MaxLanes]uint64, from *simd.Pair, t Type, w *Work) {
	first, end := bits.TrailingZeros64(w.Active), bits.Len64(w.Active)
	switch {
	case t.Bits() == 64:
		for lane := first; lane < end; lane++ {
			to[lane] = uint64(from[0][lane]) | uint64(from[1][lane])<<32
		}
	case t == U32 || t == F32:
		for lane := first; lane < end; lane++ {
			to[lane] = uint64(from[0][lane])
		}
	default:
		for lane := first; lane < end; lane++ {
			to[lane] = t.extend(uint64(from[0][lane]))
		}
	}
	if o.flushes(w.Env.Mode, t, denormalsIn) {
		for lane := first; lane < end; lane++ {
			to[lane] = t.flush(to[lane])
		}
	}
}

func (o *Op) flushes(m Mode, t Type, direction Mode) bool {
	if !t.IsFloat() || t == BF16 || o.Denormals == NeverFlushed {
		return false
	}
	return o.Denormals == AlwaysFlushed || m.denormals(t)&direction == 0
}

func (o *Op) finish(m Mode, out Output, d uint64, overflowed bool) uint64 {
	t := o.Dst
	switch {
	case t.IsFloat():
		flushes := o.flushes(m, t, denormalsOut)
		if out.Scale != 0 && m&IEEE == 0 && flushes && !t.isNaN(d) { // otherwise hardware ignores omod
			d = t.Round(t.Float(d)*[...]float64{1, 2, 4, 0.5}[out.Scale&3]+0, m)
		}
		if flushes {
			d = t.flush(d)
		}
		if out.Clamp {
			d = t.clamp(d, m)
		}
	case !out.Clamp:
	case t.Bits() < 64:
		d = t.saturate(int64(d))
	case t == U64 && overflowed:
		d = ^uint64(0)
	case t == I64 && overflowed != (int64(d) < 0): // the flag is the sign of the exact result
		d = choose(overflowed, 1<<63, 1<<63-1)
	}
	return d
}
