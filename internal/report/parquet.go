package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/wavegraft/wavegraft/internal/owned"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

const (
	parquetVersion = 1
	batchRows      = 256
	// A row group is held in memory, so its size bounds the writer's: 64 MiB of addresses at most.
	groupRows  = 1 << 17
	partRows   = 32 * groupRows // then the trace goes on in another file
	traceTable = "trace"
)

// table is one Parquet table.
type table struct {
	name  string
	write func(w io.Writer, s *results.Stored, o Options) error
}

// Tables returns the names that Options.Table may have.
func Tables() (all []string) {
	for _, t := range tables {
		all = append(all, t.name)
	}
	return all
}

// Parquet writes one table as one file.
func Parquet(w io.Writer, s *results.Stored, o Options) error {
	name := o.Table
	if name == "" {
		name = mostDetailed(s)
		if o.Warn != nil {
			o.Warn(fmt.Sprintf("this file holds the table %q; --table chooses another, and -o FOLDER writes them all", name))
		}
	}
	i := slices.Index(Tables(), name)
	if i < 0 {
		return fmt.Errorf("there is no table %q", name)
	}
	return tables[i].write(w, s, o)
}

func mostDetailed(s *results.Stored) string {
	if _, err := trace.Open(s.Parts); !errors.Is(err, trace.ErrNone) {
		return traceTable
	}
	if slices.ContainsFunc(s.Kernels, func(k results.Kernel) bool { return len(k.Blocks) > 0 }) {
		return "blocks"
	}
	return "kernels"
}

// ParquetFolder writes every table into dir, the trace as a folder of parts. It replaces the tables
// that an earlier call left there, and refuses a folder that holds anything else.
func ParquetFolder(dir string, s *results.Stored, o Options) error {
	return owned.WriteFolder(dir, func(folder string) error {
		for _, t := range tables {
			if t.name == traceTable {
				continue
			}
			if err := owned.WriteFile(filepath.Join(folder, t.name+".parquet"), func(w io.Writer) error { return t.write(w, s, o) }); err != nil {
				return err
			}
		}
		if err := writeTraceParts(filepath.Join(folder, traceTable), s, o); !errors.Is(err, trace.ErrNone) {
			return err
		}
		return nil
	})
}

// rowWriter passes rows to a Parquet file in batches. Its first error is kept for close.
type rowWriter[T any] struct {
	file  *parquet.GenericWriter[T]
	batch []T
	err   error
}

func newRowWriter[T any](w io.Writer, s *results.Stored) *rowWriter[T] {
	return &rowWriter[T]{batch: make([]T, 0, batchRows), file: parquet.NewGenericWriter[T](w,
		parquet.Compression(&zstd.Codec{Level: zstd.SpeedFastest}),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.RLEDictionary),
		parquet.MaxRowsPerRowGroup(groupRows),
		parquet.KeyValueMetadata("wavegraft.version", strconv.Itoa(parquetVersion)),
		parquet.KeyValueMetadata("wavegraft.gpu", s.GPU.Target),
		parquet.KeyValueMetadata("wavegraft.virtual", strconv.FormatBool(s.GPU.Virtual)),
		parquet.KeyValueMetadata("wavegraft.complete", strconv.FormatBool(s.Complete)))}
}

// next returns the next row to fill in. It holds an earlier row, whose lists may be used again.
func (w *rowWriter[T]) next() *T {
	if len(w.batch) == cap(w.batch) {
		w.flush()
	}
	w.batch = w.batch[:len(w.batch)+1]
	return &w.batch[len(w.batch)-1]
}

func (w *rowWriter[T]) add(row T) { *w.next() = row }

func (w *rowWriter[T]) flush() {
	if w.err == nil {
		_, w.err = w.file.Write(w.batch)
	}
	w.batch = w.batch[:0]
}

func (w *rowWriter[T]) close() error {
	w.flush()
	return cmp.Or(w.err, w.file.Close())
}

// traceRows walks a trace, a file's worth at a time.
type traceRows struct {
	stored *results.Stored
	runs   map[*results.Part]Origin
	next   func() (*trace.Row, error, bool)
	row    *trace.Row // nil at the end
	err    error
}

func withTrace(s *results.Stored, o Options, use func(*traceRows) error) error {
	t, err := openTrace(s, o)
	if err != nil {
		return err
	}
	rows := &traceRows{stored: s, runs: make(map[*results.Part]Origin)}
	for i := range s.Parts {
		rows.runs[&s.Parts[i]] = originOf(s, i)
	}
	var stop func()
	rows.next, stop = iter.Pull2(t.Rows())
	defer stop()
	rows.row, rows.err, _ = rows.next()
	return use(rows)
}

// write writes one file, of the next rows for which fits holds.
func (t *traceRows) write(out io.Writer, fits func(written int) bool) error {
	w := newRowWriter[traceRow](out, t.stored)
	for n := 0; t.row != nil && w.err == nil && fits(n); n++ {
		w.next().set(t.runs[t.row.Dispatch.Part], t.row)
		t.row, t.err, _ = t.next()
	}
	if t.err != nil {
		return t.err
	}
	return w.close()
}

func writeTrace(w io.Writer, s *results.Stored, o Options) error {
	return withTrace(s, o, func(t *traceRows) error { return t.write(w, func(int) bool { return true }) })
}

// writeTraceParts starts a file for each run or rank, and after every partRows.
func writeTraceParts(dir string, s *results.Stored, o Options) error {
	return withTrace(s, o, func(t *traceRows) error {
		err := os.Mkdir(dir, 0o777)
		for n := 0; err == nil && (n == 0 || t.row != nil); n++ {
			var run *results.Part
			err = owned.WriteFile(filepath.Join(dir, fmt.Sprintf("part-%05d.parquet", n)), func(w io.Writer) error {
				return t.write(w, func(written int) bool {
					run = cmp.Or(run, t.row.Dispatch.Part)
					return written < partRows && t.row.Dispatch.Part == run
				})
			})
		}
		return err
	})
}
