package rewrite_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// The registers of a kernel that tries every memory instruction.
var (
	anyDescriptor, anyBase, anyScalarOffset = isa.S(4, 4), isa.S(8, 2), isa.S(10, 1)
	anyPointer, anyIndex, anyOffset         = isa.V(2, 2), isa.V(4, 1), isa.V(5, 1)
	addressCursor                           = isa.V(6, 2) // where the probe stores the next addresses
)

const (
	playground = 1 << 20
	someLanes  = 0xfff0f7ffdffffffd
)

// randomUse returns op with operands that keep it inside the kernel's memory, or false if those that it drew do not fit.
func randomUse(random *rand.Rand, set *isa.Set, op isa.Op) (isa.Inst, bool) {
	var args []isa.Arg
	sometimes := func(choices ...isa.Arg) {
		if i := random.IntN(len(choices) + 1); i < len(choices) {
			args = append(args, choices[i])
		}
	}
	offset := isa.Offset.Is(int64(8 * random.IntN(40)))
	data := isa.V(8, 1+random.IntN(4)).Operand()
	switch family, _, _ := strings.Cut(op.String(), "_"); family {
	case "s":
		scalars := isa.S(16, []int{1, 2, 3, 4, 8, 16}[random.IntN(6)]).Operand()
		sometimes(isa.SDst.Is(scalars), isa.SData.Is(scalars))
		sometimes(isa.SBase.Is(anyBase.Operand()), isa.SBase.Is(anyDescriptor.Operand()))
		sometimes(isa.SOffset.Is(anyScalarOffset.Operand()))
		sometimes(offset)
	case "ds":
		sometimes(isa.VAddr.Is(anyOffset.Operand()))
		sometimes(isa.VDst.Is(data))
		sometimes(isa.Data0.Is(isa.V(12, 1+random.IntN(4)).Operand()))
		sometimes(isa.Data1.Is(isa.V(16, 1+random.IntN(2)).Operand()))
		sometimes(offset, isa.Offset.Is(0xfffe), isa.Offset.Is(0x7ffe), isa.Offset0.Is(2))
		sometimes(isa.Offset1.Is(5))
	case "buffer", "tbuffer":
		args = append(args, isa.SRsrc.Is(anyDescriptor.Operand()), isa.SOffset.Is(anyScalarOffset.Operand()))
		args = append(args, [][]isa.Arg{
			nil, {isa.VAddr.Is(anyOffset.Operand()), isa.OffEn.Is(1)}, {isa.VAddr.Is(anyIndex.Operand()), isa.IdxEn.Is(1)},
			{isa.VAddr.Is(isa.V(4, 2).Operand()), isa.IdxEn.Is(1), isa.OffEn.Is(1)},
		}[random.IntN(4)]...)
		sometimes(isa.VDst.Is(data), isa.VData.Is(data), isa.LDSBit.Is(1))
		sometimes(offset)
		if family == "tbuffer" {
			args = append(args, isa.Format.Is(int64(formatOfOneDword(set, 4|4<<4))))
		}
	default:
		args = [][]isa.Arg{
			{isa.VAddr.Is(anyPointer.Operand())}, {isa.VAddr.Is(anyOffset.Operand()), isa.SAddr.Is(anyBase.Operand())}, {isa.SAddr.Is(anyBase.Operand())},
		}[random.IntN(3)]
		if family == "scratch" {
			args = nil
			sometimes(isa.VAddr.Is(anyOffset.Operand()))
			sometimes(isa.SAddr.Is(anyScalarOffset.Operand()))
			sometimes(offset)
		} else {
			sometimes(offset, isa.Offset.Is(-8), isa.Offset.Is(-2000))
		}
		sometimes(isa.VDst.Is(data), isa.VData.Is(data))
	}
	inst, err := set.Build(op, args...)
	return inst, err == nil
}

func formatOfOneDword(set *isa.Set, onGFX9 uint32) uint32 {
	if set.Processor().HasWave32 {
		return 20
	}
	return onGFX9
}

