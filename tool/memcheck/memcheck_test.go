package memcheck_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/memcheck"
)

const (
	threads, groupSize = 2 * 96, 96
	arenaSize          = 16 << 10
	localSize          = 1000 // of LDS, and of the buffer descriptor
	redZone            = 64
)

// access is what a kernel of testdata/kernels.hip does.
type access struct {
	kernel      string
	size, align int64
}

var accesses = []access{
	{"load1", 1, 1}, {"load16", 16, 4}, {"store2", 2, 2}, {"atomic4", 4, 4}, {"load8_ahead", 8, 4}, {"store4_behind", 4, 4},
	{"store8_in_callee", 8, 4}, {"load16_buffer", 16, 4}, {"load12_uniform", 12, 16}, {"lds4", 4, 4}, {"lds8", 8, 4}, {"lds4_flat", 4, 4},
}

func (a access) is(word string) bool { return strings.Contains(a.kernel, word) }

func compile(t testing.TB, gpu string, lanes int) *codeobj.Object {
	flags := []string{"-gline-tables-only"}
	if lanes != testkit.Must(target.Lookup(gpu)).Lanes {
		flags = append(flags, "-mwavefrontsize64")
	}
	return testkit.Must(codeobj.Parse(testkit.CompileKernel(t, gpu, string(testkit.Must(os.ReadFile("testdata/kernels.hip"))), flags...)))
}

// scene is an arena that is cut into allocations, and the same accesses made on the CPU.
type scene struct {
	*bench
	random *rand.Rand
	arena  direct.Buffer
	edges  []int64 // of the allocations, from the arena's start
	next   int64
	want   map[[2]string]uint64
}

func (s *scene) cut(n int) {
	for range n {
		size := 1 + s.random.Int64N(300)
		s.allocate(s.arena.Address+uint64(s.next), uint64(size), redZone)
		s.edges = append(s.edges, s.next, s.next+size)
		s.next = (s.next + size + redZone + 15) &^ 15
	}
}

// verdict returns the kind of error of size bytes at an offset in the arena, or "".
func (s *scene) verdict(offset, size int64) string {
	for _, a := range s.allocations {
		if at := offset - int64(a.Address-s.arena.Address); at >= 0 && at+size <= int64(a.Size) {
			if a.Freed {
				return "use-after-free"
			}
			return ""
		}
	}
	return "out-of-bounds"
}

func (s *scene) offsetFor(a access) int64 {
	offset := s.edges[s.random.IntN(len(s.edges))]
	switch n := s.random.IntN(16); {
	case a.is("lds"):
		offset = []int64{0, 500, localSize, 1 << 20}[n%4]
	case a.is("buffer"):
		offset = []int64{s.edges[n%6], localSize}[n/12]
	case n == 0:
		offset = int64(s.random.Uint64()) >> s.random.IntN(20)
	}
	return (offset + s.random.Int64N(48) - 28) &^ (a.align - 1)
}

// expect makes one thread's access on the CPU.
func (s *scene) expect(a access, offset int64, arena, result []byte, counts bool) {
	memory, size, kind := arena, a.size, ""
	switch {
	case a.is("lds"):
		memory = make([]byte, localSize)
		for k := range memory {
			memory[k] = byte(k % 251)
		}
		if offset < 0 || offset+size > localSize {
			kind = "out-of-bounds"
		}
	case a.is("buffer"):
		if size = min(size, localSize-offset); offset < 0 || size <= 0 {
			return
		}
		if kind = s.verdict(offset, size); size < a.size { // of an access that is cut short, only the first dword counts
			kind = s.verdict(offset, 4)
		}
	case a.is("uniform"):
		kind = s.verdict(offset, 9)
	default:
		kind = s.verdict(offset, size)
	}
	switch {
	case kind != "" && counts:
		s.want[[2]string{a.kernel, kind}]++
	case kind != "":
	case a.is("store"):
		copy(memory[offset:], bytes.Repeat([]byte{7}, int(size)))
	default:
		copy(result, memory[offset:][:size])
	}
}

