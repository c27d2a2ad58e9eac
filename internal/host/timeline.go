package host

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/kept"
)

// timeline streams the times of a run's dispatches to its folder. Only those that are still on a
// queue are held in memory.
type timeline struct {
	output *output
	boot   int64 // when the clock of the GPU's stamps began, in nanoseconds since 1970

	opening sync.Once
	mu      sync.Mutex
	file    *kept.Writer[kept.Dispatch]
}

func sinceBoot() time.Duration {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // cannot fail for this clock
	return time.Duration(up.Nano())
}

func newTimeline(o *output) *timeline {
	return &timeline{output: o, boot: time.Now().UnixNano() - int64(sinceBoot())}
}

// wants reports whether a dispatch is to be timed: it is, if it is recorded and the run leaves a folder.
func (t *timeline) wants(r route) bool {
	if r.tally == nil || r.instance == nil && t.output.optional {
		return false
	}
	t.opening.Do(func() {
		if folder, err := t.output.files(); err == nil { // otherwise the end of the run says why
			if t.file, err = kept.Timeline.Create(folder); err != nil {
				t.output.say("the dispatches are not timed: %v", err)
			}
		}
	})
	return t.file != nil
}

func (t *timeline) add(dispatches ...kept.Dispatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range dispatches {
		t.file.Add(&dispatches[i])
	}
}

func (t *timeline) close() error {
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}

// launched notes a dispatch whose stamps are to come, and reports whether they are wanted.
func (p *process) launched(q *queue, r route, packet *agent.Packet) (timed bool) {
	if !p.timeline.wants(r) {
		return false
	}
	kernel := r.tally.kernel
	q.untimed = append(q.untimed, kept.Dispatch{
		Kernel: kernel.Name, PID: p.pid, GPU: q.gpuNumber, Queue: q.number, Grid: packet.Grid, Group: packet.Group,
		Waves: packet.Waves(kernel.Descriptor.Lanes()), Instrumented: r.instance != nil, Start: time.Now().UnixNano(),
	})
	return true
}

func (p *process) Timed(handle agent.Queue, start, end time.Duration) {
	q := p.queues[handle]
	if q == nil || len(q.untimed) == 0 {
		return
	}
	if d := &q.untimed[0]; start > 0 && end > 0 {
		d.Start, d.End = p.timeline.boot+int64(start), p.timeline.boot+int64(max(start, end))
	}
	p.timeline.add(q.untimed[0])
	q.untimed = q.untimed[1:]
}
