package trace

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// seen is a row that outlives the reader's next step.
type seen struct {
	Kernel      string
	Site        results.Site
	Dispatch    uint64
	Apertures   Apertures
	Allocations int
	Wave, Time  uint64
	Place       Place
	Active      uint64
	Addresses   []uint64
}

func see(r *Row) seen {
	d := r.Dispatch
	return seen{r.Location.Kernel.Name, r.Location.Site, d.Number, d.Apertures, len(d.Allocations), r.Wave, r.Time, r.Place, r.Active, slices.Clone(r.Addresses)}
}

// writeRandom writes rows of every shape for two dispatches that overlap, and flushes now and then.
func writeRandom(w *Writer, seed uint64, rows int) (written []seen) {
	random := rand.New(rand.NewPCG(seed, 1))
	var dispatches [2]Dispatch
	var locations [2][]Location
	for i, kernel := range []Kernel{{Name: "wide", Lanes: 64}, {Name: "narrow", Lanes: 32}} {
		dispatches[i] = Dispatch{Number: uint64(i), Kernel: kernel.Name}
		locations[i] = w.Define(kernel, []results.Site{{Address: 8, Space: "global"}, {Address: 8, Part: 1, Space: "flat"}})
		w.Begin(&dispatches[i])
	}
	for range rows {
		i := random.IntN(2)
		d, location := &dispatches[i], &locations[i][random.IntN(2)]
		switch random.IntN(40) {
		case 0:
			w.SetApertures(d, Apertures{random.Uint32(), random.Uint32()})
		case 1:
			d.Allocations = append(d.Allocations, Allocation{1, 2, 3})
			w.Reach(d, Allocation{1, 2, 3})
		case 2:
			w.Flush()
		}
		lanes := location.Kernel.Lanes
		active := []uint64{^uint64(0), ^uint64(0), random.Uint64() | 1<<7, 1 << random.IntN(lanes)}[random.IntN(4)] & (1<<lanes - 1)
		r := Row{d, location, random.Uint64N(3) << random.IntN(64), random.Uint64(), unpackPlace(random.Uint64N(3) * random.Uint64()), active, make([]uint64, lanes)}
		base, stride, shape := random.Uint64()>>random.IntN(64), []uint64{0, 4, 4, ^uint64(7), 1 << 63}[random.IntN(5)], random.IntN(4)
		for lane := range r.Lanes() {
			r.Addresses[lane] = base + []uint64{stride * uint64(lane), stride * uint64(lane), uint64(lane/8*999 + lane%8), random.Uint64()}[shape]
		}
		w.Write(&r)
		written = append(written, see(&r))
	}
	return written
}

func store(t testing.TB, dir string, file []byte) []results.Part {
	t.Helper()
	if err := errors.Join(os.MkdirAll(results.FilesFolder(dir), 0o755), os.WriteFile(filepath.Join(results.FilesFolder(dir), FileName), file, 0o644)); err != nil {
		t.Fatal(err)
	}
	return []results.Part{{Dir: dir}}
}

func readAll(parts []results.Part) (*Trace, []seen, error) {
	t, err := Open(parts)
	if err != nil {
		return nil, nil, err
	}
	var rows []seen
	for row, err := range t.Rows() {
		if err != nil {
			return t, rows, err
		}
		rows = append(rows, see(row))
	}
	return t, rows, nil
}

func randomFile(t testing.TB, seed uint64, rows int) ([]byte, []seen) {
	var file bytes.Buffer
	w := NewWriter(&file)
	written := writeRandom(w, seed, rows)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes(), written
}

func TestRowsComeBackAsTheyWereWritten(t *testing.T) {
	first, want := randomFile(t, 1, 5000)
	second, more := randomFile(t, 2, 50)
	trace, got, err := readAll(slices.Concat(store(t, t.TempDir(), first), []results.Part{{Dir: t.TempDir()}}, store(t, t.TempDir(), second)))
	if err != nil || !reflect.DeepEqual(got, slices.Concat(want, more)) {
		t.Fatalf("%d rows of %d came back, or not unchanged: %v", len(got), len(want)+len(more), err)
	}
	if l := trace.Locations; len(l) != 4 || len(trace.Cut) != 0 || l[1].Kernel.Name != "narrow" || l[1].Part != 1 || l[1].ID != 1 {
		t.Errorf("two runs of one program have the locations %v, and %v are cut", l, trace.Cut)
	}
}

func TestACutFileGivesTheRowsBeforeTheCut(t *testing.T) {
	file, want := randomFile(t, 3, 200)
	dir, most := t.TempDir(), 0
	for size := 0; size < len(file); size += 1 + min(size, len(file)-size)/40 {
		trace, got, err := readAll(store(t, dir, file[:size]))
		if err != nil || len(trace.Cut) != 1 || len(got) < most || len(got) > 0 && !reflect.DeepEqual(got, want[:len(got)]) {
			t.Fatalf("cut to %d bytes, the file gives %d rows after %d: %v", size, len(got), most, err)
		}
		most = len(got)
	}
	if most != len(want) {
		t.Errorf("without its last byte, the file gives %d rows of %d", most, len(want))
	}
}

