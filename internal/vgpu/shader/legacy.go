package shader

import (
	"math/bits"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/isa"
)

// This file holds control instructions that compilers no longer emit.

func init() {
	translateAs((*translator).fork, isa.SCbranchIFork, isa.SCbranchGFork)
	translateAs((*translator).join, isa.SCbranchJoin)
	translateAs((*translator).subvectorLoop, isa.SSubvectorLoopBegin, isa.SSubvectorLoopEnd)
	translateAs((*translator).setSkip, isa.SSetvskip)
}

// The top three bits of MODE count the entries of a stack in the first SGPRs: EXEC, then the PC.
const forkStackShift = 29

// fork splits the active lanes, runs the smaller part first and stacks the other.
func (t *translator) fork() step {
	t.endsBlock = true
	condition, target, next := t.scalarSource(isa.Src0), t.scalarSource(isa.Src1), t.next
	if t.Op() == isa.SCbranchIFork {
		target = scalarSource{constant: t.branchTarget()}
	}
	return func(w *wave) {
		now, later := [2]uint64{w.exec() & condition.read(w), target.read(w)}, [2]uint64{w.exec() &^ condition.read(w), next}
		if later[0] != 0 && (now[0] == 0 || bits.OnesCount64(later[0]) < bits.OnesCount64(now[0])) {
			now, later = later, now
		}
		if top := 4 * uint8(w.mode>>forkStackShift); later[0] != 0 {
			w.setScalar64(top, later[0])
			w.setScalar64(top+2, later[1])
			w.setMode(w.mode + 1<<forkStackShift)
		}
		w.setScalar64(sExec, now[0])
		w.PC = now[1]
	}
}

func (t *translator) join() step {
	t.endsBlock = true
	depth := t.scalarSource(isa.Src0)
	return func(w *wave) {
		if uint64(w.mode>>forkStackShift) != depth.read(w) {
			w.setMode(w.mode - 1<<forkStackShift)
			top := 4 * uint8(w.mode>>forkStackShift)
			w.setScalar64(sExec, w.scalar64(top))
			w.PC = w.scalar64(top + 2)
		}
	}
}

// subvectorLoop translates the pair that runs a stretch of code for each half of a wave64 in turn.
func (t *translator) subvectorLoop() step {
	t.endsBlock = true
	saved, target, begins := uint8(t.Operand(isa.SDst).Reg.Index), t.branchTarget(), t.Op() == isa.SSubvectorLoopBegin
	return func(w *wave) {
		switch low, high, other := &w.s[sExec], &w.s[sExec+1], &w.s[saved]; {
		case begins && *low|*high == 0:
			w.PC = target
		case begins && *low == 0:
			*other = 0
		case begins:
			*other, *high = *high, 0
		case *high != 0:
			*low = *other
		case *other != 0:
			*high, *other, *low, w.PC = *other, *low, 0, target
		}
	}
}

func (t *translator) setSkip() step {
	t.endsBlock = true
	value, which := t.scalarSource(isa.Src0), t.scalarSource(isa.Src1)
	return func(w *wave) { w.setMode(w.mode&^modeVSkip | alu.Mode(value.read(w)>>(which.read(w)&31)&1)*modeVSkip) }
}

// skipVectors runs a block while MODE says to skip vector instructions.
func (w *wave) skipVectors(n *node) {
	for i, run := range n.steps {
		if at := n.origins[i]; at >= len(n.insts) || !n.insts[at].Is(isa.VALU|isa.VectorMemory|isa.LDS) {
			w.step = i
			run(w)
		}
	}
}
