package container

import (
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache is a hint: a file system that cannot do without the page cache refuses it.
func bypassCache(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT) }
