// Package rewrite inserts code into a kernel. It moves the kernel and its callees whole
// and lays them out again, so a hot loop gains no jumps. Data stays where it is, and
// function pointers keep their values.
//
// A Plan collects probes and counters. Standalone or Extend turns plans into a code object.
package rewrite

import (
	"errors"
	"fmt"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Plan says what to insert into one kernel and its callees. It is not safe for concurrent use.
type Plan struct {
	Object *codeobj.Object
	Kernel *codeobj.Kernel
	Graph  *flow.Graph

	dialect     *dialect
	atEntry     []Probe
	inBlock     [][]insertion // by block index
	counters    []counter
	values      []int // the dwords of each wave value
	kept        kept
	functions   []*Function
	changesMode func() bool
	uncounted   Counter
	onStack     map[uint64]bool // by address, for buffer instructions; nil until asked for
	forceSpills bool
	err         error
}

// Probe emits the code for one site. That code runs each time a wave gets there, even
// when EXEC is zero. It may change only registers that it borrows and EXEC, which it
// must put back, and it must wait for its own loads.
type Probe func(b *Builder)

// Wrapper is a Probe that calls original once, to emit the instruction that it surrounds.
// It may hold borrowed registers across that call, though not SCC.
type Wrapper func(b *Builder, original func())

type insertion struct {
	Site
	probe   Probe
	wrapper Wrapper
	counter Counter // for a site of kind within
}

// Site is a place at which code can be inserted.
type Site struct {
	kind  siteKind
	block *flow.Block
	index int
}

type siteKind uint8

const (
	entry siteKind = iota
	exit
	before
	after
	around
	within
	taken
	next
	called
)

// Entry is passed once by each wave, before its first instruction.
func Entry() Site { return Site{kind: entry} }

// Exit is passed once by each wave, before the instruction that ends it.
func Exit() Site { return Site{kind: exit} }

// Before lies in front of instruction i of a block. Use it for a block's start, a call or a return.
func Before(block *flow.Block, i int) Site { return Site{before, block, i} }

// After lies behind instruction i of a block: behind a branch on both ways, and behind a
// call where it returns. Nothing lies behind a return or the end of the program.
func After(block *flow.Block, i int) Site { return Site{after, block, i} }

// Within lies wherever in a block the inserted code costs least.
func Within(block *flow.Block) Site { return Site{within, block, 0} }

// Taken lies on the way from a block to the Target of its branch or jump.
func Taken(block *flow.Block) Site { return Site{taken, block, 0} }

// Next lies on the way from a block to its Next.
func Next(block *flow.Block) Site { return Site{next, block, 0} }

// Called is passed when a call or an indirect jump arrives at a block.
func Called(block *flow.Block) Site { return Site{called, block, 0} }

// NewPlan analyses a kernel of obj. With nothing inserted, the plan only moves it.
func NewPlan(obj *codeobj.Object, kernel *codeobj.Kernel) (*Plan, error) {
	dialect, ok := dialects[obj.Target.Processor.Family]
	switch {
	case !ok:
		return nil, fmt.Errorf("code for %v cannot be rewritten", obj.Target.Processor)
	case obj.Version < oldestVersion:
		return nil, fmt.Errorf("code object version %d cannot be rewritten, only %d and later", obj.Version, oldestVersion)
	case obj.Relocatable:
		return nil, errors.New("the code object is not linked yet")
	}
	graph, err := flow.Build(obj, kernel)
	if err != nil {
		return nil, err
	}
	p := &Plan{Object: obj, Kernel: kernel, Graph: graph, dialect: dialect, inBlock: make([][]insertion, len(graph.Blocks))}
	p.changesMode = sync.OnceValue(func() bool { return p.writes(isa.Mode) })
	for _, block := range graph.Blocks {
		if p.uncounted == 0 && (block.Exit == flow.IndirectCall || block.Exit == flow.IndirectJump) {
			p.uncounted = p.addCounter(counter{rare: true})
		}
	}
	return p, nil
}

const oldestVersion = 3

// Insert puts a probe at a site. Probes at one site run in the order added.
func (p *Plan) Insert(site Site, probe Probe) { p.place(insertion{Site: site, probe: probe}) }

// Around surrounds instruction i of a block, which must not be a branch, call or return.
func (p *Plan) Around(block *flow.Block, i int, wrapper Wrapper) {
	p.place(insertion{Site: Site{around, block, i}, wrapper: wrapper})
}

// ForceSpills makes every probe save and restore registers that the kernel uses, as if it
// left none free. It is for testing that this works.
func (p *Plan) ForceSpills() { p.forceSpills = true }

func (p *Plan) place(in insertion) {
	block := in.block
	switch {
	case in.kind == entry:
		p.atEntry = append(p.atEntry, in.probe)
	case in.kind == exit:
		for _, block := range p.Graph.Blocks {
			if block.Exit == flow.End {
				p.Insert(Before(block, len(block.Insts)-1), in.probe)
			}
		}
	case block == nil || block.Index >= len(p.Graph.Blocks) || p.Graph.Blocks[block.Index] != block ||
		in.index < 0 || in.index >= len(block.Insts):
		p.refuse(errors.New("a site lies outside the kernel's code"))
	case in.kind == after && isControl(block, in.index):
		if block.Exit == flow.Jump || block.Exit == flow.Branch {
			p.Insert(Taken(block), in.probe)
		}
		p.Insert(Next(block), in.probe)
	case in.kind == around && isControl(block, in.index):
		p.refuse(fmt.Errorf("%v at %#x cannot be surrounded", block.Last(), block.Last().Address))
	default:
		p.inBlock[block.Index] = append(p.inBlock[block.Index], in)
	}
}

func (p *Plan) refuse(err error) {
	if p.err == nil {
		p.err = err
	}
}

// isControl reports whether instruction i decides where its block leads.
func isControl(block *flow.Block, i int) bool {
	return i == len(block.Insts)-1 && block.Exit != flow.FallThrough
}
