package replay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
	"github.com/wavegraft/wavegraft/target"
)

// chunkSize is the most that is moved to or from a GPU at once.
const chunkSize = 4 << 20

// gpu is where a replay runs: in this process, or under AMD's runtime.
type gpu interface {
	// allocate gives each span an address. With keep it tries for those that they have, and
	// reports whether it got them. It is called once, before load.
	allocate(spans []span, keep bool) (kept bool, err error)
	// load returns the load base, which is wish if that can be.
	load(object *codeobj.Object, wish uint64, externals map[string]uint64) (base uint64, err error)
	// arguments returns host memory for kernels' arguments.
	arguments(size uint64) (address uint64, err error)
	// share returns memory in which each side sees the other's writes while a kernel runs.
	share(size int) (bytes []byte, address uint64, err error)

	// adopt makes a span hold the whole of a file without reading it, if it can.
	adopt(address uint64, file *os.File, size uint64) bool
	// write has fill make a chunk's bytes, and stores them.
	write(address, size uint64, fill func([]byte) error) error
	// read returns a chunk, which holds until the next call and must not be changed.
	read(address, size uint64) ([]byte, error)

	services() (services direct.Services, residentWaves int)
	// run runs the packets one after the other, and waits for the last.
	run(ctx context.Context, packets []direct.Packet) ([]sample, error)
	close()
}

// span is memory that a gpu provides.
type span struct {
	address, size uint64
	host          bool
	joined        bool // it must follow the span before it with no gap
}

// sample is one kernel's run. Only the emulator counts.
type sample struct {
	start, end          time.Duration
	waves, instructions uint64
}

// choice is the GPU that a replay will use.
type choice struct {
	target  target.ID
	virtual bool
	index   int // among the runtime's
}

// chooseGPU leaves a launcher running if it chose one of the machine's.
func (r *replay) chooseGPU(ctx context.Context, code *offer) (choice, *launcher, error) {
	if id := r.GPU.Virtual; id.Processor != nil {
		if !code.suits(id) {
			return choice{}, nil, code.lacks(id.String())
		}
		return choice{target: id, virtual: true}, nil, nil
	}
	// Under `wavegraft run` there is a driver, which only C programs see.
	simulated := os.Getenv(shim.DirVariable) != ""
	_, whyNot := r.Machine.GPUs()
	if whyNot == nil || simulated || r.GPU.Real {
		chosen, l, err := r.chooseReal(ctx, code)
		if chosen.virtual = simulated; err == nil {
			return chosen, l, nil
		}
		if whyNot == nil || simulated {
			whyNot = err
		}
	}
	if r.GPU.Real {
		return choice{}, nil, fmt.Errorf("--gpu real: %w; without that flag the launch runs on a virtual GPU", whyNot)
	}
	id, err := virtualFor(code)
	if err == nil {
		r.say("%v; running on a virtual %s", whyNot, id.Processor)
	}
	return choice{target: id, virtual: true}, nil, err
}

func (r *replay) chooseReal(ctx context.Context, code *offer) (choice, *launcher, error) {
	l, err := r.startLauncher(ctx, nil)
	if err != nil {
		return choice{}, nil, err
	}
	if i := slices.IndexFunc(l.gpus, code.suits); i >= 0 {
		return choice{target: l.gpus[i], index: i}, l, nil
	}
	l.close()
	return choice{}, nil, code.lacks(strings.Join(l.names, " or "))
}

// virtualFor returns a virtual GPU that runs the code, with the features that it asks for.
func virtualFor(code *offer) (target.ID, error) {
	if len(code.targets) == 0 {
		return target.ID{}, errors.New(code.path + " does not say which GPU it is for: name one, as in --gpu gfx1100")
	}
	for _, id := range code.targets {
		for _, p := range vgpu.Targets() {
			if gpu := (target.ID{Processor: p, SRAMECC: id.SRAMECC, XNACK: id.XNACK}); id.RunsOn(gpu) {
				return gpu, nil
			}
		}
	}
	return target.ID{}, code.lacks("a GPU that wavegraft can emulate")
}

// open returns the chosen GPU, as the session's tools watch it. A real GPU without tools has no session.
func (r *replay) open(ctx context.Context, c choice, l *launcher, session *host.Session) (gpu, error) {
	if l == nil && !r.Runtime {
		return newEmulated(session)
	}
	if session != nil {
		if l != nil {
			l.close()
		} else if _, err := r.Machine.Choose(system.Request{Virtual: c.target}, &system.Program{Runtime: r.Machine.Runtime()}); err != nil {
			return nil, err // a runtime crashes on a GPU that it does not know
		}
		env, err := session.Listen(l == nil)
		if err != nil {
			return nil, err
		}
		if l, err = r.startLauncher(ctx, env); err != nil {
			return nil, err
		}
	}
	if err := l.use(c.index); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}
