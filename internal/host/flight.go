package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/tool"
)

// flight is a dispatch that tools follow from its launch to its end.
type flight struct {
	serial   uint32
	queue    *queue
	instance *instance
	sequence uint64 // the instance's collections once it has finished
	contexts slot
	shares   []share
}

// share is one tool's part in a flight.
type share struct {
	tool.Member
	dispatch *tool.Dispatch
	service  hostcall.Service
}

// A message's source is the flight's serial above the tool's place.
const (
	shareBits = 8
	maxTools  = 64
)

// followed reports whether a kernel's dispatches need flights.
func followed(graft *tool.Grafted) bool {
	return graft.NeedsContext() || slices.ContainsFunc(graft.Members(), func(m tool.Member) bool { return implements[tool.Completer](m.Tool) })
}

// request is a dispatch that is being decided.
type request struct {
	number     uint64
	queue      *queue
	load       *load
	packet     *agent.Packet
	dispatches map[string]*tool.Dispatch // by the tool's name
	template   *tool.Dispatch
}

// dispatchFor returns a tool's own description of the launch.
func (p *process) dispatchFor(m tool.Member, r *request, kernel *codeobj.Kernel) *tool.Dispatch {
	if r.template == nil {
		r.dispatches = map[string]*tool.Dispatch{}
		r.template = &tool.Dispatch{
			Number: r.number, Object: r.load.object, Kernel: kernel, CodeObject: r.load.code.id, LoadBase: r.load.delta,
			Grid: r.packet.Grid, Group: r.packet.Group, LDSSize: r.packet.LDSSize, ScratchSize: r.packet.ScratchSize,
			ArgumentAddress: r.packet.Arguments, Process: p, PID: p.pid, GPU: r.queue.gpuNumber, Queue: r.queue.number,
			Arguments: sync.OnceValue(func() []byte {
				if r.packet == nil { // the program no longer waits
					return nil
				}
				arguments, _ := p.conn.Peek(r.packet.Arguments, kernel.Metadata.KernargSize)
				return arguments
			}),
		}
	}
	if r.dispatches[m.Name] == nil {
		r.dispatches[m.Name] = new(*r.template)
	}
	r.dispatches[m.Name].Annotation = m.Annotation
	return r.dispatches[m.Name]
}

// consult asks the tools whether they want a launch, and returns a bit for each that does not.
func (p *process) consult(members []tool.Member, r *request, kernel *codeobj.Kernel) (declined uint64) {
	for i, m := range members {
		if dispatcher, ok := m.Tool.(tool.Dispatcher); ok {
			d := p.dispatchFor(m, r, kernel)
			declined |= 1 << i
			p.tools.call(m.Tool, func() error {
				if dispatcher.Dispatch(d) {
					declined &^= 1 << i
				}
				return nil
			})
		}
	}
	return declined
}

// takeOff prepares the flight of a launch that is about to run on an instance, and returns the context for its packet.
func (p *process) takeOff(r *request, i *instance, kernel *codeobj.Kernel) (context uint64, err error) {
	m, err := p.monitorOf(r.load.gpu)
	if err != nil {
		return 0, err
	}
	members := i.graft.Members()
	f := &flight{queue: r.queue, instance: i, sequence: i.launched + 1, serial: m.nextSerial(), shares: make([]share, len(members))}
	for n, member := range members {
		d := p.dispatchFor(member, r, kernel)
		f.shares[n] = share{member, d, hostcall.Service{
			Library: member.Library, Object: d.Object, Kernel: kernel.Name,
			Output: m.output, Files: &p.tools.files, Warn: p.tools.warn, Receive: p.receiver(member.Tool, d),
		}}
	}
	if i.graft.NeedsContext() {
		if err := m.fillContexts(f, r, kernel); err != nil {
			return 0, err
		}
		context = hostcall.Tagged(f.contexts.address)
	}
	m.follow(f)
	return context, nil
}

func (p *process) receiver(t tool.Tool, d *tool.Dispatch) func(tag uint32, wave uint64, data, answer []byte) {
	receiver, ok := t.(tool.Receiver)
	if !ok {
		return func(uint32, uint64, []byte, []byte) {
			p.tools.Stop(fmt.Errorf("the tool %s sends records, and has no method Receive", t.Name()))
		}
	}
	return func(tag uint32, wave uint64, data, answer []byte) {
		receiver.Receive(d, tool.Record{Tag: tag, Wave: wave, Data: data, Answer: answer})
	}
}

func (m *monitor) fillContexts(f *flight, r *request, kernel *codeobj.Kernel) (err error) {
	var arguments []hostcall.Argument
	for _, arg := range kernel.Metadata.Args {
		if !arg.Hidden() {
			arguments = append(arguments, hostcall.Argument{Offset: uint32(arg.Offset), Size: uint32(arg.Size)})
		}
	}
	table := len(f.shares) * hostcall.ContextSize
	if f.contexts, err = m.allocate(table + binary.Size(arguments)); err != nil {
		return fmt.Errorf("sharing memory with the GPU: %w", err)
	}
	_, _ = binary.Encode(f.contexts.bytes[table:], binary.LittleEndian, arguments) // it was measured
	for n, s := range f.shares {
		c := hostcall.ContextAt(f.contexts.bytes[n*hostcall.ContextSize:])
		*c = hostcall.Context{
			Ring: m.ringAddress, Ticket: m.ticket, SlotMask: m.ring.SlotMask(), Source: f.serial<<shareBits | uint32(n),
			Arguments: f.contexts.address + uint64(table), ArgumentCount: uint32(len(arguments)), Parameters: s.dispatch.Parameters,
		}
		c.Launch(f.contexts.address+uint64(n*hostcall.ContextSize), r.packet.Bytes, r.packet.Grid, r.packet.Group, kernel.Descriptor.Lanes())
		if s.service.Library == nil {
			continue
		}
		base, err := m.loadLibrary(s.Name, s.service.Library)
		if err != nil {
			return fmt.Errorf("loading the probes of %s: %w", s.Name, err)
		}
		c.Link(s.service.Library, base)
		if c.Variables, err = m.variablesFor(r.queue, n, c.WaveIDs()*uint64(c.Stride)); err != nil {
			return fmt.Errorf("the GPU has no room for %d bytes of variables for each of %d waves: %w", c.Stride, c.WaveIDs(), err)
		}
	}
	return nil
}

// library is a tool's probes on one GPU. It stays until the process ends, so that its globals do.
type library struct {
	tool   string
	object *codeobj.Object
	base   uint64
}

func (m *monitor) loadLibrary(of string, object *codeobj.Object) (uint64, error) {
	for _, l := range m.libraries {
		if l.tool == of && (l.object == object || bytes.Equal(l.object.Image(), object.Image())) {
			return l.base, nil
		}
	}
	_, base, err := m.conn.Load(m.gpu, object.Image())
	if err == nil {
		m.layout.Lock()
		defer m.layout.Unlock()
		m.libraries = append(m.libraries, library{of, object, base})
	}
	return base, err
}

// variablesFor returns device memory for the nth tool's per-wave variables. A queue's dispatches
// follow each other, so they share it.
func (m *monitor) variablesFor(q *queue, n int, size uint64) (uint64, error) {
	if q.variables == nil {
		q.variables = map[int]tool.Range{}
	}
	have := q.variables[n]
	if size <= have.Size {
		return have.Address, nil
	}
	size = max(size, have.Size+have.Size/2)
	address, err := m.conn.Allocate(m.gpu, size)
	if err == nil {
		q.variables[n], q.allocated = tool.Range{Address: address, Size: size}, append(q.allocated, address)
	}
	return address, err
}
