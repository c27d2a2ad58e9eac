package codeobj_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
)

// exercise calls all that reads or writes an object, if it parses.
func exercise(t *testing.T, image []byte) {
	o, err := codeobj.Parse(image)
	if err != nil {
		return
	}
	for _, f := range o.Functions {
		if uint64(len(o.Code(f.Address))) < f.Size {
			t.Fatalf("function %v ends past its code", f)
		}
		o.Frames(f.Address + f.Size/2)
		o.Lines(f.Address, f.Address+f.Size)
	}
	for _, k := range o.Kernels {
		k.Descriptor.Inputs(o.Target.Processor)
		o.Target.Processor.Occupancy(k.Usage())
		o.Read(k.DescriptorAddress, codeobj.DescriptorSize)
	}
	if len(o.Kernels) > 0 && o.Code(o.Kernels[0].Entry) != nil {
		for _, w := range writers {
			_, _, _ = w(o, copiesOf(o, o.Kernels[0]))
		}
	}
}

func seeds(t testing.TB) [][]byte {
	return [][]byte{
		compile(t, "gfx90a", "-mcode-object-version=5", "-g").Image(),
		compile(t, "gfx908:xnack-", "-mcode-object-version=4", "-gdwarf-4").Image(),
		unlinked(t).Image(),
		compileOld(t, "2").Image(),
	}
}

func FuzzParse(f *testing.F) {
	for _, image := range seeds(f) {
		f.Add(image)
	}
	f.Fuzz(exercise)
}

func TestLyingFieldsCostNoMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var before, after runtime.MemStats
	for _, seed := range seeds(t) {
		for range 500 {
			image := slices.Clone(seed)
			at := random.IntN(len(image) - 8)
			lie := []uint64{0, 1 << 30, 1<<31 - 1, 1<<63 - 1, 1<<64 - 1, 0x0f_ffff_ffff, random.Uint64()}[random.IntN(7)]
			copy(image[at:], binary.LittleEndian.AppendUint64(nil, lie)[:1+random.IntN(8)])
			runtime.ReadMemStats(&before)
			exercise(t, image)
			if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
				t.Fatalf("%#x at offset %#x cost %d bytes", lie, at, after.TotalAlloc-before.TotalAlloc)
			}
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	image := compile(t, "gfx1030").Image()
	for size := range image {
		if _, err := codeobj.Parse(image[:size]); err == nil {
			t.Fatalf("%d of %d bytes parse", size, len(image))
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	image := compile(t, "gfx1030").Image()
	file, _ := elf.NewFile(bytes.NewReader(image))
	note := int(file.Section(".note").Offset)
	for _, c := range []struct {
		at          int
		bytes, want string
	}{
		{8, "\x09", "version 11 is not supported"},
		{48, "\xfe", "machine number 0xfe"},
		{40, "\xff\xff\xff", "section table (64 bytes at offset 0xffffff)"},
		{note + 4, "\xff\xff\xff\x7f", "ends past its section"},
		{note + 20, "\xdf\xff\xff\xff\xff", "metadata note: byte 5: unexpected EOF"},
	} {
		damaged := slices.Clone(image)
		copy(damaged[c.at:], c.bytes)
		if _, err := codeobj.Parse(damaged); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v, want %q", err, c.want)
		}
	}
	host := slices.Clone(image)
	host[18] = byte(elf.EM_X86_64)
	for _, other := range [][]byte{nil, []byte("__CLANG_OFFLOAD_BUNDLE__"), host} {
		if _, err := codeobj.Parse(other); !errors.Is(err, codeobj.ErrNotCodeObject) {
			t.Errorf("error %v", err)
		}
	}
}

func TestDeeplyNestedMetadataIsSkipped(t *testing.T) {
	o := compile(t, "gfx1030")
	nested := slices.Concat([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, 20<<20), []byte{0})
	extended, _ := write(t, writers["Extend"], o, &codeobj.Graft{Notes: []codeobj.Note{{Name: "AMDGPU", Type: 32, Data: nested}}})
	if !extended.Kernel("first").HasMetadata {
		t.Error("the other note was lost")
	}
}
