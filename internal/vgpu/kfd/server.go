// Package kfd is the virtual GPU's kernel driver: the topology that the runtimes read, and the
// ioctls with which they get memory, events and queues.
//
// The shim reaches it through a SOCK_SEQPACKET socket, with one connection per call in flight.
// A connection starts with a greeting: the shim sends the address of one of its variables with a
// descriptor of its process's memory, and gets libdrm's number for the GPU's family with the
// GPU's memory file. Then each ioctl is a message of its 32-bit request and its argument,
// answered by a 32-bit error number and the argument.
package kfd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/queue"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// reapInterval bounds how long the kernels of a dead process run on when no connection of it was idle.
const reapInterval = 200 * time.Millisecond

// Config describes a driver. The callbacks may be called concurrently, and must not be nil.
type Config struct {
	Target        target.ID // as Resolve returns it
	GPUs          int       // 1 to MaxGPUs
	Seed          uint64    // for shader.Device.SetAdversity
	Dir           string    // for the shim; it must not exist, and Close removes it
	NoHostAtomics bool      // the links between the host and the GPUs carry none

	OnDispatch func(pid int, kernel string, stats shader.Stats, took time.Duration)
	OnFault    func(pid int, kernel string, fault *shader.Fault)
	OnStopped  func(pid int, kernel string, stopped *shader.Stopped)
	// WatchAccesses returns a dispatch's shader.Dispatch.OnAccess.
	WatchAccesses func(pid int, kernel string, space *memory.Space) func(*shader.Access)
}

// Driver serves the processes of this user that connect to it.
type Driver struct {
	config Config
	user   int // whose processes may connect
	model  model
	pool   *pool
	poller *queue.Poller
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu        sync.Mutex
	processes map[*process]bool
}

// Start fills the driver's folder and begins to serve.
func Start(config Config) (*Driver, error) { return startFor(os.Geteuid(), config) }

func startFor(user int, config Config) (*Driver, error) {
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, err
	}
	hostMemory := system.Totalram * uint64(system.Unit)
	if err := os.Mkdir(config.Dir, 0o700); err != nil {
		return nil, err
	}
	memory, err := newPool(hostMemory)
	if err != nil {
		return nil, errors.Join(err, os.Remove(config.Dir))
	}
	d := &Driver{
		config: config, user: user, model: models[config.Target.Processor.Family], pool: memory,
		poller: queue.NewPoller(), processes: map[*process]bool{},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	if err := writeSystem(filepath.Join(config.Dir, "root"), config, hostMemory); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	listener, err := listen(config.Dir)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.tasks.Go(func() { d.accept(listener) })
	d.tasks.Go(func() { d.poller.Run(d.ctx) })
	d.tasks.Go(d.reapRegularly)
	return d, nil
}

// Close stops all kernels and frees all memory. No callback runs after it has returned.
func (d *Driver) Close() error {
	d.cancel()
	d.tasks.Wait()
	for p := range d.processes {
		p.end()
	}
	return errors.Join(d.pool.arena.close(), os.RemoveAll(d.config.Dir))
}

// listen binds through a descriptor of the folder, whose own path may be too long for a socket's address.
func listen(dir string) (*net.UnixListener, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/socket", folder.Fd())})
	if err != nil {
		return nil, fmt.Errorf("making a socket in %s: %w", dir, err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

func (d *Driver) accept(listener *net.UnixListener) {
	context.AfterFunc(d.ctx, func() { listener.Close() })
	for d.ctx.Err() == nil {
		conn, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(time.Millisecond) // out of descriptors, for now
			continue
		}
		d.tasks.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(d.ctx, func() { conn.Close() })()
			if p, err := d.greet(conn); err == nil {
				d.serve(conn, p)
				d.reap()
			}
		})
	}
}

func peer(conn *net.UnixConn) (credentials *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return credentials, errors.Join(controlErr, err)
}

func (d *Driver) greet(conn *net.UnixConn) (*process, error) {
	from, err := peer(conn)
	if err != nil || int(from.Uid) != d.user {
		return nil, errors.Join(err, unix.EACCES)
	}
	word, control := make([]byte, 8), make([]byte, unix.CmsgSpace(4))
	_, controlSize, _, _, err := conn.ReadMsgUnix(word, control)
	if err != nil || controlSize == 0 {
		return nil, errors.Join(err, unix.EPROTO)
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control[:controlSize])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	if err != nil || len(fds) != 1 {
		return nil, errors.Join(err, unix.EPROTO)
	}
	p, err := d.processOf(&userMemory{pid: int(from.Pid), file: os.NewFile(uintptr(fds[0]), "program memory"), witness: le.Uint64(word)})
	if err != nil {
		return nil, err
	}
	le.PutUint64(word, uint64(d.model.drmFamily))
	_, _, err = conn.WriteMsgUnix(word, unix.UnixRights(int(d.pool.arena.file.Fd())), nil)
	return p, err
}

// processOf returns the living process with user's pid, or a new one. It takes over user's file.
func (d *Driver) processOf(user *userMemory) (*process, error) {
	d.reap()
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range d.processes {
		if p.user.pid == user.pid {
			return p, user.close()
		}
	}
	p, err := newProcess(d, user)
	if err != nil {
		return nil, errors.Join(err, user.close())
	}
	d.processes[p] = true
	return p, nil
}

func (d *Driver) serve(conn *net.UnixConn, p *process) {
	const headerSize, longestArgument, readable = 4, 1 << 14, 1 << 31
	message := make([]byte, headerSize+longestArgument)
	for {
		size, err := conn.Read(message)
		if err != nil || size < headerSize {
			return
		}
		request := le.Uint32(message)
		errno := unix.EINVAL
		if answer := handlers[uint8(request)]; answer != nil {
			if err := answer(p, message[headerSize:size]); err == nil {
				errno = 0
			} else {
				errors.As(err, &errno)
			}
		}
		if request&readable == 0 {
			size = headerSize
		}
		le.PutUint32(message, uint32(errno))
		if _, err := conn.Write(message[:size]); err != nil {
			return
		}
	}
}

// reap ends the processes that have exited or replaced their image. A connection's end does not
// tell: the program may have closed it, or left it open in a child.
func (d *Driver) reap() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range d.processes {
		if !p.user.alive() {
			delete(d.processes, p)
			p.end()
		}
	}
}

func (d *Driver) reapRegularly() {
	ticker := time.NewTicker(reapInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.reap()
		case <-d.ctx.Done():
			return
		}
	}
}