type smallDisk struct {
	bytes.Buffer
	room int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestAFullDiskIsReportedAndKeepsWhatWasWritten(t *testing.T) {
	disk := &smallDisk{room: 50_000}
	w := NewWriter(disk)
	want := writeRandom(w, 4, 2000)
	_, got, err := readAll(store(t, t.TempDir(), disk.Bytes()))
	if !errors.Is(w.Close(), syscall.ENOSPC) || err != nil || len(got) < 100 || !reflect.DeepEqual(got, want[:len(got)]) {
		t.Errorf("writing ended with %v, and reading with %v after %d rows", w.Err(), err, len(got))
	}
}

func TestBadFilesAreNamedWithTheCause(t *testing.T) {
	file, _ := randomFile(t, 5, 100)
	changed := func(at int) []byte {
		copied := slices.Clone(file)
		copied[at]++
		return copied
	}
	for want, file := range map[string][]byte{
		"not a trace": []byte("time,location\n"), "version 2": changed(len(magic)), "damaged at byte 20": changed(headerSize), "damaged at": changed(len(file) - 40),
	} {
		if _, _, err := readAll(store(t, t.TempDir(), file)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), FileName) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Open([]results.Part{{Dir: t.TempDir()}}); !errors.Is(err, ErrNone) {
		t.Errorf("with no file: %v", err)
	}
}

func FuzzFile(f *testing.F) {
	file, _ := randomFile(f, 6, 20)
	f.Add(file)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, file []byte) { _, _, _ = readAll(store(t, dir, file)) })
}

// FuzzEvents starts behind zstd's checksum, which keeps most of FuzzFile's inputs from the events.
func FuzzEvents(f *testing.F) {
	var file bytes.Buffer
	w := NewWriter(&file)
	writeRandom(w, 7, 12)
	f.Add(slices.Clone(w.events))
	f.Fuzz(func(t *testing.T, events []byte) {
		d := decoder{in: events, running: map[uint64]*Dispatch{}}
		for _, lanes := range []int{64, 64, 32, 32} {
			d.locations, d.shapes = append(d.locations, &Location{Kernel: &Kernel{Lanes: lanes}}), append(d.shapes, nil)
		}
		for row, _ := d.next(); row != nil; row, _ = d.next() {
			if row.Dispatch == nil || row.Active == 0 || row.Active>>len(row.Addresses) != 0 {
				t.Fatalf("the row %+v breaks its promises", row)
			}
		}
	})
}

// writeStrided imitates a large GPU, on which thousands of waves take turns in no order. The emulator's are kinder.
func writeStrided(w *Writer, rows int, also func(*Row)) {
	const resident, accesses = 8192, 6
	random, d := rand.New(rand.NewPCG(1, 1)), &Dispatch{}
	locations := w.Define(Kernel{Name: "k", Lanes: 64}, []results.Site{{Part: 0}, {Part: 1}, {Part: 2}})
	w.Begin(d)
	var waves [resident]struct{ number, step uint64 }
	next, r := uint64(0), Row{Dispatch: d, Active: ^uint64(0), Addresses: make([]uint64, 64)}
	for i := range rows {
		slot := random.IntN(resident)
		wave := &waves[slot]
		if wave.step%accesses == 0 {
			wave.number, next = next, next+1
		}
		r.Location, r.Wave, r.Time = &locations[wave.step%3], wave.number, uint64(i*3+random.IntN(200))
		r.Place = Place{uint8(slot % 8), uint8(slot / 8 % 4), uint8(slot / 32 % 8), uint8(slot / 256 % 4), uint8(slot / 1024)}
		for lane := range r.Addresses {
			r.Addresses[lane] = 0x7f00_0000_0000 + wave.step%3<<34 + wave.step%accesses/3<<30 + (64*wave.number+uint64(lane))*4
		}
		wave.step++
		w.Write(&r)
		also(&r)
	}
}

func TestStridedRowsTakeAtMost16Bytes(t *testing.T) {
	const rows = 100_000
	var file bytes.Buffer
	w := NewWriter(&file)
	writeStrided(w, rows, func(*Row) {})
	if err := w.Close(); err != nil || file.Len() > 16*rows {
		t.Errorf("%d rows take %d bytes: %v", rows, file.Len(), err)
	}
}

// BenchmarkStridedRows writes a million rows. Its peer is zstd over the rows' plain bytes.
func BenchmarkStridedRows(b *testing.B) {
	const rows = 1_000_000
	var file, plain bytes.Buffer
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			file.Reset()
			w := NewWriter(&file)
			writeStrided(w, rows, func(*Row) {})
			w.Flush()
		}
		b.ReportMetric(float64(file.Len())/rows, "bytes/row")
	})
	b.Run("read", func(b *testing.B) {
		trace := testkit.Must(Open(store(b, b.TempDir(), file.Bytes())))
		for b.Loop() {
			for _, err := range trace.Rows() {
				if err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Run("zstd", func(b *testing.B) {
		for b.Loop() {
			plain.Reset()
			packer, row := testkit.Must(zstd.NewWriter(&plain, zstd.WithEncoderLevel(zstd.SpeedFastest))), []byte{}
			writeStrided(NewWriter(new(bytes.Buffer)), rows, func(r *Row) {
				row = le.AppendUint64(le.AppendUint64(le.AppendUint64(row[:0], r.Time), r.Wave), r.Place.pack())
				for _, address := range r.Addresses {
					row = le.AppendUint64(row, address)
				}
				testkit.Must(packer.Write(row))
			})
			_ = packer.Close() // a buffer takes everything
		}
		b.ReportMetric(float64(plain.Len())/rows, "bytes/row")
	})
}
