package shader

import (
	"bytes"
	"sync"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

// coarseCopies stands in for the GPU's cache under adversity. Kernels work on a copy of each coarse-grained
// range, which meets the host's memory only when a dispatch starts or ends.
type coarseCopies struct {
	mu      sync.Mutex
	running int
	copies  map[*memory.Region]coarseCopy
}

type coarseCopy struct {
	region *memory.Region
	agreed []byte // what both sides held when they last met
}

func (c *coarseCopies) of(space *memory.Space, r *memory.Region) *memory.Region {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.copies[r]; !ok {
		data := make([]byte, r.Size)
		if space.Read(r.Address, data) != nil {
			return r
		}
		c.copies[r] = coarseCopy{&memory.Region{Address: r.Address, Size: r.Size, Data: data, Access: r.Access &^ memory.Coarse}, bytes.Clone(data)}
	}
	return c.copies[r].region
}

// meet is called with 1 when a dispatch starts, and with -1 when it ends.
func (c *coarseCopies) meet(space *memory.Space, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r, cached := range c.copies {
		if host := make([]byte, r.Size); r.Mapped() && space.Read(r.Address, host) == nil {
			cached.exchange(space, host, change < 0)
		}
	}
	if c.running += change; c.running == 0 || c.copies == nil {
		c.copies = map[*memory.Region]coarseCopy{}
	}
}

func (c coarseCopy) exchange(space *memory.Space, host []byte, writeBack bool) {
	data := c.region.Data
	for i := 0; i < len(data); {
		start := i
		for ; writeBack && i < len(data) && data[i] != c.agreed[i]; i++ {
			c.agreed[i] = data[i]
		}
		if i > start {
			_ = space.Write(c.region.Address+uint64(start), c.agreed[start:i]) // fails only if the range has just gone
			continue
		}
		if host[i] != c.agreed[i] {
			data[i], c.agreed[i] = host[i], host[i]
		}
		i++
	}
}