// play queues each kernel, then allocates and frees, and only then runs it.
func (s *scene) play(module *direct.Module, graft func(*codeobj.Kernel) *tool.Grafted) {
	for _, a := range accesses {
		kernel, shape := module.Object.Kernel(a.kernel), direct.Line(threads, groupSize)
		shape.DynamicLDS = localSize
		results, offsetBuffer := s.buffer(16*threads), s.buffer(8*threads)
		s.free(slices.IndexFunc(s.allocations[2:], func(a tool.Allocation) bool { return !a.Freed && a.RedZone > 0 }) + 2)
		run := s.queue(module, kernel, graft(kernel), shape, results.Address, s.arena.Address, offsetBuffer.Address)
		s.cut(2)

		offsets := direct.View[int64](offsetBuffer)
		wantArena, wantResults := bytes.Clone(s.arena.Bytes), make([]byte, 16*threads)
		for i := range threads {
			offsets[i] = s.offsetFor(a)
			first := i
			if a.is("uniform") {
				first -= i % groupSize % kernel.Metadata.Lanes
			}
			s.expect(a, offsets[first], wantArena, wantResults[16*i:], i == first)
		}
		run()
		if !bytes.Equal(s.arena.Bytes, wantArena) {
			s.t.Errorf("%s: memory differs from the CPU's", a.kernel)
		}
		for i := range threads {
			if got, want := results.Bytes[16*i:][:16], wantResults[16*i:][:16]; !bytes.Equal(got, want) {
				s.t.Errorf("%s: at offset %d, thread %d got % x, want % x", a.kernel, offsets[i], i, got, want)
				break
			}
		}
	}
	if got := s.counts(); !maps.Equal(got, s.want) {
		s.t.Errorf("bad lanes:\n got %v\nwant %v", got, s.want)
	}
}

func newScene(t *testing.T, id target.ID, seed uint64) *scene {
	gpu := testkit.Must(direct.New(id))
	s := &scene{bench: newBench(t, gpu), random: rand.New(rand.NewPCG(seed, 1)), arena: gpu.Alloc(arenaSize), want: map[[2]string]uint64{}}
	for i := range s.arena.Bytes {
		s.arena.Bytes[i] = byte(s.random.IntN(255) + 1)
	}
	s.cut(10)
	// With so many more, a table serves several dispatches and is narrowed in place.
	for i := range 3000 * (seed % 2) {
		s.allocate(1<<44+i<<12, 100, 0)
	}
	return s
}

func TestBadLanesAloneAreSuppressedAndCounted(t *testing.T) {
	for i, kind := range []struct {
		gpu   string
		lanes int
	}{
		{"gfx908", 64}, {"gfx90a", 64}, {"gfx942", 64}, {"gfx950", 64},
		{"gfx1030", 32}, {"gfx1030", 64}, {"gfx1100", 32}, {"gfx1100", 64}, {"gfx1201", 32}, {"gfx1201", 64},
	} {
		t.Run(fmt.Sprintf("%s/wave%d", kind.gpu, kind.lanes), func(t *testing.T) {
			t.Parallel()
			object := compile(t, kind.gpu, kind.lanes)
			for j, way := range []string{"grafted", "spilling", "ahead", "ahead, spilling"} {
				t.Run(way, func(t *testing.T) {
					s := newScene(t, object.Target, uint64(i+5*j))
					var checker tool.Tool = s.tool
					if strings.HasSuffix(way, "spilling") {
						checker = spilling{s.tool}
					}
					if !strings.HasPrefix(way, "ahead") {
						s.play(testkit.Must(s.gpu.Load(object, nil)), func(k *codeobj.Kernel) *tool.Grafted {
							return testkit.Must(tool.Graft(object, k, checker))
						})
						return
					}
					instrumented := instrument(t, object, checker)
					judge.CheckWithout(t, instrumented.Image(), codeobj.OriginalSuffix).WantClean(t)
					s.play(testkit.Must(s.gpu.Load(instrumented, nil)), func(k *codeobj.Kernel) *tool.Grafted {
						return testkit.Must(tool.Recorded(instrumented, k, checker))
					})
				})
			}
		})
	}
}

func instrument(t *testing.T, object *codeobj.Object, checker tool.Tool) *codeobj.Object {
	image, skipped, err := tool.Instrument(object, func(*codeobj.Kernel) bool { return true }, checker)
	if err != nil || len(skipped) > 0 {
		t.Fatal(err, skipped)
	}
	return testkit.Must(codeobj.Parse(image))
}

