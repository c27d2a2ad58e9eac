//go:build linux

package hostcall

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// post does what a wave does once it has a ticket and there is room.
func (r *Ring) post(ticket uint32, kind Kind, size uint16) *Slot {
	slot := &r.slots[ticket&r.SlotMask()]
	slot.Kind, slot.Size, slot.Tag = kind, size, ticket
	atomic.StoreUint32(&slot.Ready, ticket+1)
	return slot
}

func TestTheRingKeepsOrderAcrossTheWrapOfItsTickets(t *testing.T) {
	r, first := NewRing(make([]byte, RingSize(4))), uint32(math.MaxUint32-5)
	r.read, r.freed = first, first
	for i := range r.slots {
		r.slots[i].Ready = first - 4 // left from the lap before
	}
	next := first
	drain := func(want int, freed uint32) {
		t.Helper()
		served := r.Drain(func(slot *Slot) {
			if slot.Tag != next {
				t.Errorf("message %d came in place of %d", slot.Tag, next)
			}
			next++
		})
		if served != want || r.freed != first+freed {
			t.Fatalf("served %d and freed %d, want %d and %d", served, r.freed-first, want, freed)
		}
	}
	r.post(first+1, Record, 0)
	drain(0, 0)
	question := r.post(first, Question, 0)
	drain(2, 0) // the wave has yet to read its answer
	question.Released = question.Answered
	drain(0, 2)
	for n := uint32(2); n < 12; n++ {
		r.post(first+n, Record, 0)
		drain(1, n+1)
	}
}

func TestLinuxMarksTheRingWhenItsReaderIsKilled(t *testing.T) {
	path, isReader := os.LookupEnv("RING")
	if !isReader {
		path = filepath.Join(t.TempDir(), "ring")
		if err := os.WriteFile(path, make([]byte, RingSize(1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file := testkit.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	r := NewRing(testkit.Must(unix.Mmap(int(file.Fd()), 0, RingSize(1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)))
	if isReader {
		testkit.Must(r.Own())
		fmt.Println()
		time.Sleep(time.Minute)
	}
	reader := exec.Command(os.Args[0], "-test.run", t.Name())
	reader.Env = append(os.Environ(), "RING="+path)
	output := testkit.Must(reader.StdoutPipe())
	if err := reader.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Must(output.Read(make([]byte, 1)))
	before := atomic.LoadUint32(&r.head.Owner)
	_, _ = reader.Process.Kill(), reader.Wait()
	if after := atomic.LoadUint32(&r.head.Owner); before&OwnerAlive == 0 || after&OwnerAlive != 0 {
		t.Errorf("the owner's word went from %#x to %#x", before, after)
	}
}

func TestFormatsAgreeWithC(t *testing.T) {
	var cases [][2]string
	var got []byte
	add := func(letters, literal string, value any) {
		for _, letter := range strings.Fields(letters) {
			for _, form := range []string{"", "8", "-8", "08", "+", "#", "#010", ".3", "12.0", " "} {
				if letter == "a" && form != "" || (letter == "s" || letter == "c") && strings.ContainsAny(form, "0#+ ") || form == "#010" && letter == "o" {
					continue
				}
				text := "<%" + form + letter + ">%%\n"
				cases, got = append(cases, [2]string{text, literal}), parseFormat(text).append(got, []any{value})
			}
		}
	}
	add("d i u x X o", "-42", int32Value(-42))
	add("d x", "42", int32Value(42))
	add("lld llu llx", "-1099511627776LL", int64(-1<<40))
	add("llu llx", "~0ULL", uint64(math.MaxUint64))
	add("c", "65", int32Value(65))
	add("s", `"wave"`, "wave")
	for _, x := range []float64{0, -1.5, 1e-7, 123456789.125, 100} {
		add("f e E g G a", fmt.Sprintf("%x", x), x)
	}
	source := "#include <stdio.h>\n#include <math.h>\nint main(void) {\n"
	for _, c := range cases {
		source += fmt.Sprintf("printf(%q, %s);\n", c[0], c[1])
	}
	source += `printf("%*d|%.*f|%5f|%G\n", -4, 7, 2, 0.126, -INFINITY, NAN);}`
	got = parseFormat("%*d|%.*f|%5f|%G\n").append(got, []any{int32Value(-4), int32Value(7), int32Value(2), 0.126, math.Inf(-1), math.NaN()})

	program := filepath.Join(t.TempDir(), "printf")
	compiler := exec.Command(testkit.Tool(t, "cc"), "-w", "-xc", "-", "-o", program)
	compiler.Stdin = strings.NewReader(source)
	testkit.Must(compiler.Output())
	ours := strings.Split(string(got), "\n")
	for i, want := range strings.Split(string(testkit.Must(exec.Command(program).Output())), "\n") {
		if ours[i] != want {
			t.Errorf("%q gives %q, and in C %q", cases[min(i, len(cases)-1)], ours[i], want)
		}
	}
}

func FuzzServe(f *testing.F) {
	words := func(values ...uint64) (data []byte) {
		return testkit.Must(binary.Append(nil, binary.LittleEndian, values))
	}
	f.Add("%5.*d %s %a", uint16(Print), uint32(0), words(typeSentText|typeInt32<<4|typeReal<<8|typeLocation<<12, 0, 3, 4, 5))
	f.Add("name", uint16(Open), uint32(ForWriting), words(typeSentText, 0))
	f.Add("", uint16(Read), uint32(1), words(1<<31))
	object := testkit.Must(codeobj.Parse(testkit.CompileKernel(f, "gfx908", `__global__ void k() {}`)))
	f.Fuzz(func(t *testing.T, text string, kind uint16, tag uint32, data []byte) {
		s := Service{Library: object, Object: object, Output: io.Discard, Warn: func(error) {}, Receive: func(uint32, uint64, []byte, []byte) {},
			Files: &Files{Home: func() (string, error) { return t.TempDir(), nil }}}
		ahead, slot := Slot{Kind: Text}, Slot{Kind: Kind(kind), Tag: tag, Size: uint16(len(data))}
		ahead.Size = uint16(copy(ahead.Data[:], text))
		copy(slot.Data[:], data)
		if err := s.Serve(&ahead); err != nil {
			t.Fatal(err)
		}
		_ = s.Serve(&slot) // anything but a panic
		if err := s.Files.CloseAll(); err != nil {
			t.Fatal(err)
		}
	})
}

// BenchmarkDrain measures the host's half alone, on one core: from a full ring to a tool's Receive.
func BenchmarkDrain(b *testing.B) {
	const slots, size = 4096, 64
	r := NewRing(make([]byte, RingSize(slots)))
	var record [size]byte
	s := Service{Receive: func(_ uint32, _ uint64, data, _ []byte) { record = [size]byte(data) }}
	var spent time.Duration
	for b.Loop() {
		for n := range uint32(slots) {
			copy(r.post(r.read+n, Record, size).Data[:], record[:])
		}
		start := time.Now()
		if r.Drain(func(slot *Slot) { _ = s.Serve(slot) }) != slots {
			b.Fatal("records are missing")
		}
		spent += time.Since(start)
	}
	b.ReportMetric(float64(b.N)*slots/spent.Seconds()/1e6, "million-records/s")
}
