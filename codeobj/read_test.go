package codeobj_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// samples returns objects of each kind that has MessagePack metadata, by name.
func samples(t *testing.T) map[string]*codeobj.Object {
	return map[string]*codeobj.Object{
		"gfx908 v4":      compile(t, "gfx908:xnack-", "-mcode-object-version=4", "-gdwarf-4"),
		"gfx90a v5":      compile(t, "gfx90a", "-mcode-object-version=5", "-g"),
		"gfx942 preload": compile(t, "gfx942", "-mllvm", "-amdgpu-kernarg-preload-count=2"),
		"gfx1030":        compile(t, "gfx1030"),
		"generic wave64": compile(t, "gfx11-generic", "-mwavefrontsize64"),
		"gfx1201":        compile(t, "gfx1201"),
		"unlinked":       unlinked(t),
		"v3":             compileOld(t, "3"),
		"rocRAND":        parse(t, shipped(t, testkit.RocRAND(t), "gfx90a")),
	}
}

func unlinked(t testing.TB) *codeobj.Object {
	assembly := testkit.CompileKernel(t, "gfx90a", source, "-S", "-g")
	return parse(t, testkit.Assemble(t, "gfx90a", string(assembly), "-c"))
}

type noteKernel struct {
	Args []map[string]any `yaml:".args"`
	Rest map[string]any   `yaml:",inline"`
}

// readelfKernels returns the metadata as llvm-readelf prints it, by descriptor symbol.
func readelfKernels(t *testing.T, o *codeobj.Object) map[string]noteKernel {
	kernels := map[string]noteKernel{}
	for _, text := range regexp.MustCompile(`(?s)---\n(.*?)\n\.\.\.\n`).FindAllStringSubmatch(llvm(t, "llvm-readelf", o, "--notes"), -1) {
		var note struct {
			Kernels []noteKernel `yaml:"amdhsa.kernels"`
		}
		if err := yaml.Unmarshal([]byte(text[1]), &note); err != nil {
			t.Fatal(err)
		}
		for _, k := range note.Kernels {
			kernels[k.Rest[".symbol"].(string)] = k
		}
	}
	return kernels
}

func wantKeys(t *testing.T, what string, got, printed map[string]any) {
	t.Helper()
	for key, value := range got {
		if want, ok := printed[key]; ok && fmt.Sprint(want) != fmt.Sprint(value) || !ok && !slices.Contains([]any{0, "", false, [3]int{}}, value) {
			t.Errorf("%s: %s is %v, LLVM has %v", what, key, value, want)
		}
	}
}

func TestMetadataEqualsReadelfs(t *testing.T) {
	for name, o := range samples(t) {
		printed := readelfKernels(t, o)
		if len(printed) == 0 || len(printed) != len(o.Kernels) {
			t.Fatalf("%s: %d kernels, LLVM has %d", name, len(o.Kernels), len(printed))
		}
		for _, k := range o.Kernels {
			m, want := k.Metadata, printed[k.Name+".kd"]
			wantKeys(t, name, map[string]any{
				".name": m.Name, ".language": m.Language, ".kernarg_segment_size": m.KernargSize, ".kernarg_segment_align": m.KernargAlign,
				".max_flat_workgroup_size": m.MaxGroupSize, ".reqd_workgroup_size": m.RequiredGroupSize, ".wavefront_size": m.Lanes,
				".vgpr_count": m.VGPRs, ".agpr_count": m.AGPRs, ".sgpr_count": m.SGPRs,
				".vgpr_spill_count": m.VGPRSpills, ".sgpr_spill_count": m.SGPRSpills, ".uses_dynamic_stack": m.DynamicStack,
				".group_segment_fixed_size": m.LDS, ".private_segment_fixed_size": m.Scratch,
			}, want.Rest)
			if len(m.Args) != len(want.Args) {
				t.Fatalf("%s: %s has %d arguments, LLVM has %d", name, k.Name, len(m.Args), len(want.Args))
			}
			for i, a := range m.Args {
				wantKeys(t, name, map[string]any{
					".name": a.Name, ".type_name": a.TypeName, ".offset": a.Offset, ".size": a.Size,
					".value_kind": a.Kind, ".address_space": a.AddressSpace, ".pointee_align": a.PointeeAlign,
				}, want.Args[i])
			}
		}
	}
}

func bit(on bool) int { return map[bool]int{true: 1}[on] }

