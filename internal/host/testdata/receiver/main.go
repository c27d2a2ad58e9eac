// Receiver is a tool that a test builds in a module of its own. It checks its records as they come.
package main

import (
	"encoding/binary"
	"flag"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/cli"
	"github.com/wavegraft/wavegraft/tool/hip"
)

var (
	slow    = flag.Int("slow", 0, "sleep after every `N` records")
	panicAt = flag.Int("panic-at", 0, "panic at record `N`")
	ask     = flag.Bool("ask", false, "let each wave ask for its first number")
	only    = flag.Int("only-adding", -1, "take only the dispatches whose second argument is `N`")
)

var probes = hip.Source("receiver.hip", `
#include <wavegraft.h>
struct visit { unsigned site, number, argument, check, unused[12]; };
WAVEGRAFT_PER_WAVE(unsigned, visits);
WAVEGRAFT_FUNCTION(void, begin) { *visits = wavegraft::ask<unsigned>(2, wavegraft::wave_id()); }
WAVEGRAFT_FUNCTION(void, visited, unsigned site) {
  wavegraft::send(1, visit{site, (*visits)++, wavegraft::argument<unsigned>(1), unsigned(wavegraft::parameter(0)), {}});
}`)

type visit struct {
	Site, Number, Argument, Check uint32
	_                             [12]uint32
}

// dispatch is the state of one.
type dispatch struct {
	argument uint32
	visits   map[uint64]uint32
	records  int
}

type receiver struct {
	tool.Handlers
	mu                         sync.Mutex
	loaded                     []string
	records, waves, dispatches int
	places                     map[[2]int]bool
}

func (*receiver) Name() string { return "receiver" }

func (r *receiver) Loaded(object *codeobj.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kernel := range object.Kernels {
		r.loaded = append(r.loaded, kernel.Name)
	}
}

func (*receiver) Instrument(k *tool.Kernel) error {
	functions, err := probes.Link(k)
	if err == nil && *ask {
		err = functions.Call(rewrite.Entry(), "begin")
	}
	var sites byte
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			if inst.Op() == isa.SSleep && err == nil {
				err = functions.Call(rewrite.Before(block, i), "visited", rewrite.Number(uint64(sites)))
				sites++
			}
		}
	}
	k.Annotate([]byte{sites})
	return err
}

func (r *receiver) Dispatch(d *tool.Dispatch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.loaded, d.Kernel.Name) {
		panic("a dispatch came before its load")
	}
	argument := binary.LittleEndian.Uint32(d.Arguments()[d.Kernel.Metadata.Args[1].Offset:])
	d.State, d.Parameters[0] = &dispatch{argument: argument, visits: map[uint64]uint32{}}, d.Number
	return *only < 0 || int(argument) == *only
}

func firstNumber(d *tool.Dispatch, wave uint64) uint32 {
	if *ask {
		return uint32(1000*d.Number + 10*wave)
	}
	return 0
}

func visited(d *tool.Dispatch, wave uint64, v visit) {
	state := d.State.(*dispatch)
	site := state.visits[wave]
	if want := (visit{Site: site, Number: firstNumber(d, wave) + site, Argument: state.argument, Check: uint32(d.Number)}); v != want {
		panic(fmt.Sprintf("wave %d sent %v, want %v", wave, v, want))
	}
	state.visits[wave]++
	if state.records++; state.records == *panicAt {
		panic("as it was told to")
	}
	if *slow > 0 && state.records%*slow == 0 {
		time.Sleep(2 * time.Millisecond)
	}
}

func (r *receiver) Completed(d *tool.Dispatch) {
	state := d.State.(*dispatch)
	if d.Finished && *panicAt == 0 && (len(state.visits) != int(d.Grid[0]/64) || state.records != len(state.visits)*int(d.Annotation[0])) {
		panic(fmt.Sprintf("a dispatch ended with %d records from %d waves", state.records, len(state.visits)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records, r.waves, r.dispatches = r.records+state.records, r.waves+len(state.visits), r.dispatches+1
	r.places[[2]int{d.PID, d.GPU}] = true
}

func (r *receiver) Finish(*results.Results) error {
	fmt.Printf("%d records, %d waves, %d dispatches, %d GPUs\n", r.records, r.waves, r.dispatches, len(r.places))
	return nil
}

func main() {
	r := &receiver{places: map[[2]int]bool{}}
	tool.OnRecord(&r.Handlers, 1, visited)
	tool.OnQuestion(&r.Handlers, 2, func(d *tool.Dispatch, _, wave uint64) uint32 { return firstNumber(d, wave) })
	cli.Main(r)
}
