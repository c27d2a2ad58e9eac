package host

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// ErrFault means that a kernel faulted. The session, or the runtime, has said how.
var ErrFault = errors.New("the launch failed")

// A Direct has one of each.
const (
	directGPU        agent.GPU        = 1
	directQueue      agent.Queue      = 1
	directExecutable agent.Executable = 1
)

// Direct is a virtual GPU in this process, with no runtime. It tells the session what an agent
// would, so tools work as they do in a program. It is for one goroutine.
type Direct struct {
	*direct.GPU
	process *process
	standIn *standIn
}

// Direct returns a new GPU of the session's kind. End must be called.
func (h *Session) Direct() (*Direct, error) {
	s := h.session
	gpu, err := direct.New(s.options.choice.Target)
	if err != nil {
		return nil, err
	}
	gpu.Device.SetAdversity(s.options.Seed)
	d := &Direct{GPU: gpu, standIn: &standIn{gpu: gpu, id: s.options.choice.Target}}
	d.process = newProcess(s, d.standIn, os.Getpid())
	s.enter(d.process)
	d.process.Started()
	d.process.QueueCreated(directQueue, directGPU)
	return d, nil
}

// RedZone returns how many bytes the tools want left unused behind an allocation.
func (d *Direct) RedZone(size uint64) uint64 {
	redZone, _ := d.process.Allocating(size, 0)
	return redZone
}

// Allocated reports memory that the caller has mapped for kernels.
func (d *Direct) Allocated(address, size, redZone uint64, onHost bool) {
	d.process.Allocated(agent.Block{Address: address, Size: size, RedZone: redZone, Host: onHost}, true)
}

// Load is direct.GPU.LoadAt, and reports the code object.
func (d *Direct) Load(base uint64, object *codeobj.Object, externals map[string]uint64) (*direct.Module, error) {
	module, err := d.LoadAt(base, object, externals)
	if err == nil {
		d.process.loaded(agent.Load{Executable: directExecutable, GPU: directGPU}, object, module.Address)
	}
	return module, err
}

// Dispatch runs a packet as the session decides, and returns the emulator's count.
func (d *Direct) Dispatch(ctx context.Context, packet direct.Packet) (shader.Stats, error) {
	asked := agent.ParsePacket(packet.Bytes())
	verdict := d.process.Dispatch(directQueue, asked)
	if verdict.Kernel != 0 {
		packet.Kernel, packet.ScratchSize, packet.Reserved = verdict.Kernel, verdict.ScratchSize, verdict.Context
	}
	start := sinceBoot()
	stats, err := d.Submit(ctx, packet)
	if err == nil && verdict.Timed {
		d.process.Timed(directQueue, start, sinceBoot())
	}
	if err == nil && verdict.Kernel != 0 {
		_, err = d.Submit(ctx, direct.Packet{Kernel: verdict.Collector, Shape: direct.Line(verdict.CollectorGroup, verdict.CollectorGroup)})
	}
	if err == nil {
		return stats, nil
	}
	var name string
	if _, t := d.process.findKernel(asked.Kernel); t != nil {
		name = t.kernel.Name
	}
	if stopped, ok := errors.AsType[*shader.Stopped](err); ok {
		d.process.stopped(vgpu.Stopped{PID: d.process.pid, Kernel: name, Waves: stopped.Waves})
	}
	if fault, ok := errors.AsType[*shader.Fault](err); ok {
		d.process.faulted(vgpu.Fault{PID: d.process.pid, Kernel: name, Fault: fault})
		err = ErrFault
	}
	return stats, err
}

// End hands in the counts.
func (d *Direct) End() {
	d.process.ended()
	d.process.leave(d.process)
	for _, pages := range d.standIn.mapped {
		_ = unix.Munmap(pages) // it fails only for what was never mapped
	}
}

// standIn takes an agent's orders. The process's addresses and the GPU's are the same.
type standIn struct {
	gpu    *direct.GPU
	id     target.ID
	mapped [][]byte
}

func (s *standIn) Load(_ agent.GPU, image []byte) (agent.Module, uint64, error) {
	object, err := codeobj.Parse(image)
	if err != nil {
		return 0, 0, err
	}
	module, err := s.gpu.Load(object, nil)
	if err != nil {
		return 0, 0, err
	}
	return agent.Module(module.Address), module.Address, nil
}

func (s *standIn) Map(file *os.File, size int) (uint64, error) {
	pages, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return 0, os.NewSyscallError("mmap", err)
	}
	s.mapped = append(s.mapped, pages)
	return s.gpu.Map(pages), nil
}

func (s *standIn) Allocate(_ agent.GPU, size uint64) (uint64, error) {
	pages, err := unix.Mmap(-1, 0, roundUp(int(max(size, 1)), pageSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, os.NewSyscallError("mmap", err)
	}
	s.mapped = append(s.mapped, pages)
	return s.gpu.Map(pages), nil
}

func (s *standIn) Free(address uint64) error {
	s.gpu.Space.Unmap(address)
	return nil
}

func (s *standIn) Peek(address uint64, size int) ([]byte, error) {
	data := make([]byte, size)
	return data, s.gpu.Space.Read(address, data)
}

func (s *standIn) Copy(to, from, size uint64) error {
	data, err := s.Peek(from, int(size))
	if err != nil {
		return err
	}
	return s.gpu.Space.Write(to, data)
}

func (s *standIn) Unload(module agent.Module) error      { return s.Free(uint64(module)) }
func (s *standIn) Target(agent.GPU) (string, error)      { return s.id.String(), nil }
func (*standIn) Pin(address, _ uint64) (uint64, error)   { return address, nil }
func (*standIn) Unpin(uint64) error                      { return nil }
func (*standIn) WatchMemory() error                      { return nil }
func (*standIn) Reaches(agent.GPU, uint64) bool          { return true }
func (*standIn) Run(agent.GPU, []byte) error             { return errors.ErrUnsupported }
func (*standIn) Defines(agent.Load, string) bool         { return false }
func (*standIn) Define(agent.Load, string, uint64) error { return errors.ErrUnsupported }
func (*standIn) Libraries() ([]agent.Library, error)     { return nil, nil }
func (*standIn) Signal(unix.Signal) bool                 { return false }
func (*standIn) HangUp()                                 {}
