package host

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// process is the state of one agent, and answers its events.
type process struct {
	*session
	conn       link
	pid        int
	queues     map[agent.Queue]*queue
	pinned     map[agent.Executable][]uint64 // host variables
	gpus       []agent.GPU                   // in the order of their first queues
	queuesMade int
	snapshots  arena
	memory     memory
	readers    []*reader
	unreadable error // about the last code object that could not be parsed

	// A fault is located from another goroutine. The process's own takes the lock to change these.
	layout   sync.Mutex
	loads    []*load
	monitors []*monitor
}

// load is a code object of the program's, at its place on a GPU.
type load struct {
	executable agent.Executable
	gpu        agent.GPU
	delta      uint64
	object     *codeobj.Object
	code       *code // from the first dispatch on
	instances  map[*tally][]*instance
}

// queue remembers what the agent's standing verdicts mean.
type queue struct {
	standing          map[verdictKey]route
	number, gpuNumber int
	untimed           []kept.Dispatch    // launched, and waiting for their timestamps
	variables         map[int]tool.Range // of waves, by the tool's place
	allocated         []uint64           // those and the smaller ones before, which a dispatch may still use
	pauses            []pause
}

type verdictKey struct {
	kernel      uint64
	scratchSize uint32
}

// route is where a dispatch is counted: by an instance of its tally, by the tally from its packet, or nowhere.
type route struct {
	instance *instance
	tally    *tally
}

func (r route) count(packet *agent.Packet) {
	switch {
	case r.instance != nil:
		r.instance.launched++
	case r.tally != nil:
		r.tally.countLaunch(packet)
	}
}

func newProcess(s *session, conn link, pid int) *process {
	return &process{
		session: s,
		conn:    conn,
		pid:     pid,
		queues:  make(map[agent.Queue]*queue),
		pinned:  make(map[agent.Executable][]uint64),
	}
}

func (p *process) Started() {
	libraries, _ := p.conn.Libraries() // only advice depends on them
	p.locked(func() {
		for _, library := range libraries {
			p.libraries[library.Path] = true
		}
	})
	p.watchMemory(slices.Concat(p.options.Tools, p.options.foreseen)...)
}

func (p *process) Loading(l agent.Load) {
	if object, err := codeobj.Parse(l.Image); err == nil { // otherwise the runtime has its say
		p.bindVariables(l, neededSymbols(object))
	}
}

func (p *process) Loaded(l agent.Load, delta uint64) {
	object, err := codeobj.Parse(l.Image)
	if err != nil {
		p.unreadable = err
		return
	}
	p.loaded(l, object, delta)
}

func (p *process) loaded(l agent.Load, object *codeobj.Object, delta uint64) {
	for _, t := range p.options.Tools {
		if watcher, ok := t.(tool.LoadWatcher); ok {
			p.tools.call(t, func() error { watcher.Loaded(object); return nil })
		}
	}
	p.loadedIntoMemory(l.Executable, object, delta)
	p.layout.Lock()
	defer p.layout.Unlock()
	p.loads = append(p.loads, &load{executable: l.Executable, gpu: l.GPU, delta: delta, object: object,
		instances: make(map[*tally][]*instance)})
}

// Refused explains what the runtime does not: under HIP a refused load can go unnoticed.
func (p *process) Refused(l agent.Load, status agent.Status) {
	object, err := codeobj.Parse(l.Image)
	gpu := p.target(l.GPU)
	switch {
	case status == agent.StatusVariableUndefined: // bindVariables has named it
	case err != nil:
		p.say("the runtime refused a code object (%v): %v", status, err)
	case gpu.Processor != nil && !object.Target.RunsOn(gpu):
		p.say("%s", system.Code{File: "a module that the program loads", Targets: []string{object.Target.String()}}.Mismatch(gpu))
	default:
		p.say("the runtime refused a version %d code object (%v): if the compiler is newer than the runtime, "+
			"rebuild it with a lower -mcode-object-version", object.Version, status)
	}
}

func (p *process) target(gpu agent.GPU) target.ID {
	name, _ := p.conn.Target(gpu)
	id, _ := target.Parse(name) // the zero ID stands for one that is not known
	return id
}

func (p *process) Unloading(executable agent.Executable) {
	for _, q := range p.queues {
		clear(q.standing)
	}
	for _, address := range p.pinned[executable] {
		_ = p.conn.Unpin(address) // at worst it stays pinned
	}
	delete(p.pinned, executable)
	p.memory.dropFixtures(executable)

	leaves := func(l *load) bool { return l.executable == executable }
	for _, l := range p.loads {
		if leaves(l) {
			p.unload(l)
		}
	}
	p.layout.Lock()
	defer p.layout.Unlock()
	p.loads = slices.DeleteFunc(p.loads, leaves)
}

