package prefetch

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func llvm(t testing.TB, name, input string, args ...string) []byte {
	t.Helper()
	var messages bytes.Buffer
	command := exec.Command(testkit.LLVM(t, name), args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &messages
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &messages)
	}
	return output
}

func assembled(t testing.TB, text string) []byte {
	t.Helper()
	return llvm(t, "llvm-mc", strings.TrimPrefix(text, byteOrderMark), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-filetype=obj")
}

// pair is an assembly file and its object, alone in a folder.
type pair struct{ dir, assembly, object string }

func newPair(t testing.TB, text string) pair {
	dir := t.TempDir()
	return pair{dir, write(t, dir+"/k.s", text), write(t, dir+"/k.o", string(assembled(t, text)))}
}

func (p pair) patch(t testing.TB, options Options) (*Report, error) {
	return PatchFiles(t.Context(), []string{p.assembly}, p.object, options)
}

// wantAgreement checks that assembling the patched text gives the patched object.
func (p pair) wantAgreement(t testing.TB) {
	t.Helper()
	if string(assembled(t, read(p.assembly))) != read(p.object) {
		t.Fatalf("the object is not what LLVM makes of\n%s", read(p.assembly))
	}
}

// wantUntouched checks that action leaves the very same files.
func (p pair) wantUntouched(t testing.TB, action func()) {
	t.Helper()
	files := func() map[string]string {
		all := make(map[string]string)
		for _, item := range testkit.Must(os.ReadDir(p.dir)) {
			info := testkit.Must(item.Info())
			all[item.Name()] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.ModTime(), read(filepath.Join(p.dir, item.Name())))
		}
		return all
	}
	before := files()
	if action(); !maps.Equal(before, files()) {
		t.Error("a file changed")
	}
}

func table(r *Report, file string) string {
	var out strings.Builder
	r.Print(&out, io.Discard, false)
	return strings.NewReplacer("\tfile\n", "\n", "\t"+file+"\n", "\n").Replace(out.String())
}

func TestCasesGiveTheExpectedOperands(t *testing.T) {
	cases, expected := read("testdata/cases.s"), read("testdata/expected.tsv")
	p := newPair(t, cases)
	before := testkit.Must(os.Stat(p.object))
	report := testkit.Must(p.patch(t, Options{}))
	if got := table(report, p.assembly); got != expected {
		t.Errorf("got\n%swant\n%s", got, expected)
	}
	p.wantAgreement(t)
	if after := testkit.Must(os.Stat(p.object)); !after.ModTime().Equal(before.ModTime()) || after.Mode() != before.Mode() {
		t.Error("the object's time or mode changed")
	}
	listing := string(llvm(t, "llvm-objdump", "", "-d", p.object))
	for _, s := range report.Sites {
		want := map[Result]string{
			Patched: fmt.Sprintf(`%s (%#x|%[2]d), null, %d`, mnemonic, s.Offset, s.Length), Nop: "s_nop 0", Unchanged: mnemonic + " (0x)?0, null, 1",
		}[s.Result]
		if !regexp.MustCompile(fmt.Sprintf(`%s +// %012X:`, want, s.Address)).MatchString(listing) {
			t.Errorf("LLVM does not show %s at %#x", want, s.Address)
		}
		if warns := s.Result == Unchanged || s.Function == "unpaired"; warns != (s.Warning != "") {
			t.Errorf("line %d has the warning %q", s.Line, s.Warning)
		}
	}
	p.wantUntouched(t, func() { testkit.Must(p.patch(t, Options{})) })
}

func TestAssemblyAloneThenItsObject(t *testing.T) {
	p := newPair(t, read("testdata/cases.s"))
	report := testkit.Must(PatchFiles(t.Context(), []string{p.assembly}, "", Options{Objdump: testkit.LLVM(t, "llvm-objdump")}))
	if got := table(report, p.assembly); got != read("testdata/expected.tsv") {
		t.Errorf("got\n%s", got)
	}
	t.Setenv("PATH", "")
	testkit.Must(p.patch(t, Options{Objdump: "/missing/llvm-objdump"}))
	p.wantAgreement(t)
	if _, err := PatchFiles(t.Context(), []string{p.assembly}, "", Options{Objdump: "/missing/llvm-objdump"}); !strings.Contains(fmt.Sprint(err), "--object") {
		t.Errorf("without an assembler: %v", err)
	}
}

func TestLabelsOneByOneGiveTheSame(t *testing.T) {
	all, stepwise := newPair(t, read("testdata/cases.s")), newPair(t, read("testdata/cases.s"))
	testkit.Must(all.patch(t, Options{}))
	if sites := testkit.Must(stepwise.patch(t, Options{Label: "b"})).Sites; len(sites) != 1 || sites[0].Line != 809 || sites[0].Offset != 496 {
		t.Errorf("got %+v", sites)
	}
	stepwise.wantAgreement(t)
	testkit.Must(stepwise.patch(t, Options{Label: "a"}))
	if read(all.assembly) != read(stepwise.assembly) || read(all.object) != read(stepwise.object) {
		t.Error("the results differ")
	}
}

