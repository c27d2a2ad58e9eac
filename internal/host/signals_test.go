package host_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheProgramKeepsItsStreamsAndStatus(t *testing.T) {
	t.Parallel()
	v := run(t, "", "sh", "-c", `cat; cat <&3; echo "to stderr $1" >&2; exit 42`, "sh", "--tool")
	extra, err := os.Open(writeFile(t, filepath.Join(t.TempDir(), "extra"), []byte("third\n")))
	if err != nil {
		t.Fatal(err)
	}
	defer extra.Close()
	v.Stdin, v.ExtraFiles = strings.NewReader("in\x00put\n"), []*os.File{extra}
	v.exits(42).prints("in\x00put\nthird\n").says("to stderr --tool")
}

func TestStatusesAreThoseOfAShell(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	data := writeFile(t, filepath.Join(dir, "data"), nil)
	if err := os.Chmod(data, 0o644); err != nil {
		t.Fatal(err)
	}
	for command, status := range map[string]int{
		"no-such-command":     127,
		dir + "/no-such-file": 127,
		dir:                   126,
		data:                  126,
		writeFile(t, dir+"/foreign", []byte("\x00\x01\x02\x03")): 126,
		writeFile(t, dir+"/bare", []byte("exit 6\n")):            6,
	} {
		if v := run(t, "", command).exits(status); status > 125 {
			v.says(command)
		}
	}
}

func TestEachSignalArrivesOnce(t *testing.T) {
	t.Parallel()
	v := run(t, "--tool blocks", script(t, "catch 2 catch 10 catch 15 say ready read launch step 1 wait")...)
	input, output := v.start()
	awaitWord(t, output, "ready")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGUSR1, syscall.SIGTERM} {
		for _, receiver := range []int{-v.Process.Pid, v.Process.Pid} { // the group, then wavegraft alone
			_ = syscall.Kill(receiver, signal)
			awaitWord(t, output, "signal")
			awaitIdleWitness(t, v.Process.Pid)
		}
	}
	_ = input.Close()
	if rest, _ := io.ReadAll(output); len(rest) > 0 {
		t.Errorf("signals arrived twice: %q", rest)
	}
	if got := v.exits(0).counts()["step"][0]; got != 1 {
		t.Errorf("after the signals the GPU ran %d dispatches", got)
	}
}

// awaitIdleWitness waits until wavegraft has dealt with a signal: equal ones that are pending merge.
func awaitIdleWitness(t *testing.T, pid int) {
	t.Helper()
	awaitTrue(t, "both of wavegraft's children sleep", func() bool {
		sleeping := 0
		for _, child := range processesWhere(parentField, pid) {
			if state(child) == 'S' {
				sleeping++
			}
		}
		return sleeping == 2
	})
}

// onTerminal makes wavegraft the foreground job of a new terminal, and returns its keyboard and screen.
func onTerminal(t *testing.T, v *invocation) (io.Writer, *bufio.Reader) {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = master.Close() })
	_ = unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)
	number, _ := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	modes, _ := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	modes.Lflag &^= unix.ECHO
	_ = unix.IoctlSetTermios(int(terminal.Fd()), unix.TCSETS, modes)

	v.Stdin, v.Stdout = terminal, terminal
	v.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := v.Start(); err != nil {
		t.Fatal(err)
	}
	return master, bufio.NewReader(master)
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// A shell's background job ignores Ctrl-C, so wavegraft has to end that one.
	spinning := strings.Join(script(t, "launch work 2 wait launch spin 1 say ready wait"), " ")
	v := run(t, "--tool blocks", "sh", "-c", spinning+" & "+spinning)
	keyboard, screen := onTerminal(t, v)
	awaitWord(t, screen, "ready")
	awaitWord(t, screen, "ready")
	_, _ = io.WriteString(keyboard, "\x03")
	v.exits(130).recorded("work", 4, false).says("2 dispatches of spin did not finish")
	awaitTrue(t, "no process is left", func() bool { return len(processesWhere(groupField, v.Process.Pid)) == 0 })
}