func TestDescriptorsEqualObjdumps(t *testing.T) {
	directive := regexp.MustCompile(`\.amdhsa_(\w+) (\d+)`)
	for name, o := range samples(t) {
		k, p := o.Kernels[0], o.Target.Processor
		d, r := k.Descriptor, k.Descriptor.Registers(p)
		printed := map[string]any{}
		for _, match := range directive.FindAllStringSubmatch(llvm(t, "llvm-objdump", o, "-D", "--disassemble-symbols="+k.Name+".kd"), -1) {
			printed[match[1]] = match[2]
		}
		_, preloaded := d.Preloaded()
		got := map[string]any{
			"group_segment_fixed_size": int(d.LDSSize), "private_segment_fixed_size": int(d.ScratchSize), "kernarg_size": int(d.KernargSize),
			"next_free_vgpr": p.VectorRegisters(r.VGPRs, r.AGPRs), "wavefront_size32": bit(d.Lanes() == 32),
			"workgroup_processor_mode": bit(d.WGPMode()), "system_vgpr_workitem_id": d.WorkItemDimensions() - 1,
			"user_sgpr_kernarg_preload_length": preloaded,
		}
		for input, key := range map[codeobj.Input]string{
			codeobj.ScratchBuffer: "user_sgpr_private_segment_buffer", codeobj.DispatchPointer: "user_sgpr_dispatch_ptr",
			codeobj.QueuePointer: "user_sgpr_queue_ptr", codeobj.KernargPointer: "user_sgpr_kernarg_segment_ptr",
			codeobj.DispatchID: "user_sgpr_dispatch_id", codeobj.FlatScratchInit: "user_sgpr_flat_scratch_init",
			codeobj.ScratchSizeInput: "user_sgpr_private_segment_size", codeobj.GroupX: "system_sgpr_workgroup_id_x",
			codeobj.GroupY: "system_sgpr_workgroup_id_y", codeobj.GroupZ: "system_sgpr_workgroup_id_z", codeobj.GroupInfo: "system_sgpr_workgroup_info",
		} {
			got[key] = bit(d.Has(input))
		}
		got[map[bool]string{true: "enable_private_segment", false: "system_sgpr_private_segment_wavefront_offset"}[p.ArchitectedScratch]] = bit(d.Has(codeobj.ScratchWaveOffset))
		if !p.FixedSGPRs {
			got["next_free_sgpr"] = r.SGPRs
		}
		if p.UnifiedVGPRs {
			got["accum_offset"] = r.VGPRs
		}
		wantKeys(t, name, got, printed)
		if stored, _ := o.Read(k.DescriptorAddress, codeobj.DescriptorSize); !o.Relocatable && !bytes.Equal(d.Bytes(), stored) {
			t.Errorf("%s: the descriptor does not encode back to its bytes", name)
		}
	}
}

func TestFunctionsEqualNms(t *testing.T) {
	for name, o := range samples(t) {
		var want []codeobj.Function
		for line := range strings.Lines(llvm(t, "llvm-nm", o, "--numeric-sort", "--print-size", "--defined-only")) {
			if f := strings.Fields(line); strings.ContainsAny(f[2], "tTW") {
				addr, _ := strconv.ParseUint(f[0], 16, 64)
				size, _ := strconv.ParseUint(f[1], 16, 64)
				want = append(want, codeobj.Function{Name: f[3], Address: addr, Size: size})
			}
		}
		if !slices.Equal(o.Functions, want) {
			t.Errorf("%s: functions %v, LLVM has %v", name, o.Functions, want)
		}
		for _, k := range o.Kernels {
			if offset, ok := o.FileOffset(k.Entry); !ok || !bytes.HasPrefix(o.Image()[offset:], o.Code(k.Entry)) {
				t.Errorf("%s: kernel %s is not at offset %#x", name, k.Name, offset)
			}
			f, _ := o.FunctionAt(k.Entry + 4)
			if past, _ := o.FunctionAt(f.Address + f.Size); f.Name != k.Name || f.Address != k.Entry || past == f || o.Kernel(k.Name) != k {
				t.Errorf("%s: kernel %s at %#x is in function %v", name, k.Name, k.Entry, f)
			}
		}
	}
}

func TestTargetAndVersion(t *testing.T) {
	objects := samples(t)
	for name, want := range map[string]string{
		"gfx908 v4": "gfx908:xnack- 4 false", "gfx90a v5": "gfx90a 5 false", "generic wave64": "gfx11-generic 6 false",
		"unlinked": "gfx90a 6 true", "v3": "gfx900:xnack+ 3 false",
	} {
		if o := objects[name]; fmt.Sprint(o.Target, o.Version, o.Relocatable) != want {
			t.Errorf("%s is read as %v %v %v", name, o.Target, o.Version, o.Relocatable)
		}
	}
}

