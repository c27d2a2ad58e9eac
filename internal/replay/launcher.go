package replay

import (
	"bytes"
	"context"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/target"
)

//go:embed c
var launcherSource embed.FS

// The launcher's requests, in the order of c/launcher.c.
const (
	requestNameGPU  = iota // index → its target id in the window, empty past the last
	requestUseGPU          // index → queue, apertures, resident waves, ticks per second
	requestAllocate        // place, size → address
	requestDefine          // address; the symbol in the window
	requestLoad            // offset and size in the shared file → load base
	requestShare           // likewise → the GPU's address
	requestCopyIn          // address, size; the window
	requestCopyOut         // address, size → the window
	requestRun             // count; packets in the window → two ticks for each there
)

const (
	placeDevice = iota
	placeHost
	placeArguments
)

// Bits of a packet's header.
const (
	waitsForEarlier = 1 << 8
	acquireShift    = 9
	releaseShift    = 11
	scopeAgent      = 1
	scopeSystem     = 2
)

// windowSize leaves room for the bytes that are read on each side of a chunk.
const windowSize = chunkSize + pageSize

var le = binary.LittleEndian

// launcher is a GPU under AMD's runtime, which a small C program drives.
type launcher struct {
	gpus  []target.ID // the zero ID for one that wavegraft does not know
	names []string

	ctx      context.Context
	process  *exec.Cmd
	wait     func() error
	channel  *os.File
	shared   *os.File
	size     uint64 // of shared
	window   []byte
	mappings [][]byte

	offered        direct.Services
	residentWaves  int
	ticksPerSecond uint64
}

func (r *replay) startLauncher(ctx context.Context, env []string) (*launcher, error) {
	program, err := cc.Program("launcher", launcherSource)
	if err != nil {
		return nil, err
	}
	l := &launcher{ctx: ctx, process: exec.CommandContext(ctx, program, r.Machine.Runtime()), wait: func() error { return nil }}
	l.process.Env, l.process.Stdout, l.process.Stderr = append(os.Environ(), env...), r.Log, r.Log
	if err = l.start(); err == nil {
		err = l.listGPUs()
	}
	if err != nil {
		l.close()
		if r.Machine.Runtime() == "" {
			err = fmt.Errorf("%w; %s", err, system.InstallRuntime)
		}
		return nil, fmt.Errorf("starting AMD's runtime: %w", err)
	}
	return l, nil
}