func TestCtrlZStopsTheJobAndFgResumesIt(t *testing.T) {
	t.Parallel()
	v := run(t, "--tool blocks", script(t, "launch step 1 wait say ready read launch step 1 wait")...)
	// Only a shell with job control can stop a job. It needs the terminal as its standard error.
	v.Path, v.Args = "/bin/bash", append([]string{"bash", "-c", `exec 2>&0; set -m; "$@" 2>log; echo "stopped $?"; read; fg`, "bash"}, v.Args...)
	keyboard, screen := onTerminal(t, v)
	program := awaitWord(t, screen, "ready")
	_, _ = io.WriteString(keyboard, "\x1a")
	for line := ""; !strings.HasPrefix(line, "stopped 148"); {
		var err error
		if line, err = screen.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	awaitTrue(t, "the program is stopped", func() bool { return state(program) == 'T' })
	_, _ = io.WriteString(keyboard, "for the shell\nfor the program\n")
	v.exits(0).recorded("step", 2, true)
}

func TestAnIgnoredHangupStaysIgnored(t *testing.T) {
	t.Parallel()
	v := run(t, "", "sh", "-c", "kill -HUP $$ $PPID; echo alive")
	v.Path, v.Args = "/usr/bin/nohup", append([]string{"nohup"}, v.Args...)
	v.exits(0).prints("alive\n")
}

func TestTheProgramDoesNotOutliveAKilledWavegraft(t *testing.T) {
	t.Parallel()
	v := run(t, "--tool blocks", script(t, "launch spin 1 say ready wait")...)
	_, output := v.start()
	awaitWord(t, output, "ready")
	_ = v.Process.Kill()
	_ = v.Wait()
	awaitTrue(t, "no process is left", func() bool { return len(processesWhere(groupField, v.Process.Pid)) == 0 })
	if v.results().Complete {
		t.Error("the folder passes for a whole run's")
	}
}

func TestTimeoutEndsAKernelThatNeverDoes(t *testing.T) {
	t.Parallel()
	run(t, "--tool blocks --timeout 500ms", script(t, "launch spin 1 wait")...).exits(124).says("--timeout of 500ms")
}

func TestAProgramThatIgnoresItsQueuesErrorIsEnded(t *testing.T) {
	t.Parallel()
	trapping := compileModule(t, "gfx908", `extern "C" __global__ void fail() { __builtin_trap(); }`)
	run(t, "--tool blocks", client(t), "load", trapping, "ignore-errors", "queue", "launch", "fail", "1", "wait").
		exits(137).says("trap in kernel fail", "kernel.hip:1")
}

func TestAHangingKernelIsTracedToItsSource(t *testing.T) {
	t.Parallel()
	hanging := compileModule(t, "gfx908", `extern "C" __global__ void hang(volatile unsigned *words) {
		words[1] = 1;
		for (;;) __builtin_amdgcn_s_sleep(100);
	}`)
	for _, flags := range []string{"", "--tool blocks"} {
		run(t, flags, client(t), "load", hanging, "launch", "hang", "1", "begun", "kill").exits(137).says("hang was still running", "kernel.hip:3)")
	}
}

func TestAChildThatOutlivesTheProgramIsAwaited(t *testing.T) {
	t.Parallel()
	child := strings.Join(script(t, "say ready read launch work 2 wait"), " ")
	v := run(t, "--tool blocks", "sh", "-c", `exec 3<&0; { `+child+` <&3 & } | { read line; echo ready $$; }`)
	input, output := v.start()
	shell := awaitWord(t, output, "ready")
	awaitTrue(t, "the shell has ended", func() bool { return state(shell) == 'Z' })
	_ = input.Close()
	v.exits(0).recorded("work", 2, true)
}
