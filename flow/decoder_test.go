package flow

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

func TestRememberedInstructionsDoNotDependOnWhatFollows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var d decoder
	for _, name := range []string{"gfx803", "gfx908", "gfx950", "gfx1030", "gfx1100", "gfx1201"} {
		d.use(testkit.Must(isa.For(testkit.Must(target.Lookup(name)), 0)))
		code := make([]byte, 20)
		for round := range 200_000 {
			for at := 4 * (round % 4); at < len(code); at += 4 { // keeps up to three words of the last
				binary.LittleEndian.PutUint32(code[at:], random.Uint32()&(random.Uint32()|0xffff0000))
			}
			if round%16 == 0 { // the sources that announce another word
				code[0], code[1] = [...]byte{233, 234, 249, 250, 255}[random.IntN(5)], code[1]&^1
			}
			var got, want isa.Inst
			if gotErr, wantErr := d.decode(code, &got), d.read(code, &want); got != want || (gotErr == nil) != (wantErr == nil) {
				t.Fatalf("%s: % x is %v (%v), and was remembered as %v (%v)", name, code, want, wantErr, got, gotErr)
			}
		}
	}
}
