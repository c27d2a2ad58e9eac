package flow

import (
	"maps"
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// resolve finds the targets that s_setpc_b64 and s_swappc_b64 take from registers.
// It may queue more code, after which the blocks are cut and resolved again.
func (b *builder) resolve() {
	targets, taken := b.propagate()
	links := map[isa.Reg]bool{}
	if b.grant == nil {
		links[isa.S(30, 2)] = true // the callers are not in the graph
	}
	for _, block := range b.blocks {
		if block.Exit == Call || block.Exit == IndirectCall {
			links[block.Last().Operand(isa.SDst).Reg] = true
		}
	}
	for _, block := range b.blocks {
		target, known := targets[block]
		switch {
		case known && block.Exit == IndirectCall && b.grant == nil:
			block.Exit = Call
		case known && block.Exit == IndirectCall:
			block.Exit = Call
			b.visit(target)
			b.aim(block, target)
		case known:
			block.Exit = Jump
			b.visit(target)
			b.aim(block, target)
		case block.Exit == IndirectJump && links[block.Last().Operand(isa.Src0).Reg]:
			block.Exit = Return
		}
	}
	// Only when nothing else is left to find is an unknown target known to stay unknown.
	if b.grant != nil && len(b.queue) == 0 {
		jumpedTo := map[uint64]bool{} // by long branches, which take no pointer
		for block, target := range targets {
			jumpedTo[target] = jumpedTo[target] || block.Exit == Jump && !isFunction(b.obj, b.set, target)
		}
		b.guessTargets(slices.DeleteFunc(taken, func(address uint64) bool { return jumpedTo[address] }))
	}
}

// propagate returns the computed targets that are the same on every path, and all
// addresses of code that are computed on the way.
func (b *builder) propagate() (targets map[*Block]uint64, taken []uint64) {
	targets = map[*Block]uint64{}
	before := make([]*values, len(b.blocks))
	dirty := make([]bool, len(b.blocks))
	again := false
	flow := func(to *Block, state *values) {
		if to == nil {
			return
		}
		if before[to.Index] == nil {
			before[to.Index] = new(*state)
		} else if !before[to.Index].meet(state) {
			return
		}
		dirty[to.Index], again = true, true
	}
	flowTo := func(address uint64, state *values) {
		to, _ := b.blockAt(address) // aim reports what is wrong with it
		flow(to, state)
	}
	flowTo(b.entry, &values{})
	for address := range b.indirect {
		flowTo(address, &values{})
	}
	for again {
		again = false
		for i, block := range b.blocks {
			if !dirty[i] {
				continue
			}
			dirty[i] = false
			state := *before[i]
			var target uint64
			known := false
			for _, inst := range block.Insts {
				if op := inst.Op(); op == isa.SSetpcB64 || op == isa.SSwappcB64 {
					target, known = state.address(inst.Operand(isa.Src0))
					known = known && b.obj.Code(target) != nil
				}
				if address, ok := state.step(inst); ok && b.obj.Code(address) != nil {
					taken = append(taken, address)
				}
			}
			delete(targets, block)
			passed := &state
			if block.Exit == Call || block.Exit == IndirectCall {
				clear(state[:firstKept])
				clear(state[isa.VCC.Index:])
				passed = &values{}
			}
			if known {
				targets[block] = target
				flowTo(target, passed)
			}
			flow(block.Target, passed)
			flow(block.Next, &state)
		}
	}
	return targets, taken
}

// guessTargets queues every address to which a computed call or jump may lead.
func (b *builder) guessTargets(taken []uint64) {
	var calls, jumpsInKernel bool
	kernel, _ := b.obj.FunctionAt(b.entry)
	for _, block := range b.blocks {
		calls = calls || block.Exit == IndirectCall || block.Exit == IndirectJump
		jumpsInKernel = jumpsInKernel || block.Exit == IndirectJump && block.Address()-kernel.Address < kernel.Size
	}
	if !calls {
		return
	}
	if b.indirect == nil {
		b.indirect = map[uint64]bool{}
		taken = append(taken, pointedAt(b.obj, b.set)...)
	}
	for _, r := range b.runs {
		if jumpsInKernel && len(r.insts) > 0 && r.end-kernel.Address < kernel.Size {
			taken = append(taken, r.end) // the next entry of a table of branches
		}
	}
	for _, address := range taken {
		if !b.indirect[address] {
			b.indirect[address] = true
			b.leaders, b.queue = append(b.leaders, address), append(b.queue, address)
		}
	}
}

// usableTargets returns the guessed targets, less those that this kernel cannot run:
// what is no code, and what needs more vector registers than the kernel has.
func (b *builder) usableTargets() (usable []*Block) {
	if b.indirect == nil {
		return nil
	}
	from := make([][]*Block, len(b.blocks))
	var work []*Block
	for _, block := range b.blocks {
		for _, to := range [...]*Block{block.Next, block.Target} {
			if to != nil {
				from[to.Index] = append(from[to.Index], block)
			}
		}
		var s summary
		if s.fill(block); block.broken != nil || s.names.top(allVGPRs) > b.grant.VGPRs || s.agprs > b.grant.AGPRs {
			work = append(work, block)
		}
	}
	unusable := make([]bool, len(b.blocks))
	for len(work) > 0 {
		block := work[len(work)-1]
		work = work[:len(work)-1]
		if !unusable[block.Index] {
			unusable[block.Index] = true
			work = append(work, from[block.Index]...)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(b.indirect)) {
		if block, _ := b.blockAt(address); block != nil && !unusable[block.Index] {
			usable = append(usable, block)
		}
	}
	return usable
}
