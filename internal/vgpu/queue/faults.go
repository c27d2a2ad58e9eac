package queue

import (
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

// The errors that the hardware puts in a queue's inactive signal.
const (
	errorDimensions         = 0x2
	errorLDSSize            = 0x4
	errorNoCode             = 0x8
	errorPacketFormat       = 0x20
	errorGroupSize          = 0x40
	errorVendorPacket       = 0x100
	errorIllegalInstruction = 0x4000_0000
	errorException          = 0x8000_0000

	errorPageFault = 0 // goes to the driver instead
)

// refusal is a packet that the command processor will not run.
type refusal struct {
	code   int64
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(code int64, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// kernelError is an error during the dispatch of a kernel.
type kernelError struct {
	kernel string
	error
}

func (e *kernelError) Unwrap() error { return e.error }

// classify returns err as a fault, and as the error that hardware would report.
func classify(err error) (*shader.Fault, int64) {
	if fault, ok := errors.AsType[*shader.Fault](err); ok {
		switch fault.Kind {
		case shader.MemoryFault, shader.HostAtomic:
			return fault, errorPageFault
		case shader.Trap:
			return fault, errorException
		}
		return fault, errorIllegalInstruction
	}
	if refused, ok := errors.AsType[*memory.Error](err); ok {
		return &shader.Fault{Kind: shader.MemoryFault, Lane: shader.NoLane, Address: refused.Address, Write: refused.Write, Detail: err.Error()}, errorPageFault
	}
	fault := &shader.Fault{Lane: shader.NoLane, Detail: err.Error()}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return fault, refused.code
	}
	return fault, errorException
}

// fail reports err to the engine's owner, and then to the runtime.
func (q *computeQueue) fail(err error) {
	var kernel string
	if during, ok := errors.AsType[*kernelError](err); ok {
		kernel = during.kernel
	}
	fault, code := classify(err)
	q.config.OnFault(kernel, fault)
	if inactive, err := q.inactiveSignal(); code != errorPageFault && err == nil {
		q.add(inactive, code)
	} else {
		q.config.Interrupts.PageFault(fault.Address)
	}
}

// fail reports every error as a page fault, the only kind that the runtime hears of from a copy engine.
func (q *copyQueue) fail(err error) {
	fault, _ := classify(fmt.Errorf("copy engine: %w", err))
	q.config.OnFault("", fault)
	q.config.Interrupts.PageFault(fault.Address)
}
