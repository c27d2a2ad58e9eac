package hostcall

import (
	"encoding/binary"
	"unsafe"
)

// ContextAt returns the context that lies at the start of some shared memory.
func ContextAt(memory []byte) *Context { return (*Context)(unsafe.Pointer(&memory[:ContextSize][0])) }

// Launch fills in what follows from a dispatch's packet, for a context that the GPU finds at address.
// The grid counts work-items.
func (c *Context) Launch(address uint64, packet [64]byte, grid [3]uint32, group [3]uint16, lanes int) {
	const dimensionsAt = 2
	c.Packet = packet
	binary.LittleEndian.PutUint64(c.Packet[PacketContext:], Tagged(address))
	c.Hidden.Dimensions = binary.LittleEndian.Uint16(packet[dimensionsAt:]) & 3
	items := uint32(1)
	for i, axis := range []*Axis{&c.Shape.X, &c.Shape.Y, new(Axis)} {
		size := max(uint32(group[i]), 1)
		whole, rest := grid[i]/size, grid[i]%size
		c.Hidden.WholeGroups[i], c.Hidden.Size[i], c.Hidden.Remainder[i] = whole, group[i], uint16(rest)
		if *axis = (Axis{Groups: whole, Size: size, LastSize: size}); rest != 0 {
			axis.Groups, axis.LastSize = whole+1, rest
		}
		items *= size
	}
	c.Shape.WavesPerGroup = (items + uint32(lanes) - 1) / uint32(lanes)
}

// WaveIDs returns one more than the highest number that a wave of the dispatch can have.
func (c *Context) WaveIDs() uint64 {
	layers := uint64(c.Hidden.WholeGroups[2]) + uint64(min(c.Hidden.Remainder[2], 1))
	return uint64(c.Shape.X.Groups) * uint64(c.Shape.Y.Groups) * layers * uint64(c.Shape.WavesPerGroup)
}
