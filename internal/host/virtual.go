package host

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
)

// virtualGPU is the emulator with its files. A run on real hardware has none.
type virtualGPU struct {
	*vgpu.GPU
	dir      string
	stats    statsLog
	accesses accessFile
}

func (s *session) startVirtualGPU() (*virtualGPU, error) {
	library, err := cc.Library("shim", shim.Source)
	if err != nil {
		return nil, err
	}
	g := new(virtualGPU)
	if g.dir, err = os.MkdirTemp("", "wavegraft-"); err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that you can write to", err)
	}
	g.GPU, err = vgpu.Start(vgpu.Config{
		Target:     s.options.choice.Target,
		GPUs:       s.options.GPUs,
		Dir:        g.dir,
		Shim:       library,
		OnDispatch: g.stats.add,
		OnFault:    s.faulted,
		OnStopped:  s.stopped,
		Seed:       s.options.Seed,

		NoHostAtomics: s.options.NoHostAtomics,
		AccessLog:     g.accesses.prepare(s.options),
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(g.dir))
	}
	return g, nil
}

func (g *virtualGPU) close() error {
	return errors.Join(g.Close(), g.stats.close(), g.accesses.close(), os.RemoveAll(g.dir))
}

// statsLog writes a line of JSON per dispatch, once it is opened.
type statsLog struct {
	mu     sync.Mutex // the emulator is already running when it is opened
	file   *os.File
	buffer *bufio.Writer
}

func (l *statsLog) open(path string) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file, err = os.Create(path); err != nil {
		return fmt.Errorf("--stats: %w", err)
	}
	l.buffer = bufio.NewWriter(l.file)
	return nil
}

// add leaves out what has no name: the runtime's copy routines, and the collectors of counts.
func (l *statsLog) add(d vgpu.Dispatch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buffer == nil || d.Kernel == "" {
		return
	}
	_ = json.NewEncoder(l.buffer).Encode(struct { // the buffer keeps an error for Flush
		Kernel       string  `json:"kernel"`
		Waves        uint64  `json:"waves"`
		Instructions uint64  `json:"instructions"`
		Seconds      float64 `json:"seconds"`
	}{d.Kernel, d.Waves, d.Instructions, d.Seconds})
}

func (l *statsLog) close() error {
	if l.buffer == nil {
		return nil
	}
	if err := errors.Join(l.buffer.Flush(), l.file.Close()); err != nil {
		return fmt.Errorf("--stats: %w", err)
	}
	return nil
}
