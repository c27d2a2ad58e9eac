package report

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

func openTrace(s *results.Stored, o Options) (*trace.Trace, error) {
	t, err := trace.Open(s.Parts)
	if errors.Is(err, trace.ErrNone) && s.Complete && slices.Contains(s.Tools, "memtrace") && len(s.Kernels) == 0 {
		return new(trace.Trace), nil // the program launched nothing
	}
	if err != nil {
		return nil, err
	}
	if o.Warn != nil {
		for _, path := range t.Cut {
			o.Warn(path + " is cut short: the run did not write it to its end")
		}
	}
	return t, nil
}

// Locations writes a line for each traced access: id, kernel, source, space and kind.
func Locations(w io.Writer, s *results.Stored, o Options) error {
	t, err := openTrace(s, o)
	if err != nil {
		return err
	}
	const gap = "     "
	if o.Header {
		if _, err := fmt.Fprintln(w, strings.Join([]string{"id", "kernel", "source", "space", "kind"}, gap)); err != nil {
			return err
		}
	}
	for _, l := range t.Locations {
		source := fmt.Sprintf("%s:%d:%d", word(l.File), l.Line, l.Column)
		if l.File == "" {
			source = fmt.Sprintf("unknown:%d:0", l.ID)
		}
		columns := []string{strconv.Itoa(l.ID), word(l.Kernel.Name), source, word(strings.ToUpper(l.Space)), word(strings.ToUpper(l.Kind))}
		if _, err := fmt.Fprintln(w, strings.Join(columns, gap)); err != nil {
			return err
		}
	}
	return nil
}

// word escapes white space too, which would start another column.
func word(text string) string {
	var escaped strings.Builder
	for _, r := range names.Safe(text) {
		switch {
		case r == ' ':
			escaped.WriteString(`\x20`)
		case unicode.IsSpace(r):
			fmt.Fprintf(&escaped, `\u%04x`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// CSV writes a row for each access of each wave.
func CSV(w io.Writer, s *results.Stored, o Options) error {
	t, err := openTrace(s, o)
	if err != nil {
		return err
	}
	lanes, dies := 0, false
	for _, l := range t.Locations {
		lanes, dies = max(lanes, l.Kernel.Lanes), dies || l.Kernel.Dies
	}
	if o.Header {
		if _, err := io.WriteString(w, csvHeader(lanes, dies)); err != nil {
			return err
		}
	}
	var line []byte
	for row, err := range t.Rows() {
		if err == nil {
			line = appendRow(line[:0], row, dies)
			_, err = w.Write(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func csvHeader(lanes int, dies bool) string {
	columns := []string{"time", "location", "wave_slot", "simd", "compute_unit", "shader_engine"}
	if dies {
		columns = append(columns, "die")
	}
	for lane := range lanes {
		columns = append(columns, "lane"+strconv.Itoa(lane))
	}
	return strings.Join(columns, ",") + "\n"
}

// appendRow needs no quoting, as every cell is a number.
func appendRow(line []byte, r *trace.Row, dies bool) []byte {
	line = strconv.AppendInt(append(strconv.AppendUint(line, r.Time, 10), ','), int64(r.Location.ID), 10)
	place := []uint8{r.Place.Slot, r.Place.SIMD, r.Place.ComputeUnit, r.Place.Engine, r.Place.Die}
	if !dies {
		place = place[:4]
	}
	for _, n := range place {
		line = strconv.AppendUint(append(line, ','), uint64(n), 10)
	}
	for lane, address := range r.Addresses {
		line = strconv.AppendUint(append(line, ",0x"...), address, 16)
		if address == 0 && r.Active>>lane&1 != 0 { // the start of LDS or scratch is not a lane that is off
			line = append(line, '0')
		}
	}
	return append(line, '\n')
}
