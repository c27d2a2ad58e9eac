package results

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// rankPrefix starts the name of each rank's folder inside a job's folder.
const rankPrefix = "rank-"

// maxRanks is far above any machine, and bounds what a damaged file can make a reader do.
const maxRanks = 1 << 20

// Job places a run in a parallel job.
type Job struct {
	Rank  int `json:"rank"`
	Ranks int `json:"ranks"`
	// ID is the launcher's name for the job, if it has one.
	ID      string    `json:"id,omitempty"`
	Host    string    `json:"host,omitempty"`
	Started time.Time `json:"started"`
}

// Work is how much the GPU was given to do.
type Work struct {
	Dispatches   uint64 `json:"dispatches"`
	Waves        uint64 `json:"waves"`
	Instructions uint64 `json:"instructions"`
}

// Add adds other to w.
func (w *Work) Add(other Work) {
	*w = Work{w.Dispatches + other.Dispatches, w.Waves + other.Waves, w.Instructions + other.Instructions}
}

// Work returns the kernel's totals.
func (k *Kernel) Work() Work { return Work{k.Dispatches, k.Waves, k.Instructions} }

// Work returns the totals of all kernels.
func (r *Results) Work() (sum Work) {
	for i := range r.Kernels {
		sum.Add(r.Kernels[i].Work())
	}
	return sum
}

// Rank is one rank's share of merged results.
type Rank struct {
	Rank int    `json:"rank"`
	Host string `json:"host,omitempty"`
	// Complete is false for a rank that was killed, or whose results are missing or damaged.
	Complete bool `json:"complete"`
	Work
}

// NoRank is the Part.Rank of a run that belonged to no job.
const NoRank = -1

// Part is the folder of one run among those that were merged.
type Part struct {
	Dir      string
	Rank     int
	Complete bool
	Kernels  map[string]Work // by name
}

// Stored is merged results, with the folders that hold their traces and other files.
type Stored struct {
	*Results
	Parts []Part
}

// RankFolder returns where one rank of a parallel job keeps its results inside the job's folder.
func RankFolder(dir string, rank int) string {
	return filepath.Join(dir, fmt.Sprintf("%s%d", rankPrefix, rank))
}

func rankOf(entry fs.DirEntry) (int, bool) {
	number, found := strings.CutPrefix(entry.Name(), rankPrefix)
	rank, _ := strconv.Atoi(number)
	return rank, found && strconv.Itoa(rank) == number && rank >= 0 && rank < maxRanks && entry.IsDir()
}

// Open reads and merges folders, each of one run or of the ranks of a job. A rank that cannot be
// read makes the results incomplete, and the others are kept.
func Open(dirs ...string) (*Stored, error) {
	all := newGathering()
	for _, dir := range dirs {
		if err := all.open(dir); err != nil {
			return nil, err
		}
	}
	return all.stored(), nil
}

// gathering sums runs as they are read, so that a job of thousands needs little more memory than one.
type gathering struct {
	sum   *Results // but for the notes and ranks, which grow with the job
	notes []string
	ranks []Rank
	parts []Part
	names map[string]string // one copy of each kernel's
	job   Job               // the one that started last
}

func newGathering() *gathering { return &gathering{sum: New(GPU{}), names: make(map[string]string)} }

func (g *gathering) open(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%s is not a results folder: %w", dir, err)
	}
	var ranks []int
	for _, entry := range entries {
		if rank, isRank := rankOf(entry); isRank {
			ranks = append(ranks, rank)
		}
	}
	hasFile := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == FileName })
	switch {
	case hasFile && len(ranks) > 0:
		return fmt.Errorf("%s holds both a single run and the ranks of a job: remove %s or the %sN folders", dir, FileName, rankPrefix)
	case len(ranks) > 0:
		slices.Sort(ranks)
		return g.openJob(dir, ranks)
	case !hasFile:
		return fmt.Errorf("%s is not a results folder: it has no %s ('wavegraft run -o DIR' writes one)", dir, FileName)
	}
	run, err := readFile(filepath.Join(dir, FileName))
	if err == nil {
		g.add(dir, run)
	}
	return err
}

