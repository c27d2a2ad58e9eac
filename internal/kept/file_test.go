package kept

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

func TestOnlyARunThatDidNotEndMayLeaveAFileCutShort(t *testing.T) {
	const whole = `{"version":1}` + "\n" + `{"kernel":"k"}` + "\n"
	for _, c := range []struct {
		text       string
		complete   bool
		dispatches int
		failure    string
	}{
		{whole, true, 1, ""},
		{whole + `{"kern`, false, 1, ""},
		{whole + `{"kern`, true, 1, "timeline.jsonl.zst is damaged"},
		{"", false, 0, ""},
		{"", true, 0, "timeline.jsonl.zst is damaged"},
		{`{"version":2}` + "\n[]\n", true, 0, "timeline.jsonl.zst comes from a newer wavegraft"},
	} {
		part := results.Part{Dir: t.TempDir(), Complete: c.complete}
		folder, packed := results.FilesFolder(part.Dir), testkit.Must(zstd.NewWriter(nil)).EncodeAll([]byte(c.text), nil)
		if err := errors.Join(os.Mkdir(folder, 0o777), os.WriteFile(filepath.Join(folder, string(Timeline)), packed, 0o666)); err != nil {
			t.Fatal(err)
		}
		dispatches := 0
		err := Timeline.Read(part, func(*Dispatch) error { dispatches++; return nil })
		if dispatches != c.dispatches || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%+v: read %d: %v", c, dispatches, err)
		}
	}
}
