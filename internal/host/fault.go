package host

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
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
		if e.Access = "load"; fault.Write {
			e.Access = "store"
		}
		if address := fmt.Sprintf("%#x", fault.Address); !strings.Contains(e.Detail, address) {
			e.Detail = fmt.Sprintf("%s at %s: %s", e.Access, address, e.Detail)
		}
	}
	if p := s.process(fault.PID); p != nil {
		address, line := p.source(fault.PC)
		e.Address, e.File, e.Line = address, line.File, line.Line
		time.AfterFunc(faultPatience, func() { p.conn.Signal(syscall.SIGKILL) })
	}
	if fault.PC != 0 {
		e.Detail += "; " + describeWave(fault.Fault, cmp.Or(e.Address, fault.PC))
	}
	if e.Address != 0 && e.File == "" {
		e.Detail += "; for the source line, build with -g"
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

// stopped says where most waves of a kernel stood when it was cut short, which shows where it hangs.
func (s *session) stopped(kernel vgpu.Stopped) {
	if kernel.Kernel == "" {
		return
	}
	note := names.Short(kernel.Kernel, messageNameWidth) + " was still running"
	if p := s.process(kernel.PID); p != nil && len(kernel.Waves) > 0 {
		var busiest uint64
		waves := make(map[uint64]uint64)
		for _, wave := range kernel.Waves {
			if waves[wave.PC]++; waves[wave.PC] > waves[busiest] {
				busiest = wave.PC
			}
		}
		address, line := p.source(busiest)
		note += fmt.Sprintf(", with %d of %s at %#x", waves[busiest], report.Count(uint64(len(kernel.Waves)), "wave"), cmp.Or(address, busiest))
		if line.File != "" {
			note += fmt.Sprintf(" (%s:%d)", line.File, line.Line)
		}
	}
	s.markIncomplete(note)
}

// source returns the original address and line of the instruction at pc, or zeros for what is not known.
func (p *process) source(pc uint64) (address uint64, line codeobj.Line) {
	object, address := p.locate(pc)
	if object != nil {
		line, _ = object.UserLine(address)
	}
	return address, line
}

// locate returns the code object and the original address of the instruction at pc, or nil.
func (p *process) locate(pc uint64) (*codeobj.Object, uint64) {
	p.layout.Lock()
	defer p.layout.Unlock()
	for _, m := range p.monitors {
		for _, l := range m.libraries {
			if l.object.Code(pc-l.base) != nil {
				return l.object, pc - l.base
			}
		}
	}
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