func TestAnInstrumentedKernelAloneSuppressesNothing(t *testing.T) {
	object := instrument(t, compile(t, "gfx90a", 64), &memcheck.Tool{})
	gpu := testkit.Must(direct.New(object.Target))
	results, base := gpu.Alloc(16*threads), gpu.Alloc(4)
	base.Bytes[0] = 9
	kernel := testkit.Must(testkit.Must(gpu.Load(object, nil)).Kernel("load1"))
	testkit.Must(gpu.Launch(t.Context(), kernel, direct.Line(threads, groupSize), results, base, gpu.Alloc(8*threads)))
	if got := bytes.Count(results.Bytes, []byte{9}); got != threads {
		t.Errorf("%d of %d threads loaded the byte", got, threads)
	}
}

// storeAt has so many threads each store two bytes at an address.
func storeAt(b *bench, object *codeobj.Object, address uint64, threads int) {
	kernel := object.Kernel("store2")
	graft := testkit.Must(tool.Graft(object, kernel, b.tool))
	b.queue(testkit.Must(b.gpu.Load(object, nil)), kernel, graft, direct.Line(threads, groupSize), 0, address, b.buffer(8*threads).Address)()
}

func TestAFloodSendsFewRecordsAndIsCountedExactly(t *testing.T) {
	const many = 3000 * groupSize
	object := compile(t, "gfx908", 64)
	b := newBench(t, testkit.Must(direct.New(object.Target)))
	storeAt(b, object, 0, many)
	if got := b.counts()[[2]string{"store2", "out-of-bounds"}]; got != many || b.records > 50 {
		t.Errorf("%d of %d lanes were counted, with %d records", got, many, b.records)
	}
}

func TestAnErrorWithoutASourceLineNamesItsInstruction(t *testing.T) {
	object := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", string(testkit.Must(os.ReadFile("testdata/kernels.hip"))))))
	b := newBench(t, testkit.Must(direct.New(object.Target)))
	storeAt(b, object, 0, 1)
	e := b.results.Errors[0]
	inst := testkit.Must(testkit.Must(isa.For(object.Target.Processor, 64)).Decode(object.Code(e.Address)))
	if inst.Op() != isa.GlobalStoreShort || !strings.Contains(e.Detail, fmt.Sprintf("instruction at %#x", e.Address)) {
		t.Errorf("%q is said of %v at %#x", e.Detail, inst, e.Address)
	}
}

func TestWithXNACKOnlyRedZonesAndFreedMemoryAreBad(t *testing.T) {
	object := compile(t, "gfx90a", 64)
	b := newBench(t, testkit.Must(direct.New(object.Target)))
	b.pageable = true
	memory := b.gpu.Alloc(4096)
	b.allocate(memory.Address+1000, 100, redZone)
	b.allocate(memory.Address+2000, 100, redZone)
	b.free(1)
	for i, offset := range []uint64{0, 1098, 1100, 1162, 1164, 2000} {
		storeAt(b, object, memory.Address+offset, 1<<i)
	}
	want := map[[2]string]uint64{{"store2", "out-of-bounds"}: 4 + 8, {"store2", "use-after-free"}: 32}
	if got := b.counts(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Launches that wait in a queue must not each keep a table of all allocations.
func TestQueuedDispatchesShareTables(t *testing.T) {
	const allocations, launches = 20_000, 1000
	object := compile(t, "gfx908", 64)
	b := newBench(t, testkit.Must(direct.New(object.Target)))
	kernel := object.Kernels[0]
	annotation := testkit.Must(tool.Graft(object, kernel, b.tool)).Members()[0].Annotation
	for i := range uint64(allocations + launches) {
		b.allocate(1<<44+i<<12, 100, redZone)
		if i >= allocations {
			b.free(int(i - allocations))
			b.tool.Dispatch(&tool.Dispatch{Object: object, Kernel: kernel, Process: b, Annotation: annotation, Arguments: func() []byte { return nil }})
		}
	}
	if each := b.shared / launches; each == 0 || each > 16*allocations/4 {
		t.Errorf("each launch took %d bytes", each)
	}
}
