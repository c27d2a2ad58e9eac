// Package memory is the address space that the virtual GPU sees of one process.
package memory

import (
	"fmt"
	"io"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// Access says what the GPU may do with a range.
type Access uint8

// The kinds of access. Every mapped range can be read.
const (
	ReadWrite Access = 0
	ReadOnly  Access = 1 << (iota - 1)
	// Coarse is ReadWrite for host memory in which the two sides need not see each other's writes while a kernel runs.
	Coarse
	// NoAtomics is ReadWrite for host memory behind a link that carries no atomics. It may be added to Coarse.
	NoAtomics
)

const pageSize = 4096

// Remote is memory that cannot be addressed directly, such as another process's.
// Offsets count from the start of the range. Calls may be concurrent.
type Remote interface {
	io.ReaderAt
	io.WriterAt
}

// Error is an access that the space refused.
type Error struct {
	Address uint64 // the first byte refused
	Write   bool
	Cause   string
}

func (e *Error) Error() string {
	verb := "read of"
	if e.Write {
		verb = "write to"
	}
	return fmt.Sprintf("%s %#x: %s", verb, e.Address, e.Cause)
}

// Region is one mapped range. Its fields never change, so it may be kept for as long as Mapped holds.
type Region struct {
	Address, Size uint64
	Data          []byte // nil if the range is remote
	Access        Access

	remote   Remote
	unmapped atomic.Bool
}

// Mapped reports whether the region is still part of its space.
func (r *Region) Mapped() bool { return !r.unmapped.Load() }

// Holds reports whether the n bytes at addr all lie in the region.
func (r *Region) Holds(addr, n uint64) bool {
	offset := addr - r.Address
	return offset < r.Size && n <= r.Size-offset
}

// Space maps GPU addresses to memory. The zero value is empty and ready for use,
// and every method may be called while kernels run.
type Space struct {
	mu      sync.RWMutex
	regions []*Region // by address, disjoint
	unmaps  atomic.Uint64

	// Pageable serves the addresses that no range holds, as a driver does when page faults can be recovered from.
	// Its offsets are addresses. It may be nil, and is set before the space is used.
	Pageable Remote
}

// Map makes data appear at addr. It fails if the range is empty or overlaps another.
// Atomics need data to be aligned as addr is, to 8 bytes.
func (s *Space) Map(addr uint64, data []byte, access Access) error {
	return s.insert(&Region{Address: addr, Size: uint64(len(data)), Data: data, Access: access})
}

// MapRemote makes size bytes of r appear at addr. It fails as Map does.
func (s *Space) MapRemote(addr, size uint64, r Remote, access Access) error {
	return s.insert(&Region{Address: addr, Size: size, remote: r, Access: access})
}

func (s *Space) insert(r *Region) error {
	end := r.Address + r.Size
	if end <= r.Address {
		return fmt.Errorf("cannot map %d bytes at %#x: the range is empty or wraps round", r.Size, r.Address)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.firstEndingAfter(r.Address)
	if i < len(s.regions) && s.regions[i].Address < end {
		return fmt.Errorf("cannot map %d bytes at %#x: they overlap the range at %#x", r.Size, r.Address, s.regions[i].Address)
	}
	s.regions = slices.Insert(s.regions, i, r)
	return nil
}

// Unmap removes the range that starts at addr, and reports whether there was one.
// An instruction that is under way may still touch its data.
func (s *Space) Unmap(addr uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.firstEndingAfter(addr)
	if i == len(s.regions) || s.regions[i].Address != addr {
		return false
	}
	s.regions[i].unmapped.Store(true)
	s.unmaps.Add(1)
	s.regions = slices.Delete(s.regions, i, i+1)
	return true
}

// Unmaps counts the ranges that have been removed. While it stays the same, every region found is still mapped.
func (s *Space) Unmaps() uint64 { return s.unmaps.Load() }

func (s *Space) firstEndingAfter(addr uint64) int {
	return sort.Search(len(s.regions), func(i int) bool { return s.regions[i].Address+s.regions[i].Size > addr })
}

// Free reports whether nothing is mapped in the size bytes at addr.
func (s *Space) Free(addr, size uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	i := s.firstEndingAfter(addr)
	return i == len(s.regions) || s.regions[i].Address >= addr+size
}

// Find returns the region that holds addr, or nil.
func (s *Space) Find(addr uint64) *Region {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := s.firstEndingAfter(addr); i < len(s.regions) && s.regions[i].Address <= addr {
		return s.regions[i]
	}
	return nil
}

// Bytes returns the memory itself, whatever its access, if the n bytes at addr lie in one range that is not remote.
func (s *Space) Bytes(addr uint64, n int) ([]byte, bool) {
	r := s.Find(addr)
	if r == nil || r.Data == nil || n < 0 || !r.Holds(addr, uint64(n)) {
		return nil, false
	}
	return r.Data[addr-r.Address:][:n:n], true
}

// Read fills p from addr, across adjacent ranges. Its error is an *Error.
func (s *Space) Read(addr uint64, p []byte) error { return s.transfer(addr, p, false) }

// Write stores p at addr, across adjacent ranges, up to the first byte refused. Its error is an *Error.
func (s *Space) Write(addr uint64, p []byte) error { return s.transfer(addr, p, true) }

func (s *Space) transfer(addr uint64, p []byte, write bool) error {
	for len(p) > 0 {
		r := s.Find(addr)
		if r == nil && s.Pageable != nil {
			r = &Region{Size: addr | (pageSize - 1) + 1, remote: s.Pageable}
		}
		switch {
		case r == nil || addr-r.Address >= r.Size:
			return &Error{addr, write, "the address is not mapped"}
		case write && r.Access == ReadOnly:
			return &Error{addr, write, "the address is read-only"}
		}
		offset := addr - r.Address
		n := min(uint64(len(p)), r.Size-offset)
		if err := r.transfer(offset, p[:n], write); err != nil {
			return &Error{addr, write, err.Error()}
		}
		addr, p = addr+n, p[n:]
	}
	return nil
}

func (r *Region) transfer(offset uint64, p []byte, write bool) (err error) {
	switch {
	case r.remote != nil && write:
		_, err = r.remote.WriteAt(p, int64(offset))
	case r.remote != nil:
		_, err = r.remote.ReadAt(p, int64(offset))
	case write:
		copy(r.Data[offset:], p)
	default:
		copy(p, r.Data[offset:])
	}
	return err
}
