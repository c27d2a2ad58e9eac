// Package host runs a program under wavegraft: it brings the agent into it, answers the agent,
// rewrites each kernel at its first dispatch, and gathers the results.
package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/launch"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// StatusTimeout is the exit status after Options.Timeout, as with timeout(1).
const StatusTimeout = 124

const (
	messageNameWidth = 100
	// A process that has just ended leaves messages to be read. One that takes longer is still running.
	drainTime = 500 * time.Millisecond
)

// Options describe a run.
type Options struct {
	Command []string
	GPU     system.Request
	Machine system.Machine

	Tools []tool.Tool
	// Known are the tools that code may have been instrumented with ahead of time.
	Known   []tool.Tool
	Kernels names.Filter
	// Of the dispatches that Kernels selects, the first Skip are not recorded, and then Count are; 0 is all.
	Skip, Count uint64
	Timeout     time.Duration // 0 is none
	Holder      Holder        // may be nil

	// RingSlots is a power of two, or 0 for DefaultRingSlots.
	RingSlots int
	// AllowFiles are folders outside the results whose files probes may open.
	AllowFiles []string

	// Output is the results folder. If it is "", a run with tools tries results.DefaultFolder.
	Output string
	// Log takes wavegraft's own messages.
	Log io.Writer

	// These need the virtual GPU.
	GPUs  int
	Seed  uint64 // if not 0, the GPU takes the liberties that hardware may
	Stats string // a file for the emulator's own counts
	// AccessLog is a file for its own record of memory accesses.
	AccessLog      string
	LogScalarLoads bool
	// NoHostAtomics makes a kernel's atomic on host memory a fault.
	NoHostAtomics bool

	choice   system.Choice
	foreseen []tool.Tool // that the program's files were instrumented with
}

// Outcome is how a run went.
type Outcome struct {
	Exit    launch.Exit
	Results *results.Results // nil if the program was not started
	Output  string           // the folder that holds them, or ""
	Advice  []string         // what went wrong around the program, and what to do
}

// Run runs the program to its end. An error is wavegraft's own failure, or a *launch.StartError;
// if the program ran, the Outcome is filled all the same.
func Run(options Options) (Outcome, error) {
	job := launch.NewJob()
	defer job.Close()
	outcome, err := run(job, &options)
	if exit, interrupted := job.Interrupted(); interrupted && outcome.Results == nil {
		return Outcome{Exit: exit}, nil // what failed while starting up was interrupted too
	}
	return outcome, err
}

func run(job *launch.Job, options *Options) (outcome Outcome, err error) {
	executable, err := launch.Find(options.Command[0])
	if err != nil {
		return outcome, err
	}
	program := system.Inspect(executable, options.Command[1:])
	if options.choice, err = options.Machine.Choose(options.GPU, program); err != nil {
		return outcome, err
	}
	if !options.choice.Virtual && (options.Stats != "" || options.AccessLog != "" || options.GPUs > 1 || options.Seed != 0 || options.NoHostAtomics) {
		return outcome, errors.New("--stats, --access-log, --gpus, --seed and --no-host-atomics need a virtual GPU: name one, as in --gpu gfx908")
	}
	if len(options.Tools) == 0 {
		options.foreseen = options.foreseeTools(program)
	}
	s, output, err := openSession(options)
	if err != nil {
		return outcome, err
	}
	defer output.release()
	exit, ran, err := s.observe(job, executable, output)
	if !ran {
		return outcome, err
	}
	outcome, storeErr := s.store(output)
	outcome.Exit, outcome.Advice = exit, s.advice(program, exit.Status != 0)
	return outcome, errors.Join(err, storeErr)
}

// openSession returns a session and its folder, which must be released.
func openSession(options *Options) (*session, *output, error) {
	if len(options.Tools) > maxTools {
		return nil, nil, fmt.Errorf("at most %d tools can run at once", maxTools)
	}
	s := newSession(options)
	output, err := s.chooseOutput()
	s.tools.folder, s.timeline = output.files, newTimeline(output)
	return s, output, err
}

// store finishes the session. Its error is also that of a tool which stopped the run.
func (s *session) store(output *output) (outcome Outcome, err error) {
	outcome.Results = s.finish()
	outcome.Output, err = output.finish(outcome.Results)
	return outcome, errors.Join(s.tools.failure(), err)
}

