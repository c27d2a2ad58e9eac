package trace

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/wavegraft/wavegraft/results"
)

var errEvent = errors.New("an event makes no sense")

// decoder turns the events of one file into rows.
type decoder struct {
	history
	part      *results.Part
	locations []*Location // by their number in the file
	running   map[uint64]*Dispatch

	in        []byte
	bad       bool
	row       Row
	addresses [MaxLanes]uint64
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.in)
	d.in, d.bad = d.in[max(n, 0):], d.bad || n <= 0
	return v
}

func (d *decoder) difference() uint64 {
	v := d.number()
	return v>>1 ^ -(v & 1)
}

func (d *decoder) bytes(n uint64) []byte {
	if n > uint64(len(d.in)) {
		d.bad = true
		return make([]byte, 8)
	}
	taken := d.in[:n]
	d.in = d.in[n:]
	return taken
}

// next returns the next row of d.in, or nil at its end.
func (d *decoder) next() (*Row, error) {
	for len(d.in) > 0 && !d.bad {
		if kind := d.bytes(1)[0]; kind > allFlags {
			d.note(kind)
		} else if d.readRow(kind); !d.bad {
			return &d.row, nil
		}
	}
	if d.bad {
		return nil, errEvent
	}
	return nil, nil
}

// note takes in an event that is no row.
func (d *decoder) note(kind byte) {
	key := d.number()
	switch dispatch := d.running[key]; {
	case kind == beginEvent:
		dispatch = &Dispatch{Part: d.part}
		d.running[key] = dispatch
		if json.Unmarshal(d.bytes(d.number()), dispatch) != nil {
			d.bad = true
		}
	case dispatch == nil:
		d.bad = true
	case kind == endEvent:
		delete(d.running, key)
	case kind == allocationEvent:
		a := Allocation{d.number(), d.number(), d.number()}
		dispatch.Allocations = slices.Insert(dispatch.Allocations, dispatch.firstAfter(a.Address), a)
	case kind == aperturesEvent:
		dispatch.Apertures = Apertures{uint32(d.number()), uint32(d.number())}
	default:
		d.bad = true
	}
}

func (d *decoder) readRow(flags byte) {
	index := d.number()
	if index >= uint64(len(d.locations)) {
		d.bad = true
		return
	}
	location, s := d.locations[index], d.shapeOf(int(index))
	if flags&newDispatch != 0 {
		d.dispatch = d.number()
	}
	if flags&newWave != 0 {
		d.wave += d.difference()
	}
	if flags&newPlace != 0 {
		d.place = unpackPlace(d.number())
	}
	if flags&newActive != 0 {
		s.active = le.Uint64(d.bytes(8))
	}
	d.time += d.difference()
	s.first += d.difference()
	d.row = Row{d.running[d.dispatch], location, d.wave, d.time, d.place, s.active, d.addresses[:location.Kernel.Lanes]}
	if d.row.Dispatch == nil || s.active == 0 || s.active>>location.Kernel.Lanes != 0 {
		d.bad = true
		return
	}
	d.readDistances(flags, s)
	clear(d.row.Addresses)
	for lane := range d.row.Lanes() {
		d.row.Addresses[lane] = s.first + s.distances[lane]
	}
}

func (d *decoder) readDistances(flags byte, s *shape) {
	switch first := firstLane(s.active); {
	case flags&strided != 0:
		stride := d.difference()
		for lane := range d.row.Lanes() {
			s.distances[lane] = stride * uint64(lane-first)
		}
	case flags&listed != 0:
		var distance uint64
		for lane := range d.row.Lanes() {
			if lane != first {
				distance += d.difference()
			}
			s.distances[lane] = distance
		}
	}
}
