package kfd

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&data[0]))) }

// ownMemory returns this process's memory and some fresh pages of it.
func ownMemory(t *testing.T, size int) (*userMemory, []byte) {
	pages := testkit.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	u := &userMemory{pid: os.Getpid(), file: testkit.Must(os.OpenFile("/proc/self/mem", os.O_RDWR, 0)), witness: addressOf(pages)}
	t.Cleanup(func() {
		if err := errors.Join(u.close(), unix.Munmap(pages)); err != nil {
			t.Error(err)
		}
	})
	return u, pages
}

func TestPinnedMemoryIsReachedWithoutTheRightToTrace(t *testing.T) {
	u, pages := ownMemory(t, 1<<20)
	p, want := testkit.Must(u.pin(addressOf(pages), 1<<20)), bytes.Repeat([]byte("graft"), 100_000)
	denied := func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error) { return -1, unix.EPERM }
	got := make([]byte, len(want))
	testkit.Must(p.transfer(want, 7, denied, p.file.WriteAt))
	testkit.Must(p.transfer(got, 7, denied, p.file.ReadAt))
	if !bytes.HasPrefix(pages[7:], want) || !bytes.Equal(got, want) {
		t.Error("the bytes did not arrive")
	}
}

func TestPinningHeedsThePagesProtection(t *testing.T) {
	u, pages := ownMemory(t, 3*pageSize)
	if err := errors.Join(unix.Mprotect(pages[pageSize:], unix.PROT_READ), unix.Mprotect(pages[2*pageSize:], unix.PROT_NONE)); err != nil {
		t.Fatal(err)
	}
	if testkit.Must(u.pin(addressOf(pages), pageSize)).readOnly || !testkit.Must(u.pin(addressOf(pages), 2*pageSize)).readOnly {
		t.Error("a range should be read-only just when one of its pages is")
	}
	for _, address := range []uint64{addressOf(pages), 0} {
		if _, err := u.pin(address, 3*pageSize); !errors.Is(err, unix.EFAULT) {
			t.Errorf("pinning %#x gave %v", address, err)
		}
	}
}

func TestFreedMemoryComesBackZeroed(t *testing.T) {
	p := testkit.Must(newPool(4 * pageSize))
	first := testkit.Must(p.allocate(hostHeap, 3*pageSize))
	copy(first.data, "graft")
	key := p.export(first, 0)
	p.release(p.acquire(key))
	if _, err := p.allocate(hostHeap, 2*pageSize); !errors.Is(err, unix.ENOMEM) || first.data[0] != 'g' {
		t.Errorf("memory that one user still has was given away: %v", err)
	}
	p.release(first)
	second := testkit.Must(p.allocate(hostHeap, 4*pageSize))
	if second.offset != first.offset || !bytes.Equal(second.data, make([]byte, 4*pageSize)) || p.acquire(key) != nil {
		t.Error("the block should be used again, blank and no longer exported")
	}
	if err := p.arena.close(); err != nil {
		t.Error(err)
	}
}
