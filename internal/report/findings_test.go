package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/results"
)

func told(k *results.Kernel) string {
	var text strings.Builder
	for _, f := range examine(k, listings{}.blocks(k), nil) {
		fmt.Fprintln(&text, f.Text, f.Advice)
	}
	return text.String()
}

func load(address uint64, line int, lines uint64, strides ...results.Stride) results.Access {
	return results.Access{Site: results.Site{Address: address, File: "/a.hip", Line: line, Space: "global", Kind: "load", LaneBytes: 4},
		Executions: 10, Bytes: 2560, CacheLines: lines, FewestCacheLines: 40, LineBytes: 64, Strides: strides}
}

func TestAGatherIsToldApartFromTheLoadOfItsIndices(t *testing.T) {
	near := results.Stride{Bytes: 4, Executions: 10}
	got := told(&results.Kernel{Accesses: []results.Access{load(4, 7, 40, near), load(8, 7, 40, near), load(12, 7, 380), load(16, 9, 50, near)}})
	const want = "A global load at line 7 of a.hip touches 9.5 times the cache lines that it needs. " +
		"Global load of 4 bytes, lanes scattered. Sorting or grouping the indices brings them closer together.\n"
	if got != want {
		t.Errorf("got %q", got)
	}
}

func TestIdleLanesAreTracedToTheirBranch(t *testing.T) {
	// Of 200 instructions, 160 run with 16 of 64 lanes.
	k := &sample().Kernels[0]
	for _, want := range []string{
		"Line 70 of math.h runs with 16 of 64 lanes on; over the whole kernel, 60.0% of the lanes are idle. Line 3 of a.hip splits a wave 3 times.",
		"Line 70 of math.h is the hottest, with 80.0%",
	} {
		if got := told(k); !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
	k.Blocks[0].Splits, k.Blocks[0].Line, k.Blocks[2].Line = nil, 0, 0
	if got := told(k); !strings.Contains(got, "The block at 0x2000 runs") || !strings.Contains(got, "start partly empty") {
		t.Errorf("with no lines and no splits: %q", got)
	}
}

func TestScratchIsDrawnAsItLiesInMemory(t *testing.T) {
	a := load(4, 1, 1)
	a.Space, a.LaneBytes, a.Sample = "scratch", 8, &results.Sample{Active: 0b110, Addresses: make([]uint64, 32)}
	a.Sample.Addresses[1], a.Sample.Addresses[2] = 16, 16
	// Dword 4 of lane 1 lies at (4*32+1)*4, which is 4 bytes into a line.
	if got := fmt.Sprint(pictureOf(&a).Spans); got != "[[1 4 4] [1 132 4] [2 8 4] [2 136 4]]" {
		t.Errorf("got %s", got)
	}
}