func (p *process) QueueCreated(handle agent.Queue, gpu agent.GPU) {
	if !slices.Contains(p.gpus, gpu) {
		p.gpus = append(p.gpus, gpu)
	}
	p.queues[handle] = &queue{standing: make(map[verdictKey]route), number: p.queuesMade, gpuNumber: slices.Index(p.gpus, gpu)}
	p.queuesMade++
	if id := p.target(gpu); id.Processor != nil {
		p.sawGPU(id.Processor.Name)
		p.memory.sawGPU(id)
	}
}

// QueueDestroyed frees the queue's instances for later queues: a program may make a stream per task.
func (p *process) QueueDestroyed(handle agent.Queue) {
	for _, l := range p.loads {
		for i := range l.all {
			if i.queue == p.queues[handle] && i.idle() {
				i.queue = nil
			}
		}
	}
	if q := p.queues[handle]; q != nil {
		p.timeline.add(q.untimed...)
		for _, address := range q.allocated {
			_ = p.conn.Free(address) // at worst it stays until the process ends
		}
	}
	delete(p.queues, handle)
}

func (p *process) Repeated(handle agent.Queue, packet agent.Packet) {
	p.launches.Add(1)
	if q := p.queues[handle]; q != nil {
		route := q.standing[verdictKey{packet.Kernel, packet.ScratchSize}]
		route.count(&packet)
		p.launched(q, route, &packet)
	}
}

func (p *process) Dispatch(handle agent.Queue, packet agent.Packet) agent.Verdict {
	number := p.launches.Add(1) - 1
	q := p.queues[handle]
	if q == nil {
		return agent.Verdict{}
	}
	route, verdict := p.decide(q, &packet, number)
	route.count(&packet)
	verdict.Timed = p.launched(q, route, &packet)
	if verdict.Standing {
		q.standing[verdictKey{packet.Kernel, packet.ScratchSize}] = route
	}
	return verdict
}

func (p *process) decide(q *queue, packet *agent.Packet, number uint64) (route, agent.Verdict) {
	l, t := p.findKernel(packet.Kernel)
	if t == nil {
		p.skip(fmt.Sprintf("(descriptor at %#x)", packet.Kernel),
			cmp.Or(p.unreadable, errors.New("it is not a kernel of any code object that the runtime loaded")))
	}
	if t == nil || !t.selected {
		return route{}, agent.Verdict{Standing: true}
	}
	taken, settled := p.take()
	if !taken {
		return route{}, agent.Verdict{Standing: settled}
	}
	if p.options.Holder != nil {
		return route{}, p.hold(q, l, t.kernel, packet)
	}
	r := &request{number: number, queue: q, load: l, packet: packet}
	defer func() { r.packet = nil }()
	t, unasked := p.choose(r, t)
	if t == nil {
		return route{}, agent.Verdict{}
	}
	route, verdict, err := p.instrument(r, t)
	if errors.As(err, new(tool.UnusableError)) {
		p.tools.Stop(err)
	} else if err != nil && !errors.Is(err, agent.ErrGone) {
		p.skip(t.kernel.Name, err)
	}
	verdict.Standing = settled && unasked
	return route, verdict
}

func (p *process) findKernel(descriptor uint64) (*load, *tally) {
	i := slices.IndexFunc(p.loads, func(l *load) bool { return l.holds(descriptor) })
	if i < 0 {
		return nil, nil
	}
	l := p.loads[i]
	if l.code == nil {
		l.code = p.code(l.object)
		p.layout.Lock()
		l.object = l.code.object // equal to it, and lets a second copy go
		p.layout.Unlock()
	}
	return l, p.tally(l.code, tallyKey{descriptor: descriptor - l.delta})
}

func (l *load) holds(address uint64) bool {
	return slices.ContainsFunc(l.object.Segments(), func(s codeobj.Segment) bool {
		return address-l.delta-s.Address < s.Size
	})
}

// ended counts what the process's instances hold. The shared memory outlives the process.
func (p *process) ended() {
	for _, q := range p.queues {
		p.timeline.add(q.untimed...)
	}
	for _, m := range p.monitors {
		m.close()
	}
	for _, l := range p.loads {
		l.collect()
	}
	p.snapshots.release()
	p.layout.Lock()
	defer p.layout.Unlock()
	p.loads = slices.DeleteFunc(p.loads, func(l *load) bool { return l.code == nil }) // nothing ran there
}
