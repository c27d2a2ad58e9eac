package test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

// ownMappings makes the runtime ask the driver for each allocation, so that an offset in one is an offset in the other.
var ownMappings = []string{"env", "HSA_DISABLE_FRAGMENT_ALLOCATOR=1"}

// logAccesses runs a program without tools, and returns the emulator's log and what the program printed.
func logAccesses(t *testing.T, gpu string, command []string, flags ...string) (log, stdout string) {
	log = filepath.Join(t.TempDir(), "accesses.jsonl")
	stdout, _ = wavegraft(t, slices.Concat([]string{"run", "--gpu", gpu, "--access-log", log}, flags, []string{"--"}, ownMappings, command)...)
	return log, stdout
}

// waveAccess is what the trace and the log both say of an access.
type waveAccess struct {
	dispatch    uint64
	kernel      string
	wave        waveName
	offset      int64
	space, kind string
	bytes       int
	active      uint64
	addresses   []uint64
}

type waveName struct {
	Group [3]uint32
	Wave  int
}

// history is a digest of all that a wave did, in order.
type history struct {
	accesses int
	digest   uint64
	buffers  []uint64 // in the order first reached, which is how two runs can name them alike
}

type histories struct {
	seed  maphash.Seed
	waves map[string]map[uint64]map[waveName]*history // by kernel and dispatch
	// unallocated holds the instructions that reach variables or the dispatch's packet. Those lie elsewhere
	// in each run and in no allocation, so only the distances between their lanes are compared.
	unallocated map[string]map[int64]bool
}

// add takes the start of the allocation or mapping that holds an address from startOf, which gives 0 for none.
func (h histories) add(a *waveAccess, startOf func(address uint64) uint64) {
	if waits(a.kernel) && (a.space != "global" || a.kind != "store") { // how often it polls differs from run to run
		return
	}
	wave := entry(entry(h.waves, a.kernel), a.dispatch)[a.wave]
	if wave == nil {
		wave = new(history)
		h.waves[a.kernel][a.dispatch][a.wave] = wave
	}
	var offsets, buffers [trace.MaxLanes]uint64
	first, relative := uint64(0), h.unallocated[a.kernel][a.offset]
	for lane, address := range a.addresses {
		switch {
		case a.active>>lane&1 == 0:
		case a.space == "shared" || a.space == "scratch" || address>>48 != 0: // or in an aperture
			offsets[lane] = address
		case relative:
			if first == 0 {
				first = address
			}
			offsets[lane] = address - first
		default:
			start := startOf(address)
			if !slices.Contains(wave.buffers, start) {
				wave.buffers = append(wave.buffers, start)
			}
			offsets[lane], buffers[lane] = address-start, uint64(1+slices.Index(wave.buffers, start))
		}
	}
	type step struct {
		before, active   uint64
		offset           int64
		space, kind      string
		bytes            int
		offsets, buffers [trace.MaxLanes]uint64
	}
	wave.accesses++
	wave.digest = maphash.Comparable(h.seed, step{wave.digest, a.active, a.offset, a.space, a.kind, a.bytes, offsets, buffers})
}

func entry[K, L comparable, V any](m map[K]map[L]V, key K) map[L]V {
	if m[key] == nil {
		m[key] = map[L]V{}
	}
	return m[key]
}

func (h histories) readTrace(dir string) {
	stored := testkit.Must(trace.Open(testkit.Must(results.Open(dir)).Parts))
	offsetOf := func(r *trace.Row) int64 { return int64(r.Location.Address - r.Location.Kernel.Entry) }
	for row, err := range stored.Rows() {
		if space := testkit.Must(row, err).Location.Space; space != "shared" && space != "scratch" {
			for _, address := range row.Lanes() {
				if _, found := row.Dispatch.Find(address); !found && address>>48 == 0 {
					entry(h.unallocated, row.Dispatch.Kernel)[offsetOf(row)] = true
				}
			}
		}
	}
	for row := range stored.Rows() {
		d, l := row.Dispatch, row.Location
		perGroup := (uint64(d.Group[0])*uint64(d.Group[1])*uint64(d.Group[2])-1)/uint64(len(row.Addresses)) + 1
		name, group := waveName{Wave: int(row.Wave % perGroup)}, row.Wave/perGroup
		for axis, items := range d.Grid {
			groups := uint64((items-1)/uint32(d.Group[axis]) + 1)
			name.Group[axis], group = uint32(group%groups), group/groups
		}
		h.add(&waveAccess{d.Number, d.Kernel, name, offsetOf(row), l.Space, l.Kind, l.LaneBytes, row.Active, row.Addresses}, func(address uint64) uint64 {
			allocation, _ := d.Find(address)
			return allocation.Address
		})
	}
}

func (h histories) readLog(t *testing.T, path string) {
	file := testkit.Must(os.Open(path))
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var line struct {
			waveName
			Dispatch            uint64
			Kernel, Space, Kind string
			Offset              int64
			Bytes               int
			Addresses           loggedLanes
			Mappings            []struct{ Address, Size uint64 }
		}
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Fatalf("%s: %v", lines.Text(), err)
		}
		a := waveAccess{line.Dispatch, line.Kernel, line.waveName, line.Offset, line.Space, line.Kind, line.Bytes, line.Addresses.active, line.Addresses.addresses[:]}
		h.add(&a, func(address uint64) uint64 {
			for _, m := range line.Mappings {
				if address-m.Address < m.Size {
					return m.Address
				}
			}
			return 0
		})
	}
	if lines.Err() != nil {
		t.Fatal(lines.Err())
	}
}

