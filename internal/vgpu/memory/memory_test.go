package memory_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAccessCrossesFromLocalToRemoteRange(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "remote"))
	check(t, err)
	defer func() { check(t, file.Close()) }()
	var s memory.Space
	local := make([]byte, 4)
	check(t, s.MapRemote(0x1004, 4, file, memory.ReadWrite))
	check(t, s.Map(0x1000, local, memory.ReadWrite))
	check(t, s.Write(0x1000, []byte("abcdefgh")))
	got := make([]byte, 4)
	check(t, s.Read(0x1002, got))
	if string(local) != "abcd" || string(got) != "cdef" {
		t.Errorf("local holds %q and the read gave %q", local, got)
	}
	if _, ok := s.Bytes(0x1004, 1); ok {
		t.Error("remote memory was handed out as bytes")
	}
}

func TestRefusalNamesTheFirstBadByte(t *testing.T) {
	var s memory.Space
	check(t, s.Map(0x1000, make([]byte, 8), memory.ReadWrite))
	check(t, s.Map(0x1008, make([]byte, 8), memory.ReadOnly))
	for want, err := range map[uint64]error{
		0x1008: s.Write(0x1004, make([]byte, 8)),
		0x1010: s.Read(0x1004, make([]byte, 16)),
		0xfff:  s.Read(0xfff, make([]byte, 2)),
	} {
		if e, ok := errors.AsType[*memory.Error](err); !ok || e.Address != want {
			t.Errorf("got %v, want a refusal at %#x", err, want)
		}
	}
}

func TestRangesStayDisjointUntilUnmapped(t *testing.T) {
	var s memory.Space
	check(t, s.Map(0x1000, make([]byte, 16), memory.ReadWrite))
	for _, addr := range []uint64{0xff1, 0x1000, 0x100f, 1<<64 - 8} {
		if s.Map(addr, make([]byte, 16), memory.ReadWrite) == nil {
			t.Errorf("mapping at %#x was accepted", addr)
		}
	}
	region := s.Find(0x100f)
	if s.Unmap(0x1001) || !s.Unmap(0x1000) || region.Mapped() || s.Find(0x1000) != nil {
		t.Error("only the range's own start should remove it, and a kept region should know")
	}
	check(t, s.Map(0xff1, make([]byte, 16), memory.ReadOnly))
}