// observe sets the agent and the GPU up, runs the program, and takes them down again.
func (s *session) observe(job *launch.Job, executable string, output *output) (exit launch.Exit, ran bool, err error) {
	listener, err := agent.Listen()
	if err != nil {
		return exit, false, err
	}
	defer listener.Close()
	env := listener.Env()
	var gpu *virtualGPU
	if s.options.choice.Virtual {
		if gpu, err = s.startVirtualGPU(); err != nil {
			return exit, false, err
		}
		defer func() { err = errors.Join(err, gpu.close()) }()
		env = append(env, gpu.Env()...)
	}
	if _, interrupted := job.Interrupted(); interrupted {
		return exit, false, nil
	}
	if s.tools.start(s.options.Tools...); s.tools.failure() != nil {
		return exit, false, s.tools.failure()
	}
	if err = output.begin(); err == nil && s.options.Stats != "" {
		err = gpu.stats.open(s.options.Stats)
	}
	if err == nil && s.options.AccessLog != "" {
		err = gpu.accesses.open(s.options.AccessLog)
	}
	if err != nil {
		return exit, false, err
	}
	for _, remark := range s.options.choice.Remarks {
		s.say("%s", remark)
	}
	s.serve(listener)
	exit, err = s.runProgram(job, executable, env)
	listener.Close()
	s.hangUp()
	return exit, err == nil, err
}

func (o *Options) emptyResults() *results.Results {
	r := results.New(results.GPU{Virtual: o.choice.Virtual})
	if o.choice.Virtual {
		r.GPU.Target = o.choice.Target.Processor.Name
	}
	r.Command = o.Command
	for _, t := range o.Tools {
		r.Tools = append(r.Tools, t.Name())
	}
	return r
}

// runProgram returns when the program, and whatever it left running on the GPU, has ended.
func (s *session) runProgram(job *launch.Job, executable string, env []string) (launch.Exit, error) {
	ctx := s.tools.stopped
	if s.options.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, s.options.Timeout)
		defer cancel()
	}
	exit, err := job.Run(ctx, executable, s.options.Command, env)
	if err != nil {
		return exit, err
	}
	timedOut := ctx.Err() != nil
	if exit.Signal != 0 || !s.awaitProcesses(ctx, job) {
		timedOut = ctx.Err() != nil
		s.endProcesses()
	}
	_, interrupted := job.Interrupted()
	switch {
	case s.tools.failure() != nil: // which is reported as such
	case timedOut:
		s.markIncomplete(fmt.Sprintf("the program was ended after the --timeout of %v", s.options.Timeout))
		return launch.Exit{Status: StatusTimeout}, nil
	case exit.Signal != 0:
		s.markIncomplete("the program was killed by " + unix.SignalName(exit.Signal))
	case interrupted:
		s.markIncomplete("the run was interrupted")
	}
	return exit, nil
}

// awaitProcesses waits for the program's children that still use a GPU, and reports whether they ended.
func (s *session) awaitProcesses(ctx context.Context, job *launch.Job) bool {
	if s.idleWithin(drainTime) {
		return true
	}
	running, idle := s.processes()
	for _, p := range running {
		if p.conn.Signal(0) {
			s.say("the program has ended; waiting for its process %d, which uses the GPU", p.pid)
		}
	}
	return job.Await(ctx, idle)
}

// endProcesses ends the program's children that still use a GPU.
func (s *session) endProcesses() {
	patience := drainTime
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if s.idleWithin(patience) {
			return
		}
		running, _ := s.processes()
		for _, p := range running {
			if p.conn.Signal(signal) {
				s.markIncomplete("processes that still used the GPU were ended")
			}
		}
		patience = launch.Grace
	}
	s.idleWithin(patience)
}

func (s *session) idleWithin(limit time.Duration) bool {
	_, idle := s.processes()
	select {
	case <-idle:
		return true
	case <-time.After(limit):
		return false
	}
}

// hangUp stops serving. The listener must be closed.
func (s *session) hangUp() {
	done := make(chan struct{})
	go func() { s.served.Wait(); close(done) }()
	for {
		select {
		case <-done:
			return
		case <-time.After(drainTime): // one that connected at the last moment
			running, _ := s.processes()
			for _, p := range running {
				if p.conn.Signal(0) {
					s.markIncomplete("a process that used the GPU was still running")
				}
				p.conn.HangUp()
			}
		}
	}
}
