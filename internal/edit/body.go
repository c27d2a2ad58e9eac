package edit

import (
	"cmp"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// body is the code that moves when a kernel is edited. Its callees stay where they are.
type body struct {
	kernel *codeobj.Kernel
	extent codeobj.Function
	graph  *flow.Graph
	insts  []flow.Inst // by address

	labels map[uint64]bool
	halves map[uint64]half // by the address of the instruction that adds each
}

func readBody(obj *codeobj.Object, k *codeobj.Kernel) (*body, error) {
	graph, err := flow.Build(obj, k)
	if err != nil {
		return nil, err
	}
	b := &body{kernel: k, graph: graph, labels: map[uint64]bool{}, halves: map[uint64]half{}}
	b.extent, _ = obj.FunctionAt(k.Entry)
	b.gather(graph)
	if graph.Entry.Address() != k.Entry { // the header that loads the arguments where firmware cannot
		header, err := flow.BuildFunction(obj, b.extent, k.Descriptor.Lanes())
		if err != nil {
			return nil, err
		}
		b.gather(header)
	}
	slices.SortFunc(b.insts, func(x, y flow.Inst) int { return cmp.Compare(x.Address, y.Address) })
	b.insts = slices.Compact(b.insts)
	for i, inst := range b.insts {
		if to, ok := branchTarget(inst); ok {
			b.labels[to] = true
		}
		if inst.Op() == isa.SGetpcB64 {
			if err := b.matchAddress(i); err != nil {
				return nil, err
			}
		}
	}
	return b, nil
}

// gather takes the blocks within the kernel's symbol, and those that they reach by a branch, a
// short call or falling through: none of these could reach back from a new place.
func (b *body) gather(graph *flow.Graph) {
	work := slices.DeleteFunc(slices.Clone(graph.Blocks), func(block *flow.Block) bool { return !b.within(block.Address()) })
	taken := map[*flow.Block]bool{nil: true}
	for len(work) > 0 {
		block := work[len(work)-1]
		if work = work[:len(work)-1]; taken[block] {
			continue
		}
		taken[block] = true
		b.insts = append(b.insts, block.Insts...)
		work = append(work, block.Next)
		if _, short := branchTarget(block.Last()); short {
			work = append(work, block.Target)
		}
	}
}

func (b *body) within(addr uint64) bool { return addr-b.extent.Address < b.extent.Size }

// holds reports whether one of the body's instructions starts at addr.
func (b *body) holds(addr uint64) bool {
	_, found := slices.BinarySearchFunc(b.insts, addr, func(inst flow.Inst, addr uint64) int { return cmp.Compare(inst.Address, addr) })
	return found
}

// branchTarget returns where an instruction with a 16-bit distance leads.
func branchTarget(inst flow.Inst) (uint64, bool) {
	if !inst.Is(isa.Branch|isa.Call) || inst.Is(isa.Indirect) {
		return 0, false
	}
	return inst.Target(), true
}