func (l *launcher) start() error {
	memory, err := unix.MemfdCreate("wavegraft-replay", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	l.shared = os.NewFile(uintptr(memory), "shared memory")
	if l.window, _, err = l.extend(windowSize); err != nil {
		return err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(ends[1]), "channel")
	l.channel, l.process.ExtraFiles = os.NewFile(uintptr(ends[0]), "channel"), []*os.File{theirs, l.shared}
	l.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // or a kernel that hangs would outlive us
	err = l.process.Start()
	theirs.Close()
	if err != nil {
		return err
	}
	l.wait = sync.OnceValue(l.process.Wait)
	_, err = l.receive()
	return err
}

func (l *launcher) listGPUs() error {
	for {
		if _, err := l.call(requestNameGPU, uint64(len(l.gpus))); err != nil {
			return err
		}
		name := l.text()
		if name == "" && len(l.gpus) == 0 {
			return system.ErrNoGPU
		}
		if name == "" {
			return nil
		}
		id, err := target.Parse(name)
		if err == nil {
			name = id.String()
		}
		l.gpus, l.names = append(l.gpus, id), append(l.names, name)
	}
}

// extend adds pages to the shared file, and returns them and their offset.
func (l *launcher) extend(size int) ([]byte, uint64, error) {
	offset := l.size
	l.size += alignUp(uint64(size), pageSize)
	if err := l.shared.Truncate(int64(l.size)); err != nil {
		return nil, 0, err
	}
	pages, err := unix.Mmap(int(l.shared.Fd()), int64(offset), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, 0, os.NewSyscallError("mmap", err)
	}
	l.mappings = append(l.mappings, pages)
	return pages, offset, nil
}

func (l *launcher) text() string {
	text, _, _ := bytes.Cut(l.window, []byte{0})
	return string(text)
}

func (l *launcher) call(request uint64, args ...uint64) ([]uint64, error) {
	message := [5]uint64{request}
	copy(message[1:], args)
	_ = binary.Write(l.channel, le, message[:]) // then no answer comes either
	return l.receive()
}

func (l *launcher) receive() ([]uint64, error) {
	answer := make([]uint64, 5)
	if binary.Read(l.channel, le, answer) != nil {
		if err := l.wait(); l.ctx.Err() == nil {
			return answer[1:], fmt.Errorf("%w: AMD's runtime ended its process (%w)", host.ErrFault, err)
		}
		return answer[1:], context.Cause(l.ctx)
	}
	if answer[0] != 0 {
		return answer[1:], errors.New(l.text())
	}
	return answer[1:], nil
}

func (l *launcher) use(index int) error {
	answer, err := l.call(requestUseGPU, uint64(index))
	if err != nil {
		return fmt.Errorf("setting up the GPU: %w", err)
	}
	l.offered = direct.Services{Queue: answer[0], SharedBase: uint32(answer[1]), PrivateBase: uint32(answer[1] >> 32)}
	l.residentWaves, l.ticksPerSecond = int(answer[2]), answer[3]
	return nil
}

// allocate never keeps addresses: the runtime chooses them.
func (l *launcher) allocate(spans []span, _ bool) (bool, error) {
	for len(spans) > 0 {
		skew, place := spans[0].address%mallocAlignment, uint64(placeDevice)
		count, size := 1, skew+spans[0].size
		for ; count < len(spans) && spans[count].joined; count++ {
			size += spans[count].size
		}
		if spans[0].host {
			place = placeHost
		}
		answer, err := l.call(requestAllocate, place, max(size, 1))
		if err != nil {
			return false, fmt.Errorf("allocating %d bytes: %w", size, err)
		}
		for i, next := 0, answer[0]+skew; i < count; i++ {
			spans[i].address, next = next, next+spans[i].size
		}
		spans = spans[count:]
	}
	return false, nil
}

func (l *launcher) load(object *codeobj.Object, _ uint64, externals map[string]uint64) (uint64, error) {
	for name, address := range externals {
		l.window[copy(l.window[:chunkSize], name)] = 0
		if _, err := l.call(requestDefine, address); err != nil {
			return 0, fmt.Errorf("defining %s: %w", name, err)
		}
	}
	image, offset, err := l.extend(len(object.Image()))
	if err != nil {
		return 0, err
	}
	answer, err := l.call(requestLoad, offset, uint64(copy(image, object.Image())))
	if err != nil {
		return 0, fmt.Errorf("the runtime refused this version %d code object: %w", object.Version, err)
	}
	return answer[0], nil
}

func (l *launcher) arguments(size uint64) (uint64, error) {
	answer, err := l.call(requestAllocate, placeArguments, size)
	return answer[0], err
}

func (l *launcher) share(size int) ([]byte, uint64, error) {
	pages, offset, err := l.extend(size)
	if err != nil {
		return nil, 0, err
	}
	answer, err := l.call(requestShare, offset, uint64(size))
	return pages, answer[0], err
}

func (*launcher) adopt(uint64, *os.File, uint64) bool { return false }

func (l *launcher) write(address, size uint64, fill func([]byte) error) error {
	err := fill(l.window[:size])
	if err == nil {
		_, err = l.call(requestCopyIn, address, size)
	}
	return err
}

func (l *launcher) read(address, size uint64) ([]byte, error) {
	_, err := l.call(requestCopyOut, address, size)
	return l.window[:size], err
}

func (l *launcher) services() (direct.Services, int) { return l.offered, l.residentWaves }

// run fences as HIP does: with the system before the first kernel and after the last, and else within the GPU.
func (l *launcher) run(ctx context.Context, packets []direct.Packet) ([]sample, error) {
	defer context.AfterFunc(ctx, func() { _ = l.process.Process.Kill() })() // nothing else stops a kernel
	for i, packet := range packets {
		acquire, release := uint16(scopeAgent), uint16(scopeAgent)
		if i == 0 {
			acquire = scopeSystem
		}
		if i == len(packets)-1 {
			release = scopeSystem
		}
		encoded := packet.Bytes()
		le.PutUint16(encoded, le.Uint16(encoded)|waitsForEarlier|acquire<<acquireShift|release<<releaseShift)
		copy(l.window[i*direct.PacketSize:], encoded)
	}
	if _, err := l.call(requestRun, uint64(len(packets))); err != nil {
		return nil, err
	}
	samples, epoch := make([]sample, len(packets)), le.Uint64(l.window)
	at := func(i int) time.Duration {
		return time.Duration(float64(int64(le.Uint64(l.window[8*i:])-epoch)) * float64(time.Second) / float64(l.ticksPerSecond))
	}
	for i := range samples {
		samples[i] = sample{start: at(2 * i), end: at(2*i + 1)}
	}
	return samples, nil
}

// close may be called again.
func (l *launcher) close() {
	l.channel.Close() // which ends the process
	_ = l.wait()      // a failure has been reported where it struck
	for _, pages := range l.mappings {
		_ = unix.Munmap(pages) // it fails only for what was never mapped
	}
	l.mappings = nil
	l.shared.Close()
}
