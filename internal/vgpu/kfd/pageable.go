package kfd

import (
	"errors"

	"golang.org/x/sys/unix"
)

// pageable is all of a process's memory, which a GPU with xnack reaches by the process's own addresses.
type pageable struct{ *userMemory }

var errNoPage = errors.New("the address is not mapped, or not for this access")

func (p pageable) ReadAt(data []byte, address int64) (int, error) {
	return p.transfer(data, address, unix.ProcessVMReadv, p.file.ReadAt)
}

func (p pageable) WriteAt(data []byte, address int64) (int, error) {
	return p.transfer(data, address, unix.ProcessVMWritev, p.file.WriteAt)
}

// transfer uses the file only where the system call is not allowed, since the file ignores the pages' protection.
func (p pageable) transfer(data []byte, address int64,
	call func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), file func([]byte, int64) (int, error),
) (int, error) {
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(len(data))
	n, err := call(p.pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		n, err = file(data, address)
	}
	if err != nil || n < len(data) {
		return max(n, 0), errNoPage
	}
	return n, nil
}
