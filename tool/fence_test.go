package tool_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/tool"
)

// sceptic counts the records that the host saw before all of them had arrived.
type sceptic struct {
	*tracer
	records, torn int
}

func (s *sceptic) Receive(_ *tool.Dispatch, r tool.Record) {
	var got step
	_, err := binary.Decode(r.Data, binary.LittleEndian, &got)
	s.records++
	if s.steps[r.Wave]++; err != nil || got.Number != s.steps[r.Wave] || got.Parameter != testParameter {
		s.torn++
	}
}

// removeFences turns the waits and write-backs before each store that publishes a slot into no-ops.
// That store is the only one with a wait on both sides.
func removeFences(set *isa.Set, code []byte) (removed int) {
	nop := testkit.Must(set.Build(isa.SNop)).Append(nil)
	fence, store := -1, -1
	for at := 0; at < len(code); {
		inst, err := set.Decode(code[at:])
		if err != nil {
			break
		}
		wait, waits := inst.Waits()
		switch waits = waits && wait.Store == 0; {
		case waits && store >= 0:
			copy(code[fence:], bytes.Repeat(nop, (store-fence)/len(nop)))
			fence, store, removed = -1, -1, removed+1
		case waits && fence < 0:
			fence = at
		case inst.Is(isa.Store) && fence >= 0 && store < 0:
			store = at
		case !waits && inst.Op() != isa.BufferWbl2 && inst.Op() != isa.GlobalWb && inst.Op() != isa.SNop && inst.Op() != isa.SWaitcntDepctr:
			fence, store = -1, -1
		}
		at += inst.Size()
	}
	return removed
}

const countingKernel = `extern "C" __global__ void k(unsigned *out) {
  unsigned x = __builtin_amdgcn_workitem_id_x();
#pragma nounroll
  for (int i = 0; i < 40; i++) x = x * x + i;
  *out = x;
}`

func TestTheRingFailsUnderAdversityWithoutItsFence(t *testing.T) {
	for _, name := range []string{"gfx908", "gfx942", "gfx1100", "gfx1201"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := launch{object: testkit.Must(codeobj.Parse(testkit.CompileKernel(t, name, countingKernel))), items: 256, group: 128}
			try := func(seed uint64, fenced bool) *sceptic {
				s, gpu := &sceptic{tracer: newTracer(t, false)}, testkit.Must(direct.New(l.object.Target))
				gpu.Device.SetAdversity(seed)
				graft, module := testkit.Must(tool.Graft(l.object, l.object.Kernel("k"), s)), testkit.Must(gpu.Load(l.object, nil))
				companion := testkit.Must(gpu.Load(testkit.Must(codeobj.Parse(graft.Bind(module.Address, gpu.Alloc(graft.SnapshotSize()).Address))), nil))
				kernel := testkit.Must(module.Kernel("k"))
				kernel.Descriptor = companion.Address + graft.Descriptor
				descriptor := testkit.Must(codeobj.ParseDescriptor(companion.Bytes[graft.Descriptor:][:codeobj.DescriptorSize]))
				set := testkit.Must(isa.For(l.object.Target.Processor, 0))
				if !fenced && removeFences(set, companion.Bytes[graft.Descriptor+uint64(descriptor.EntryOffset):]) == 0 {
					t.Fatal("the code has no fence")
				}
				l.fly(t, gpu, graft, kernel, gpu.Alloc(4))
				return s
			}
			for seed := range uint64(4) {
				if s := try(seed, true); s.torn != 0 || s.records < 160 {
					t.Errorf("with the fence and seed %d, %d of %d records were torn", seed, s.torn, s.records)
				}
			}
			// The host must look at the right moment, which on a busy machine it may not.
			for seed := uint64(1); try(seed, false).torn == 0; seed++ {
				if seed == 200 {
					t.Fatal("without the fence no record was torn")
				}
			}
		})
	}
}
