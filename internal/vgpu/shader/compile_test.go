package shader

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

const (
	benchData   = 0x7_ffff_e000 // crosses a multiple of 4 GiB
	benchSize   = 0x4000
	benchKernel = 0x1000
)

// bench is one wave, set up to run single instructions from a random state.
type bench struct {
	*wave
	program *program
	data    []byte
	noise   []byte
}

func newBench(t *testing.T, gpu string, lanes, agprs int) *bench {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	id, err := target.Parse(gpu)
	check(err)
	descriptor := codeobj.Descriptor{Properties: uint16(bit(lanes == 32)) << 10}
	descriptor.Enable(codeobj.ScratchWaveOffset)
	check(descriptor.SetRegisters(id.Processor, codeobj.Registers{VGPRs: 256, AGPRs: agprs, SGPRs: 108}))
	b, space := &bench{data: make([]byte, benchSize), noise: make([]byte, benchSize)}, new(memory.Space)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b.noise)
	check(space.Map(benchKernel, descriptor.Bytes(), memory.ReadOnly))
	check(space.Map(benchData, b.data, memory.ReadWrite))
	device, err := NewDevice(id, space)
	check(err)
	l, err := device.prepare(Dispatch{
		KernelObject: benchKernel, Grid: [3]uint32{1, 1, 1}, Group: [3]uint16{1, 1, 1}, LDSSize: benchSize, ScratchSize: uint32(benchSize / lanes),
		Scratch:     Scratch{[4]uint32{benchData & 0xffffffff, benchData>>32 | 1<<31>>bit(device.traits.sizesSwizzle), 0, uint32(1<<23 | (1+lanes/32)<<21)}, benchData, benchSize, 1},
		LDSAperture: 1 << 48, ScratchAperture: 2 << 48,
	})
	check(err)
	wk, _ := workers.New().(*worker)
	wk.launch = l
	wk.addSlot(0)
	wk.admit()
	b.wave, b.program = &wk.resident[0].waves[0], l.program
	return b
}

// edgy returns a dword that is often at an edge, as an integer, a float or the top of a double.
func edgy(r *rand.Rand, tame bool) uint32 {
	x := r.Uint32()
	if tame {
		return x&0x83ffffff | 0x3c000000
	}
	edges := [...]uint32{0, 1, 0x7fffffff, 0x7f800000, 0x7ff00000, 0x7fc00000, 0x4f000000, 0x4f800000, 0x00800000, 0x3f000000, 0x7c00, 0xffffffff}
	return [...]uint32{x, x, x >> (x & 31), -(x >> (x & 31)), edges[r.IntN(len(edges))] ^ x&(1<<31), x&0x87ffffff | 0x40000000, x & 63}[r.IntN(7)]
}

// scramble sets all that in can read. Addresses come in the patterns that have fast paths, and mostly in range.
func (b *bench) scramble(in isa.Inst, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	tame := r.IntN(3) == 0
	for i := range b.s[:sSCC] {
		b.s[i] = edgy(r, tame)
	}
	b.setScalar64(sVCC, r.Uint64()*uint64(bit(!tame)))
	b.setScalar64(sExec, [...]uint64{1<<64 - 1, 1<<64 - 1, r.Uint64(), 0xffff << r.IntN(50), 0}[r.IntN(5)])
	b.setScalar64(sFlatScratch, benchData)
	b.s[sNull], b.s[sSCC], b.PC, b.Route = 0, r.Uint32()&1, 0, 0
	b.setMode(alu.DenormalBits | alu.IEEE*alu.Mode(r.IntN(2)))
	for _, a := range in.Accesses(nil) {
		for i := 0; a.Reg.File == isa.Vector && i < int(a.Reg.Count); i++ {
			for lane := range b.lanes {
				b.v[int(a.Reg.Index)+i][lane] = edgy(r, tame)
			}
		}
	}
	if in.Is(isa.Load | isa.Store) {
		copy(b.data, b.noise)
		copy(b.group.lds, b.noise)
		b.aimAddresses(in, r)
	}
}

func (b *bench) aimAddresses(in isa.Inst, r *rand.Rand) {
	base, scale := uint64(benchData), uint64(1)
	if in.Encoding() == isa.SCRATCH || in.Encoding() == isa.MUBUF {
		base, scale = 8, 0
	}
	for i, role := range []isa.Role{isa.SOffset, isa.SAddr, isa.SBase} {
		if reg := in.Operand(role).Reg; reg.File == isa.Scalar && reg.Index < sVCC {
			resultIn(reg).write(b.wave, [...]uint64{256, base, base}[i])
		}
	}
	if reg := in.Operand(isa.SRsrc).Reg; reg.File == isa.Scalar && reg.Index < sVCC {
		copy(b.s[reg.Index:], b.worker.launch.Scratch.Descriptor[:])
	}
	reg := in.Operand(isa.VAddr).Reg
	first, stride, order := scale*[...]uint64{0, 0x1f00, 0x3e00, 0x1001}[r.IntN(4)], [...]uint64{0, 4, 8, 16, 1, 32, 32}[r.IntN(7)], r.Perm(b.lanes)
	if r.IntN(4) != 0 {
		slices.Sort(order)
	}
	if in.Is(isa.Store) && stride != 0 { // which of two partly overlapping stores wins is not defined
		stride = max(stride, 4*uint64(max(in.Operand(isa.VData).Reg.Count, in.Operand(isa.Data0).Reg.Count)))
	}
	for lane := 0; reg.File == isa.Vector && lane < b.lanes; lane++ {
		address := first + stride*uint64(order[lane]) + benchData*uint64(reg.Count-1)
		if scale == 0 {
			address %= 64
		}
		if b.v[reg.Index][lane] = uint32(address); reg.Count == 2 {
			b.v[reg.Index+1][lane] = uint32(address >> 32)
		}
	}
}

