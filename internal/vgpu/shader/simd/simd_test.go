package simd

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func noise(r *rand.Rand) (v Lanes) {
	for i := range v {
		v[i] = r.Uint32() >> (r.Uint32() & 8) << (r.Uint32() & 8)
	}
	return v
}

func TestHelpersAgreeWithTheirTwins(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		n, s, x := 32<<(round&1), noise(r), r.Uint32()
		active := (r.Uint64() | 1 | -uint64(round>>1&1)) & (1<<n - 1)
		shape := Shape{x & 31, x >> 5 & 31, x >> 10 & 31, r.Uint32(), r.Uint32()}
		for name, pair := range map[string][2]func(d *Lanes){
			"fill":    {func(d *Lanes) { Fill(d, x, n) }, func(d *Lanes) { fill(d, x, n) }},
			"merge":   {func(d *Lanes) { Merge(d, &s, active, x, n) }, func(d *Lanes) { merge(d, &s, active, x, n) }},
			"reshape": {func(d *Lanes) { Reshape(d, &s, &shape, n) }, func(d *Lanes) { reshape(d, &s, &shape, n) }},
			"flush":   {func(d *Lanes) { Flush(d, &s, n) }, func(d *Lanes) { flush(d, &s, n) }},
			"span":    {func(d *Lanes) { d[0], d[1] = Span(&s, active, n) }, func(d *Lanes) { d[0], d[1] = span(&s, active, n) }},
		} {
			got := noise(r)
			want := got
			pair[0](&got)
			if pair[1](&want); got != want {
				t.Fatalf("%s on %d lanes gave %x, want %x", name, n, got, want)
			}
		}
	}
}

func TestMoversAgreeWithTheirTwins(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	const bias = 0xfff00000
	for round := range 400 {
		n, dwords := 32<<(round&1), 1<<r.IntN(3)
		if Gathers[dwords] == nil {
			continue // this host runs the twins themselves
		}
		var offsets Lanes
		for chunk := range slices.Chunk(offsets[:], 8) {
			first, stride := r.Uint32N(256), []uint32{0, 4, 16, 3}[r.IntN(4)]
			for i := range chunk {
				chunk[i] = bias + first + uint32(i)*stride + r.Uint32N(20)/19
			}
		}
		got, gotMemory := []Lanes{noise(r), noise(r), noise(r), noise(r)}, make([]byte, 512)
		want, wantMemory := slices.Clone(got), make([]byte, 512)
		Scatters[dwords](&got[0], &gotMemory[0], &offsets, bias, n)
		Scatter(want[:dwords], wantMemory, &offsets, bias, 1<<n-1)
		Gathers[dwords](&got[0], &gotMemory[0], &offsets, bias, n)
		Gather(want[:dwords], wantMemory, &offsets, bias, 1<<n-1)
		if !bytes.Equal(gotMemory, wantMemory) || !slices.Equal(got, want) {
			t.Fatalf("%d dwords at offsets %x differ", dwords, offsets[:n])
		}
	}
}
