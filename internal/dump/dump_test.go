package dump

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

const clean = `kernel k
launch 3 2 1 64 2 1 48
args 24
alloc 0 0x7f0000000000 16
alloc 7 0x7f0000200000 4
pointer 0 0 0
pointer 16 7 2
`

const captured = clean + `wavegraft 1
code 0x7f0000400000
globals 9 0x7f0000401000 8
items 190 4 1
dimensions 2
global-offset 1 2 3
scratch 256
code-pointer 8
host 7
links 0 1
changed 0
unchanged 7
finished
`

func folder(t *testing.T, manifest string) string {
	dir := t.TempDir()
	_ = os.Mkdir(filepath.Join(dir, AfterFolder), 0o755)
	for name, size := range map[string]int{ArgsFile: 24, "alloc-0.bin": 16, "alloc-7.bin": 4, "globals-9.bin": 8, "links-0.bin": 8, "after/alloc-0.bin": 16} {
		if err := errors.Join(os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o644),
			os.WriteFile(filepath.Join(dir, ManifestFile), []byte(manifest), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// meaning leaves out where things stood.
func meaning(d *Dump) *Dump {
	d.Dir, d.argsLine, d.codeLine, d.launchLine = "", 0, 0, 0
	for _, r := range d.Regions {
		r.line = 0
	}
	for i := range d.Pointers {
		d.Pointers[i].line = 0
	}
	return d
}

func TestAManifestReadsTheSameHoweverItWasSaved(t *testing.T) {
	regions := []*Region{{ID: 0, Address: 0x7f0000000000, Size: 16}, {ID: 7, Address: 0x7f0000200000, Size: 4}}
	want := &Dump{
		Kernel: "k", Launch: Launch{Groups: [3]uint32{3, 2, 1}, Group: [3]uint32{64, 2, 1}, LDS: 48, Dimensions: 3},
		Args: make([]byte, 24), Regions: regions, Pointers: []Pointer{{Region: regions[0]}, {Offset: 16, Region: regions[1], Delta: 2}},
	}
	lines := strings.SplitAfter(clean, "\n")
	for name, text := range map[string]string{
		"clean":          clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":            "\ufeff" + clean,
		"UTF-16":         testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"tabs":           strings.ReplaceAll(clean, " ", "\t \t"),
		"blank lines":    strings.ReplaceAll(clean, "\n", " \n\n  "),
		"no last end":    strings.TrimSpace(clean),
		"capitals":       strings.NewReplacer("alloc", "ALLOC", "launch", "Launch", "0x7f", "0X7F").Replace(clean),
		"comments":       strings.ReplaceAll(clean, "\n", " # so\n"),
		"unknown lines":  "# by a script\nversion 9\ncode none\nitems 0\nglobals x\nhost 99\n\xff\n" + clean,
		"pointers first": strings.Join(slices.Concat(lines[5:], lines[:5]), ""),
	} {
		got, err := Open(folder(t, text))
		if err != nil || !reflect.DeepEqual(meaning(got), want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWhatIsNotNeededMayBeAnything(t *testing.T) {
	d := testkit.Must(Open(folder(t, "args\nlaunch 1 1 1 64 1 1\nalloc 0 (nil) 16\nalloc -1 0 0\npointer 0 0 -8\npointer 8 0 99\n")))
	if d.Regions[0].Address != 0 || int64(d.Pointers[0].Delta) != -8 || d.Pointers[1].Delta != 99 || d.Launch.Group[0] != 64 {
		t.Errorf("got %+v", d)
	}
}

func TestAMistakeIsReportedWithItsFileAndLine(t *testing.T) {
	for _, c := range []struct{ from, to, remove, want string }{
		{"pointer 16 7", "pointer 16 8", "", ":7: there is no allocation 8"},
		{"pointer 16", "pointer 17", "", ":7: a pointer at offset 17 lies past the end of args.bin"},
		{"pointer 16", "pointer 18446744073709551615", "", ":7: a pointer at offset"},
		{"pointer 16", "pointer -1", "", `:7: the offset in args.bin is "-1"`},
		{"pointer 16 7 2", "pointer 16 7", "", ":7: the pointer line lacks"},
		{"pointer 16 7", "pointer 16 9", "", ":7: globals 9 is not an allocation"},
		{"pointer 0 0 0", "pointer,0,0,0", "", ":6: the fields"},
		{"launch 3 2", "launch 3 0", "", ":2: the grid's y is zero"},
		{"64 2 1", "64 2 0", "", ":2: the workgroup's z is zero"},
		{"launch 3", "launch 3x", "", `:2: the grid's x is "3x"`},
		{"launch 3", "launch 4294967296", "", ":2: the grid's x"},
		{" 64 2 1 48", "", "", ":2: the launch line lacks"},
		{"1 48", "1 4.8", "", ":2: the size of the dynamic LDS"},
		{"alloc 7", "alloc 0", "", ":5: allocation 0 was already defined on line 4"},
		{"alloc 7", "alloc seven", "", ":5: the allocation's number"},
		{"0x7f0000200000 4", "0x7f0000200000 5", "", ":5: alloc 7 size mismatch"},
		{"0x7f0000200000", "here", "", ":5: the address"},
		{"wavegraft 1", "wavegraft 2", "", ":8: the dump comes from a newer wavegraft"},
		{"links 0 1", "links 0 3", "", ":17: the count"},
		{"args 24", "texture 1", "", ":3: " + ErrTexture.Error()},
		{captured, "\n", "", ":1: no line starts with"},
		{"", "", "alloc-7.bin", ":5: "},
		{"", "", ArgsFile, ":3: "},
		{"", "", "after/alloc-0.bin", ":4: "},
		{"", "", "links-0.bin", ":4: "},
	} {
		dir := folder(t, strings.Replace(captured, c.from, c.to, 1))
		_ = os.Remove(filepath.Join(dir, c.remove))
		_, err := Open(dir)
		if err == nil || !strings.HasPrefix(err.Error(), filepath.Join(dir, ManifestFile)+c.want) || !strings.Contains(err.Error(), c.remove) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestLinksMustLieInOrderWithinTheirRegion(t *testing.T) {
	d := testkit.Must(Open(folder(t, captured)))
	for offset, valid := range map[byte]bool{8: true, 9: false} {
		_ = os.WriteFile(d.Path("links-0.bin"), []byte{offset, 7: 0}, 0o644)
		if links, err := d.ReadLinks(d.Regions[0]); (err == nil) != valid || valid && links[0] != 8 {
			t.Errorf("offset %d gave %v, %v", offset, links, err)
		}
	}
}

func TestAnyKernelNameSurvives(t *testing.T) {
	for _, name := range []string{"a b", "x\nalloc 1 0 0", `"q"`, "'q'", "\xff\u00a0"} {
		d := testkit.Must(Parse("", []byte(captured)))
		if d.Kernel = name; testkit.Must(Parse("", d.Manifest())).Kernel != name {
			t.Errorf("%q was written as:\n%s", name, d.Manifest())
		}
	}
}

// Whatever parses is written so that it parses to the same, and whatever does not names a line.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(captured))
	f.Add([]byte("\xef\xbb\xbfpointer 0 1 -4\r\nalloc\t1 x 0\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		d, err := Parse("", text)
		if err != nil {
			if located, ok := errors.AsType[*Error](err); !ok || located.Line < 1 || located.Line > len(text)+1 {
				t.Fatalf("%v has no place", err)
			}
			return
		}
		d.Captured = true
		again, err := Parse("", d.Manifest())
		if err != nil || !reflect.DeepEqual(meaning(again), meaning(d)) {
			t.Fatalf("%+v was written as\n%s\nwhich gives %+v, %v", d, d.Manifest(), again, err)
		}
	})
}
