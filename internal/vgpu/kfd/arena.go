package kfd

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096

	// The memory file starts with the doorbells, because ROCm 5 needs them at a multiple of 4 GiB.
	// Queues watch their write index, so nothing reads these and all processes can share them.
	doorbellSize = 2 * pageSize

	arenaStep = 1 << 30
)

// arena is the sparse file that holds all memory of the GPUs. Programs map their own blocks of it,
// as they would map a real device.
//
// The driver's mappings last until close, so an instruction that is under way when its memory is
// freed does no harm to this process. Blocks take up a power of two of addresses, which makes
// them easy to use again and costs no memory.
type arena struct {
	file *os.File

	mu       sync.Mutex
	mappings [][]byte
	rest     block // of the latest mapping
	free     [64][]block
}

type block struct {
	offset uint64
	data   []byte
}

func newArena() (*arena, error) {
	fd, err := unix.MemfdCreate("wavegraft-gpu", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating the GPU's memory: %w", err)
	}
	a := &arena{file: os.NewFile(uintptr(fd), "GPU memory")}
	if _, err := a.take(doorbellSize); err != nil {
		return nil, errors.Join(fmt.Errorf("creating the GPU's memory: %w", err), a.close())
	}
	return a, nil
}

// take returns size zeroed bytes. size must be a positive number of pages.
func (a *arena) take(size uint64) (block, error) {
	class := bits.Len64(size - 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := len(a.free[class]) - 1; last >= 0 {
		b := a.free[class][last]
		a.free[class] = a.free[class][:last]
		return block{b.offset, b.data[:size]}, nil
	}
	room := 1 << class
	if len(a.rest.data) < room {
		if err := a.grow(max(room, arenaStep)); err != nil {
			return block{}, err
		}
	}
	b := block{a.rest.offset, a.rest.data[:size:room]}
	a.rest = block{a.rest.offset + uint64(room), a.rest.data[room:]}
	return b, nil
}

func (a *arena) grow(size int) error {
	end := int64(a.rest.offset) + int64(len(a.rest.data))
	if err := a.file.Truncate(end + int64(size)); err != nil {
		return err
	}
	data, err := unix.Mmap(int(a.file.Fd()), end, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	_ = unix.Madvise(data, unix.MADV_HUGEPAGE) // a hint, which many kernels refuse
	a.mappings = append(a.mappings, data)
	a.rest = block{uint64(end), data}
	return nil
}

// give takes a block back, and returns its pages to the system.
func (a *arena) give(b block) {
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	if unix.Fallocate(int(a.file.Fd()), punch, int64(b.offset), int64(cap(b.data))) != nil {
		clear(b.data)
	}
	class := bits.Len64(uint64(cap(b.data) - 1))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free[class] = append(a.free[class], b)
}

func (a *arena) close() (err error) {
	for _, data := range a.mappings {
		err = errors.Join(err, unix.Munmap(data))
	}
	return errors.Join(err, a.file.Close())
}
