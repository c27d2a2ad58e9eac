//go:build linux

// Ranges is a tool that prints which addresses each dispatch stored to. Go chooses the sites and
// sums up; a function in HIP sends typed records from the GPU.
//
//	go run ./examples/ranges -- ./app
package main

import (
	"fmt"
	"math"

	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/cli"
	"github.com/wavegraft/wavegraft/tool/hip"
)

var probes = hip.Source("ranges.hip", `
#include <wavegraft.h>
struct span { unsigned long long start, end; };

WAVEGRAFT_FUNCTION(void, stored, unsigned long long address, unsigned bytes) {
  for (auto lanes = wavegraft::ballot(); lanes; lanes &= lanes - 1)
    if (wavegraft::lane_id() == __builtin_ctzll(lanes)) wavegraft::send(0, span{address, address + bytes});
}`)

type span struct{ Start, End uint64 }

type ranges struct{ tool.Handlers }

func (*ranges) Name() string { return "ranges" }

func (*ranges) Instrument(k *tool.Kernel) error {
	functions, err := probes.Link(k)
	if err != nil {
		return err
	}
	stored, err := functions.Function("stored")
	if err != nil {
		return err
	}
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			for _, a := range k.Accesses(inst) {
				if a.Space == rewrite.Global && a.Kind == rewrite.Store {
					args := []rewrite.Arg{rewrite.Address(a), rewrite.Number(uint64(a.Bytes))}
					k.Call(rewrite.Before(block, i), rewrite.Call{Function: stored, Args: args, SkipIdle: true})
				}
			}
		}
	}
	return nil
}

func (*ranges) Dispatch(d *tool.Dispatch) bool {
	d.State = &span{Start: math.MaxUint64}
	return true
}

func (*ranges) Completed(d *tool.Dispatch) {
	if all := d.State.(*span); all.End > 0 {
		fmt.Printf("%s stored within %d bytes from %#x\n", d.Kernel.Name, all.End-all.Start, all.Start)
	}
}

func main() {
	t := new(ranges)
	tool.OnRecord(&t.Handlers, 0, func(d *tool.Dispatch, _ uint64, s span) {
		all := d.State.(*span)
		all.Start, all.End = min(all.Start, s.Start), max(all.End, s.End)
	})
	cli.Main(t)
}
