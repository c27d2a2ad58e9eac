package kfd

import (
	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

// KFD_IOC_ALLOC_MEM_FLAGS_*.
const (
	allocVRAM     = 1 << 0
	allocUserPtr  = 1 << 2
	allocCoherent = 7 << 24 // EXT_COHERENT, UNCACHED or COHERENT
	allocWritable = 1 << 31
)

// allocation is a range of a process's GPU addresses, and what lies behind it: a buffer, or pinned pages.
type allocation struct {
	address, size uint64
	access        memory.Access
	mappedOn      [MaxGPUs]bool
	buffer        *buffer
	pinned        *pinned
}

func (a *allocation) mapInto(space *memory.Space) error {
	switch {
	case a.buffer != nil:
		return space.Map(a.address, a.buffer.data, a.access)
	case a.pinned.direct != nil:
		return space.Map(a.address, a.pinned.direct, a.access)
	}
	return space.MapRemote(a.address, a.size, a.pinned, a.access)
}

type allocateArgs struct {
	Address, Size, Handle uint64
	Offset                uint64 // where to map the device; for pinned memory, the program's own address of it
	GPU, Flags            uint32
}

func (p *process) allocate(args *allocateArgs) error {
	heap, err := p.gpuIndex(args.GPU)
	size := (args.Size + pageSize - 1) &^ (pageSize - 1)
	if err != nil || size == 0 || args.Address%pageSize != 0 {
		return unix.EINVAL
	}
	a := &allocation{address: args.Address, size: size, access: accessOf(args.Flags)}
	if args.Flags&allocUserPtr != 0 {
		if a.pinned, err = p.user.pin(args.Offset, size); err != nil {
			return err
		}
		if a.pinned.readOnly {
			a.access = memory.ReadOnly
		}
	} else {
		if args.Flags&allocVRAM == 0 {
			heap = hostHeap
		}
		if a.buffer, err = p.driver.pool.allocate(heap, size); err != nil {
			return err
		}
		args.Offset = a.buffer.offset
	}
	if p.driver.config.NoHostAtomics && args.Flags&allocVRAM == 0 && a.access != memory.ReadOnly {
		a.access |= memory.NoAtomics
	}
	args.Handle = p.addAllocation(a)
	return nil
}

func accessOf(flags uint32) memory.Access {
	switch {
	case flags&allocWritable == 0:
		return memory.ReadOnly
	case flags&(allocVRAM|allocCoherent) == 0:
		return memory.Coarse
	}
	return memory.ReadWrite
}

func (p *process) addAllocation(a *allocation) uint64 {
	p.lastHandle++
	p.allocations[p.lastHandle] = a
	return p.lastHandle
}

func (p *process) free(handle *uint64) error {
	a := p.allocations[*handle]
	if a == nil {
		return unix.EINVAL
	}
	if a == p.eventPage {
		return unix.EPERM
	}
	delete(p.allocations, *handle)
	p.release(a)
	return nil
}

func (p *process) release(a *allocation) {
	for gpu := range p.engines {
		p.unmapFrom(a, gpu)
	}
	if a.buffer != nil {
		p.driver.pool.release(a.buffer)
	} else {
		p.user.unpin(a.pinned)
	}
}

type mapArgs struct {
	Handle, GPUs uint64 // GPUs is the address of Count ids
	Count, Done  uint32
}

func (p *process) mapMemory(args *mapArgs) error {
	return p.onEachGPU(args, func(a *allocation, gpu int) error {
		if !a.mappedOn[gpu] && a.mapInto(p.engines[gpu].Space()) != nil {
			return unix.EINVAL
		}
		a.mappedOn[gpu] = true
		return nil
	})
}

func (p *process) unmapMemory(args *mapArgs) error {
	return p.onEachGPU(args, func(a *allocation, gpu int) error {
		p.unmapFrom(a, gpu)
		return nil
	})
}

func (p *process) unmapFrom(a *allocation, gpu int) {
	if a.mappedOn[gpu] {
		a.mappedOn[gpu] = false
		p.engines[gpu].Unmap(a.address)
	}
}

func (p *process) onEachGPU(args *mapArgs, change func(a *allocation, gpu int) error) error {
	const longestList = 1024
	a := p.allocations[args.Handle]
	if a == nil || args.Count == 0 || args.Count > longestList {
		return unix.EINVAL
	}
	ids := make([]uint32, args.Count)
	if err := p.user.load(args.GPUs, ids); err != nil {
		return err
	}
	for ; args.Done < args.Count; args.Done++ {
		gpu, err := p.gpuIndex(ids[args.Done])
		if err != nil {
			return err
		}
		if err := change(a, gpu); err != nil {
			return err
		}
	}
	return nil
}

type availableArgs struct {
	Bytes  uint64
	GPU, _ uint32
}

func (p *process) availableMemory(args *availableArgs) error {
	gpu, err := p.gpuIndex(args.GPU)
	if err == nil {
		args.Bytes = p.driver.pool.unused(gpu)
	}
	return err
}

// share is the end of the export and import requests.
type share struct {
	Key        shareKey
	GPU, Flags uint32
}

type exportArgs struct {
	Handle uint64
	Share  share
}

func (p *process) exportMemory(args *exportArgs) error {
	a := p.allocations[args.Handle]
	if a == nil || a.buffer == nil {
		return unix.EINVAL
	}
	args.Share.Key = p.driver.pool.export(a.buffer, args.Share.Flags)
	return nil
}

type importArgs struct {
	Handle, Address, Offset uint64
	Share                   share
}

func (p *process) importMemory(args *importArgs) error {
	b := p.driver.pool.acquire(args.Share.Key)
	if b == nil {
		return unix.EINVAL
	}
	args.Handle = p.addAllocation(&allocation{address: args.Address, size: uint64(len(b.data)), access: memory.ReadWrite, buffer: b})
	args.Offset, args.Share.Flags = b.offset, b.flags
	return nil
}
