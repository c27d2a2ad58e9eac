package shader

import (
	"time"

	"golang.org/x/sys/unix"
)

// yieldCore gives way to any thread of any process, such as the one that sleeping waves wait for.
func yieldCore() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// sleep is for pauses that Go's timers would round up to a millisecond.
func sleep(d time.Duration) {
	length := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&length, nil) // an interrupted sleep is only shorter
}