// One source built as version 2 and as version 3 must be read alike.
func TestVersion2ReadsLikeVersion3(t *testing.T) {
	v2, v3 := compileOld(t, "2"), compileOld(t, "3")
	summary := func(o *codeobj.Object) string {
		k := o.Kernel("old")
		m, d := k.Metadata, k.Descriptor
		f, _ := o.FunctionAt(k.Entry)
		text := fmt.Sprint(o.Target, k.HasMetadata, m.Language, m.RequiredGroupSize, m.KernargSize, k.Usage(), m.Scratch,
			d.LDSSize, d.ScratchSize, d.Registers(o.Target.Processor), d.Inputs(o.Target.Processor), fmt.Sprintf("%x", o.Code(k.Entry)[:f.Size]))
		for _, a := range m.Args {
			text += fmt.Sprintln(a.TypeName, a.Offset, a.Size, a.Kind, a.AddressSpace, a.PointeeAlign)
		}
		return text
	}
	if v2.Version != 2 || summary(v2) != summary(v3) {
		t.Errorf("version %d:\n%s\nversion 3:\n%s", v2.Version, summary(v2), summary(v3))
	}
	unnamed := slices.Clone(v2.Image())
	binary.LittleEndian.PutUint32(unnamed[48:], 0)
	if got := parse(t, unnamed).Target; got != v3.Target {
		t.Errorf("with no processor in the header, the note gives %v", got)
	}
}

func TestStrippedObjectKeepsItsKernels(t *testing.T) {
	o := compile(t, "gfx1030")
	stripped := objcopy(t, o, "--strip-all")
	if fmt.Sprint(*stripped.Kernels[0], *stripped.Kernels[1]) != fmt.Sprint(*o.Kernels[0], *o.Kernels[1]) {
		t.Error("stripping changed the kernels")
	}
	if !slices.Equal(stripped.Functions, o.Functions[1:]) {
		t.Errorf("functions %v, want those of %v but the callee", stripped.Functions, o.Functions)
	}
}

func TestRelocationsAndUndefinedSymbols(t *testing.T) {
	o := compile(t, "gfx1030")
	var got []string
	for _, r := range o.Relocations() {
		got = append(got, fmt.Sprintf("%016x", r.Address))
		if _, ok := o.Read(r.Address, 8); !ok || r.Symbol.Defined || r.Symbol.Weak != (r.Type == codeobj.Abs64) || r.Symbol.Weak == (r.Type == codeobj.Relative64) {
			t.Errorf("unexpected relocation %+v", r)
		}
	}
	if want := regexp.MustCompile(`(?m)^[0-9a-f]{16}`).FindAllString(llvm(t, "llvm-readelf", o, "-r"), -1); len(want) != 2 || !slices.Equal(got, want) {
		t.Errorf("relocations at %v, LLVM has %v", got, want)
	}
	if !slices.Equal(o.Undefined(), []string{"outside"}) {
		t.Errorf("undefined: %v", o.Undefined())
	}
}

func TestReadFillsZerosAndStopsAtASegmentsEnd(t *testing.T) {
	o := compile(t, "gfx1030")
	last := o.Segments()[len(o.Segments())-1]
	if data, ok := o.Read(last.Address+last.Size-4, 4); !ok || !bytes.Equal(data, make([]byte, 4)) || !last.Writable {
		t.Errorf("the end of .bss reads as %v, %v", data, ok)
	}
	if _, ok := o.Read(last.Address+last.Size-4, 5); ok || o.Code(last.Address) != nil {
		t.Error("data was read past its end, or as code")
	}
}

func assembleKernel(t testing.TB, id, directives string) *codeobj.Object {
	return parse(t, testkit.Assemble(t, id, `
.p2align 8
k: s_nop 0
s_endpgm
.type sizeless,@function
sizeless: s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
`+strings.ReplaceAll(directives, ";", "\n")+`
.end_amdhsa_kernel`))
}

func TestBareAssemblyStillHasFunctions(t *testing.T) {
	o := assembleKernel(t, "gfx908", ".amdhsa_next_free_vgpr 9;.amdhsa_next_free_sgpr 2;.amdhsa_group_segment_fixed_size 48")
	k := o.Kernel("k")
	want := []codeobj.Function{{Name: "k", Address: k.Entry, Size: 8}, {Name: "sizeless", Address: k.Entry + 8, Size: 4}}
	if !slices.Equal(o.Functions, want) || k.HasMetadata || k.Metadata.VGPRs != 12 || k.Metadata.LDS != 48 {
		t.Errorf("functions %v, kernel %+v", o.Functions, k)
	}
}

