package selftest

import (
	"fmt"
	"io"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
)

// table prints each cell as it is known, so that a user sees at which one a machine hangs.
type table struct {
	w        io.Writer
	virtual  bool
	columns  []string
	rows     []recipe
	failures []string
	passed   int
}

const nameColumn = "\n%-9s"

func newTable(w io.Writer, o Options) *table {
	t := &table{w: w, virtual: o.Virtual, columns: append([]string{plain}, o.Tools...)}
	kind := "REAL"
	if o.Virtual {
		kind = "VIRTUAL"
	}
	fmt.Fprintf(w, "\nSelf-test on a %s %v\n", kind, o.GPU.Processor)
	fmt.Fprintf(w, nameColumn+"%s", "kernel", strings.Join(t.columns, "  "))
	return t
}

func (t *table) begin(r recipe) {
	t.rows = append(t.rows, r)
	fmt.Fprintf(t.w, nameColumn, r.name)
}

func (t *table) cell(column, text string) {
	if column != t.columns[len(t.columns)-1] {
		text = fmt.Sprintf("%-*s", len(column)+2, text)
	}
	fmt.Fprint(t.w, text)
}

func (t *table) skip(column string) { t.cell(column, "-") }

func (t *table) add(column string, err error) {
	if err == nil {
		t.passed++
		t.cell(column, "ok")
		return
	}
	t.cell(column, "FAIL")
	failure := fmt.Sprintf("FAIL %s, %s:\n", t.rows[len(t.rows)-1].name, column)
	for line := range strings.SplitSeq(err.Error(), "\n") {
		failure += "  " + names.Safe(line) + "\n"
	}
	t.failures = append(t.failures, failure)
}

func (t *table) finish() error {
	fmt.Fprintln(t.w)
	for _, r := range t.rows {
		fmt.Fprintf(t.w, nameColumn+"%s", r.name, r.purpose)
	}
	fmt.Fprintf(t.w, "\n\n%s%d of %d cases passed.", strings.Join(append(t.failures, ""), "\n"), t.passed, len(t.rows)*len(t.columns))
	if t.virtual {
		fmt.Fprint(t.w, " The GPU was virtual, so this says nothing of hardware.")
	}
	if _, err := fmt.Fprintln(t.w); err != nil || len(t.failures) == 0 {
		return err
	}
	return ErrFailed
}
