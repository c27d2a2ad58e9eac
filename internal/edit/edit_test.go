package edit

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
)

// lookup reaches a constant table, a variable, a pointer in data and a callee.
const lookup = `
__constant__ int table[4] = {10, 20, 30, 40};
__device__ int bias = 5;
__device__ __attribute__((noinline)) int twice(int x) { return 2 * x; }
extern "C" __global__ void lookup(int *out) {
  int i = __builtin_amdgcn_workitem_id_x();
  out[i] = twice(table[i]) + bias;
}
extern "C" __global__ void other(int *out) { bias = 7; }
`

var lookedUp = []int32{25, 45, 65, 85}

// launch runs a kernel on four work-items of the virtual GPU and returns what it stored.
func launch(t *testing.T, obj *codeobj.Object, kernels ...string) []int32 {
	t.Helper()
	gpu, err := direct.New(obj.Target)
	if err != nil {
		t.Fatal(err)
	}
	module, err := gpu.Load(obj, nil)
	if err != nil {
		t.Fatal(err)
	}
	out := gpu.Alloc(16)
	for _, name := range kernels {
		k, err := module.Kernel(name)
		if err == nil {
			_, err = gpu.Launch(t.Context(), k, direct.Line(4, 4), out)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return direct.View[int32](out)
}

// change replaces each match of a pattern, and fails if there is none.
func change(t *testing.T, text, pattern, replacement string) string {
	t.Helper()
	changed := regexp.MustCompile(pattern).ReplaceAllString(text, replacement)
	if changed == text {
		t.Fatalf("%s is not in:\n%s", pattern, text)
	}
	return changed
}

// beforeStore inserts code in front of a kernel's store. In it, DATA is the register that is stored.
func beforeStore(t *testing.T, text, code string) string {
	t.Helper()
	return change(t, text, `\t(global_store_\w+ [^,]+, (v\d+).*)`, strings.ReplaceAll(code, "DATA", "${2}")+"\n\t$1")
}

func TestEditedKernelsKeepTheirDataAndCallees(t *testing.T) {
	for _, c := range [][]string{
		{"gfx908", "-mcode-object-version=4"}, {"gfx90a:xnack+", "-g"}, {"gfx942", "-mllvm", "-amdgpu-kernarg-preload-count=1"},
		{"gfx1030", "-Xoffload-linker", "--strip-all"}, {"gfx1100", "-mwavefrontsize64"}, {"gfx1201"},
	} {
		t.Run(strings.Join(c, " "), func(t *testing.T) {
			obj := mustParse(t, testkit.CompileKernel(t, c[0], lookup, c[1:]...))
			text := printed(t, obj, obj.Kernel("lookup"))
			if !strings.Contains(text, "table@") {
				t.Errorf("the table is not named:\n%s", text)
			}
			text = change(t, text, `(?m)^(\.Lpc\w+:\n)`, "$1\ts_nop 0\n")
			text = beforeStore(t, text, "\tv_xor_b32 DATA, 0x100, DATA\n\t.rept 300\n\ts_nop 0\n\t.endr")
			edited, notes := replaced(t, obj, text)
			if got := launch(t, edited, "other", "lookup"); !slices.Equal(got, []int32{256 + 27, 256 + 47, 256 + 67, 256 + 87}) || len(notes) > 0 {
				t.Errorf("result %v, notes %v", got, notes)
			}
			if !slices.Contains(c, "--strip-all") {
				judge.WantClean(t, edited.Image())
			}
			again, _ := replaced(t, edited, change(t, printed(t, edited, edited.Kernel("lookup")), `0x100,`, "0,"))
			if got := launch(t, again, "lookup"); !slices.Equal(got, lookedUp) {
				t.Errorf("after a second edit: %v", got)
			}
		})
	}
}

func lookupText(t *testing.T, target string) (*codeobj.Object, string) {
	obj := mustParse(t, testkit.CompileKernel(t, target, lookup))
	return obj, printed(t, obj, obj.Kernel("lookup"))
}

func TestRegistersGrowWithTheEdit(t *testing.T) {
	for _, target := range []string{"gfx908", "gfx90a", "gfx1030"} {
		obj, text := lookupText(t, target)
		edited, notes := replaced(t, obj, beforeStore(t, text, "\ts_mov_b32 s90, 1\n\tv_mov_b32 v200, s90\n\tv_xor_b32 DATA, v200, DATA"))
		if got := launch(t, edited, "lookup"); !slices.Equal(got, []int32{24, 44, 64, 84}) {
			t.Errorf("%s: result %v", target, got)
		}
		m, limit := edited.Kernel("lookup").Metadata, map[string]int{"gfx908": 256, "gfx90a": 512, "gfx1030": 512}[target]
		if len(notes) != 2 || m.VGPRs != 201 || m.SGPRs < 91 || m.MaxGroupSize != limit {
			t.Errorf("%s: notes %q, usage %+v", target, notes, edited.Kernel("lookup").Usage())
		}
	}
}

func TestMetadataFollowsTheDescriptor(t *testing.T) {
	obj, text := lookupText(t, "gfx908")
	text = change(t, text, `(group_segment_fixed_size) 0`, "$1 512")
	text = change(t, text, `(private_segment_fixed_size) 0`, "$1 64\n.amdhsa_uses_dynamic_stack 1")
	text = change(t, text, `(wavefront_offset) 0`, "$1 1")
	text = change(t, text, `(next_free_vgpr) \d+`, "$1 41")
	edited, notes := replaced(t, obj, text)
	if m := edited.Kernel("lookup").Metadata; m.LDS != 512 || m.Scratch != 64 || !m.DynamicStack || m.VGPRs != 41 || len(notes) > 0 {
		t.Errorf("metadata %+v, notes %v", m, notes)
	}
}

func TestEditsMayBringFunctionsConstantsAndVariables(t *testing.T) {
	obj, text := lookupText(t, "gfx1030")
	address := func(symbol string) string {
		return "s_getpc_b64 s[60:61]\ns_add_u32 s60, s60, " + symbol + "@rel32@lo+4\ns_addc_u32 s61, s61, " + symbol + "@rel32@hi+12\n"
	}
	edited, _ := replaced(t, obj, beforeStore(t, text, address("helper")+"s_swappc_b64 s[64:65], s[60:61]\nv_add_nc_u32 DATA, s62, DATA")+`
.text
.type helper,@function
helper:
s_waitcnt 0
`+address("thousand")+"s_load_dword s62, s[60:61], 0\ns_waitcnt 0\n"+address("zero")+`s_load_dword s63, s[60:61], 0
s_waitcnt 0
s_add_u32 s62, s62, s63
s_setpc_b64 s[64:65]
.rodata
thousand: .long 1000
.bss
zero: .zero 4
`)
	if got := launch(t, edited, "lookup"); !slices.Equal(got, []int32{1025, 1045, 1065, 1085}) {
		t.Errorf("result %v", got)
	}
}

func TestCompilersAssemblySharesTheProgramsVariables(t *testing.T) {
	obj, _ := lookupText(t, "gfx908")
	text := testkit.CompileKernel(t, "gfx908", strings.Replace(lookup, "2 * x", "3 * x", 1), "-S", "-g")
	result, err := Replace(t.Context(), obj, []*codeobj.Kernel{obj.Kernel("lookup")}, Source{Path: "new.s", Text: text})
	if err != nil {
		t.Fatal(err)
	}
	if got := launch(t, mustParse(t, result.Image), "other", "lookup"); !slices.Equal(got, []int32{37, 67, 97, 127}) {
		t.Errorf("result %v", got)
	}
}

func TestAssemblyWrittenByHand(t *testing.T) {
	obj := mustParse(t, judge.Kernel(t, "gfx908", `
s_getpc_b64 s[8:9]
s_add_i32 s10, 24, 4
s_add_u32 s8, s8, s10
s_addc_u32 s9, s9, 0
s_setpc_b64 s[8:9]
.Ldata: .long 0xffffffff, 7, 7
s_getpc_b64 s[8:9]
.Lpc: s_sub_u32 s8, s8, .Lpc-.Ldata
s_subb_u32 s9, s9, 0
s_load_dword s10, s[8:9], 0
s_waitcnt 0`))
	wantRoundTrip(t, obj)
	if text := printed(t, obj, obj.Kernels...); !strings.Contains(text, ".long 0xffffffff") || !strings.Contains(text, "s8, s8, (.L") {
		t.Errorf("no data or no label in:\n%s", text)
	}

	obj = mustParse(t, judge.Kernel(t, "gfx908", "s_getpc_b64 s[8:9]\nv_mov_b32 v0, s8"))
	if err := Print(&strings.Builder{}, obj, obj.Kernels); !errors.Is(err, errUnknownAddress) {
		t.Errorf("error %v", err)
	}
}

func TestLinesLeadToTheEditedFile(t *testing.T) {
	obj, text := lookupText(t, "gfx908")
	edited, notes := replaced(t, obj, change(t, text, `\ts_waitcnt lgkmcnt\(0\).*\n`, "\n"))
	label := slices.Index(strings.Split(text, "\n"), "lookup:") + 1
	if line, _ := edited.Line(edited.Kernel("lookup").Entry); line.File != "/src/edited.s" || line.Line != label+1 {
		t.Errorf("the entry is at %v; its label is in line %d", line, label)
	}
	if len(notes) == 0 || !strings.Contains(notes[0], "/src/edited.s:") || !strings.Contains(notes[0], "[wait]") {
		t.Errorf("a missing wait draws the notes %q", notes)
	}
}

func TestTextAsEditorsSaveIt(t *testing.T) {
	obj, text := lookupText(t, "gfx908")
	want, _ := replaced(t, obj, text)
	var utf16 strings.Builder
	for _, c := range []byte(text) {
		utf16.Write([]byte{c, 0})
	}
	for name, saved := range map[string]string{
		"CRLF and BOM":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(text, "\n", "\r"),
		"spaces, no LF": strings.TrimSpace(strings.ReplaceAll(text, "\t", "    ")),
		"UTF-16":        "\xff\xfe" + utf16.String(),
	} {
		path := filepath.Join(t.TempDir(), "edited.s")
		if err := os.WriteFile(path, []byte(saved), 0o644); err != nil {
			t.Fatal(err)
		}
		source, err := ReadSource(path, "")
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := replaced(t, obj, string(source.Text)); !slices.Equal(got.Image(), want.Image()) {
			t.Errorf("%s gives another code object", name)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	obj, text := lookupText(t, "gfx908")
	for want, mistake := range map[string][2]string{
		"edited.s:4:1: error: invalid instruction": {`\n\n; lookup`, "\n\nv_nonsense v0\n;"},
		`symbol "tabel" is defined neither`:        {`table@\w+`, "tabel@rel32"},
		"stands for another build":                 {`table@\w+`, "object_0123abcd@rel32"},
		"absolute address":                         {`table@\w+`, "table@abs32"},
		"too far away":                             {`s_endpgm`, "s_branch far\n.fill 40000, 4, 0xbf800000\n.section .text.far,\"ax\"\nfar: s_endpgm\n.text"},
		"defines the kernel renamed, not lookup":   {`lookup`, "renamed"},
		"defines no kernel":                        {`(?s)\.amdhsa_kernel.*`, ""},
		"does not match":                           {`gfx908"`, `gfx90a"`},
		"initial values":                           {`(?s)table@\w+(.*)`, "mine@rel32$1\n.data\nmine: .long 1"},
	} {
		source := Source{Path: "edited.s", Text: []byte(change(t, text, mistake[0], mistake[1]))}
		_, err := Replace(t.Context(), obj, []*codeobj.Kernel{obj.Kernel("lookup")}, source)
		if refused, ok := errors.AsType[*AssemblerError](err); ok {
			err = errors.New(refused.Output)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestOldClangAssemblesOldCode(t *testing.T) {
	eachObject(t, testkit.ProgramNamed(t, "globals").Build(t, testkit.Plain)[0], "", 1, func(t *testing.T, obj *codeobj.Object) {
		text := printed(t, obj, obj.Kernels...)
		result, err := Replace(t.Context(), obj, obj.Kernels, Source{Path: "/src/edited.s", Text: []byte(text), Clang: testkit.Tool(t, "clang-15")})
		if err != nil {
			t.Fatal(err)
		}
		old := mustParse(t, result.Image)
		for _, k := range obj.Kernels {
			if !slices.Equal(meaning(t, old, old.Kernel(k.Name)), meaning(t, obj, k)) {
				t.Errorf("%s changed", k.Name)
			}
		}
	})
}
