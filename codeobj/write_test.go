package codeobj_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// copiesOf returns a graft with three copies of a kernel that refers to nothing: one under its own
// name and with more scratch, one under a new name, and one without a name.
func copiesOf(o *codeobj.Object, k *codeobj.Kernel) *codeobj.Graft {
	g := &codeobj.Graft{
		DataSize:    5000,
		DataSymbols: []codeobj.Symbol{{Name: "counters", Value: 4096, Size: 8}},
		Notes:       []codeobj.Note{{Name: "tester", Type: 7, Data: []byte("hello")}},
	}
	f, _ := o.FunctionAt(k.Entry)
	for _, name := range []string{k.Name, "added", ""} {
		at := uint64(len(g.Text))
		g.Text = append(g.Text, o.Code(k.Entry)[:f.Size]...)
		for len(g.Text)%codeobj.EntryAlignment != 0 {
			g.Text = append(g.Text, 0, 0, 0x80, 0xbf) // s_nop 0
		}
		g.Functions = append(g.Functions, codeobj.Function{Name: "copy" + name, Address: at, Size: f.Size})
		g.Kernels = append(g.Kernels, codeobj.GraftKernel{Name: name, Entry: at, Descriptor: k.Descriptor, Metadata: k.Metadata})
		for _, row := range o.Lines(k.Entry, k.Entry+f.Size) {
			g.Lines = append(g.Lines, codeobj.LineRow{Address: row.Address - k.Entry + at, Line: row.Line})
		}
	}
	g.Kernels[0].Descriptor.ScratchSize = 64
	return g
}

type writer func(*codeobj.Object, *codeobj.Graft) ([]byte, codeobj.Placement, error)

var writers = map[string]writer{"Extend": (*codeobj.Object).Extend, "Standalone": (*codeobj.Object).Standalone}

func write(t testing.TB, w writer, o *codeobj.Object, g *codeobj.Graft) (*codeobj.Object, codeobj.Placement) {
	t.Helper()
	before := slices.Clone(o.Image())
	image, placement, err := w(o, g)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(before, o.Image()) {
		t.Fatal("the original was changed")
	}
	return parse(t, image), placement
}

func TestWrittenObjectsHoldTheGraft(t *testing.T) {
	dwarf5 := compile(t, "gfx90a", "-mcode-object-version=5", "-g")
	for name, o := range map[string]*codeobj.Object{
		"DWARF 4":    compile(t, "gfx908:xnack-", "-mcode-object-version=4", "-gdwarf-4"),
		"DWARF 5":    dwarf5,
		"compressed": objcopy(t, dwarf5, "--compress-debug-sections=zstd"),
		"stripped":   objcopy(t, compile(t, "gfx1201"), "--strip-all"),
	} {
		for kind, w := range writers {
			t.Run(kind+"/"+name, func(t *testing.T) {
				old := o.Kernel("second")
				g := copiesOf(o, old)
				written, at := write(t, w, o, g)
				wantGraft(t, written, g, at)
				wantLoadable(t, written)
				if written.Target != o.Target || written.Version != o.Version {
					t.Errorf("target %v, version %d", written.Target, written.Version)
				}
				for offset := range g.Functions[0].Size {
					want, _ := o.Line(old.Entry + offset)
					if got, _ := written.Line(written.Kernel("added").Entry + offset); got != want {
						t.Fatalf("moved code at +%#x has line %v, want %v", offset, got, want)
					}
				}
				want := readelfKernels(t, o)["second.kd"]
				want.Rest[".private_segment_fixed_size"] = 64
				if got := readelfKernels(t, written)["second.kd"]; !reflect.DeepEqual(got, want) {
					t.Errorf("metadata %v, want %v", got, want)
				}
				llvm(t, "llvm-readelf", written, "--all", "--hash-symbols")
				llvm(t, "llvm-objdump", written, "--disassemble", "--line-numbers")
				llvm(t, "llvm-dwarfdump", written, "--verify", "--quiet")
				if name != "stripped" { // where no symbol names the callee
					judge.WantClean(t, written.Image())
					wantSymbolizersFrames(t, written)
				}
			})
		}
	}
}

