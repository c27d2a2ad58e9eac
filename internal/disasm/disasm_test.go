package disasm

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

func function(name, body string) string {
	return fmt.Sprintf(".text\n.globl %[1]s\n.p2align 8\n.type %[1]s,@function\n%[1]s:\n%[2]s\n.Lend%[1]s:\n.size %[1]s, .Lend%[1]s-%[1]s\n", name, body)
}

func kernel(name, body string, wave32 int) string {
	return function(name, body) + fmt.Sprintf(".rodata\n.p2align 6\n.amdhsa_kernel %s\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n"+
		".amdhsa_wavefront_size32 %d\n.end_amdhsa_kernel\n", name, wave32)
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no match for %q in:\n%s", pattern, text)
	}
}

func TestOddWordsAndNamedLabelsReadAsInObjdump(t *testing.T) {
	image := testkit.Assemble(t, "gfx1030", function("odd", `
		again: s_cbranch_scc1 again
		.long 0xffffffff, 0, 0, 0
		.long 0xd7781206, 0x43058305 // a v_permlanex16_b32 from clang 15
		s_branch .Lon
		.Lon: s_endpgm
		.byte 1, 2`))
	got := listImage(t, image, Options{Plain: true})
	wantSameLines(t, got, objdump(t, image))
	wantMatch(t, got, `^s_cbranch_scc1 again\n\.long 0xffffffff\n`)
	wantMatch(t, listImage(t, image, Options{}), `v_permlanex16_b32 v6`)
}

func TestListingAssemblesToTheSameCode(t *testing.T) {
	entries := open(t, testkit.RocRAND(t)).Select("gfx908")
	listing := list(t, entries, Options{})
	if strings.Count(listing, "s_cbranch") == 0 || regexp.MustCompile(`branch\w* \d`).MatchString(listing) {
		t.Error("a branch has no label")
	}
	again := testkit.Assemble(t, "gfx908", function("all", listing))
	words := regexp.MustCompile(`(?m)^.*// \w+: |(?m)^[^\t].*\n|(?m)^\n`)
	wantSameLines(t, words.ReplaceAllString(listImage(t, again, Options{}), ""), words.ReplaceAllString(listing, ""))
}

func TestEachKernelHasItsOwnWaveSize(t *testing.T) {
	const compare = ".long 0x7d840300"
	image := testkit.Assemble(t, "gfx1030", kernel("narrow", compare, 1)+kernel("wide", compare, 1))
	o := testkit.Must(load(testkit.Must(container.Parse("image", image)).Entries[0]))
	descriptor, _ := o.Read(o.Kernel("wide").DescriptorAddress, 64)
	image[bytes.Index(image, descriptor)+57] &^= 4 // the assembler allows only one wave size in a file
	wantSameLines(t, listImage(t, image, Options{Plain: true}), "v_cmp_eq_u32_e32 vcc_lo, v0, v1\nv_cmp_eq_u32_e32 vcc, v0, v1\n")
}

func TestSourceLinesStandAmongInstructions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "k.hip")
	if err := os.WriteFile(path, []byte("\ufefffirst();\r\n\tsecond(\x1b[2J);\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	image := testkit.Assemble(t, "gfx908", fmt.Sprintf(".file 1 %q\n", path)+
		function("f", ".loc 1 1\ns_nop 1\ns_nop 2\n.loc 1 2\ns_nop 3\n.loc 1 99\ns_endpgm")+minimalUnit)
	got := listImage(t, image, Options{Source: true})
	wantMatch(t, got, `k.hip:1\n;     first\(\);\n\ts_nop 1 .*\n\ts_nop 2 .*\n; .*k.hip:2\n;     second\([^\x1b]*\n\ts_nop 3 .*\n; .*k.hip:99\n\ts_endpgm`)
}

// minimalUnit is a DWARF compile unit that covers f and points at the line table.
const minimalUnit = `
.section .debug_abbrev
.byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x01, 0, 0, 0
.section .debug_info
.long 28
.short 4
.long 0
.byte 8, 1
.long 0
.quad .Lendf - 16, .Lendf
`

func TestVersion2HeadersAreNotCode(t *testing.T) {
	entries := open(t, testkit.HCC(t)).Select("gfx900")
	wantMatch(t, list(t, entries, Options{}), `amd_kernel_code_t header at 0x.*\n.*:\n\ts_`)
	if plain := list(t, entries, Options{Plain: true}); strings.Contains(plain, ".long") || !strings.HasSuffix(plain, "s_endpgm\n") {
		t.Errorf("got\n%s", plain)
	}
}

func TestCompressedCodeIsHeadedByItsFile(t *testing.T) {
	path := samples.Build(t).Path("static.a")
	wantMatch(t, list(t, open(t, path).Select("gfx90a")[1:], Options{}), `^; .*/static\.a\(kernels_with_a_long_name\.o\): gfx90a, code object`)
}

type fullDisk struct{ writes int }

func (d *fullDisk) Write([]byte) (int, error) {
	d.writes++
	return 0, os.ErrClosed
}

func TestAFailedWriteEndsTheWork(t *testing.T) {
	var disk fullDisk
	if _, err := Write(&disk, open(t, testkit.RocRAND(t)).Entries, Options{}); !errors.Is(err, os.ErrClosed) || disk.writes != 1 {
		t.Errorf("%d writes, %v", disk.writes, err)
	}
}

func TestCommandSaysWhatItCannotDo(t *testing.T) {
	dir := t.TempDir()
	for name, image := range map[string][]byte{
		"two":    testkit.Assemble(t, "gfx908", function("_Z3fooi", "s_nop 1")+function("bar", "s_nop 2")),
		"gfx700": testkit.Assemble(t, "gfx700", function("old", "s_endpgm")),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), image, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for arguments, want := range map[string]string{
		`two --plain --kernel foo\(int`: `^0 s_nop 1\n$`,
		"two --kernel nothing":          `^1 .*no kernel or function matches "nothing"`,
		"two --target gfx1030":          `^1 .*no GPU code for gfx1030; it has gfx908`,
		"two --source":                  `(?s)^0 .*no source lines`,
		"two --source --plain":          `^2 `,
		"gfx700":                        `^1 .*gfx700 are not supported`,
		". --plain":                     `(?s)^1 s_nop 1\ns_nop 2\n.*gfx700`,
	} {
		command := exec.Command(testkit.Wavegraft(t), append([]string{"disasm"}, strings.Fields(arguments)...)...)
		command.Dir = dir
		out, _ := command.CombinedOutput()
		wantMatch(t, fmt.Sprint(command.ProcessState.ExitCode(), " ", string(out)), want)
	}
}
