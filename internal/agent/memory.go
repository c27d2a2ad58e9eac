package agent

// MemoryHandler hears of the memory that a process gives its GPUs. Until Conn.WatchMemory, the events
// come late, though before any later event of another kind; the program does not wait for them, and
// waits is false.
type MemoryHandler interface {
	// Allocating comes only after WatchMemory, and again after each failure for as long as it says so.
	Allocating(size uint64, failures int) (redZone uint64, tryAgain bool)
	Allocated(block Block, waits bool)
	// Freeing returns false to have the runtime free the block. Otherwise the program gets the status.
	Freeing(address uint64, waits bool) (dealtWith bool, status Status)
	// Query asks what to hide from the program about the block at an address.
	Query(address uint64) (redZone uint64, heldBack bool)
	// Mapped reports memory that was not allocated here: registered, imported, or mapped piece by piece.
	// Unmapping undoes the last Mapped that had the key.
	Mapped(block Block, key uint64, waits bool)
	Unmapping(key uint64, waits bool)
	// Reachable reports memory whose end is not reported: the runtime's signals, and pages that HMM shares.
	Reachable(address, size uint64)
}

// Block is memory at a GPU address. Size is what the program asked for, and the red zone follows it.
type Block struct {
	Address, Size, RedZone uint64
	Host                   bool
}

func handleMemory(handler MemoryHandler, event message) arguments {
	arg, waits := event.arg, event.arg[4] != 0
	block := Block{Address: arg[0], Size: arg[1], Host: arg[2] != 0}
	switch event.kind {
	case eventAllocating:
		redZone, tryAgain := handler.Allocating(arg[0], int(arg[1]))
		return arguments{redZone, number(tryAgain)}
	case eventAllocated:
		block.RedZone = arg[3]
		handler.Allocated(block, waits)
	case eventFreeing:
		dealtWith, status := handler.Freeing(arg[0], waits)
		return arguments{number(dealtWith), uint64(status)}
	case eventQuery:
		redZone, heldBack := handler.Query(arg[0])
		return arguments{redZone, number(heldBack)}
	case eventMapped:
		handler.Mapped(block, arg[3], waits)
	case eventUnmapping:
		handler.Unmapping(arg[0], waits)
	case eventReachable:
		handler.Reachable(arg[0], arg[1])
	}
	return arguments{}
}

func number(truth bool) uint64 {
	if truth {
		return 1
	}
	return 0
}

// WatchMemory makes the program wait for the answer to each later event about memory.
func (c *Conn) WatchMemory() error {
	_, err := c.order(orderWatchMemory, nil)
	return err
}

// Allocate returns zeroed, coarse-grained memory of one GPU. It is not reported as the program's.
func (c *Conn) Allocate(gpu GPU, size uint64) (address uint64, err error) {
	answer, err := c.order(orderAllocate, nil, uint64(gpu), size)
	return answer.arg[1], err
}

// Free frees what Allocate returned, or a block of the program's that was held back.
func (c *Conn) Free(address uint64) error {
	_, err := c.order(orderFree, nil, address)
	return err
}

// Copy copies between any two of device memory, the process's own, and what Map and Pin gave.
// It uses the runtime's own queues, so it waits for none of the program's.
func (c *Conn) Copy(to, from, size uint64) error {
	_, err := c.order(orderCopy, nil, to, from, size)
	return err
}