func wantGraft(t *testing.T, o *codeobj.Object, g *codeobj.Graft, at codeobj.Placement) {
	t.Helper()
	if !bytes.Equal(o.Code(at.Text), g.Text) || !bytes.HasPrefix(o.Image()[at.TextOffset:], g.Text) {
		t.Error("the code is not where the placement says")
	}
	data, _ := o.Read(at.Data, int(g.DataSize))
	if at.Data != at.Text+codeobj.DataOffset(uint64(len(g.Text))) || !bytes.Equal(data, make([]byte, g.DataSize)) {
		t.Error("the data is not where DataOffset says")
	}
	if !slices.Contains(o.Symbols(), codeobj.Symbol{Name: "counters", Value: at.Data + 4096, Size: 8, Type: elf.STT_OBJECT, Defined: true, Global: true}) {
		t.Error("the variable has no symbol")
	}
	if notes := o.Notes(); !reflect.DeepEqual(notes[len(notes)-1:], g.Notes) {
		t.Errorf("the last note is %v", notes[len(notes)-1])
	}
	for i, k := range g.Kernels {
		data, _ := o.Read(at.Descriptors[i], codeobj.DescriptorSize)
		d, err := codeobj.ParseDescriptor(data)
		k.Descriptor.EntryOffset = int64(at.Text + k.Entry - at.Descriptors[i])
		if err != nil || d != k.Descriptor || at.Descriptors[i]%codeobj.DescriptorSize != 0 || o.Code(at.Descriptors[i]) != nil {
			t.Errorf("descriptor %d at %#x is %+v, %v", i, at.Descriptors[i], d, err)
		}
		f, _ := o.FunctionAt(at.Text + k.Entry)
		if f.Size != g.Functions[i].Size || k.Name != "" && (f.Name != k.Name || !o.Kernel(k.Name).HasMetadata) {
			t.Errorf("kernel %q is in function %v", k.Name, f)
		}
	}
}

// wantLoadable checks what the HSA loader and readers of the loaded image take for granted.
func wantLoadable(t *testing.T, o *codeobj.Object) {
	t.Helper()
	file, err := elf.NewFile(bytes.NewReader(o.Image()))
	if err != nil {
		t.Fatal(err)
	}
	var end uint64
	for _, p := range file.Progs {
		if p.Type == elf.PT_LOAD {
			if p.Vaddr < end || p.Vaddr%p.Align != p.Off%p.Align {
				t.Errorf("segment %+v is out of order or misaligned", p.ProgHeader)
			}
			end = p.Vaddr + p.Memsz
		}
	}
	if loaded, _ := o.Read(0, 64+56*len(file.Progs)); !bytes.Equal(loaded, o.Image()[:64+56*len(file.Progs)]) || file.Progs[0].Off != 64 {
		t.Error("the loaded image does not start with the headers")
	}
	for tag, name := range map[elf.DynTag]string{elf.DT_SYMTAB: ".dynsym", elf.DT_STRTAB: ".dynstr", elf.DT_HASH: ".hash", elf.DT_GNU_HASH: ".gnu.hash"} {
		if values, _ := file.DynValue(tag); !slices.Equal(values, []uint64{file.Section(name).Addr}) {
			t.Errorf("%v is %#x", tag, values)
		}
	}
	if found := strings.Count(llvm(t, "llvm-readelf", o, "--hash-symbols"), " added.kd\n"); found != 2 {
		t.Errorf("%d hash tables lead to the added descriptor", found)
	}
}

func TestExtendKeepsAllElseInPlace(t *testing.T) {
	o := compile(t, "gfx90a", "-mcode-object-version=5", "-g", "-Xoffload-linker", "--emit-relocs")
	old := o.Kernel("second")
	once, at := write(t, writers["Extend"], o, copiesOf(o, old))
	if at.Text != o.ExtensionAddress() || at.Descriptors[0] != old.DescriptorAddress {
		t.Errorf("placement %#x", at)
	}
	again := copiesOf(once, once.Kernel("second"))
	again.DataSymbols = nil
	twice, _ := write(t, writers["Extend"], once, again)
	if !reflect.DeepEqual(twice.Kernel("first"), o.Kernel("first")) || !slices.Equal(twice.Relocations(), o.Relocations()) ||
		!bytes.Equal(twice.Code(o.Functions[0].Address), o.Code(o.Functions[0].Address)) {
		t.Error("another kernel, a relocation or old code changed")
	}
	for addr, want := range map[uint64]string{old.Entry: "second.original", at.Text: "second.original.2"} {
		if f, _ := twice.FunctionAt(addr); f.Name != want {
			t.Errorf("former code is named %q, want %q", f.Name, want)
		}
	}
	symbolsOfRelocations := func(o *codeobj.Object) (names []string) {
		for line := range strings.Lines(llvm(t, "llvm-readelf", o, "-r")) {
			if fields := strings.Fields(line); len(fields) == 7 && strings.HasPrefix(fields[2], "R_") {
				names = append(names, fields[4])
			}
		}
		return names
	}
	if want := symbolsOfRelocations(o); len(want) < 4 || !slices.Equal(symbolsOfRelocations(twice), want) {
		t.Errorf("relocations name %v, want %v", symbolsOfRelocations(twice), want)
	}
}

func TestExtendingAgainReusesTheTablesRoom(t *testing.T) {
	o := parse(t, shipped(t, testkit.RocRAND(t), "gfx90a"))
	var sizes []int
	for _, k := range o.Kernels[:10] {
		g := copiesOf(o, k)
		o, _ = write(t, writers["Extend"], o, &codeobj.Graft{Text: g.Text[:256], Kernels: g.Kernels[:1]})
		sizes = append(sizes, len(o.Image()))
	}
	if growth := (sizes[9] - sizes[0]) / 9; growth > 5000 || len(readelfKernels(t, o)) != len(o.Kernels) {
		t.Errorf("each step adds %d bytes", growth)
	}
	o, _ = write(t, writers["Extend"], o, copiesOf(o, o.Kernels[0]))
	wantLoadable(t, o)
}

