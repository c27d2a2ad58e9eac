package trace

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/wavegraft/wavegraft/results"
)

const (
	blockSize     = 128 << 10 // of events, which is the most that a crash loses
	sitesPerFrame = 256
)

// Writer writes a trace in constant memory. After a failure it writes no more, and what it wrote
// before can be read. It is not safe for concurrent use.
type Writer struct {
	to             io.Writer
	packer         *zstd.Encoder
	events, packed []byte
	dispatches     uint64
	err            error
	history
}

// NewWriter starts a trace.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{to: to}
	w.packer, w.err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*blockSize))
	if w.err == nil {
		_, w.err = to.Write(le.AppendUint32([]byte(magic), Version))
	}
	return w
}

// Err returns the first failure.
func (w *Writer) Err() error { return w.err }

func (w *Writer) frame(kind byte, content []byte) {
	if w.err == nil {
		w.packed = w.packer.EncodeAll(content, append(w.packed[:0], kind, 0, 0, 0, 0))
		le.PutUint32(w.packed[1:], uint32(len(w.packed)-frameHeader))
		_, w.err = w.to.Write(w.packed)
	}
}

// Define returns the locations for a kernel's sites, for rows to refer to.
func (w *Writer) Define(kernel Kernel, sites []results.Site) []Location {
	locations := make([]Location, len(sites))
	for i, site := range sites {
		locations[i], w.shapes = Location{len(w.shapes), &kernel, site}, append(w.shapes, nil)
	}
	for some := range slices.Chunk(sites, sitesPerFrame) {
		text, _ := json.Marshal(locationTable{kernel, some}) // strings and integers always can be
		w.frame(locationsFrame, text)
	}
	return locations
}

func (w *Writer) event(kind byte, d *Dispatch, numbers ...uint64) {
	if len(w.events) >= blockSize {
		w.Flush()
	}
	w.events = binary.AppendUvarint(append(w.events, kind), d.key)
	for _, n := range numbers {
		w.events = binary.AppendUvarint(w.events, n)
	}
}

// Begin comes before all else that concerns a dispatch.
func (w *Writer) Begin(d *Dispatch) {
	w.dispatches++
	d.key = w.dispatches
	text, _ := json.Marshal(d) // as above
	w.event(beginEvent, d, uint64(len(text)))
	w.events = append(w.events, text...)
}

// End comes after a dispatch's last row.
func (w *Writer) End(d *Dispatch) { w.event(endEvent, d) }

// Reach comes before a dispatch's first row that has an address in the allocation.
func (w *Writer) Reach(d *Dispatch, a Allocation) {
	w.event(allocationEvent, d, a.ID, a.Address, a.Size)
}

// SetApertures comes before a dispatch's flat accesses.
func (w *Writer) SetApertures(d *Dispatch, a Apertures) {
	if d.Apertures != a {
		d.Apertures = a
		w.event(aperturesEvent, d, uint64(a.Shared), uint64(a.Scratch))
	}
}

// Write adds a row. The addresses of lanes that are not active are ignored.
func (w *Writer) Write(r *Row) {
	if len(w.events) >= blockSize {
		w.Flush()
	}
	start, flags, s := len(w.events), byte(0), w.shapeOf(r.Location.ID)
	out := binary.AppendUvarint(append(w.events, 0), uint64(r.Location.ID))
	if r.Dispatch.key != w.dispatch {
		out, flags = binary.AppendUvarint(out, r.Dispatch.key), flags|newDispatch
	}
	if r.Wave != w.wave {
		out, flags = binary.AppendVarint(out, int64(r.Wave-w.wave)), flags|newWave
	}
	if r.Place != w.place {
		out, flags = binary.AppendUvarint(out, r.Place.pack()), flags|newPlace
	}
	if r.Active != s.active {
		out, flags = le.AppendUint64(out, r.Active), flags|newActive
	}
	first := r.Addresses[firstLane(r.Active)]
	out = binary.AppendVarint(binary.AppendVarint(out, int64(r.Time-w.time)), int64(first-s.first))
	w.dispatch, w.wave, w.place, w.time, s.active, s.first = r.Dispatch.key, r.Wave, r.Place, r.Time, r.Active, first

	var changed uint64
	for lane, address := range r.Lanes() {
		changed |= s.distances[lane] ^ (address - first)
		s.distances[lane] = address - first
	}
	if changed != 0 || flags&newActive != 0 {
		if stride, ok := strideOf(r); ok {
			out, flags = binary.AppendVarint(out, stride), flags|strided
		} else {
			out, flags = appendDistances(out, r), flags|listed
		}
	}
	out[start], w.events = flags, out
}

func strideOf(r *Row) (stride int64, ok bool) {
	first := firstLane(r.Active)
	if others := r.Active & (r.Active - 1); others != 0 {
		second := firstLane(others)
		stride = int64(r.Addresses[second]-r.Addresses[first]) / int64(second-first)
	}
	for lane, address := range r.Lanes() {
		if address != r.Addresses[first]+uint64(stride*int64(lane-first)) {
			return 0, false
		}
	}
	return stride, true
}

func appendDistances(out []byte, r *Row) []byte {
	first := firstLane(r.Active)
	before := r.Addresses[first]
	for lane, address := range r.Lanes() {
		if lane != first {
			out, before = binary.AppendVarint(out, int64(address-before)), address
		}
	}
	return out
}

// Flush writes out the events that are held back.
func (w *Writer) Flush() {
	if len(w.events) > 0 {
		w.frame(eventsFrame, w.events)
		w.events = w.events[:0]
	}
}

// Close marks the trace as whole, and returns the first failure. It does not close what the trace is written to.
func (w *Writer) Close() error {
	w.Flush()
	w.frame(lastFrame, nil)
	return w.err
}
