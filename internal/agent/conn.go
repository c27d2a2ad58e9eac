package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone means that the process ended, or shut its runtime down, before it answered.
var ErrGone = errors.New("the program has ended")

// Handler hears one process's events, one at a time. The program waits while a method runs, and
// the method may give orders through the Conn.
type Handler interface {
	MemoryHandler
	Started()
	// Loading comes before the runtime sees a code object; Loaded or Refused follows.
	Loading(Load)
	// Loaded gives what to add to the object's addresses to get the GPU's.
	Loaded(load Load, delta uint64)
	Refused(Load, Status)
	Unloading(Executable)
	QueueCreated(Queue, GPU)
	QueueDestroyed(Queue)
	Dispatch(Queue, Packet) Verdict
	// Repeated reports a dispatch that a standing Verdict settled. The program does not wait, so
	// no orders may be given.
	Repeated(Queue, Packet)
	// Paused comes twice for each held dispatch, in the queue's order, unless NotHeld takes the last one back.
	Paused(Queue)
	NotHeld(Queue)
	// Timed gives the times of a queue's timed dispatches, in their order, on CLOCK_BOOTTIME. They are
	// 0 if the runtime has none. The program does not wait here either.
	Timed(q Queue, start, end time.Duration)
}

// Conn is the connection to the agent in one process.
type Conn struct {
	PID    int
	peer   atomic.Pointer[os.Process] // holds on to the process itself, whose number may be used again
	socket *net.UnixConn
	reader *bufio.Reader
	packet [packetSize]byte
}

// Serve passes events to handler until the connection ends. A process that ends is no error.
func (c *Conn) Serve(handler Handler) error {
	defer func() {
		_ = c.socket.Close()
		c.peer.Store(nil) // a run may see thousands of processes, and each of these holds a descriptor
		c.reader = nil
	}()
	for {
		event, err := c.receive()
		if err == nil {
			err = c.handle(handler, event)
		}
		if errors.Is(err, ErrGone) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("process %d: %w", c.PID, err)
		}
	}
}

// HangUp makes Serve return once it has read what was sent. A process that still runs goes on unobserved.
func (c *Conn) HangUp() { _ = c.socket.CloseRead() }

// Signal sends a signal to the process, and reports whether it was still there and connected.
// Signal 0 only asks.
func (c *Conn) Signal(signal unix.Signal) bool {
	peer := c.peer.Load()
	return peer != nil && peer.Signal(signal) == nil
}

func (c *Conn) handle(handler Handler, event message) error {
	done := message{kind: orderDone}
	load := Load{Executable(event.arg[0]), GPU(event.arg[1]), event.payload}
	switch event.kind {
	case eventHello:
		handler.Started()
	case eventLoading:
		handler.Loading(load)
	case eventLoaded:
		handler.Loaded(load, event.arg[2])
	case eventRefused:
		handler.Refused(load, Status(event.arg[2]))
	case eventUnloading:
		handler.Unloading(load.Executable)
	case eventQueueCreated:
		handler.QueueCreated(Queue(event.arg[0]), GPU(event.arg[1]))
	case eventQueueDestroyed:
		handler.QueueDestroyed(Queue(event.arg[0]))
	case eventDispatch:
		done.arg = handler.Dispatch(Queue(event.arg[0]), ParsePacket(c.packet[:])).args()
	case eventTimed:
		handler.Timed(Queue(event.arg[0]), time.Duration(event.arg[1]), time.Duration(event.arg[2]))
		return nil
	case eventLeaving:
		return nil
	case eventPaused:
		handler.Paused(Queue(event.arg[0]))
	case eventNotHeld:
		handler.NotHeld(Queue(event.arg[0]))
	case eventRepeat:
		handler.Repeated(Queue(event.arg[0]), ParsePacket(c.packet[:]))
		return nil
	case eventAllocating, eventAllocated, eventFreeing, eventQuery, eventMapped, eventUnmapping, eventReachable:
		if done.arg = handleMemory(handler, event); event.arg[4] == 0 {
			return nil
		}
	default:
		return fmt.Errorf("the agent sent a message of unknown kind %d", event.kind)
	}
	return c.send(done, nil)
}

func (c *Conn) receive() (message, error) {
	header, err := c.reader.Peek(headerSize)
	if err != nil {
		return message{}, ErrGone
	}
	m := message{kind: kind(order.Uint64(header))}
	for i := range m.arg {
		m.arg[i] = order.Uint64(header[8+8*i:])
	}
	size := order.Uint64(header[headerSize-8:])
	_, _ = c.reader.Discard(headerSize) // it was just peeked
	switch {
	case size > maxPayload:
		return m, fmt.Errorf("a code object of %d bytes is past the limit of %d", size, uint64(maxPayload))
	case m.kind == eventDispatch || m.kind == eventRepeat:
		m.payload = c.packet[:]
	default:
		m.payload = make([]byte, size)
	}
	if _, err := io.ReadFull(c.reader, m.payload); err != nil {
		return m, ErrGone
	}
	return m, nil
}

