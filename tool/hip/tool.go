package hip

import (
	"encoding/csv"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is a tool that consists of a file of probes alone. It keeps their records in a CSV file.
// The zero Tool serves the code that any such tool has instrumented ahead of time.
type Tool struct {
	library *Library
	run     tool.Run

	mu      sync.Mutex
	file    *os.File
	records *csv.Writer
}

// NewTool returns the tool for a file, as for File.
func NewTool(path string) *Tool { return &Tool{library: File(path)} }

// Name implements tool.Tool.
func (t *Tool) Name() string {
	if t.library == nil {
		return "probe"
	}
	return "probe:" + filepath.Base(t.library.path)
}

// Start implements tool.Starter.
func (t *Tool) Start(run tool.Run) error {
	if t.run = run; t.library == nil {
		return nil
	}
	return t.library.Start(run)
}

// Instrument implements tool.Tool.
func (t *Tool) Instrument(k *tool.Kernel) error {
	if t.library == nil {
		return tool.Unusable(errors.New("name the file that holds the probes"))
	}
	_, err := t.library.Link(k)
	return err
}

// Receive implements tool.Receiver.
func (t *Tool) Receive(d *tool.Dispatch, r tool.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var err error
	switch {
	case r.Answer != nil:
		err = errors.New("wavegraft::ask needs a tool in Go to answer it")
	case t.records == nil:
		err = t.create()
	}
	if number := func(n uint64) string { return strconv.FormatUint(n, 10) }; err == nil {
		err = t.records.Write([]string{number(d.Number), number(r.Wave), number(uint64(r.Tag)), "0x" + hex.EncodeToString(r.Data)})
	}
	if err != nil {
		t.run.Stop(err)
	}
}

func (t *Tool) create() error {
	dir, err := t.run.Folder()
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(t.Name(), "probe:")
	if t.file, err = os.Create(filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name))+".records.csv")); err != nil {
		return err
	}
	t.records = csv.NewWriter(t.file)
	return t.records.Write([]string{"dispatch", "wave", "tag", "bytes"})
}

// Finish implements tool.Finisher.
func (t *Tool) Finish(r *results.Results) error {
	if t.library != nil && len(r.Kernels) > 0 {
		if names := t.library.unplaced(); len(names) > 0 {
			t.run.Printf("%s: no kernel had a site for %s", t.library.path, strings.Join(names, ", "))
		}
	}
	if t.records == nil {
		return nil
	}
	t.records.Flush()
	return errors.Join(t.records.Error(), t.file.Close())
}

// unplaced returns the probes that have found no site, if any kernel has been linked.
func (l *Library) unplaced() (names []string) {
	var placed []string
	for _, once := range l.builds.Range {
		if b, err := once.(func() (*build, error))(); err == nil && b.linked.Load() {
			for _, p := range b.probes {
				if p.placed.Load() {
					placed = append(placed, p.Name)
				} else if p.sites != nil && !slices.Contains(names, p.Name) {
					names = append(names, p.Name)
				}
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(placed, name) })
}
