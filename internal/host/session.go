package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/results"
)

// codeIDSize is how many bytes of a code object's SHA-256 name it in the results.
const codeIDSize = 6

// session gathers what all the processes of one run do.
type session struct {
	options  *Options
	served   sync.WaitGroup
	launches atomic.Uint64 // of any kernel
	matches  atomic.Uint64 // of those that the filter selects
	held     atomic.Uint64 // of those that a Holder has taken
	tools    *toolbox
	timeline *timeline

	mu        sync.Mutex
	results   *results.Results
	codes     map[[sha256.Size]byte]*code
	live      map[*process]bool
	idle      chan struct{}    // closed while no process is live
	byPID     map[int]*process // those that ended too: their kernels are stopped afterwards
	libraries map[string]bool  // that processes had loaded when they started their runtime
}

// code is a code object that a kernel was launched from. Equal images share one, so a kernel is
// rewritten once however often, and in however many processes, it is loaded.
type code struct {
	id      string
	object  *codeobj.Object
	tallies map[tallyKey]*tally // guarded by session.mu
}

// tallyKey names a kernel, as it is rewritten for all the tools but some.
type tallyKey struct {
	descriptor uint64 // its address
	without    uint64 // a bit for each tool that is left out
}

func newSession(options *Options) *session {
	s := &session{
		options:   options,
		results:   options.emptyResults(),
		codes:     make(map[[sha256.Size]byte]*code),
		live:      make(map[*process]bool),
		byPID:     make(map[int]*process),
		idle:      make(chan struct{}),
		libraries: make(map[string]bool),
	}
	close(s.idle)
	s.tools = newToolbox(s)
	return s
}

// say prints a line for the user. Its parts may come from the user's binaries.
func (s *session) say(format string, args ...any) {
	_, _ = fmt.Fprintln(s.options.Log, "wavegraft:", names.Safe(fmt.Sprintf(format, args...)))
}

func (s *session) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// serve talks to every agent that connects, until the listener is closed.
func (s *session) serve(listener *agent.Listener) {
	s.served.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p := newProcess(s, conn, conn.PID)
			s.enter(p)
			s.served.Go(func() {
				if err := conn.Serve(p); err != nil {
					s.markIncomplete(err.Error())
				}
				p.ended()
				s.leave(p)
			})
		}
	})
}

func (s *session) enter(p *process) {
	s.locked(func() {
		if len(s.live) == 0 {
			s.idle = make(chan struct{})
		}
		s.live[p], s.byPID[p.pid] = true, p
	})
}

func (s *session) leave(p *process) {
	s.locked(func() {
		if delete(s.live, p); len(s.live) == 0 {
			close(s.idle)
		}
	})
}

// processes returns those that use a GPU now, and a channel that is closed when there are none.
func (s *session) processes() ([]*process, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.live)), s.idle
}

// process returns the last one that had this id, or nil.
func (s *session) process(pid int) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byPID[pid]
}

func (s *session) code(object *codeobj.Object) *code {
	hash := sha256.Sum256(object.Image())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.codes[hash] == nil {
		s.codes[hash] = &code{hex.EncodeToString(hash[:codeIDSize]), object, make(map[tallyKey]*tally)}
	}
	return s.codes[hash]
}

// tally returns the count of the kernel that key names, or nil if no descriptor is there.
func (s *session) tally(c *code, key tallyKey) *tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.tallies[key] == nil {
		i := slices.IndexFunc(c.object.Kernels, func(k *codeobj.Kernel) bool { return k.DescriptorAddress == key.descriptor })
		if i < 0 {
			return nil
		}
		c.tallies[key] = newTally(c, c.object.Kernels[i], s.options, key.without)
	}
	return c.tallies[key]
}

// take decides whether a dispatch that the filter selects is recorded, and whether every later
// one will be decided the same way.
func (s *session) take() (taken, settled bool) {
	n := s.matches.Add(1) - 1
	if n < s.options.Skip {
		return false, false
	}
	if s.options.Count == 0 {
		return true, true
	}
	taken = n-s.options.Skip < s.options.Count
	return taken, !taken
}

// sawGPU notes the processor of a real GPU.
func (s *session) sawGPU(id string) {
	s.locked(func() {
		if gpu := &s.results.GPU; !gpu.Virtual && !slices.Contains(strings.Split(gpu.Target, ","), id) {
			gpu.Target = strings.TrimPrefix(gpu.Target+","+id, ",")
		}
	})
}

func (s *session) markIncomplete(why string) { s.locked(func() { s.results.MarkIncomplete(why) }) }

func (s *session) skip(kernel string, why error) {
	skipped := results.Skipped{Kernel: kernel, Reason: why.Error()}
	s.locked(func() {
		if !slices.Contains(s.results.Skipped, skipped) {
			s.results.Skipped = append(s.results.Skipped, skipped)
		}
	})
}

// fail records an error and shows it at once, next to whatever the program says about it.
func (s *session) fail(e results.Error) {
	e.Count = max(e.Count, 1)
	s.say("%s", report.Error(e))
	s.locked(func() { s.results.Errors = append(s.results.Errors, e) })
}

// finish returns the results. Every process must have been served to its end.
func (s *session) finish() *results.Results {
	var recording sync.WaitGroup
	for _, c := range s.codes {
		recording.Go(func() { // reading line tables is the costly part, and is done once per object
			for _, t := range c.tallies {
				s.record(t)
			}
		})
	}
	recording.Wait()
	s.results.Normalize()
	s.tools.finish(s.results)
	slices.Sort(s.results.Notes)
	s.results.Normalize()
	return s.results
}

func (s *session) record(t *tally) {
	name := names.Short(t.kernel.Name, messageNameWidth)
	defer s.tools.guard("a tool's report on " + name)
	kernel, err := t.result()
	if err != nil {
		s.markIncomplete(fmt.Sprintf("the counts of %s could not be read: %v", name, err))
		return
	}
	if t.lost > 0 {
		s.markIncomplete(fmt.Sprintf("%s of %s did not finish", report.Count(t.lost, "dispatch"), name))
	}
	if kernel.Dispatches == 0 {
		return
	}
	s.locked(func() {
		s.results.Kernels = append(s.results.Kernels, kernel)
		if len(t.snapshots) > 0 {
			graft, _ := t.graft() // it gave the snapshots
			s.results.Tools = append(s.results.Tools, graft.Tools()...)
		}
	})
}
