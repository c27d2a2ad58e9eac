package replay

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/results"
)

// resultVersion is that of Result's JSON.
const resultVersion = 1

// Result is what a replay found.
type Result struct {
	Version   int         `json:"version"`
	Kernel    string      `json:"kernel"`
	GPU       results.GPU `json:"gpu"`
	Addresses string      `json:"addresses,omitempty"` // "original" or "relocated"
	Measures
	Phases     []Phase     `json:"phases"`
	Comparison *Comparison `json:"compare,omitempty"`
	Error      string      `json:"error,omitempty"`

	// Tools holds what tools, or the virtual GPU's checks, recorded.
	Tools host.Outcome `json:"-"`
}

// Measures are the emulator's counts of the first launch, and the times of the timed ones.
type Measures struct {
	Waves        uint64  `json:"waves,omitempty"`
	Instructions uint64  `json:"instructions,omitempty"`
	Launches     int     `json:"launches"`
	Median       float64 `json:"median_ms,omitempty"`
	Min          float64 `json:"min_ms,omitempty"`
}

// Phase is one of a launch's kernels.
type Phase struct {
	Name   string    `json:"name"`
	Kernel string    `json:"kernel"`
	Groups [3]uint32 `json:"grid"`
	Group  [3]uint32 `json:"block"`
	Measures
}

func newResult(kernel string, gpu results.GPU, phases []phase) *Result {
	r := &Result{Version: resultVersion, Kernel: kernel, GPU: gpu}
	for _, p := range phases {
		r.Phases = append(r.Phases, Phase{Name: p.name, Kernel: p.kernel.Name, Groups: p.Groups, Group: p.Group})
	}
	return r
}

func (r *Result) count(first []sample) {
	for i, s := range first {
		r.Phases[i].Waves, r.Phases[i].Instructions = s.waves, s.instructions
		r.Waves, r.Instructions = r.Waves+s.waves, r.Instructions+s.instructions
	}
}

func (r *Result) time(t *timing) {
	r.summarize(t.whole)
	for i, times := range t.phases {
		r.Phases[i].summarize(times)
	}
}

// summarize takes the upper of the two middle times for the median.
func (m *Measures) summarize(times []time.Duration) {
	if m.Launches = len(times); len(times) > 0 {
		slices.Sort(times)
		m.Median, m.Min = float64(times[len(times)/2])/float64(time.Millisecond), float64(times[0])/float64(time.Millisecond)
	}
}

// WritePlan prints the number of post phases, if there are any.
func (r *Result) WritePlan(w io.Writer) {
	if posts := len(r.Phases) - 1 - slices.IndexFunc(r.Phases, func(p Phase) bool { return p.Name == "main" }); posts > 0 {
		_, _ = fmt.Fprintf(w, "%s: %d post phase(s)\n", names.Safe(r.Kernel), posts)
	}
}

// WriteTimes prints the time of the launch, and before it each phase's if asked.
func (r *Result) WriteTimes(w io.Writer, phases bool) {
	for _, p := range r.Phases {
		if phases && p.Launches > 0 {
			_, _ = fmt.Fprintf(w, "%s %s: median %.4f ms, min %.4f ms\n", names.Safe(r.Kernel), p.Name, p.Median, p.Min)
		}
	}
	if r.Launches > 0 {
		_, _ = fmt.Fprintf(w, "%s: median %.4f ms, min %.4f ms over %d launches\n", names.Safe(r.Kernel), r.Median, r.Min, r.Launches)
	}
}

// Caveat says what the times mean if the GPU was virtual, or returns "".
func (r *Result) Caveat() string {
	if !r.GPU.Virtual || r.Launches == 0 && r.Instructions == 0 {
		return ""
	}
	caveat := fmt.Sprintf("times on the virtual %s are the emulator's, and say nothing about hardware", r.GPU.Target)
	if r.Instructions == 0 {
		return caveat
	}
	caveat += fmt.Sprintf("; compare versions by their count: %d instructions in %s", r.Instructions, report.Count(r.Waves, "wave"))
	if len(r.Phases) > 1 {
		var parts []string
		for _, p := range r.Phases {
			parts = append(parts, fmt.Sprint(p.Name, " ", p.Instructions))
		}
		caveat += " (" + strings.Join(parts, ", ") + ")"
	}
	return caveat
}

// Write prints the verdict, and the first and the worst difference in each buffer.
func (c *Comparison) Write(w io.Writer) {
	printf := func(format string, args ...any) { _, _ = fmt.Fprintln(w, names.Safe(fmt.Sprintf(format, args...))) }
	all := fmt.Sprintf("%s, %d bytes", report.Count(uint64(c.Buffers), "buffer"), c.Bytes)
	switch {
	case c.Equal && c.Tolerated == 0:
		printf("compare: identical to the captured result (%s)", all)
	case c.Equal:
		printf("compare: within the tolerance of the captured result (%s; %d values are not identical)", all, c.Tolerated)
	default:
		printf("compare: FAILED, with differences in %d of %s", len(c.Differences), report.Count(uint64(c.Buffers), "buffer"))
	}
	for _, d := range c.Differences {
		unit := d.Type + " values"
		if d.Type == word.name {
			unit = "32-bit words"
		}
		printf("  %s: %d of %d %s differ", d.Buffer, d.Count, d.Elements, unit)
		for i, m := range []Mismatch{d.First, d.Worst} {
			printf("    %s [%d] at byte %d: got %s, captured %s, off by %s", [...]string{"first", "worst"}[i], m.Index, m.Offset, m.Got, m.Want, m.Distance)
		}
	}
}

// FoundProblem reports whether the comparison failed, or a tool found an error.
func (r *Result) FoundProblem() bool {
	return r.Comparison != nil && !r.Comparison.Equal || r.Tools.Results != nil && len(r.Tools.Results.Errors) > 0
}
