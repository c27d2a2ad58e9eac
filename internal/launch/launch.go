// Package launch runs a user's program so that it hardly notices its parent: it keeps wavegraft's
// streams, terminal and process group, and gets each signal once.
package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// Grace is how long a process that was asked to end has before it is killed.
const Grace = 2 * time.Second

// A shell's exit statuses.
const (
	statusCannotExecute = 126
	statusNotFound      = 127
	statusSignalBase    = 128
)

var (
	interrupts = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	relayed    = append([]syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}, interrupts...)
)

// StartError says why a program did not start, with the status that a shell would give.
type StartError struct {
	Name   string
	Status int
	Err    error
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Name, e.Err) }
func (e *StartError) Unwrap() error { return e.Err }

func startError(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return &StartError{name, statusNotFound, errors.New("command not found")}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	if errors.Is(err, fs.ErrNotExist) {
		return &StartError{name, statusNotFound, err}
	}
	return &StartError{name, statusCannotExecute, err}
}

// Find returns the file that a command's name stands for, or a *StartError.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil && !errors.Is(err, exec.ErrDot) { // a shell follows "." in PATH
		return "", startError(name, err)
	}
	return path, nil
}

// Exit is how a program ended.
type Exit struct {
	// Status is the exit status, or 128 plus Signal.
	Status int
	// Signal killed the program; 0 if it exited.
	Signal syscall.Signal
}

func killedBy(sig syscall.Signal) Exit { return Exit{statusSignalBase + int(sig), sig} }

// Job holds back the signals that would end wavegraft, so that it can pass them on and clean up.
// Its methods are for one goroutine.
type Job struct {
	signals   chan os.Signal
	interrupt syscall.Signal
}

// NewJob starts catching signals. Those that wavegraft was told to ignore, as by nohup, stay
// ignored, for the program too.
func NewJob() *Job {
	job := &Job{signals: make(chan os.Signal, 16)}
	for _, sig := range relayed {
		if !signal.Ignored(sig) {
			signal.Notify(job.signals, sig)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed standard error must not end the run
	return job
}

// Close gives signals their usual effect again.
func (j *Job) Close() { signal.Stop(j.signals) }

func (j *Job) note(sig os.Signal) {
	if slices.Contains(interrupts, sig.(syscall.Signal)) {
		j.interrupt = sig.(syscall.Signal)
	}
}

// Interrupted reports whether wavegraft has been asked to end, and the exit that stands for it.
func (j *Job) Interrupted() (Exit, bool) {
	for len(j.signals) > 0 {
		j.note(<-j.signals)
	}
	return killedBy(j.interrupt), j.interrupt != 0
}

// Await waits for done. It returns false if ctx ends or wavegraft is interrupted first.
func (j *Job) Await(ctx context.Context, done <-chan struct{}) bool {
	for j.interrupt == 0 {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case sig := <-j.signals:
			j.note(sig)
		}
	}
	return false
}

// Run runs the file at path to its end, with env added to wavegraft's environment. When ctx ends,
// the program is asked to end, and killed after Grace. It also dies if wavegraft does.
func (j *Job) Run(ctx context.Context, path string, args, env []string) (Exit, error) {
	// The parent's death signal comes when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	command, err := start(ctx, path, args, env)
	if errors.Is(err, syscall.ENOEXEC) && isText(path) {
		command, err = start(ctx, "/bin/sh", append([]string{"sh", path}, args[1:]...), env)
	}
	if err != nil {
		return Exit{}, startError(args[0], err)
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()

	witness := newWitness()
	defer func() { witness.dismiss() }()
	for {
		select {
		case sig := <-j.signals:
			j.note(sig)
			reachedGroup := witness.dismiss() == sig
			witness = newWitness()
			if group, _ := syscall.Getpgid(command.Process.Pid); !reachedGroup || group != syscall.Getpgrp() {
				_ = command.Process.Signal(sig) // it may just have ended
			}
		case err := <-ended:
			if command.ProcessState == nil {
				return Exit{}, err
			}
			return exitOf(command.ProcessState), nil
		}
	}
}

func start(ctx context.Context, path string, args, env []string) (*exec.Cmd, error) {
	command := exec.CommandContext(ctx, path)
	command.Path, command.Args, command.Err = path, args, nil
	command.Env = append(os.Environ(), env...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = Grace
	return command, command.Start()
}

func exitOf(state *os.ProcessState) Exit {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return killedBy(status.Signal())
	}
	return Exit{Status: state.ExitCode()}
}

// isText tells a script without a "#!" line, which a shell would run, from a foreign binary.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 128)
	n, _ := file.Read(head)
	return !bytes.ContainsRune(head[:n], 0)
}

// Propagate ends wavegraft by SIGINT if that is what ended the program: a shell stops its script
// only when its child dies that way. Otherwise it returns.
func (e Exit) Propagate() {
	if e.Signal == syscall.SIGINT && !signal.Ignored(e.Signal) {
		signal.Reset(e.Signal)
		_ = syscall.Kill(os.Getpid(), e.Signal)
		time.Sleep(Grace) // another thread may take the signal
	}
}
