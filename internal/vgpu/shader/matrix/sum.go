package matrix

import (
	"math"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
)

// accumulator returns the function that adds to each sum the product of a row and the next of some columns.
// There are always a multiple of four sums.
func (p *Product) accumulator() func(sums, row, columns []float64) {
	switch p.a.float {
	case alu.F32:
		return chainF32
	case alu.F64:
		return chainF64
	}
	return sumExactProducts
}

// sumExactProducts does four sums at a time, so that the additions need not wait for each other.
func sumExactProducts(sums, row, columns []float64) {
	depth := len(row)
	for ; len(sums) >= 4; sums, columns = sums[4:], columns[4*depth:] {
		c0, c1, c2, c3 := columns[:depth], columns[depth:][:depth], columns[2*depth:][:depth], columns[3*depth:][:depth]
		s0, s1, s2, s3 := sums[0], sums[1], sums[2], sums[3]
		for k, x := range row {
			s0, s1, s2, s3 = s0+x*c0[k], s1+x*c1[k], s2+x*c2[k], s3+x*c3[k]
		}
		sums[0], sums[1], sums[2], sums[3] = s0, s1, s2, s3
	}
}

func chainF64(sums, row, columns []float64) {
	for k, x := range row {
		for j := range sums {
			sums[j] = math.FMA(x, columns[j*len(row)+k], sums[j])
		}
	}
}

func chainF32(sums, row, columns []float64) {
	const dropped, halfway, smallestNormal = 1<<29 - 1, 1 << 28, 0x1p-126
	for k, x := range row {
		for j := range sums {
			y := columns[j*len(row)+k]
			sum := x*y + sums[j]
			// Rounding twice can only go wrong from halfway between two results.
			if math.Float64bits(sum)&dropped == halfway || sum != 0 && math.Abs(sum) < smallestNormal {
				sum = fusedF32(x, y, sums[j])
			}
			sums[j] = float64(float32(sum))
		}
	}
}

func fusedF32(x, y, z float64) float64 {
	fma := alu.Vector("v_fma_f32").Value
	return alu.F32.Float(fma(alu.Env{Mode: alu.DenormalBits}, alu.F32.Round(x, 0), alu.F32.Round(y, 0), alu.F32.Round(z, 0)))
}
