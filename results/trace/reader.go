package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/wavegraft/wavegraft/results"
)

// ErrNone means that no folder holds a trace.
var ErrNone = errors.New("these results hold no memory trace ('wavegraft run --tool memtrace' writes one)")

// Trace is the traces of some runs, as one. Reading it takes memory for its locations, not for its rows.
type Trace struct {
	// Locations is ordered by kernel and address. Runs of the same code share theirs.
	Locations []*Location
	// Cut lists the files that end early, as after a full disk. Their rows up to there can be read.
	Cut []string

	files []traceFile
}

type traceFile struct {
	path string
	size int64 // when it was opened: a run may still be adding to it
	part *results.Part
}

// locationKey is what makes the locations of two runs the same.
type locationKey struct {
	Kernel
	results.Site
}

// Open reads the locations of the traces in some results, such as those of results.Open.
func Open(parts []results.Part) (*Trace, error) {
	t, known := new(Trace), map[locationKey]*Location{}
	for i := range parts {
		path := filepath.Join(results.FilesFolder(parts[i].Dir), FileName)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		file := traceFile{path, info.Size(), &parts[i]}
		t.files = append(t.files, file)
		err = file.walk(func(kind byte, f *frames) error {
			return f.eachLocation(kind, func(kernel *Kernel, site results.Site) {
				known[locationKey{*kernel, site}] = &Location{Kernel: kernel, Site: site}
			})
		})
		if errors.Is(err, errCut) {
			t.Cut = append(t.Cut, path)
		} else if err != nil {
			return nil, err
		}
	}
	if len(t.files) == 0 {
		return nil, ErrNone
	}
	t.Locations = slices.SortedFunc(maps.Values(known), func(a, b *Location) int {
		return cmp.Or(cmp.Compare(a.Kernel.Name, b.Kernel.Name), a.Compare(b.Site), cmp.Compare(a.Space, b.Space), cmp.Compare(a.File, b.File))
	})
	for id, location := range t.Locations {
		location.ID = id
	}
	return t, nil
}

// walk calls visit for each frame. Its error names the file.
func (file traceFile) walk(visit func(kind byte, f *frames) error) error {
	source, err := os.Open(file.path)
	if err != nil {
		return err
	}
	defer source.Close()
	var f frames
	if f.unpacker, err = newUnpacker(); err != nil {
		return err
	}
	defer f.unpacker.Close()
	for err = f.start(source, file.size); err == nil; {
		var kind byte
		if kind, err = f.advance(); err == nil {
			err = visit(kind, &f)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return fmt.Errorf("%s: %w", file.path, err)
}

// eachLocation visits those of the present frame, if it is of the kind that has any.
func (f *frames) eachLocation(kind byte, visit func(*Kernel, results.Site)) error {
	if kind != locationsFrame {
		return nil
	}
	text, err := f.read()
	if err != nil {
		return err
	}
	var table locationTable
	if err := json.Unmarshal(text, &table); err != nil {
		return f.damaged(err)
	}
	if lanes := table.Kernel.Lanes; lanes != 32 && lanes != MaxLanes {
		return f.damaged(fmt.Errorf("no wave has %d lanes", lanes))
	}
	for _, site := range table.Sites {
		visit(&table.Kernel, site)
	}
	return nil
}

var errEnough = errors.New("the caller wants no more rows")

// Rows yields every row, file by file. A row is valid until the next. An error is the last thing yielded.
func (t *Trace) Rows() iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		known := make(map[locationKey]*Location, len(t.Locations))
		for _, location := range t.Locations {
			known[locationKey{*location.Kernel, location.Site}] = location
		}
		for _, file := range t.files {
			switch err := file.rows(known, yield); {
			case errors.Is(err, errEnough):
				return
			case err != nil && !errors.Is(err, errCut):
				yield(nil, err)
				return
			}
		}
	}
}

func (file traceFile) rows(known map[locationKey]*Location, yield func(*Row, error) bool) error {
	d := &decoder{part: file.part, running: map[uint64]*Dispatch{}}
	return file.walk(func(kind byte, f *frames) (err error) {
		if kind == locationsFrame {
			before := len(d.locations)
			err = f.eachLocation(kind, func(kernel *Kernel, site results.Site) {
				d.locations, d.shapes = append(d.locations, known[locationKey{*kernel, site}]), append(d.shapes, nil)
			})
			if err == nil && slices.Contains(d.locations[before:], nil) {
				return errors.New("the trace was replaced while it was being read")
			}
			return err
		}
		if d.in, err = f.read(); err != nil {
			return err
		}
		for {
			switch row, err := d.next(); {
			case err != nil:
				return f.damaged(err)
			case row == nil:
				return nil
			case !yield(row, nil):
				return errEnough
			}
		}
	})
}
