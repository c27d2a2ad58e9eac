package isa

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

func entries(t testing.TB, path, selector string) []*container.Entry {
	t.Helper()
	f, err := container.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f.Select(selector)
}

// functionCode returns the code of all functions of a code object, end to end.
func functionCode(t testing.TB, entry *container.Entry) (*Set, []byte) {
	t.Helper()
	image, err := entry.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	obj, err := codeobj.Parse(image)
	if err != nil {
		t.Fatal(err)
	}
	var code []byte
	for _, f := range obj.Functions {
		code = append(code, obj.Code(f.Address)[:f.Size]...)
	}
	return setFor(t, obj.Target.Processor.Name, 0), code
}

func decodeAll(t testing.TB, s *Set, code []byte, into []Inst) []Inst {
	for len(code) > 0 {
		in, err := s.Decode(code)
		if err != nil {
			t.Fatalf("% x: %v", code[:min(len(code), 12)], err)
		}
		into, code = append(into, in), code[in.Size():]
	}
	return into
}

func TestShippedCodeEncodesToTheSameBytes(t *testing.T) {
	libraries := []string{testkit.RocRAND(t)}
	if testkit.Full() {
		libraries = append(libraries, testkit.RocSPARSE(t))
	}
	for _, path := range libraries {
		byTarget := map[string][]*container.Entry{}
		for _, entry := range entries(t, path, "") {
			byTarget[entry.Target] = append(byTarget[entry.Target], entry)
		}
		for name, group := range byTarget {
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
				t.Parallel()
				wantSameBytes(t, group)
			})
		}
	}
}

func wantSameBytes(t *testing.T, group []*container.Entry) {
	seen := map[Inst]bool{}
	var all []Inst
	for _, entry := range group {
		s, code := functionCode(t, entry)
		all = decodeAll(t, s, code, all[:0])
		for _, in := range all {
			if !seen[in] {
				seen[in] = true
				if again, err := rebuild(in); err != nil || !bytes.Equal(again.Append(nil), code[:in.Size()]) {
					t.Fatalf("%v, %x: got %x, %v", in, code[:in.Size()], again.Append(nil), err)
				}
			}
			code = code[in.Size():]
		}
	}
}

// BenchmarkInstructions times each call on rocRAND's gfx908 code.
func BenchmarkInstructions(b *testing.B) {
	s, code := functionCode(b, entries(b, testkit.RocRAND(b), "gfx908")[0])
	all := decodeAll(b, s, code, nil)
	run := func(name string, pass func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pass()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(all)), "ns/instruction")
		})
	}
	text, accesses := make([]byte, 0, 256), make([]Access, 0, maxAccesses)
	run("Decode", func() { all = decodeAll(b, s, code, all[:0]) })
	run("AppendText", func() {
		for _, in := range all {
			text = in.AppendText(text[:0])
		}
	})
	run("Accesses", func() {
		for _, in := range all {
			accesses = in.Accesses(accesses[:0])
		}
	})
	run("Build", func() {
		for i := range all {
			all[i], _ = s.Build(VAddU32, VDst.Is(V(1, 1).Operand()), Src0.Is(Const(int64(i))), Src1.Is(V(2, 1).Operand()))
		}
	})
}