func TestDryRunWritesNothing(t *testing.T) {
	p := newPair(t, read("testdata/cases.s"))
	p.wantUntouched(t, func() {
		if report := testkit.Must(p.patch(t, Options{DryRun: true})); len(report.Changed) != 2 || table(report, p.assembly) != read("testdata/expected.tsv") {
			t.Errorf("got %+v", report)
		}
	})
}

func TestTextKeepsTheWayItWasSaved(t *testing.T) {
	clean := newPair(t, read("testdata/cases.s"))
	testkit.Must(clean.patch(t, Options{}))
	for name, vary := range map[string]func(string) string{
		"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
		"BOM":               func(text string) string { return byteOrderMark + text },
		"no last line end":  func(text string) string { return strings.TrimSuffix(text, "\n") },
		"spaces":            strings.NewReplacer("\t", "    ", "name=", " name = ", ", null, ", " ,null ,\t").Replace,
		"capitals":          strings.NewReplacer("s_mov_b32", "S_MOV_B32", mnemonic, strings.ToUpper(mnemonic), "dir=backward", "DIR=Backward").Replace,
		"defaults left out": strings.NewReplacer(" dir=forward", "", " offset=0", "", " mode=0", "").Replace,
		"comments":          strings.NewReplacer("s_endpgm", "/* s_nop 0 \n; [ck_label] */ s_endpgm // ; \"", "s1, s2\n", "s1, s2 ; /*\n\n# 1\n").Replace,
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, vary(read("testdata/cases.s")))
			testkit.Must(p.patch(t, Options{}))
			if read(p.assembly) != vary(read(clean.assembly)) || read(p.object) != read(clean.object) {
				t.Error("the result differs from that of the clean file")
			}
		})
	}
}

func inFunction(body string) string {
	return ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1201\"\n.p2align 8\n.type f,@function\nf:\n" + body + "\ns_endpgm\n.size f, .-f\n"
}

const siteA = "; [ck_prefetch] name=a\ns_prefetch_inst_pc_rel 0, null, 0\n"

func TestWhatPeopleWriteInAssemblyIsFollowed(t *testing.T) {
	p := newPair(t, inFunction(siteA+`
		s_add_u32 s0, s1, 0x10
		s_load_dword s0, s[2:3], 16
		v_add_f32 v0, 0x3f800000, v1
		v_mov_b32 v[1:1], -1
		s_movk_i32 s0, -2
		count = 4
		inner: s_cbranch_scc0 inner
		1: s_branch 1b
		.pushsection .rodata
		.long 1, 2, 3
		.asciz "; [ck_label] name=a"
		.popsection
		.long 0xbf800000, 0xbf800000
		.fill 3, 4, 0xbf800000
		.rept 5
		.rept 7
		v_mov_b32 v0, count*1000
		.endr
		.endr
		.p2align 10, , 8
		.balign 256
		s_nop 1 ; [ck_label] name=a
		target: s_nop 2`))
	site := testkit.Must(p.patch(t, Options{})).Sites[0]
	p.wantAgreement(t)
	symbols := testkit.Must(testkit.Must(elf.Open(p.object)).Symbols())
	target := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "target" })]
	if site.Offset+prefetchSize != int64(target.Value)&^127 {
		t.Errorf("got %+v for a target at %#x", site, target.Value)
	}
}

