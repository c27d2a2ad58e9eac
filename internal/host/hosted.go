package host

import (
	"context"
	"errors"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/system"
)

// Session serves kernels that the caller launches itself, with Direct or in a process of its own.
type Session struct {
	session  *session
	listener *agent.Listener
	gpu      *virtualGPU
}

// Host is Run for a caller that launches the kernels, within work, on the chosen GPU. Its
// processes must have ended when work returns.
func Host(options Options, choice system.Choice, work func(*Session) error) (outcome Outcome, err error) {
	options.choice = choice
	s, output, err := openSession(&options)
	if err != nil {
		return outcome, err
	}
	defer output.release()
	if s.tools.start(options.Tools...); s.tools.failure() != nil {
		return outcome, s.tools.failure()
	}
	if err := output.begin(); err != nil {
		return outcome, err
	}
	hosted := &Session{session: s}
	if err = work(hosted); err != nil && s.tools.failure() != nil {
		err = nil // it only follows from that
	}
	err = errors.Join(err, hosted.close())
	outcome, storeErr := s.store(output)
	return outcome, errors.Join(err, storeErr)
}

// Until returns a context that also ends when a tool stops the run.
func (h *Session) Until(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(h.session.tools.stopped, cancel)
	return ctx, func() { stop(); cancel() }
}

// Listen returns the variables that bring a process under the session, and with driver set, onto a
// virtual GPU. It is called at most once.
func (h *Session) Listen(driver bool) (env []string, err error) {
	if h.listener, err = agent.Listen(); err != nil {
		return nil, err
	}
	h.session.serve(h.listener)
	if env = h.listener.Env(); !driver {
		return env, nil
	}
	if h.gpu, err = h.session.startVirtualGPU(); err != nil {
		return nil, err
	}
	return append(env, h.gpu.Env()...), nil
}

func (h *Session) close() error {
	if h.listener != nil {
		h.listener.Close()
		h.session.hangUp()
	}
	if h.gpu != nil {
		return h.gpu.close()
	}
	return nil
}
