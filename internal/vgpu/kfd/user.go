package kfd

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

var le = binary.LittleEndian

// userMemory is a process's own memory, reached through the descriptor that the shim handed over.
// That belongs to one program image: after exit or exec it reads nothing, whoever has the pid.
type userMemory struct {
	pid     int
	file    *os.File
	witness uint64   // an address that is mapped for as long as the image lives
	retired [][]byte // addresses of unpinned files, which an instruction under way might still have touched
}

func (u *userMemory) alive() bool {
	_, err := u.file.ReadAt(make([]byte, 1), int64(u.witness))
	return err == nil
}

// load fills a value of fixed size, or a slice of them, from the process's address.
func (u *userMemory) load(address uint64, into any) error {
	raw := make([]byte, binary.Size(into))
	if _, err := u.file.ReadAt(raw, int64(address)); err != nil {
		return unix.EFAULT
	}
	_, err := binary.Decode(raw, le, into)
	return err
}

func (u *userMemory) store(address uint64, value any) error {
	raw, err := binary.Append(nil, le, value)
	if err != nil {
		return err
	}
	if _, err := u.file.WriteAt(raw, int64(address)); err != nil {
		return unix.EFAULT
	}
	return nil
}

func (u *userMemory) close() error {
	for _, data := range u.retired {
		_ = unix.MunmapPtr(unsafe.Pointer(&data[0]), uintptr(len(data))) // fails only for a bad range
	}
	return u.file.Close()
}

// pinned is a range of the process's own pages that the GPU may use.
type pinned struct {
	*userMemory
	address  uint64
	readOnly bool
	direct   []byte // the same pages in this process, if they are a shared mapping of a file
}

var errUnpinned = errors.New("the program has unmapped this pinned memory")

func (p *pinned) ReadAt(data []byte, offset int64) (int, error) {
	return p.transfer(data, offset, unix.ProcessVMReadv, p.file.ReadAt)
}

func (p *pinned) WriteAt(data []byte, offset int64) (int, error) {
	return p.transfer(data, offset, unix.ProcessVMWritev, p.file.WriteAt)
}

// transfer uses the system call for large amounts, as it copies once where the file copies twice.
// It needs the right to trace the process, which Yama denies for one that has left our family.
func (p *pinned) transfer(data []byte, offset int64,
	call func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), file func([]byte, int64) (int, error),
) (int, error) {
	const large = 16 << 10
	address, done := int64(p.address)+offset, 0
	if len(data) >= large && p.alive() {
		local := unix.Iovec{Base: &data[0]}
		local.SetLen(len(data))
		if n, err := call(p.pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0); err == nil {
			done = n
		}
	}
	if n, err := file(data[done:], address+int64(done)); err != nil {
		return done + n, errUnpinned
	}
	return len(data), nil
}

// pin checks that the pages exist, and finds the fastest way to them.
func (u *userMemory) pin(address, size uint64) (*pinned, error) {
	p := &pinned{userMemory: u, address: address}
	areas, readable := u.areas(address, address+size)
	next := address
	for _, a := range areas {
		if a.start > next || a.permissions[0] != 'r' {
			return nil, unix.EFAULT
		}
		next = a.end
		p.readOnly = p.readOnly || a.permissions[1] != 'w'
	}
	if readable && next < address+size {
		return nil, unix.EFAULT
	}
	if len(areas) == 1 && !p.readOnly && areas[0].permissions[3] == 's' {
		p.direct = u.mapFile(areas[0], address, size)
	}
	return p, nil
}

// unpin lets go of a file, and leaves blank pages at its addresses.
func (u *userMemory) unpin(p *pinned) {
	if p.direct != nil {
		_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&p.direct[0]), uintptr(len(p.direct)), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE) // on failure the file stays until close
		u.retired = append(u.retired, p.direct)
	}
}

// area is a line of /proc/PID/maps.
type area struct {
	start, end, offset, inode uint64
	major, minor              uint32
	permissions, path         string
}

// areas returns the process's mappings that meet a range, and whether they could be read at all.
func (u *userMemory) areas(start, end uint64) (found []area, readable bool) {
	maps, err := os.Open(fmt.Sprintf("/proc/%d/maps", u.pid))
	if err != nil {
		return nil, false
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		readable = true
		line := lines.Text()
		_, rest, _ := strings.Cut(line, "-")
		rest, _, _ = strings.Cut(rest, " ")
		if areaEnd, _ := strconv.ParseUint(rest, 16, 64); areaEnd <= start {
			continue
		}
		var a area
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %x:%x %d", &a.start, &a.end, &a.permissions, &a.offset, &a.major, &a.minor, &a.inode); err != nil {
			return nil, false
		}
		if a.start >= end {
			break
		}
		if slash := strings.IndexByte(line, '/'); slash >= 0 {
			a.path = line[slash:]
		}
		found = append(found, a)
	}
	return found, readable
}

// mapFile maps the file behind a shared area, or returns nil. A file with no name, such as a
// memfd, is found among the descriptors of this process or of the program.
func (u *userMemory) mapFile(a area, address, size uint64) []byte {
	ours, _ := filepath.Glob("/proc/self/fd/*") // the patterns are well formed
	theirs, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", u.pid))
	for _, path := range append(append([]string{a.path}, ours...), theirs...) {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG ||
			stat.Ino != a.inode || stat.Dev != unix.Mkdev(a.major, a.minor) {
			continue
		}
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return nil
		}
		pages, err := unix.MmapPtr(int(file.Fd()), int64(a.offset+address-a.start), nil, uintptr(size),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		file.Close()
		if err != nil {
			return nil
		}
		return unsafe.Slice((*byte)(pages), size)
	}
	return nil
}
