package host

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// probeFolder holds the files that probes open, among the run's other files.
const probeFolder = "probes"

// toolbox is the session as its tools see it.
type toolbox struct {
	session *session
	folder  func() (string, error)
	files   hostcall.Files

	// stopped ends with the first failure of a tool as its cause.
	stopped context.Context
	stop    context.CancelCauseFunc

	starting sync.Mutex
	started  []tool.Tool
	warned   sync.Map
}

func newToolbox(s *session) *toolbox {
	t := &toolbox{session: s}
	t.stopped, t.stop = context.WithCancelCause(context.Background())
	t.files.Allowed = s.options.AllowFiles
	t.files.Home = func() (string, error) {
		dir, err := t.Folder()
		return filepath.Join(dir, probeFolder), err
	}
	return t
}

func (t *toolbox) Folder() (string, error)           { return t.folder() }
func (t *toolbox) Printf(format string, args ...any) { t.session.say(format, args...) }
func (t *toolbox) Fail(e results.Error)              { t.session.fail(e) }
func (t *toolbox) Stop(err error)                    { t.stop(err) }

func (t *toolbox) Targets() []target.ID {
	if id := t.session.options.choice.Target; id.Processor != nil {
		return []target.ID{id}
	}
	return nil
}

// failure returns why the run was stopped, or nil.
func (t *toolbox) failure() error { return context.Cause(t.stopped) }

// warn shows a message the first time that it comes, and only the first few.
func (t *toolbox) warn(err error) {
	const most = 10
	shown := 0
	t.warned.Range(func(_, _ any) bool { shown++; return true })
	if shown >= most {
		return
	}
	if _, again := t.warned.LoadOrStore(err.Error(), true); !again {
		t.Printf("%v", err)
	}
}

// guard, deferred, turns a tool's panic into the run's failure.
func (t *toolbox) guard(who string) {
	if cause := recover(); cause != nil {
		t.panicked(who, cause)
	}
}

func (t *toolbox) panicked(who string, cause any) {
	if t.failure() == nil {
		_, _ = t.session.options.Log.Write(debug.Stack())
	}
	t.stop(fmt.Errorf("%s panicked: %v", who, cause))
}

func (t *toolbox) call(of tool.Tool, method func() error) {
	defer t.guard("the tool " + of.Name())
	if err := method(); err != nil {
		t.stop(fmt.Errorf("%s: %w", of.Name(), err))
	}
}

// start starts those of the tools that have not been started.
func (t *toolbox) start(tools ...tool.Tool) {
	t.starting.Lock()
	defer t.starting.Unlock()
	for _, next := range tools {
		if t.failure() != nil || slices.ContainsFunc(t.started, func(other tool.Tool) bool { return other.Name() == next.Name() }) {
			continue
		}
		if starter, ok := next.(tool.Starter); ok {
			t.call(next, func() error { return starter.Start(t) })
		}
		if t.failure() == nil {
			t.started = append(t.started, next)
		}
	}
}

// finish gives each tool that was started its last word, and closes what probes left open.
func (t *toolbox) finish(into *results.Results) {
	for _, started := range t.started {
		if finisher, ok := started.(tool.Finisher); ok {
			t.call(started, func() error { return finisher.Finish(into) })
		}
	}
	if err := t.files.CloseAll(); err != nil {
		t.stop(err)
	}
	if err := t.failure(); err != nil {
		into.MarkIncomplete("the run was stopped: " + err.Error())
	}
}

func implements[I any](t tool.Tool) bool {
	_, ok := t.(I)
	return ok
}