// loggedLanes reads an array of numbers and nulls several times as fast as reflection does.
type loggedLanes struct {
	active    uint64
	addresses [trace.MaxLanes]uint64
}

func (l *loggedLanes) UnmarshalJSON(text []byte) error {
	lane := 0
	for _, c := range text {
		if c == ',' {
			lane++
		} else if c-'0' < 10 {
			l.active, l.addresses[lane] = l.active|1<<lane, 10*l.addresses[lane]+uint64(c-'0')
		}
	}
	return nil
}

// wantTraceToEqualLog compares each wave's accesses, in order, as instruction, allocation and offset.
func wantTraceToEqualLog(t *testing.T, dir, log string) {
	t.Helper()
	traced := histories{maphash.MakeSeed(), map[string]map[uint64]map[waveName]*history{}, map[string]map[int64]bool{}}
	logged := histories{traced.seed, map[string]map[uint64]map[waveName]*history{}, traced.unallocated}
	traced.readTrace(dir)
	logged.readLog(t, log)
	if got, want := slices.Sorted(maps.Keys(traced.waves)), slices.Sorted(maps.Keys(logged.waves)); !slices.Equal(got, want) || len(want) == 0 {
		t.Fatalf("the trace has the kernels %q, and the log %q", got, want)
	}
	compared := 0
	for kernel, dispatches := range logged.waves {
		if accesses, err := compareDispatches(traced.waves[kernel], dispatches, takesTurns(kernel)); err != nil {
			t.Errorf("%s: %v", kernel, err)
		} else {
			compared += accesses
		}
	}
	t.Logf("%d accesses of %d kernels agree", compared, len(logged.waves))
}

// takesTurns reports whether a kernel's workgroups draw their shares of the work from a counter.
func takesTurns(kernel string) bool {
	return waits(kernel) && strings.Contains(kernel, "ordered_block_id")
}

// byDigest names waves by what they did, in place of their group.
func byDigest(waves map[waveName]*history) map[waveName]*history {
	renamed := map[waveName]*history{}
	for i, wave := range slices.SortedFunc(maps.Values(waves), func(a, b *history) int { return cmp.Compare(a.digest, b.digest) }) {
		renamed[waveName{Wave: i}] = wave
	}
	return renamed
}

func compareDispatches(traced, logged map[uint64]map[waveName]*history, anyGroup bool) (accesses int, err error) {
	if len(traced) != len(logged) {
		return 0, fmt.Errorf("%d dispatches are traced, and %d logged", len(traced), len(logged))
	}
	numbers := slices.Sorted(maps.Keys(traced))
	for i, number := range slices.Sorted(maps.Keys(logged)) {
		waves := traced[numbers[i]]
		if anyGroup {
			waves, logged[number] = byDigest(waves), byDigest(logged[number])
		}
		if len(waves) != len(logged[number]) {
			return 0, fmt.Errorf("in its dispatch %d, %d waves are traced and %d logged", i, len(waves), len(logged[number]))
		}
		for name, want := range logged[number] {
			if got := waves[name]; got == nil || got.digest != want.digest {
				return 0, fmt.Errorf("in its dispatch %d, the trace of %+v is %+v, and the log %+v", i, name, got, want)
			}
			accesses += want.accesses
		}
	}
	return accesses, nil
}

func wantProgramsTraceToEqualLog(t *testing.T, program testkit.Program, chain testkit.Toolchain) {
	t.Run(program.Name+"/"+chain.String(), func(t *testing.T) {
		t.Parallel()
		command, dir := program.Build(t, chain), filepath.Join(t.TempDir(), "out")
		var flags []string
		if program.Library == "rocrand" { // the log of seeding its 131,072 engines would take 2 GB
			flags = []string{"--kernel", "generate"}
		} else if program.Name == "rocsparse_spmv" {
			flags = []string{"--scalar"}
		}
		log, plain := logAccesses(t, chain.Target, command, flags...)
		traced, _ := wavegraft(t, slices.Concat([]string{"run", "--gpu", chain.Target, "--tool", "memtrace", "-o", dir}, flags, []string{"--"}, command)...)
		if traced != plain {
			t.Errorf("plain, the program printed:\n%s\ntraced:\n%s", plain, traced)
		}
		wantTraceToEqualLog(t, dir, log)
	})
}

func TestLibraryTracesEqualTheEmulatorsLog(t *testing.T) {
	for _, program := range testkit.Programs(t) {
		if program.Library != "" && (testkit.Full() || program.Name == "rocsparse_spmv") {
			wantProgramsTraceToEqualLog(t, program, testkit.Plain)
		}
	}
}

// These have stacks, callees, generic pointers and no register to spare.
func TestHardProgramsTracesEqualTheEmulatorsLog(t *testing.T) {
	wantProgramsTraceToEqualLog(t, testkit.ProgramNamed(t, "private_arrays"), testkit.Plain)
	if !testkit.Full() {
		return
	}
	for _, c := range []struct{ program, compiler, gpu, level string }{
		{"full_registers", "hipcc", "gfx908", "O3"}, {"full_registers", "clang22", "gfx1201", "O3"}, {"function_pointers", "hipcc", "gfx1030", "O3"},
		{"function_pointers", "hipcc", "gfx908", "O0"}, {"private_arrays", "clang22", "gfx942", "O3"}, {"calls", "clang22", "gfx90a", "O3"},
		{"lds", "clang22", "gfx1100", "O3"}, {"globals", "clang22", "gfx1201", "O0"},
	} {
		wantProgramsTraceToEqualLog(t, testkit.ProgramNamed(t, c.program), testkit.Toolchain{Compiler: c.compiler, Target: c.gpu, Level: c.level})
	}
}
