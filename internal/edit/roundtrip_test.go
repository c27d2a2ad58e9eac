package edit

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/verify"
)

func mustParse(t *testing.T, image []byte) *codeobj.Object {
	t.Helper()
	obj, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func printed(t *testing.T, obj *codeobj.Object, kernels ...*codeobj.Kernel) string {
	t.Helper()
	var text strings.Builder
	if err := Print(&text, obj, kernels); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func replaced(t *testing.T, obj *codeobj.Object, text string) (*codeobj.Object, []string) {
	t.Helper()
	result, err := Replace(t.Context(), obj, obj.Kernels, Source{Path: "/src/edited.s", Text: []byte(text)})
	if refused, ok := errors.AsType[*AssemblerError](err); ok {
		t.Fatalf("%.2000s", refused.Output)
	} else if err != nil {
		t.Fatal(err)
	}
	return mustParse(t, result.Image), result.Notes
}

// meaning lists a kernel's instructions with each reference as what it refers to.
func meaning(t *testing.T, obj *codeobj.Object, k *codeobj.Kernel) (lines []string) {
	b, err := readBody(obj, k)
	if err != nil {
		t.Fatal(err)
	}
	position := map[uint64]int{}
	for i, inst := range b.insts {
		position[inst.Address] = i + 1
	}
	for _, inst := range b.insts {
		text := inst.String()
		if h, ok := b.halves[inst.Address]; ok && b.holds(h.target) {
			text = fmt.Sprint(h.source, " to instruction ", position[h.target])
		} else if ok {
			text = fmt.Sprint(h.source, " to address ", h.target)
		} else if to, ok := branchTarget(inst); ok {
			text = fmt.Sprint(inst.Op(), " to instruction ", position[to])
		} else {
			text += fmt.Sprint(" in ", inst.Size(), " bytes")
		}
		lines = append(lines, text)
	}
	return lines
}

// wantRoundTrip checks that printing and replacing all kernels changes nothing but their place.
func wantRoundTrip(t *testing.T, obj *codeobj.Object) {
	edited, notes := replaced(t, obj, printed(t, obj, obj.Kernels...))
	// What the compiler got wrong is found twice: in the new code and in the old.
	inherited, _ := verify.Object(obj)
	if findings, err := verify.Object(edited); len(notes) != len(inherited) || len(findings) != 2*len(inherited) || err != nil {
		t.Errorf("notes %v, findings %v, %v", notes, findings, err)
	}
	for _, old := range obj.Kernels {
		k := edited.Kernel(old.Name)
		want, got := meaning(t, obj, old), meaning(t, edited, k)
		for i := range want {
			if len(got) != len(want) || got[i] != want[i] {
				t.Fatalf("%s: %d instructions became %d, and %s became %s", k.Name, len(want), len(got), want[i], got[min(i, len(got)-1)])
			}
		}
		// Descriptors from clang 15 count SGPRs where the field is reserved.
		const sgprBlocks = 0x3c0
		d := k.Descriptor
		d.EntryOffset, d.Rsrc1 = old.Descriptor.EntryOffset, d.Rsrc1&^sgprBlocks|old.Descriptor.Rsrc1&sgprBlocks
		gpu := obj.Target.Processor
		if k.Entry < obj.ExtensionAddress() || d != old.Descriptor || k.Descriptor.Registers(gpu).SGPRs != d.Registers(gpu).SGPRs {
			t.Errorf("%s at %#x: descriptor %x, was %x", k.Name, k.Entry, k.Descriptor.Bytes(), old.Descriptor.Bytes())
		}
		if !reflect.DeepEqual(k.Metadata, old.Metadata) {
			t.Errorf("%s: usage %+v, was %+v", k.Name, k.Usage(), old.Usage())
		}
		if was, ok := obj.Line(old.Entry); ok {
			if line, _ := edited.Line(k.Entry); line != was {
				t.Errorf("%s: line %v, was %v", k.Name, line, was)
			}
		}
	}
}

func eachObject(t *testing.T, path, selector string, limit int, test func(*testing.T, *codeobj.Object)) {
	f, err := container.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	entries := f.Select(selector)
	if len(entries) == 0 {
		t.Fatalf("%s has no code for %q", path, selector)
	}
	for _, entry := range entries[:min(limit, len(entries))] {
		obj, err := inventory.Parse(entry)
		if err != nil {
			t.Fatal(err)
		}
		if len(obj.Kernels) > 0 {
			t.Run(entry.Target, func(t *testing.T) { test(t, obj) })
		}
	}
}

func TestLibrariesSurviveTheRoundTrip(t *testing.T) {
	if !testkit.Full() {
		eachObject(t, testkit.RocRAND(t), "gfx1030", 1, wantRoundTrip)
		return
	}
	for _, target := range []string{"gfx900", "gfx908", "gfx90a", "gfx1030"} {
		eachObject(t, testkit.RocRAND(t), target, 2, wantRoundTrip)
	}
	eachObject(t, testkit.RocSPARSE(t), "gfx908", 6, wantRoundTrip)
}

func TestProgramsSurviveTheRoundTrip(t *testing.T) {
	for _, name := range []string{"calls", "function_pointers", "globals", "long_branches", "full_registers", "half_precision", "shuffles"} {
		program := testkit.ProgramNamed(t, name)
		for _, toolchain := range program.Toolchains() {
			t.Run(fmt.Sprint(name, "/", toolchain), func(t *testing.T) {
				eachObject(t, program.Build(t, toolchain)[0], "", 1, wantRoundTrip)
			})
		}
	}
}
