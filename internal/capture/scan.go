package capture

import (
	"unsafe"

	"github.com/wavegraft/wavegraft/internal/dump"
)

// scanner finds the pointers in a block: whatever lies at a multiple of 4 bytes and is an address
// in another. Other data can look like one, but among 2^64 values that is rare.
type scanner struct {
	space *space
	reach func(*block)
	links []byte // their offsets, as a file of links has them

	offset   uint64 // of the next chunk
	previous uint32 // the dword before it
	free     uint64 // the first offset that is not part of a pointer
}

// add takes the block's next chunk. All but the last must be a multiple of 4 bytes long.
func (s *scanner) add(chunk []byte) {
	blocks := s.space.blocks
	// Only a high half in this range is worth a look, and most of memory has none.
	least := uint32(blocks[0].Address >> 32)
	span := uint32(blocks[len(blocks)-1].end()>>32) - least
	dwords := unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(chunk))), len(chunk)/4)
	for i := nextWithin(dwords, 0, least, span); i < len(dwords); i = nextWithin(dwords, i+1, least, span) {
		low, end := s.previous, s.offset+4*uint64(i+1)
		if i > 0 {
			low = dwords[i-1]
		}
		if end < s.free+dump.PointerSize {
			continue
		}
		if b := s.space.find(uint64(dwords[i])<<32 | uint64(low)); b != nil && (!s.space.closed || b.region != nil || b.code) {
			s.reach(b)
			s.links, s.free = le.AppendUint64(s.links, end-dump.PointerSize), end
		}
	}
	if s.offset += uint64(len(chunk)); len(dwords) > 0 {
		s.previous = dwords[len(dwords)-1]
	}
}

// nextWithin returns the index of the first dword from i on that is from least to least+span, or their number.
func nextWithin(dwords []uint32, i int, least, span uint32) int {
	for ; i+8 <= len(dwords); i += 8 {
		d := (*[8]uint32)(dwords[i:])
		if d[0]-least <= span || d[1]-least <= span || d[2]-least <= span || d[3]-least <= span ||
			d[4]-least <= span || d[5]-least <= span || d[6]-least <= span || d[7]-least <= span {
			break
		}
	}
	for i < len(dwords) && dwords[i]-least > span {
		i++
	}
	return i
}
