package alu

import "github.com/wavegraft/wavegraft/internal/vgpu/shader/minifloat"

// The dot products of 8-bit floats, which only generations with the OCP formats have.
func init() {
	formats := map[string]*minifloat.Format{"fp8": minifloat.E4M3, "bf8": minifloat.E5M2}
	for leftName, left := range formats {
		for rightName, right := range formats {
			define("v_dot4_f32_"+leftName+"_"+rightName, F32, func(_ Env, a, b, c uint64) uint64 {
				var products float64
				for at := 0; at < 32; at += 8 {
					products += left.Float(uint8(a>>at)) * right.Float(uint8(b>>at))
				}
				return F32.result(sumToOdd(products, F32.Float(c)), 0, c, 0, 0)
			}, U32, U32, F32)
		}
	}
}
