package memcheck_test

import (
	"cmp"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/memcheck"
)

// bench stands in for a run and its process, on a virtual GPU with no runtime.
type bench struct {
	tool.Run
	tool.Process

	t           testing.TB
	gpu         *direct.GPU
	tool        *memcheck.Tool
	allocations []tool.Allocation
	changes     uint64
	pageable    bool
	shared      int // bytes
	records     int
	results     results.Results
}

func newBench(t testing.TB, gpu *direct.GPU) *bench {
	b := &bench{t: t, gpu: gpu, tool: &memcheck.Tool{}}
	if err := b.tool.Start(b); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *bench) Fail(e results.Error)   { b.results.Errors = append(b.results.Errors, e) }
func (b *bench) Stop(err error)         { b.t.Error(err) }
func (b *bench) Fixtures() []tool.Range { return nil }
func (b *bench) Changes() uint64        { return b.changes }
func (b *bench) Pageable() bool         { return b.pageable }

func (b *bench) Allocations() []tool.Allocation {
	return slices.SortedFunc(slices.Values(b.allocations), func(x, y tool.Allocation) int { return cmp.Compare(x.Address, y.Address) })
}

func (b *bench) Share(size int) ([]byte, uint64, error) {
	b.shared += size
	memory := b.gpu.Alloc(size)
	return memory.Bytes[:size], memory.Address, nil
}

func (b *bench) allocate(address, size, redZone uint64) {
	a := tool.Allocation{ID: uint64(len(b.allocations) + 1), Address: address, Size: size, RedZone: redZone}
	b.allocations, b.changes = append(b.allocations, a), b.changes+1
	b.tool.Allocated(b, a)
}

func (b *bench) free(i int) {
	b.tool.Freed(b, b.allocations[i])
	b.allocations[i].Freed, b.changes = true, b.changes+1
}

func (b *bench) buffer(size int) direct.Buffer {
	memory := b.gpu.Alloc(size)
	b.allocate(memory.Address, uint64(size), 0)
	return memory
}

// spilling is memcheck in a kernel that seems to have no register to spare.
type spilling struct{ *memcheck.Tool }

func (s spilling) Instrument(k *tool.Kernel) error {
	k.ForceSpills()
	return s.Tool.Instrument(k)
}

// queue tells the tool of a dispatch, and returns the function that runs it.
func (b *bench) queue(module *direct.Module, kernel *codeobj.Kernel, graft *tool.Grafted, shape direct.Shape, pointers ...uint64) func() {
	gpu, snapshot := b.gpu, b.gpu.Alloc(graft.SnapshotSize())
	companion := testkit.Must(gpu.Load(testkit.Must(codeobj.Parse(graft.Bind(module.Address, snapshot.Address))), nil))
	launched := direct.KernelAt(module.Address, kernel)
	if graft.Descriptor != 0 {
		launched = testkit.Must(companion.Kernel(kernel.Name))
	}
	arguments := testkit.Must(direct.Arguments(kernel.Metadata, testkit.Must(binary.Append(nil, binary.LittleEndian, pointers)), shape, gpu.Services()))
	kernarg, context := gpu.Alloc(len(arguments)+direct.ArgumentSlack), gpu.Alloc(hostcall.ContextSize)
	copy(kernarg.Bytes, arguments)
	packet := launched.Packet(shape, kernarg.Address)
	packet.Reserved = hostcall.Tagged(context.Address)
	d := &tool.Dispatch{
		Object: module.Object, Kernel: kernel, LoadBase: module.Address, Grid: shape.Grid, Group: shape.Group, Process: b,
		Annotation: graft.Members()[0].Annotation,
		LDSSize:    packet.LDSSize, ScratchSize: kernel.Descriptor.ScratchSize, Arguments: func() []byte { return arguments },
	}
	b.tool.Dispatch(d)

	return func() {
		memory := gpu.Alloc(hostcall.RingSize(16))
		ring := hostcall.NewRing(memory.Bytes[:hostcall.RingSize(16)])
		defer testkit.Must(ring.Own())()
		c := hostcall.ContextAt(context.Bytes)
		*c = hostcall.Context{Ring: memory.Address, Ticket: gpu.Alloc(4).Address, SlotMask: ring.SlotMask(), Parameters: d.Parameters}
		c.Launch(context.Address, [64]byte(packet.Bytes()), shape.Grid, shape.Group, kernel.Metadata.Lanes)
		var landed atomic.Bool
		var reader sync.WaitGroup
		reader.Go(func() {
			for last := false; !last; runtime.Gosched() {
				last = landed.Load()
				ring.Drain(func(slot *hostcall.Slot) {
					b.records++
					b.tool.Receive(d, tool.Record{Wave: slot.Wave, Data: slot.Data[:slot.Size]})
				})
			}
		})
		_, err := gpu.Submit(b.t.Context(), packet)
		landed.Store(true)
		reader.Wait()
		b.tool.Completed(d)
		if err == nil {
			_, err = gpu.Submit(b.t.Context(), direct.Packet{Kernel: companion.Address + graft.Collector, Shape: direct.Line(tool.CollectorGroup, tool.CollectorGroup)})
		}
		if err == nil {
			err = graft.Record([][]byte{snapshot.Bytes}, &results.Kernel{})
		}
		if err != nil {
			b.t.Fatalf("%s: %v", kernel.Name, err)
		}
	}
}

// counts returns the bad lanes of each kernel and kind.
func (b *bench) counts() map[[2]string]uint64 {
	if err := b.tool.Finish(&b.results); err != nil {
		b.t.Fatal(err)
	}
	counts := map[[2]string]uint64{}
	for _, e := range b.results.Errors {
		counts[[2]string{e.Kernel, e.Kind}] += e.Count
	}
	return counts
}