func TestFaultsNameTheLineAndLeaveEveryFile(t *testing.T) {
	cases := read("testdata/cases.s")
	lines := strings.SplitAfter(cases, "\n")
	changed := func(line int, text string) string {
		return strings.Join(slices.Concat(lines[:line-1], []string{text + "\n"}, lines[line:]), "")
	}
	far := inFunction(siteA + ".fill 2100000, 4, 0xbf800000\n; [ck_label] name=a")
	macro := ".macro two\ns_nop 1\ns_nop 1\n.endm\n" + inFunction(siteA+"two")
	for _, c := range []struct{ text, objectText, message string }{
		{changed(956, "; [ck_prefetch] dir=forward"), cases, "k.s:956: malformed [ck_prefetch]: it needs a name="},
		{changed(956, "; [ck_prefetch] name=a dir=up"), cases, "k.s:956: malformed [ck_prefetch]: dir=up"},
		{changed(956, "; [ck_prefetch] name=a offset=1x"), cases, "k.s:956: malformed"},
		{changed(956, "; [ck_prefetch] name=a ofset=1"), cases, `k.s:956: malformed [ck_prefetch]: unexpected "ofset=1"`},
		{changed(955, "; [ck_label] name=a mode=2"), cases, "k.s:955: malformed [ck_label]: mode=2"},
		{changed(956, "; [ck_prefetch] name=a offset=99999999999"), cases, "out of range"},
		{changed(956, "; [ck_prefetch] name=a dir=backward offset=70000"), cases, "k.s:957: the offset 8960228 is out of range"},
		{far, far, "k.s:6: the offset 8399992 is out of range"},
		{changed(957, mnemonic+" 0, null, 32"), cases, "k.s:957: the length 32 is out of range"},
		{changed(957, mnemonic+" 0, s2, 1"), cases, "k.s:957: expected"},
		{changed(957, "s_nop 1"), cases, "k.s:956: [ck_prefetch] is not followed by"},
		{changed(2, "; [ck_label] name=a"), cases, "k.s:2: [ck_label] stands in no function"},
		{changed(7, "s_not_b32 s1, s2"), cases, "k.s:7: the assembly does not match the object"},
		{changed(7, "s_mov_b32 s1, s3"), cases, "k.s:7: the assembly does not match the object"},
		{changed(9, "s_mov_b32 s3, 0x2234567"), cases, "k.s:9: the assembly does not match the object"},
		{changed(135, ""), cases, "k.s:6: the assembly does not match the object: forward has"},
		{changed(135, "s_endpgm\ns_endpgm"), cases, "k.s:136: the assembly does not match the object"},
		{changed(13, mnemonic+" 0, null, 2"), cases, "k.s:13: the assembly does not match the object"},
		{inFunction(siteA), cases, "k.s:4: the assembly does not match the object: it has no symbol f"},
		{strings.ReplaceAll(cases, "gfx1201", "gfx1200"), cases, "has no machine code for gfx1200"},
		{macro, macro, `k.s:11: a function with prefetch sites cannot hold "two"`},
		{inFunction(".rept 2\n" + siteA + ".endr"), inFunction(".rept 2\n" + siteA + ".endr"), "k.s:7: a site inside .rept"},
		{"\xff\xfe.\x00t\x00", cases, "UTF-16"},
	} {
		p := newPair(t, c.objectText)
		write(t, p.assembly, c.text)
		p.wantUntouched(t, func() {
			if _, err := p.patch(t, Options{}); !strings.Contains(fmt.Sprint(err), c.message) {
				t.Errorf("got %v, want %s", err, c.message)
			}
		})
	}
}

func TestEveryBundleIsPatchedOrNone(t *testing.T) {
	cases, other := read("testdata/cases.s"), inFunction(siteA+".fill 64, 4, 0xbf800000\n; [ck_label] name=a")
	bundle := func(text string) []byte {
		return samples.Compress(2, samples.Zstd, samples.Bundle(samples.Payload{ID: "hipv4-amdgcn-amd-amdhsa--gfx1201", Data: assembled(t, text)}))
	}
	p := newPair(t, cases)
	write(t, p.object, string(slices.Concat(bundle(other), bundle(cases), bundle(cases))))
	assembly := []string{p.assembly, write(t, p.dir+"/other.s", other+"; [ck_label]")}
	p.wantUntouched(t, func() {
		if _, err := PatchFiles(t.Context(), assembly, p.object, Options{}); err == nil {
			t.Error("a bad second file passes")
		}
	})
	write(t, assembly[1], other)
	testkit.Must(PatchFiles(t.Context(), assembly, p.object, Options{}))
	f := testkit.Must(container.Open(p.object))
	defer f.Close()
	for i, path := range []string{assembly[1], assembly[0], assembly[0]} {
		if text := read(path); text == other || text == cases || !bytes.Equal(testkit.Must(f.Entries[i].Bytes()), assembled(t, text)) {
			t.Errorf("entry %d is not what LLVM makes of the patched %s", i, path)
		}
	}
}

func TestFindGivesTheLinesAndFlagsThoseOutside(t *testing.T) {
	text := inFunction(`s_prefetch_inst_pc_rel 120, null, 0
		s_prefetch_inst_pc_rel 120, null, 1
		s_prefetch_inst_pc_rel -28, null, 0
		s_prefetch_inst s[2:3], 0, null, 3
		.fill 32, 4, 0xbf800000`)
	var got []string
	for _, p := range testkit.Must(Find(testkit.Must(container.Parse("f", assembled(t, text))).Entries[0])) {
		got = append(got, fmt.Sprint(p.Address, p.Start, p.End, p.Outside))
	}
	if want := []string{"0 128 256 false", "8 128 384 true", "16 -128 0 true", "24 0 0 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzAssembly(f *testing.F) {
	text := inFunction(siteA + ".rept 40\ns_nop 1\n.endr\n.p2align 6\n.L1: /* */ v_mov_b32 v0, 1000\n; [ck_label] name=a mode=1")
	image := assembled(f, text)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text string) {
		plan := func(text string, image []byte) (*plan, error) {
			s, err := parseSource("k.s", text)
			if err != nil {
				return nil, err
			}
			return newPlan(s, image, "", nil)
		}
		p, err := plan(text, image)
		if err != nil && !strings.HasPrefix(err.Error(), "k.s:") {
			t.Fatalf("%q names no line", err)
		}
		if err != nil || p.image == nil {
			return
		}
		if again, err := plan(p.source.rewrite(p.decisions), p.image); err != nil || again.image != nil {
			t.Fatalf("a second run is not idle: %v", err)
		}
	})
}
