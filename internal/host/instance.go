package host

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/tool"
)

// instance is a rewritten kernel, loaded beside its original, with counters of its own. It serves
// one queue at a time: there its dispatches follow each other, while those of other queues may overlap them.
type instance struct {
	graft    *tool.Grafted
	module   agent.Module
	delta    uint64
	snapshot slot
	queue    *queue // nil while it is free
	launched uint64
}

// choose asks the tools about a request, and returns the tally for those that want it, or nil if none
// does. settled says that they need not be asked again.
func (p *process) choose(r *request, t *tally) (chosen *tally, settled bool) {
	graft, _ := t.graft() // a failure matters only if a tool wants the kernel
	var members []tool.Member
	if graft != nil {
		members = graft.Members()
	} else {
		for _, named := range p.options.Tools {
			members = append(members, tool.Member{Tool: named, Name: named.Name()})
		}
	}
	tools := make([]tool.Tool, len(members))
	for i, m := range members {
		tools[i] = m.Tool
	}
	p.tools.start(tools...)
	switch declined := p.consult(members, r, t.kernel); {
	case p.tools.failure() != nil:
		return nil, false
	case declined == 0 || graft != nil && graft.Descriptor == 0:
		return t, !slices.ContainsFunc(tools, implements[tool.Dispatcher]) && (graft == nil || !followed(graft))
	case bits.OnesCount64(declined) == len(members):
		return nil, false
	default:
		return p.tally(t.code, tallyKey{t.kernel.DescriptorAddress, declined}), false
	}
}

// instrument routes a dispatch through the kernel's instance on its queue. On an error the original runs.
func (p *process) instrument(r *request, t *tally) (route, agent.Verdict, error) {
	q, l, packet := r.queue, r.load, r.packet
	graft, err := t.graft()
	if err != nil {
		return route{}, agent.Verdict{}, err
	}
	if graft == nil {
		return route{tally: t}, agent.Verdict{}, nil
	}
	scratchSize, err := graft.ScratchSize(packet.ScratchSize)
	if err != nil {
		return route{}, agent.Verdict{}, err
	}
	i := l.findInstance(t, q)
	if i == nil {
		if i, err = p.loadInstance(l, t, graft); err != nil {
			return route{}, agent.Verdict{}, err
		}
	}
	i.queue = q
	verdict := agent.Verdict{
		Kernel:         packet.Kernel, // as it is, if it was instrumented ahead of time
		ScratchSize:    scratchSize,
		Collector:      i.delta + graft.Collector,
		CollectorGroup: tool.CollectorGroup,
	}
	if graft.Descriptor != 0 {
		verdict.Kernel = i.delta + graft.Descriptor
	}
	if followed(graft) {
		if verdict.Context, err = p.takeOff(r, i, t.kernel); err != nil {
			return route{}, agent.Verdict{}, err
		}
	}
	return route{i, t}, verdict, nil
}

// findInstance returns the queue's own instance of a kernel, or a free one, or nil.
func (l *load) findInstance(t *tally, q *queue) (found *instance) {
	for _, i := range l.instances[t] {
		if i.queue == q || i.queue == nil && found == nil {
			found = i
		}
	}
	return found
}

func (p *process) loadInstance(l *load, t *tally, graft *tool.Grafted) (*instance, error) {
	snapshot, err := p.snapshots.allocate(p.conn, graft.SnapshotSize())
	if err != nil {
		return nil, fmt.Errorf("sharing memory for its counts with the GPU: %w", err)
	}
	i := &instance{graft: graft, snapshot: snapshot}
	if i.module, i.delta, err = p.conn.Load(l.gpu, graft.Bind(l.delta, snapshot.address)); err != nil {
		p.snapshots.free(snapshot)
		return nil, fmt.Errorf("loading the rewritten kernel: %w", err)
	}
	p.layout.Lock()
	defer p.layout.Unlock()
	l.instances[t] = append(l.instances[t], i)
	return i, nil
}

// collect hands the counts of the load's instances to their tallies.
func (l *load) collect() {
	for t, instances := range l.instances {
		for _, i := range instances {
			t.collect(i)
		}
	}
}

// all yields the instances of all the load's kernels.
func (l *load) all(yield func(*instance) bool) {
	for _, instances := range l.instances {
		for _, i := range instances {
			if !yield(i) {
				return
			}
		}
	}
}

// unload lets the instances follow their original out. One that the GPU may still run stays where it is.
func (p *process) unload(l *load) {
	idle := make(map[*instance]bool)
	for i := range l.all {
		idle[i] = i.idle()
	}
	p.settle(func(i *instance) bool { return idle[i] })
	l.collect()
	for i := range l.all {
		if idle[i] && p.conn.Unload(i.module) == nil {
			p.snapshots.free(i.snapshot)
		}
	}
}

func (i *instance) idle() bool { return i.graft.Finished(i.snapshot.bytes) == i.launched }

// read returns a copy of the snapshot, and how many dispatches it covers.
func (i *instance) read() (snapshot []byte, finished uint64) {
	for {
		// The collector writes the buffer that is not published, so a copy is whole unless it publishes meanwhile.
		finished = i.graft.Finished(i.snapshot.bytes)
		snapshot = bytes.Clone(i.snapshot.bytes)
		if i.graft.Finished(i.snapshot.bytes) == finished {
			return snapshot, finished
		}
	}
}
