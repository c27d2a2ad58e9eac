package memtrace

import (
	"fmt"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/tool"
)

// laterAllocation is a process in which one allocation was made after the launch, and the others are freed.
type laterAllocation struct {
	tool.Process
	tool.Allocation
}

func (p laterAllocation) Find(address uint64) (tool.Allocation, bool) {
	return p.Allocation, address-p.Address < p.Size
}

func TestTrafficGoesToWhatLeadsToTheAddress(t *testing.T) {
	object := testkit.Must(codeobj.Parse(testkit.CompileKernel(t, "gfx908", `
struct View { long length; int *data; };
namespace tables { __device__ int squares[8]; }
extern "C" __global__ void k(int *second, int *first, int *same, View view) { *first = *second + *same + view.data[tables::squares[view.length]]; }`, "-g")))
	d := &tool.Dispatch{Object: object, Kernel: object.Kernel("k"), LoadBase: 1 << 20, ArgumentAddress: 1 << 30}
	d.Process = laterAllocation{Allocation: tool.Allocation{ID: 9, Address: 0x9000, Size: 16}}
	var arguments []byte
	for _, value := range []uint64{0x1800, 0x1100, 0x1100, 7, 0x2000} {
		arguments = le.AppendUint64(arguments, value)
	}
	a := atlas{dispatch: d, arguments: arguments, allocations: []tool.Allocation{{ID: 1, Address: 0x1000, Size: 0x1000}, {ID: 2, Address: 0x2000, Size: 10}, {ID: 3, Address: 0x3000, Size: 8}}}
	var reached []uint64
	a.open(&kernel{arguments: argumentsOf(d, d.Kernel.Entry), traffic: map[string]*results.Traffic{}}, func(a tool.Allocation) { reached = append(reached, a.ID) })
	variable := d.LoadBase + object.Symbols()[slices.IndexFunc(object.Symbols(), func(s codeobj.Symbol) bool { return s.Name == "_ZN6tables7squaresE" })].Value
	addresses := []uint64{0x1000, 0x17ff, 0x1800, 0x1100, 0x1fff, 0x2000, 0x9000, 0x200a, 0x3000, variable + 28, 1<<30 + 8, 0x2009, ^uint64(0)}
	a.count(&trace.Row{Active: 1<<len(addresses) - 1, Addresses: addresses}, &results.Site{Kind: store, LaneBytes: 1})

	got := map[string]uint64{}
	for name, traffic := range a.kernel.traffic {
		got[name] = traffic.Stored
	}
	want := map[string]uint64{
		"first, same": 3, "second": 2, "view (byte 8)": 2, "allocation 3": 1, "allocation 9": 1,
		"variable tables::squares": 1, "the kernel's arguments": 1, "other memory": 2,
	}
	if fmt.Sprint(got, reached) != fmt.Sprint(want, []int{1, 2, 9, 3}) {
		t.Errorf("got  %v %v\nwant %v", got, reached, want)
	}
}