// outcome runs a block, and returns all that it could have changed.
func (b *bench) outcome(n *node, in isa.Inst) (state []byte) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case *Fault:
			state = []byte(recovered.Detail)
		default:
			panic(fmt.Sprint(in, ": ", recovered))
		}
	}()
	b.execute(n)
	state = le.AppendUint64(nil, b.PC)
	words := slices.Clone(b.s[:sSCC+1])
	for _, a := range in.Accesses(nil) {
		for i := 0; a.Reg.File == isa.Vector && i < int(a.Reg.Count); i++ {
			words = append(words, b.v[int(a.Reg.Index)+i][:b.lanes]...)
		}
	}
	for _, word := range words {
		state = le.AppendUint32(state, word)
	}
	if in.Is(isa.Store) {
		state = append(append(state, b.data...), b.group.lds...)
	}
	return state
}

// randomInstruction favours low register numbers, so that operands often overlap, and few modifiers.
func randomInstruction(r *rand.Rand, set *isa.Set) (isa.Inst, error) {
	prefixes := [...][2]uint32{{0, 1}, {0x7c000000, 6}, {0x80000000, 2}, {0xbe000000, 7}, {0xc0000000, 2}, {0xc0000000, 2}, {0xd0000000, 4}, {0xd0000000, 5}}
	prefix := prefixes[r.IntN(len(prefixes))]
	sparse := func() uint32 { return r.Uint32() & r.Uint32() & (r.Uint32() | -(r.Uint32() & 1)) }
	first := prefix[0] | r.Uint32()>>prefix[1]&^0xffff | [...]uint32{r.Uint32(), sparse(), sparse() & 0xff, sparse() & 0x3f3c}[r.IntN(4)]&0xffff
	second := sparse() | [...]uint32{0, 0, 0x04020100, 0x00020100, 0x007f0000, 0x007c0000, 0x007d0000}[r.IntN(7)]
	return set.Decode(le.AppendUint64(le.AppendUint32(le.AppendUint32(nil, first), second), uint64(sparse())))
}

// A wave may jump into data, so whatever decodes must run or be a fault.
func TestNoInstructionCrashesTheEmulator(t *testing.T) {
	tries, quota := 60_000, 8
	if testkit.Full() {
		tries, quota = 1_000_000, 200
	}
	for _, c := range []struct {
		gpu          string
		lanes, agprs int
	}{{"gfx908", 64, 256}, {"gfx950", 64, 256}, {"gfx1030", 32, 0}, {"gfx1100", 64, 0}, {"gfx1201", 32, 0}} {
		t.Run(c.gpu, func(t *testing.T) {
			t.Parallel()
			b, r := newBench(t, c.gpu, c.lanes, c.agprs), rand.New(rand.NewPCG(7, 8))
			tried := map[isa.Op]int{}
			for range tries {
				if in, err := randomInstruction(r, b.program.set); err == nil && tried[in.Op()] < quota {
					tried[in.Op()]++
					tr := translator{program: b.program, Inst: in, next: uint64(in.Size())}
					if main := tr.translate(); main != nil {
						b.scramble(in, r.Uint64())
						b.outcome(&node{block: block{steps: append(tr.preludes, main)}}, in)
					}
				}
			}
			if len(tried) < len(b.program.set.Ops())/2 {
				t.Errorf("only %d operations were tried", len(tried))
			}
		})
	}
}

func TestNativeCodeAgreesWithTheInterpreter(t *testing.T) {
	if !native.Available {
		t.Skip("native code needs AVX-512")
	}
	tries, quota := 80_000, 6
	if testkit.Full() {
		tries, quota = 400_000, 40
	}
	for gpu, lanes := range map[string]int{"gfx908": 64, "gfx942": 64, "gfx1030": 64, "gfx1100": 32, "gfx1201": 32} {
		t.Run(gpu, func(t *testing.T) {
			t.Parallel()
			b, r := newBench(t, gpu, lanes, 0), rand.New(rand.NewPCG(5, 6))
			var tried, compared [isa.NumOps]int
			for range tries {
				if in, err := randomInstruction(r, b.program.set); err == nil && compared[in.Op()] < quota && tried[in.Op()] < quota*(1+4*compared[in.Op()]) {
					tried[in.Op()]++
					compared[in.Op()] += int(bit(b.compare(t, in, r)))
				}
			}
			if operations := len(slices.DeleteFunc(compared[:], func(n int) bool { return n == 0 })); operations < 200 {
				t.Errorf("only %d operations were compared", operations)
			}
		})
	}
}

// compare reports whether the instruction has native code.
func (b *bench) compare(t *testing.T, in isa.Inst, r *rand.Rand) bool {
	tr := translator{program: b.program, Inst: in, next: uint64(in.Size())}
	main := tr.translate()
	if main == nil || tr.emit == nil {
		return false
	}
	n := &node{block: block{insts: []located{{in, 0}}, steps: append(tr.preludes, main)}, program: b.program}
	code := b.program.compile(&n.block)
	if code.entries[len(tr.preludes)] == 0 {
		return false
	}
	hot := n.block
	hot.heat = new(heat)
	hot.heat.code.Store(code)
	for range 4 {
		seed := r.Uint64()
		b.scramble(in, seed)
		want := b.outcome(n, in)
		b.scramble(in, seed)
		if got := b.outcome(&node{block: hot}, in); !bytes.Equal(got, want) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			t.Errorf("%v: native code differs at dword %d of the state, with EXEC %#x", in, at/4-2, b.exec())
			break
		}
	}
	return true
}
