package host

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/results"
)

// The runtime aborts a program whose kernel faulted. One that takes queue errors into its own
// hands, and then waits for the kernel, is ended after this long.
const faultPatience = 5 * time.Second

// faulted reports a fault of the virtual GPU in the terms of the original code.
func (s *session) faulted(fault vgpu.Fault) {
	e := results.Error{
		Kind:   strings.ReplaceAll(fault.Kind.String(), " ", "-"),
		Kernel: fault.Kernel,
		Detail: fault.Detail,
	}
	if fault.Kind == shader.MemoryFault && fault.PC != 0 {
		e.Access = map[bool]string{false: "load", true: "store"}[fault.Write]
		if address := fmt.Sprintf("%#x", fault.Address); !strings.Contains(e.Detail, address) {
			e.Detail = fmt.Sprintf("%s at %s: %s", e.Access, address, e.Detail)
		}
	}
	running, _ := s.processes()
	for _, p := range running {
		if p.conn.PID != fault.PID {
			continue
		}
		if object, address := p.locate(fault.PC); object != nil {
			line, _ := object.UserLine(address)
			e.Address, e.File, e.Line = address, line.File, line.Line
		}
		time.AfterFunc(faultPatience, func() { p.conn.Signal(syscall.SIGKILL) })
	}
	if fault.PC != 0 {
		e.Detail += "; " + describeWave(fault.Fault, cmp.Or(e.Address, fault.PC))
	}
	s.fail(e)
	s.markIncomplete("a GPU fault stopped a queue")
}

func describeWave(fault *shader.Fault, address uint64) string {
	text := fmt.Sprintf("wave %d of workgroup (%d, %d, %d), at %#x",
		fault.Wave, fault.Group[0], fault.Group[1], fault.Group[2], address)
	if fault.Lane != shader.NoLane {
		text = fmt.Sprintf("lane %d of %s", fault.Lane, text)
	}
	if fault.Instruction != "" {
		text += " (" + fault.Instruction + ")"
	}
	return text
}

// locate returns the code object and the original address of the instruction at pc, or nil.
func (p *process) locate(pc uint64) (*codeobj.Object, uint64) {
	p.layout.Lock()
	defer p.layout.Unlock()
	for _, l := range p.loads {
		if l.holds(pc) {
			return l.object, pc - l.delta
		}
		for i := range l.all {
			if address, moved := i.graft.Origin(pc - i.delta); moved {
				return l.object, address
			}
		}
	}
	return nil, 0
}
