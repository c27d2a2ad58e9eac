// Package agent holds the C library that the HSA runtime loads into a user's program, and the Go
// end of the connection to it. The agent reports loads and dispatches and obeys orders; it decides
// nothing, and does not know whether the GPU is real.
package agent

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/cc"
)

//go:embed c
var source embed.FS

// Build returns the path of the agent, which it compiles on first use.
func Build() (string, error) { return cc.Library("agent", source) }

// Listener waits for agents.
type Listener struct {
	library, name string
	socket        *net.UnixListener
}

// Listen builds the agent and opens a socket for it. The socket has no file to leave behind.
func Listen() (*Listener, error) {
	library, err := Build()
	if err != nil {
		return nil, err
	}
	name := "wavegraft-" + rand.Text()
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@" + name})
	if err != nil {
		return nil, err
	}
	return &Listener{library, name, socket}, nil
}

// Env returns the variables that bring the agent into a program. It goes before the user's own
// tools, whose hooks then lead to it, so it sees the packets that they pass on.
func (l *Listener) Env() []string {
	others := slices.DeleteFunc(strings.Split(os.Getenv("HSA_TOOLS_LIB"), " "), func(name string) bool {
		return name == "" || strings.HasPrefix(filepath.Base(name), "libwavegraft-agent-") // of an outer run
	})
	return []string{
		"WAVEGRAFT_AGENT=" + l.name,
		"HSA_TOOLS_LIB=" + strings.Join(append([]string{l.library}, others...), " "),
		"HSA_TOOLS_REPORT_LOAD_FAILURE=1",
		// The agent adds packets, so HIP 5's ring of 4096 would hold too few launches for a program
		// that makes thousands before it lets the first one finish. This is HIP 6's own size.
		"ROC_AQL_QUEUE_SIZE=" + cmp.Or(os.Getenv("ROC_AQL_QUEUE_SIZE"), "16384"),
		// Otherwise a runtime that rocprofiler-sdk has attached to ignores HSA_TOOLS_LIB.
		"HSA_TOOLS_ROCPROFILER_V1_TOOLS=1",
	}
}

// Accept returns the next agent that connects from a process of this user. It fails with
// net.ErrClosed after Close.
func (l *Listener) Accept() (*Conn, error) {
	for {
		socket, err := l.socket.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if peer, err := credentials(socket); err == nil && int(peer.Uid) == os.Geteuid() {
			process, _ := os.FindProcess(int(peer.Pid)) // never fails on Linux
			conn := &Conn{PID: int(peer.Pid), socket: socket, reader: bufio.NewReaderSize(socket, 64<<10)}
			conn.peer.Store(process)
			return conn, nil
		}
		_ = socket.Close()
	}
}

// Close stops listening. Connections that were accepted stay open.
func (l *Listener) Close() { _ = l.socket.Close() }

func credentials(socket *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(controlErr, err)
}
