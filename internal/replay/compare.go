package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/wavegraft/wavegraft/internal/dump"
)

// Tolerance lets a value differ from the captured one by Absolute plus Relative times the captured
// one's magnitude. It applies to memory that has a type. The zero Tolerance asks for equal bits.
type Tolerance struct{ Relative, Absolute float64 }

// Comparison is how memory after the first launch relates to the captured result.
type Comparison struct {
	Equal       bool         `json:"equal"`
	Buffers     int          `json:"buffers"`
	Bytes       uint64       `json:"bytes"`
	Tolerated   uint64       `json:"tolerated"` // values that differ within the tolerance
	Differences []Difference `json:"differences"`
}

// Difference describes a buffer that differs.
type Difference struct {
	Buffer   string   `json:"buffer"`
	Type     string   `json:"type"`
	Elements uint64   `json:"elements"`
	Count    uint64   `json:"count"`
	First    Mismatch `json:"first"`
	Worst    Mismatch `json:"worst"`
}

// Mismatch is one value. Numbers are text, since JSON has no NaN.
type Mismatch struct {
	Index    uint64 `json:"index"`
	Offset   uint64 `json:"offset"`
	Got      string `json:"got"`
	Want     string `json:"want"`
	Distance string `json:"distance"`
}

// checkComparable finds out before the launch whether the comparison can be made.
func (r *replay) checkComparable() error {
	switch {
	case !r.dump.Captured:
		return fmt.Errorf("--compare: %s holds no result; 'wavegraft capture' writes dumps that do", r.dump.Dir)
	case !r.dump.Finished:
		return fmt.Errorf("--compare: %s holds no result, because the captured launch did not finish", r.dump.Dir)
	}
	for id := range r.Types.byID {
		if !slices.ContainsFunc(r.dump.Regions, func(r *dump.Region) bool { return r.ID == id }) {
			return fmt.Errorf("--type: %s has no allocation %d", r.dump.Dir, id)
		}
	}
	return nil
}

func (m *image) compare() (*Comparison, error) {
	c := &Comparison{Differences: []Difference{}}
	var largest uint64
	for _, p := range m.pieces {
		largest = max(largest, p.size)
	}
	buffer := make([]byte, min(largest, chunkSize))
	for _, p := range m.pieces {
		if p.region.Outcome == dump.Unknown {
			m.say("warning: %s is not compared: the program freed it before the launch ended", p.name)
		} else if p.size > 0 {
			if err := m.comparePiece(p, c, buffer); err != nil {
				return nil, err
			}
		}
	}
	c.Equal = len(c.Differences) == 0
	return c, nil
}

func (m *image) comparePiece(p *piece, c *Comparison, buffer []byte) error {
	file, err := os.Open(m.dump.Path(p.region.AfterFile()))
	if err != nil {
		return err
	}
	defer file.Close()
	t := tally{element: cmp.Or(m.Types.byID[p.region.ID], m.Types.all, word), worst: -1}
	if t.element != word {
		t.Tolerance = m.Tolerance
	}
	err = m.each(p, func(offset uint64, got []byte) error {
		want := buffer[:len(got)]
		if err := readAt(file, want, p.offset+offset); err != nil {
			return err
		}
		t.add(offset, got, want)
		return nil
	})
	c.Buffers, c.Bytes, c.Tolerated = c.Buffers+1, c.Bytes+p.size, c.Tolerated+t.tolerated
	if size := uint64(t.element.size); t.count > 0 {
		c.Differences = append(c.Differences, Difference{p.name, t.element.name, (p.size + size - 1) / size, t.count,
			t.describe(t.firstAt), t.describe(t.worstAt)})
	}
	return err
}

// tally gathers the differences in one buffer.
type tally struct {
	Tolerance
	element          *element
	count, tolerated uint64
	firstAt, worstAt pair
	worst            float64
}

type pair struct{ offset, got, want uint64 }

func (t *tally) add(offset uint64, got, want []byte) {
	const stride = 512 // most of a buffer is usually equal
	for start := 0; start < len(got); start += stride {
		end := min(start+stride, len(got))
		if bytes.Equal(got[start:end], want[start:end]) {
			continue
		}
		for i := start; i < end; i += t.element.size {
			if p := (pair{offset + uint64(i), t.element.bits(got[i:]), t.element.bits(want[i:])}); p.got != p.want {
				t.judge(p, i+t.element.size <= end)
			}
		}
	}
}

// judge takes two values whose bits differ. Bytes that are left over at a buffer's end get no tolerance.
func (t *tally) judge(p pair, whole bool) {
	distance := t.element.distance(p.got, p.want)
	near := distance == 0 || !math.IsInf(distance, 0) && distance <= t.Absolute+t.Relative*math.Abs(t.element.value(p.want))
	if near && whole && t.Tolerance != (Tolerance{}) {
		t.tolerated++
		return
	}
	if t.count++; t.count == 1 {
		t.firstAt = p
	}
	if distance > t.worst {
		t.worst, t.worstAt = distance, p
	}
}

func (t *tally) describe(p pair) Mismatch {
	e := t.element
	return Mismatch{p.offset / uint64(e.size), p.offset, e.format(p.got), e.format(p.want), fmt.Sprintf("%.6g", e.distance(p.got, p.want))}
}