func TestChangedDescriptorEqualsTheAssemblers(t *testing.T) {
	const noExtras = ";.amdhsa_reserve_vcc 0;.amdhsa_reserve_flat_scratch 0"
	for _, c := range []struct {
		id, small, large string
		registers        codeobj.Registers
	}{
		{"gfx908:xnack-", noExtras, ".amdhsa_next_free_vgpr 70" + noExtras, codeobj.Registers{VGPRs: 33, AGPRs: 70, SGPRs: 41}},
		{"gfx90a:xnack-", ";.amdhsa_accum_offset 4" + noExtras, ".amdhsa_next_free_vgpr 106;.amdhsa_accum_offset 36" + noExtras, codeobj.Registers{VGPRs: 33, AGPRs: 70, SGPRs: 41}},
		{"gfx1030", "", ".amdhsa_next_free_vgpr 33", codeobj.Registers{VGPRs: 33, SGPRs: 41}},
	} {
		o := assembleKernel(t, c.id, ".amdhsa_next_free_vgpr 1;.amdhsa_next_free_sgpr 1;.amdhsa_user_sgpr_kernarg_segment_ptr 1"+c.small)
		want := assembleKernel(t, c.id, c.large+";.amdhsa_next_free_sgpr 41;.amdhsa_user_sgpr_kernarg_segment_ptr 1;.amdhsa_user_sgpr_queue_ptr 1;"+
			".amdhsa_system_sgpr_workgroup_id_z 1;.amdhsa_system_sgpr_private_segment_wavefront_offset 1;.amdhsa_system_vgpr_workitem_id 2")
		p, d := o.Target.Processor, o.Kernels[0].Descriptor
		for _, input := range []codeobj.Input{codeobj.QueuePointer, codeobj.GroupZ, codeobj.ScratchWaveOffset} {
			d.Enable(input)
		}
		d.SetWorkItemDimensions(3)
		if err := d.SetRegisters(p, c.registers); err != nil || d != want.Kernels[0].Descriptor {
			t.Errorf("%s: %+v, %v; the assembler has %+v", c.id, d, err, want.Kernels[0].Descriptor)
		}
		const inputs = "[{queue pointer 0 2} {kernarg pointer 2 2} {group id x 4 1} {group id z 5 1} {scratch wave offset 6 1}]"
		if fmt.Sprint(d.Inputs(p)) != inputs {
			t.Errorf("%s: inputs %v", c.id, d.Inputs(p))
		}
		if before := d; d.SetRegisters(p, codeobj.Registers{VGPRs: 257}) == nil || d != before {
			t.Errorf("%s: 257 VGPRs were granted", c.id)
		}
	}
}

func TestNewDescriptorEqualsTheAssemblers(t *testing.T) {
	const bare = ".amdhsa_next_free_vgpr 1;.amdhsa_next_free_sgpr 0;.amdhsa_system_sgpr_workgroup_id_x 0"
	for id, more := range map[string]string{"gfx908": "", "gfx942": ";.amdhsa_accum_offset 4", "gfx1030": "", "gfx1201": ";.amdhsa_uses_dynamic_stack 1"} {
		o := assembleKernel(t, id, bare+more)
		want := o.Kernels[0].Descriptor
		d := codeobj.NewDescriptor(o.Target.Processor, o.Target.Processor.Lanes)
		d.SetDynamicStack(id == "gfx1201")
		if d.EntryOffset = want.EntryOffset; d != want {
			t.Errorf("%s: %x, the assembler has %x", id, d.Bytes(), want.Bytes())
		}
	}
}

func TestInputsSkipPaddingAndWhatHardwareProvides(t *testing.T) {
	const directives = ".amdhsa_next_free_vgpr 1;.amdhsa_next_free_sgpr 16;.amdhsa_user_sgpr_count 15;.amdhsa_user_sgpr_kernarg_segment_ptr 1;.amdhsa_enable_private_segment 1"
	for id, want := range map[string]string{"gfx1100": "[{kernarg pointer 0 2} {group id x 15 1}]", "gfx1201": "[{kernarg pointer 0 2}]"} {
		p, _ := target.Lookup(id)
		if got := assembleKernel(t, id, directives).Kernels[0].Descriptor.Inputs(p); fmt.Sprint(got) != want {
			t.Errorf("%s: %v", id, got)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	image := shipped(b, testkit.RocSPARSE(b), "gfx908")
	b.SetBytes(int64(len(image)))
	for b.Loop() {
		b.ReportMetric(float64(len(parse(b, image).Kernels)), "kernels")
	}
}
