package tool

// Allocation is memory that a program, or its HIP runtime, gave its GPUs: device memory, and host
// memory that is pinned, managed or registered.
type Allocation struct {
	// ID counts from 1, in the order made, in each process.
	ID uint64
	// Address is the GPUs', and Size is what was asked for, to the byte.
	Address, Size uint64
	Host          bool
	// Freed marks one that the program has freed and an AllocationGuard holds back.
	Freed bool
	// RedZone is how many bytes behind it an AllocationGuard keeps unused.
	RedZone uint64
}

// Range is Size bytes at a GPU address.
type Range struct{ Address, Size uint64 }

// Process is one of the program's processes. It can be a map's key, and be used from any goroutine.
type Process interface {
	// Allocations returns those that exist now, by address. Registered host memory may overlap.
	Allocations() []Allocation
	// Find returns the allocation that holds an address.
	Find(address uint64) (Allocation, bool)
	// Fixtures returns what else kernels may use: the segments of loaded code objects, with their
	// variables; host variables that those name; the runtime's signals; and pages that HMM shares.
	Fixtures() []Range
	// Changes grows whenever Allocations or Fixtures change.
	Changes() uint64
	// Pageable reports whether the GPUs can reach all of the process's memory, as they can with XNACK.
	Pageable() bool

	// Share returns zeroed, fine-grained host memory, aligned to 256 bytes, and the GPUs' address for
	// it. It lasts as long as the process. Share and Read work only while the program waits: in
	// Dispatch, Allocated and Freed.
	Share(size int) (bytes []byte, address uint64, err error)
	// Read copies from a GPU address. It does not wait for kernels that still run.
	Read(into []byte, address uint64) error
}

// AllocationWatcher is a Tool that hears of each allocation while the program waits. For code that was
// instrumented ahead of time, it may hear only of those that follow the code's load.
type AllocationWatcher interface {
	Tool
	Allocated(p Process, a Allocation)
	Freed(p Process, a Allocation)
}

// AllocationGuard is a Tool that keeps allocations apart, in space and in time. Both give way when
// memory runs out. Neither applies to memory that the program registers, imports or maps.
type AllocationGuard interface {
	Tool
	// RedZone returns how many bytes to leave unused behind an allocation, at least.
	RedZone(size uint64) uint64
	// HoldBack returns how many bytes of freed memory to keep from being used again. The last
	// allocation to be freed is kept whatever its size.
	HoldBack() uint64
}
