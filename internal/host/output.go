package host

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/owned"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/results"
)

// output is the folder that a run's results go to.
type output struct {
	*session
	dir string
	job *results.Job
	// A folder that the user did not ask for is made only for what tools found, and never stops a run.
	optional bool

	claiming sync.Once
	unusable error
	lock     *os.File // held from the claim on
}

func (s *session) chooseOutput() (*output, error) {
	o := &output{session: s, dir: s.options.Output, job: system.Job()}
	if o.dir == "" {
		o.dir, o.optional = results.DefaultFolder, true
	}
	if o.job != nil {
		o.unusable = results.CheckFolder(o.dir, o.job.Ranks)
		o.dir = results.RankFolder(o.dir, o.job.Rank)
	}
	if o.unusable == nil {
		o.unusable = results.CheckFolder(o.dir, 0)
	}
	if o.optional {
		return o, nil
	}
	return o, o.unusable
}

// begin shows before a long run that the folder can be written. A rank with tools claims even an
// optional one, so that it is not taken for lost if it launches nothing.
func (o *output) begin() error {
	if o.optional && (o.job == nil || len(o.options.Tools) == 0) {
		return nil
	}
	if _, err := o.files(); !o.optional {
		return err
	}
	return nil
}

// files returns the folder for the run's traces and other files. It is safe for concurrent use.
func (o *output) files() (string, error) {
	o.claiming.Do(func() {
		if o.unusable == nil {
			o.unusable = o.failed(o.claim())
		}
	})
	return results.FilesFolder(o.dir), o.unusable
}

// claim keeps an earlier run's results from passing for this one's if wavegraft is killed.
func (o *output) claim() (err error) {
	if err := os.MkdirAll(o.dir, 0o777); err != nil {
		return err
	}
	if o.lock, err = os.Open(o.dir); err != nil {
		return err
	}
	// Any other error means a file system without locks, as some clusters have.
	if errors.Is(unix.Flock(int(o.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return errors.New("another run is writing there")
	}
	empty := o.options.emptyResults()
	empty.MarkIncomplete("the run has not ended, or wavegraft was killed before it could store the results")
	if err := o.write(empty); err != nil {
		return err
	}
	return owned.Claim(results.FilesFolder(o.dir))
}

// finish stores the results and returns their folder, or "" if none was made. Nothing may write
// to the files any more.
func (o *output) finish(r *results.Results) (string, error) {
	if o.optional && o.lock == nil && (len(r.Tools) == 0 || len(r.Kernels)+len(r.Errors)+len(r.Skipped) == 0) {
		return "", nil
	}
	files, err := o.files()
	if err == nil {
		// The counts matter most, so they are stored even if the disk has no room for the rest.
		err = o.failed(errors.Join(o.write(r), o.keepCode(files, r), o.timeline.close(), owned.Seal(files)))
	}
	if err != nil && o.optional {
		o.say("the results were not stored (name a folder with -o): %v", err)
		return "", nil
	}
	return o.dir, err
}

// release lets another run have the folder.
func (o *output) release() {
	if o.lock != nil {
		_ = o.lock.Close() // nothing was written to it
	}
}

func (o *output) write(r *results.Results) error {
	stored := *r
	stored.Job = o.job
	return stored.Write(o.dir)
}

func (o *output) failed(err error) error {
	if err != nil {
		return fmt.Errorf("storing the results in %s: %w", o.dir, err)
	}
	return nil
}