func (g *gathering) add(dir string, run *Results) {
	part := Part{dir, NoRank, run.Complete, make(map[string]Work, len(run.Kernels))}
	for i := range run.Kernels {
		name := cmp.Or(g.names[run.Kernels[i].Name], run.Kernels[i].Name)
		g.names[name], part.Kernels[name] = name, run.Kernels[i].Work()
	}
	if job := run.Job; job != nil {
		part.Rank, run.Ranks = job.Rank, []Rank{{job.Rank, job.Host, run.Complete, run.Work()}}
		for i, note := range run.Notes {
			run.Notes[i] = fmt.Sprintf("%s%d: %s", rankPrefix, job.Rank, note)
		}
		if !job.Started.Before(g.job.Started) {
			g.job = *job
		}
	}
	g.parts, g.notes, g.ranks = append(g.parts, part), append(g.notes, run.Notes...), append(g.ranks, run.Ranks...)
	run.Notes, run.Ranks = nil, nil
	g.sum = Merge(g.sum, run)
}

// openJob adds the job that started last. A rank that died early leaves an earlier job's results in its folder.
func (g *gathering) openJob(dir string, ranks []int) error {
	jobs, lost := make(map[string]*gathering), make(map[int]error)
	for _, rank := range ranks {
		folder := RankFolder(dir, rank)
		run, err := readFile(filepath.Join(folder, FileName))
		if errors.Is(err, errNewer) {
			return err
		}
		if lost[rank] = err; err != nil {
			continue
		}
		run.Job = cmp.Or(run.Job, &Job{})
		run.Job.Rank = rank
		if jobs[run.Job.ID] == nil {
			jobs[run.Job.ID] = newGathering()
		}
		jobs[run.Job.ID].add(folder, run)
		lost[rank] = fmt.Errorf("%s is left from an earlier job, and is not counted", folder)
	}
	if len(jobs) == 0 {
		return fmt.Errorf("no rank in %s can be read: %w", dir, lost[ranks[0]])
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(jobs)), func(a, b *gathering) int {
		return cmp.Or(a.job.Started.Compare(b.job.Started), cmp.Compare(a.job.ID, b.job.ID))
	})
	kept := make(map[int]bool)
	for _, part := range last.parts {
		kept[part.Rank] = true
	}
	for rank := range max(min(last.job.Ranks, maxRanks), ranks[len(ranks)-1]+1) {
		if !kept[rank] {
			why := cmp.Or(lost[rank], fmt.Errorf("%s is missing", RankFolder(dir, rank)))
			last.sum.Complete = false
			last.notes = append(last.notes, fmt.Sprintf("%s%d: %v", rankPrefix, rank, why))
			last.ranks = append(last.ranks, Rank{Rank: rank})
		}
	}
	g.parts, g.notes, g.ranks = append(g.parts, last.parts...), append(g.notes, last.notes...), append(g.ranks, last.ranks...)
	g.sum = Merge(g.sum, last.sum)
	return nil
}

func (g *gathering) stored() *Stored {
	seen := make(map[string]bool)
	g.sum.Notes = slices.DeleteFunc(g.notes, func(note string) (repeated bool) {
		repeated, seen[note] = seen[note], true
		return repeated
	})
	g.sum.Ranks = foldRanks(g.ranks)
	return &Stored{g.sum, g.parts}
}

func foldRanks(ranks []Rank) []Rank {
	if len(ranks) == 0 {
		return nil
	}
	return fold(ranks, func(a, b Rank) int { return cmp.Compare(a.Rank, b.Rank) }, func(sum *Rank, r Rank) {
		sum.Add(r.Work)
		sum.Complete = sum.Complete && r.Complete
	})
}