// everyAccess returns a kernel with some uses of each memory instruction that the emulator has.
func everyAccess(set *isa.Set) string {
	gpu, random := set.Processor(), rand.New(rand.NewPCG(1, uint64(set.Lanes())))
	device := testkit.Must(direct.New(target.ID{Processor: gpu})).Device
	var text strings.Builder
	emit := func(op isa.Op, args ...isa.Arg) { fmt.Fprintln(&text, testkit.Must(set.Build(op, args...))) }
	move := func(to isa.Reg, value uint32) { fmt.Fprintf(&text, "s_mov_b32 %v, %#x\n", to, value) }
	settle := func() {
		for _, wait := range set.Wait(isa.Wait{}) {
			fmt.Fprintln(&text, wait)
		}
	}
	text.WriteString(".text\n.globl k\n.p2align 8\n.type k,@function\nk:\n")
	emit(isa.SLoadDwordx4, isa.SDst.Is(isa.S(12, 4).Operand()), isa.SBase.Is(isa.S(0, 2).Operand()))
	settle()
	fmt.Fprintf(&text, `s_mov_b64 s[8:9], s[12:13]
		s_mov_b32 s4, s12
		v_mul_u32_u24 v4, 37, v0
		v_and_b32 v4, 63, v4
		v_lshlrev_b32 v5, 3, v4
		v_lshlrev_b32 v6, 3, v0
		v_or_b32 v6, s14, v6
		v_mov_b32 v7, s15
		v_lshlrev_b32 v2, 5, v4
		v_or_b32 v2, s12, v2
		v_mov_b32 v3, s13
		s_mov_b32 exec_lo, %#x
		`, someLanes&0xffffffff)
	if set.Lanes() == 64 {
		move(isa.ExecHi, someLanes>>32)
	}
	for _, op := range set.Ops() {
		family, _, _ := strings.Cut(op.String(), "_")
		if !slices.Contains([]string{"s", "ds", "buffer", "tbuffer", "flat", "global", "scratch"}, family) || family == "scratch" && !gpu.ArchitectedScratch {
			continue
		}
		for tries, uses := 0, 0; tries < 300 && uses < 3; tries++ {
			inst, ok := randomUse(random, set, op)
			if !ok {
				continue
			}
			accesses := rewrite.AccessesOf(inst)
			if len(accesses) == 0 || !device.Implements(inst) {
				break
			}
			uses++
			stride, swizzle, addsLane := uint32(16*random.IntN(3)), uint32(random.IntN(4)), uint32(random.IntN(2))
			if accesses[0].Kind == rewrite.Atomic || random.IntN(2) == 0 { // swizzled, an atomic of 8 bytes would not be aligned
				swizzle = 0
			}
			fmt.Fprintf(&text, "s_or_b32 s5, s13, %#x\n", stride<<16|swizzle<<30)
			records := []int{0, random.IntN(70), random.IntN(800), random.IntN(800)}[random.IntN(4)]
			if accesses[0].Approximate {
				records &^= 3
			}
			move(isa.S(6, 1), uint32(records))
			move(isa.S(7, 1), formatOfOneDword(set, 4|4<<3)<<12|uint32(random.IntN(4))<<21|addsLane<<23|uint32(random.IntN(4))<<28)
			move(anyScalarOffset, uint32(8*random.IntN(30)))
			move(isa.M0, uint32(0x400000+16*random.IntN(30)))
			fmt.Fprintf(&text, "s_nop 4\n%v\n", inst)
			settle()
		}
	}
	if set.Has(isa.SDcacheWb) {
		emit(isa.SDcacheWb)
	}
	fmt.Fprintf(&text, "v_or_b32 v0, v6, v7\ns_endpgm\n.size k, .-k\n")
	return text.String() + describeKernel(set)
}

func describeKernel(set *isa.Set) string {
	extra, scratch := "", 0
	if set.Processor().UnifiedVGPRs {
		extra += ".amdhsa_accum_offset 24\n"
	}
	if set.Processor().HasWave32 {
		extra += fmt.Sprintf(".amdhsa_wavefront_size32 %d\n", 2-set.Lanes()/32)
	}
	if set.Processor().ArchitectedScratch {
		extra, scratch = extra+".amdhsa_enable_private_segment 1\n", 2048
	}
	return fmt.Sprintf(`.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_kernarg_size 16
.amdhsa_group_segment_fixed_size 8192
.amdhsa_private_segment_fixed_size %[2]d
.amdhsa_next_free_vgpr 24
.amdhsa_next_free_sgpr 40
%[1]s.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8, .group_segment_fixed_size: 8192,
     .private_segment_fixed_size: %[2]d, .wavefront_size: %[3]d, .sgpr_count: 46, .vgpr_count: 24, .max_flat_workgroup_size: 64,
     .args: [{.size: 8, .offset: 0, .value_kind: by_value}, {.size: 8, .offset: 8, .value_kind: by_value}]}
.end_amdgpu_metadata
`, extra, scratch, set.Lanes())
}

// addressStorer makes every access but the first store its lanes' addresses.
type addressStorer struct {
	spill  bool
	stored *[]storedAccess
}

type storedAccess struct {
	rewrite.Access
	inst   isa.Inst
	offset int64
}

func (addressStorer) Name() string { return "addresses" }

func (s addressStorer) Instrument(k *tool.Kernel) error {
	if s.spill {
		k.ForceSpills()
	}
	for i, inst := range k.Graph.Entry.Insts[1:] {
		for _, a := range k.Accesses(inst) {
			*s.stored = append(*s.stored, storedAccess{a, inst.Inst, int64(inst.Address - k.Kernel.Entry)})
			k.Insert(rewrite.Before(k.Graph.Entry, i+1), func(b *rewrite.Builder) {
				b.Keep(append(a.Operands(), addressCursor)...)
				b.Borrow(rewrite.Need{VGPRs: 2}, func(t rewrite.Temps) {
					b.Address(a, t.VGPRs)
					b.Emit(isa.GlobalStoreDwordx2, isa.VAddr.Is(addressCursor.Operand()), isa.VData.Is(t.VGPRs.Operand()))
					cursor := isa.V(int(addressCursor.Index), 1)
					b.Op(isa.VAddU32, cursor, isa.Const(512), cursor.Operand())
				})
			})
		}
	}
	return nil
}

