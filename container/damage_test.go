package container_test

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/samples"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

// damageOf returns the entries that are left in data, and all that is wrong with it.
func damageOf(data []byte) ([]*container.Entry, error) {
	f, err := container.Parse("input", data)
	if err != nil {
		return nil, err
	}
	return f.Entries, errors.Join(f.Damage...)
}

func TestCutFilesAreNoticed(t *testing.T) {
	set := samples.Build(t)
	for _, sample := range set.Samples {
		// The first two keep their code in other files. In the third, only a cut inside code shows.
		if slices.Contains([]string{"thin.a", "lib-kpack.so", "module.vmfb"}, sample.Name) || len(sample.Objects) == 0 {
			continue
		}
		data := set.Read(t, sample.Name)
		whole := summaries(testkit.Must(damageOf(data)))
		for size := 200; size < len(data); size += len(data)/23 | 1 {
			entries, err := damageOf(data[:size])
			// Between the bundles of a bare section, a cut leaves a sound file.
			if err == nil && sample.Name != "section-ccob-ccob.bin" {
				t.Errorf("%s cut to %d of %d bytes passes, with %d entries", sample.Name, size, len(data), len(entries))
			}
			if got := summaries(entries); len(got) > 0 && !slices.Contains(whole, got[0]) && !bytes.Contains([]byte(sample.Name), []byte("decoy")) {
				t.Errorf("%s cut to %d bytes holds %s", sample.Name, size, got[0])
			}
		}
	}
}

func TestOneBadEntryDoesNotHideTheGoodOnes(t *testing.T) {
	set := samples.Build(t)
	library := set.Read(t, "lib-ccob-ccob-plain.so")
	all := summaries(testkit.Must(damageOf(library)))
	first, last := bytes.Index(library, []byte("CCOB")), bytes.LastIndex(library, []byte("__CLANG_OFFLOAD_BUNDLE__"))
	secondRow := last + bytes.Index(library[last:], []byte("hipv4-")) - 24
	for name, c := range map[string]struct {
		data []byte
		left []string
	}{
		"an entry's size":        {samples.Poke(library, secondRow+8, 1<<62), slices.Delete(slices.Clone(all), 3, 4)},
		"an entry's offset":      {samples.Poke(library, secondRow, 1<<64-8), slices.Delete(slices.Clone(all), 3, 4)},
		"a size that is too low": {samples.Poke(library, secondRow+8, 100), slices.Delete(slices.Clone(all), 3, 4)},
		"a payload":              {samples.Poke(library, last+4096, 0), slices.Delete(slices.Clone(all), 3, 4)},
		"a total size":           {samples.Poke(library, first+8, 1<<50), all[2:]},
		"a plain size":           {samples.Poke(library, first+16, 1<<30), all[2:]},
		"compressed data":        {samples.Poke(library, first+60, 1<<64-1), all[2:]},
		"a magic":                {samples.Poke(library, first, 1), all[2:]},
		"the section table":      {library[:len(library)-1], all},
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := damageOf(c.data)
			wantError(t, err, "input: at offset 0x")
			want(t, summaries(entries), c.left)
		})
	}
}

// bomb returns a compressed bundle of a few kilobytes for each gigabyte of zeros after head.
func bomb(head []byte, zeros, claimed uint64) []byte {
	const block, repeatedByte, window = 128 << 10, 2, 13 << 3
	blockHeader := func(size, kind uint64) []byte { return samples.Join(size<<3 | kind)[:3] }
	frame := slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, window}, blockHeader(uint64(len(head)), 0), head)
	for ; zeros > block; zeros -= block {
		frame = append(append(frame, blockHeader(block, repeatedByte)...), 0)
	}
	frame = append(append(frame, blockHeader(zeros, repeatedByte|1)...), 0)
	return samples.Join([]byte("CCOB"), uint16(3), samples.Zstd, uint64(32+len(frame)), claimed, uint64(0), frame)
}

func TestInflatingBundlesAreRefusedInLittleMemory(t *testing.T) {
	small := samples.Bundle(samples.Payload{ID: "hipv4-amdgcn-amd-amdhsa--gfx90a", Data: samples.Build(t).Read(t, "a.90a")})
	size := uint64(len(small))
	hugeWindow := bomb(small, 1, size+1)
	hugeWindow[37] = 21 << 3
	for cause, data := range map[string][]byte{
		"over the limit of 8589934592": bomb(small, 64<<30, size+64<<30),
		"over the limit of 536870912":  bomb(samples.Poke(small, 40, 4<<30), 4<<30, size+4<<30),
		"but its entries end at":       bomb(small, 4<<30, size+4<<30),
		"inflates past the":            bomb(small, 64<<30, size),
		"ends before the":              bomb(small, 1, size+1000),
		"is no bundle":                 bomb([]byte("x"), 4<<30, 4<<30+1),
		"window over the limit":        hugeWindow,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := container.Parse("bomb", data)
		runtime.ReadMemStats(&after)
		wantError(t, err, cause, "bomb: at offset 0x")
		if used := after.TotalAlloc - before.TotalAlloc; used > 64<<20 {
			t.Errorf("%s: allocated %d bytes", cause, used)
		}
	}
}

func TestKpackTablesCannotExhaustMemoryOrStack(t *testing.T) {
	for cause, table := range map[string][]byte{
		"nested too deeply": slices.Concat([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, 1<<20)),
		"bad MessagePack":   []byte("\x81\xa5blobs\xdd\x7f\xff\xff\xff"),
	} {
		_, err := container.Parse("bad.kpack", samples.Join([]byte("KPAK"), uint32(1), uint64(16), table))
		wantError(t, err, "bad.kpack", cause)
	}
}

func TestMagicAloneIsNoCode(t *testing.T) {
	for _, text := range []string{"", "MZ", "\x00\x00", "see __CLANG_OFFLOAD_BUNDLE__ and CCOB, or \x7fELF"} {
		if entries, err := damageOf(bytes.Repeat([]byte(text), 5000)); err != nil || len(entries) > 0 {
			t.Errorf("%q: %v, %v", text, entries, err)
		}
	}
}
