//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func init() {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA { // every processor with both has F16C too
		return
	}
	kernels = avx2Kernels
	Fill, Merge, Reshape, Flush, Span = fillAVX2, mergeAVX2, reshapeAVX2, flushAVX2, spanAVX2
	Gathers = [...]Mover{1: gather1AVX2, 2: gather2AVX2, 4: gather4AVX2}
	Scatters = [...]Mover{1: scatter1AVX2, 2: scatter2AVX2, 4: scatter4AVX2}
}
