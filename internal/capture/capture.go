// Package capture writes a dump of each selected launch of an unmodified program.
package capture

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/system"
)

// A dump is written under a hidden name, and gets its own once it can be replayed.
const unfinishedPrefix = ".capturing-"

// Recorder is a host.Holder that writes dumps. Several processes may use it at once.
type Recorder struct {
	dir    string
	prefix string // of the dumps' names
	log    io.Writer
	store  store
	needs  sync.Map // by *codeobj.Kernel

	mu       sync.Mutex
	launches []*launch
}

// New prepares dir, which must hold no dumps of an earlier run.
func New(dir string, log io.Writer) (*Recorder, error) {
	r := &Recorder{dir: dir, log: log}
	if job := system.Job(); job != nil {
		r.prefix = fmt.Sprintf("rank%d-", job.Rank)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		_, err := os.Stat(filepath.Join(dir, entry.Name(), dump.ManifestFile))
		if name := entry.Name(); err == nil && strings.HasPrefix(name, r.prefix) && name[0] != '.' || name == dump.ManifestFile {
			return nil, fmt.Errorf("%s already holds a dump (%s): remove it, or choose another folder", dir, name)
		}
	}
	probe, err := os.MkdirTemp(dir, unfinishedPrefix) // better to learn it now than after a long run
	if err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", dir, errors.Unwrap(err))
	}
	return r, os.Remove(probe)
}

// Hold implements host.Holder.
func (r *Recorder) Hold(held *host.Held) host.Witness {
	l := &launch{Recorder: r, held: held, kernel: held.Kernel.Name}
	r.mu.Lock()
	defer r.mu.Unlock()
	l.name = fmt.Sprintf("%s%05d-%s", r.prefix, held.Number, folderName(l.kernel))
	r.launches = append(r.launches, l)
	return l
}

// folderName keeps of a kernel's name what any file system and shell take as it is.
func folderName(symbol string) string {
	const longest = 60
	name, _, _ := strings.Cut(strings.ReplaceAll(names.Bare(symbol), "(anonymous namespace)", ""), "<")
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, name[strings.LastIndexAny(name, ": ")+1:])
	return name[:min(len(name), longest)]
}

func (r *Recorder) say(format string, args ...any) {
	_, _ = fmt.Fprintln(r.log, "wavegraft:", names.Safe(fmt.Sprintf(format, args...)))
}

// Captured is what became of one launch.
type Captured struct {
	Kernel   string
	Dir      string // "" if there is no dump
	Finished bool   // the dump holds the result too
	Err      error  // wavegraft's own failure
}

// Finish lists the launches in order, and says how many bytes were stored. The run must have ended.
func (r *Recorder) Finish() (all []Captured, stored uint64) {
	slices.SortFunc(r.launches, func(a, b *launch) int { return strings.Compare(a.name, b.name) })
	for _, l := range r.launches {
		all = append(all, Captured{l.kernel, l.folder, l.finished, l.err})
	}
	return all, r.store.stored.Load()
}