func (c *Conn) send(m message, rights []byte) error {
	header := m.header()
	sent, _, err := c.socket.WriteMsgUnix(header, rights, nil)
	if err == nil && (sent < len(header) || len(m.payload) > 0) {
		_, err = (&net.Buffers{header[sent:], m.payload}).WriteTo(c.socket)
	}
	if err != nil {
		return ErrGone
	}
	return nil
}

func (c *Conn) call(m message, rights []byte) (message, error) {
	if err := c.send(m, rights); err != nil {
		return message{}, err
	}
	answer, err := c.receive()
	switch {
	case err != nil:
		return answer, err
	case answer.kind != result:
		return answer, fmt.Errorf("the agent answered an order with a message of kind %d", answer.kind)
	case answer.arg[0] != 0:
		return answer, Status(answer.arg[0])
	}
	return answer, nil
}

func (c *Conn) order(what kind, payload []byte, args ...uint64) (message, error) {
	m := message{kind: what, payload: payload}
	copy(m.arg[:], args)
	return c.call(m, nil)
}

// Load loads a code object into an executable of its own, and returns what to add to its
// addresses to get the GPU's.
func (c *Conn) Load(gpu GPU, image []byte) (module Module, delta uint64, err error) {
	answer, err := c.order(orderLoad, image, uint64(gpu))
	return Module(answer.arg[1]), answer.arg[2], err
}

// Run runs a dispatch packet on a queue that nothing else uses, and waits for its end.
func (c *Conn) Run(gpu GPU, packet []byte) error {
	_, err := c.order(orderRun, packet, uint64(gpu))
	return err
}

// Reaches reports whether a GPU has access to an allocation, which another GPU's may lack.
func (c *Conn) Reaches(gpu GPU, address uint64) bool {
	answer, err := c.order(orderReaches, nil, uint64(gpu), address)
	return err != nil || answer.arg[1] != 0 // the next order fails too
}

// Unload frees a module, which the GPU must be done with.
func (c *Conn) Unload(module Module) error {
	_, err := c.order(orderUnload, nil, uint64(module))
	return err
}

// Map maps the start of a file into the process, shared, and returns its address there.
func (c *Conn) Map(file *os.File, size int) (uint64, error) {
	answer, err := c.call(message{kind: orderMap, arg: arguments{uint64(size)}}, unix.UnixRights(int(file.Fd())))
	return answer.arg[1], err
}

// Pin gives every GPU fine-grained access to the process's memory, and returns the GPUs' address for it.
func (c *Conn) Pin(address, size uint64) (uint64, error) {
	answer, err := c.order(orderPin, nil, address, size)
	return answer.arg[1], err
}

// Unpin undoes one Pin of address.
func (c *Conn) Unpin(address uint64) error {
	_, err := c.order(orderUnpin, nil, address)
	return err
}

// Peek returns bytes that the process's CPU can read, such as a dispatch's arguments.
func (c *Conn) Peek(address uint64, size int) ([]byte, error) {
	if address == 0 || size <= 0 {
		return nil, nil
	}
	answer, err := c.order(orderPeek, nil, address, uint64(size))
	return answer.payload, err
}

// Defines reports whether the executable of load already has a symbol of this name.
func (c *Conn) Defines(load Load, name string) bool {
	_, err := c.order(orderFindSymbol, []byte(name), uint64(load.Executable), uint64(load.GPU))
	return err == nil
}

// Define gives a GPU address to a symbol that load leaves undefined.
func (c *Conn) Define(load Load, name string, address uint64) error {
	_, err := c.order(orderDefine, []byte(name), uint64(load.Executable), uint64(load.GPU), address)
	return err
}

// Library is the program's executable or one of its shared libraries.
type Library struct {
	Path string
	Base uint64 // what the dynamic loader added to its addresses
}

// Libraries lists what the process has loaded, in load order, the executable first.
func (c *Conn) Libraries() ([]Library, error) {
	answer, err := c.order(orderListLibraries, nil)
	var libraries []Library
	for line := range strings.SplitSeq(string(answer.payload), "\x00") {
		number, path, _ := strings.Cut(line, " ")
		if base, err := strconv.ParseUint(number, 10, 64); err == nil {
			libraries = append(libraries, Library{path, base})
		}
	}
	return libraries, err
}

// Target returns a GPU's target id as the runtime spells it, with the triple in front.
func (c *Conn) Target(gpu GPU) (string, error) {
	answer, err := c.order(orderNameGPU, nil, uint64(gpu))
	return string(answer.payload), err
}
