package container

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache is a hint: a file system that cannot do without the page cache refuses it.
func bypassCache(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT) }

// writeMapped reports whether it has written data, which takes pages of a file. Only the kernel reads
// the mapping, so a file that shrinks meanwhile raises no signal. The caller's own attempt names any error.
func writeMapped(out *os.File, at int64, data region) bool {
	file, ok := data.source.(*os.File)
	if !ok {
		return false
	}
	pages, err := unix.Mmap(int(file.Fd()), data.start, int(data.size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return false
	}
	_, err = out.WriteAt(pages, at)
	return errors.Join(err, unix.Munmap(pages)) == nil
}
