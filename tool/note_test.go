package tool

import (
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

// version1 is the note of a kernel k with one block, as format 1 stores it. It must always open.
const version1 = "\x83\xa7version\x01\xa5tools\x91\xa6blocks\xa7kernels\x81\xa1k" +
	"\x8a\xa5slots\x01\xa6totals\xcd\x50\x00\xa5waves\x00\xa9uncounted\xff\xabstack_limit\xff" +
	"\xa4cost\x94\x92\x02\x03\x92\x08\x0a\x92\x00\x00\x92\x0a\x0a\xa9functions\x91\xa1k" +
	"\xa6blocks\x93\xcd\x10\x00\x05\x00\xa5edges\x96\x01\x00\xff\x00\x01\x00\xa7tallies\xc0"

func TestFormat1Opens(t *testing.T) {
	l, tools, err := readNote([]byte(version1), "k")
	if err != nil || len(tools.Tools) != 1 || tools.Tools[0] != "blocks" || l.Totals != 0x5000 || l.Blocks[0] != 0x1000 {
		t.Fatalf("got %+v for %v: %v", l, tools, err)
	}
	if counts, err := l.solve([]uint64{7}); err != nil || counts[0] != 7 {
		t.Errorf("7 waves gave %v: %v", counts, err)
	}
}

func TestUnreadableNotesSayWhy(t *testing.T) {
	newer, err := msgpack.Marshal(map[string]any{"version": noteVersion + 1, "kernels": "anything"})
	if err != nil {
		t.Fatal(err)
	}
	for data, want := range map[string]string{
		string(newer):                           "newer wavegraft",
		version1[:60]:                           "damaged",
		"\x81\xa9libraries\xdd\xff\xff\xff\xff": "damaged", // four billion of them
		strings.Replace(version1, "waves\x00", "waves\x09", 1): "damaged",
	} {
		if _, _, err := readNote([]byte(data), "k"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func FuzzNote(f *testing.F) {
	f.Add([]byte(version1))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, _, err := readNote(data, "k")
		if err != nil || l == nil {
			return
		}
		if counts, err := l.solve(make([]uint64, l.Slots)); err == nil && len(counts) < len(l.Blocks)/3 {
			t.Errorf("%d counts for %d blocks", len(counts), len(l.Blocks)/3)
		}
	})
}
