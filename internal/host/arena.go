package host

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	// Pinning is slow, so it is done in chunks.
	chunkSize = 1 << 20
	// No two slots share a line of any GPU's cache.
	slotAlignment = 256
)

// slot is memory that wavegraft shares with a process and its GPUs.
type slot struct {
	bytes   []byte
	address uint64 // for the GPUs
}

// arena hands out slots for one process. The zero arena is empty.
type arena struct {
	chunks [][]byte
	rest   slot
	freed  map[int][]slot // by size
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// allocate returns size zeroed bytes.
func (a *arena) allocate(conn link, size int) (slot, error) {
	if freed := a.freed[size]; len(freed) > 0 {
		a.freed[size] = freed[:len(freed)-1]
		return freed[len(freed)-1], nil
	}
	taken := roundUp(size, slotAlignment)
	if taken > len(a.rest.bytes) {
		if err := a.grow(conn, roundUp(taken, chunkSize)); err != nil {
			return slot{}, err
		}
	}
	allocated := slot{a.rest.bytes[:size:size], a.rest.address}
	a.rest = slot{a.rest.bytes[taken:], a.rest.address + uint64(taken)}
	return allocated, nil
}

func (a *arena) free(s slot) {
	if a.freed == nil {
		a.freed = make(map[int][]slot)
	}
	clear(s.bytes)
	a.freed[len(s.bytes)] = append(a.freed[len(s.bytes)], s)
}

func (a *arena) grow(conn link, size int) error {
	fd, err := unix.MemfdCreate("wavegraft-counts", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "wavegraft-counts")
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return err
	}
	chunk, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	a.chunks = append(a.chunks, chunk)
	address, err := conn.Map(file, size)
	if err == nil {
		address, err = conn.Pin(address, uint64(size))
	}
	if err == nil {
		a.rest = slot{chunk, address}
	}
	return err
}

// release unmaps every slot from wavegraft.
func (a *arena) release() {
	for _, chunk := range a.chunks {
		_ = unix.Munmap(chunk) // it fails only for what was never mapped
	}
	*a = arena{}
}
