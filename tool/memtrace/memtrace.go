// Package memtrace records every memory access of every wave, and says which source lines use
// cache lines and LDS banks badly.
package memtrace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is the tool "memtrace". One serves one run.
type Tool struct {
	// Scalar adds scalar loads. A file must be instrumented with it to serve runs that ask for them.
	Scalar bool

	run tool.Run

	mu          sync.Mutex
	file        *os.File
	writer      *trace.Writer // nil before the first dispatch
	stopped     bool
	kernels     map[kernelKey]*kernel
	allocations map[tool.Process]*allocations
	analyst     analyst
	row         trace.Row
	addresses   [trace.MaxLanes]uint64
}

type kernelKey struct{ codeObject, name string }

// dispatch is the tool's state for one.
type dispatch struct {
	trace.Dispatch
	kernel *kernel // nil until the dispatch is in the trace
	atlas  atlas
}

// Name implements tool.Tool.
func (*Tool) Name() string { return "memtrace" }

// Start implements tool.Starter.
func (t *Tool) Start(run tool.Run) error {
	t.run, t.kernels, t.allocations = run, map[kernelKey]*kernel{}, map[tool.Process]*allocations{}
	return nil
}

// Dispatch implements tool.Dispatcher. It notes what the program may have changed by the time that records arrive.
func (t *Tool) Dispatch(d *tool.Dispatch) bool {
	if t.Scalar {
		d.Parameters[0] = 1
	}
	informCompiled(d)
	arguments := d.Arguments()
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.allocations[d.Process]; known == nil || known.changes != d.Process.Changes() {
		t.allocations[d.Process] = &allocations{d.Process.Changes(), d.Process.Allocations()}
	}
	d.State = &dispatch{
		Dispatch: trace.Dispatch{Number: d.Number, Kernel: d.Kernel.Name, PID: d.PID, GPU: d.GPU, Grid: d.Grid, Group: d.Group},
		atlas:    atlas{dispatch: d, arguments: arguments, allocations: t.allocations[d.Process].list},
	}
	return true
}

// Receive implements tool.Receiver.
func (t *Tool) Receive(d *tool.Dispatch, r tool.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.enter(d); state != nil {
		t.check(t.record(state, r))
	}
}

// Completed implements tool.Completer.
func (t *Tool) Completed(d *tool.Dispatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.enter(d); state != nil {
		t.writer.End(&state.Dispatch)
		t.check(nil)
	}
}

// check stops the run at the first failure.
func (t *Tool) check(err error) {
	if err == nil && t.writer.Err() != nil {
		err = writeFailure(t.writer.Err())
	}
	if err != nil {
		t.stopped = true
		t.run.Stop(fmt.Errorf("memtrace: %w", err))
	}
}

func writeFailure(err error) error {
	return fmt.Errorf("%w; the trace up to there can be read. Name a folder with more room with -o, or trace less with --kernel, --skip and --count", err)
}

// enter returns a dispatch's state, after putting it into the trace if it is not there yet. It returns nil once the run is stopped.
func (t *Tool) enter(d *tool.Dispatch) *dispatch {
	state, _ := d.State.(*dispatch)
	if state != nil && state.kernel == nil && !t.stopped {
		t.check(t.begin(d, state))
	}
	if t.stopped {
		return nil
	}
	return state
}

func (t *Tool) begin(d *tool.Dispatch, state *dispatch) (err error) {
	if t.writer == nil {
		dir, err := t.run.Folder()
		if err != nil {
			return err
		}
		if t.file, err = os.Create(filepath.Join(dir, trace.FileName)); err != nil {
			return err
		}
		t.writer = trace.NewWriter(t.file)
	}
	key := kernelKey{d.CodeObject, d.Kernel.Name}
	if state.kernel = t.kernels[key]; state.kernel == nil {
		if state.kernel, err = t.newKernel(d); err != nil {
			return fmt.Errorf("kernel %s: %w", d.Kernel.Name, err)
		}
		t.kernels[key] = state.kernel
	}
	t.writer.Begin(&state.Dispatch)
	state.atlas.open(state.kernel, func(a tool.Allocation) {
		t.writer.Reach(&state.Dispatch, trace.Allocation{ID: a.ID, Address: a.Address, Size: a.Size})
	})
	return nil
}

var errRecord = errors.New("a record is damaged; has a kernel written out of bounds?")

func (t *Tool) record(d *dispatch, r tool.Record) error {
	k, row := d.kernel, &t.row
	if k.tags != nil {
		var known bool
		if r.Tag, known = k.tags[r.Tag-uint32(d.atlas.dispatch.LoadBase)]; !known {
			return errRecord
		}
	}
	if int(r.Tag) >= len(k.byTag) {
		return errRecord
	}
	site := k.byTag[r.Tag]
	if site == nil {
		return nil
	}
	row.Dispatch, row.Location, row.Wave, row.Addresses = &d.Dispatch, site.location, r.Wave, t.addresses[:site.location.Kernel.Lanes]
	if !k.readRecord(row, r.Data) {
		return errRecord
	}
	if row.Active == 0 {
		return nil
	}
	if site.Space == flat {
		t.writer.SetApertures(&d.Dispatch, aperturesOf(r.Data))
	}
	routes := routesOf(row)
	t.analyst.add(site, k.hardware, row, routes)
	d.atlas.count(only(row, routes.global), &site.Site)
	t.writer.Write(row)
	return nil
}

// Finish implements tool.Finisher.
func (t *Tool) Finish(into *results.Results) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, k := range t.kernels {
		sums := results.Kernel{Name: key.name}
		for _, site := range k.byTag {
			if site != nil {
				sums.Accesses = append(sums.Accesses, site.Access)
			}
		}
		for _, traffic := range k.traffic {
			sums.Traffic = append(sums.Traffic, *traffic)
		}
		into.Kernels = append(into.Kernels, sums)
	}
	into.Normalize()
	if t.writer == nil {
		return nil
	}
	err := t.writer.Close()
	if err != nil {
		t.makeRoom()
	}
	if err = errors.Join(err, t.file.Close()); err != nil && !t.stopped {
		return writeFailure(err)
	}
	return nil
}

// makeRoom gives up the end of a trace that has filled the disk, so that the sums can be stored.
func (t *Tool) makeRoom() {
	const most = 8 << 20
	if info, err := t.file.Stat(); err == nil {
		_ = t.file.Truncate(info.Size() - min(info.Size()/8, most)) // if it cannot be, storing the sums says so
	}
}
