package tool

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/conserve"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
)

// legend says what a rewritten kernel's totals mean. It is plain data, so that a file
// instrumented ahead of time can carry it. A slot of -1 stands for none.
type legend struct {
	Slots      int           `msgpack:"slots"`
	Totals     uint64        `msgpack:"totals"` // their address, in an instrumented file
	Waves      int           `msgpack:"waves"`
	Uncounted  int           `msgpack:"uncounted"`
	StackLimit int           `msgpack:"stack_limit"`
	Cost       [4][2]int     `msgpack:"cost"` // VGPRs, SGPRs, scratch and occupancy, before and after
	Functions  []string      `msgpack:"functions"`
	Blocks     numbers       `msgpack:"blocks"` // address, instructions and function of each
	Edges      numbers       `msgpack:"edges"`  // from, to and slot of each; the blocks come first
	Tallies    []tallyEntry  `msgpack:"tallies"`
	Rows       []totalsEntry `msgpack:"rows,omitempty"`
	// Context is set if dispatches must bring one. Shares then has an entry for each tool.
	Context bool         `msgpack:"context,omitempty"`
	Shares  []shareEntry `msgpack:"shares,omitempty"`

	members []Member
}

type shareEntry struct {
	Library    int    `msgpack:"library"` // counts from 1 among the note's; 0 is none
	Annotation []byte `msgpack:"annotation"`
}

type tallyEntry struct {
	Name  string `msgpack:"name"`
	Block int    `msgpack:"block"`
	Slot  int    `msgpack:"slot"`
}

const noSlot = -1

// instrument runs the tools on a kernel and rewrites it.
func instrument(obj *codeobj.Object, kernel *codeobj.Kernel, tools []Tool, destination rewrite.Destination) (*rewrite.Moved, *legend, error) {
	plan, err := rewrite.NewPlan(obj, kernel)
	if err != nil {
		return nil, nil, err
	}
	k := &Kernel{Plan: plan}
	for _, t := range tools {
		k.members = append(k.members, Member{Tool: t, Name: t.Name()})
		if err := cmp.Or(t.Instrument(k), k.err); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", t.Name(), err)
		}
	}
	var counters []rewrite.Counter
	var waves rewrite.Counter
	if k.network != nil {
		counters = k.network.count(plan)
		waves = counters[len(plan.Graph.Blocks)]
	}
	if waves == 0 {
		waves = plan.Count(rewrite.Entry())
	}
	moved, err := plan.Apply(destination)
	if err != nil {
		return nil, nil, err
	}
	return moved, k.legend(moved, waves, counters), nil
}

func (k *Kernel) legend(moved *rewrite.Moved, waves rewrite.Counter, counters []rewrite.Counter) *legend {
	slot := func(c rewrite.Counter) int {
		if c == 0 {
			return noSlot
		}
		return moved.Slot(c)
	}
	was, now := moved.Before, moved.After
	l := &legend{
		Slots: moved.Slots, Waves: slot(waves), Uncounted: slot(k.Uncounted()), StackLimit: moved.StackLimit,
		Context: k.needsContext, members: k.members,
		Cost: [4][2]int{{was.VGPRs, now.VGPRs}, {was.SGPRs, now.SGPRs}, {was.Scratch, now.Scratch}, {was.Occupancy, now.Occupancy}},
	}
	for _, row := range k.rows {
		l.Rows = append(l.Rows, totalsEntry{row.name, slot(row.first), row.count})
	}
	if k.network == nil {
		return l
	}
	l.Blocks, l.Edges = make([]int, 0, 3*len(k.Graph.Blocks)), make([]int, 0, 3*len(counters))
	for i, function := range k.Graph.Functions {
		l.Functions = append(l.Functions, function.Name)
		for _, block := range function.Blocks {
			l.Blocks = append(l.Blocks, int(block.Address()), len(block.Insts), i)
		}
	}
	for i, edge := range k.network.edges {
		l.Edges = append(l.Edges, edge.From, edge.To, slot(counters[i]))
	}
	for _, t := range k.tallies {
		l.Tallies = append(l.Tallies, tallyEntry{t.name, t.block, slot(t.counter)})
	}
	return l
}

