package selftest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

func differ[T comparable](what string, got, want T) error {
	if got == want {
		return nil
	}
	return fmt.Errorf("%s: %v, not %v", what, got, want)
}

func (s *subject) checkOutput(path string) error {
	data, err := os.ReadFile(path)
	if err != nil || len(data) != 4*len(s.want.output) {
		return errors.Join(err, differ("bytes of output", len(data), 4*len(s.want.output)))
	}
	var first error
	wrong := 0
	for item, want := range s.want.output {
		if got := binary.LittleEndian.Uint32(data[4*item:]); got != want {
			if wrong++; first == nil {
				first = fmt.Errorf("the first is that of lane %d in wave %d: %#x, not %#x", item%s.lanes, item/s.lanes, got, want)
			}
		}
	}
	if first != nil {
		return fmt.Errorf("%d of %d results are wrong; %w", wrong, len(s.want.output), first)
	}
	return nil
}

// checks holds what each tool must report beyond the dispatch and its waves.
var checks = map[string]func(*subject, *results.Stored) error{
	"blocks":       (*subject).checkBlocks,
	"stress-spill": (*subject).checkBlocks,
	"opcodes":      (*subject).checkOpcodes,
	"divergence":   (*subject).checkDivergence,
	"memtrace":     (*subject).checkTrace,
	"memcheck":     (*subject).checkErrors,
}

func (s *subject) checkResults(tool, dir string) error {
	r, err := results.Open(dir)
	switch {
	case err != nil:
		return err
	case len(r.Skipped) > 0:
		return fmt.Errorf("the kernel was skipped: %s", r.Skipped[0].Reason)
	case !r.Complete:
		return fmt.Errorf("the results are incomplete: %s", strings.Join(r.Notes, "; "))
	case len(r.Kernels) != 1:
		return differ("kernels", len(r.Kernels), 1)
	case checks[tool] == nil:
		return fmt.Errorf("the self-test does not know what %s must report", tool)
	}
	k := &r.Kernels[0]
	return errors.Join(differ("dispatches", k.Dispatches, 1), differ("waves", k.Waves, s.want.waves), checks[tool](s, r))
}

// partAt returns the part that holds the instruction at an address.
func (s *subject) partAt(address uint64) part {
	i := slices.IndexFunc(s.code, func(in instruction) bool { return s.address+uint64(in.offset) == address })
	return s.code[max(i, 0)].part
}

func (s *subject) checkBlocks(r *results.Stored) error {
	errs := []error{differ("instructions", r.Kernels[0].Instructions, s.want.instructions)}
	for _, b := range r.Kernels[0].Blocks {
		errs = append(errs, differ(fmt.Sprintf("executions of the block at %#x", b.Address), b.Executions, s.want.executions[s.partAt(b.Address)]))
	}
	return errors.Join(errs...)
}

func (s *subject) checkOpcodes(r *results.Stored) error {
	got, want := map[string]uint64{}, map[string]uint64{}
	for _, op := range r.Kernels[0].Opcodes {
		got[op.Mnemonic] += op.Executions
	}
	for _, in := range s.code {
		want[in.Mnemonic()] += s.want.executions[in.part]
	}
	return differ("opcodes", fmt.Sprint(got), fmt.Sprint(want))
}

func (s *subject) checkDivergence(r *results.Stored) error {
	var splits, rareLanes uint64
	for _, b := range r.Kernels[0].Blocks {
		if b.Splits != nil {
			splits += *b.Splits
		}
		if b.ActiveLanes != nil && s.partAt(b.Address) == rare {
			rareLanes += *b.ActiveLanes
		}
	}
	return errors.Join(differ("splits", splits, s.want.splits), differ("lanes in the rare branch", rareLanes, s.want.rareLanes))
}

func (s *subject) checkErrors(r *results.Stored) error {
	var got, want []string
	for _, e := range r.Errors {
		got = append(got, fmt.Sprintf("%d %s %s of %d bytes", e.Count, e.Kind, e.Access, e.Bytes))
	}
	if s.overrun {
		want = []string{"1 out-of-bounds load of 4 bytes"}
	}
	return differ("errors", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
}

// checkTrace compares every address. A record that is lost, late, torn, or given to another wave shows here.
func (s *subject) checkTrace(r *results.Stored) error {
	t, err := trace.Open(r.Parts)
	if err != nil {
		return err
	}
	accesses, seen := s.accesses(), make([]int, s.want.waves)
	buffers := map[string]uint64{} // the input's address by "load", and the output's by "store"
	for row, err := range t.Rows() {
		if err != nil {
			return err
		}
		if row.Wave >= s.want.waves || seen[row.Wave] == len(accesses) {
			return fmt.Errorf("the trace has an access too many for wave %d", row.Wave)
		}
		want, first := accesses[seen[row.Wave]], int(row.Wave)*s.lanes
		seen[row.Wave]++
		if _, known := buffers[want.kind]; !known && want.space == "global" {
			buffers[want.kind] = row.Addresses[0] - uint64(want.offset(first))
		}
		if err := want.check(row, first, buffers); err != nil {
			return fmt.Errorf("access %d of wave %d: %w", seen[row.Wave], row.Wave, err)
		}
	}
	if wave := slices.IndexFunc(seen, func(n int) bool { return n != len(accesses) }); wave >= 0 {
		return differ(fmt.Sprint("accesses of wave ", wave), seen[wave], len(accesses))
	}
	return nil
}

func (a access) check(row *trace.Row, firstItem int, buffers map[string]uint64) error {
	if err := differ("its kind", row.Location.Space+" "+row.Location.Kind, a.space+" "+a.kind); err != nil {
		return err
	}
	if row.Active != 1<<len(row.Addresses)-1 {
		return fmt.Errorf("only the lanes %#x are on", row.Active)
	}
	var base uint64
	if a.space == "global" {
		base = buffers[a.kind]
	}
	for lane, got := range row.Addresses {
		if want := base + uint64(a.offset(firstItem+lane)); got != want {
			return fmt.Errorf("the address of lane %d: %#x, not %#x", lane, got, want)
		}
	}
	return nil
}
