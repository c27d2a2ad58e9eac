package launch

import (
	"io"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A signal for the whole process group, such as the terminal's Ctrl-C, has reached the program
// already; one for wavegraft alone must be passed on. The receiver cannot tell which it got, so an
// idle process stands in the group, and dies of the first kind only.
type witness struct {
	command *exec.Cmd
	input   io.Closer
}

// newWitness returns nil if there can be none. Then every signal is passed on.
func newWitness() *witness {
	command := exec.Command("/bin/cat")
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		return nil
	}
	_ = unix.Prlimit(command.Process.Pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil) // SIGQUIT dumps core
	return &witness{command, input}
}

// dismiss ends the witness and returns the signal that killed it before, or 0.
func (w *witness) dismiss() syscall.Signal {
	if w == nil {
		return 0
	}
	_ = w.input.Close()
	_ = w.command.Process.Signal(syscall.SIGCONT) // Ctrl-Z stops it with the rest
	if _ = w.command.Wait(); w.command.ProcessState == nil {
		return 0
	}
	return exitOf(w.command.ProcessState).Signal
}