func TestObjectWithoutNoteGetsOne(t *testing.T) {
	o := assembleKernel(t, "gfx908", ".amdhsa_next_free_vgpr 9;.amdhsa_next_free_sgpr 2")
	g := copiesOf(o, o.Kernel("k"))
	g.Kernels[1].Metadata = codeobj.Metadata{Args: []codeobj.Arg{{Size: 8, Kind: "global_buffer"}}}
	for kind, w := range writers {
		written, _ := write(t, w, o, g)
		if added := readelfKernels(t, written)["added.kd"]; added.Rest[".vgpr_count"] != 12 || fmt.Sprint(added.Args) != "[map[.offset:0 .size:8 .value_kind:global_buffer]]" {
			t.Errorf("%s: metadata %v", kind, added)
		}
	}
}

func TestHIPsMetadataReaderAcceptsWrittenObjects(t *testing.T) {
	reader := filepath.Join(t.TempDir(), "metadata")
	run(t, "", testkit.Tool(t, "cc"), "-Wall", "-Wextra", "-Werror", "testdata/metadata.c", "-lamd_comgr", "-o", reader)
	o := compile(t, "gfx908:xnack-", "-mcode-object-version=4", "-gdwarf-4")
	g, nameless := copiesOf(o, o.Kernel("second")), copiesOf(o, o.Kernel("second"))
	nameless.Kernels = nameless.Kernels[2:]
	for _, c := range []struct {
		writer string
		graft  *codeobj.Graft
		want   string
	}{
		{"Extend", g, fmt.Sprint(" first.kd ", o.Kernel("first").Descriptor.ScratchSize, " second.kd 64 added.kd 0")},
		{"Standalone", g, " second.kd 64 added.kd 0"},
		{"Standalone", nameless, ""},
	} {
		written, _ := write(t, writers[c.writer], o, c.graft)
		if got := run(t, string(written.Image()), reader); got != "amdgcn-amd-amdhsa--gfx908:xnack-"+c.want {
			t.Errorf("%s: %s", c.writer, got)
		}
	}
}

func TestPrefetchStaysWithinTheCode(t *testing.T) {
	o := assembleKernel(t, "gfx1201", ".amdhsa_next_free_vgpr 9;.amdhsa_next_free_sgpr 2;.amdhsa_inst_pref_size 200")
	written, _ := write(t, writers["Standalone"], o, copiesOf(o, o.Kernel("k")))
	if text := llvm(t, "llvm-objdump", written, "-D", "--disassemble-symbols=added.kd"); !strings.Contains(text, "inst_pref_size 4\n") {
		t.Errorf("512 bytes of code are left, but:\n%s", text)
	}
}

func TestWritersRefuseWhatCannotWork(t *testing.T) {
	o := compile(t, "gfx1030")
	for want, change := range map[string]func(*codeobj.Graft){
		"not a multiple of 256":  func(g *codeobj.Graft) { g.Kernels[1].Entry += 4 },
		"given twice":            func(g *codeobj.Graft) { g.Kernels[1].Name = "second" },
		"bytes of code":          func(g *codeobj.Graft) { g.Functions[2].Size = 1 << 20 },
		"bytes of data":          func(g *codeobj.Graft) { g.DataSize = 4100 },
		`has a symbol "pointer"`: func(g *codeobj.Graft) { g.DataSymbols[0].Name = "pointer" },
	} {
		g := copiesOf(o, o.Kernel("second"))
		change(g)
		if _, _, err := o.Extend(g); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
	for want, o := range map[string]*codeobj.Object{"version 2": compileOld(t, "2"), "not linked": unlinked(t)} {
		if _, _, err := o.Extend(&codeobj.Graft{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func BenchmarkExtend(b *testing.B) {
	o := parse(b, shipped(b, testkit.RocSPARSE(b), "gfx908"))
	start := o.Functions[0].Address
	g := &codeobj.Graft{Text: o.Code(start)}
	for _, f := range o.Functions {
		for _, row := range o.Lines(f.Address, f.Address+f.Size) {
			g.Lines = append(g.Lines, codeobj.LineRow{Address: row.Address - start, Line: row.Line})
		}
		g.Functions = append(g.Functions, codeobj.Function{Name: f.Name, Address: f.Address - start, Size: f.Size})
	}
	for _, k := range o.Kernels {
		g.Kernels = append(g.Kernels, codeobj.GraftKernel{Name: k.Name, Entry: k.Entry - start, Descriptor: k.Descriptor, Metadata: k.Metadata})
	}
	for b.Loop() {
		if _, _, err := o.Extend(g); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkStandalone(b *testing.B) {
	o := parse(b, shipped(b, testkit.RocSPARSE(b), "gfx908"))
	g := copiesOf(o, o.Kernels[0])
	for b.Loop() {
		if _, _, err := o.Standalone(g); err != nil {
			b.Fatal(err)
		}
	}
}
