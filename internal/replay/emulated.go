package replay

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

const (
	pageSize = 4096
	// AMD's runtime maps device memory in blocks of this size, so a kernel that reads a little past
	// its buffer does not fault there, and must not here.
	blockSize = 2 << 20
	// hipMalloc's addresses are multiples of this.
	mallocAlignment = 256
	freshBase       = 0x7d00_0000_0000
	emulatedWaves   = 512 // more than the emulator keeps resident
	// A smaller file is read sooner than it is mapped.
	worthMapping = 1 << 20
)

// emulated is the virtual GPU in this process, with no runtime.
type emulated struct {
	*host.Direct
	mappings [][]byte
	taken    []span // with their red zones
	epoch    time.Time
}

func newEmulated(session *host.Session) (gpu, error) {
	d, err := session.Direct()
	return &emulated{Direct: d, epoch: time.Now()}, err
}

func alignUp(n, unit uint64) uint64 { return (n + unit - 1) &^ (unit - 1) }

func byAddress(a, b span) int { return cmp.Compare(a.address, b.address) }

// available reports whether the spans can all lie where they say.
func (e *emulated) available(spans []span) bool {
	end := uint64(16 * pageSize) // a null pointer must still fault
	for _, s := range slices.SortedFunc(slices.Values(spans), byAddress) {
		if s.address < end || e.RedZone(s.size) > 0 || !e.Space.Free(s.address, s.size) {
			return false
		}
		end = s.address + s.size
	}
	return true
}

func (e *emulated) allocate(spans []span, keep bool) (kept bool, err error) {
	kept = keep && e.available(spans)
	next, total := uint64(freshBase), uint64(0)
	for i := range spans {
		s := &spans[i]
		switch {
		case kept:
		case s.joined:
			s.address = next
		default:
			s.address = alignUp(next, pageSize) + pageSize + s.address%mallocAlignment
		}
		next = s.address + s.size + e.RedZone(s.size)
		total += alignUp(s.size+8, pageSize)
	}
	pages, err := e.reserve(total)
	if err != nil {
		return false, err
	}
	for _, s := range spans {
		// Each starts a page of ours, so that a file can be mapped there, unless atomics need it elsewhere.
		if data := pages[s.address%8:][:s.size]; s.size > 0 {
			if err := e.Space.Map(s.address, data, memory.ReadWrite); err != nil {
				return false, err
			}
		}
		pages = pages[alignUp(s.size+8, pageSize):]
		e.Allocated(s.address, s.size, e.RedZone(s.size), s.host)
	}
	e.taken = slices.Clone(spans)
	return kept, nil
}

// reserve returns zeroed pages that cost nothing until they are used.
func (e *emulated) reserve(size uint64) ([]byte, error) {
	pages, err := unix.Mmap(-1, 0, int(max(size, 1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("reserving %d bytes for the GPU's memory: %w", size, err)
	}
	e.mappings = append(e.mappings, pages)
	return pages, nil
}

func (e *emulated) load(object *codeobj.Object, wish uint64, externals map[string]uint64) (uint64, error) {
	module, err := e.Load(wish, object, externals)
	if err != nil {
		return 0, err
	}
	return module.Address, e.pad(span{address: module.Address, size: alignUp(uint64(len(module.Bytes)), pageSize), host: true})
}

// pad maps what the runtime would have mapped around the spans. The code may lie in the same block.
func (e *emulated) pad(code span) error {
	spans := slices.SortedFunc(slices.Values(append(e.taken, code)), byAddress)
	var gaps []span
	var mapped, total uint64
	for i, s := range spans {
		unit := uint64(blockSize)
		if s.host {
			unit = pageSize
		}
		start, end := max(s.address&^(unit-1), mapped, pageSize), s.address+s.size
		mapped = alignUp(end+max(e.RedZone(s.size), 1-min(s.size, 1)), unit)
		if i+1 < len(spans) {
			mapped = min(mapped, spans[i+1].address)
		}
		for _, gap := range [][2]uint64{{start, s.address}, {end, mapped}} {
			if gap[0] < gap[1] {
				gaps, total = append(gaps, span{address: gap[0], size: gap[1] - gap[0]}), total+alignUp(gap[1]-gap[0]+8, 8)
			}
		}
	}
	pages, err := e.reserve(total)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		_ = e.Space.Map(gap.address, pages[gap.address%8:][:gap.size], memory.ReadWrite) // else a tool's memory lies there
		pages = pages[alignUp(gap.size+8, 8):]
	}
	return nil
}

func (e *emulated) arguments(size uint64) (uint64, error) {
	_, address, err := e.share(int(size))
	return address, err
}

func (e *emulated) share(size int) ([]byte, uint64, error) {
	buffer := e.Alloc(size)
	e.Allocated(buffer.Address, uint64(size), 0, true)
	return buffer.Bytes, buffer.Address, nil
}

// adopt maps the file privately: only the pages that a kernel writes are ever copied.
func (e *emulated) adopt(address uint64, file *os.File, size uint64) bool {
	data, err := e.read(address, size)
	if err != nil || size < worthMapping || address%8 != 0 {
		return false
	}
	_, err = unix.MmapPtr(int(file.Fd()), 0, unsafe.Pointer(&data[0]), uintptr(size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED|unix.MAP_NORESERVE)
	return err == nil
}

func (e *emulated) write(address, size uint64, fill func([]byte) error) error {
	data, err := e.read(address, size)
	if err != nil {
		return err
	}
	return fill(data)
}

func (e *emulated) read(address, size uint64) ([]byte, error) {
	data, ok := e.Space.Bytes(address, int(size))
	if !ok {
		return nil, fmt.Errorf("the %d bytes at %#x are not in the GPU's memory", size, address)
	}
	return data, nil
}

func (e *emulated) services() (direct.Services, int) { return e.Services(), emulatedWaves }

func (e *emulated) run(ctx context.Context, packets []direct.Packet) ([]sample, error) {
	samples := make([]sample, len(packets))
	for i, packet := range packets {
		start := time.Since(e.epoch)
		stats, err := e.Dispatch(ctx, packet)
		if err != nil {
			return nil, err
		}
		samples[i] = sample{start, time.Since(e.epoch), stats.Waves, stats.Instructions}
	}
	return samples, nil
}

func (e *emulated) close() {
	e.End()
	for _, pages := range e.mappings {
		_ = unix.Munmap(pages) // it fails only for what was never mapped
	}
}
