// Package replay runs the launch in a dump again: on the virtual GPU with no ROCm, or on a real one
// through AMD's runtime. It saves and compares memory after the first launch, and times further ones.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// DefaultIterations is how many launches are timed, unless that would tell nothing.
const DefaultIterations = 20

// Options describe a replay.
type Options struct {
	Dump   string
	Code   string // a code object, anything that holds one, assembly or HIP; "" for the dump's own
	Kernel string // "" for the dump's
	Output string // the folder for memory after the first launch, and for tools' results; may be ""
	// Clang assembles, and CompilerFlags go to the compiler of HIP source.
	Clang         string
	CompilerFlags []string

	GPU     system.Request
	Machine system.Machine
	Seed    uint64
	// Runtime puts AMD's runtime on top of a virtual GPU too.
	Runtime bool
	// Relocate moves the allocations even where they could keep their captured addresses.
	Relocate bool

	// Iterations is the number of timed launches after the first. If it is negative, a real GPU gets
	// DefaultIterations, the virtual one times the first launch, and with tools nothing is timed.
	Iterations int
	Restore    bool

	// AllPhases runs the code's prep and post kernels even where the captured program launched them itself.
	AllPhases              bool
	PrepGrid, GridX, GridY Override
	PrepOnce               bool
	DebugGlobal            string

	Compare   bool
	Types     Types
	Tolerance Tolerance

	// Tools watch the first launch. Known and AllowFiles are as in host.Options.
	Tools, Known []tool.Tool
	AllowFiles   []string
	Results      string // their folder, if it is not Output

	// Log takes wavegraft's messages, and Printed what kernels print.
	Log, Printed io.Writer
	// Planned, and then Compared, hear of the result as it grows. Either may be nil.
	Planned, Compared func(*Result)
	// Progress hears of each timed launch that is done. It may be nil.
	Progress func(done, total int)
}

// replay is one under way.
type replay struct {
	*Options
	dump     *dump.Dump
	captured *codeobj.Object // nil if the dump was not captured
	offer    *offer
	choice   choice
	result   *Result
	cleanUp  []func()
}

func (r *replay) say(format string, args ...any) {
	_, _ = fmt.Fprintln(r.Log, "wavegraft:", names.Safe(fmt.Sprintf(format, args...)))
}

// Run replays a dump. The result is nil if the launch was never planned, and else holds what was
// found out before any error. A difference under Compare is not an error.
func Run(ctx context.Context, options *Options) (*Result, error) {
	r := &replay{Options: options}
	defer func() {
		for _, do := range r.cleanUp {
			do()
		}
	}()
	err := r.read()
	if err == nil {
		err = r.run(ctx)
	}
	return r.result, err
}

func (r *replay) read() (err error) {
	if r.dump, err = dump.Open(r.Dump); err != nil {
		return err
	}
	if !r.dump.StatesLaunch() {
		r.say("warning: %s has no launch line, so the launch is one work-item", r.dump.Path(dump.ManifestFile))
	}
	if r.Compare {
		if err := r.checkComparable(); err != nil {
			return err
		}
	}
	if r.Output != "" {
		if err := checkOutput(r.dump, r.Output); err != nil {
			return err
		}
	}
	if r.captured, err = readCaptured(r.dump); err != nil {
		return err
	}
	r.offer, err = r.findCode()
	return err
}

func (r *replay) run(ctx context.Context) error {
	chosen, l, err := r.chooseGPU(ctx, r.offer)
	if r.choice = chosen; err != nil {
		return err
	}
	if l != nil {
		defer l.close()
	}
	if l != nil && r.Seed != 0 {
		return errors.New("--seed needs a virtual GPU: name one, as in --gpu gfx908")
	}
	c, err := r.offer.build(ctx, chosen.target)
	if err != nil {
		return err
	}
	phases, err := r.planFor(c)
	if err != nil {
		return err
	}
	if r.Output != "" {
		if err := os.MkdirAll(r.Output, 0o777); err != nil {
			return err
		}
	}
	work := func(session *host.Session) error {
		ctx := ctx
		if session != nil {
			var stop func()
			ctx, stop = session.Until(ctx)
			defer stop()
		}
		g, err := r.open(ctx, chosen, l, session)
		if err != nil {
			return err
		}
		defer g.close()
		return r.replayOn(ctx, g, c, phases)
	}
	if l != nil && len(r.Tools) == 0 {
		return work(nil)
	}
	options, err := r.hostOptions(len(phases))
	if err == nil {
		r.result.Tools, err = host.Host(options, system.Choice{Virtual: chosen.virtual, Target: chosen.target}, work)
	}
	return err
}

