package queue

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Programs ring doorbells and set signals with plain stores, so the GPU has to look. A queue
// that has just been busy looks without pause for spinTime. After that one goroutine looks for
// all queues, sleeping for a fraction of the time that the GPU has been quiet: the delay stays
// small beside the pause that came before it, and an idle GPU costs next to nothing.
const (
	spinTime      = 150 * time.Microsecond
	quietFraction = 8
	shortestSleep = 20 * time.Microsecond
	longestSleep  = 32 * time.Millisecond
)

// Poller watches memory on behalf of waiting queues. One serves any number of engines.
type Poller struct {
	mu      sync.Mutex
	waiters []*waiter
	nudged  chan struct{}
}

type waiter struct {
	ready func() bool
	woken chan struct{}
}

// NewPoller returns a poller, which does nothing until Run is called.
func NewPoller() *Poller { return &Poller{nudged: make(chan struct{}, 1)} }

// Nudge says that a program is active, so that work is likely to arrive soon.
func (p *Poller) Nudge() {
	select {
	case p.nudged <- struct{}{}:
	default:
	}
}

// Run polls until ctx ends.
func (p *Poller) Run(ctx context.Context) {
	timer := time.NewTimer(longestSleep)
	defer timer.Stop()
	for active := time.Now(); ctx.Err() == nil; {
		p.mu.Lock()
		woke := p.sweep()
		anyWaiter := len(p.waiters) > 0
		p.mu.Unlock()
		if woke {
			runtime.Gosched()
		}
		pause := min(max(time.Since(active)/quietFraction, shortestSleep), longestSleep)
		var tick <-chan time.Time
		switch {
		case anyWaiter && pause < time.Millisecond: // too short for Go's timers
			length := unix.NsecToTimespec(int64(pause))
			_ = unix.Nanosleep(&length, nil) // an interrupted sleep is only shorter
			if len(p.nudged) == 0 {
				continue
			}
		case anyWaiter:
			timer.Reset(pause)
			tick = timer.C
		}
		select {
		case <-p.nudged:
			active = time.Now()
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// sweep wakes the waiters that are ready, and reports whether there were any. p.mu must be held.
func (p *Poller) sweep() bool {
	before := len(p.waiters)
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		ready := w.ready()
		if ready {
			close(w.woken)
		}
		return ready
	})
	return len(p.waiters) < before
}

// wait returns once ready has held, or with ctx's error. ready may be called from any goroutine, one at a time.
func (p *Poller) wait(ctx context.Context, ready func() bool) error {
	if ready() || p.spin(ready) {
		return ctx.Err()
	}
	w := &waiter{ready, make(chan struct{})}
	p.mu.Lock()
	p.waiters = append(p.waiters, w)
	p.mu.Unlock()
	p.Nudge()
	select {
	case <-w.woken:
	case <-ctx.Done():
		p.mu.Lock()
		p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
		p.mu.Unlock()
	}
	return ctx.Err()
}

// spin also looks for the sleeping queues, since one queue's end is often another's start,
// and gives way to the first that wakes.
func (p *Poller) spin(ready func() bool) bool {
	for start := time.Now(); time.Since(start) < spinTime; {
		if ready() {
			return true
		}
		if p.mu.TryLock() {
			woke := p.sweep()
			p.mu.Unlock()
			if woke {
				break
			}
		}
	}
	return false
}
