package memtrace

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/tool"
)

func TestADamagedTableOfAccessesIsRefused(t *testing.T) {
	for _, annotation := range []string{"", "\x81\xa7version\x02", "\x82\xa7version\x01\xa5sites\xdd\xff\xff\xff\xff"} {
		if _, _, err := new(Tool).sitesOf(&tool.Dispatch{Annotation: []byte(annotation)}); !errors.Is(err, errAnnotation) {
			t.Errorf("%q: %v", annotation, err)
		}
	}
}

type smallDisk struct {
	file *os.File
	room int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, err := d.file.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestATraceThatFillsTheDiskMakesRoomAndStillOpens(t *testing.T) {
	const room = 1 << 15
	dir := t.TempDir()
	if err := os.Mkdir(results.FilesFolder(dir), 0o777); err != nil {
		t.Fatal(err)
	}
	file := testkit.Must(os.Create(filepath.Join(results.FilesFolder(dir), trace.FileName)))
	w := trace.NewWriter(&smallDisk{file, room})
	locations := w.Define(trace.Kernel{Name: "k", Lanes: 32}, make([]results.Site, 1))
	row := trace.Row{Dispatch: new(trace.Dispatch), Location: &locations[0], Active: 1, Addresses: make([]uint64, 32)}
	for w.Begin(row.Dispatch); w.Err() == nil; row.Wave++ {
		w.Write(&row)
		w.Flush()
	}
	if err := (&Tool{file: file, writer: w}).Finish(results.New(results.GPU{})); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("it finished with %v", err)
	}
	if size := testkit.Must(os.Stat(file.Name())).Size(); size != room-room/8 {
		t.Errorf("the trace keeps %d of %d bytes", size, room)
	}
	var rows uint64
	for got, err := range testkit.Must(trace.Open([]results.Part{{Dir: dir}})).Rows() {
		if err != nil || got.Wave != rows {
			t.Fatalf("row %d is %+v: %v", rows, got, err)
		}
		rows++
	}
	if rows < row.Wave*3/4 {
		t.Errorf("%d of %d rows can be read", rows, row.Wave)
	}
}
