package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// Perfetto writes the dispatches in the Trace Event Format: a process for each rank, a track for
// each of its queues, and a slice for each dispatch.
func Perfetto(w io.Writer, s *results.Stored) error {
	t := &eventWriter{out: w, encoder: json.NewEncoder(w), origin: math.MaxInt64, titles: make(map[string]string)}
	for _, part := range s.Parts {
		err := kept.Timeline.Read(part, func(d *kept.Dispatch) error {
			t.origin = min(t.origin, d.Start)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if t.origin == math.MaxInt64 {
		return errors.New("these results hold no timeline of dispatches: record them with 'wavegraft run -o DIR'")
	}
	about, _ := json.Marshal(map[string]any{ // plain values
		"version": results.Version, "gpu": s.GPU.Target, "virtual": s.GPU.Virtual, "complete": s.Complete, "origin_unix_ns": fmt.Sprint(t.origin),
	})
	if _, err := fmt.Fprintf(w, `{"displayTimeUnit":"ns","otherData":%s,"traceEvents":[`+"\n", about); err != nil {
		return err
	}
	for i, part := range s.Parts {
		if err := t.part(i+1, part, s.GPU); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, "]}\n")
	return err
}

type eventWriter struct {
	out     io.Writer
	encoder *json.Encoder
	origin  int64
	titles  map[string]string // by kernel
	started bool
	tracks  int
	err     error
}

type event struct {
	Name     string      `json:"name"`
	Category string      `json:"cat,omitempty"`
	Phase    string      `json:"ph"`
	Process  int         `json:"pid"`
	Track    int         `json:"tid"`
	Time     json.Number `json:"ts,omitempty"`
	Duration json.Number `json:"dur,omitempty"`
	Args     any         `json:"args"`
}

type dispatchArgs struct {
	Kernel       string    `json:"kernel"`
	Rank         *int      `json:"rank,omitempty"`
	Grid         [3]uint32 `json:"grid"`
	Group        [3]uint16 `json:"group"`
	Waves        uint64    `json:"waves"`
	Instrumented bool      `json:"instrumented"`
	Note         string    `json:"note,omitempty"`
}

func (t *eventWriter) emit(e event) {
	if t.started && t.err == nil {
		_, t.err = io.WriteString(t.out, ",")
	}
	if t.started = true; t.err == nil {
		t.err = t.encoder.Encode(e)
	}
}

func microseconds(nanoseconds int64) json.Number {
	return json.Number(fmt.Sprintf("%d.%03d", uint64(nanoseconds)/1000, uint64(nanoseconds)%1000))
}

type queueKey struct{ pid, gpu, queue int }

// track is a row of the timeline. Slices in one must not overlap, so a queue whose dispatches do has several.
type track struct {
	id        int
	busyUntil int64
}

func (t *eventWriter) part(process int, part results.Part, gpu results.GPU) error {
	title, rank := names.Safe(part.Dir), (*int)(nil)
	if part.Rank != results.NoRank {
		title, rank = fmt.Sprint("rank ", part.Rank), &part.Rank
	}
	if gpu.Virtual {
		title += " (virtual GPU: the times are the emulator's)"
	}
	if !part.Complete {
		title += " (incomplete)"
	}
	t.emit(event{Name: "process_name", Phase: "M", Process: process, Args: map[string]string{"name": title}})
	t.emit(event{Name: "process_sort_index", Phase: "M", Process: process, Args: map[string]int{"sort_index": process}})
	queues := make(map[queueKey][]*track)
	return kept.Timeline.Read(part, func(d *kept.Dispatch) error {
		key := queueKey{d.PID, d.GPU, d.Queue}
		i := slices.IndexFunc(queues[key], func(row *track) bool { return row.busyUntil <= d.Start })
		if i < 0 {
			i = len(queues[key])
			queues[key] = append(queues[key], t.newTrack(process, key, i))
		}
		row := queues[key][i]
		row.busyUntil = max(d.Start, d.End)
		if t.titles[d.Kernel] == "" {
			t.titles[d.Kernel] = names.Short(d.Kernel, nameWidth)
		}
		args := dispatchArgs{d.Kernel, rank, d.Grid, d.Group, d.Waves, d.Instrumented, ""}
		if d.End == 0 {
			args.Note = "the GPU's timestamps never arrived: this marks the launch"
		}
		t.emit(event{t.titles[d.Kernel], "dispatch", "X", process, row.id, microseconds(d.Start - t.origin), microseconds(row.busyUntil - d.Start), args})
		return t.err
	})
}

func (t *eventWriter) newTrack(process int, key queueKey, earlier int) *track {
	// Perfetto takes a thread whose number equals a process's for that process's main thread.
	const firstTrack = 1 << 24
	t.tracks++
	name := fmt.Sprintf("GPU %d queue %d (pid %d)", key.gpu, key.queue, key.pid)
	if earlier > 0 {
		name += ", overlapping"
	}
	t.emit(event{Name: "thread_name", Phase: "M", Process: process, Track: firstTrack + t.tracks, Args: map[string]string{"name": name}})
	return &track{id: firstTrack + t.tracks}
}
