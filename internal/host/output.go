package host

import (
	"fmt"

	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/results"
)

// output is the folder that a run's results go to.
type output struct {
	dir string
	// A folder that the user did not ask for is made only for counts, and never stops a run.
	optional bool
	unusable error
	say      func(format string, args ...any)
}

func (s *session) chooseOutput() (*output, error) {
	o := &output{dir: s.options.Output, say: s.say}
	if o.dir == "" {
		o.dir, o.optional = results.DefaultFolder, true
	}
	rank, ranks := system.Rank()
	if o.unusable = results.CheckFolder(o.dir, ranks); ranks > 0 && o.unusable == nil {
		o.dir = results.RankFolder(o.dir, rank)
		o.unusable = results.CheckFolder(o.dir, 0)
	}
	if o.optional {
		return o, nil
	}
	return o, o.unusable
}

// begin shows before a long run that the folder can be written, and keeps an earlier run's results
// from passing for this one's if wavegraft is killed.
func (o *output) begin(empty *results.Results) error {
	if o.optional {
		return nil
	}
	empty.MarkIncomplete("the run has not ended, or wavegraft was killed before it could store the results")
	return o.write(empty)
}

// finish stores the results and returns their folder, or "" if none was made.
func (o *output) finish(r *results.Results) (string, error) {
	if !o.optional {
		return o.dir, o.write(r)
	}
	if len(r.Tools) == 0 || len(r.Kernels)+len(r.Errors)+len(r.Skipped) == 0 {
		return "", nil
	}
	if o.unusable == nil {
		o.unusable = o.write(r)
	}
	if o.unusable != nil {
		o.say("the results were not stored (name a folder with -o): %v", o.unusable)
		return "", nil
	}
	return o.dir, nil
}

func (o *output) write(r *results.Results) error {
	if err := r.Write(o.dir); err != nil {
		return fmt.Errorf("storing the results in %s: %w", o.dir, err)
	}
	return nil
}
