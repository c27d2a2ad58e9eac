package host_test

import (
	"bytes"
	"maps"
	"path/filepath"
	"sync"
	"testing"

	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/tool"
)

// ledger guards allocations, and notes those whose sizes testdata/allocations.hip made stand out.
type ledger struct {
	t    *testing.T
	mu   sync.Mutex
	last map[uint64]fate // by size
}

// fate is what a ledger saw of an allocation when it was freed.
type fate struct {
	host    bool
	redZone uint64
	first   byte
}

func (*ledger) Name() string                  { return "ledger" }
func (*ledger) Instrument(*tool.Kernel) error { return nil }
func (*ledger) RedZone(uint64) uint64         { return 5000 }
func (*ledger) HoldBack() uint64              { return 1 << 20 }

func (l *ledger) Allocated(p tool.Process, a tool.Allocation) {
	if found, _ := p.Find(a.Address + a.Size - 1); found != a {
		l.t.Errorf("the last byte of %+v is found in %+v", a, found)
	}
	if a.Size != 1005 {
		return
	}
	for _, other := range p.Allocations() {
		if other.Size == 1001 && other.Freed && other.Address != a.Address && other.ID < a.ID {
			return
		}
	}
	l.t.Errorf("the freed allocation is not held back: %+v", p.Allocations())
}

func (l *ledger) Freed(p tool.Process, a tool.Allocation) {
	if a.Size < 1001 || a.Size > 1005 {
		return
	}
	var first [1]byte
	if err := p.Read(first[:], a.Address); err != nil {
		l.t.Errorf("reading %+v: %v", a, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last[a.Size] = fate{a.Host, a.RedZone, first[0]}
}

func TestAllocationsAreSeenToTheByteAndGuardedUnnoticed(t *testing.T) {
	const source = "testdata/allocations.hip"
	var gpu system.Request
	if err := gpu.Set("gfx908"); err != nil {
		t.Fatal(err)
	}
	for runtime, program := range map[string]string{"5.2": testkit.Hipcc(t, source, "-O1"), "6.3": testkit.Clang(t, source, "gfx908", "-O1")} {
		t.Run(runtime, func(t *testing.T) {
			var log bytes.Buffer
			l := &ledger{t: t, last: map[uint64]fate{}}
			outcome, err := host.Run(host.Options{Command: []string{program, "ipc"}, GPU: gpu,
				Tools: []tool.Tool{l}, Output: filepath.Join(t.TempDir(), "out"), Log: &log, Timeout: patience})
			if err != nil || outcome.Exit.Status != 0 {
				t.Fatalf("status %d, %v\n%s", outcome.Exit.Status, err, &log)
			}
			want := map[uint64]fate{
				1001: {false, 8192, 'i'}, 1002: {true, 8192, 'p'}, 1003: {true, 8192, 'm'}, 1004: {true, 0, 'r'}, 1005: {false, 8192, 'l'},
			}
			if !maps.Equal(l.last, want) {
				t.Errorf("got %v, want %v", l.last, want)
			}
		})
	}
}
