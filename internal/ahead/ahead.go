// Package ahead instruments the GPU code in a file before it runs.
package ahead

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// Options says what to instrument.
type Options struct {
	Target string
	Filter names.Filter
	Tools  []tool.Tool
	// KeepGoing writes the copy even if some code cannot be instrumented.
	KeepGoing bool
	// Progress, if not nil, is called after each code object, never concurrently.
	Progress func(done, total int)
}

// Summary says what became of the selected code.
type Summary struct {
	Objects, Kernels int      // those that were instrumented
	LeftOut          []string // each names code that was not, and why; in file order
}

// ErrLeftOut means that no copy was written, because of what Summary.LeftOut lists.
var ErrLeftOut = errors.New("nothing was written, since code was left out: " +
	"select the rest with --target or --kernel, or accept that with --keep-going")

// inFlight bounds the summed sizes of the code objects being rewritten, and so the memory needed,
// on a machine with any number of cores.
const inFlight = 48 << 20

// Instrument writes a copy of a file with its selected kernels instrumented. The copy appears
// whole or not at all, and out may name the file itself.
func Instrument(ctx context.Context, name, out string, options Options) (Summary, error) {
	f, err := container.Open(name)
	if err != nil {
		return Summary{}, err
	}
	defer f.Close()
	entries, err := inventory.Select(f, options.Target)
	if err != nil {
		return Summary{}, errors.Join(append(f.Damage, err)...)
	}
	edit, err := f.Edit(out)
	if err != nil {
		return Summary{}, err
	}
	defer edit.Close()

	j := &job{Options: options, edit: edit, entries: entries, outcomes: make([]Summary, len(entries))}
	err = j.run(ctx)
	summary := j.summary()
	switch {
	case err != nil:
		return summary, err
	case len(summary.LeftOut) > 0 && !options.KeepGoing:
		return summary, ErrLeftOut
	case len(summary.LeftOut) > 0 || summary.Kernels > 0:
		return summary, edit.Save(ctx)
	case options.Filter.String() != "":
		return summary, fmt.Errorf("%s: no kernel matches %q: ls --kernels lists them", name, options.Filter.String())
	default:
		return summary, fmt.Errorf("%s: the GPU code has no kernels", name)
	}
}

type job struct {
	Options
	edit     *container.Edit
	entries  []*container.Entry
	outcomes []Summary // one for each entry

	mutex sync.Mutex
	done  int
}

func (j *job) run(ctx context.Context) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	memory := semaphore.NewWeighted(inFlight)
	for i, entry := range j.entries {
		weight := min(entry.Size, inFlight)
		if memory.Acquire(working, weight) != nil {
			break
		}
		image, err := entry.Bytes() // in order, which is how compressed bundles are read fastest
		group.Go(func() error {
			defer memory.Release(weight)
			defer j.advance()
			return j.instrument(i, image, err)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (j *job) advance() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.done++; j.Progress != nil {
		j.Progress(j.done, len(j.entries))
	}
}

// instrument handles one entry, given the result of reading it.
func (j *job) instrument(index int, image []byte, err error) error {
	entry, outcome := j.entries[index], &j.outcomes[index]
	var skipped []string
	if err == nil {
		image, outcome.Kernels, skipped, err = j.rewrite(entry.Kind, image)
	}
	if errors.Is(err, tool.ErrInstrumented) {
		return fmt.Errorf("%s: %w", j.describe(index), err)
	}
	if err != nil {
		skipped = []string{err.Error()}
	}
	for _, reason := range skipped {
		outcome.LeftOut = append(outcome.LeftOut, j.describe(index)+": "+reason)
	}
	switch {
	case len(skipped) > 0 && !j.KeepGoing:
		return ErrLeftOut
	case outcome.Kernels == 0:
		return nil
	}
	outcome.Objects = 1
	return j.edit.Replace(entry, image)
}

// rewrite returns the new image, how many kernels it has instrumented, and why others are not.
func (j *job) rewrite(kind container.Kind, image []byte) (rewritten []byte, kernels int, reasons []string, err error) {
	if !kind.IsMachineCode() {
		return nil, 0, nil, fmt.Errorf("it is %s, which is not machine code yet: run --tool instruments what it becomes", kind)
	}
	obj, err := codeobj.Parse(image)
	if err != nil {
		return nil, 0, nil, err
	}
	selected := make(map[*codeobj.Kernel]bool)
	for _, k := range obj.Kernels {
		if !k.Empty && j.Filter.Matches(k.Name) {
			selected[k] = true
		}
	}
	if len(selected) == 0 {
		return nil, 0, nil, nil
	}
	if err := obj.CheckWritable(); err != nil {
		return nil, 0, nil, err
	}
	rewritten, skipped, err := tool.Instrument(obj, func(k *codeobj.Kernel) bool { return selected[k] }, j.Tools...)
	if err != nil {
		return nil, 0, nil, err
	}
	return rewritten, len(selected) - len(skipped), explain(skipped, len(selected)), nil
}

// explain gives each kernel a line, unless all were left out for one reason, such as their GPU.
func explain(skipped []results.Skipped, selected int) (lines []string) {
	if len(skipped) == selected && selected > 1 && !slices.ContainsFunc(skipped, func(s results.Skipped) bool { return s.Reason != skipped[0].Reason }) {
		return []string{fmt.Sprintf("all %d kernels: %s", selected, skipped[0].Reason)}
	}
	for _, s := range skipped {
		lines = append(lines, fmt.Sprintf("kernel %s: %s", s.Kernel, s.Reason))
	}
	return lines
}

// describe names an entry as ls does for the same target.
func (j *job) describe(index int) string {
	entry := j.entries[index]
	return fmt.Sprintf("%s: code object %d (%s)", inventory.Place(entry.File, entry.Member), index, entry.Target)
}

func (j *job) summary() (total Summary) {
	for _, outcome := range j.outcomes {
		total.Objects += outcome.Objects
		total.Kernels += outcome.Kernels
		total.LeftOut = append(total.LeftOut, outcome.LeftOut...)
	}
	return total
}
