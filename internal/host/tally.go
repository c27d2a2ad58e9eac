package host

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// tally sums the dispatches of one kernel of one code object, over all processes.
type tally struct {
	code     *code
	kernel   *codeobj.Kernel
	selected bool
	// graft rewrites the kernel, once. It returns nil if nothing is to be inserted.
	graft func() (*tool.Grafted, error)

	mu         sync.Mutex
	dispatches uint64
	waves      uint64   // of dispatches that ran with nothing inserted
	snapshots  [][]byte // of those that were instrumented
	lost       uint64   // dispatches that were instrumented and did not finish
}

func newTally(c *code, kernel *codeobj.Kernel, options *Options, without uint64) *tally {
	var tools []tool.Tool
	for i, t := range options.Tools {
		if without>>i&1 == 0 {
			tools = append(tools, t)
		}
	}
	t := &tally{code: c, kernel: kernel, selected: options.Kernels.Matches(kernel.Name)}
	t.graft = sync.OnceValues(func() (graft *tool.Grafted, err error) {
		// A tool's mistake with one kernel must not cost the user a long run.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("internal error while rewriting: %v", cause)
			}
		}()
		return options.graft(c.object, kernel, tools)
	})
	return t
}

func (o *Options) graft(object *codeobj.Object, kernel *codeobj.Kernel, tools []tool.Tool) (*tool.Grafted, error) {
	recorded, err := tool.Recorded(object, kernel, slices.Concat(o.Tools, o.Known)...)
	switch {
	case err != nil:
		return nil, err
	case recorded == nil && len(o.Tools) == 0:
		return nil, nil
	case recorded == nil:
		return tool.Graft(object, kernel, tools...)
	case o.Skip > 0 || o.Count > 0:
		return nil, errors.New("it was instrumented ahead of time and counts every dispatch; leave out --skip and --count")
	}
	for _, t := range o.Tools {
		if !slices.Contains(recorded.Tools(), t.Name()) {
			return nil, fmt.Errorf("it lacks the tool %s, and %w", t.Name(), tool.ErrInstrumented)
		}
	}
	return recorded, nil
}

// countLaunch counts a dispatch that runs with nothing inserted, from its packet.
func (t *tally) countLaunch(packet *agent.Packet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dispatches++
	t.waves += packet.Waves(t.kernel.Descriptor.Lanes())
}

// collect takes the counts of an instance that will not be used again.
func (t *tally) collect(i *instance) {
	snapshot, finished := i.read()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dispatches += finished
	t.lost += i.launched - min(finished, i.launched)
	if finished > 0 {
		t.snapshots = append(t.snapshots, snapshot)
	}
}

func (t *tally) result() (results.Kernel, error) {
	kernel := results.Kernel{Waves: t.waves}
	if len(t.snapshots) > 0 {
		graft, _ := t.graft() // it gave the snapshots
		if err := graft.Record(t.snapshots, &kernel); err != nil {
			return kernel, err
		}
	}
	kernel.Name, kernel.Dispatches, kernel.CodeObjects = t.kernel.Name, t.dispatches, []string{t.code.id}
	for i := range kernel.Blocks {
		block := &kernel.Blocks[i]
		block.CodeObject = t.code.id
		if block.Executions > 0 && block.File != "" {
			block.Inlined = inlined(t.code.object, block.Address)
		}
	}
	return kernel, nil
}

func inlined(object *codeobj.Object, address uint64) (frames []results.Frame) {
	if found := object.Frames(address); len(found) > 1 {
		for _, frame := range found {
			frames = append(frames, results.Frame{Function: frame.Function, File: frame.File, Line: frame.Line.Line})
		}
	}
	return frames
}
