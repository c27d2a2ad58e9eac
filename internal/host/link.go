package host

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/agent"
)

// link takes a process's orders: an *agent.Conn, which describes them, or a Direct's stand-in.
type link interface {
	Load(gpu agent.GPU, image []byte) (module agent.Module, delta uint64, err error)
	Unload(agent.Module) error
	Map(file *os.File, size int) (uint64, error)
	Pin(address, size uint64) (uint64, error)
	Unpin(address uint64) error
	Allocate(gpu agent.GPU, size uint64) (address uint64, err error)
	Free(address uint64) error
	Copy(to, from, size uint64) error
	Peek(address uint64, size int) ([]byte, error)
	Run(gpu agent.GPU, packet []byte) error
	Reaches(gpu agent.GPU, address uint64) bool
	WatchMemory() error

	Defines(load agent.Load, name string) bool
	Define(load agent.Load, name string, address uint64) error
	Libraries() ([]agent.Library, error)
	Target(agent.GPU) (string, error)

	Signal(unix.Signal) bool
	HangUp()
}