func (r *replay) planFor(c *code) ([]phase, error) {
	kernel, err := r.findKernel(c.Object)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.offer.path, err)
	}
	if r.dump.Cooperative && c.inPlace {
		return nil, fmt.Errorf("%s is a cooperative launch, whose barrier across the grid replay cannot set up", r.Dump)
	}
	alone := !r.AllPhases && r.captured != nil && (c.inPlace || hasPhases(r.captured, r.dump.Kernel))
	phases, err := r.plan(r.dump.Launch, c.Object, kernel, alone)
	if err != nil {
		return nil, err
	}
	r.result = newResult(kernel.Name, results.GPU{Target: r.choice.target.Processor.Name, Virtual: r.choice.virtual}, phases)
	if r.Planned != nil {
		r.Planned(r.result)
	}
	return phases, nil
}

func (r *replay) hostOptions(phases int) (host.Options, error) {
	options := host.Options{Command: []string{"replay", r.Dump}, Tools: r.Tools, Known: r.Known, AllowFiles: r.AllowFiles, Seed: r.Seed, Log: r.Log}
	if len(r.Tools) == 0 {
		return options, nil
	}
	if r.Iterations > 0 {
		options.Count = uint64(phases)
	}
	if options.Output = r.Results; r.Results != "" || r.Output == "" {
		return options, nil
	}
	options.Output = r.Output
	return options, adoptForResults(r.Output)
}

func (r *replay) replayOn(ctx context.Context, g gpu, c *code, phases []phase) error {
	m, err := r.newImage(g, c)
	if err != nil {
		return err
	}
	r.describeAddresses(m)
	l, err := m.prepare(phases)
	if err != nil {
		return err
	}
	first, err := l.run(ctx, 0, len(phases))
	if err != nil {
		return explain(err, phases)
	}
	if len(r.Tools) == 0 {
		r.result.count(first)
	}
	if r.Output != "" {
		if err := m.save(); err != nil {
			return err
		}
	}
	if r.Compare {
		if r.result.Comparison, err = m.compare(); err != nil {
			return err
		}
		if r.Compared != nil {
			r.Compared(r.result)
		}
	}
	t := timing{phases: make([][]time.Duration, len(phases))}
	switch {
	case r.Iterations >= 0:
		err = l.repeat(ctx, r.Iterations, &t)
	case len(r.Tools) > 0:
	case r.choice.virtual && !r.Restore:
		t.add(first)
	default:
		err = l.repeat(ctx, DefaultIterations, &t)
	}
	r.result.time(&t)
	return err
}

// describeAddresses says what became of the pointers that lie in memory, if any do.
func (r *replay) describeAddresses(m *image) {
	var links uint64
	for _, region := range r.dump.Regions {
		links += region.Links
	}
	if r.result.Addresses = "relocated"; m.kept {
		r.result.Addresses = "original"
	}
	switch {
	case links == 0:
	case m.kept:
		r.say("memory holds %s; the allocations have their original addresses", report.Count(links, "pointer"))
	default:
		r.say("memory holds %s, which were relocated with the allocations", report.Count(links, "pointer"))
	}
}

// services are the hidden arguments that a replay leaves null.
var services = []struct{ kind, use string }{
	{"hidden_heap_v1", "malloc and new on the device"},
	{"hidden_multigrid_sync_arg", "a cooperative launch's grid barrier"},
	{"hidden_printf_buffer", "buffered printf"},
	{"hidden_default_queue", "launches from the device"},
}

// explain names what a kernel that faulted may have missed.
func explain(err error, phases []phase) error {
	var missing []string
	for _, s := range services {
		if slices.ContainsFunc(phases, func(p phase) bool { return takes(p.kernel, s.kind) }) {
			missing = append(missing, s.use)
		}
	}
	if !errors.Is(err, host.ErrFault) || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("%w; in case the kernel needs it, replay does not provide for: %s", err, strings.Join(missing, ", "))
}
