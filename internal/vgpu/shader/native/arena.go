package native

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Arena holds code for as long as it is reachable. Its zero value is ready, but not safe for concurrent use.
type Arena struct {
	writable, executable []byte // two views of the room that is left: no page is both
}

const arenaBlock = 1 << 20

func (a *Arena) install(code []byte) (uintptr, error) {
	if len(code) > len(a.writable) {
		if err := a.grow(max(len(code), arenaBlock)); err != nil {
			return 0, err
		}
	}
	address := uintptr(unsafe.Pointer(&a.executable[0]))
	used := min((copy(a.writable, code)+chunkSize-1)&^(chunkSize-1), len(a.writable))
	a.writable, a.executable = a.writable[used:], a.executable[used:]
	return address, nil
}

func (a *Arena) grow(size int) (err error) {
	file, err := unix.MemfdCreate("wavegraft-code", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(file)) }()
	if err := unix.Ftruncate(file, int64(size)); err != nil {
		return err
	}
	var views [2][]byte
	for i, protection := range [...]int{unix.PROT_READ | unix.PROT_WRITE, unix.PROT_READ | unix.PROT_EXEC} {
		if views[i], err = unix.Mmap(file, 0, size, protection, unix.MAP_SHARED); err != nil {
			return err
		}
		runtime.AddCleanup(a, func(view []byte) { _ = unix.Munmap(view) }, views[i])
	}
	a.writable, a.executable = views[0], views[1]
	return nil
}
