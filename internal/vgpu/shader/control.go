package shader

import (
	"sync/atomic"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	defineBranches()
	defineStops()
	// Hints, and what only a profiler, a debugger or a cache would notice.
	translateAs(always(nil), isa.SNop, isa.VNop, isa.DsNop, isa.SClause, isa.SDelayAlu, isa.SWaitcntDepctr, isa.SWaitEvent,
		isa.SSetprio, isa.SWakeup, isa.SVersion, isa.SIncperflevel, isa.SDecperflevel, isa.STtracedata, isa.STtracedataImm,
		isa.SIcacheInv, isa.SInstPrefetch, isa.SPrefetchInst, isa.SPrefetchInstPcRel, isa.SPrefetchData, isa.SPrefetchDataPcRel,
		isa.SBufferPrefetchData, isa.SAtcProbe, isa.SAtcProbeBuffer, isa.SDcacheDiscard, isa.SDcacheDiscardX2,
		isa.SCbranchCdbgsys, isa.SCbranchCdbguser, isa.SCbranchCdbgsysOrUser, isa.SCbranchCdbgsysAndUser, isa.VClrexcp, isa.VPipeflush)
	// Memory is coherent, but the host may let a load pass an earlier store. Any locked operation prevents that.
	translateAs(always(func(w *wave) { atomic.AddUint32(&w.s[sDiscard], 1) }),
		isa.BufferWbinvl1, isa.BufferWbinvl1Vol, isa.BufferWbl2, isa.BufferInv, isa.BufferInvl2, isa.BufferGl0Inv, isa.BufferGl1Inv,
		isa.GlobalInv, isa.GlobalWb, isa.GlobalWbinv, isa.SDcacheInv, isa.SDcacheInvVol, isa.SDcacheWb, isa.SDcacheWbVol, isa.SGl1Inv)
	translateAs(always(failing(IllegalInstruction, "it marks where no wave should come")), isa.VIllegal, isa.SCodeEnd)
	translateAs((*translator).sendMessage, isa.SSendmsg)
	translateAs((*translator).askMessage, isa.SSendmsgRtnB32, isa.SSendmsgRtnB64)
}

func (t *translator) branchTarget() uint64 { return t.next + uint64(4*t.Field(isa.Simm16)) }

func defineBranches() {
	for op, c := range map[isa.Op]struct {
		register int
		ifZero   bool
	}{
		isa.SBranch: {sNull, true}, isa.SCbranchScc0: {sSCC, true}, isa.SCbranchScc1: {sSCC, false},
		isa.SCbranchVccz: {sVCC, true}, isa.SCbranchVccnz: {sVCC, false}, isa.SCbranchExecz: {sExec, true}, isa.SCbranchExecnz: {sExec, false},
	} {
		special[op] = func(t *translator) step {
			target, tested := t.branchTarget(), scalarRegister(t.laneMask(c.register))
			if c.register == sNull || c.register == sSCC {
				tested = scalarRegister(isa.S(c.register, 1))
			}
			t.emit = func(b *native.Builder) bool { return b.Branch(tested.native(), c.ifZero, target) }
			return func(w *wave) {
				if (tested.read(w) == 0) == c.ifZero {
					w.PC = target
				}
			}
		}
	}
	translateAs(func(t *translator) step {
		link, next, target := t.scalarResult(), t.next, t.scalarSource(isa.Src0)
		switch t.Op() {
		case isa.SGetpcB64:
			return func(w *wave) { link.write(w, next) }
		case isa.SCallB64:
			target = scalarSource{constant: t.branchTarget()}
		}
		return func(w *wave) {
			w.PC = target.read(w)
			link.write(w, next)
		}
	}, isa.SGetpcB64, isa.SSetpcB64, isa.SSwappcB64, isa.SCallB64)
}

// stopping is the translation of an instruction after which the wave may not go on at once.
func stopping(s step) func(*translator) step {
	return func(t *translator) step {
		t.endsBlock = true
		return s
	}
}

const (
	groupBarrier = -1 // the id of the barrier that all of a group's waves share
	debugTrap    = 3  // which resumes where no debugger is attached
)

func defineStops() {
	translateAs(stopping((*wave).end), isa.SEndpgm, isa.SEndpgmSaved)
	translateAs(stopping(func(w *wave) { w.status = sleeping }), isa.SSleep, isa.SSleepVar)
	translateAs(stopping(func(w *wave) {
		w.signalBarrier()
		w.status = atBarrier
	}), isa.SBarrier)
	translateAs(func(t *translator) step {
		if int16(t.Field(isa.Simm16)) != groupBarrier {
			return t.refuse("named barriers")
		}
		return stopping(func(w *wave) { w.status = atBarrier })(t)
	}, isa.SBarrierWait)
	translateAs((*translator).signalBarrier, isa.SBarrierSignal, isa.SBarrierSignalIsfirst)
	translateAs(func(t *translator) step {
		dst := t.scalarResult()
		return func(w *wave) { dst.write(w, uint64(w.group.arrived<<16|w.group.live<<4|1)) }
	}, isa.SGetBarrierState)
	translateAs(func(t *translator) step {
		if id := t.Field(isa.Simm16) & 0xff; id != debugTrap {
			return failing(Trap, "the kernel stopped itself with trap %d, as abort and a failed assert do", id)
		}
		return nil
	}, isa.STrap)
	translateAs(func(t *translator) step {
		if t.Op() == isa.SSendmsghalt || t.Field(isa.Simm16)&1 != 0 {
			return failing(Trap, "the wave halted itself")
		}
		return nil
	}, isa.SSethalt, isa.SSetkill, isa.SSendmsghalt)
}

func (t *translator) signalBarrier() step {
	id, result := t.scalarSource(isa.Src0), discard
	if t.Op() == isa.SBarrierSignalIsfirst {
		result = resultIn(isa.SCC)
	}
	return func(w *wave) {
		if int8(id.read(w)) != groupBarrier {
			fail(UnsupportedInstruction, "the virtual GPU does not implement named barriers")
		}
		result.write(w, uint64(bit(w.signalBarrier())))
	}
}

// The messages that a compute wave sends.
const (
	messageInterrupt    = 1
	messageDeallocVGPRs = 3
	messageRealTime     = 131
)

func (t *translator) sendMessage() step {
	switch id := uint32(t.Field(isa.Simm16)) & t.device.traits.messageMask; {
	case id == messageInterrupt:
		return func(w *wave) {
			if interrupt := w.worker.launch.Interrupt; interrupt != nil {
				interrupt(w.s[sM0])
			}
		}
	case id == messageDeallocVGPRs && t.set.Has(isa.SSendmsgRtnB32):
		return func(w *wave) { w.worker.soil(w.v) }
	}
	return t.refuse("this message")
}

// askMessage answers 0 to all but the time: there is one shader engine, and no trap handler.
func (t *translator) askMessage() step {
	dst := t.scalarResult()
	if (t.Field(isa.Imm)|t.Field(isa.Simm16)|int64(t.Operand(isa.Src0).Value))&0xff == messageRealTime {
		return func(w *wave) { dst.write(w, realTime()) }
	}
	return func(w *wave) { dst.write(w, 0) }
}
