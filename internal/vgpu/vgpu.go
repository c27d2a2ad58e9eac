// Package vgpu runs a virtual AMD GPU beneath the real HIP and HSA runtimes. A program that is
// started with its environment sees a driver and one or more devices, whose kernels run in this process.
package vgpu

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/wavegraft/wavegraft/internal/vgpu/kfd"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
	"github.com/wavegraft/wavegraft/target"
)

// MaxGPUs is the most devices that Config can ask for.
const MaxGPUs = kfd.MaxGPUs

// Config describes a virtual GPU. The callbacks may be nil. They are called one at a time, before
// the program can see the outcome, and must not call Close.
type Config struct {
	Target target.ID
	GPUs   int    // how many devices; 0 means 1
	Seed   uint64 // if not 0, the GPU takes the liberties that hardware may, as shader.Device.SetAdversity says
	Dir    string // a private, temporary folder
	Shim   string // the library built from shim.Source
	// NoHostAtomics makes the GPU one whose PCIe link carries no atomics: a kernel's atomic on host memory is a fault.
	NoHostAtomics bool

	// AccessLog, unless nil, takes down the memory accesses of kernels that have a name.
	AccessLog *AccessLog

	// OnDispatch is called for each kernel that ran to its end.
	OnDispatch func(Dispatch)
	// OnFault is called when a queue stops on an error. The runtime then hears of it as it would
	// from hardware; HIP aborts, but a program that ignores queue errors waits for ever.
	OnFault func(Fault)
	// OnStopped is called for each kernel that was cut short by the end of its queue, its process or the GPU.
	OnStopped func(Stopped)
}

// Dispatch is the emulator's own account of a kernel's run.
type Dispatch struct {
	PID                 int
	Kernel              string // "" if its descriptor has no symbol
	Waves, Instructions uint64
	Seconds             float64
}

// Fault is an error of the GPU. If no instruction caused it, as with a bad packet or copy, its PC is 0.
type Fault struct {
	PID    int
	Kernel string // "" if there is none, or its descriptor has no symbol
	*shader.Fault
}

// Stopped says where the waves of an unfinished kernel stood.
type Stopped struct {
	PID    int
	Kernel string
	Waves  []shader.Position
}

// GPU is a running virtual GPU.
type GPU struct {
	config Config
	dir    string
	close  func() error
	mu     sync.Mutex // held during a callback
}

// spareThreads lets requests be answered, and queues be watched, while kernels fill every core.
var spareThreads = sync.OnceFunc(func() { runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 3) })

// Start makes a virtual GPU, which serves until Close.
func Start(config Config) (*GPU, error) {
	var err error
	if config.Target, err = Resolve(config.Target); err != nil {
		return nil, err
	}
	if config.GPUs = cmp.Or(config.GPUs, 1); config.GPUs < 1 || config.GPUs > MaxGPUs {
		return nil, fmt.Errorf("there can be 1 to %d virtual GPUs, not %d", MaxGPUs, config.GPUs)
	}
	g := &GPU{config: config}
	if g.dir, err = filepath.Abs(filepath.Join(config.Dir, "vgpu")); err != nil {
		return nil, err
	}
	spareThreads()
	driver, err := kfd.Start(kfd.Config{
		Target: config.Target, GPUs: config.GPUs, Seed: config.Seed, Dir: g.dir, NoHostAtomics: config.NoHostAtomics,
		WatchAccesses: config.AccessLog.watch,
		OnDispatch: func(pid int, kernel string, stats shader.Stats, took time.Duration) {
			report(g, config.OnDispatch, Dispatch{pid, kernel, stats.Waves, stats.Instructions, took.Seconds()})
		},
		OnFault: func(pid int, kernel string, fault *shader.Fault) {
			report(g, config.OnFault, Fault{pid, kernel, fault})
		},
		OnStopped: func(pid int, kernel string, stopped *shader.Stopped) {
			report(g, config.OnStopped, Stopped{pid, kernel, stopped.Waves})
		},
	})
	if err != nil {
		return nil, fmt.Errorf("starting the virtual GPU: %w", err)
	}
	g.close = sync.OnceValue(driver.Close)
	return g, nil
}

// Target returns the GPU's full id, with every feature settled.
func (g *GPU) Target() target.ID { return g.config.Target }

// Env returns the variables to append to this process's own when starting a program on the GPU.
func (g *GPU) Env() []string {
	env := []string{
		// The user's libraries come first, as a sanitizer's must.
		"LD_PRELOAD=" + strings.TrimSpace(os.Getenv("LD_PRELOAD")+" "+g.config.Shim),
		shim.DirVariable + "=" + g.dir,
		// Otherwise queues and signals would lie in private memory, where we can do no atomics.
		"HSA_USERPTR_FOR_PAGED_MEM=0",
	}
	// An override that is meant for the user's real card would make the runtime load the wrong code.
	p := g.config.Target.Processor
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HSA_OVERRIDE_GFX_VERSION") {
			env = append(env, fmt.Sprintf("%s=%d.%d.%d", name, p.Major, p.Minor, p.Stepping))
		}
	}
	return env
}

// Close stops all kernels and removes the GPU's files. A process that still uses the GPU ends
// with a message. No callback runs after Close has returned, and it may be called again.
func (g *GPU) Close() error { return g.close() }

func report[T any](g *GPU, callback func(T), news T) {
	if callback != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		callback(news)
	}
}
