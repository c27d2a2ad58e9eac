package prefetch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
)

// covered returns the numbers of the s_sleep instructions that each prefetch of a kernel covers.
func covered(t *testing.T, image []byte) (numbers []map[int64]bool) {
	c := testkit.Must(parseCode(image))
	kernel, _ := c.FunctionAt(c.Kernels[0].Entry)
	set := testkit.Must(c.setFor(kernel.Name))
	for _, p := range testkit.Must(Find(testkit.Must(container.Parse("kernel", image)).Entries[0])) {
		if p.Address-kernel.Address >= kernel.Size {
			continue
		}
		if p.Outside {
			t.Errorf("%v", p)
		}
		found := make(map[int64]bool)
		for at := kernel.Address; at < kernel.Address+kernel.Size; {
			inst := testkit.Must(set.Decode(c.Code(at)))
			if inst.Op() == isa.SSleep && int64(at) >= p.Start && int64(at) < p.End {
				found[inst.Field(isa.Simm16)] = true
			}
			at += uint64(inst.Size())
		}
		numbers = append(numbers, found)
	}
	return numbers
}

func TestInstrumentedPrefetchesCoverTheSameCode(t *testing.T) {
	var source strings.Builder
	source.WriteString(`extern "C" __global__ void k(volatile int *p, int n) {
		asm volatile("s_prefetch_inst_pc_rel 600, null, 1\ns_prefetch_inst_pc_rel 1100, null, 0");`)
	for i := range 60 {
		fmt.Fprintf(&source, "asm volatile(\"s_sleep %d\"); if (n & %d) p[%[1]d] = n;\n", i, 37*i+1)
	}
	source.WriteString(`asm volatile("s_prefetch_inst_pc_rel -900, null, 2"); }`)
	image := testkit.CompileKernel(t, "gfx1201", source.String())
	instrumented, skipped, err := tool.Instrument(testkit.Must(codeobj.Parse(image)), func(*codeobj.Kernel) bool { return true }, blocks.Tool{})
	if err != nil || len(skipped) > 0 {
		t.Fatal(skipped, err)
	}
	before, after := covered(t, image), covered(t, instrumented)
	if len(before) != 3 || len(after) != 3 {
		t.Fatalf("the prefetches covered %v, and now %v", before, after)
	}
	for i := range before {
		kept := len(before[i]) > 0 && len(after[i]) <= len(before[i])+6
		for number := range before[i] {
			kept = kept && after[i][number]
		}
		if !kept {
			t.Errorf("prefetch %d covered %v, and now %v", i, before[i], after[i])
		}
	}
}
