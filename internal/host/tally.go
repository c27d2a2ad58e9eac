package host

import (
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/results"
)

// tally sums the dispatches of one kernel of one code object, over all processes.
type tally struct {
	code     *code
	kernel   *codeobj.Kernel
	selected bool

	mu         sync.Mutex
	dispatches uint64
	waves      uint64 // of dispatches that ran with nothing inserted
	lost       uint64 // dispatches that were instrumented and did not finish
}

func newTally(c *code, kernel *codeobj.Kernel, options *Options) *tally {
	t := &tally{code: c, kernel: kernel, selected: options.Kernels.Matches(kernel.Name)}
	return t
}

// countLaunch counts a dispatch that runs with nothing inserted, from its packet.
func (t *tally) countLaunch(packet *agent.Packet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dispatches++
	t.waves += packet.Waves(t.kernel.Descriptor.Lanes())
}

func (t *tally) result() (results.Kernel, error) {
	kernel := results.Kernel{Waves: t.waves}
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