func TestAddressesAreThoseThatTheEmulatorReaches(t *testing.T) {
	for i, kind := range []string{"gfx908/64", "gfx90a/64", "gfx942/64", "gfx950/64", "gfx1100/32", "gfx1100/64", "gfx1030/64", "gfx1030/32", "gfx1201/64", "gfx1201/32"} {
		if !testkit.Full() && i%3 != 0 { // which leaves one of each kind of descriptor, and both wave sizes
			continue
		}
		t.Run(kind, func(t *testing.T) {
			name, lanes, _ := strings.Cut(kind, "/")
			set := testkit.Must(isa.For(testkit.Must(target.Lookup(name)), map[string]int{"32": 32, "64": 64}[lanes]))
			checkAddresses(t, set, i%2 == 1)
		})
	}
}

func checkAddresses(t *testing.T, set *isa.Set, spill bool) {
	name, flags := set.Processor().Name, []string{}
	if set.Processor().HasXNACK {
		name += ":xnack-"
	} else if set.Lanes() == 64 {
		flags = append(flags, "-mwavefrontsize64")
	}
	object := testkit.Must(codeobj.Parse(testkit.Assemble(t, name, everyAccess(set), flags...)))
	storer := addressStorer{spill, new([]storedAccess)}
	graft := testkit.Must(tool.Graft(object, object.Kernel("k"), storer))

	gpu := testkit.Must(direct.New(object.Target))
	module := testkit.Must(gpu.Load(object, nil))
	kernel := testkit.Must(module.Kernel("k"))
	// The base lies just below a multiple of 4 GiB, so that a lost carry shows.
	base := (gpu.Alloc(4*playground).Address+4*playground)&^(1<<32-1) - 4096
	output := gpu.Alloc(512 * len(*storer.stored))
	reached := map[int64][]shader.Access{}
	gpu.OnAccess = func(a *shader.Access) {
		a.Addresses = slices.Clone(a.Addresses)
		reached[a.Offset] = append(reached[a.Offset], *a)
	}
	launch := func() {
		testkit.Must(gpu.Launch(t.Context(), kernel, direct.Line(set.Lanes(), 64), base, output.Address))
	}
	launch()

	image := graft.Bind(module.Address, gpu.Alloc(graft.SnapshotSize()).Address)
	kernel.Descriptor = testkit.Must(gpu.Load(testkit.Must(codeobj.Parse(image)), nil)).Address + graft.Descriptor
	kernel.ScratchSize, gpu.OnAccess = testkit.Must(graft.ScratchSize(kernel.ScratchSize)), nil
	launch()
	judge.WantClean(t, image)

	for i, a := range *storer.stored {
		got, want := direct.View[uint64](output)[64*i:][:set.Lanes()], shader.Access{Addresses: make([]uint64, set.Lanes())}
		if rows := reached[a.offset]; len(rows) > 0 && (rows[0].Space == a.Space.String() || !a.Drops) {
			want, reached[a.offset] = rows[0], rows[1:]
			if want.Space != a.Space.String() || want.Kind != a.Kind.String() && !strings.Contains(a.inst.Mnemonic(), "write_src2") || want.Bytes != a.Bytes && !a.Approximate {
				t.Errorf("%v: %v %v of %d bytes, want %s %s of %d", a.inst, a.Space, a.Kind, a.Bytes, want.Space, want.Kind, want.Bytes)
			}
		}
		if a.Scalar || a.inst.Op() == isa.DsAppend || a.inst.Op() == isa.DsConsume {
			got, want.Addresses = got[:1], want.Addresses[:1]
		}
		if !slices.Equal(got, want.Addresses) {
			t.Fatalf("%v:\n got %x\nwant %x", a.inst, got, want.Addresses)
		}
	}
	for offset, rows := range reached {
		if offset != 0 && len(rows) > 0 {
			t.Errorf("the instruction at %#x also made %+v", offset, rows[0])
		}
	}
	if len(*storer.stored) < 500 {
		t.Errorf("only %d accesses were tried", len(*storer.stored))
	}
}

// LLVM's tables say which instructions load or store.
func TestEveryInstructionThatReachesMemoryHasAnAccessOrIsOpaque(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"gfx908", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201"} {
		set := testkit.Must(isa.For(testkit.Must(target.Lookup(name)), 0))
		for _, op := range set.Ops() {
			for range 100 {
				inst, ok := randomUse(random, set, op)
				if !ok {
					continue
				}
				names := inst.Operand(isa.VAddr).Kind|inst.Operand(isa.SAddr).Kind|inst.Operand(isa.SRsrc).Kind|inst.Operand(isa.SBase).Kind != isa.None
				if moves := inst.Is(isa.Load | isa.Store); moves && names && !inst.Is(isa.GWS) && rewrite.AccessesOf(inst) == nil && !rewrite.Opaque(inst) {
					t.Errorf("%s: %v has no access", name, inst)
				}
				break
			}
		}
	}
}
