package hostcall

import (
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// robustList is Linux's robust_list_head, followed by its one entry.
type robustList struct {
	first   *unsafe.Pointer
	offset  uintptr // from an entry to its futex
	pending uintptr
	entry   unsafe.Pointer
}

// Own tells the waves that the ring is read, until disown is called. The word that says so is a robust
// futex, so Linux clears it if wavegraft is killed, and waves that wait for room give up.
func (r *Ring) Own() (disown func(), err error) {
	started, stop, stopped := make(chan error), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		runtime.LockOSThread() // for good: the thread ends with the goroutine
		list := new(robustList)
		list.first, list.entry = &list.entry, unsafe.Pointer(list)
		list.offset = uintptr(unsafe.Pointer(&r.head.Owner)) - uintptr(unsafe.Pointer(&list.entry))
		size := unsafe.Offsetof(list.entry)
		if _, _, errno := unix.Syscall(unix.SYS_SET_ROBUST_LIST, uintptr(unsafe.Pointer(list)), size, 0); errno != 0 {
			started <- os.NewSyscallError("set_robust_list", errno)
			return
		}
		atomic.StoreUint32(&r.head.Owner, uint32(unix.Gettid()))
		started <- nil
		<-stop
		atomic.StoreUint32(&r.head.Owner, 0)
		_, _, _ = unix.Syscall(unix.SYS_SET_ROBUST_LIST, 0, size, 0) // it has just worked
		runtime.KeepAlive(list)
	}()
	return func() { close(stop); <-stopped }, <-started
}
