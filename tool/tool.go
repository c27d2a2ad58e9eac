// Package tool is what a tool is written on. A tool looks at a kernel, says what to insert
// and what to count, and turns the counts into results.
package tool

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
)

// Tool instruments kernels. Its methods may be called from several goroutines at once.
type Tool interface {
	// Name identifies the tool on the command line and in instrumented files.
	Name() string
	// Instrument is called once for each kernel, before its first launch. An error leaves
	// the kernel as it is, and is reported.
	Instrument(k *Kernel) error
}

// UnusableError is an error of Instrument that no other kernel would escape, so it ends the run.
type UnusableError struct{ error }

func (e UnusableError) Unwrap() error { return e.error }

// Unusable makes an UnusableError.
func Unusable(err error) error { return UnusableError{err} }

// Reporter is a Tool that adds to the results. For a file that was instrumented ahead of
// time, Report runs in another process than Instrument did, so it must rely on counts alone.
type Reporter interface {
	Tool
	// Report is called with into's waves and blocks filled in.
	Report(counts *Counts, into *results.Kernel) error
}

// Kernel is a kernel that is being instrumented, with the functions that it may call.
type Kernel struct {
	*rewrite.Plan

	network      *network
	tallies      []tally
	rows         []totalsRow
	members      []Member // the last is the tool that is at work
	needsContext bool
	err          error
}

type tally struct {
	name    string
	block   int
	counter rewrite.Counter
}

// CountBlocks asks for the executions of every block, which give the results their blocks
// and instructions. Tools that ask for them share the cost.
func (k *Kernel) CountBlocks() {
	if k.network == nil {
		k.network = newNetwork(k.Graph)
	}
}

// Tally returns a counter for probes in a block to add to. Counts.Tally gives its total.
// It implies CountBlocks.
func (k *Kernel) Tally(name string, block *flow.Block) rewrite.Counter {
	k.CountBlocks()
	counter := k.NewCounter(block)
	k.tallies = append(k.tallies, tally{name, block.Index, counter})
	return counter
}

// Counts is what the waves of one kernel counted.
type Counts struct {
	Object *codeobj.Object
	Kernel *codeobj.Kernel
	Set    *isa.Set

	tallies map[string][]*uint64
	rows    map[string][]uint64
}

// Tally returns the sum of the tallies of that name in one of the results' blocks, or nil if it has none.
func (c *Counts) Tally(name string, block int) *uint64 {
	if totals := c.tallies[name]; totals != nil {
		return totals[block]
	}
	return nil
}

// Insts returns the original instructions of one of the results' blocks.
func (c *Counts) Insts(block *results.Block) ([]flow.Inst, error) {
	var insts []flow.Inst
	for address := block.Address; len(insts) < block.Instructions; {
		inst, err := c.Set.Decode(c.Object.Code(address))
		if err != nil {
			return nil, &flow.Error{Address: address, Err: err}
		}
		insts = append(insts, flow.Inst{Inst: inst, Address: address})
		address += uint64(inst.Size())
	}
	return insts, nil
}