// check makes sure that a legend from a file indexes nothing out of range.
func (l *legend) check() error {
	const maxSlots = 1 << 24
	within := func(n, low, end int) bool { return n >= low && n < end }
	ok := within(l.Slots, 1, maxSlots) && within(l.Waves, 0, l.Slots) && within(l.Uncounted, noSlot, l.Slots) &&
		len(l.Blocks)%3 == 0 && len(l.Edges)%3 == 0 && len(l.Edges) >= len(l.Blocks)
	for i := 0; ok && i < len(l.Blocks); i += 3 {
		ok = l.Blocks[i+1] > 0 && within(l.Blocks[i+2], 0, len(l.Functions))
	}
	for i := 0; ok && i < len(l.Edges); i += 3 {
		ok = within(l.Edges[i], 0, len(l.Edges)) && within(l.Edges[i+1], 0, len(l.Edges)) && within(l.Edges[i+2], noSlot, l.Slots)
	}
	for _, t := range l.Tallies {
		ok = ok && within(t.Block, 0, len(l.Blocks)/3) && within(t.Slot, 0, l.Slots)
	}
	for _, row := range l.Rows {
		ok = ok && within(row.Slot, 0, l.Slots) && within(row.Count, 1, l.Slots-row.Slot+1)
	}
	if !ok {
		return errors.New("its table of counters is damaged")
	}
	return nil
}

// read fills in what the totals say by themselves, and returns the rest for the tools.
func (l *legend) read(totals []uint64, obj *codeobj.Object, set *isa.Set, into *results.Kernel) (*Counts, error) {
	change := func(i int) results.Change { return results.Change{Before: l.Cost[i][0], After: l.Cost[i][1]} }
	into.Cost = &results.Cost{VGPRs: change(0), SGPRs: change(1), Scratch: change(2), Occupancy: change(3)}
	into.Waves = totals[l.Waves]
	if l.Uncounted != noSlot {
		into.UncountedCalls = totals[l.Uncounted]
	}
	counts := &Counts{Object: obj, Set: set, tallies: map[string][]*uint64{}, rows: map[string][]uint64{}}
	for _, row := range l.Rows {
		counts.rows[row.Name] = totals[row.Slot:][:row.Count]
	}
	if len(l.Blocks) == 0 {
		return counts, nil
	}
	executions, err := l.solve(totals)
	if err != nil {
		return nil, err
	}
	into.Blocks = make([]results.Block, len(l.Blocks)/3)
	for i := range into.Blocks {
		row, block := l.Blocks[3*i:], &into.Blocks[i]
		*block = results.Block{Address: uint64(row[0]), Instructions: row[1], Function: l.Functions[row[2]], Executions: executions[i]}
		into.Instructions += block.Executed()
		if err := counts.locate(block); err != nil {
			return nil, err
		}
	}
	l.connect(into.Blocks, executions)
	for _, t := range l.Tallies {
		if counts.tallies[t.Name] == nil {
			counts.tallies[t.Name] = make([]*uint64, len(into.Blocks))
		}
		sum := &counts.tallies[t.Name][t.Block]
		if *sum == nil {
			*sum = new(uint64)
		}
		**sum += totals[t.Slot]
	}
	return counts, nil
}

// solve returns the count of every edge.
func (l *legend) solve(totals []uint64) ([]uint64, error) {
	n := len(l.Edges) / 3
	edges, counted, counts, nodes := make([]conserve.Edge, n), make([]bool, n), make([]uint64, n), 0
	for i := range edges {
		row := l.Edges[3*i:]
		edges[i], nodes = conserve.Edge{From: row[0], To: row[1]}, max(nodes, row[0]+1, row[1]+1)
		if counted[i] = row[2] != noSlot; counted[i] {
			counts[i] = totals[row[2]]
		}
	}
	return counts, conserve.Solve(nodes, edges, counted, counts)
}

// locate gives a block the source line of its first instruction that has one.
func (c *Counts) locate(block *results.Block) error {
	insts, err := c.Insts(block)
	for _, inst := range insts {
		if line, ok := c.Object.UserLine(inst.Address); ok {
			block.File, block.Line = line.File, line.Line
			break
		}
	}
	return err
}
