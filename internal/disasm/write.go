package disasm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/sourcegraph/conc/stream"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
)

// Options says what to print.
type Options struct {
	Filter names.Filter
	Plain  bool // only instructions, exactly as llvm-objdump spells them
	Source bool // source lines among them; not with Plain
}

// Summary says what Write found.
type Summary struct {
	Objects   int // that hold machine code
	Functions int // that were printed
	HasSource bool
}

const (
	// pageCode is how many bytes of code make one job: a page of text then stays in a core's cache.
	pageCode = 32 << 10
	// objectsAhead is how many code objects are read while another is printed.
	objectsAhead = 4
)

type writer struct {
	Options
	Summary
	out      io.Writer
	sources  *sourceFiles
	pages    sync.Pool
	printing *stream.Stream
	failure  atomic.Pointer[error] // of the output
}

// Write prints the entries' functions in order, using all cores. It passes over bitcode and SPIR-V.
// An entry that cannot be read is part of the error, and does not stop the others.
func Write(out io.Writer, entries []*container.Entry, options Options) (Summary, error) {
	w := &writer{Options: options, out: out, printing: stream.New().WithMaxGoroutines(2 * runtime.GOMAXPROCS(0))}
	// Demangling is a seventh of the time for a whole library, so it is kept for listings that a person reads.
	w.pages.New = func() any { return &page{demangles: options.Source || options.Filter.String() != ""} }
	if options.Source {
		w.sources = &sourceFiles{}
	}
	var problems []error
	reading := stream.New().WithMaxGoroutines(objectsAhead)
	for _, entry := range entries {
		if !entry.Kind.IsMachineCode() || w.failure.Load() != nil {
			continue
		}
		reading.Go(func() stream.Callback {
			o, err := load(entry)
			return func() {
				if w.Objects++; err != nil {
					problems = append(problems, fmt.Errorf("%s: code object for %s at offset %#x: %w", place(entry), entry.Target, entry.Offset(), err))
					return
				}
				w.printObject(entry, o)
			}
		})
	}
	reading.Wait()
	w.printing.Wait()
	if failure := w.failure.Load(); failure != nil {
		problems = append(problems, *failure)
	}
	return w.Summary, errors.Join(problems...)
}

func place(entry *container.Entry) string { return inventory.Place(entry.File, entry.Member) }

func load(entry *container.Entry) (*Object, error) {
	obj, err := inventory.Parse(entry)
	if err != nil {
		return nil, err
	}
	return NewObject(obj)
}

func (w *writer) printObject(entry *container.Entry, o *Object) {
	heading := ""
	if !w.Plain {
		heading = fmt.Sprintf("; %s: %s, code object v%d\n", names.Safe(cmp.Or(entry.URI(), place(entry))), o.Target, o.Version)
		if w.Functions > 0 {
			heading = "\n" + heading
		}
	}
	var batch []codeobj.Function
	var size uint64
	for i, f := range o.Functions {
		if w.Filter.Matches(f.Name) {
			batch, size = append(batch, f), size+f.Size
		}
		if len(batch) > 0 && (size >= pageCode || i == len(o.Functions)-1) {
			w.Functions += len(batch)
			w.printPage(heading, o, batch)
			heading, batch, size = "", nil, 0
		}
	}
}

func (w *writer) printPage(heading string, o *Object, functions []codeobj.Function) {
	if w.failure.Load() != nil {
		return
	}
	w.printing.Go(func() stream.Callback {
		p := w.pages.Get().(*page)
		p.text = append(p.text[:0], heading...)
		for _, f := range functions {
			if w.Plain {
				p.addPlain(o, f)
			} else {
				p.addLabelled(o, f, w.sources)
			}
		}
		return func() {
			if w.failure.Load() != nil {
				return
			}
			if _, err := w.out.Write(p.text); err != nil {
				w.failure.Store(&err)
			}
			w.HasSource = w.HasSource || p.hasSource
			w.pages.Put(p)
		}
	})
}
